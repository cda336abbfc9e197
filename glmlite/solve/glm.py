"""The whole fit of a GLM: rank, R's loop, the check, separation and the rescue."""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.rows import Block, MemoryRows
from glmlite.design.view import View
from glmlite.families import Family
from glmlite.solve.control import Budget
from glmlite.solve.inverse import weighted_gram
from glmlite.solve.irls import Iterate, is_the_estimate, iterate_as_r, unclamped
from glmlite.solve.probe import Probe
from glmlite.solve.problem import Point, Problem, present, working_at
from glmlite.solve.rank import Basis, find_basis
from glmlite.solve.rescue import rescue
from glmlite.solve.separation import whole_limit
from glmlite.solve.solution import Solution
from glmlite.solve.suspects import find_separation, search_every_row
from glmlite.solve.valid_start import no_valid_coefficients

# On this many rows, looking for separation early is cheaper than following it to the end of R's loop.
_WORTH_AN_EARLY_LOOK = 10_000


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution, with what is needed to go on working with it."""

    solution: Solution
    problem: Problem
    """Without the separated rows."""
    state: Iterate
    spread: Floats
    """The root mean square of each stored column."""

    @property
    def last_solve(self) -> "LastSolve":
        old, new = self.state.weighted_at, self.state.point
        return LastSolve(self.problem.family, old.coefficients, self.state.coefficients, old.clamp, new.clamp)

    def without_rows(self) -> "Fit":
        """The fit with no hold on the data."""
        return replace(self, problem=replace(self.problem, rows=MemoryRows([])))

    def pearson_statistic(self) -> float:
        last_solve = self.last_solve

        def squares(block: Block) -> float:
            weights, residuals = last_solve(block)
            return float((weights * residuals * residuals).sum())

        return self.problem.rows.reduce(squares)


@dataclass(frozen=True, eq=False)
class LastSolve:
    """Gives a block's weights in the last solve and its final working residuals, which R pairs."""

    family: Family
    weighted_at: Floats | None
    coefficients: Floats
    weights_clamped: bool
    clamped: bool

    def __call__(self, block: Block) -> tuple[Floats, Floats]:
        _, score, weights = working_at(self.family, block, self.coefficients, self.clamped)
        residuals = np.divide(score, weights, out=np.zeros_like(score), where=weights > 0)
        if self.weighted_at is not self.coefficients and not self.family.constant_weights:
            weights = working_at(self.family, block, self.weighted_at, self.weights_clamped).weight
        return weights, residuals


@dataclass(frozen=True, eq=False)
class _Runaway:
    """A separating direction, and the iterate at which it was found."""

    direction: Probe
    reached: Iterate | None

    def warm_start(self, spread: Floats) -> Floats | None:
        """Where the fit of the other rows may go on, unless the coefficients have run too far to keep their digits."""
        if self.reached and np.abs(self.reached.coefficients) @ spread < 1e4:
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
    spread = gram.norms() / np.sqrt(total or 1.0)
    return point, basis, np.where(spread > 0, spread, 1.0)


def solve(problem: Problem, budget: Budget, view: View | None = None, start: Floats | None = None) -> Fit:
    """Find the maximum-likelihood estimate of the view's coefficients, finite or not."""
    layout = problem.layout
    view = View.of(layout) if view is None else view
    point, independent, spread = first_point(problem, view, start)
    basis = independent
    limit = None
    while isinstance(state := _estimate(problem, point, basis, spread, budget), _Runaway):
        limit = limit.then(state.direction) if limit else state.direction
        problem = without_separated(problem, state.direction)
        point, basis, _ = first_point(problem, independent.view, state.warm_start(spread))
    limit, infinite = whole_limit(limit, basis, spread, layout)
    solution = Solution(
        layout,
        state.coefficients,
        aliased=independent.view.left_out(),
        infinite=infinite,
        null=independent.probe(spread, layout),
        limit=limit,
        deviance=state.point.deviance,
        iterations=budget.used,
        converged=state.converged,
        boundary=state.boundary,
    )
    return Fit(solution, problem, state, spread)


def without_separated(problem: Problem, direction: Probe) -> Problem:
    """The problem with the rows that a direction moves made absent."""
    return replace(problem, rows=problem.rows.map(lambda block: block.without(direction.signs(block.design) != 0)))


def _estimate(
    problem: Problem, point: Point | None, basis: Basis, spread: Floats, budget: Budget
) -> Iterate | _Runaway:
    """The estimate, or a direction along which it runs off."""
    if not len(basis.view):
        return _nothing_to_fit(problem, basis.view)
    state = _run_as_r(problem, point, basis, spread, budget) if point else None
    if isinstance(state, _Runaway):
        return state
    if state and not budget.left and not state.converged:
        return state
    state = unclamped(problem, state) if state else None
    if state:
        accepted = is_the_estimate(problem, state, budget.epsilon)
        if direction := find_separation(problem, state, spread, thorough=True, final=accepted):
            return _Runaway(direction, state)
        if accepted or not budget.left:
            return replace(state, converged=accepted)
    # On the way to a boundary, coefficients that also run off would swamp the small distances to it.
    if problem.reachable_bounds() and (direction := search_every_row(problem, basis.view, spread)):
        return _Runaway(direction, None)
    state = rescue(problem, basis.view, spread, budget, state)
    if budget.left and (direction := find_separation(problem, state, spread, thorough=True, final=True)):
        return _Runaway(direction, state)
    return state


def _run_as_r(
    problem: Problem, point: Point, basis: Basis, spread: Floats, budget: Budget
) -> Iterate | _Runaway | None:
    """Where R's loop ends, unless it is seen to run off first; None if it cannot take a step."""
    inverse = basis.inverse or problem.inverse(point, basis.view)
    gains: list[float] = []
    state = None
    for state in iterate_as_r(problem, point, inverse, budget):
        gains.append(state.weighted_at.deviance - state.point.deviance)
        if direction := _look_early(problem, state, spread, budget, gains):
            return _Runaway(direction, state)
    if state and state.inverse is state.weighted_at.rough:
        return replace(state, inverse=problem.inverse(state.weighted_at, basis.view))
    return state


def _look_early(problem: Problem, state: Iterate, spread: Floats, budget: Budget, gains: list[float]) -> Probe | None:
    """Look for separation while the deviance falls by a steady ratio, as it does on the way to infinity."""
    if len(gains) not in (4, 5, 8, 16) or state.converged or not 0.1 * gains[-2] < gains[-1] < gains[-2]:
        return None
    # R's loop would spend all of a user's cap on the way there.
    thorough = budget.capped and len(gains) >= 8
    if thorough or problem.totals.stored >= _WORTH_AN_EARLY_LOOK:
        return find_separation(problem, state, spread, thorough=thorough)
    return None


def _nothing_to_fit(problem: Problem, view: View) -> Iterate:
    """The model in which η is the offset."""
    zeros = np.zeros(problem.layout.width)
    point = problem.evaluate(zeros, gram=True)
    if point is None:
        raise no_valid_coefficients(problem.family)
    return Iterate(point, point, problem.inverse(point, view), converged=True)
