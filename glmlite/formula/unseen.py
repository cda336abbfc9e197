"""A specification that takes levels which its fit never saw: as missing, or with zeros in their factor's columns.

An interaction's columns are products, so they are zero too. Zeros are the reference level under treatment contrasts,
and the unweighted mean over the levels under contrasts that sum to zero.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from glmlite.arrays import Bools
from glmlite.data.table import Table, unused_name
from glmlite.data.values import LOGICAL_LEVELS, Factor, Matrix, Value, as_factor, is_missing, logical, number_columns
from glmlite.engine.design import NO_EFFECT, UNKNOWN_EFFECT
from glmlite.errors import DataError
from glmlite.formula.contrasts import Coding
from glmlite.formula.expression import Apply, CallerFunction, Column, Constant, Expression, fold
from glmlite.formula.grouping import Grouping
from glmlite.formula.specification import Specification, Variable


def admitting_unseen(specification: Specification, *, as_zero: bool, zeros: Collection[Variable] = ()) -> Specification:
    """The same columns, for data that may have other levels. Those of the factors in `zeros` are zero in any case."""

    @cache
    def admitting(variable: Variable, full: bool) -> Variable:
        return _admitting(variable, full, as_zero=as_zero or variable in zeros)

    terms = (
        replace(term, variables=tuple(map(admitting, term.variables, term.full)), full=(False,) * len(term.full))
        for term in specification.terms
    )
    # An offset has no columns to make zero.
    offsets = (_admitting(offset, False, as_zero=False) for offset in specification.offsets)
    random = (
        replace(
            term,
            design=admitting_unseen(term.design, as_zero=as_zero),
            grouping=_admitting_groups(term.grouping, as_zero),
        )
        for term in specification.random
    )
    return replace(specification, terms=tuple(terms), offsets=tuple(offsets), random=tuple(random))


def _admitting_groups(grouping: Grouping, as_zero: bool) -> Grouping:
    """A new group has no columns: it is its effect that is zero, or unknown."""
    expressions = (_Groups(each.label, "unseen", _with_stand_ins(each), {}) for each in grouping.expressions)
    return replace(grouping, expressions=tuple(expressions), unseen=NO_EFFECT if as_zero else UNKNOWN_EFFECT)


def _admitting(variable: Variable, full: bool, *, as_zero: bool) -> Variable:
    """The variable with the coding that it has in one term as its contrasts, and with a level for zeros."""
    operands = _with_stand_ins(variable.expression)
    if variable.levels is None:
        if len(operands) == 1:
            return variable
        # Zero may be far from any number that a level gave, as from a group's mean.
        options = {"instead": np.array(variable.centre)[:, None] if as_zero else np.nan}
        return replace(variable, expression=_Numbers(variable.label, "unseen", operands, options))
    levels, coding = variable.levels, variable.coding(full)
    if levels == LOGICAL_LEVELS and len(operands) == 1:
        return replace(variable, contrasts=coding)
    zero = coding.reference if coding.matrix is None else None
    if as_zero and zero is None:
        zero, levels = len(levels), (*levels, unused_name("unseen", levels))
        matrix = None if coding.matrix is None else np.vstack([coding.matrix, np.zeros(len(coding.suffixes))])
        coding = Coding(coding.suffixes, zero, matrix)
    labels = _Labels(variable.label, "unseen", operands, {"levels": levels, "instead": zero if as_zero else -1})
    return replace(variable, expression=labels, levels=levels, contrasts=coding)


def _with_stand_ins(expression: Expression) -> tuple[Expression, ...]:
    """The expression with a known level for each that a function inside it would refuse, and then where these are."""
    flags: list[Expression] = []

    def rebuilt(node: Apply | CallerFunction, operands: list[Expression]) -> Expression:
        node = replace(node, operands=tuple(operands))
        if isinstance(node, Apply) and node.function == "learned levels":
            flags.append(_IsUnseen(node.label, node.function, node.operands, node.options))
            return _StandIn(node.label, node.function, node.operands, node.options)
        return node

    changed = fold(expression, lambda node: node if isinstance(node, Column | Constant) else None, rebuilt)
    return (changed, *flags) if flags else (expression,)


class _StandIn(Apply):
    """Learned levels, as under `relevel` or `interaction`, with the first of them for any other."""

    def value_from(self, values: list[Value], table: Table) -> Value:
        return self._split(values, table)[0]

    def _split(self, values: list[Value], table: Table) -> tuple[Value, Bools]:
        try:
            return super().value_from(values, table), np.zeros(len(values[0]), dtype=bool)
        except DataError:
            known = [level for level in self.options["levels"] if level is not None]
            factor, is_unseen = _among(values[0], known, self.label)
            return super().value_from([replace(factor, codes=np.where(is_unseen, 0, factor.codes))], table), is_unseen


class _IsUnseen(_StandIn):
    def value_from(self, values: list[Value], table: Table) -> Value:
        return logical(self._split(values, table)[1])


class _Labels(Apply):
    """A factor with the code `instead` where its own level, or one that it was made from, is unseen."""

    def value_from(self, values: list[Value], table: Table) -> Value:
        factor, is_unseen = _among(values[0], self.options["levels"], self.label)
        return replace(factor, codes=np.where(is_unseen | _flagged(values), self.options["instead"], factor.codes))


class _Groups(Apply):
    """A factor with a level of its own where one that it was made from is unseen."""

    def value_from(self, values: list[Value], table: Table) -> Value:
        factor = as_factor(values[0], self.label)
        if len(values) == 1:
            return factor
        codes = np.where(_flagged(values), len(factor.levels), factor.codes.astype(np.intp))
        return Factor(codes, (*factor.levels, unused_name("unseen", factor.levels)), "given")


class _Numbers(Apply):
    """Columns of numbers, with `instead` where a level that they were made from is unseen."""

    def value_from(self, values: list[Value], table: Table) -> Value:
        columns = np.where(_flagged(values), self.options["instead"], number_columns(values[0], self.label))
        return Matrix(columns, ("",) * len(columns))


def _among(value: Value, levels: list[str], name: str) -> tuple[Factor, Bools]:
    """A value as a factor of some levels, and the rows that have another."""
    factor = as_factor(value, name)
    known = factor.recoded(levels)
    return known, (known.codes < 0) & (factor.codes >= 0)


def _flagged(values: list[Value]) -> Bools:
    """Where any of the flags after the first value is true. What is missing for another reason stays missing."""
    is_flagged = np.zeros(len(values[0]), dtype=bool)
    for flag in values[1:]:
        is_flagged |= as_factor(flag, "").codes > 0
    return is_flagged & ~is_missing(values[0])
