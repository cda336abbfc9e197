"""Profile-likelihood intervals.

With D(b) the least deviance when one coefficient is held at b, and φ the dispersion, the likelihood root is

    r(b) = √((D(b) − D(β̂)) / φ).

A bound is where r reaches a normal quantile. As r is nearly linear on each side of the estimate, a safeguarded secant
method from Wald's bound needs few refits. A bound that r never reaches is infinite.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from glmlite.arrays import Floats
from glmlite.solve.refit import Refits

# In standard errors. One more secant step follows, which gains several digits.
_CLOSE_ENOUGH = 2e-4
# A profile has levelled off if, this many strides out, doubling the distance changes it by less than this share.
_FAR, _LEVEL = 8.0, 1e-3
# On a boundary the standard error can be next to nothing, so a first stride is at least this share of the scale.
_LEAST_STRIDE = 1e-3
# A bound is infinite if it is not within so many scales of a finite estimate.
_FURTHEST = 1e6
# Beyond so many scales, a coefficient's term leaves no digit to the others in η.
_LARGEST_VALUE = 1e15
# A refit above this many times the target may have lost the peak, if there are several, and guides no other.
_HIGHEST_GUIDE = 1.5
# Extending a line through two refits by more than this many times their distance magnifies their errors too much.
_MOST_EXTRAPOLATION = 8
# Until a bound is bracketed, the distance grows by at most this factor, so that each refit has a start nearby.
_GROWTH = 4
# After the first so many secant steps, every other is a bisection, which closes any bracket well within the second.
_SECANT_STEPS, _MOST_STEPS = 8, 200
# A bracket of this relative width has closed on a jump in the profile, as at a boundary.
_CLOSED = 1e-9


def profile_interval(refits: Refits, column: int, error: float, quantile: float) -> tuple[float, float]:
    """The bounds for one coefficient. `error` is its standard error, which only guides the search."""
    solution = refits.solution
    estimate = solution.estimates[column]
    if np.isnan(estimate) or not refits.dispersion > 0:
        return (estimate, estimate) if refits.dispersion == 0 else (np.nan, np.nan)
    root = _LikelihoodRoot(refits, column, quantile)
    unit = _unit(refits, column)
    if np.isinf(estimate):
        bound = root.checked(_bound_of_infinite(root, np.sign(estimate) * unit, quantile, refits.optimum.reach))
        return (bound, estimate) if estimate > 0 else (estimate, bound)
    least = _LEAST_STRIDE * unit if solution.boundary else 0.0
    stride = max(error, least) if error > 0 else unit
    furthest = _FURTHEST * max(stride, unit)
    lower, upper = (
        root.checked(_bound(root, estimate, side * stride * quantile, quantile, furthest)) for side in (-1, 1)
    )
    return lower, upper


class _LikelihoodRoot:
    """r(b) for one coefficient. The refits so far guide the next."""

    def __init__(self, refits: Refits, column: int, target: float) -> None:
        self.refits = refits
        self._column = column
        self._highest_guide = np.inf if refits.optimum.is_concave else _HIGHEST_GUIDE * target
        self._path: dict[float, Floats] = {}
        self._last = refits.full

    def __call__(self, value: float, *, search: bool = True) -> float:
        refits = self.refits
        refit = self._last = refits.holding(self._column, value, self._guess(value), search=search)
        level = float(np.sqrt(max(refit.deviance - refits.minimum, 0.0) / refits.dispersion))
        if level < self._highest_guide and refit.recession is refits.solution.recession:
            self._path[value] = refit.coefficients
        return level

    def rivals_below(self, target: float) -> list[float]:
        """The coefficient's value at each other peak whose r is below a target."""
        refits = self.refits
        ceiling = refits.minimum + target**2 * refits.dispersion
        near = (rival for rival in refits.optimum.rivals if rival.deviance < ceiling)
        return [float(refits.solution.layout.uncentred(rival.coefficients)[self._column]) for rival in near]

    def checked(self, bound: float) -> float:
        """A bound that has just been found. An unfinished refit is too high, so it can only make a finite one wrong."""
        if np.isfinite(bound):
            self._last.relied_on()
        return bound

    def _guess(self, value: float) -> Floats | None:
        """Along the line through the nearest refit on this side, and the nearest one that is well apart from it."""
        solution = self.refits.solution
        estimate = solution.estimates[self._column]
        known = [other for other in self._path if (other - estimate) * (value - estimate) > 0]
        if np.isinf(estimate) or not known:
            return None
        path = {**self._path, estimate: solution.coefficients}
        first, *others = sorted([*known, estimate], key=lambda other: abs(other - value))
        second = next(
            (other for other in others if abs(other - first) > abs(value - first) / _MOST_EXTRAPOLATION), others[-1]
        )
        return path[first] + (value - first) / (second - first) * (path[second] - path[first])


