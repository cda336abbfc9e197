"""The labels and weights of contrasts among the rows of a table, which R's emmeans names and orders alike."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations, groupby, pairwise
from math import gcd
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.data.columns import label_of
from glmlite.effects.delta import Key, index_of, require_room
from glmlite.errors import GlmliteError, listing, plural
from glmlite.fitting.fitted import Fitted
from glmlite.refusals import require_choice

Contrast: TypeAlias = str | Mapping[str, Any]
"""The name of a set of contrasts, or each one's label and weights."""

# For so many estimates, the two that each difference is between.
_PAIRS = {
    "pairwise": lambda count: combinations(range(count), 2),
    "revpairwise": lambda count: ((later, earlier) for later in range(count) for earlier in range(later)),
    "trt.vs.ctrl": lambda count: ((other, 0) for other in range(1, count)),
    "consec": lambda count: ((later, earlier) for earlier, later in pairwise(range(count))),
}
ALL_PAIRS = ("pairwise", "revpairwise")
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")

# So many means have 4,950 pairs, each with an integral for its p-value.
_MOST_COMPARED = 100

# A number with ten digits or more was computed, as a quantile is, and not typed.
_LONG_NUMBER = re.compile(r"(?<![\w.:])(?=[\d.]{11})\d+\.\d+(?![\d.])")
_LABEL_DIGITS = range(4, 16)


class Rows(NamedTuple):
    """The rows of a table. In a model of several outcomes, each key has a row for each."""

    keys: Sequence[Key]
    names: list[str]
    """Of the index's levels."""
    within: int = 0
    """Contrasts and adjustments stay within the keys that share so many first parts. These follow each other."""
    labels: Sequence[str] = ()
    """What a contrast calls each key."""

    def groups(self) -> list[list[int]]:
        runs = groupby(range(len(self.keys)), lambda at: self.keys[at][: self.within])
        return [list(run) for _, run in runs]


class _Combination(NamedTuple):
    """One contrast. It belongs to an `outcome` if it is taken for each, and is then adjusted with that outcome's."""

    label: str
    rows: Ints
    weights: Floats
    outcome: str | None = None


def checked_contrast(contrast: Any) -> Contrast:
    """A known name, or each contrast's weights as a Series."""
    if isinstance(contrast, Mapping) and contrast:
        return {str(label): _checked_weights(label, given) for label, given in contrast.items()}
    if not isinstance(contrast, str):
        raise GlmliteError(
            "contrast must be a name such as 'pairwise', or a dict of one or more labels and their weights, such as "
            f"{{'a - others': [1, -0.5, -0.5]}}, not {contrast!r}."
        )
    require_choice("contrast", contrast, [*_PAIRS, "poly"])
    return contrast


def contrast_rows(fitted: Fitted, contrast: Contrast, rows: Rows, sign: str) -> tuple["pd.Index[Any]", Ints, Any]:
    """The index of the contrasts, the family of each, and their weights."""
    groups, outcomes = rows.groups(), fitted.outcomes
    sizes = [len(group) for group in groups]
    if isinstance(contrast, str):
        _require_comparable(fitted, contrast, sizes if max(sizes) > 1 else [len(outcomes) or 1] * len(sizes))
    found = [
        (rows.keys[group[0]][: rows.within], each)
        for group in groups
        for each in _in_group(contrast, group, [rows.labels[at] for at in group], outcomes, sign, max(sizes) == 1)
    ]
    keys = [(*group, each.label) for group, each in found]
    names = [*rows.names[: rows.within], "contrast"]
    if any(each.outcome is not None for _, each in found):
        keys = [
            (*key, "all" if each.outcome is None else each.outcome) for key, (_, each) in zip(keys, found, strict=True)
        ]
        names.append("outcome")
    families = pd.factorize(pd.Series([(group, each.outcome) for group, each in found]))[0]
    _, columns, entries, _ = zip(*(each for _, each in found), strict=True)
    weights = scipy.sparse.csr_array(
        (np.concatenate(entries), np.concatenate(columns), np.cumsum([0, *map(len, columns)])),
        shape=(len(found), len(rows.keys) * (len(outcomes) or 1)),
    )
    weights.eliminate_zeros()
    return index_of(keys, names), families, weights


def _in_group(
    contrast: Contrast, group: list[int], labels: list[str], outcomes: Sequence[str], sign: str, is_alone: bool
) -> list[_Combination]:
    """Contrasts among some keys, for each outcome. Where a key `is_alone`, they are among its outcomes."""
    cells = np.add.outer(np.array(group) * (len(outcomes) or 1), np.arange(len(outcomes) or 1))
    if outcomes and is_alone:
        cells, labels, outcomes = cells.T, list(outcomes), ()
    if isinstance(contrast, Mapping):
        found = [_given(label, weights, labels, cells.size) for label, weights in contrast.items()]
    else:
        found = _named(contrast, labels, sign)
    placed = []
    for each in found:
        if not outcomes or len(each.rows) > len(labels):
            placed.append(each._replace(rows=cells.ravel()[each.rows]))
        else:
            placed += [each._replace(rows=cells[each.rows, at], outcome=own) for at, own in enumerate(outcomes)]
    return placed


