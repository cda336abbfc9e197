"""The probabilities of a model of several outcomes, with their gradients and slopes, all from its likelihood.

Suppose that every row had one outcome, and weight it by that outcome's probability p. The log-likelihood's gradient in
the linear predictors is then g = ∇p, and its Hessian H = p ∇² log p. If the predictors have the slopes m in some
column, p has the slope g·m, whose own gradient in the predictors is g (g·m) / p + H m.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.design import Design
from glmlite.engine.rows import Block
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted, Predictor, RowPredictor
from glmlite.formula.specification import Specification
from glmlite.solve.likelihood.categorical import Categorical
from glmlite.solve.solution import Solution


def where_estimable(likelihood: Categorical, solution: Solution, block: Block, values: Floats) -> Floats:
    """Values for a block's rows, with NaN for those whose probabilities the data cannot tell."""
    return np.where(likelihood.is_moved(block, solution.null_space), np.nan, values) if solution.null_space else values


def probabilities(likelihood: Categorical, solution: Solution, block: Block) -> Floats:
    """The probabilities at the estimate; NaN where they are not estimable."""
    found = replace(likelihood, recession=solution.recession).probabilities(block, solution.coefficients)
    return where_estimable(likelihood, solution, block, found)


def predicted_gradients(
    likelihood: Categorical, solution: Solution, outcomes: int, block: Block, found: Floats
) -> Floats:
    """The gradient of each outcome's summed probability."""
    limiting = replace(likelihood, recession=solution.recession)
    supposed = (limiting.supposing(block, outcome, found) for outcome in range(outcomes))
    return np.vstack(
        [limiting.crossprod(each, limiting.derivatives(each, solution.coefficients).gradient) for each in supposed]
    )


def _predicted_sums(likelihood: Categorical, solution: Solution, block: Block) -> Predicted:
    found = probabilities(likelihood, solution, block)
    gradients = predicted_gradients(likelihood, solution, len(found), block, found)
    return Predicted(block.freq_weights.sum(), (found * block.freq_weights).sum(axis=1), gradients)


def _slope_sums(likelihood: Categorical, solution: Solution, block: Block, slopes: DesignSlopes) -> Predicted:
    found = probabilities(likelihood, solution, block)
    return slope_sums(likelihood, solution, len(found), block, found, slopes)


class _Offset(Design):
    """Its one column enters every product as it is, so a likelihood's predictors show where an offset goes."""

    def times(self, coefficients: Floats) -> Floats:
        return np.broadcast_to(self.dense[0], (*coefficients.shape[:-1], len(self)))


def slope_sums(
    likelihood: Categorical, solution: Solution, outcomes: int, block: Block, found: Floats, slopes: DesignSlopes
) -> Predicted:
    """The summed slope of each outcome's probability, and its gradient. `found` are the probabilities."""
    limiting = replace(likelihood, recession=solution.recession)
    units, repeats = likelihood.units(block)
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    # Intercepts, cut-points and nests' parameters multiply no column of the data.
    moves = np.ones(likelihood.layout.width)
    moves[likelihood.layout.intercepts] = moves[likelihood.auxiliary] = 0.0

    def of_outcome(supposed: Block) -> tuple[float, Floats]:
        derivatives = limiting.derivatives(supposed, solution.coefficients)
        moving = replace(supposed, design=slopes.design)
        shift = limiting.predictors(
            replace(supposed, design=_Offset(block.design.layout, slopes.offset[None])), 0 * moves
        )
        scores = derivatives.gradient / np.where(supposed.total_weights == 0, 1.0, supposed.total_weights)

        def of_log(predictors: Floats) -> Floats:
            """The slope of log p in each unit, from those of the predictors."""
            return np.add.reduceat((scores * predictors).sum(axis=-2), starts, axis=-1)

        def moved(vectors: Floats) -> Floats:
            return limiting.predictors(moving, vectors * moves)

        relative = (slopes.at_estimate(solution, lambda vectors: of_log(moved(vectors))) + of_log(shift))[units]
        curvature = derivatives.gradient * relative - derivatives.hessian_times(moved(solution.coefficients) + shift)
        gradient = limiting.crossprod(supposed, curvature) + limiting.crossprod(moving, derivatives.gradient) * moves
        return (likelihood.observations(supposed) * relative).sum(), gradient[0]

    supposed = (limiting.supposing(block, outcome, found) for outcome in range(outcomes))
    values, gradients = zip(*map(of_outcome, supposed), strict=True)
    return Predicted(repeats.sum(), np.array(values), np.array(gradients))


def probability_predictor(specification: Specification, likelihood: Categorical, solution: Solution) -> Predictor:
    """The predictor of each outcome's probability, where each row is one observation."""
    sums, slopes = (partial(each, likelihood, solution) for each in (_predicted_sums, _slope_sums))
    return RowPredictor(specification, sums, slopes)
