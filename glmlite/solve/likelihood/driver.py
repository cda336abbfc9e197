"""A `Likelihood`'s maximum, finite or not, as an `Optimum`.

Rank and separation are settled first, with any auxiliary parameters held at their neutral values. Those that are
identified are then freed, and a likelihood that need not be concave is searched for a higher peak.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.solve.cholesky import invert_as_positive
from glmlite.solve.likelihood.ascent import Ascent
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.likelihood.scores import LikelihoodScores
from glmlite.solve.newton import Control, Minimum, Objective
from glmlite.solve.optimum import Optimum, Refit
from glmlite.solve.rank import Basis
from glmlite.solve.separation import whole_recession
from glmlite.solve.solution import Solution
from glmlite.solve.spectra import diagonal_norms

# Along axes in which the information is about 1, a direction with less than this has none.
_NO_INFORMATION = 1e-9


@dataclass(frozen=True, eq=False)
class LikelihoodOptimum(Optimum):
    """A likelihood's maximum, finite or not. Its information is the observed one."""

    problem: LikelihoodProblem
    """Without the directions of recession, which are in the solution."""
    total: float
    """The number of observations."""

    @property
    def rows(self) -> Rows[Block]:
        return self.problem.rows

    @property
    def scores(self) -> LikelihoodScores:
        solution = self.solution
        return LikelihoodScores(self.problem.in_the_limit(solution.recession).likelihood, solution.coefficients)

    @property
    def nobs(self) -> float:
        return self.total

    def count_separated(self) -> float:
        limiting = self.scores.likelihood
        return self.rows.reduce(lambda block: float(limiting.observations(block)[limiting.separated(block)].sum()))

    @property
    def separated_flags(self) -> Callable[[Block], Floats]:
        limiting = self.scores.likelihood
        return lambda block: limiting.separated(block).astype(float)

    @property
    def is_concave(self) -> bool:
        return self.problem.likelihood.is_concave

    @property
    def auxiliary(self) -> Ints:
        return self.problem.likelihood.auxiliary

    def objective(self, view: View) -> Objective:
        return self.problem.in_the_limit(self.solution.recession).objective(view)

    def refit(self, view: View, origin: Floats) -> Refit:
        # An auxiliary parameter that is left out is at its neutral value, which is 1.
        origin = origin.copy()
        origin[self.auxiliary] = np.where(origin[self.auxiliary] == 0, 1.0, origin[self.auxiliary])
        found = maximise(self.problem, Control(), view, origin).solution
        return Refit(found.deviance, found.rank, found.coefficients, found.recession, found.converged)

    def warm_start(self, held: Ints, moved: Floats) -> Floats | None:
        """The covariance's root gives one even where the information is too ill conditioned to."""
        if len(self.inverse.gram.apart):
            return None
        layout, estimate = self.solution.layout, self.solution.coefficients
        root = self.inverse.covariance().root
        effects = layout.uncentred(root)[:, held].T
        change = layout.uncentred(moved - estimate)[held]
        norms = diagonal_norms(effects @ effects.T)
        shares = np.linalg.lstsq(effects / norms[:, None], change / norms, rcond=None)[0]
        return np.asarray(estimate + shares @ root)

    def score_statistic(self, smaller: Refit, view: View) -> float:
        problem = self.problem.in_the_limit(smaller.recession)
        score = problem.evaluate(smaller.coefficients, False).score
        if score is None:
            return np.nan
        inverse = invert_as_positive(problem.expected_information(smaller.coefficients).restrict(view))
        # Measured again along axes that nearly whiten it, only a direction that truly has no information is left out.
        axes, levels = inverse.dense_axes(), inverse.level_axes()
        information, own = problem.expected_along(smaller.coefficients, axes), axes @ score
        of_levels = 0.0 if levels is None else np.square(levels @ score).sum()
        return float(of_levels + own @ np.linalg.pinv(information, _NO_INFORMATION, hermitian=True) @ own)

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, problem=replace(self.problem, rows=rows))


def maximise(
    problem: LikelihoodProblem, control: Control, view: View | None = None, origin: Floats | None = None
) -> LikelihoodOptimum:
    """Find the estimate of the view's coefficients, finite or not, with the others at their values in `origin`."""
    layout = problem.likelihood.layout
    ascent = Ascent(problem, control, View.of(layout) if view is None else view, origin)
    found, independent, remaining, rms = ascent.with_auxiliary_held()
    auxiliary = ascent.identified_auxiliary(remaining.view, found.coefficients)
    free = ascent.view_of(remaining.view, auxiliary)
    if len(auxiliary):
        found = ascent.with_auxiliary_free(free, auxiliary, found.coefficients)
    if (found.converged or ascent.budget.left or not ascent.budget.capped) and not problem.likelihood.is_concave:
        found = ascent.highest(free, found)
    solution = solution_at(ascent, found, independent, remaining, rms, auxiliary)
    assert found.evaluation.inverse
    return LikelihoodOptimum(solution, found.evaluation.inverse(), rms, ascent.problem.in_the_limit(None), ascent.total)


def solution_at(
    ascent: Ascent, found: Minimum, independent: Basis, remaining: Basis, rms: Floats, auxiliary: Ints
) -> Solution:
    """Where an ascent ended. `remaining` are the columns that stay independent in its limit."""
    layout = ascent.problem.likelihood.layout
    recession, infinite = whole_recession(ascent.problem.likelihood.recession, remaining, rms, layout)
    aliased = independent.view.left_out()
    aliased[auxiliary] = False
    return Solution(
        layout,
        found.coefficients + found.step * found.converged,
        aliased=aliased,
        infinite=infinite,
        null_space=independent.null_space(rms, layout),
        recession=recession,
        deviance=found.evaluation.deviance + 0.0,  # A perfect fit's is −0.
        iterations=ascent.budget.used,
        converged=found.converged,
    )
