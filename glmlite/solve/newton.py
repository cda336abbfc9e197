"""Newton's method with a line search, for any deviance."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from glmlite.arrays import Floats
from glmlite.design import progress
from glmlite.solve.control import Budget
from glmlite.solve.inverse import Inverse

# Sums of rounded terms cannot show a smaller relative change.
_DEVIANCE_NOISE = 1e-13


class Slope(NamedTuple):
    """A deviance, the score (minus half its gradient), and a way to get the inverse of half its Hessian."""

    deviance: float
    score: Floats
    inverse: Callable[[], Inverse] | None


class Objective(Protocol):
    """A deviance to be minimised over some of its coefficients."""

    def __call__(self, coefficients: Floats, curvature: bool, /) -> Slope | None:
        """Evaluate, with `inverse` if `curvature` is asked for; None where the coefficients are invalid."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a descent ended. The `step` not taken would lower the deviance by about `drop`."""

    coefficients: Floats
    slope: Slope
    step: Floats
    drop: float
    converged: bool


def descend(
    objective: Objective,
    start: Floats,
    budget: Budget,
    negligible: Callable[[float, float], bool],
    *,
    secant: bool = False,
    inverse: Inverse | None = None,
) -> Minimum | None:
    """Minimise until `negligible(predicted drop, deviance)`; None if the start is invalid.

    With `secant`, the Hessian is renewed only when progress slows, and corrected in between from the last
    few steps. A nearby `inverse` may then serve from the start.
    """
    coefficients = start
    here = objective(start, inverse is None)
    if here is None:
        return None
    history: deque[tuple[Floats, Floats]] = deque(maxlen=5)
    last_drop = np.inf
    while True:
        if here.inverse:
            inverse = here.inverse()
        assert inverse
        step = _secant_step(inverse, history, here.score)
        drop = float(step @ here.score)
        if (done := negligible(drop, here.deviance)) or budget.left <= 0:
            return Minimum(coefficients, here, step, drop, done)
        renew = not secant or (drop > 0.1 * last_drop and here.inverse is None)
        found = _line_search(objective, coefficients, here, step, renew)
        if found is None:
            if here.inverse is None or history:
                history.clear()
                here = objective(coefficients, True) or here
                continue
            # The deviance cannot resolve what is left to gain.
            return Minimum(coefficients, here, step, drop, negligible(1e-6 * drop, here.deviance))
        taken, there = found
        if secant and taken @ (change := here.score - there.score) > 0:
            history.append((taken, change))
        coefficients = coefficients + taken
        here = there
        last_drop = drop
        budget.used += 1
        progress.iteration(budget.used, here.deviance)


def _line_search(
    objective: Objective, origin: Floats, here: Slope, step: Floats, renew: bool
) -> tuple[Floats, Slope] | None:
    """Shorten a step until it is valid and lowers the deviance."""
    noise = _DEVIANCE_NOISE * abs(here.deviance)
    for attempt in range(40):
        there = objective(origin + step, renew or attempt > 0)
        gain = float(step @ here.score)
        if there and there.deviance <= here.deviance - 1e-4 * gain:
            return step, there
        # Within rounding, a score that has shrunk along the step is the only sign of progress.
        if there and there.deviance <= here.deviance + noise and abs(step @ there.score) < 0.9 * gain:
            return step, there
        if not gain > noise:
            break
        step = step / (2 if attempt < 4 else 8)
    return None


def _secant_step(inverse: Inverse, history: deque[tuple[Floats, Floats]], score: Floats) -> Floats:
    """The limited-memory BFGS step, with `inverse` as its first guess."""
    shares = []
    for taken, change in reversed(history):
        shares.append(taken @ score / (taken @ change))
        score = score - shares[-1] * change
    step = inverse.solve(score)
    for (taken, change), share in zip(history, reversed(shares), strict=True):
        step = step + taken * (share - change @ step / (taken @ change))
    return step
