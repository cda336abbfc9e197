"""A likelihood's scores, by the chain rule from its derivatives in the linear predictors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.rows import Block, Rows
from glmlite.engine.split import SplitRows
from glmlite.solve.bread import STEP_ALLOWANCE, Bread, Meat, Squares
from glmlite.solve.covariance import Covariance
from glmlite.solve.likelihood.base import Likelihood
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.optimum import Scores
from glmlite.solve.sandwich import GroupScores


@dataclass(frozen=True, eq=False)
class LikelihoodScores(Scores):
    """Those of a likelihood that has gone to its limit, if it is separated."""

    likelihood: Likelihood
    coefficients: Floats

    def sums(self, block: Block, groups: Ints, count: int) -> SplitRows:
        gradient = self.likelihood.derivatives(block, self.coefficients).gradient
        return self.likelihood.scores(block, gradient, groups, count)

    def removed_by(self, step: Floats, block: Block, groups: Ints, count: int) -> SplitRows:
        likelihood = self.likelihood
        moves = likelihood.predictors(block, step[None])
        change = likelihood.derivatives(block, self.coefficients).hessian_times(moves)[0]
        return likelihood.scores(block, change, groups, count)

    def rounding_meat(self, rows: Rows[Block], bread: Bread) -> Squares:
        return self._meat(rows, bread, self.sums).added.scaled(bread.cancellation**2)

    def sandwich(self, rows: Rows[Block], bread: Bread, leverage_power: int) -> Covariance:
        assert not leverage_power, "An observation with several linear predictors has no one leverage."

        def noise_of(step: Floats) -> Squares:
            return self._meat(rows, bread, partial(self.removed_by, step)).added.scaled(STEP_ALLOWANCE**2)

        return bread.sandwich(self._meat(rows, bread, self.sums), noise_of)

    def _meat(self, rows: Rows[Block], bread: Bread, sums: GroupScores) -> Meat:
        """The sum of ss' over the independent units."""
        likelihood = self.likelihood

        def squares(block: Block) -> tuple[GramSums | Gram, Floats, int]:
            units, repeats = likelihood.units(block)
            each = sums(block, units, len(repeats))
            return bread.row_sums(each, 1 / repeats), each.crossprod(np.ones(len(each))), len(repeats)

        gram, total, count = LikelihoodProblem(rows, likelihood).parts.reduce(squares)
        return Meat(bread.assembled(likelihood.layout, gram), None, total, count)
