"""Whether two models were fitted to the same observations, in one pass over each, wherever their rows are.

Each row's values set an angle φ, the sum of their logarithms times fixed random numbers. The rows' fingerprint is
Σ exp(i(φ + ψ)), where ψ is an angle for the row's position, for its label, or zero. Unlike a sum of the values it moves
when two rows trade them, and unlike a hash it does not move with their rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Value, as_factor, has_labels, is_number_label, number_columns
from glmlite.engine.rows import Block, merge_all
from glmlite.errors import GlmliteError, listing
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.model_frame import MemoryFrame, ModelFrame
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.given_matrix import MATRIX
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.specification import Specification

# Values that differ by a smaller share than this are the same, as after a trip through a text file.
_SAME_VALUE = 1e-10
# From one position to the next, in 2⁻⁶⁴ of a turn: the golden ratio, which never comes back to its start.
_TURN = 0x9E3779B97F4A7C15


class _Agreement(NamedTuple):
    """Whether two models' rows agree in something: in order, label for label, and in any order."""

    in_order: bool
    by_label: bool
    as_a_set: bool


@dataclass(frozen=True, eq=False)
class _Fingerprint:
    count: int
    sums: Any
    """3 × 3: for the responses, then with the shared columns, then with the offsets too; by `_Agreement`'s fields."""

    def __add__(self, other: "_Fingerprint") -> "_Fingerprint":
        shift = np.exp(1j * _angles(np.uint64(self.count * _TURN % 2**64)))
        return _Fingerprint(self.count + other.count, self.sums + other.sums * np.array([shift, 1, 1]))

    def agreements(self, other: "_Fingerprint") -> list[_Agreement]:
        is_close = np.abs(self.sums - other.sums) <= _SAME_VALUE * np.sqrt(self.count)
        return [_Agreement(*flags) for flags in (is_close & (self.count == other.count)).tolist()]


def compare_rows(one: Fitted, other: Fitted) -> bool:
    """Refuse models that differ in rows, responses, weights or a column of both; say if their offsets are equal."""
    pair = one.frame, other.frame
    own, others = map(_predictor_columns, pair)
    shared = sorted(own & others - {MATRIX})
    groups = sorted(_groups(one.specification).keys() & _groups(other.specification).keys())
    first, second = (_fingerprint(frame, shared, groups) for frame in pair)
    responses, columns, offsets = first.agreements(second)
    # Labels can repeat, and so only a response of the same name may come in another order.
    has_same_name = one.description.response == other.description.response
    allowed = _Agreement(
        in_order=bool(shared) or not _are_other_rows(*pair),
        by_label=has_same_name,
        as_a_set=has_same_name and bool(shared) and set(shared) in (own, others),
    )
    if np.logical_and(columns, allowed).any():
        _require_same_variables(*pair)
        return bool(np.logical_and(offsets, allowed).any())
    if shared and responses.in_order and responses.by_label:
        raise GlmliteError(
            f"The models were fitted to different data: the values of {listing(shared)} are not all the same in both. "
            "Make one from the other with gl.update."
        )
    raise GlmliteError(
        "The models were fitted to different rows, responses or weights. Make one from the other with gl.update."
    )


def compare_descriptions(one: Fitted, other: Fitted) -> None:
    """For loaded models, which have no rows: refuse those whose responses, weights, offsets or groups read unalike."""
    first, second = map(_described, (one, other))
    if unlike := [name for name in first if name in second and first[name] != second[name]]:
        raise GlmliteError(
            f"The models differ in their {listing(unlike, quote=False)}, and a loaded model has no rows by which to "
            "compare them. Fit one again, and make the other from it with gl.update."
        )


def _described(fitted: Fitted) -> dict[str, object]:
    own, specification = fitted.description, fitted.specification
    return {
        "responses": own.response,
        "weights": [each and each.label for each in (own.roles.weights, own.roles.freq_weights)],
        "offsets": sorted(offset.label for offset in specification.offsets),
        **{f"groups of {term.grouping.name}": set(term.grouping.labels) for term in specification.random},
    }


def row_for_row(one: MemoryFrame, other: MemoryFrame) -> Ints | None:
    """Where each of a frame's rows is in another, by label; None if the labels or a column of both differ."""
    if one.index.equals(other.index):
        order = np.arange(len(one.index))
    elif len(one.index) == len(other.index) and one.index.is_unique and other.index.is_unique:
        order = other.index.get_indexer(one.index)
    else:
        return None
    if (order < 0).any():
        return None
    for name in _predictor_columns(one) & _predictor_columns(other) - {MATRIX}:
        own, others = (_as_numbers(frame.source.column(name))[:, frame.positions] for frame in (one, other))
        if own.shape != others.shape or not np.allclose(own, others[:, order], _SAME_VALUE, 0, equal_nan=True):
            return None
    return order


