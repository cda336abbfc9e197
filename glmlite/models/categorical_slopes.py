"""The slopes of a multinomial, ordinal or choice model's probabilities, from its likelihood.

Suppose that every row had one outcome, and weight it by that outcome's probability p. The log-likelihood's gradient in
the forms is then g = ∇p, and its Hessian H = p ∇² log p. If the forms have the slopes m in some column, p has the slope
g·m, whose own gradient in the forms is g (g·m) / p + H m.
"""

from dataclasses import replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.matrix import Design
from glmlite.design.rows import Block
from glmlite.models.predictor import Motion, Predicted
from glmlite.solve.likelihood import Likelihood
from glmlite.solve.solution import Solution


class _Offset(Design):
    """Its one column enters every product as it is, so a likelihood's forms show where an offset goes."""

    def times(self, coefficients: Floats) -> Floats:
        return np.broadcast_to(self.dense[0], (*coefficients.shape[:-1], len(self)))


def slope_sums(
    likelihood: Likelihood, solution: Solution, outcomes: int, block: Block, found: Floats, motion: Motion
) -> Predicted:
    """The summed slope of each outcome's probability, and its gradient. `found` are the probabilities."""
    fitted = replace(likelihood, limit=solution.limit)
    units = likelihood.units(block)[0]
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    # Intercepts, cut-points and nests' parameters multiply no column of the data.
    moves = np.ones(likelihood.layout.width)
    moves[likelihood.layout.anchors] = moves[likelihood.shapes] = 0.0

    def of_outcome(supposed: Block) -> tuple[float, Floats]:
        local = fitted.local(supposed, solution.coefficients)
        moving = replace(supposed, design=motion.design)
        shift = fitted.forms(replace(supposed, design=_Offset(block.design.layout, motion.offset[None])), 0 * moves)
        scores = local.gradient / np.where(supposed.mass == 0, 1.0, supposed.mass)

        def of_log(forms: Floats) -> Floats:
            """The slope of log p in each unit, from those of the forms."""
            return np.add.reduceat((scores * forms).sum(axis=-2), starts, axis=-1)

        def slopes(vectors: Floats) -> Floats:
            return fitted.forms(moving, vectors * moves)

        relative = (motion.at_estimate(solution, lambda vectors: of_log(slopes(vectors))) + of_log(shift))[units]
        curvature = local.gradient * relative - local.bend(slopes(solution.coefficients) + shift)
        gradient = fitted.pull(supposed, curvature) + fitted.pull(moving, local.gradient) * moves
        return (likelihood.observations(supposed) * relative).sum(), gradient[0]

    supposed = (fitted.supposing(block, outcome, found) for outcome in range(outcomes))
    values, gradients = zip(*map(of_outcome, supposed), strict=True)
    return Predicted(likelihood.observations(block).sum(), np.array(values), np.array(gradients))
