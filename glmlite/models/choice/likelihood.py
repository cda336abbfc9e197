"""Conditional and nested logit, on a row for each alternative that a chooser had.

With the utilities V = xβ, the conditional logit has P(j) = exp(Vⱼ) / Σᵢ exp(Vᵢ). In the nested logit, an alternative j
of the nest m has

    P(j | m) = exp(Vⱼ / λₘ − Iₘ),    Iₘ = log Σᵢ exp(Vᵢ / λₘ) over the nest,    P(m) ∝ exp(λₘ Iₘ),

where I is the nest's inclusive value. λ = 1 gives the conditional logit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlite.arrays import TINY, Bools, Floats, Ints
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.engine.runs import Runs
from glmlite.solve.likelihood.base import Groups, RowDerivatives, grouped_crossprod, sums_by_code
from glmlite.solve.likelihood.categorical import Softmax, deviance_of

# The likelihood cannot be climbed through λ = 0, so there are starts on both sides of it.
_OTHER_SCALES = (0.15, 4.0, -0.3, -3.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceBlock(Block):
    """Whole choice sets, with each nest's rows together. y is 1 for the alternative chosen."""

    alternatives: Ints
    sets: Runs
    nests: Runs


def choices(block: Block) -> ChoiceBlock:
    """A block of a choice model, as what it is."""
    assert isinstance(block, ChoiceBlock)
    return block


@dataclass(frozen=True, eq=False)
class Conditional(Softmax):
    """A row's one linear predictor is its utility less that of its set's first row, which cancels what they share."""

    width: int

    @cached_property
    def layout(self) -> Layout:
        return Layout.all_dense(np.zeros(self.width + len(self.auxiliary)), intercept=False)

    def start(self, rows: Rows[Block]) -> Floats:
        return np.asarray(np.r_[np.zeros(self.width), np.ones(len(self.auxiliary))])

    def within_sets(self, operation: np.ufunc, block: Block, values: Floats) -> Floats:
        return choices(block).sets.each(operation, values)

    def observed(self, block: Block) -> Floats:
        return (block.total_weights * block.y)[None]

    def utilities(self, block: Block, vectors: Floats) -> Floats:
        utilities = block.design.times(vectors[..., : self.width])
        return (utilities - choices(block).sets.first(utilities))[..., None, :]

    def predictors(self, block: Block, vectors: Floats) -> Floats:
        return self.utilities(block, vectors)

    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        # A set's gradients sum to zero, so its first row's share drops out.
        return grouped_crossprod(block.design, gradient[0], groups)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        utilities = self.utilities(block, vectors)
        return choices(block).sets.total(utilities * block.y) - utilities

    def supposing(self, block: Block, outcome: int, probabilities: Floats) -> Block:
        y = (choices(block).alternatives == outcome).astype(float)
        return replace(block, y=y, weights=choices(block).sets.total(y * probabilities[0]))

    def separated(self, block: Block) -> Bools:
        return choices(block).sets.total(super().separated(block).astype(float)) > 0

    def observations(self, block: Block) -> Floats:
        return block.total_weights * block.y

    def units(self, block: Block) -> tuple[Ints, Floats]:
        sets = choices(block).sets
        return sets.owners, block.freq_weights[sets.starts]

    def parts(self, block: Block) -> Iterator[Block]:
        """These blocks are cut short enough when they are made."""
        yield block


