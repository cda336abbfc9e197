"""Functions that make factors, or depend on their levels."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.levels import Levels
from glmlite.data.misread_text import refuse_misread
from glmlite.data.values import (
    Factor,
    Value,
    as_factor,
    from_labels,
    has_labels,
    is_missing,
    require_few_levels,
    unused_level,
)
from glmlite.errors import listing
from glmlite.formula.expression import Apply, Constant, Expression, Operand, kernel
from glmlite.formula.functions.arithmetic import sequence
from glmlite.formula.functions.registry import CELLS, Site, binder

_NA = Constant("NA", np.array([np.nan]))


def with_learned_levels(site: Site, x: Expression, named: Collection[str] = ()) -> Expression:
    """A factor whose levels have the places that they have in the sample, whatever the rows at hand hold.

    Of the labels that do not occur, only those `named` are kept.
    """
    found = site.sample.levels(x)
    levels = _without_unused_labels(site, x, found, found.all(), named)
    return learned(site, x, levels, found.ordered, by_position=True)


def learned(
    site: Site, x: Expression, levels: Sequence[str | None], ordered: bool, *, by_position: bool = False
) -> Expression:
    """A factor with these levels, which refuses any other."""
    own = replace(site, label=x.label)
    if site.sample.freq_weights:
        # A row of frequency zero is evaluated too. Its level comes last, where it changes no other's number.
        evaluated = replace(site.sample, freq_weights=None).levels(x).occurring()
        levels = [*levels, *sorted(set(evaluated).difference(levels))]
    return own.apply("learned levels", x, levels=list(levels), ordered=ordered, by_position=by_position)


def _without_unused_labels(
    site: Site, x: Expression, found: Levels, levels: Sequence[str], named: Collection[str] = ()
) -> Sequence[str | None]:
    """None for each category that came with the data and that no row has. It may name someone who was removed."""
    if isinstance(x, Apply | Constant) or found.kind != "given":
        return levels
    # A row of frequency zero is evaluated too.
    used = replace(site.sample, freq_weights=None).levels(x).used if site.sample.freq_weights else found.used
    return [level if level in used or level in named else None for level in levels]


@kernel("learned levels")
def _learned_levels(label: str, x: Operand, levels: list[str | None], ordered: bool, by_position: bool) -> Value:
    """`by_position` lets categories that match the learned ones supply the labels which were not kept."""
    factor = as_factor(x.value, x.label)
    labels = tuple(unused_level(at) if level is None else level for at, level in enumerate(levels))
    is_alike = by_position and factor.kind == "given" and len(factor.levels) == len(levels)
    if is_alike and all(level in (None, own) for level, own in zip(levels, factor.levels, strict=True)):
        return Factor(factor.codes, labels, "given", ordered)
    known = factor.recoded([level for level in levels if level is not None], x.label)
    return replace(known.recoded(labels), ordered=ordered)


@binder("factor", "ordered", "as.ordered", "droplevels")
def bind_factor(
    site: Site,
    x: Expression,
    levels: Expression | None = None,
    labels: Expression | None = None,
    exclude: Expression | None = _NA,
    ordered: Expression | None = None,
) -> Expression:
    """R's `factor`. Unless `exclude` holds NA, missing values are a last level."""
    sample = site.sample
    value = site.sample.typed(x)
    ordered_by_default = site.function.endswith("ordered") or (isinstance(value, Factor) and value.ordered)
    is_ordered = sample.flag(ordered, ordered_by_default)
    has_levels = isinstance(value, Factor) and value.kind in ("given", "logical")
    if levels is None and labels is None and exclude is _NA and not has_levels:
        return site.apply("factor", x, ordered=is_ordered)
    if levels:
        old = sample.labels(levels)
        if "None" in old and "None" not in sample.levels(x).all():
            sample.notices.append(
                f"In {site.label}, {x.label} is never 'None'. pandas reads that label as missing; to keep its rows, "
                "read the file with keep_default_na=False, na_values=['NA', '']."
            )
    else:
        found = sample.levels(x)
        x = learned(site, x, found.occurring(), found.ordered)
        if exclude is None or not is_missing(sample.constant(exclude)).any():
            x = replace(site, label=x.label).apply("missing as level", x)
        old = list(sample.levels(x).occurring())
    excluded = sample.labels(exclude) if exclude else []
    old = [level for level in old if level not in excluded]
    if len(set(old)) < len(old):
        raise site.error("the levels must differ from each other.")
    new = sample.labels(labels) if labels else old
    if len(new) == 1 < len(old):
        new = [f"{new[0]}{number + 1}" for number in range(len(old))]
    if len(new) != len(old):
        raise site.error(f"there are {len(new)} labels for the {len(old)} levels {listing(old)}.")
    return site.apply("relabel", x, levels=old, labels=new, ordered=is_ordered)


