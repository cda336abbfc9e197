"""A formula's smooths as terms, learned on its complete rows in two passes, or three if some are nested.

The passes find the distinct values, then the columns' sums, for the constraints, and then which columns of a smooth
the smooths within it already span, as ``s(x)`` does the line in x of ``te(x, z)``. As in mgcv, those are dropped.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats, Ints
from glmlite.data.table import Source, Table
from glmlite.data.values import numbers
from glmlite.engine.rows import Extent, Triangle, merge_all
from glmlite.engine.threads import map_in_order
from glmlite.errors import LimitError
from glmlite.formula.complete_cases import ColumnScan, Selection
from glmlite.formula.contrasts import Coding
from glmlite.formula.expression import Apply, Expression, columns_of, computed
from glmlite.formula.functions.smooth_bases import products, row_slices
from glmlite.formula.smooths.calls import Request
from glmlite.formula.smooths.coordinates import Coordinates
from glmlite.formula.smooths.knots import MOST_GATHERED, Distinct
from glmlite.formula.smooths.margins import MarginBasis, spread
from glmlite.formula.specification import Construction, Smooth, Term, Variable
from glmlite.limits import MOST_PENALISED, MOST_PENALTIES

T = TypeVar("T")
Values = Mapping[str, Floats]
"""Each numeric variable in some rows, by its label."""

# mgcv's: a column is spanned if the smooths within leave less than this share of it.
_SPANNED = np.sqrt(EPS)
# To show what a basis misses, its range is cut into so many cells for each column.
_CELLS_FOR_A_COLUMN = 4
# About how many columns a nest of smooths has, by which its rows are sliced.
_NESTED_ENTRIES = 64


@dataclass(frozen=True, eq=False)
class Covariates:
    """The variables of a formula's smooths, in its complete rows."""

    source: Source
    selection: Selection
    variables: Mapping[str, Variable]
    """Factors have no contrasts here."""
    ordered: frozenset[str]

    @classmethod
    def of(
        cls,
        source: Source,
        selection: Selection,
        requests: Sequence[Request],
        variables: Iterable[Variable],
        scans: Mapping[Expression, ColumnScan],
    ) -> Self:
        """From all the formula's variables, and what its scan found."""
        labels = {node.text for own in requests for node in own.call.operands}
        own = {each.label: replace(each, contrasts=None) for each in variables if each.label in labels}
        ordered = (label for label, each in own.items() if (found := scans[each.expression].levels) and found.ordered)
        return cls(source, selection, own, frozenset(ordered))

    def reduce(self, statistic: Callable[[Values, Floats], T]) -> T:
        """Merge a statistic of each table's values and frequency weights."""
        selection = self.selection
        numeric = {label: own.expression for label, own in self.variables.items() if own.levels is None}

        def of_table(table: Table) -> Any:
            rows = selection.rows(table)
            at, count = (slice(None), len(table)) if rows is None else (rows, len(rows))
            values = {label: numbers(computed(own, table), label)[at] for label, own in numeric.items()}
            repeats = selection.freq_weights
            weights = numbers(computed(repeats, table), "freq_weights")[at] if repeats else np.ones(count)
            return statistic(values, weights) if count else None

        merged: T = self.source.reduce(of_table, columns_of(*selection.expressions))
        return merged


class _Moments(NamedTuple):
    """Sums over the rows."""

    sums: tuple[Floats, ...]
    squares: tuple[Floats, ...]
    """These two are of each margin's columns."""
    products: Floats


@dataclass(frozen=True, eq=False)
class _Spline:
    """A smooth that is no random effect."""

    request: Request
    margins: list[MarginBasis]

    def columns(self, values: Values, part: slice) -> list[Floats]:
        """Each margin's, in some rows."""
        return [own.basis(np.array([values[name][part] for name in own.margin.variables])) for own in self.margins]

    @property
    def width(self) -> int:
        return int(np.prod([own.basis.width for own in self.margins]))

    def moments(self, values: Values, weights: Floats) -> _Moments:
        def of_part(part: slice) -> _Moments:
            columns, own = self.columns(values, part), weights[part]
            sums, squares = tuple(each @ own for each in columns), tuple(np.square(each) @ own for each in columns)
            return _Moments(sums, squares, sums[0] if len(columns) == 1 else products(columns) @ own)

        return merge_all(map_in_order(of_part, row_slices(len(weights), self.width + 8)))

    def coordinates(self, moments: _Moments, count: float, *, is_centred: bool) -> Coordinates:
        function = self.request.call.function
        margins = [
            own.roughness(function, sums, squares / count)
            for own, sums, squares in zip(self.margins, moments.sums, moments.squares, strict=True)
        ]
        found = Coordinates.of(margins, [own.margin.is_fixed for own in self.margins])
        return found.centred(moments.products) if is_centred and function != "ti" else found

    def is_within(self, other: "_Spline") -> bool:
        """Whether this may span a part of the other, which mgcv never takes a ``ti`` to do."""
        own, theirs = self.request.call, other.request.call
        shares = {node.text for node in own.variables} & {node.text for node in theirs.variables}
        is_same_by = (own.by and own.by.text) == (theirs.by and theirs.by.text)
        return bool(shares) and is_same_by and "ti" not in (own.function, theirs.function)


