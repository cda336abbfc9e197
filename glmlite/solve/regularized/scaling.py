"""Each column's weighted standard deviation, in all the rows and outside each fold.

As in glmnet, the divisor is the sum of the weights, and the deviations are from the mean even without an intercept.
"""

import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.design import Design
from glmlite.engine.rows import Block
from glmlite.solve.glm.problem import Problem

# A variance below this share of the mean square is its rounding, and so is a spread below this share of the mean.
_NO_VARIANCE, _NO_SPREAD = 1e-13, 1e-15
# A constant within this share of what was subtracted from it is zero.
_ZERO = 1e-9
# Twins are found by their products with so many random vectors, in which other columns all but never agree.
_PROBES = 3


class Spread(NamedTuple):
    """Of one fit's rows."""

    observations: float
    weight: float
    deviations: Floats
    """Zero for a constant column."""
    is_zero: Bools
    """Which columns are zero in every row."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """Sums of the stored columns, less a `centre`, within each fold. Without folds, all the rows are one."""

    centre: Floats
    origin: Floats
    """The value in the user's column that is zero here."""
    observations: Floats
    weights: Floats
    sums: Floats
    squares: Floats
    probes: Floats
    """The products with random vectors that have the weights in them, and the sum of each vector in the last column."""

    @classmethod
    def of(cls, problem: Problem, folds: int) -> "Scaling":
        layout = problem.layout
        centre = np.zeros(layout.width)
        if not layout.intercept:
            # Only with an intercept are the dense columns stored near their means.
            sums = problem.rows.reduce(lambda block: np.dot(block.design.dense, block.total_weights))
            centre[layout.dense] = sums / problem.totals.weight

        def of_block(block: Block) -> tuple[Floats, ...]:
            design = block.design
            if centre.any():
                design = replace(design, dense=design.dense - centre[layout.dense, None])
            ends = block.clusters[0].searchsorted(np.arange(folds + 1)) if folds else [0, len(block)]
            each = [_sums(design, block, slice(*ends[at : at + 2])) for at in range(max(folds, 1))]
            random = _generator(design).random((_PROBES, len(block))) - 0.5
            random *= np.sqrt(block.total_weights)
            return *map(np.array, zip(*each, strict=True)), np.c_[design.crossprod(random), random.sum(axis=1)]

        return cls(centre, layout.centre + centre, *problem.rows.reduce(of_block))

    def outside(self, fold: int | None) -> Spread:
        kept = np.arange(len(self.weights)) != fold
        weight = float(self.weights[kept].sum())
        means, squares = kept @ self.sums / weight, kept @ self.squares / weight
        variances, sizes = squares - means**2, np.abs(self.origin + means)
        is_constant = variances <= np.maximum(_NO_VARIANCE * squares, np.square(_NO_SPREAD * sizes))
        is_zero = is_constant & (sizes <= _ZERO * np.abs(self.origin))
        deviations = np.sqrt(np.where(is_constant, 0.0, variances))
        return Spread(float(self.observations[kept].sum()), weight, deviations, is_zero)


def _sums(whole: Design, block: Block, rows: slice) -> tuple[float, float, Floats, Floats]:
    design, weights = whole.take(rows), block.total_weights[rows]
    observations = block.freq_weights[rows][weights > 0].sum()
    return observations, weights.sum(), design.crossprod(weights), design.squared().crossprod(weights)


def _generator(design: Design) -> np.random.Generator:
    """Blocks that differ must get other numbers, or two columns that swap their entries would pass for twins."""
    return np.random.default_rng(zlib.crc32(design.crossprod(np.sqrt(np.arange(len(design)) + 2.0)).tobytes()))