@binder("as.factor")
def _as_factor(site: Site, x: Expression) -> Expression:
    value = site.sample.typed(x)
    return x if isinstance(value, Factor) and value.kind == "given" else bind_factor(site, x)


@binder("addNA", maskable=True)
def _add_missing(site: Site, x: Expression, ifany: Expression | None = None) -> Expression:
    """A level that no row has is dropped from a model, so `ifany` changes nothing."""
    return bind_factor(site, x, exclude=None)


@kernel("factor")
def _factor(label: str, x: Operand, ordered: bool) -> Value:
    return replace(as_factor(x.value, x.label), ordered=ordered)


@kernel("missing as level")
def _missing_as_level(label: str, x: Operand) -> Value:
    factor = as_factor(x.value, x.label)
    codes = np.where(factor.codes < 0, len(factor.levels), factor.codes.astype(np.intp))
    return from_labels(codes, [*factor.levels, "NA"], "given")


@kernel("relabel")
def _relabel(label: str, x: Operand, levels: list[str], labels: list[str], ordered: bool) -> Value:
    return from_labels(as_factor(x.value, x.label).recoded(levels).codes, labels, "given", ordered)


@binder("relevel")
def _relevel(site: Site, x: Expression, ref: Expression) -> Expression:
    found = site.sample.levels(x)
    levels = found.all()
    if found.ordered:
        raise site.error(f"{x.label} is ordered, so it has no reference level. Use factor({x.label}, ordered = FALSE).")
    if isinstance(site.sample.constant(ref), Factor):
        wanted = site.sample.labels(ref)
    else:
        what = f"In {site.label}, ref, unless it is a level in quotes, is a position, and"
        wanted = [levels[site.sample.whole(ref, what, 1, len(levels)) - 1]]
    if len(wanted) != 1 or wanted[0] not in levels:
        raise site.error(f"ref must be one of the levels {listing(levels)}, not {ref.label}.")
    moved = (wanted[0], *(level for level in levels if level != wanted[0]))
    return learned(site, x, _without_unused_labels(site, x, found, moved), ordered=False)


def _crossed(site: Site, x: Expression) -> Expression:
    found = site.sample.levels(x)
    return learned(site, x, _without_unused_labels(site, x, found, found.all()), found.ordered)


@binder("interaction")
def _bind_interaction(
    site: Site,
    *operands: Expression,
    sep: Expression | None = None,
    drop: Expression | None = None,
    lex_order: Expression | None = None,
) -> Expression:
    cells = site.apply(
        "interaction",
        *(_crossed(site, x) for x in operands),
        separator="".join(site.sample.labels(sep)) if sep else ".",
        first_fastest=not site.sample.flag(lex_order, False),
    )
    return bind_factor(site, cells) if site.sample.flag(drop, False) else cells


@binder(":")
def _colon(site: Site, left: Expression, right: Expression) -> Expression:
    """Inside a call, it crosses two factors, and counts from one number to another."""
    if not all(has_labels(site.sample.typed(x)) for x in (left, right)):
        return sequence(site, left, right)
    return site.apply("interaction", _crossed(site, left), _crossed(site, right), separator=":", first_fastest=False)


