"""The highest point of a `Distributional` likelihood, at a peak or in a limit, as an `Optimum`.

A limit that is not separation is the highest only nearby, so each start gets a whole climb, with limits of its own.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.errors import DataError
from glmlite.solve.cholesky import invert_as_positive
from glmlite.solve.distributional.peaks import other_peaks
from glmlite.solve.distributional.problem import DistributionalProblem
from glmlite.solve.likelihood.ascent import Ascent
from glmlite.solve.likelihood.driver import LikelihoodOptimum, solution_at
from glmlite.solve.likelihood.problem import root_mean_squares
from glmlite.solve.newton import DEVIANCE_NOISE, Control
from glmlite.solve.optimum import Refit
from glmlite.solve.separation import signs_of_coefficients
from glmlite.solve.solution import Directions

# Another climb must end with a deviance that is lower by this much, beside rounding, to be at another peak.
_HIGHER = 1e-5


@dataclass(frozen=True, eq=False)
class DistributionalOptimum(LikelihoodOptimum):
    """The highest peak or limit that was found."""

    problem: DistributionalProblem
    determined_limit: Directions | None
    """The directions of recession, without those along which the limit leaves the likelihood flat."""

    @property
    def reach(self) -> float:
        """Further out every row is on a plateau, where a refit that misses a limit would pass for a bound."""
        return 32

    def refit(self, view: View, origin: Floats) -> Refit:
        return _as_refit(maximise(self.problem, Control(), view, origin))

    def refit_nearby(self, view: View, origin: Floats) -> Refit:
        return _as_refit(maximise(self.problem, Control(), view, origin, search=False))

    def with_expected_information(self) -> Self:
        """The same optimum, with standard errors from Fisher's information."""
        view, problem = self.inverse.gram.view, self.problem.in_the_limit(self.solution.recession)
        gram = problem.expected_information(self.solution.coefficients).restrict(view)
        return replace(self, inverse=invert_as_positive(gram))


def _as_refit(optimum: DistributionalOptimum) -> Refit:
    found = optimum.solution
    return Refit(found.deviance, found.rank, found.coefficients, found.recession, found.converged)


def maximise(
    problem: DistributionalProblem,
    control: Control,
    view: View | None = None,
    origin: Floats | None = None,
    *,
    search: bool = True,
) -> DistributionalOptimum:
    """Find the estimate of the view's coefficients, finite or not, with the others at their values in `origin`."""
    layout = problem.likelihood.layout
    view = View.of(layout) if view is None else view
    origin = np.zeros(layout.width) if origin is None else origin
    total = Ascent(problem, control, view, origin).total
    square = problem.rank_information(origin)
    weight = total * problem.likelihood.unit_weight
    rms, independent = root_mean_squares(square, weight), problem.basis(view, square, weight)

    def climb(start: Floats) -> tuple[DistributionalOptimum, Floats]:
        """Also where the steps ended, before any limit was taken."""
        ascent = Ascent(problem, control, view, origin)
        remaining, found = ascent.follow_separation(independent, origin, start, rms)
        found = ascent.polished(remaining.view, found)
        solution = solution_at(ascent, found, independent, remaining, rms, view.columns[:0])
        if limit := ascent.problem.likelihood.recession:
            # Where there are no excess zeros, nothing can be said of what explains them.
            infinite = signs_of_coefficients(limit, rms, layout)
            solution = replace(solution, infinite=infinite, undetermined=infinite != solution.infinite)
        assert found.evaluation.inverse
        optimum = DistributionalOptimum(solution, found.evaluation.inverse(), rms, problem, total, limit)
        return optimum, ascent.finite_end

    start = problem.start(independent.view, square, origin)
    best, peak = climb(start)
    if not search or problem.likelihood.is_concave or (control.maxit and not best.solution.converged):
        return best
    starts = other_peaks(problem, independent.view, square, start, peak)
    if best.solution.recession:
        # The other coefficients may have moved since the plateau was reached, and the way back may now be upwards.
        starts.append(best.solution.coefficients)
    for other in starts:
        try:
            best = _higher(best, climb(other)[0])
        except DataError:
            continue  # It was valid only on the sample.
    return best


def _higher(known: DistributionalOptimum, other: DistributionalOptimum) -> DistributionalOptimum:
    """A climb that does not end is no peak, however high: a beta density has no bound where it fits exactly."""
    own, others = known.solution, other.solution
    if own.converged != others.converged:
        return known if own.converged else other
    margin = _HIGHER * known.problem.likelihood.unit_weight + DEVIANCE_NOISE * abs(own.deviance)
    return other if others.deviance < own.deviance - margin else known