def _require_same_variables(one: ModelFrame, other: ModelFrame) -> None:
    """Refuse variables that have one label and other values, as I(x > k) has once k has changed."""
    designs = one.schema.options.design, other.schema.options.design
    if designs[0] and designs[1] and (changed := designs[0].changed_names(designs[1])):
        raise GlmliteError(
            f"{listing(changed, quote=False)} had other values in each model. Write out what differs, or make one "
            "model from the other with gl.update."
        )
    if any(designs):
        # A library's variable is a whole term, whose coding depends on the other terms.
        return
    own = {variable.label: variable.expression for variable in one.specification.written_variables}
    for variable in other.specification.written_variables:
        first, second = own.get(variable.label, variable.expression), variable.expression
        names = set(columns_of(first))
        if first is second or MATRIX in names or (isinstance(first, Column) and isinstance(second, Column)):
            continue
        if names != set(columns_of(second)) or one.over_tables(partial(values_differ, first, second)):
            raise GlmliteError(
                f"{variable.label} has other values in each model, as when a variable or function in it has changed. "
                "Write out what differs, or make one model from the other with gl.update."
            )


def values_differ(first: Expression, second: Expression, table: Table, rows: Ints) -> int:
    """1 if two expressions have other values in some rows, and else 0, so that partitions can add it."""
    one, other = (_as_numbers(each.evaluate(table))[:, rows] for each in (first, second))
    rounding = _SAME_VALUE * np.abs(one).max(axis=1, keepdims=True, initial=0.0)
    return int(one.shape != other.shape or not np.allclose(one, other, 0, rounding, equal_nan=True))


def _predictor_columns(frame: ModelFrame) -> set[str]:
    own = frame.specification
    return set(columns_of(*(variable.expression for variable in own.all_variables), *_groups(own).values()))


def _groups(specification: Specification) -> dict[str, Expression]:
    """The variables on the right of the bars, by their labels."""
    return {each.label: each for term in specification.random for each in term.grouping.expressions}


def _are_other_rows(one: ModelFrame, other: ModelFrame) -> bool:
    """Whether two fits in memory chose different rows of what looks like one table."""
    if not (one.rows_held and other.rows_held):
        return False
    (table, rows), (other_table, other_rows) = (each.over_tables(lambda *both: both) for each in (one, other))
    return table.index.equals(other_table.index) and not np.array_equal(rows, other_rows)


def _fingerprint(frame: ModelFrame, columns: Sequence[str], groups: Sequence[str]) -> _Fingerprint:
    schema = frame.schema
    no_terms = DesignBuilder.plan(replace(frame.specification, terms=(), intercept=True, random=()), 0)
    preparation = Preparation(no_terms, frame.response, schema.roles.for_scoring())
    own = _groups(frame.specification)
    return frame.over_tables(partial(_of_table, preparation, columns, [own[label] for label in groups]))


def _of_table(
    preparation: Preparation, names: Sequence[str], groups: Sequence[Expression], table: Table, rows: Ints
) -> _Fingerprint:
    make, parts, _ = preparation.plan(table, rows, to_keep=False)
    columns = [column for name in names for column in _as_numbers(table.column(name))]
    columns += [_group_hashes(each, table) for each in groups]
    labels = pd.util.hash_pandas_object(table.index[rows]).to_numpy()
    return merge_all(_of_block(make(part), [each[rows[part]] for each in columns], labels[part]) for part in parts)


def _of_block(block: Block, columns: list[Floats], labels: Any) -> _Fingerprint:
    random = np.random.default_rng(0)
    groups = ([block.weights, block.freq_weights, *np.atleast_2d(block.y)], columns, np.atleast_2d(block.offset))
    angles = [sum((random.uniform(1, 2) * _logarithm(each) for each in own), np.zeros(len(block))) for own in groups]
    positions = np.arange(len(block), dtype=np.uint64) * np.uint64(_TURN)
    phases = _angles(np.array([positions, labels, np.zeros_like(labels)]))
    return _Fingerprint(len(block), np.exp(1j * np.cumsum(angles, axis=0)) @ np.exp(1j * phases).T)


def _angles(hashes: Any) -> Any:
    return hashes * (2 * np.pi / 2**64)


def _logarithm(values: Floats) -> Floats:
    """Arbitrary numbers stand for a minus sign, and for what has no finite logarithm."""
    logarithms: Floats = np.log(np.abs(values.astype(float)))
    return np.asarray(np.nan_to_num(logarithms, nan=2**0.5, neginf=3**0.5, posinf=5**0.5) + 7**0.5 * (values < 0))


def _group_hashes(groups: Expression, table: Table) -> Floats:
    """Long numbers that differ only in their last digits are other groups, and not one value with rounding."""
    factor = as_factor(groups.evaluate(table), groups.label)
    hashes = pd.util.hash_array(np.array(factor.levels, dtype=object), categorize=False)
    return np.asarray(np.r_[hashes.astype(float), np.nan][factor.codes])


def _as_numbers(value: Value) -> Floats:
    """Columns × rows. A label that spells a number is that number, and any other is its hash."""
    if not has_labels(value):
        return number_columns(value, "")
    hashes = pd.util.hash_array(np.array(value.levels, dtype=object), categorize=False).tolist()
    levels = [float(label if is_number_label(label) else own) for label, own in zip(value.levels, hashes, strict=True)]
    return np.array([*levels, np.nan])[None, value.codes]
