"""The likelihood of a cumulative link model: P(y ≤ k) = F(θₖ − xβ).

A row with the outcome k has two linear predictors, a = θₖ − xβ and b = θₖ₋₁ − xβ, and the probability p = F(a) − F(b).
The gradient of log p in these is g = (f(a), −f(b)) / p, and minus its Hessian is gg' − diag(g f′/f).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, finite_or_zero
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, MemoryRows, Rows, merge_all
from glmlite.engine.split import unit_vectors
from glmlite.families.distribution_links import DistributionLink
from glmlite.solve.likelihood.base import Groups, RowDerivatives, grouped_crossprod, sums_by_code
from glmlite.solve.likelihood.categorical import Categorical
from glmlite.solve.likelihood.placement import NO_COEFFICIENT
from glmlite.solve.solution import Directions
from glmlite.solve.spectra import diagonal_norms
from glmlite.solve.starts import SAMPLE_SIZES, fits_to_a_few, orthonormal, sample_of

_OUTWARD = np.array([[1.0], [-1.0]])
# Each costs one evaluation on a sample of the rows, and only the best few descend.
_STARTS = 100


@dataclass(frozen=True, eq=False)
class Ordinal(Categorical):
    """β and then the cut-points θ. The predictors are θ − xβ at the upper and at the lower end of a row's outcome.

    The design has an intercept, which has no coefficient: the cut-points take its place.
    """

    design: Layout
    outcomes: int
    link: DistributionLink

    @property
    def slopes(self) -> int:
        return self.design.width - 1

    @cached_property
    def layout(self) -> Layout:
        cuts = self.outcomes - 1
        centre = np.r_[self.design.centre[1:], np.zeros(cuts)]
        return Layout.of_coefficients(centre, self.slopes + np.arange(cuts), np.tile(-centre, (cuts, 1)))

    @cached_property
    def unit(self) -> float:
        return float(np.diff(self.link.link(np.array([0.25, 0.75])))[0] / 2)

    def start(self, rows: Rows[Block]) -> Floats:
        def sums(block: Block) -> tuple[Any, float]:
            return np.bincount(_codes(block), block.total_weights, self.outcomes), (
                block.total_weights * block.offset
            ).sum()

        totals, offset = rows.reduce(sums)
        cuts = self.link.link(totals.cumsum()[:-1] / totals.sum()) + offset / totals.sum()
        return np.concatenate([np.zeros(self.slopes), cuts])

    @property
    def is_concave(self) -> bool:
        return self.link.is_log_concave

    def other_starts(self, rows: Rows[Block]) -> tuple[Rows[Block], Floats]:
        """Fits of the outcomes' typical errors to a few rows each, made more or less steep."""
        blocks = sample_of(rows, rows.reduce(len), SAMPLE_SIZES[0])
        y, total_weights = (
            np.concatenate(columns) for columns in zip(*((_codes(b), b.total_weights) for b in blocks), strict=True)
        )
        # A sample may lack an outcome, whose cut-points must still differ.
        totals = np.bincount(y, total_weights, self.outcomes) + total_weights.min()
        shares = totals.cumsum() / totals.sum()
        cuts, typical = self.link.link(shares[:-1]), self.link.link(shares - totals / totals.sum() / 2)
        rng = np.random.default_rng(0)
        # A few rows cannot fit the levels of a large factor, which start with no effect.
        gram = merge_all(block.design.own_gram(block.total_weights) for block in blocks)
        axes, moves = orthonormal(
            unit_vectors(gram.rest, len(gram.view)) / diagonal_norms(gram.square)[:, None], blocks
        )
        fits = fits_to_a_few(moves, y.astype(float), np.tile(typical[y], (_STARTS, 1)), rng) @ axes
        steepness = 10 ** rng.random((_STARTS, 1))
        return MemoryRows(blocks), steepness * np.hstack([fits[:, 1:], cuts - fits[:, :1]])

    def start_holding(self, start: Floats, held: Ints, values: Floats) -> Floats:
        """The cut-points move together, to stay in order."""
        moved = start.copy()
        moved[self.slopes :] += (values - start[held])[held >= self.slopes].sum()
        return super().start_holding(moved, held, values)

    def index(self, block: Block, vectors: Floats) -> Floats:
        """The centred xβ."""
        return block.design.times(np.insert(vectors[..., : self.slopes], 0, 0.0, axis=-1))

    def _all_predictors(self, block: Block, vectors: Floats) -> Floats:
        """θ − xβ at every cut-point."""
        return vectors[..., self.slopes :, None] - self.index(block, vectors)[..., None, :]

    def _ends(self, block: Block) -> tuple[Ints, Bools]:
        """The cut-points above and below each row's outcome, and whether they exist."""
        ends = _codes(block) - np.array([[0], [1]])
        return ends.clip(0, self.outcomes - 2), (ends >= 0) & (ends < self.outcomes - 1)

    def predictors(self, block: Block, vectors: Floats) -> Floats:
        ends, exists = self._ends(block)
        cuts = vectors.take(self.slopes + ends, axis=-1)
        return np.asarray((cuts - self.index(block, vectors)[..., None, :]) * exists)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        return np.asarray(self.predictors(block, vectors) * _OUTWARD)

    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        upper, lower = (sums_by_code(own, _codes(block), self.outcomes, groups) for own in gradient)
        return np.hstack(
            [-grouped_crossprod(block.design, gradient.sum(axis=0), groups)[:, 1:], upper[:, :-1] + lower[:, 1:]]
        )

    def _tails(self, ends: Floats) -> tuple[Floats, Floats, Floats]:
        """The logs of the distribution, survival and density functions, at ends that may be infinite."""
        is_infinite = np.isinf(ends)
        below, above, density = self.link.log_probability(np.where(is_infinite, 0.0, ends))
        below = np.where(is_infinite, np.where(ends > 0, 0.0, -np.inf), below)
        above = np.where(is_infinite, np.where(ends > 0, -np.inf, 0.0), above)
        return below, above, np.where(is_infinite, -np.inf, density)

    def _in_the_limit(self, block: Block, coefficients: Floats, *, every: bool) -> Floats:
        predictors = self._all_predictors if every else self.predictors
        ends = predictors(block, coefficients) - block.offset
        if self.recession is None:
            return ends
        signs = self.recession.first_signs(predictors(block, self.recession.vectors))
        return np.where(signs == 0, ends, signs * np.inf)

    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        _, exists = self._ends(block)
        ends = np.where(exists, self._in_the_limit(block, coefficients, every=False), _OUTWARD * np.inf)
        below, above, density = self._tails(ends)
        logs = _log_between(below[0], above[0], below[1], above[1])
        logs[block.absent] = 0.0
        density[:, block.absent] = -np.inf
        slopes = _OUTWARD * np.exp(density - logs)
        own = block.total_weights * slopes * (slopes - finite_or_zero(self.link.log_slope_derivative(ends)))
        shared = block.total_weights * slopes[0] * slopes[1]

        def hessian_times(moves: Floats) -> Floats:
            return np.asarray(own * moves + shared * moves[..., ::-1, :])

        def information() -> Gram:
            return self._information(block, own, shared)

        return RowDerivatives(
            -2 * float((block.total_weights * logs).sum()), block.total_weights * slopes, hessian_times, information
        )

    def places(self) -> list[Ints]:
        """Those of xβ, and then each cut-point as the coefficient of the ones."""
        places = np.full((self.outcomes, self.design.width), NO_COEFFICIENT)
        places[0, 1:], places[1:, 0] = np.split(np.arange(self.layout.width), [self.slopes])
        return list(places)

    def _information(self, block: Block, own: Floats, shared: Floats) -> Gram:
        codes = _codes(block)
        design = block.design
        upper, lower = (design.crossprod_by(end + shared, codes, self.outcomes) for end in own)
        crossed = upper[:-1] + lower[1:]
        between = np.bincount(codes, shared, self.outcomes)
        neighbours = np.diag(between[1:-1], 1)
        cuts = np.diag(crossed[:, 0] - between[:-1] - between[1:]) + neighbours + neighbours.T
        slopes = design.own_gram(own.sum(axis=0) + 2 * shared, signed=True)
        gram = self.placement(design).joined({(0, 0): slopes} | {(0, 1 + at): -row for at, row in enumerate(crossed)})
        gram.square[-len(cuts) :, -len(cuts) :] = cuts
        return gram

    def distribution(self, block: Block, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each outcome's probability, and the density at each cut-point."""
        ends = self._in_the_limit(block, coefficients, every=True)
        edge = np.full((1, len(block)), np.inf)
        below, above, density = self._tails(np.vstack([-edge, np.maximum.accumulate(ends), edge]))
        logs = _log_between(below[1:], above[1:], below[:-1], above[:-1])
        return np.nan_to_num(np.exp(logs)), np.exp(density[1:-1])

    def probabilities(self, block: Block, coefficients: Floats) -> Floats:
        return self.distribution(block, coefficients)[0]

    def expected(self, block: Block, coefficients: Floats) -> Iterator[Block]:
        probabilities = self.probabilities(block, coefficients)
        return (self.supposing(block, outcome, probabilities) for outcome in range(self.outcomes))

    def is_moved(self, block: Block, directions: Directions) -> Bools:
        return np.asarray(directions.first_signs(self._all_predictors(block, directions.vectors)).any(axis=0))


def _codes(block: Block) -> Ints:
    return block.y.astype(np.intp)


def _log_between(below_upper: Floats, above_upper: Floats, below_lower: Floats, above_lower: Floats) -> Floats:
    """The log of the probability between two ends, from the logs of whichever tails are the smaller."""
    is_high = above_lower < below_upper
    larger = np.where(is_high, above_lower, below_upper)
    smaller = np.where(is_high, above_upper, below_lower)
    return np.asarray(larger + np.log(-np.expm1(smaller - larger)))
