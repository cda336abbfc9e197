"""`rcs`, the restricted cubic spline in Harrell's truncated-power basis, with the knots and names that rms gives.

For knots t₁ < … < tₖ, write a = tₖ₋₁ and b = tₖ. The columns are x and, for each other knot t,

    [(x − t)₊³ − (x − a)₊³ (b − t) / (b − a) + (x − b)₊³ (a − t) / (b − a)] / (b − t₁)².

Beyond b that is a straight line, and is computed as one, since far out the cubes would cancel.
"""

from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.quantiles import in_units, quantile_ranks
from glmlite.data.values import Matrix, Value
from glmlite.engine.machine import require_memory
from glmlite.formula.expression import Expression, Operand, columns_of, kernel
from glmlite.formula.functions.bases import MOST_KNOTS
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Dual, times
from glmlite.formula.functions.registry import Site, binder
from glmlite.formula.parser import Lookup, Name, nodes_in, parse_expression
from glmlite.formula.sample import Sample

_FEWEST_KNOTS, _USUAL_KNOTS = 3, 5
# A value with this share of the rows is a heap.
_HEAP = 0.05
# Among fewer rows than this, an outer knot is the fifth value from its end.
_SMALL_SAMPLE, _FROM_THE_END = 100, 5
# A rank this close to a whole one is whole, or rounding would give two knots that nearly coincide.
_RANK_ROUNDING = 1e-9


@binder("rcs", maskable=True)
def _bind_rcs(site: Site, x: Expression, parms: Expression | None = None) -> Expression:
    x = site.one_column(x)
    given = site.sample.numbers(parms) if parms else np.array([_USUAL_KNOTS])
    if given.tolist() == [0]:
        # No knots, so a straight line.
        return site.apply("ufunc", x, name="positive")
    if len(given) == 1:
        what = f"In {site.label}, the number of knots"
        wanted = site.sample.whole(parms, what, _FEWEST_KNOTS, MOST_KNOTS) if parms else _USUAL_KNOTS
        knots = _placed(site, x, wanted)
    else:
        knots = np.unique(given)
        if not _FEWEST_KNOTS <= len(knots) == len(given) <= MOST_KNOTS or np.isinf(knots).any():
            raise site.error(f"give from {_FEWEST_KNOTS} to {MOST_KNOTS:,} knots, all finite and different.")
    return site.apply("restricted spline", x, knots=knots, name=_first_variable(x))


def _first_variable(x: Expression) -> str:
    """What the columns are named after: z in log(z), and d in d$z."""
    variables = [node for node in nodes_in(parse_expression(x.label)) if isinstance(node, Name | Lookup)]
    if not variables:
        return next(iter(columns_of(x)), x.label)
    first = min(variables, key=lambda node: node.position)
    return first.frame if isinstance(first, Lookup) else first.name


def _placed(site: Site, x: Expression, wanted: int) -> Floats:
    """The default knots, with an error if they are too few and a notice if ties change their number."""
    # This refuses infinite values, and a column with none.
    site.sample.extent(x)
    knots = _default_knots(site.sample, x, wanted)
    if len(knots) < _FEWEST_KNOTS:
        raise site.error(
            f"{x.label} has too few values, or too many ties, to place {_FEWEST_KNOTS} knots. "
            f"Give the knots, as in rcs({x.label}, c(1, 2, 3)), or make it a factor."
        )
    if len(knots) != wanted:
        site.sample.notices.append(
            f"In {site.label}, {x.label} has few values or many ties, so there are {len(knots)} knots and not {wanted}."
        )
    return knots


