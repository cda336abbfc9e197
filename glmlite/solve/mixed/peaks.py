"""The highest peak of a mixed model's likelihood.

A variance that the data determine well has one peak. Where one is only a few standard errors from zero there may be
another, so the search starts again from small and from large variances.
"""

from collections.abc import Iterator

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.problem import Setting
from glmlite.solve.mixed.search import ROUGH, Criterion, Descent, Goal, Minimum, Point
from glmlite.solve.newton import Budget

# A standard deviation within so many standard errors of zero is weak, unless these are below this share of a unit.
_WEAK, _SHARP = 4.0, 0.01
SMALL, LARGE = 0.1, 3.0
"""The standard deviations of the other starts, in units."""
# A descent from another start is given up if it is not ahead after so many steps.
_TRIAL_STEPS = 25


def highest(setting: Setting, criterion: Criterion, first: Point, budget: Budget, goal: Goal) -> Minimum:
    """From a first point and, if its peak is a weak one, from others."""
    descent = Descent(criterion, budget)
    best = descent.run(first, goal)
    errors, is_near_zero = near_zero(best)
    if is_near_zero.any():
        best = descent.certified(best)
    if best.converged and not (is_near_zero & (errors > _SHARP * criterion.space.unit)).any():
        return best
    for vector in _other_starts(setting, best.point.vector):
        if budget.left > 0 and (point := criterion.at(vector, None, ROUGH)):
            other = descent.run(point, "value", most_steps=_TRIAL_STEPS)
            is_higher = other.point.value < best.point.value - budget.epsilon
            if is_higher or other.converged > best.converged:
                other = descent.from_hessian(other.point)
                best = min(best, other, key=lambda own: (not own.converged, own.point.value))
    return best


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