@kernel("interaction")
def _interaction(label: str, *operands: Operand, separator: str, first_fastest: bool) -> Value:
    step = -1 if first_fastest else 1
    factors = [as_factor(operand.value, operand.label) for operand in operands][::step]
    require_few_levels(label, prod(len(factor.levels) for factor in factors))
    codes = np.zeros(1, dtype=np.intp)
    for factor in factors:
        codes = np.where((codes < 0) | (factor.codes < 0), -1, codes * len(factor.levels) + factor.codes)
    labels = [separator.join(cell[::step]) for cell in product(*(factor.levels for factor in factors))]
    return from_labels(codes, labels, "given")


@binder(CELLS)
def _bind_cells(site: Site, *operands: Expression) -> Expression:
    return site.apply("cells", *operands)


@kernel("cells")
def _cells(label: str, *operands: Operand) -> Value:
    """The combinations that occur. Unlike an interaction's, two never share a label, however long a number is."""
    columns = [_exactly(operand) for operand in operands]
    codes, is_complete = np.zeros(len(columns[0][0]), dtype=np.intp), np.all([own >= 0 for own, _ in columns], axis=0)
    for own, labels in columns:
        codes = np.unique(codes * (len(labels) + 1) + own + 1, return_inverse=True)[1]
    _, rows, codes[is_complete] = np.unique(codes[is_complete], return_index=True, return_inverse=True)
    parts = (np.array(labels, dtype=object)[own[is_complete][rows]] for own, labels in columns)
    return Factor(np.where(is_complete, codes, -1), tuple(map(":".join, zip(*parts, strict=True))), "given")


def _exactly(operand: Operand) -> tuple[Ints, list[str]]:
    """Each row's code, and labels from which the values could be read back."""
    if not isinstance(operand.value, np.ndarray):
        factor = as_factor(operand.value, operand.label)
        return factor.codes.astype(np.intp), [own.replace("\\", "\\\\").replace(":", "\\:") for own in factor.levels]
    values, codes = np.unique(operand.value + 0, return_inverse=True)
    return np.where(is_missing(operand.value), -1, codes), [repr(own).removesuffix(".0") for own in values.tolist()]


def is_factor_call(x: Expression) -> bool:
    """Whether an expression is a plain ``factor(x)``, whose value keeps the kind of x."""
    return isinstance(x, Apply) and x.function == "factor"


def level_numbers(site: Site, x: Expression) -> Expression | None:
    """The number of each row's level, if R would hold the expression as a factor and not as text."""
    value = site.sample.typed(x)
    if isinstance(value, Factor) and (value.kind in ("given", "number") or is_factor_call(x)):
        return site.apply("level number", with_learned_levels(site, x))
    return None


@binder("as.numeric", "as.double", "as.integer")
def _bind_as_number(site: Site, x: Expression) -> Expression:
    if numbered := level_numbers(site, x):
        return numbered
    value = site.sample.typed(x)
    if isinstance(value, Factor) and value.kind == "text":
        # Stray words become NA, with a warning. Decimal commas would too, and are refused.
        levels = site.sample.levels(x).declared
        if any("," in level for level in levels):
            refuse_misread(x.label, levels)
    return site.apply("as number", x, whole=site.function == "as.integer")


@kernel("level number")
def _level_number(label: str, x: Operand) -> Value:
    codes = as_factor(x.value, x.label).codes
    return np.where(codes < 0, np.nan, codes + 1.0)


@kernel("as number")
def _as_number(label: str, x: Operand, whole: bool) -> Value:
    if has_labels(x.value):
        by_level = pd.to_numeric(pd.Series([*x.value.levels, None], dtype=object), errors="coerce")
        values = by_level.to_numpy(float)[x.value.codes]
    else:
        values = x.numbers
    return np.trunc(values) if whole else values


@binder("as.character")
def _bind_as_text(site: Site, x: Expression) -> Expression:
    return site.apply("as text", x)


@kernel("as text")
def _as_text(label: str, x: Operand) -> Value:
    return replace(as_factor(x.value, x.label), kind="text", ordered=False)
