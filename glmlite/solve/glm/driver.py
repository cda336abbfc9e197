"""A GLM's maximum-likelihood fit, finite or not, as an `Optimum`.

Aliased columns are dropped first. Whenever a direction of recession is found, the rows that it moves are fitted in
the limit, so they are taken out and the others fitted again, until what remains has a finite estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.solve.glm.estimate import Recession, find_estimate
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.rescue import Deviance
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.glm.shortcuts import QuickPasses
from glmlite.solve.newton import Budget, Control, Objective
from glmlite.solve.optimum import Optimum, Refit
from glmlite.solve.separation import whole_recession
from glmlite.solve.solution import Solution

# Old weights ordinarily move the dispersion's fifth digit. Means near zero can move far in a step that gains nothing.
_ONE_STEP_OLD = 0.005
# No sensible fit has a mean this many times the largest response.
FAR_PAST = 100
REFIT_CONTROL = Control(epsilon=1e-10)
"""Deviances that are subtracted from each other need two more digits than R's."""


@dataclass(frozen=True, eq=False)
class ProblemOptimum(Optimum):
    """What any estimate of a GLM's problem knows of its rows."""

    problem: Problem
    """With every row, separated or not."""

    @cached_property
    def finite(self) -> Problem:
        """The problem without the separated rows."""
        recession = self.solution.recession
        return self.problem.without_separated(recession) if recession else self.problem

    def knowing(self, finite: Problem) -> Self:
        """The same optimum, spared the passes that would find that problem's totals again."""
        vars(self)["finite"] = finite
        return self

    @property
    def rows(self) -> Rows[Block]:
        return self.finite.rows

    @property
    def nobs(self) -> float:
        return float(self.problem.totals.observations)

    def count_separated(self) -> float:
        return self.nobs - self.finite.totals.observations

    @property
    def separated_flags(self) -> Callable[[Block], Floats]:
        recession = self.solution.recession
        assert recession
        return lambda block: np.abs(recession.signs(block.design)) * (block.total_weights > 0)

    @property
    def is_concave(self) -> bool:
        return self.problem.family.is_concave

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, problem=self.problem.on(rows))


@dataclass(frozen=True, eq=False)
class GLMOptimum(ProblemOptimum):
    """A GLM's maximum-likelihood estimate, finite or not."""

    state: Iterate

    @property
    def scores(self) -> GLMScores:
        problem, state = self.problem, self.state
        old = state.weighted_at.coefficients
        return GLMScores(problem.family, problem.layout, old, state.coefficients, state.point.clamp)

    def objective(self, view: View) -> Objective:
        return self.objective_on(self.finite, view)

    def objective_on(self, problem: Problem, view: View) -> Objective:
        """As `objective`, for the same columns under another family."""
        return Deviance(problem, view)

    def refit(self, view: View, origin: Floats) -> Refit:
        problem = self.problem.with_offset(origin) if origin.any() else self.problem
        found = solve(problem, Budget(REFIT_CONTROL), view).solution
        return Refit(found.deviance, found.rank, origin + found.coefficients, found.recession, found.converged)

    def score_statistic(self, smaller: Refit, view: View) -> float:
        problem = self.problem.without_separated(smaller.recession) if smaller.recession else self.problem
        point, basis, _ = QuickPasses(problem).start(view, smaller.coefficients)
        if point is None:
            return np.nan
        return float((basis.inverse or problem.inverse(point, basis.view)).solve(point.score) @ point.score)

    @property
    def has_runaway_means(self) -> bool:
        """Whether this is a peak, other than R's, that sends some rows' means far past the data."""
        family, point, y = self.finite.family, self.state.point, self.finite.totals.y
        if family.is_concave or self.state.weighted_at is not point:
            return False
        means = family.link.inverse(np.array([point.eta.low, point.eta.high]))
        return bool(means.max() > FAR_PAST * max(y.high, -y.low) > 0) and not family.takes_trials

    def squares(self) -> float:
        """The sum from which the dispersion is estimated."""
        # Under a steep variance, Pearson's residuals of rows that are given up on vanish. Their deviances do not.
        return max(self.pearson_as_in_r(), self.solution.deviance * self.has_runaway_means)

    def dispersion(self) -> float:
        """Pearson's statistic over the residual degrees of freedom."""
        residual_df = self.nobs - self.solution.rank
        return self.squares() / residual_df if residual_df > 0 else np.nan

    def pearson_as_in_r(self) -> float:
        """Pearson's statistic, with weights one step old, unless that step still changed it."""
        scores = self.scores

        def squares(block: Block) -> tuple[float, float]:
            old, final, residuals = scores.with_final_weights(block)
            return float((old * residuals) @ residuals), float((final * residuals) @ residuals)

        paired, exact = self.finite.rows.reduce(squares)
        return (paired if abs(paired - exact) <= _ONE_STEP_OLD * exact else exact) + self.finite.separated.pearson


Solver = Callable[..., GLMOptimum]
"""Takes a problem, a budget and perhaps a start, as `solve` does."""


def solve(problem: Problem, budget: Budget, view: View | None = None, start: Floats | None = None) -> GLMOptimum:
    """Find the maximum-likelihood estimate of the view's coefficients, finite or not."""
    whole, layout = problem, problem.layout
    view = View.of(layout) if view is None else view
    point, independent, rms = QuickPasses(problem).start(view, start)
    basis = independent
    recession = None
    while isinstance(state := find_estimate(problem, point, basis, rms, budget), Recession):
        recession = recession.then(state.direction) if recession else state.direction
        problem = problem.without_separated(state.direction)
        point, basis, _ = QuickPasses(problem).start(independent.view, state.warm_start(rms))
    recession, infinite = whole_recession(recession, basis, rms, layout)
    solution = Solution(
        layout,
        state.coefficients,
        aliased=independent.view.left_out(),
        infinite=infinite,
        null_space=independent.null_space(rms, layout),
        recession=recession,
        deviance=state.point.deviance,
        iterations=budget.used,
        converged=state.converged,
        boundary=state.boundary,
    )
    optimum = GLMOptimum(solution, state.inverse, rms, whole, state)
    return optimum.knowing(problem)
