"""rms's restricted cubic splines.

The columns are x itself and, for each but the last two of the knots t₁ < … < tₖ,

    [(x − tⱼ)₊³ − (1 + rⱼ) (x − tₖ₋₁)₊³ + rⱼ (x − tₖ)₊³] / (tₖ − t₁)²,   with rⱼ = (tₖ₋₁ − tⱼ) / (tₖ − tₖ₋₁).

Beyond tₖ the cubes cancel to a straight line, which is computed as one. The default knots are evenly spaced quantiles,
but for the cases that `_default_knots` lists.
"""

from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.quantiles import in_units
from glmlite.data.values import Matrix, Value
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Extent
from glmlite.formula.expression import Expression, Operand, kernel
from glmlite.formula.functions.bases import MOST_KNOTS
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Dual, times
from glmlite.formula.functions.registry import Site, binder
from glmlite.formula.parser import Lookup, Name, nodes_in, parse_expression

_DEFAULT_COUNT, _FEWEST_KNOTS, _FEWEST_VALUES = 5, 3, 6
# A value that this share of the observations have is a heap.
_HEAP = 0.05
# With fewer observations, the outer knots are the fifth from each end.
_SMALL_SAMPLE, _FIFTH = 100, 4


@binder("rcs", maskable=True)
def _bind_rcs(site: Site, x: Expression, parms: Expression | None = None) -> Expression:
    sample = site.sample
    given = sample.numbers(parms) if parms else np.array([_DEFAULT_COUNT])
    if given.tolist() == [0]:
        return x
    if len(given) == 1:
        what = f"In {site.label}, the number of knots"
        count = sample.whole(parms, what, _FEWEST_KNOTS, MOST_KNOTS) if parms else _DEFAULT_COUNT
        knots = np.unique(_default_knots(_Values(site, x), count))
        if _FEWEST_KNOTS <= len(knots) != count:
            sample.notices.append(f"In {site.label}, {x.label} has many ties, so there are {len(knots)} knots.")
    else:
        knots = np.unique(given)
    if not (_FEWEST_KNOTS <= len(knots) <= MOST_KNOTS and np.isfinite(knots).all()):
        raise site.error(
            f"a spline needs from {_FEWEST_KNOTS} to {MOST_KNOTS:,} different, finite knots. Give them, as in "
            f"rcs({x.label}, c(1, 2, 3)); or if {x.label} has few values, make it a factor."
        )
    return site.apply("restricted spline", x, knots=knots, name=_first_name(x.label))


def _first_name(text: str) -> str:
    """Rms calls the columns after the first variable that it reads, which in ``d$x`` is d."""
    found = [node for node in nodes_in(parse_expression(text)) if isinstance(node, Name | Lookup)]
    first = min(found, key=lambda node: node.position, default=None)
    return first.name if isinstance(first, Name) else first.frame if first else text


class _Values:
    """The observations of a variable, of which only small summaries are held, so that they may be in partitions."""

    def __init__(self, site: Site, x: Expression) -> None:
        self.site, self.x, self.sample = site, x, site.sample
        self.extent = self.sample.extent(x)
        self._unit = self.sample.unit(x)

    def count(self, low: float = -np.inf, high: float = np.inf) -> float:
        """How many lie within some bounds."""
        return float(
            self.sample.reduce(self.x, lambda x, weights: in_units(weights, self._unit) @ ((low <= x) & (x <= high)))
        )

    def least(self, count: int) -> Floats:
        """So many of the least distinct values, or all if there are fewer."""
        return np.unique(self.sample.reduce(self.x, lambda x, _: np.unique(x)[:count].tolist()))[:count]

    def inner(self) -> Extent:
        """The second least and the second greatest distinct value."""
        ends = self.extent
        return self.sample.reduce(self.x, lambda x, _: Extent.of(x[(ends.low < x) & (x < ends.high)]))

    def has_inner_heap(self, least: float) -> bool:
        """Whether a value other than the two extremes has at least so many observations."""

        def candidates(x: Floats, weights: Floats) -> list[float]:
            # A heap of the whole is one of some partition too. Half its share leaves room for rounding.
            distinct, which = np.unique(x, return_inverse=True)
            return list(distinct[np.bincount(which, weights) >= _HEAP / 2 * weights.sum()])

        inner = set(self.sample.reduce(self.x, candidates)) - {self.extent.low, self.extent.high}
        values = np.array(sorted(inner))

        def counts(x: Floats, weights: Floats) -> Floats:
            return np.array([in_units(weights[x == value], self._unit).sum() for value in values])

        return bool(inner) and bool(self.sample.reduce(self.x, counts).max() >= least)


