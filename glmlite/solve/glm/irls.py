"""Iteratively reweighted least squares (IRLS), step for step as in R's `glm.fit`.

With η = Xβ + offset, the mean μ(η), its derivative μ′ and the prior weights m, the working weights and residuals are

    w = m μ′² / V(μ),    r = (y − μ) / μ′.

An iteration adds to β the step (X'WX)⁻¹ X'Wr, in which X'Wr is the score and X'WX the expected information. X is
(n, p), and β, the score and the step are (p,). The first iteration starts from the family's starting means, not from
coefficients, and regresses η − offset + r on X. A step is halved while its means are invalid. The loop ends when the
deviance D changes by less than ε (|D| + 0.1).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine import progress
from glmlite.engine.layout import View
from glmlite.solve.cholesky import InverseGram, weighted_gram
from glmlite.solve.glm.problem import R_DEVIANCE_FLOOR, Point, Problem, present
from glmlite.solve.newton import R_EPSILON, Budget
from glmlite.solve.rank import Basis, find_basis

# R's default `maxit`, which also limits its halvings of one step.
_R_ITERATIONS = 25
# The first steps often overshoot and recover, so a rise in deviance counts as a sign of cycling only after these.
_SETTLING_ITERATIONS = 5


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


class Start(NamedTuple):
    """What the first pass finds."""

    point: Point | None
    """R's starting point, if it is valid."""
    basis: Basis
    rms: Floats
    """Each column's root mean square, with 1 for 0."""


@dataclass(slots=True, eq=False)
class Passes:
    """What the loop asks of the rows. This is R's way: each point gets one pass, which also forms X'WX."""

    problem: Problem
    epsilon: float = R_EPSILON

    def start(self, view: View, coefficients: Floats | None) -> Start:
        """Begin at some coefficients, or at the starting means."""
        return self._start_at(self.problem.evaluate(coefficients, gram=True, clamp=True), view)

    def inverse(self, point: Point, last: InverseGram) -> InverseGram:
        """(X'WX)⁻¹ at a point, over the same columns as the `last` one."""
        return self.problem.inverse(point, last.gram.view)

    def advance(self, point: Point, view: View, step: Floats, halvings: int) -> Point | None:
        """Where a step in a view's columns ends, once halved so often; None if the means there are invalid."""
        return self.problem.evaluate(point.moved(step / 2**halvings), gram=True, clamp=True)

    def finish(self, last: Iterate) -> Iterate:
        """The last iterate, with an inverse that is fit to give standard errors."""
        return last

    def _start_at(self, point: Point | None, view: View) -> Start:
        problem = self.problem
        start = point.coefficients if point else None
        is_clamped = point and start is not None and not point.eta.within(problem.family.link.plain_range)
        # Any positive weights show the rank, so the first X'WX serves unless clamping has all but zeroed some.
        if point and point.gram and point.weight > 0 and not is_clamped:
            gram, total = point.gram, point.weight
        else:
            gram, total = weighted_gram(problem.layout, problem.rows, present)
        basis = find_basis(gram.restrict(view), total, problem.layout, problem.rows, present)
        if point is None or gram is not point.gram:
            basis = replace(basis, inverse=None)
        if point and start is not None:
            point = replace(point, coefficients=start - basis.along_null(start))
        rms = gram.norms() / np.sqrt(total or 1.0)
        return Start(point, basis, np.where(rms > 0, rms, 1.0))


def iterate_as_r(passes: Passes, point: Point, inverse: InverseGram, budget: Budget) -> Iterator[Iterate]:
    """Yield each of R's iterates. The stream ends where R would stop, with or without an answer."""
    ever_rose = False
    for number in range(1, budget.left + 1):
        # A user's larger cap is R's to use, unless it is going round in circles.
        if number > _R_ITERATIONS and (ever_rose or not budget.capped):
            return

        # Solve the weighted least squares.
        if number > 1:
            inverse = passes.inverse(point, inverse)
        step = inverse.solve(point.score)

        # Step, and halve while the means are invalid. The starting means have no coefficients to go back towards.
        for halvings in range(1 if point.coefficients is None else _R_ITERATIONS):
            if new := passes.advance(point, inverse.gram.view, step, halvings):
                break
        if new is None:
            return
        budget.used += 1
        progress.iteration(budget.used, new.deviance)

        # Test convergence. The second solve of least squares repeats the first, so only rounding could fail it.
        converged = abs(new.deviance - point.deviance) < budget.epsilon * (abs(new.deviance) + R_DEVIANCE_FLOOR)
        converged |= number == 2 and passes.problem.family.is_least_squares
        yield Iterate(new, point, inverse, converged, halved=halvings > 0)
        if converged:
            return
        ever_rose |= number > _SETTLING_ITERATIONS and new.deviance > point.deviance
        point = new
