"""A likelihood's scores, by the chain rule from its derivatives in the linear predictors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block, Rows
from glmlite.solve.bread import STEP_ALLOWANCE, Bread, Meat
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

    def sums(self, block: Block, groups: Ints, count: int) -> Floats:
        gradient = self.likelihood.derivatives(block, self.coefficients).gradient
        return self.likelihood.crossprod(block, gradient, (groups, count))

    def removed_by(self, step: Floats, block: Block, groups: Ints, count: int) -> Floats:
        likelihood = self.likelihood
        moves = likelihood.predictors(block, step[None])
        change = likelihood.derivatives(block, self.coefficients).hessian_times(moves)[0]
        return likelihood.crossprod(block, change, (groups, count))

    def rounding_meat(self, rows: Rows[Block], bread: Bread) -> Floats:
        return bread.cancellation**2 * self._meat(rows, bread, self.sums).matrix

    def sandwich(self, rows: Rows[Block], bread: Bread, leverage_power: int) -> Covariance:
        assert not leverage_power, "An observation with several linear predictors has no one leverage."

        def noise_of(step: Floats) -> Floats:
            return STEP_ALLOWANCE**2 * self._meat(rows, bread, partial(self.removed_by, step)).matrix

        return bread.sandwich(self._meat(rows, bread, self.sums), noise_of)

    def _meat(self, rows: Rows[Block], bread: Bread, sums: GroupScores) -> Meat:
        """The sum of ss' over the independent units."""
        likelihood = self.likelihood

        def squares(block: Block) -> Meat:
            units, repeats = likelihood.units(block)
            each = sums(block, units, len(repeats))
            return Meat(bread.square(each / np.sqrt(repeats)[:, None]), 0.0, each.sum(axis=0), len(repeats))

        return LikelihoodProblem(rows, likelihood).parts.reduce(squares)
