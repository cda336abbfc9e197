"""The whole fit of a GLM: rank, R's loop, the check, separation, the rescue and the search for higher peaks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows, merge
from glmlite.solve.cholesky import weighted_gram
from glmlite.solve.glm.check import is_the_estimate, refined, unclamped
from glmlite.solve.glm.irls import Iterate, iterate_as_r
from glmlite.solve.glm.peaks import higher_peak
from glmlite.solve.glm.problem import Point, Problem, SeparatedSums, present
from glmlite.solve.glm.rescue import Deviance, rescue
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.glm.separation import find_separation, search_every_row, search_rows_at_bounds
from glmlite.solve.glm.valid_start import no_valid_coefficients
from glmlite.solve.newton import Budget, Control, Objective
from glmlite.solve.optimum import Optimum, Refit
from glmlite.solve.rank import Basis, find_basis
from glmlite.solve.separation import whole_recession
from glmlite.solve.solution import Directions, Solution

# On this many rows, looking for separation early is cheaper than following it to the end of R's loop.
_WORTH_AN_EARLY_LOOK = 10_000
# Old weights ordinarily move the dispersion's fifth digit. Means near zero can move far in a step that gains nothing.
_ONE_STEP_OLD = 0.005
# No sensible fit has a mean this many times the largest response.
_FAR_PAST = 100
REFIT_CONTROL = Control(epsilon=1e-10)
"""Deviances that are subtracted from each other need two more digits than R's."""


@dataclass(frozen=True, eq=False)
class GLMOptimum(Optimum):
    """A GLM's maximum-likelihood estimate, finite or not."""

    problem: Problem
    """With every row, separated or not."""
    state: Iterate

    @cached_property
    def finite(self) -> Problem:
        """The problem without the separated rows."""
        recession = self.solution.recession
        return without_separated(self.problem, recession) if recession else self.problem

    @property
    def rows(self) -> Rows[Block]:
        return self.finite.rows

    @property
    def scores(self) -> GLMScores:
        problem, state = self.problem, self.state
        old = state.weighted_at.coefficients
        return GLMScores(problem.family, problem.layout, old, state.coefficients, state.point.clamp)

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

    def objective(self, view: View) -> Objective:
        return Deviance(self.finite, view)

    def refit(self, view: View, origin: Floats) -> Refit:
        problem = self.problem.with_offset(origin) if origin.any() else self.problem
        found = solve(problem, Budget(REFIT_CONTROL), view).solution
        return Refit(found.deviance, found.rank, origin + found.coefficients, found.recession, found.converged)

    def score_statistic(self, smaller: Refit, view: View) -> float:
        problem = without_separated(self.problem, smaller.recession) if smaller.recession else self.problem
        point, basis, _ = first_point(problem, view, smaller.coefficients)
        if point is None:
            return np.nan
        return float((basis.inverse or problem.inverse(point, basis.view)).solve(point.score) @ point.score)

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, problem=self.problem.on(rows))

    @property
    def has_runaway_means(self) -> bool:
        """Whether this is a peak, other than R's, that gives up on rows by sending their means far past the data."""
        family, point, y = self.finite.family, self.state.point, self.finite.totals.y
        if family.is_concave or self.state.weighted_at is not point:
            return False
        means = family.link.inverse(np.array([point.eta.low, point.eta.high]))
        return bool(means.max() > _FAR_PAST * max(y.high, -y.low) > 0) and not family.takes_trials

    def pearson_as_in_r(self) -> float:
        """Pearson's statistic, with weights one step old, unless that step still changed it."""
        scores = self.scores

        def squares(block: Block) -> tuple[float, float]:
            old, final, residuals = scores.with_final_weights(block)
            return float((old * residuals) @ residuals), float((final * residuals) @ residuals)

        paired, exact = self.finite.rows.reduce(squares)
        return (paired if abs(paired - exact) <= _ONE_STEP_OLD * exact else exact) + self.finite.separated.pearson


@dataclass(frozen=True, eq=False)
class Recession:
    """A separating direction, and the iterate at which it was found."""

    direction: Directions
    reached: Iterate | None

    def warm_start(self, rms: Floats) -> Floats | None:
        """Where the fit of the other rows may go on, unless the coefficients have run too far to keep their digits."""
        if self.reached and np.abs(self.reached.coefficients) @ rms < 1e4:
            return self.reached.coefficients
        return None


def first_point(problem: Problem, view: View, start: Floats | None) -> tuple[Point | None, Basis, Floats]:
    """R's starting point if it is valid, the independent columns, and each column's root mean square."""
    roughly = start is None and problem.is_worth_roughing(view)
    point = problem.evaluate_roughly(None) if roughly else problem.evaluate(start, gram=True, clamp=True)
    if point and point.rough:
        # Only a well conditioned design has a rough inverse, so every column is independent.
        return point, Basis.whole(view, point.rough), point.rough.gram.norms() / np.sqrt(point.weight)
    is_clamped = point and start is not None and not point.eta.within(problem.family.link.plain_range)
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
    return point, basis, np.where(rms > 0, rms, 1.0)


