"""The estimate on given rows and independent columns, or a direction of recession that shows there is no finite one.

R's loop runs first, and its answer stands if it passes the check. Otherwise the rescue finds the estimate. Separation
is looked for during and after both. A likelihood that need not be concave is then searched for a higher peak.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.solve.glm.check import information_change, is_the_estimate, refined, unclamped
from glmlite.solve.glm.irls import Iterate, iterate_as_r
from glmlite.solve.glm.peaks import higher_peak
from glmlite.solve.glm.problem import Point, Problem
from glmlite.solve.glm.rescue import Deviance, has_edges, rescue
from glmlite.solve.glm.separation import find_separation, may_have_candidates, search_every_row, search_rows_at_bounds
from glmlite.solve.glm.shortcuts import QuickPasses
from glmlite.solve.glm.valid_start import no_valid_coefficients
from glmlite.solve.newton import Budget, descend
from glmlite.solve.rank import Basis
from glmlite.solve.solution import Directions

# On this many rows, looking for separation early is cheaper than following it to the end of R's loop.
_WORTH_AN_EARLY_LOOK = 10_000
# The iterations after which it is looked for, at growing intervals since each look costs passes, and the first after
# which a look may run the linear program.
_EARLY_LOOKS, _FIRST_THOROUGH_LOOK = (4, 5, 8, 16), 8
# Under separation each drop in deviance is about 1/e of the last. Near a finite estimate the ratio is far below this.
_STEADY_RATIO = 0.1
# Terms of η up to this size, which cancel in the rows that are not separated, leave those rows 12 digits.
_LARGEST_WARM_TERMS = 1e4
# On a flat tail each step takes most of the outlier's information. Near the estimate it changes next to none.
_HELD_CHANGE = 0.1


@dataclass(frozen=True, eq=False)
class Recession:
    """A direction of recession, and the iterate at which it was found."""

    direction: Directions
    reached: Iterate | None

    def warm_start(self, rms: Floats) -> Floats | None:
        """Where the fit of the other rows may go on, unless the coefficients have run too far to keep their digits."""
        if self.reached and np.abs(self.reached.coefficients) @ rms < _LARGEST_WARM_TERMS:
            return self.reached.coefficients
        return None


def find_estimate(
    problem: Problem, point: Point | None, basis: Basis, rms: Floats, budget: Budget
) -> Iterate | Recession:
    """The estimate, from R's starting point if that is valid, or a direction of recession."""
    if not len(basis.view):
        return _nothing_to_fit(problem, basis.view)
    state = _first_peak(problem, point, basis, rms, budget)
    if isinstance(state, Iterate) and problem.family.is_concave and _is_held_by_an_outlier(problem, state):
        return _past_the_outlier(problem, state, budget)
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
    # On the way to a boundary, coefficients that also diverge would swamp the small distances to it.
    if problem.reachable_bounds() and (direction := search_every_row(problem, basis.view, rms)):
        return Recession(direction, None)
    state = rescue(problem, basis.view, rms, budget, state.point if state else point)
    if budget.left and (direction := find_separation(problem, state, rms, thorough=True, final=True)):
        return Recession(direction, state)
    return state


def _is_held_by_an_outlier(problem: Problem, state: Iterate) -> bool:
    """Whether the iterations stopped on a row's flat tail, as on separation's, although the estimate is finite."""
    if not (state.converged and state.point.score.any()) or has_edges(problem):
        return False
    step = state.step
    is_near_a_bound = may_have_candidates(problem, state, float(step @ state.point.score))
    return is_near_a_bound and information_change(problem, state.coefficients, step) > _HELD_CHANGE


def _past_the_outlier(problem: Problem, state: Iterate, budget: Budget) -> Iterate:
    """Newton's method, until the information settles too."""
    view = state.inverse.gram.view
    is_negligible = partial(problem.negligible, epsilon=budget.epsilon**2)
    norm = partial(information_change, problem)
    found = descend(Deviance(problem, view), state.coefficients, budget, is_negligible, norm=norm)
    if not (found and (point := problem.evaluate(found.coefficients, gram=True))):
        return state
    return Iterate(point, point, problem.inverse(point, view), found.converged)


def _run_as_r(problem: Problem, point: Point, basis: Basis, rms: Floats, budget: Budget) -> Iterate | Recession | None:
    """Where R's loop ends, unless separation shows first; None if it cannot take a step."""
    inverse = basis.inverse or problem.inverse(point, basis.view)
    passes = QuickPasses(problem, budget.epsilon)
    drops: list[float] = []
    state = None
    for state in iterate_as_r(passes, point, inverse, budget):
        drops.append(state.weighted_at.deviance - state.point.deviance)
        if direction := _look_early(problem, state, rms, budget, drops):
            return Recession(direction, state)
    return passes.finish(state) if state else None


def _look_early(problem: Problem, state: Iterate, rms: Floats, budget: Budget, drops: list[float]) -> Directions | None:
    """Look for separation while the deviance falls by a steady ratio, as it does on the way to infinity."""
    if len(drops) not in _EARLY_LOOKS or state.converged or not _STEADY_RATIO * drops[-2] < drops[-1] < drops[-2]:
        return None
    # R's loop would spend all of a user's cap on the way there.
    thorough = budget.capped and len(drops) >= _FIRST_THOROUGH_LOOK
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