@dataclass(frozen=True, eq=False)
class Nested(Conditional):
    """Utilities are divided by their nest's λ. These follow the other coefficients, as a second predictor."""

    scale_of: Ints
    """For each alternative, which λ is its nest's; one past the last for a nest of one, whose λ is 1."""
    scales: int

    @property
    def auxiliary(self) -> Ints:
        return self.width + np.arange(self.scales)

    @property
    def is_concave(self) -> bool:
        return False

    def other_starts(self, rows: Rows[Block]) -> tuple[Rows[Block], Floats]:
        """No effects, with all the λs at another value, or one of them."""
        patterns = np.unique(np.vstack([np.ones(self.scales), np.eye(self.scales)]), axis=0)
        scales = np.vstack([np.where(patterns, value, 1.0) for value in _OTHER_SCALES])
        return rows, np.hstack([np.zeros((len(scales), self.width)), scales])

    def _scales(self, block: Block, vectors: Floats, alone: float) -> Floats:
        scales = np.insert(vectors[..., self.width :], self.scales, alone, axis=-1)
        return scales.take(self.scale_of[choices(block).alternatives], axis=-1)[..., None, :]

    def predictors(self, block: Block, vectors: Floats) -> Floats:
        return np.concatenate([self.utilities(block, vectors), self._scales(block, vectors, 0.0)], axis=-2)

    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        scales = sums_by_code(gradient[1], self.scale_of[choices(block).alternatives], self.scales + 1, groups)
        return np.hstack([super().crossprod(block, gradient, groups), scales[:, :-1]])

    def _levels(self, block: Block, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """λ, the log of each row's probability within its nest, and that of its nest's."""
        sets, nests = choices(block).sets, choices(block).nests
        scale = self._scales(block, coefficients, 1.0)
        within = (self.utilities(block, coefficients) + block.offset) / scale
        if (is_open := self.open_outcomes(block)) is not None:
            within[~is_open] = -np.inf
        inclusive = _log_sum_exp(nests, within)
        is_shut = np.isneginf(inclusive)
        within = np.where(is_shut, -np.inf, within - inclusive)
        of_nest = np.where(is_shut, -np.inf, scale * inclusive)
        return scale, within, of_nest - _log_sum_exp(sets, within + of_nest)

    def shares(self, block: Block, coefficients: Floats) -> tuple[Floats, Floats]:
        _, within, of_nest = self._levels(block, coefficients)
        return np.exp(within + of_nest), within + of_nest

    def expected(self, block: Block, coefficients: Floats) -> Iterator[Block]:
        probabilities = self.probabilities(block, coefficients)
        return (self.supposing(block, outcome, probabilities) for outcome in range(len(self.scale_of)))

    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        sets, nests = choices(block).sets, choices(block).nests
        observed = self.observed(block)
        scale, log_within, log_of_nest = self._levels(block, coefficients)
        within, of_nest = np.exp(log_within), np.exp(log_of_nest)
        logs = np.where(np.isfinite(log_within), log_within, 0.0)
        entropy = -nests.total(within * logs)
        in_nest = nests.total(observed)
        advantage = logs + entropy
        inner_gap = observed - in_nest * within
        outer_gap = in_nest - block.total_weights * of_nest
        gradient = [inner_gap / scale + within * outer_gap, within * entropy * outer_gap - observed * advantage / scale]

        def hessian_times(moves: Floats) -> Floats:
            """Each d_ is the derivative of one of the quantities above, along the moves."""
            d_utility, d_scale = moves[..., :1, :], moves[..., 1:, :]
            mean = nests.total(within * d_utility)
            d_logs = (d_utility - mean - advantage * d_scale) / scale
            d_within = within * d_logs
            d_worth = mean + entropy * d_scale
            d_entropy = -nests.total(d_within * advantage)
            d_outer_gap = -block.total_weights * of_nest * (d_worth - sets.total(within * of_nest * d_worth))
            d_outer = d_within * outer_gap + within * d_outer_gap
            by_utility = (in_nest * d_within + inner_gap * d_scale / scale) / scale - d_outer
            by_scale = observed * (d_logs + d_entropy - advantage * d_scale / scale) / scale
            by_scale -= entropy * d_outer + within * d_entropy * outer_gap
            return np.concatenate([by_utility, by_scale], axis=-2)

        return RowDerivatives(deviance_of(observed, log_within + log_of_nest), np.vstack(gradient), hessian_times)


def _log_sum_exp(runs: Runs, logs: Floats) -> Floats:
    greatest = np.maximum(runs.each(np.maximum, logs), -1 / TINY)
    return np.asarray(greatest + np.log(runs.total(np.exp(logs - greatest))))