def learn_smooths(requests: Sequence[Request], covariates: Covariates, notices: list[str]) -> list[Term]:
    """A term for each request, or for each level of its `by`."""
    variables = covariates.variables
    for request in requests:
        _check_types(request, variables, notices)
    _require_size(requests, covariates)
    coordinates = _coordinates([own for own in requests if own.margins], covariates)
    by_request = {spline.request: _spline_term(spline, own, variables) for spline, own in coordinates.items()}
    plain = {own: by_request.get(own) or _random_term(own, variables) for own in requests}
    terms: dict[str, Term] = {}
    for request, term in plain.items():
        for level, variables_by in _by_levels(request, covariates):
            # Two calls may differ only in settings, which mgcv's label leaves out.
            label = (request.call.text if request.label + level in terms else request.label) + level
            assert term.smooth
            terms[label] = Term(
                (*term.variables, *variables_by),
                (*term.full, *(False for _ in variables_by)),
                replace(term.smooth, label=label),
            )
    return list(terms.values())


def _require_size(requests: Sequence[Request], covariates: Covariates) -> None:
    """Refuse too many columns or penalties, before any basis is built."""
    widths, penalties = {}, 0
    for own in requests:
        levels = (len(covariates.variables[node.text].levels or [""]) for node in own.call.variables)
        curves = len(_curves(own, covariates))
        widths[own.call.text] = curves * prod([margin.k for margin in own.margins] or levels)
        penalties += curves * (sum(not margin.is_fixed for margin in own.margins) if own.margins else 1)
    advice = "For many groups, use gl.fit_mixed, as in ns(x, 4) + (1 | g)."
    if (width := sum(widths.values())) > MOST_PENALISED:
        widest = max(widths, key=widths.__getitem__)
        raise LimitError(
            f"The smooths would have {width:,} columns, and the limit is {MOST_PENALISED:,}. The largest is "
            f"{widest}, with {widths[widest]:,}. Lower k. {advice}"
        )
    if penalties > MOST_PENALTIES:
        raise LimitError(
            f"The smooths would have {penalties:,} smoothing parameters, and the limit is {MOST_PENALTIES}. A factor "
            f"as by gives one for each level. {advice}"
        )


def _check_types(request: Request, variables: Mapping[str, Variable], notices: list[str]) -> None:
    call = request.call
    if several := [node.text for node in call.operands if len(variables[node.text].suffixes) > 1]:
        raise request.error(f"{several[0]} has several columns, and a smooth takes one for each variable.")
    factors = [node.text for node in call.variables if variables[node.text].levels is not None]
    if factors and request.margins:
        raise request.error(
            f"{factors[0]} is a factor, and a curve needs numbers. Write it as an ordinary term; as by = {factors[0]}, "
            f'for a curve in each level; or as s({factors[0]}, bs = "re"), for random effects.'
        )
    if not (factors or request.margins or call.by):
        notices.append(
            f"{call.text} has no factor, so it is one shrunk slope. For an effect of each group, write "
            f's(factor({call.variables[0].text}), bs = "re").'
        )


def _coordinates(requests: Sequence[Request], covariates: Covariates) -> dict[_Spline, Coordinates]:
    if not requests:
        return {}
    groups = list(dict.fromkeys(margin.variables for request in requests for margin in request.margins))
    most = np.inf if isinstance(covariates.source, Table) else MOST_GATHERED

    def survey(values: Values, weights: Floats) -> tuple[tuple[Distinct, ...], tuple[Extent, ...], Floats, float]:
        distinct = map_in_order(lambda names: Distinct.of(np.array([values[name] for name in names]), most), groups)
        totals = np.array([own @ weights for own in values.values()])
        return tuple(distinct), tuple(map(Extent.of, values.values())), totals, float(weights.sum())

    distinct, extents, totals, count = covariates.reduce(survey)
    labels = [label for label, own in covariates.variables.items() if own.levels is None]
    points, means = dict(zip(groups, distinct, strict=True)), dict(zip(labels, totals / count, strict=True))
    varying = {label for label, own in zip(labels, extents, strict=True) if own.low < own.high}

    def learned(request: Request) -> _Spline:
        margins = [
            MarginBasis.learn(request, own, points[own.variables].points, np.array([means[x] for x in own.variables]))
            for own in request.margins
        ]
        return _Spline(request, margins)

    splines = list(map(learned, requests))
    moments = covariates.reduce(lambda values, weights: tuple(own.moments(values, weights) for own in splines))
    found = {
        own: own.coordinates(sums, count, is_centred=not ((by := own.request.call.by) and by.text in varying))
        for own, sums in zip(splines, moments, strict=True)
    }
    return found | _unnested(found, covariates, count)