def _default_knots(values: _Values, count: int) -> Any:
    """Of few distinct values, all but the extremes. A heap at an end is set aside, and its neighbour is a knot."""
    if (total := values.count()) < _FEWEST_VALUES:
        raise values.site.error(f"knots cannot be placed among fewer than {_FEWEST_VALUES} values. Give them.")
    if len(distinct := values.least(count + 3)) <= count + 2:
        return distinct[1:-1]
    # The margin keeps a share of exactly one in twenty a heap.
    heap, ends = np.nextafter(_HEAP * total, 0), values.extent
    is_low, is_high = (values.count(end, end) >= heap for end in (ends.low, ends.high))
    if not (is_low or is_high) or values.has_inner_heap(heap):
        return _quantile_knots(values, count, [], [])
    inner = values.inner()
    return _quantile_knots(values, count, [inner.low] if is_low else [], [inner.high] if is_high else [])


def _quantile_knots(values: _Values, count: int, first: list[float], last: list[float]) -> Any:
    """The `first` and `last` knots, where these are settled, and quantiles of the values between them."""
    within = (np.nextafter(first[0], np.inf) if first else -np.inf, np.nextafter(last[0], -np.inf) if last else np.inf)
    tail, free = 0.1 if count == 3 else 0.05 if count < 7 else 0.025, count - len(first) - len(last)

    def quantiles(shares: Any) -> Floats:
        return values.sample.quantiles(values.x, np.asarray(shares), within)

    if free == 1:
        return [*first, *quantiles([0.5]), *last]
    knots = quantiles(np.linspace(0.5 if free == 2 else tail, 1 - tail, free))
    if len(set(knots)) < min(free, _FEWEST_KNOTS):
        knots = quantiles(np.linspace(tail, 1 - tail, 2 * free))
        if first and len(set(knots)) < _FEWEST_KNOTS:
            knots = np.r_[first, (first[0] + last[0]) / 2, last] if last else np.r_[first, quantiles([0.5, 1 - tail])]
    if _FIFTH < values.count(*within) < _SMALL_SAMPLE:
        fifths = values.sample.at_ranks(values.x, lambda rows: np.array([_FIFTH, rows - 1 - _FIFTH]), within)
        knots[0], knots[free - 1] = knots[0] if first else fifths[0], knots[free - 1] if last else fifths[1]
    return [*first, *knots, *last]


def _restricted_basis(x: Floats, knots: Floats, *, slopes: bool = False) -> Floats:
    """The columns after x itself, or their slopes, as columns × rows."""
    span, inside = knots[-1] - knots[0], np.minimum(x, knots[-1])
    beyond = np.maximum(inside - knots[:-1, None], 0) / span
    weights = ((knots[-1] - knots[:-2]) / (knots[-1] - knots[-2]))[:, None]
    rises = 3 * (beyond[:-1] ** 2 - weights * beyond[-1] ** 2)
    return np.asarray(rises if slopes else span * (beyond[:-1] ** 3 - weights * beyond[-1] ** 3) + rises * (x - inside))


@kernel("restricted spline")
def _restricted_spline(label: str, x: Operand, knots: Floats, name: str) -> Value:
    values = x.numbers
    require_memory(4 * len(values) * len(knots), label, "Use fewer knots.")
    suffixes = tuple(name + "'" * primes for primes in range(len(knots) - 1))
    return Matrix(np.vstack([values, _restricted_basis(values, knots)]), suffixes)


def _slopes(x: Dual, knots: Floats, name: str) -> Any:
    rises = np.vstack([np.ones(len(x.numbers)), _restricted_basis(x.numbers, knots, slopes=True)])
    return times(rises, np.ravel(x.slopes))


KERNEL_SLOPES["restricted spline"] = _slopes
