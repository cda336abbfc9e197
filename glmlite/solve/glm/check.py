"""Whether R's answer is a peak, judged from one more scoring step that is not taken.

With the score s and the information I, that step is I⁻¹s, and it predicts a drop in deviance of s'I⁻¹s. No linear
combination of the coefficients moves by more than √(drop / dispersion) of its standard errors. The answer passes if
the drop is negligible, beside both the deviance and the dispersion, and the step is short in every row.
"""

import math
from dataclasses import replace

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.engine.rows import Block, Extent
from glmlite.families import Family
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Problem, predictor, sides, working_at
from glmlite.solve.newton import R_EPSILON, SHORT_STEP

# The most standard errors that the step may have: too few to change any inference.
_MOST_ERRORS = 0.03
# Beyond so many rows, R's rule lets its last step be long in a small group, whose standard errors come from before
# that step. Newton's method squares a step's length, so the next must then be very short, in errors or in each row.
_MANY_ROWS, _FEW_ERRORS = 10_000, 3e-4
# A step is very short in each row if it is this many times shorter than `SHORT_STEP`.
_SHORTER = 10
# A mean within this of a response at a bound, which is 0 or 1, is on its way there.
_NEAR_RESPONSE = 0.5
# Iterative refinement gains several digits in a step, or else stops sooner.
_MOST_REFINEMENTS = 10
# A response whose range is below this share of its size has constant leading digits.
_NEARLY_CONSTANT = 1e-3


def unclamped(problem: Problem, state: Iterate) -> Iterate | None:
    """The iterate with its true deviance and score; None if these are not finite."""
    if state.point.eta.within(problem.family.link.plain_range):
        return state
    point = problem.evaluate(state.coefficients, gram=False)
    if point is None:
        return None
    agrees = problem.negligible(abs(point.deviance - state.point.deviance), point.deviance, R_EPSILON)
    return replace(state, point=point, converged=state.converged and agrees)


def is_the_estimate(problem: Problem, state: Iterate, epsilon: float) -> bool:
    """Check R's answer, which is unclamped. A looser `epsilon` than R's loosens every part of the check."""
    if not state.converged or state.halved:
        return False
    family, point, view = problem.family, state.point, state.inverse.gram.view
    # On a flat tail the last step can have been huge, and its weights say nothing of those here.
    step = state.step if family.is_concave else problem.inverse(point, view).solve(point.score)
    drop = float(step @ point.score)
    if not problem.negligible(drop, point.deviance, epsilon):
        return False
    slack = max(epsilon / R_EPSILON, 1.0)
    dispersion = 1.0 if family.fixed_dispersion else point.deviance / max(problem.totals.observations, 1.0)
    # In an exact fit the dispersion is rounding too, and R's floor under the tolerance is all that can be asked.
    if not problem.negligible(drop, _MOST_ERRORS**2 * dispersion / R_EPSILON, slack * R_EPSILON):
        return False
    most = SHORT_STEP * math.sqrt(slack)
    if drop > _FEW_ERRORS**2 * slack * dispersion and point.deviance > _MANY_ROWS * dispersion:
        most /= _SHORTER
    elif family.is_concave and (family.fixed_dispersion or not drop) and not problem.boundaries:
        # There is no flat tail but separation's, and no group's step is hidden by another's dispersion.
        return True
    return _is_short(problem, state.coefficients, step, drop, point.eta, most)


def _is_short(problem: Problem, coefficients: Floats, step: Floats, drop: float, eta: Extent, most: float) -> bool:
    """Whether the `relative_change` of a scoring step is below `most`. Few steps need a pass for this."""
    family = problem.family
    # The drop is the sum of W Δη² over the rows, and the weights are least at one end of η.
    ends = np.array([eta.low, eta.high])
    mu, slope = family.link.mean(ends)
    variance = family.variance(mu)
    sensitivity = np.abs(family.link.log_slope_derivative(ends)) + np.abs(family.variance_slope(mu) * slope / variance)
    for boundary in problem.boundaries:
        sensitivity += 1 / np.abs(ends - boundary)
    bounds = sensitivity / np.abs(slope) * np.sqrt(drop / problem.totals.weights.low * variance)
    return bool(bounds.max() < most) or relative_change(problem, coefficients, step) < most


def relative_change(problem: Problem, coefficients: Floats, step: Floats) -> float:
    """The greatest share by which a step changes a row's dμ/dη, its variance, or its distance from a boundary.

    Rows that are nearing their own response at an infinite η are left to the search for separation.
    """
    family, boundaries = problem.family, problem.boundaries

    def shares(block: Block) -> Extent:
        eta = predictor(family, block, coefficients)
        counted = block.total_weights > 0
        if (signs := sides(family, block)).any():
            counted &= (signs == 0) | (np.abs(family.link.inverse(eta) - block.y.clip(*family.means)) > _NEAR_RESPONSE)
        return Extent.of((np.abs(block.design.times(step)) * _sensitivity(family, eta, boundaries))[counted])

    return max(problem.rows.reduce(shares).high, 0.0)


def information_change(problem: Problem, coefficients: Floats, step: Floats) -> float:
    """The greatest share by which a step changes a column's information.

    A far outlier that nears its response gains next to no deviance, yet holds all of its column's information.
    """
    family = problem.family

    def sums(block: Block) -> tuple[Floats, Floats]:
        squares, weights = block.design.squared(), working_at(family, block, coefficients).weight
        moved = working_at(family, block, coefficients + step).weight
        return squares.crossprod(np.abs(moved - weights)), squares.crossprod(np.array(weights))

    changes, whole = problem.rows.reduce(sums)
    return float(np.divide(changes, whole, out=np.zeros_like(whole), where=whole > 0).max(initial=0.0))


def _sensitivity(family: Family, eta: Floats, boundaries: list[float]) -> Floats:
    """The relative change from a unit move in each η."""
    sensitivity = np.fmax(np.abs(family.link.log_slope_derivative(eta)), np.abs(family.log_variance_derivative(eta)))
    for boundary in boundaries:
        sensitivity = np.fmax(sensitivity, 1 / np.abs(eta - boundary))
    return np.asarray(sensitivity)


def refined(problem: Problem, state: Iterate) -> Iterate:
    """Iterative refinement of least squares: steps from fresh residuals regain what the normal equations lost."""
    y, view = problem.totals.y, state.inverse.gram.view
    if not (problem.layout.intercept and view.columns[0] == 0 and y.high - y.low < _NEARLY_CONSTANT * abs(y.low)):
        return _refined(problem, state)
    # η would round away the last digits of a response whose first ones are constant, so these are taken out.
    level = y.low * (np.arange(view.width) == 0)
    lowered = replace(problem, rows=problem.rows.map(lambda block: replace(block, y=block.y - y.low)))
    point = lowered.evaluate(state.coefficients - level, gram=False)
    assert point
    found = _refined(lowered, replace(state, point=point))
    return replace(state, point=replace(found.point, coefficients=found.coefficients + level, eta=state.point.eta))


def _refined(problem: Problem, state: Iterate) -> Iterate:
    last_drop = np.inf
    for _ in range(_MOST_REFINEMENTS):
        step, point = state.step, state.point
        drop = float(step @ point.score)
        rounding = EPS**2 * (problem.totals.weight * max(-point.eta.low, point.eta.high) ** 2 + point.deviance)
        if not rounding < drop < last_drop / 2 or not (new := problem.evaluate(state.coefficients + step, gram=False)):
            break
        state, last_drop = replace(state, point=new), drop
    return state