def solve(problem: Problem, budget: Budget, view: View | None = None, start: Floats | None = None) -> GLMOptimum:
    """Find the maximum-likelihood estimate of the view's coefficients, finite or not."""
    whole, layout = problem, problem.layout
    view = View.of(layout) if view is None else view
    point, independent, rms = first_point(problem, view, start)
    basis = independent
    recession = None
    while isinstance(state := _estimate(problem, point, basis, rms, budget), Recession):
        recession = recession.then(state.direction) if recession else state.direction
        problem = without_separated(problem, state.direction)
        point, basis, _ = first_point(problem, independent.view, state.warm_start(rms))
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
    vars(optimum)["finite"] = problem  # It has its totals already, which spares a pass.
    return optimum


def without_separated(problem: Problem, direction: Directions) -> Problem:
    """The problem with the rows that a direction moves made absent."""
    family, separated = problem.family, problem.separated

    def at_the_limit(block: Block) -> SeparatedSums:
        signs = direction.signs(block.design)
        moved = (signs != 0) & (block.total_weights > 0)
        y, total_weights, mu = block.y[moved], block.total_weights[moved], family.link.inverse(signs[moved] * np.inf)
        return SeparatedSums(
            total_weights @ family.unit_deviance(y, mu), total_weights @ (np.square(y - mu) / family.variance(mu))
        )

    if problem.has_responses_beyond:
        separated = merge(separated, problem.rows.reduce(at_the_limit))
    rows = problem.rows.map(lambda block: block.without(direction.signs(block.design) != 0))
    return replace(problem, rows=rows, separated=separated)


def _estimate(problem: Problem, point: Point | None, basis: Basis, rms: Floats, budget: Budget) -> Iterate | Recession:
    """The estimate, or a direction along which it runs off."""
    if not len(basis.view):
        return _nothing_to_fit(problem, basis.view)
    state = _first_peak(problem, point, basis, rms, budget)
    if isinstance(state, Recession) or problem.family.is_concave or not (state.converged or budget.left):
        return state
    state = higher_peak(problem, basis.view, rms, state.coefficients, state.point.deviance, budget) or state
    direction = search_rows_at_bounds(problem, state, rms)
    return Recession(direction, None) if direction else state


def _first_peak(
    problem: Problem, point: Point | None, basis: Basis, rms: Floats, budget: Budget
) -> Iterate | Recession:
    """R's answer if it passes the check, and otherwise the rescue's."""
    state = _run_as_r(problem, point, basis, rms, budget) if point else None
    if isinstance(state, Recession):
        return state
    if state and not budget.left and not state.converged:
        return state
    if state and problem.family.is_least_squares:
        return refined(problem, state)
    state = unclamped(problem, state) if state else None
    if state:
        accepted = is_the_estimate(problem, state, budget.epsilon)
        if direction := find_separation(problem, state, rms, thorough=True, final=accepted):
            return Recession(direction, state)
        if accepted or not budget.left:
            return state if accepted else replace(state, converged=False)
    # On the way to a boundary, coefficients that also run off would swamp the small distances to it.
    if problem.reachable_bounds() and (direction := search_every_row(problem, basis.view, rms)):
        return Recession(direction, None)
    state = rescue(problem, basis.view, rms, budget, state.point if state else point)
    if budget.left and (direction := find_separation(problem, state, rms, thorough=True, final=True)):
        return Recession(direction, state)
    return state


def _run_as_r(problem: Problem, point: Point, basis: Basis, rms: Floats, budget: Budget) -> Iterate | Recession | None:
    """Where R's loop ends, unless it is seen to run off first; None if it cannot take a step."""
    inverse = basis.inverse or problem.inverse(point, basis.view)
    gains: list[float] = []
    state = None
    for state in iterate_as_r(problem, point, inverse, budget):
        gains.append(state.weighted_at.deviance - state.point.deviance)
        if direction := _look_early(problem, state, rms, budget, gains):
            return Recession(direction, state)
    if state and state.inverse is state.weighted_at.rough:
        return replace(state, inverse=problem.inverse(state.weighted_at, basis.view))
    return state


def _look_early(problem: Problem, state: Iterate, rms: Floats, budget: Budget, gains: list[float]) -> Directions | None:
    """Look for separation while the deviance falls by a steady ratio, as it does on the way to infinity."""
    if len(gains) not in (4, 5, 8, 16) or state.converged or not 0.1 * gains[-2] < gains[-1] < gains[-2]:
        return None
    # R's loop would spend all of a user's cap on the way there.
    thorough = budget.capped and len(gains) >= 8
    if thorough or problem.totals.stored >= _WORTH_AN_EARLY_LOOK:
        return find_separation(problem, state, rms, thorough=thorough)
    return None


def _nothing_to_fit(problem: Problem, view: View) -> Iterate:
    """The model in which η is the offset."""
    zeros = np.zeros(problem.layout.width)
    point = problem.evaluate(zeros, gram=True)
    if point is None:
        raise no_valid_coefficients(problem.family)
    return Iterate(point, point, problem.inverse(point, view), converged=True)
