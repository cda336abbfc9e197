"""R's iterations, step for step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine import progress
from glmlite.engine.rows import Extent
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.glm.problem import Point, Problem
from glmlite.solve.newton import Budget

_R_ITERATIONS = 25
# A step that moves no η further than this cannot be one towards separation, which moves some η by about 1.
_SHORT_REACH = 0.01
_ROUNDING = 1e-14


@dataclass(slots=True, eq=False)
class Iterate:
    """Where the iterations stand.

    `inverse` is that of the last solve, whose weights were formed at `weighted_at`: one step behind in R's
    loop, as R's standard errors are.
    """

    point: Point
    weighted_at: Point
    inverse: InverseGram
    converged: bool
    halved: bool = False
    boundary: bool = False

    @property
    def coefficients(self) -> Floats:
        assert self.point.coefficients is not None
        return self.point.coefficients

    @property
    def step(self) -> Floats:
        """The next scoring step, from the last factorisation and a fresh score."""
        return self.inverse.solve(self.point.score)


def iterate_as_r(problem: Problem, point: Point, inverse: InverseGram, budget: Budget) -> Iterator[Iterate]:
    """Yield each of R's iterates. The stream ends where R would stop, with or without an answer."""
    view = inverse.gram.view
    epsilon = budget.epsilon
    plain = problem.family.link.plain_range
    constant = problem.family.constant_weights
    ever_rose = False
    for number in range(1, budget.left + 1):
        # A user's larger cap is R's to use, unless it is going round in circles.
        if number > _R_ITERATIONS and (ever_rose or not budget.capped):
            return
        from_means = point.coefficients is None
        # A smaller drop in deviance ends the loop.
        last_drop = epsilon * (point.deviance + 0.1)
        # The last solve gives the standard errors, so it is never rough.
        if point.rough and (from_means or point.rough.solve(point.score) @ point.score > 2 * last_drop):
            inverse = point.rough
        elif number > 1 and not (constant and point.eta.within(plain)):
            inverse = problem.inverse(point, view)
        step = inverse.solve(point.score)
        origin = np.zeros_like(step) if point.coefficients is None else point.coefficients
        drop = np.inf if from_means else float(step @ point.score)
        # Newton's method squares the relative drop, which tells whether the next solve can be the last.
        roughly = point.rough is not None and drop**2 > 3 * last_drop * point.deviance
        needs_gram = not (drop < last_drop or constant)
        foreseen = _foreseen(problem, point, step, drop) if drop < last_drop and len(view) == view.width else None
        evaluate = problem.evaluate_roughly if roughly else partial(problem.evaluate, gram=needs_gram, clamp=True)
        for halvings in range(1 if from_means else _R_ITERATIONS):
            if new := foreseen or evaluate(origin + step / 2**halvings):
                break
        if new is None:
            return
        budget.used += 1
        progress.iteration(budget.used, new.deviance)
        converged = abs(new.deviance - point.deviance) < epsilon * (abs(new.deviance) + 0.1)
        # R's second solve of least squares repeats its first, so only rounding could tell the two apart.
        converged |= number == 2 and problem.family.is_least_squares
        ever_rose |= number > 5 and new.deviance > point.deviance
        yield Iterate(new, point, inverse, converged, halved=halvings > 0)
        if converged:
            return
        point = new


def _foreseen(problem: Problem, point: Point, step: Floats, drop: float) -> Point | None:
    """Where a last step ends, without a pass, if the deviance there is known to within rounding.

    The `drop` is the sum of W Δη² over the rows, so the least weight bounds each row's move. Over so short a
    move, gentle weights keep the deviance within drop × reach of its quadratic model.
    """
    family, eta = problem.family, point.eta
    if not family.gentle_weights or point.coefficients is None:
        return None
    least_weight = (
        problem.totals.weights.low * family.variance(family.link.inverse(np.array([eta.low, eta.high]))).min()
    )
    reach = float(np.sqrt(np.divide(drop, least_weight)))
    reached = Extent(eta.low - reach, eta.high + reach)
    if reach < _SHORT_REACH and drop * reach < _ROUNDING * point.deviance and reached.within(family.link.plain_range):
        return Point(point.coefficients + step, True, point.deviance - drop, reached, np.zeros_like(step), None, 0.0)
    return None
