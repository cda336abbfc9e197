"""A GLM's scores: sᵢ = wᵢ rᵢ xᵢ, from the working weights and residuals, which R pairs one iteration apart.

The meat of independent rows is Σ (wᵢ rᵢ)² / (1 − hᵢ)ᵏ xᵢxᵢ', with the leverages h and k = 0 for HC0, 1 for HC2 and 2
for HC3. That is X'WX for other weights, so no matrix of scores is formed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmlite.arrays import EPS, Floats, Ints
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.engine.split import SplitRows
from glmlite.families import Family, Gaussian
from glmlite.solve.bread import STEP_ALLOWANCE, Bread, Meat, ScoreAxes, Squares
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.problem import working_at
from glmlite.solve.optimum import Scores

# A residual is known to this share of the numbers of which it is the difference: a few dozen roundings.
_RESIDUAL_ROUNDING = 32 * EPS


class _RowSums(NamedTuple):
    meat: GramSums | Gram
    total: Floats
    present: int
    unit_leverage: list[SplitRows]
    """√w x in the rows of leverage 1, whose inflated residual is 0 / 0."""
    squares: float
    weight: float
    """These two sums, over the other rows, give the size of a typical residual."""


@dataclass(frozen=True, eq=False)
class GLMScores(Scores):
    """From the weights of the last solve, which were formed at `weighted_at`, and the final residuals."""

    family: Family
    layout: Layout
    weighted_at: Floats | None
    coefficients: Floats
    clamped: bool
    """For both or for neither: a clamped weight beside a true residual can be out by any factor."""
    hat_inverse: InverseGram | None = None
    """What gives the leverages, if the bread does not."""

    @classmethod
    def of_least_squares(cls, layout: Layout, coefficients: Floats) -> "GLMScores":
        """Those of any estimate whose equations can be written as such."""
        return cls(Gaussian(), layout, coefficients, coefficients, False)

    def working(self, block: Block) -> tuple[Floats, Floats]:
        """A block's working weights and residuals."""
        weights, _, residuals = self.with_final_weights(block)
        return weights, residuals

    def with_final_weights(self, block: Block) -> tuple[Floats, Floats, Floats]:
        """The weights of the last solve, those at the estimate, and the residuals."""
        _, score, final = working_at(self.family, block, self.coefficients, self.clamped)
        residuals = np.divide(score, final, out=np.zeros_like(score), where=final > 0)
        if self.weighted_at is self.coefficients or self.family.constant_weights:
            return final, final, residuals
        return working_at(self.family, block, self.weighted_at, self.clamped).weight, final, residuals

    def sums(self, block: Block, groups: Ints, count: int) -> SplitRows:
        weights, residuals = self.working(block)
        return SplitRows.of_sums(block.design, weights * residuals, groups, count)

    def removed_by(self, step: Floats, block: Block, groups: Ints, count: int) -> SplitRows:
        return SplitRows.of_sums(block.design, self.working(block)[0] * block.design.times(step), groups, count)

    def rounding_meat(self, rows: Rows[Block], bread: Bread) -> Squares:
        def of_block(block: Block) -> GramSums | Gram:
            weights, residuals = self.working(block)
            errors = self._residual_rounding(block) + bread.cancellation * np.abs(residuals)
            return bread.row_sums(block.design, np.square(weights * errors))

        return bread.assembled(self.layout, rows.reduce(of_block))

    def sandwich(self, rows: Rows[Block], bread: Bread, leverage_power: int) -> Covariance:
        inverse = self.hat_inverse or bread.inverse
        layout, unscaled, rounding = self.layout, inverse.covariance(), inverse.leverage_rounding()

        def multipliers(block: Block, weights: Floats) -> Floats:
            """What each row's squared score counts for; zero for a row of leverage 1."""
            repeats = np.where(block.freq_weights > 0, block.freq_weights, 1.0)
            if not leverage_power:
                return 1 / repeats
            room = 1 - weights / repeats * unscaled.of_rows(block.design)
            return np.where(room > rounding, 1 / repeats / room**leverage_power, 0.0)

        def sums_of(block: Block) -> _RowSums:
            weights, residuals = self.working(block)
            scores, each = weights * residuals, multipliers(block, weights)
            squares = np.square(scores) * each
            unit_leverage = []
            if len(whole := np.flatnonzero(each == 0)):
                unit_leverage = [SplitRows.of(block.design.take(whole)).scaled(np.sqrt(weights[whole]))]
                weights = weights * (each > 0)
            meat, present = bread.row_sums(block.design, squares), len(block) - len(block.absent)
            return _RowSums(meat, block.design.crossprod(scores), present, unit_leverage, squares.sum(), weights.sum())

        def noise_of(step: Floats) -> Squares:
            def squares(block: Block) -> GramSums | Gram:
                weights = self.working(block)[0]
                errors = STEP_ALLOWANCE * np.abs(block.design.times(step)) + self._residual_rounding(block)
                return bread.row_sums(block.design, np.square(weights * errors) * multipliers(block, weights))

            return bread.assembled(layout, rows.reduce(squares))

        sums = rows.reduce(sums_of)
        covariance = bread.sandwich(Meat(bread.assembled(layout, sums.meat), None, sums.total, sums.present), noise_of)
        if not sums.unit_leverage:
            return covariance
        typical = sums.squares / sums.weight if sums.squares else 1.0
        axes = ScoreAxes.whitening(bread.inverse)
        return covariance.with_unknown(axes.spanned(axes.along(SplitRows.stacked(sums.unit_leverage))).scaled(typical))

    def _residual_rounding(self, block: Block) -> Floats:
        """How far rounding may move each working residual, through the terms of η and through the mean."""
        design, coefficients = block.design, self.coefficients
        eta = block.predictor(coefficients)
        mean, slope = self.family.link.mean(eta)
        terms = np.abs(coefficients[design.layout.dense]) @ np.abs(design.dense) + np.abs(block.offset) + np.abs(eta)
        return np.asarray(_RESIDUAL_ROUNDING * (terms + np.nan_to_num(np.abs(mean / slope), posinf=0.0)))