def _bound(root: _LikelihoodRoot, estimate: float, stride: float, target: float, furthest: float) -> float:
    """Follow the estimate's own peak to the target. The bound lies further out only if another peak is high."""
    if root.refits.optimum.is_concave:
        return crossing(root, estimate, 0.0, stride, target, furthest)
    bound = crossing(partial(root, search=False), estimate, 0.0, stride, target, furthest, may_level_off=True)
    if np.isinf(bound):
        return bound
    bound = max([bound, *root.rivals_below(target)], key=lambda value: value * stride)
    if (level := root(bound)) > target - _CLOSE_ENOUGH:
        return bound
    return crossing(root, bound, level, (bound - estimate) / 2 + stride / 4, target, furthest, may_level_off=True)


def _unit(refits: Refits, column: int) -> float:
    """The scale of a coefficient, as the columns' root mean squares give it."""
    layout = refits.solution.layout
    if column in layout.intercepts:
        return float(np.abs(layout.uncentred(np.diag(1 / refits.optimum.rms))[:, column]).sum())
    return float(1 / refits.optimum.rms[column])


def _bound_of_infinite(root: Callable[[float], float], unit: float, quantile: float, reach: float) -> float:
    """The one finite bound of an estimate that is infinite in the direction of `unit`, if it has one."""
    inside = 0.0
    while (level := root(inside)) >= quantile and abs(inside) < _LARGEST_VALUE * abs(unit):
        inside = _GROWTH * inside or unit
    return crossing(root, inside, level, -(inside / 2 or unit), quantile, reach * (abs(unit) + abs(inside)))


def crossing(
    root: Callable[[float], float],
    origin: float,
    level: float,
    stride: float,
    target: float,
    furthest: float,
    *,
    may_level_off: bool = False,
) -> float:
    """Go from a point below the target, in the direction of `stride`, to where `root` reaches it.

    Secant steps, kept within what is known to bracket the answer. Infinite if there is none within `furthest`, or
    if a profile that `may_level_off` does so.
    """
    inside, outside = 0.0, np.inf
    last_distance, last_level = 0.0, level
    distance = 1.0
    for attempt in range(_MOST_STEPS):
        level = root(origin + distance * stride)
        if level < target:
            inside = distance
        else:
            outside = distance
        slope = (level - last_level) / (distance - last_distance)
        guess = distance + (target - level) / slope if 0 < slope < np.inf else np.nan
        if abs(level - target) < _CLOSE_ENOUGH or outside - inside < _CLOSED * inside:
            return float(origin + (guess if inside <= guess <= outside else distance) * stride)
        if np.isinf(outside):
            is_level = distance > max(_FAR, 2 * last_distance) and abs(level - last_level) < _LEVEL * (level - _LEVEL)
            if inside * abs(stride) > furthest or (may_level_off and is_level):
                break
            guess = min(guess, _GROWTH * inside) if guess > inside else _GROWTH * inside
        elif not inside < guess < outside or (attempt > _SECANT_STEPS and attempt % 2):
            guess = (inside + outside) / 2
        last_distance, last_level = distance, level
        distance = guess
    return float(np.copysign(np.inf, stride))
