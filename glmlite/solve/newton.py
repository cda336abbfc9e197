"""Newton's method with a line search, for any deviance, and the settings of all iterations.

The deviance D has the score s = −½ ∇D, (p,), and the information H = ½ ∇²D, (p, p). The step is d = H⁻¹s, and the
quadratic model predicts that it lowers D by s'd, the squared Newton decrement, which is called the drop here. The line
search shortens d until Armijo's condition holds: D(β + d) < D(β) − c s'd.

Where H is costly, an old one is kept and corrected by limited-memory BFGS, from the last few steps and the changes in
the score over them.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple, Protocol

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine import progress
from glmlite.engine.gram import Gram
from glmlite.errors import GlmliteError
from glmlite.refusals import knows_habits
from glmlite.solve.cholesky import InverseGram

R_EPSILON = 1e-8
"""R's default tolerance for the relative change in deviance."""
DEVIANCE_NOISE = 1e-13
"""Sums of rounded terms cannot show a smaller relative change."""
SHORT_STEP = 0.01
"""The norm of a step within which a quadratic model of the deviance is trusted."""
# Where no step lowers the deviance, one within a million times the tolerance, or of this norm, is its rounding.
_UNRESOLVED = 1e-6
# Without a user's cap: far more than the stages of a rescue need together, so that it only stops a fit that is stuck.
_MOST_ITERATIONS = 2000
# The usual constants of Wolfe's conditions for Newton's method: of sufficient decrease, and of curvature.
_ARMIJO, _CURVATURE = 1e-4, 0.9
# A step that a few halvings do not mend is out by orders of magnitude, so the other attempts cut it faster.
_ATTEMPTS, _HALVINGS, _FASTER_CUT = 40, 4, 8
# The steps that L-BFGS remembers. A few do, since it starts from a true Hessian.
_MEMORY = 5
# A drop above this share of the last one is slow enough to be worth a new Hessian.
_SLOW_PROGRESS = 0.1


@dataclass(frozen=True, kw_only=True)
class Control:
    """Settings of the iterations, as R's ``glm.control``.

    Parameters
    ----------
    epsilon : float, default 1e-8
        The iterations stop when the deviance changes by less than this fraction.
    maxit : int, optional
        A cap on all iterations together. Without one, R's loop gets 25 and a rescue what it needs.
    threads : int, optional
        The size of the thread pool. The default is the process's CPU allowance. Results do not depend on it.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial", control=gl.Control(epsilon=1e-12))
    >>> model.iterations
    4
    """

    epsilon: float = R_EPSILON
    maxit: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.epsilon, Real) and 0 < self.epsilon < math.inf):
            raise GlmliteError(f"epsilon={self.epsilon!r} must be a small positive number, such as 1e-8.")
        for name in ("maxit", "threads"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
                raise GlmliteError(f"{name}={value!r} must be a whole number from 1 up, or None.")


Control.__init__ = knows_habits(Control.__init__)  # type: ignore[method-assign]
DEFAULT_CONTROL = Control()


class Budget:
    """The iterations that one fit has used, against its cap."""

    def __init__(self, control: Control, default_cap: int = _MOST_ITERATIONS) -> None:
        self.epsilon = control.epsilon
        self.capped = control.maxit is not None
        self.cap = control.maxit or default_cap
        self.used = 0

    @property
    def left(self) -> int:
        return self.cap - self.used


class Evaluation(NamedTuple):
    """A deviance, the score (minus half its gradient), and a way to get the inverse of half its Hessian."""

    deviance: float
    score: Floats
    inverse: Callable[[], InverseGram] | None
    gram: Gram | None = None
    """Half the Hessian itself, over all the columns, for a penalty to read or to add to."""


class Objective(Protocol):
    """A deviance to be minimised over some of its coefficients."""

    def __call__(self, coefficients: Floats, curvature: bool, /) -> Evaluation | None:
        """Evaluate, with `inverse` if `curvature` is asked for; None where the coefficients are invalid."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a descent ended. The `step` not taken would lower the deviance by about `drop`."""

    coefficients: Floats
    evaluation: Evaluation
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
    inverse: InverseGram | None = None,
    norm: Callable[[Floats, Floats], float] = lambda coefficients, step: 0.0,
    radius: float = np.inf,
    longest_last: float = SHORT_STEP,
) -> Minimum | None:
    """Minimise until `negligible(predicted drop, deviance)` and the step is short; None if the start is invalid.

    `norm` gives a step's length, as the share by which it changes what the quadratic model holds constant. A
    flat tail has a negligible drop too, but a long step. A finite `radius` is the first trust region in that norm,
    which keeps the descent from leaping onto such a tail. With no `longest_last` step, it may end on one.

    With `secant`, the Hessian is renewed only when progress slows, and corrected in between from the last
    few steps. A nearby `inverse` may then serve from the start.
    """
    coefficients = start
    here = objective(start, inverse is None)
    if here is None:
        return None
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    last_drop = np.inf
    while True:
        if here.inverse:
            inverse = here.inverse()
        assert inverse
        step = _secant_step(inverse, history, here.score)
        drop = float(step @ here.score)
        is_flat = negligible(drop, here.deviance)
        length = norm(coefficients, step) if is_flat or radius < np.inf else 0.0
        if (done := is_flat and length < longest_last) or budget.left <= 0:
            return Minimum(coefficients, here, step, drop, done)
        renew = not secant or (drop > _SLOW_PROGRESS * last_drop and here.inverse is None)
        tried = step * (radius / length) if length > radius else step
        found = _line_search(objective, coefficients, here, tried, renew)
        if found is None:
            if here.inverse is None or history:
                history.clear()
                here = objective(coefficients, True) or here
                continue
            # The deviance cannot resolve what is left to gain.
            is_rounding = negligible(_UNRESOLVED * drop, here.deviance) or 0 < norm(coefficients, step) < _UNRESOLVED
            return Minimum(coefficients, here, step, drop, is_rounding)
        taken, there = found
        if length > radius and taken is tried:
            radius *= 2
        if secant and taken @ (change := here.score - there.score) > 0:
            history.append((taken, change))
        coefficients = coefficients + taken
        here = there
        last_drop = drop
        budget.used += 1
        progress.iteration(budget.used, here.deviance)


def _line_search(
    objective: Objective, origin: Floats, here: Evaluation, step: Floats, renew: bool
) -> tuple[Floats, Evaluation] | None:
    """Shorten a step until it is valid and lowers the deviance."""
    noise = DEVIANCE_NOISE * abs(here.deviance)
    for attempt in range(_ATTEMPTS):
        there = objective(origin + step, renew or attempt > 0)
        drop = float(step @ here.score)
        if there and there.deviance < here.deviance - _ARMIJO * drop:
            return step, there
        # Within rounding, a score that has shrunk along the step is the only sign of progress.
        if there and there.deviance <= here.deviance + noise and abs(step @ there.score) < _CURVATURE * drop:
            return step, there
        if not drop > noise:
            break
        step = step / (2 if attempt < _HALVINGS else _FASTER_CUT)
    return None


def _secant_step(inverse: InverseGram, history: deque[tuple[Floats, Floats]], score: Floats) -> Floats:
    """The L-BFGS step by the two-loop recursion, with `inverse` as the initial inverse Hessian."""
    alphas = []
    for taken, change in reversed(history):
        alphas.append(taken @ score / (taken @ change))
        score = score - alphas[-1] * change
    step = inverse.solve(score)
    for (taken, change), alpha in zip(history, reversed(alphas), strict=True):
        step = step + taken * (alpha - change @ step / (taken @ change))
    return step
