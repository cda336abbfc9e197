"""Whether R's answer is a peak, judged from one more scoring step that is not taken.

With the score s and the information I, that step is I⁻¹s, and it predicts a drop in deviance of s'I⁻¹s. No linear
combination of the coefficients moves by more than √(drop / dispersion) of its standard errors. The answer passes if
the drop is negligible, beside both the deviance and the dispersion, and the step is short in every row.
"""

import math
from dataclasses import replace

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.design.merge import Extent
from glmlite.design.rows import Block
from glmlite.families import Family
from glmlite.solve.irls import Iterate
from glmlite.solve.newton import SHORT_STEP
from glmlite.solve.problem import Problem, predictor, sides

_R_EPSILON = 1e-8
# At R's epsilon, the last step may be 0.003 standard errors: about what R's own rule leaves on a thousand rows.
_ROWS_OF_TOLERANCE = 1000
_MOST_REFINEMENTS = 10


def unclamped(problem: Problem, state: Iterate) -> Iterate | None:
    """The iterate with its true deviance and score; None if these are not finite."""
    if state.point.eta.within(problem.family.link.plain_range):
        return state
    point = problem.evaluate(state.coefficients, gram=False)
    if point is None:
        return None
    agrees = problem.negligible(abs(point.deviance - state.point.deviance), point.deviance, _R_EPSILON)
    return replace(state, point=point, converged=state.converged and agrees)


def is_the_estimate(problem: Problem, state: Iterate, epsilon: float) -> bool:
    """Check R's answer, which is unclamped. A looser `epsilon` than R's loosens every part of the check."""
    if not state.converged or state.halved:
        return False
    point, view = state.point, state.inverse.gram.view
    # On a flat tail the last step can have been huge, and its weights say nothing of those here.
    step = state.step if problem.family.is_concave else problem.inverse(point, view).solve(point.score)
    drop = float(step @ point.score)
    loose = max(epsilon, _R_EPSILON)
    deviance_of_a_few = _ROWS_OF_TOLERANCE * problem.rough_dispersion(point.deviance)
    if not (problem.negligible(drop, point.deviance, epsilon) and problem.negligible(drop, deviance_of_a_few, loose)):
        return False
    return is_short(problem, state.coefficients, step, drop, point.eta, SHORT_STEP * math.sqrt(loose / _R_EPSILON))


def is_short(problem: Problem, coefficients: Floats, step: Floats, drop: float, eta: Extent, most: float) -> bool:
    """Whether the `reach` of a scoring step is below `most`. Few steps need a pass for this."""
    family = problem.family
    if family.fixed_dispersion and family.is_concave and not problem.walls:
        # There is no flat tail but separation's, and no group's standard errors are inflated by another's spread.
        return True
    # The drop is the sum of W Δη² over the rows, and the weights are least at one end of η.
    ends = np.array([eta.low, eta.high])
    least_weights = (
        problem.totals.masses.low * family.working_in_tails(family.link.inverse(ends), np.ones(2), ends).weight
    )
    bounds = _sharpness(family, ends, problem.walls) * np.sqrt(drop / least_weights)
    return bool(bounds.max() < most) or reach(problem, coefficients, step) < most


def reach(problem: Problem, coefficients: Floats, step: Floats) -> float:
    """The greatest share by which a step changes a row's dμ/dη, its variance, or its distance from a wall.

    Rows that are nearing their own response at an infinite η are left to the search for separation.
    """
    family, walls = problem.family, problem.walls

    def shares(block: Block) -> Extent:
        eta = predictor(family, block, coefficients)
        counted = block.mass > 0
        if (signs := sides(family, block)).any():
            counted &= (signs == 0) | (np.abs(family.link.inverse(eta) - block.y.clip(*family.means)) > 0.5)
        return Extent.of((np.abs(block.design.times(step)) * _sharpness(family, eta, walls))[counted])

    return max(problem.rows.reduce(shares).high, 0.0)


def _sharpness(family: Family, eta: Floats, walls: list[float]) -> Floats:
    """The reach of a unit move in each η."""
    sharpness = np.fmax(np.abs(family.link.bend(eta)), np.abs(family.variance_bend(eta)))
    for wall in walls:
        sharpness = np.fmax(sharpness, 1 / np.abs(eta - wall))
    return np.asarray(sharpness)


def refined(problem: Problem, state: Iterate) -> Iterate:
    """Least squares, with the digits that the normal equations lost: each step from fresh residuals wins some back."""
    last_drop = np.inf
    for _ in range(_MOST_REFINEMENTS):
        step, point = state.step, state.point
        drop = float(step @ point.score)
        rounding = EPS**2 * (problem.totals.mass * max(-point.eta.low, point.eta.high) ** 2 + point.deviance)
        if not rounding < drop < last_drop / 2 or not (new := problem.evaluate(state.coefficients + step, gram=False)):
            break
        state, last_drop = replace(state, point=new), drop
    return state
