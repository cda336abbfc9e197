"""Comparisons, logic and choice, with R's treatment of NA."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.misread_text import folded, refuse_misread
from glmlite.data.table import Table
from glmlite.data.values import Dates, Factor, Value, as_factor, has_labels, in_order, is_missing, logical, truth
from glmlite.engine.rows import First
from glmlite.errors import FormulaError, listing, suggestion
from glmlite.formula.expression import Constant, Expression, Operand, kernel
from glmlite.formula.functions.factors import is_factor_call, level_numbers, with_learned_levels
from glmlite.formula.functions.registry import Site, binder
from glmlite.formula.sample import Sample

_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}
# The search for a similar spelling is slow, so it looks among no more labels than this.
_MOST_SUGGESTIBLE = 1000


@binder(*_COMPARISONS)
def _bind_comparison(site: Site, left: Expression, right: Expression) -> Expression:
    left = _comparable(site, left, right)
    right = _comparable(site, right, left)
    return site.apply("compare", left, right, operator=site.function)


def _comparable(site: Site, own: Expression, other: Expression) -> Expression:
    """One side of a comparison, checked if it is a column of labels, and with its order learned if that matters."""
    sample = site.sample
    value = site.sample.typed(own)
    if not has_labels(value) or isinstance(own, Constant):
        return own
    is_text = value.kind == "text"
    if is_text and not has_labels(sample.typed(other)):
        _refuse_misread_text(sample, own)
    if site.function in ("==", "!="):
        _note_absent_labels(site, own, other)
    elif value.ordered:
        return with_learned_levels(site, own, Sample(sample.source).levels(other).used)
    elif not (is_text and has_labels(sample.typed(other))):
        raise site.error(f"{own.label} holds labels with no order. Make it numeric, or an ordered factor.")
    return own


def _refuse_misread_text(sample: Sample, text: Expression) -> None:
    """Check text that is compared with a number, unless `factor` says that it is meant as labels."""
    if not is_factor_call(text):
        refuse_misread(text.label, sample.levels(text).declared)


def _note_absent_labels(site: Site, column: Expression, wanted: Expression) -> None:
    """Warn where a label that the formula asks for is spelt otherwise in some or all of the rows."""
    if not isinstance(wanted, Constant) or not has_labels(wanted.value):
        return
    labels = set(site.sample.labels(wanted))
    keys = set(map(folded, labels))

    def spellings(table: Table) -> tuple[list[str], First[tuple[str, ...]]]:
        factor = as_factor(column.evaluate(table), column.label)
        levels = tuple(compress(factor.levels, factor.used()))
        return [level for level in levels if folded(level) in keys], First(levels[:_MOST_SUGGESTIBLE])

    found, known = site.sample.source.reduce(spellings, site.sample.columns(column))
    if others := sorted(set(found) - labels):
        site.sample.notices.append(
            f"In {site.label}, {column.label} also has {listing(others)}, "
            "which differs only in spaces or case and does not match."
        )
    elif not found:
        hint = suggestion(min(labels, default=""), known.value)
        site.sample.notices.append(f"In {site.label}, {column.label} is never {listing(sorted(labels))}.{hint}")


@kernel("compare")
def _compare(label: str, left: Operand, right: Operand, operator: str) -> Value:
    if isinstance(left.value, Dates) or isinstance(right.value, Dates):
        first, second = _on_one_clock(label, left, right), _on_one_clock(label, right, left)
    elif has_labels(left.value) or has_labels(right.value):
        first, second = _ranks(label, as_factor(left.value, left.label), as_factor(right.value, right.label), operator)
    else:
        first, second = left.numbers, right.numbers
    return logical(_COMPARISONS[operator](first, second), np.isnan(first) | np.isnan(second))


def _on_one_clock(label: str, own: Operand, other: Operand) -> Any:
    if isinstance(own.value, Dates):
        if has_labels(other.value):
            return own.value.wall_seconds
        return own.value.seconds if isinstance(other.value, Dates) else own.numbers
    if not isinstance(own.value, Factor):
        return own.numbers
    moments = pd.to_datetime(list(own.value.levels), format="ISO8601", errors="coerce")
    if moments.hasnans or moments.tz:
        raise FormulaError(f'In {label}, {own.label} is not a date. Write it as "2024-03-31".')
    return np.r_[(moments - pd.Timestamp(0)).total_seconds(), np.nan][own.value.codes]


def _ranks(label: str, left: Factor, right: Factor, operator: str) -> tuple[Any, Any]:
    """The positions of two factors' labels in one list of levels."""
    if operator in ("==", "!="):
        own, other = (right, left) if left.kind == "number" else (left, right)
        levels = own.levels + tuple(compress(other.levels, other.positions_in(own.levels) < 0))
    elif left.ordered or right.ordered:
        levels = left.levels if left.ordered else right.levels
        if unknown := set(left.levels + right.levels) - set(levels):
            raise FormulaError(f"In {label}, {listing(sorted(unknown))} is not among the levels {listing(levels)}.")
    else:
        levels = in_order(set(left.levels + right.levels), "text")
    first, second = (factor.positions_in(levels)[factor.codes] for factor in (left, right))
    return np.where(first < 0, np.nan, first), np.where(second < 0, np.nan, second)


