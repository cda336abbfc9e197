"""Profile-likelihood bounds: where the root of the scaled deviance's rise reaches a normal quantile."""

from collections.abc import Callable
from functools import partial

import numpy as np

from glmlite.arrays import Floats
from glmlite.solve.refit import Refits

# In standard errors. One more secant step follows, which gains several digits.
_CLOSE_ENOUGH = 2e-4
# A profile has levelled off if, this many strides out, doubling the distance changes it by less than this share.
_FAR, _LEVEL = 8.0, 1e-3


def profile_interval(refits: Refits, column: int, error: float, quantile: float) -> tuple[float, float]:
    """The bounds for one coefficient. `error` is its standard error, which only guides the search."""
    solution = refits.solution
    estimate = solution.estimates[column]
    if np.isnan(estimate) or not refits.dispersion > 0:
        return (estimate, estimate) if refits.dispersion == 0 else (np.nan, np.nan)
    root = _LikelihoodRoot(refits, column, quantile)
    unit = _unit(refits, column)
    if np.isinf(estimate):
        bound = root.checked(_bound_of_infinite(root, np.sign(estimate) * unit, quantile))
        return (bound, estimate) if estimate > 0 else (estimate, bound)
    # On a boundary the standard error can be next to nothing.
    least = 1e-3 * unit if solution.boundary else 0.0
    stride = max(error, least) if error > 0 else unit
    furthest = 1e6 * max(stride, unit)
    lower, upper = (
        root.checked(_bound(root, estimate, side * stride * quantile, quantile, furthest)) for side in (-1, 1)
    )
    return lower, upper


class _LikelihoodRoot:
    """The root of the scaled deviance's rise when one coefficient is held. The refits so far guide the next."""

    def __init__(self, refits: Refits, column: int, target: float) -> None:
        self.refits = refits
        self._column = column
        # A refit far above the target may have lost the peak, if there are several.
        self._highest_guide = np.inf if refits.optimum.is_concave else 1.5 * target
        self._path: dict[float, Floats] = {}
        self._last = refits.full

    def __call__(self, value: float, *, search: bool = True) -> float:
        refits = self.refits
        refit = self._last = refits.holding(self._column, value, self._guess(value), search=search)
        level = float(np.sqrt(max(refit.deviance - refits.minimum, 0.0) / refits.dispersion))
        if level < self._highest_guide and refit.recession is refits.solution.recession:
            self._path[value] = refit.coefficients
        return level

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
        second = next((other for other in others if abs(other - first) > abs(value - first) / 8), others[-1])
        return path[first] + (value - first) / (second - first) * (path[second] - path[first])


def _bound(root: _LikelihoodRoot, estimate: float, stride: float, target: float, furthest: float) -> float:
    """Follow the estimate's own peak to the target. Only if another is higher there can the bound lie further out."""
    if root.refits.optimum.is_concave:
        return _crossing(root, estimate, 0.0, stride, target, furthest)
    bound = _crossing(partial(root, search=False), estimate, 0.0, stride, target, furthest, may_level_off=True)
    if np.isinf(bound) or (level := root(bound)) > target - _CLOSE_ENOUGH:
        return bound
    return _crossing(root, bound, level, (bound - estimate) / 2 + stride / 4, target, furthest, may_level_off=True)


def _unit(refits: Refits, column: int) -> float:
    """The scale of a coefficient, as the columns' spreads give it."""
    layout = refits.solution.layout
    if column in layout.intercepts:
        return float(np.abs(layout.uncentred(np.diag(1 / refits.optimum.rms))[:, column]).sum())
    return float(1 / refits.optimum.rms[column])


def _bound_of_infinite(root: Callable[[float], float], unit: float, quantile: float) -> float:
    """The one finite bound of an estimate that is infinite in the direction of `unit`, if it has one."""
    inside = 0.0
    while (level := root(inside)) >= quantile and abs(inside) < 1e15 * abs(unit):
        inside = 4 * inside or unit
    return _crossing(root, inside, level, -(inside / 2 or unit), quantile, 4096 * (abs(unit) + abs(inside)))


def _crossing(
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
    for attempt in range(200):
        level = root(origin + distance * stride)
        if level < target:
            inside = distance
        else:
            outside = distance
        slope = (level - last_level) / (distance - last_distance)
        guess = distance + (target - level) / slope if 0 < slope < np.inf else np.nan
        if abs(level - target) < _CLOSE_ENOUGH or outside - inside < 1e-9 * inside:
            return float(origin + (guess if inside <= guess <= outside else distance) * stride)
        if np.isinf(outside):
            is_level = distance > max(_FAR, 2 * last_distance) and abs(level - last_level) < _LEVEL * (level - _LEVEL)
            if inside * abs(stride) > furthest or (may_level_off and is_level):
                break
            guess = min(guess, 4 * inside) if guess > inside else 4 * inside
        elif not inside < guess < outside or (attempt > 8 and attempt % 2):
            guess = (inside + outside) / 2
        last_distance, last_level = distance, level
        distance = guess
    return float(np.copysign(np.inf, stride))