def _unnested(found: Mapping[_Spline, Coordinates], covariates: Covariates, count: float) -> dict[_Spline, Coordinates]:
    """Each smooth that has others within it, without the columns that these span at no cost in penalty."""
    ordered = sorted(found, key=lambda own: len(own.request.call.variables))
    nests = [[*(own for own in ordered[:at] if own.is_within(outer)), outer] for at, outer in enumerate(ordered)]
    if not (nests := [nest for nest in nests if len(nest) > 1]):
        return {}
    as_in_mgcv = {own: each.combinations @ np.linalg.inv(each.to_mgcv) for own, each in found.items()}

    def sums(nest: list[_Spline], values: Values, weights: Floats) -> tuple[Triangle, Floats]:
        """The QR factor of the intercept and the nest's columns, and the summed size of each smooth's entries."""

        def of_part(part: slice) -> tuple[Triangle, Floats]:
            columns, own = [as_in_mgcv[each].T @ products(each.columns(values, part)) for each in nest], weights[part]
            sizes = np.array([np.abs(each).mean(axis=0) @ own for each in columns])
            return Triangle.of((np.vstack([np.ones(len(own)), *columns]) * np.sqrt(own)).T), sizes

        return merge_all(map_in_order(of_part, row_slices(len(weights), _NESTED_ENTRIES)))

    changed = {}
    totals = covariates.reduce(lambda values, weights: tuple(sums(nest, values, weights) for nest in nests))
    for nest, (triangle, sizes) in zip(nests, totals, strict=True):
        roots = (found[own].penalty_rows((size / count) ** 2) for own, size in zip(nest, sizes, strict=True))
        rows, outer = np.vstack([triangle.r, scipy.linalg.block_diag(np.empty((0, 1)), *roots)]), found[nest[-1]]
        if len(spanned := _spanned(rows, width := len(outer.to_mgcv))) == width:
            raise nest[-1].request.error("the formula's other smooths already give all of it. Leave it out.")
        changed[nest[-1]] = outer.without(spanned) if len(spanned) else outer
    return changed


def _spanned(rows: Floats, width: int) -> Ints:
    """Which of a matrix's last columns the others span, taking the least spanned first."""
    inner, outer = rows[:, :-width], rows[:, -width:]
    span = scipy.linalg.orth(inner, _SPANNED)
    rest, order = scipy.linalg.qr(outer - span @ (span.T @ outer), mode="r", pivoting=True)
    return np.asarray(order[np.abs(rest.diagonal()) < _SPANNED * np.linalg.norm(outer, axis=0).max()])


def _spline_term(spline: _Spline, coordinates: Coordinates, variables: Mapping[str, Variable]) -> Term:
    call, combinations = spline.request.call, coordinates.combinations
    operands = [[variables[name].expression for name in own.margin.variables] for own in spline.margins]
    if len(spline.margins) == 1:
        expression = spline.margins[0].basis.combined(combinations).expression(call.text, operands[0])
    else:
        margins = (own.basis.expression(call.text, each) for own, each in zip(spline.margins, operands, strict=True))
        expression = Apply(call.text, "tensor", tuple(margins), {"combinations": combinations})
    width = combinations.shape[1]
    suffixes = tuple(f".{number + 1}" for number in range(width))
    basis = Variable(call.text, expression, suffixes=suffixes, centre=(0.0,) * width)
    ordered = [each for own in spline.margins for each in own.quantiles]
    cells = int(np.ceil((_CELLS_FOR_A_COLUMN * spline.width) ** (1 / len(ordered))))
    edges = np.array([spread(own, cells + 1) for own in ordered])
    can_grow = any(own.margin.k < own.distinct for own in spline.margins)
    penalties, to_mgcv, log_volume = coordinates.penalties, coordinates.to_mgcv, coordinates.log_volume
    construction = Construction(penalties, to_mgcv, log_volume, edges if can_grow else None)
    covariates = tuple(variables[node.text] for node in call.variables)
    ranges = np.vstack([own.ranges for own in spline.margins])
    smooth = Smooth(call.text, call.text, call.function == "ti", covariates, ranges, construction)
    return Term((basis,), (False,), smooth)


def _random_term(request: Request, variables: Mapping[str, Variable]) -> Term:
    text, covariates = request.call.text, tuple(variables[node.text] for node in request.call.variables)
    term = Term(covariates, tuple(own.levels is not None for own in covariates))
    return replace(term, smooth=Smooth(text, text, False, covariates, None, Construction(np.ones((1, term.width)))))


def _curves(request: Request, covariates: Covariates) -> range:
    """The levels of its `by` that have one. The first of an ordered factor has none, as the others differ from it."""
    by = request.call.by
    levels = covariates.variables[by.text].levels if by else None
    return range(by.text in covariates.ordered, len(levels)) if by and levels else range(1)


def _by_levels(request: Request, covariates: Covariates) -> Iterator[tuple[str, tuple[Variable, ...]]]:
    """For each curve, the end of its label and what multiplies it."""
    if request.call.by is None:
        yield "", ()
    elif (by := covariates.variables[request.call.by.text]).levels is None:
        yield f":{by.label}", (by,)
    else:
        for at in _curves(request, covariates):
            indicator = Coding((by.levels[at],), None, np.eye(len(by.levels), 1, -at))
            yield f":{by.label}{by.levels[at]}", (replace(by, contrasts=indicator),)
