"""What the multistart searches for a likelihood's highest peak share: their samples of rows, and their starts.

A likelihood with flat or heavy tails has a peak for each set of rows that it can treat as outliers. So each start fits
a few random rows and ignores the others, as the elemental subsets of robust regression do. The search is along axes
whose effects on η, `moves` (axes, rows), are orthonormal. Seeds are fixed, so the same data give the same fit.
"""

import math
from dataclasses import replace

import numpy as np

from glmlite.arrays import TINY, Floats
from glmlite.engine.rows import Block, Rows

SAME_PEAK = 1e-7
"""Deviances that agree to this share are taken for one peak's."""
TRIAL_TIGHTENING = 100
"""A start descends until its drop is this many times smaller, so that two ends at one peak do agree."""
SAMPLING_ERROR = 0.1
"""A part of the data may rank two peaks wrongly if their deviances are within this share."""
MOST_CLIMBS = 3
"""How many of the best ends are climbed on all the rows."""
SAMPLE_SIZES = (1000, 10_000)
"""The rows of a first search, and of a second where the first finds several peaks."""

# Enough to keep a fit to a few rows determined.
_IGNORED_WEIGHT = 1e-11
# An axis whose singular value is below this share of the largest is aliased in the sample, by R's tolerance for rank.
_ALIASED = 1e-11
# A sample has so many equal parts: one for each of four kinds of extreme row, and four drawn at random.
_PARTS, _DRAWN_PARTS = 8, 4


def sample_of(rows: Rows[Block], count: int, size: int) -> list[Block]:
    """All of `count` rows up to `size`. Otherwise the extreme ones, and some that stand for all the others."""
    share = size / max(count, 1)

    def of_block(block: Block) -> list[Block]:
        present = np.flatnonzero(block.total_weights > 0)
        if share >= 1 or len(present) < _PARTS:
            return [block.take(present)]
        few = math.ceil(share * len(present) / _PARTS)
        squares = np.square(block.design.dense)
        distances = 1 / (squares.sum(axis=1) + TINY) @ squares
        measures = (distances, block.y, -block.y, block.total_weights)
        extreme = np.unique([present[np.argpartition(-each[present], few)[:few]] for each in measures])
        others = np.delete(present, present.searchsorted(extreme))
        drawn = block.take(np.random.default_rng(0).choice(others, min(_DRAWN_PARTS * few, len(others)), replace=False))
        return [block.take(extreme), replace(drawn, freq_weights=drawn.freq_weights * len(others) / max(len(drawn), 1))]

    return rows.reduce(of_block)


def orthonormal(directions: Floats, blocks: list[Block]) -> tuple[Floats, Floats]:
    """Combinations of some directions whose effects on the blocks' rows are orthonormal, and these effects."""
    left, sizes, moves = np.linalg.svd(np.hstack([block.design.times(directions) for block in blocks]), False)
    seen = sizes > _ALIASED * sizes.max(initial=0.0)
    return (left[:, seen] / sizes[seen]).T @ directions, moves[seen]


def fits_to_a_few(moves: Floats, y: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
    """Least squares of each start's `targets` on `moves`, in random rows: starts × axes.

    Half the starts have just enough rows to fit, and half favour rows that are extreme in the design or in `y`.
    """
    count, (width, rows) = len(targets), moves.shape
    sizes = np.where(rng.random(count) < 0.5, width, width * (rows / width) ** rng.random(count)).astype(int)
    ranks = y.argsort().argsort()
    extremity = np.square(moves).sum(axis=0) + 1 / (1 + np.minimum(ranks, rows - 1 - ranks))
    keys = rng.exponential(size=(count, rows)) / np.where(np.arange(count)[:, None] % 2, extremity, 1.0)
    weights = np.where(keys <= np.sort(keys)[np.arange(count), sizes - 1, None], 1.0, _IGNORED_WEIGHT)
    fits = np.linalg.solve(weighted_squares(moves, weights), ((weights * targets) @ moves.T)[..., None])
    return np.asarray(fits[..., 0])


def weighted_squares(moves: Floats, weights: Floats) -> Floats:
    """X'WX for each row of `weights`."""
    return np.asarray((moves * weights[:, None, :]) @ moves.T)


def best_distinct(deviances: Floats, own: float, ceiling: float, tolerance: float) -> list[int]:
    """The starts worth a climb: those that ended below `ceiling`, and apart from each other and from `own`."""
    known, chosen = [own], []
    for start in np.argsort(deviances):
        if deviances[start] < ceiling and np.abs(deviances[start] - known).min() > tolerance:
            known.append(deviances[start])
            chosen.append(int(start))
    return chosen[:MOST_CLIMBS]
