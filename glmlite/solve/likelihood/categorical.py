"""Likelihoods of one outcome among several, and the softmax that the multinomial and choice models share.

With the utilities u of the outcomes in a set, pⱼ = exp(uⱼ) / Σ exp(u). For the counts y, whose total is n, the
deviance is −2 Σ yⱼ log pⱼ. With respect to u, the gradient is y − np and the information is n (diag(p) − pp').
"""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block
from glmlite.solve.likelihood.base import Likelihood, RowDerivatives
from glmlite.solve.solution import Directions

# Stands in for log 0, so that a count of zero times it is 0 and not NaN.
_LOG_ZERO = -1e300


class Categorical(Likelihood):
    """A likelihood that is the probability of one outcome among several, each of which may be ruled out."""

    @abstractmethod
    def probabilities(self, block: Block, coefficients: Floats) -> Floats:
        """Outcomes × rows, or 1 × rows where each row is one outcome."""

    @abstractmethod
    def is_moved(self, block: Block, directions: Directions) -> Bools:
        """The rows whose probabilities depend on how far the coefficients go along some directions."""

    def supposing(self, block: Block, outcome: int, probabilities: Floats) -> Block:
        """The block with one outcome in every row, counted by its probability. Its score is that sum's gradient."""
        return replace(block, y=np.full(len(block), float(outcome)), weights=probabilities[outcome])

    def sides(self, block: Block) -> Floats:
        return np.ones(len(block))


class Softmax(Categorical):
    """A likelihood whose linear predictors are the utilities of outcomes that compete within sets."""

    @abstractmethod
    def within_sets(self, operation: np.ufunc, block: Block, values: Floats) -> Floats:
        """Reduce values within each set, in a shape that broadcasts against them."""

    @abstractmethod
    def observed(self, block: Block) -> Floats:
        """How often each outcome occurred."""

    def utilities(self, block: Block, vectors: Floats) -> Floats:
        return self.predictors(block, vectors)

    def open_outcomes(self, block: Block) -> Bools | None:
        """Those that keep a probability in the limit; None for all."""
        if self.recession is None:
            return None
        effects = self.utilities(block, self.recession.vectors)
        is_open = np.ones(effects.shape[1:], dtype=bool)
        for effect, tolerance in zip(effects, self.recession.tolerances, strict=True):
            is_open &= effect >= self.within_sets(np.maximum, block, np.where(is_open, effect, -np.inf)) - tolerance
        return is_open

    def shares(self, block: Block, coefficients: Floats) -> tuple[Floats, Floats]:
        """The probabilities, and their logarithms."""
        logs = self.utilities(block, coefficients) + block.offset
        if (is_open := self.open_outcomes(block)) is not None:
            logs[~is_open] = -np.inf
        logs -= self.within_sets(np.maximum, block, logs)
        shares = np.exp(logs)
        totals = self.within_sets(np.add, block, shares)
        return shares / totals, logs - np.log(totals)

    def probabilities(self, block: Block, coefficients: Floats) -> Floats:
        return self.shares(block, coefficients)[0]

    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        return self._derivatives(block, *self.shares(block, coefficients))

    def _derivatives(self, block: Block, shares: Floats, logs: Floats) -> RowDerivatives:
        observed, expected = self.observed(block), block.total_weights * shares

        def hessian_times(moves: Floats) -> Floats:
            return expected * (moves - self.within_sets(np.add, block, shares * moves))

        return RowDerivatives(deviance_of(observed, logs), observed - expected, hessian_times)

    def sides(self, block: Block) -> Floats:
        """A margin between two outcomes that both occurred has none."""
        return (self.observed(block) <= 0).astype(float)

    def is_moved(self, block: Block, directions: Directions) -> Bools:
        moved = np.abs(directions.first_signs(self.utilities(block, directions.vectors)))
        return np.asarray(self.within_sets(np.add, block, moved)[0] > 0)


def deviance_of(observed: Floats, logs: Floats) -> float:
    """−2 Σ count × log probability, to which outcomes that did not occur add nothing."""
    return -2 * float(np.vdot(observed, np.maximum(logs, _LOG_ZERO)))
