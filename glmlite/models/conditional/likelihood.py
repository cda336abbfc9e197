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
    """Whole sets of about one size. Where most of a set's rows are events, its non-events are counted instead."""

    sets: Runs
    events: Ints
    """How many each set has."""
    rows: Ints
    """Each row's position among those that were arranged."""

    @cached_property
    def counted(self) -> Ints:
        """The number of each set's rarer outcome, which is zero if it has no information."""
        return np.asarray(np.minimum(self.events, self.sets.sizes - self.events))

    @cached_property
    def signs(self) -> Floats:
        """−1 in the rows of sets whose non-events are counted."""
        return np.where(self.counted < self.events, -1.0, 1.0)[self.sets.owners]

    @property
    def is_counted(self) -> Bools:
        return np.asarray((self.y > 0) == (self.signs > 0))

    @cached_property
    def _cells(self) -> tuple[Ints, Ints]:
        return self.sets.places, self.sets.owners

    def padded(self, values: Floats, filling: float) -> Floats:
        """Values along the last axis, as a set's rows × sets."""
        grid = np.full((*values.shape[:-1], self.sets.sizes.max(), len(self.events)), filling)
        grid[..., *self._cells] = values
        return grid

    def unpadded(self, grid: Floats) -> Floats:
        return np.asarray(grid[..., *self._cells])

    def rivals(self) -> Ints:
        """For each row that is not counted, those of its set that are. Any other place holds the row itself."""
        own, counted = np.arange(len(self)), np.flatnonzero(self.is_counted)
        by_set = np.full((max(self.counted.max(), 1), len(self.events)), -1)
        by_set[Runs.of(self.sets.owners[counted]).places, self.sets.owners[counted]] = counted
        rivals = by_set[:, self.sets.owners]
        return np.where((rivals < 0) | self.is_counted, own, rivals)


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
        """As a grid, +∞ for the rows that are counted for certain, −∞ for those that cannot be, and else 0."""
        settled = block.padded(np.where(block.counted > 0, 0.0, -np.inf)[block.sets.owners], -np.inf)
        if self.recession is None:
            return settled
        effects = block.padded(block.signs * self.predictors(block, self.recession.vectors)[:, 0], 0.0)
        for effect, tolerance in zip(effects + settled, self.recession.tolerances, strict=True):
            ranked = np.where(settled == 0, effect, settled)
            last_in, first_out = around_threshold(ranked, block.counted)
            settled = np.select(
                [ranked > first_out + tolerance, ranked < last_in - tolerance], [np.inf, -np.inf], settled
            )
        return settled

    def _recursion(self, block: MatchedBlock, coefficients: Floats) -> Recursion:
        eta = block.signs * (self.predictors(block, coefficients)[0] + block.offset)
        return Recursion.of(block.padded(eta, 0.0) + self._settled(block), block.counted)

    def probabilities(self, block: Block, coefficients: Floats) -> Floats:
        """That each row is an event, given how many its set has."""
        block = matched(block)
        counted = block.unpadded(self._recursion(block, coefficients).probabilities())
        return np.where(block.signs > 0, counted, 1 - counted)

    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        own = matched(block)
        recursion, is_counted = self._recursion(own, coefficients), own.is_counted.astype(float)
        probabilities, weights = recursion.probabilities(), own.freq_weights
        deviance = -2 * weights[own.sets.starts] @ recursion.log_probability(own.padded(is_counted, 0.0))

        def hessian_times(moves: Floats) -> Floats:
            # Counting the non-events changes the signs of both a move and its effect.
            covariances = recursion.covariances(probabilities, own.padded(moves[:, 0], 0.0))
            return (weights * own.unpadded(covariances))[:, None]

        gradient = weights * own.signs * (is_counted - own.unpadded(probabilities))
        return RowDerivatives(float(deviance), gradient[None], hessian_times)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        eta = matched(block).signs * self.predictors(block, vectors)
        return np.asarray(eta[..., 0, :].take(matched(block).rivals(), axis=-1) - eta)

    def sides(self, block: Block) -> Floats:
        return np.ones(len(block))

    def informing(self, block: Block) -> Bools:
        return np.asarray(super().informing(block) & (matched(block).rivals() != np.arange(len(block))))

    def separated(self, block: Block) -> Bools:
        own = matched(block)
        return np.asarray(np.isinf(own.unpadded(self._settled(own))) & (own.counted > 0)[own.sets.owners])

    def units(self, block: Block) -> tuple[Ints, Floats]:
        sets = matched(block).sets
        return sets.owners, block.freq_weights[sets.starts]

    def parts(self, block: Block) -> Iterator[Block]:
        """These blocks are cut short enough when they are made."""
        yield block
