"""The rows of a GLM that are candidates for separation, judged from the next scoring step.

After a step d, the working residuals r − Xd satisfy X'W(r − Xd) = 0. If each keeps the sign of its row's side, this is
a certificate, by Stiemke's theorem, that no direction separates any row. So only rows that the step would move by much
of their residual are candidates.
"""

import math
from collections.abc import Sequence

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Block
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Problem, predictor, present, sides, working_at
from glmlite.solve.separation import Constraints, Search
from glmlite.solve.solution import Directions

# The proof needs less than 1. The step comes from weights one iteration old, which are up to 8 times too large.
_SHARE_OF_RESIDUAL = 0.05
# A row fitted this closely, as a squared Pearson residual, is lost in the rounding of the step. So is one whose working
# weight is this small, which on a heavy tail comes far sooner.
_FITTED_EXACTLY = 1e-10
# A margin on the bound that rules candidates out without a pass.
_BOUND_MARGIN = 3
# A mean within this share of its response's distance from a bound has the deviance of the bound itself.
_AT_BOUND = 1e-8


def find_separation(
    problem: Problem, state: Iterate, rms: Floats, *, thorough: bool, final: bool = False
) -> Directions | None:
    """A direction of recession, if there is one among the candidates, or among all rows for a `final` verdict."""
    family = problem.family
    coefficients = state.coefficients
    step = state.step
    if not may_have_candidates(problem, state, float(step @ state.point.score)):
        return None

    def classify(block: Block) -> tuple[Constraints, int]:
        signs = sides(family, block)
        _, score, weight = working_at(family, block, coefficients)
        diverging = signs * block.design.times(step) * weight > _SHARE_OF_RESIDUAL * np.abs(score)
        exact = ~(score * score > _FITTED_EXACTLY * weight * block.total_weights)
        lost = exact | (weight < _FITTED_EXACTLY * block.total_weights)
        return _constraints(block, signs * (diverging | lost)), int(np.count_nonzero(diverging & ~exact))

    classified = problem.rows.map(classify)
    candidates, diverging = classified.reduce(lambda pair: (np.count_nonzero(pair[0].sides), pair[1]))
    if not candidates:
        return None
    view = state.inverse.gram.view
    hints = [step, coefficients]
    found = Search(classified.map(lambda pair: pair[0]), problem.layout, view, rms).find(hints, thorough=thorough)
    if found or not final or (state.converged and not diverging):
        return found
    return search_every_row(problem, view, rms, hints)


def search_every_row(problem: Problem, view: View, rms: Floats, hints: Sequence[Floats] = ()) -> Directions | None:
    """A direction of recession, with every row a candidate whose response only η = ±∞ fits."""
    if not _infinite_bounds(problem):
        return None
    family = problem.family
    every = problem.rows.map(lambda block: _constraints(block, sides(family, block)))
    return Search(every, problem.layout, view, rms).find(hints, thorough=True)


def search_rows_at_bounds(problem: Problem, state: Iterate, rms: Floats) -> Directions | None:
    """A direction that moves only rows whose means have all but reached a bound, at the highest peak.

    Responses beyond the bound can draw others there with them, as in a Gaussian level whose average is negative
    under the log link. The deviance stays finite, and the estimate is infinite all the same.
    """
    if not problem.has_responses_beyond:
        return None
    family, coefficients, bounds = problem.family, state.coefficients, _infinite_bounds(problem)
    span = problem.totals.y.high - problem.totals.y.low or abs(problem.totals.y.low)

    def at_bounds(block: Block) -> Constraints:
        mu = family.link.inverse(predictor(family, block, coefficients))
        signs = np.zeros(len(block))
        for mean, eta in bounds:
            signs += np.sign(eta) * (
                np.abs(mu - mean) < _AT_BOUND * np.where(block.y == mean, span, abs(block.y - mean))
            )
        return _constraints(block, signs * present(block))

    search = Search(problem.rows.map(at_bounds), problem.layout, state.inverse.gram.view, rms)
    return search.find([coefficients], thorough=True)


def _constraints(block: Block, signs: Floats) -> Constraints:
    return Constraints(block.design, signs, present(block) * (signs == 0))


def _infinite_bounds(problem: Problem) -> list[tuple[float, float]]:
    """The touched bounds that need an infinite η, each with that η."""
    return [(mean, eta) for mean, eta in problem.touched_bounds() if math.isinf(eta)]


def may_have_candidates(problem: Problem, state: Iterate, drop: float) -> bool:
    """Rule candidates out without a pass: no row's W Δη² exceeds the step's whole predicted drop."""
    bounds = _infinite_bounds(problem)
    if not bounds:
        return False
    family, extent = problem.family, state.point.eta
    y = np.array([mean for mean, _ in bounds])
    nearest = np.array([extent.high if eta > 0 else extent.low for _, eta in bounds])
    mu, slope = family.link.mean(nearest)
    variance = family.variance(mu)
    if (np.square(slope) < _FITTED_EXACTLY * variance).any():
        return True
    least_pearson = float((np.square(y - mu) / variance).min())
    return not least_pearson > max(
        _FITTED_EXACTLY, _BOUND_MARGIN * drop / (_SHARE_OF_RESIDUAL**2 * problem.totals.weights.low)
    )
