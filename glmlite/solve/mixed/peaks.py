"""The highest peak of a mixed model's likelihood.

A variance that the data determine well has one peak. Where one is only a few standard errors from zero there may be
another, so the search starts again from small and from large variances. So can a likelihood that is not concave, which
always gets a second start, with each group at its own responses.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.solve.densities import Responses
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.linear import Linear
from glmlite.solve.mixed.problem import Setting
from glmlite.solve.mixed.search import ROUGH, Criterion, Descent, Goal, Minimum, Point
from glmlite.solve.mixed.space import Space
from glmlite.solve.newton import DEFAULT_CONTROL, Budget

# A standard deviation within so many standard errors of zero is weak, unless these are below this share of a unit.
_WEAK, _SHARP = 4.0, 0.01
SMALL, LARGE = 0.1, 3.0
"""The standard deviations of the other starts, in units."""
# A descent from another start is given up if it is not ahead after so many steps.
_TRIAL_STEPS = 25
# By how much in log-likelihood a descent that did not converge must be ahead to count.
_UNFINISHED = 0.01


def nearest(criterion: Criterion, first: Point, budget: Budget, goal: Goal) -> Minimum:
    """The peak that a first point leads to. Near a variance of zero, it takes the Hessian to rule out a saddle."""
    descent = Descent(criterion, budget)
    found = descent.run(first, goal)
    return descent.certified(found) if near_zero(found)[1].any() else found


def highest(setting: Setting, criterion: Criterion, best: Minimum, budget: Budget) -> Minimum:
    """A peak or, if it may not be the only one, the best that other starts lead to."""
    descent, (errors, is_near_zero) = Descent(criterion, budget), near_zero(best)
    # An unfinished descent that is ahead is on the way to a higher peak; or, if the loss is not convex, up a spike.
    has_spikes = isinstance(criterion, Laplace) and not criterion.density.family.is_concave

    def merit(minimum: Minimum) -> float:
        return minimum.point.value + (0.0 if minimum.converged else np.inf if has_spikes else _UNFINISHED)

    is_weak = not best.converged or (is_near_zero & (errors > _SHARP * criterion.space.unit)).any()
    vectors = _other_starts(setting, best.point.vector) if is_weak else ()
    starts = chain([from_responses(criterion)], (criterion.at(vector, None, ROUGH) for vector in vectors))
    for point in filter(None, starts):
        if budget.left <= 0:
            break
        other = descent.run(point, "value", most_steps=_TRIAL_STEPS)
        if other.point.value < merit(best) - budget.epsilon:
            best = min(best, descent.from_hessian(other.point), key=merit)
    return best


def from_responses(criterion: Criterion) -> Point | None:
    """A start from the linear mixed model of the responses' links, where a mean far above them costs little."""
    if not isinstance(criterion, Laplace) or (family := criterion.density.family).is_concave or family.takes_trials:
        return None
    space, rows = criterion.space, criterion.density.rows
    lowest = rows.y[rows.y > 0].min(initial=np.inf) / 2 if rows.y.mean() > 0 else -np.inf
    links = family.link.link(np.maximum(rows.y, lowest)) - criterion.offset
    if not (np.isfinite(links).all() and (unit := float(links.std()))):
        return None
    ones = np.ones(len(links))
    own = Space(0, space.terms, "dispersion", unit)
    linear = Linear.of(
        own, criterion.elimination, criterion.columns, links, Responses(links, ones, rows.freq_weights, ones), None
    )
    if not (point := linear.at(own.joined(ones[:0], np.eye(own.width) * unit / 2, 2 * np.log(unit / 2)), None, ROUGH)):
        return None
    point = Descent(linear, Budget(DEFAULT_CONTROL)).run(point, "place", most_steps=_TRIAL_STEPS).point
    fit, loading = point.state, own.split(point.vector)[1]
    u = fit.effects[:, -1] / np.exp(fit.own / 2)
    eta = (
        criterion.offset
        + criterion.columns.times(fit.coefficients)
        + criterion.design.times(criterion.design.loaded(loading, u))
    )
    spread = space.shape_unit / 2
    if space.own == "dispersion":
        spread = np.log(2 * criterion.density.at(eta, 0.0).loss.sum() / rows.freq_weights.sum())
    return criterion.from_guesses(
        space.with_spreads(space.joined(fit.coefficients, loading, spread), SMALL), [u], ROUGH
    )


def near_zero(minimum: Minimum) -> tuple[Floats, Bools]:
    """The standard error of each standard deviation, and whether that is within a few of them of zero."""
    chart = minimum.curvature.chart
    errors = np.linalg.norm(minimum.curvature.half, axis=0)[chart.is_root]
    return errors, ~(np.abs(chart.values[chart.is_root]) > _WEAK * errors)


def _other_starts(setting: Setting, found: Floats) -> Iterator[Floats]:
    criterion, space = setting.criterion, setting.criterion.space
    small, large = np.full(space.width, SMALL * space.unit), np.full(space.width, LARGE * space.unit)
    yield setting.start(small)
    yield setting.start(large)
    for term in space.terms if len(space.terms) > 1 else ():
        alone = small.copy()
        alone[term] = space.unit
        yield setting.start(alone)
    if isinstance(criterion, Laplace) and criterion.density.family.takes_trials:
        # Where groups all but separate the outcomes, the fixed effects grow with the variances.
        yield setting.scaled(found, LARGE)