def _require_comparable(fitted: Fitted, name: str, sizes: list[int]) -> None:
    is_all_pairs = name in ALL_PAIRS
    if max(sizes) < 2 or (is_all_pairs and max(sizes) > _MOST_COMPARED):
        needed = f"from 2 to {_MOST_COMPARED}" if is_all_pairs else "2 or more"
        raise GlmliteError(
            f"{name} needs {needed} means or effects to compare, not {max(sizes):,}. "
            "Name a factor that varies, or choose values with at=."
        )
    require_room(
        fitted, sum(size * (size + 1) // 2 if is_all_pairs else 2 * size for size in sizes), "comparisons and means"
    )


def _named(name: str, labels: list[str], sign: str) -> list[_Combination]:
    if name == "poly":
        every = np.arange(len(labels))
        return [
            _Combination(degree, every, own) for degree, own in zip(_DEGREES, _polynomials(len(labels)), strict=False)
        ]
    weights = np.array([1.0, -1.0])
    labels = [
        f"({label})" if any(own in label for own in (" - ", " / ", " +")) else bracketed(label)
        for label in with_fewer_digits(labels)
    ]
    return [
        _Combination(f"{labels[first]} {sign} {labels[second]}", np.array([first, second]), weights)
        for first, second in _PAIRS[name](len(labels))  # type: ignore[no-untyped-call]
    ]


def with_fewer_digits(labels: list[str]) -> list[str]:
    """Labels with their long numbers rounded, as far as leaves them different."""

    def rounded(digits: int, found: re.Match[str]) -> str:
        kept = max(digits, found[0].index("."))
        return np.format_float_positional(float(found[0]), kept, fractional=False, trim="-")

    attempts = ([_LONG_NUMBER.sub(partial(rounded, digits), label) for label in labels] for digits in _LABEL_DIGITS)
    return next((own for own in attempts if len(set(own)) == len(set(labels))), labels)


def bracketed(label: str) -> str:
    """A negative number in brackets, so that its sign is not read as the contrast's."""
    return f"({label})" if re.match(r"-\d", label) else label


def _polynomials(count: int) -> list[Floats]:
    """Orthogonal polynomials on equally spaced points, as the smallest whole numbers. Python's own never round."""
    points = np.arange(1 - count, count, 2).astype(object)
    found = [np.ones(count, dtype=object), points // gcd(*points) if count > 1 else points]
    while len(found) <= min(count - 1, len(_DEGREES)):
        # The points are symmetric, so x times the last is already orthogonal to all but the one before it.
        raised, before = points * found[-1], found[-2]
        own = raised * (before @ before) - before * (raised @ before)
        found.append(own // gcd(*own))
    return [own.astype(float) for own in found[1:count]]


def _checked_weights(label: object, given: Any) -> "pd.Series[float]":
    """One contrast's weights: by the rows' labels if they have their own, and otherwise by position."""
    try:
        weights = pd.Series(given if isinstance(given, Mapping | pd.Series) else list(given), dtype=float)
    except (TypeError, ValueError):
        weights = pd.Series([np.nan])
    if isinstance(given, str | set) or not np.isfinite(weights).all() or not weights.any():
        raise GlmliteError(
            f"The contrast {label!r} needs a list of finite weights that are not all zero, not {given!r}."
        )
    is_labelled = isinstance(given, Mapping) or not isinstance(weights.index, pd.RangeIndex)
    return weights.set_axis(list(map(label_of, weights.index))) if is_labelled else weights.reset_index(drop=True)


def _given(label: str, weights: "pd.Series[float]", labels: list[str], cells: int) -> _Combination:
    """The user's weights for some keys, or for all the `cells` of their outcomes."""
    if not isinstance(weights.index, pd.RangeIndex):
        if unknown := [own for own in weights.index if labels.count(own) != 1]:
            raise GlmliteError(
                f"The contrast {label!r} names {listing(unknown)}, but the rows are {listing(labels, 12)}."
            )
        return _Combination(label, np.array(list(map(labels.index, weights.index))), np.asarray(weights, float))
    if len(weights) not in (len(labels), cells):
        or_all = f", or {cells:,} to weight each outcome too" if cells > len(labels) else ""
        raise GlmliteError(
            f"The contrast {label!r} has {plural(len(weights), 'weight')}, but there are {plural(len(labels), 'row')} "
            f"to contrast: {listing(labels, 12)}. Give one for each{or_all}."
        )
    return _Combination(label, np.arange(len(weights)), np.asarray(weights, float))
