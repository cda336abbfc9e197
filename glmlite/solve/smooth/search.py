"""Newton's method for the logarithms of smoothing parameters.

A term that is a straight line has no finite λ. The criterion then falls as a e^−ρ, on which Newton's step is always 1,
so such a tail is taken in long steps until nothing is left to gain. On the way back from one, the curvature is
negative, so the Hessian's eigenvalues count by their size.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from glmlite.arrays import TINY, Floats
from glmlite.solve.newton import DEFAULT_CONTROL, DEVIANCE_NOISE, Budget

MOST_ITERATIONS = 200
"""A cap for searches that are stuck. Most take under ten steps."""
WORKING_DROP = 1e-8
"""That at which a working model's search ends."""
_LONGEST_STEP = 5.0
# On a tail, the slope is below the first number, and the curvature is as large to within the second.
_TAIL_SLOPE, _TAIL_SHAPE = 0.02, 0.25
# A tail has ended where the slope is this small: the term is then within 1e-7 degrees of freedom of its limit.
_LEVEL, _CURVATURE_NOISE = 1e-8, 1e-13
# With a unit diagonal.
_LEAST_EIGENVALUE = 1e-7
# What the fits' own tolerance leaves uncertain in the criterion.
_NOISE = 1e-9
# A drop above this share of the last one is slow enough to be worth the exact Hessian.
_SLOW_PROGRESS = 0.03
# Where rounding hides the way down, a smaller drop leaves the estimates within a few hundredths of their errors.
_UNRESOLVED = 1e-3
_MOST_HALVINGS = 20


class Surface(Protocol):
    """A criterion at one point."""

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Floats: ...

    def hessian(self, *, exact: bool) -> Floats: ...


S = TypeVar("S", bound=Surface)


class Lowest(NamedTuple, Generic[S]):
    """Where a search ended."""

    parameters: Floats
    surface: S
    converged: bool


def own_budget() -> Budget:
    """For a search whose steps do not count against a user's cap."""
    return Budget(DEFAULT_CONTROL, MOST_ITERATIONS)


def minimise(
    criterion: Callable[[Floats, S | None], S | None], start: Floats, bounds: Floats, budget: Budget, last_drop: float
) -> Lowest[S] | None:
    """Descend within bounds, 2 × parameters. The criterion is told of the point from which each step leaves."""
    parameters, here = start, criterion(start, None)
    exact, before = False, np.inf
    while here:
        hessian = here.hessian(exact=exact)
        step, is_convex = _step(parameters, here.gradient, hessian, bounds)
        drop = float(-step @ here.gradient)
        if (done := drop <= last_drop and is_convex) or budget.left <= 0:
            return Lowest(parameters, here, done)
        if not exact and drop > _SLOW_PROGRESS * before:
            exact = True
            continue
        budget.used += 1
        noise, there = _NOISE + DEVIANCE_NOISE * abs(here.value), None
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            tried = (parameters + share * step).clip(*bounds)
            if (there := criterion(tried, here)) and there.value <= here.value + noise * (share == 1):
                break
            there = None
            if share * drop < noise:
                break
        if there:
            parameters, here, before = tried, there, drop
        elif exact:
            return Lowest(parameters, here, drop < _UNRESOLVED)
        else:
            exact = True
    return None


def _step(parameters: Floats, gradient: Floats, hessian: Floats, bounds: Floats) -> tuple[Floats, bool]:
    """With whether the criterion curves up along each parameter that it moves."""
    slopes, curvatures = np.abs(gradient), hessian.diagonal()
    has_ended = (slopes < _LEVEL) & (curvatures < 2 * _LEVEL) & (curvatures > -_CURVATURE_NOISE)
    is_held = np.where(gradient > 0, parameters <= bounds[0], parameters >= bounds[1])
    free = np.flatnonzero(~(has_ended | is_held))
    norms = np.sqrt(np.maximum(np.abs(curvatures), slopes / _LONGEST_STEP)[free] + TINY)
    values, axes = np.linalg.eigh(hessian[np.ix_(free, free)] / np.outer(norms, norms))
    step = np.zeros(len(parameters))
    step[free] = -axes @ (gradient[free] / norms @ axes / np.abs(values).clip(_LEAST_EIGENVALUE)) / norms
    is_on_tail = (slopes < _TAIL_SLOPE) & (np.abs(np.abs(curvatures) - slopes) < _TAIL_SHAPE * slopes)
    bold = np.where(is_on_tail & (step * gradient < 0), np.inf * np.sign(step), step).clip(
        -_LONGEST_STEP, _LONGEST_STEP
    )
    if bold @ gradient >= 0:
        bold = step / max(1.0, np.abs(step).max(initial=0) / _LONGEST_STEP)
    return bold, bool((curvatures[free] > 0).all())
