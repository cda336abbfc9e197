"""The exact conditional likelihood of matched sets.

Each set has an intercept of its own, which its number of events k is sufficient for. Given k, the observed events have
the probability exp(Σ η over them), divided by the sum of that over all choices of k rows. With respect to η, the
gradient is y less each row's probability, and the information is the covariance of the rows' being events.

A direction separates if it puts no event below a non-event of the same set, so the margins are those of such pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block
from glmlite.engine.runs import Runs
from glmlite.models.conditional.recursion import Recursion, around_threshold
from glmlite.solve.likelihood.base import Groups, Likelihood, RowDerivatives, grouped_crossprod


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedBlock(Block):
    """Whole sets, with the same count of their rarer outcome. It is that outcome's rows that are `counted`."""

    sets: Runs
    events: Ints
    """How many each set has."""
    rows: Ints
    """Each row's position among those that were arranged."""

    @property
    def counted(self) -> int:
        """How many each set has, which is zero if it has no information."""
        return int(min(self.events[0], self.sets.sizes[0] - self.events[0]))

    @cached_property
    def signs(self) -> Floats:
        """−1 in the rows of sets whose non-events are counted."""
        return np.where(self.counted < self.events, -1.0, 1.0)[self.sets.owners]

    @property
    def is_counted(self) -> Bools:
        return np.asarray((self.y > 0) == (self.signs > 0))

    def rivals(self) -> Ints:
        """For each row that is not counted, those of its set that are. Any other row has only itself."""
        own = np.arange(len(self))
        if not self.counted:
            return own[None]
        by_set = np.flatnonzero(self.is_counted).reshape(-1, self.counted)
        return np.where(self.is_counted, own, by_set.T[:, self.sets.owners])


def matched(block: Block) -> MatchedBlock:
    """A block of this likelihood, as what it is."""
    assert isinstance(block, MatchedBlock)
    return block


@dataclass(frozen=True, eq=False)
class Matched(Likelihood):
    """A row's linear predictor is its η less that of its set's first row. A frequency weight repeats a whole set."""

    width: int

    @cached_property
    def layout(self) -> Layout:
        return Layout.all_dense(np.zeros(self.width), intercept=False)

    def predictors(self, block: Block, vectors: Floats) -> Floats:
        eta = block.design.times(vectors)
        return (eta - matched(block).sets.first(eta))[..., None, :]

    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        return grouped_crossprod(block.design, gradient[0], groups)

    def _settled(self, block: MatchedBlock) -> Floats:
        """+∞ for the rows that are counted for certain in the limit, −∞ for those that cannot be, and else 0."""
        settled = np.zeros(len(block))
        if self.recession is None or not block.counted:
            return settled
        effects = block.signs * self.predictors(block, self.recession.vectors)[:, 0]
        for effect, tolerance in zip(effects, self.recession.tolerances, strict=True):
            ranked = effect + settled
            first_out, last_in = around_threshold(ranked, block.sets, block.counted)[:, block.sets.owners]
            settled = np.select(
                [ranked > first_out + tolerance, ranked < last_in - tolerance], [np.inf, -np.inf], settled
            )
        return settled

    def _recursion(self, block: MatchedBlock, coefficients: Floats) -> Recursion:
        eta = block.signs * (self.predictors(block, coefficients)[0] + block.offset)
        return Recursion.of(eta + self._settled(block), block.sets, block.counted)

    def probabilities(self, block: Block, coefficients: Floats) -> Floats:
        """That each row is an event, given how many its set has."""
        own = matched(block)
        counted = self._recursion(own, coefficients).probabilities if own.counted else 0.0
        return np.where(own.signs > 0, counted, 1 - counted)

    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        own, weights = matched(block), block.freq_weights
        if not own.counted:
            return RowDerivatives(0.0, np.zeros((1, len(own))), np.zeros_like)
        recursion = self._recursion(own, coefficients)
        deviance = -2 * weights[own.sets.starts] @ recursion.log_probability(own.is_counted)

        def hessian_times(moves: Floats) -> Floats:
            # Counting the non-events changes the signs of both a move and its effect.
            return (weights * recursion.covariances(moves[:, 0]))[:, None]

        gradient = weights * own.signs * (own.is_counted - recursion.probabilities)
        return RowDerivatives(float(deviance), gradient[None], hessian_times)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        eta = matched(block).signs * self.predictors(block, vectors)
        return np.asarray(eta[..., 0, :].take(matched(block).rivals(), axis=-1) - eta)

    def sides(self, block: Block) -> Floats:
        return np.ones(len(block))

    def informing(self, block: Block) -> Bools:
        return np.asarray(super().informing(block) & (matched(block).rivals() != np.arange(len(block))))

    def separated(self, block: Block) -> Bools:
        return np.isinf(self._settled(matched(block)))

    def units(self, block: Block) -> tuple[Ints, Floats]:
        sets = matched(block).sets
        return sets.owners, block.freq_weights[sets.starts]

    def parts(self, block: Block) -> Iterator[Block]:
        """These blocks are cut short enough when they are made."""
        yield block