def _default_knots(sample: Sample, x: Expression, wanted: int) -> Floats:
    values, counts, rows = _notable_values(sample, x, wanted + 3)
    if rows <= _FROM_THE_END:
        return np.empty(0)
    if len(values) <= wanted + 2:
        return values[1:-1]
    # A heap at an end puts a knot on the value next to it, unless there is also a heap in between.
    heaps = counts / rows >= _HEAP
    low, high = (0, 0) if heaps[1:-1].any() else (int(heaps[0]), int(heaps[-1]))
    beside_heaps = [values[1]] * low + [values[-2]] * high
    # The other knots go among the rows that lie further in.
    within = (
        np.nextafter(values[1], np.inf) if low else -np.inf,
        np.nextafter(values[-2], -np.inf) if high else np.inf,
    )
    rows -= low * counts[:2].sum() + high * counts[-2:].sum()
    left, tail = wanted - low - high, 0.1 if wanted == 3 else 0.05 if wanted <= 6 else 0.025

    knots = _quantiles(sample, x, np.linspace(tail if left > 2 else 0.5, 1 - tail, left), within)
    if len(np.unique(knots)) < min(left, _FEWEST_KNOTS):
        # Ties have merged them, so look twice as closely.
        knots = _quantiles(sample, x, np.linspace(tail, 1 - tail, 2 * left), within)
    if _FROM_THE_END <= rows < _SMALL_SAMPLE:
        fifths = sample.at_ranks(x, lambda count: np.array([_FROM_THE_END - 1.0, count - _FROM_THE_END]), within)
        # These places hold among twice as many quantiles too, which gives the knots that rms does.
        outer = [0, left - 1]
        knots[outer] = np.where([low, high], knots[outer], fifths)
    return np.unique(np.r_[knots, beside_heaps])


def _quantiles(sample: Sample, x: Expression, shares: Floats, within: tuple[float, float]) -> Floats:
    def ranks_among(count: float) -> Floats:
        ranks = quantile_ranks(count, shares)
        return np.where(np.abs(ranks - ranks.round()) < _RANK_ROUNDING, ranks.round(), ranks)

    return sample.at_ranks(x, ranks_among, within)


def _notable_values(sample: Sample, x: Expression, lowest: int) -> tuple[Floats, Floats, float]:
    """Sorted values that include the `lowest` few, the two highest and all heaps; their counts; and that of all rows.

    A heap of the whole sample is one in some partition, so no partition has to hand over all its values.
    """
    unit = sample.unit(x)

    def candidates(values: Floats, weights: Floats) -> list[Floats]:
        distinct, which = np.unique(values, return_inverse=True)
        # Half the share, so that rounding loses none.
        heavy = np.bincount(which, weights, len(distinct)) >= _HEAP / 2 * weights.sum()
        return [distinct[:lowest], distinct[heavy], distinct[-2:]]

    notable = np.unique(np.concatenate(sample.reduce(x, candidates)))

    def tally(values: Floats, weights: Floats) -> tuple[Any, float]:
        repeats, at = in_units(weights, unit), notable.searchsorted(values)
        return np.bincount(at, repeats * (notable[at] == values), len(notable)), repeats.sum()

    counts, rows = sample.reduce(x, tally)
    return notable, counts, rows


def _truncated_powers(x: Floats, knots: Floats, power: int) -> Floats:
    """The nonlinear columns, with `power` in the place of the cube, at x or at the last knot if that is lower."""
    span = knots[-1] - knots[0]
    # In units of the span, so that no power overflows.
    powers = (np.maximum(np.minimum(x, knots[-1]) - knots[:-1, None], 0) / span) ** power
    ratios = (knots[-1] - knots[:-2, None]) / (knots[-1] - knots[-2])
    return np.asarray((powers[:-1] - ratios * powers[-1]) * span ** (power - 2))


@kernel("restricted spline")
def _restricted_spline(label: str, x: Operand, knots: Floats, name: str) -> Value:
    values = x.numbers
    require_memory(3 * len(values) * len(knots), label, "Use fewer knots.")
    last_slopes = 3 * _truncated_powers(knots[-1:], knots, 2)
    curves = _truncated_powers(values, knots, 3) + last_slopes * np.maximum(values - knots[-1], 0)
    return Matrix(np.vstack([values, curves]), tuple(name + "'" * primes for primes in range(len(knots) - 1)))


def _slopes(x: Dual, knots: Floats, name: str) -> Any:
    values = x.numbers
    return times(np.vstack([np.ones(len(values)), 3 * _truncated_powers(values, knots, 2)]), np.ravel(x.slopes))


KERNEL_SLOPES["restricted spline"] = _slopes