@binder("%in%")
def _bind_membership(site: Site, x: Expression, table: Expression) -> Expression:
    members = site.sample.constant(table)
    value = site.sample.typed(x)
    with_missing = bool(is_missing(members).any())
    if not has_labels(members) and not has_labels(value):
        return site.apply("among numbers", x, members=Operand(members, table.label).numbers, with_missing=with_missing)
    if isinstance(value, Factor) and not isinstance(x, Constant):
        _note_absent_labels(site, x, table)
        if value.kind == "text" and not has_labels(members):
            _refuse_misread_text(site.sample, x)
    return site.apply("among labels", x, members=site.sample.labels(table), with_missing=with_missing)


binder("is.element", maskable=True)(_bind_membership)


@kernel("among numbers")
def _among_numbers(label: str, x: Operand, members: Any, with_missing: bool) -> Value:
    return logical(np.isin(x.numbers, members) | (with_missing & is_missing(x.value)))


@kernel("among labels")
def _among_labels(label: str, x: Operand, members: list[str], with_missing: bool) -> Value:
    factor = as_factor(x.value, x.label)
    return logical(np.r_[factor.positions_in(members)[:-1] >= 0, with_missing][factor.codes])


@binder("&", "|", "&&", "||")
def _bind_logic(site: Site, *operands: Expression) -> Expression:
    return site.apply("logic", *operands, decisive=int(site.function[0] == "|"))


@binder("xor", maskable=True)
def _bind_either(site: Site, x: Expression, y: Expression) -> Expression:
    return site.apply("compare", site.apply("!", x), site.apply("!", y), operator="!=")


@kernel("logic")
def _logic(label: str, *operands: Operand, decisive: int) -> Value:
    """One FALSE settles `&` and one TRUE settles `|`, whatever else is NA."""
    codes = np.array(np.broadcast_arrays(*(truth(operand.value, operand.label).codes for operand in operands)))
    settled = (codes == decisive).any(axis=0)
    return logical(settled == decisive, ~settled & (codes < 0).any(axis=0))


@binder("!", "is.na")
def _bind_test(site: Site, x: Expression) -> Expression:
    return site.apply(site.function, x)


@kernel("!")
def _not(label: str, x: Operand) -> Value:
    codes = truth(x.value, x.label).codes
    return logical(codes == 0, codes < 0)


@kernel("is.na")
def _is_na(label: str, x: Operand) -> Value:
    return logical(is_missing(x.value))


@binder("ifelse")
def _bind_ifelse(site: Site, test: Expression, yes: Expression, no: Expression) -> Expression:
    branches = []
    for branch in (yes, no):
        if numbered := level_numbers(site, branch):
            site.sample.notices.append(
                f"In {site.label}, the factor {branch.label} gives the numbers of its levels, as in R. "
                f"For its labels, write as.character({branch.label})."
            )
        branches.append(numbered or branch)
    return site.apply("ifelse", test, *branches)


@binder("np.where")
def _bind_where(site: Site, condition: Expression, x: Expression, y: Expression) -> Expression:
    return site.apply("ifelse", condition, x, y)


@kernel("ifelse")
def _ifelse(label: str, test: Operand, yes: Operand, no: Operand) -> Value:
    chosen = truth(test.value, test.label).codes
    if has_labels(yes.value) or has_labels(no.value):
        first, second = as_factor(yes.value, yes.label), as_factor(no.value, no.label)
        levels = tuple(dict.fromkeys(first.levels + second.levels))
        codes = np.where(chosen > 0, first.recoded(levels).codes, second.recoded(levels).codes)
        return Factor(np.where(chosen < 0, -1, codes), levels, "text")
    values = np.where(chosen < 0, np.nan, np.where(chosen > 0, yes.numbers, no.numbers))
    branches = [branch.value for branch in (yes, no) if branch.label != "NA"]
    return truth(values, label) if all(isinstance(branch, Factor) for branch in branches) else values
