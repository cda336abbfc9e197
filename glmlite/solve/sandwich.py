"""Covariances that trust the mean but not the variance, or not the independence, of the rows.

Each is I⁻¹ M I⁻¹. For G clusters with the summed scores s, the meat is M = G / (G − 1) Σ ss'. Several ways of
clustering combine by inclusion and exclusion: M = M₁ + M₂ − M₁₂ for two, with M₁₂ by the cells of both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block, Rows, merge
from glmlite.engine.split import SplitRows
from glmlite.errors import DataError
from glmlite.solve.bread import STEP_ALLOWANCE, Bread, Meat, Squares
from glmlite.solve.covariance import Covariance
from glmlite.solve.optimum import Optimum

# 2⁶⁴ over the golden ratio, which is odd and mixes the bits of one hash before another is added.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Two ways and their cells share a pass. More at once would hold too many sums.
_CROSSINGS_AT_ONCE = 3

GroupScores = Callable[[Block, Ints, int], SplitRows]
"""Given a block, a group for each row and the number of groups, each group's sum of scores."""
ScoresByWays = Callable[[Sequence[int]], GroupScores]
"""Those for the cells of some ways of clustering."""


def row_sandwich(optimum: Optimum, leverage_power: int) -> Covariance:
    """The sandwich of independent observations, as ``vcovHC`` gives it before any correction for n."""
    return optimum.scores.sandwich(optimum.rows, optimum.bread(), leverage_power)


def cluster_sandwich(
    optimum: Optimum, ways: int, corrected: ScoresByWays | None = None, *, is_adjusted: bool = True
) -> tuple[Covariance, list[int]]:
    """The sandwich of clusters in so many ways, as ``vcovCL`` gives it for HC0, and each way's number of clusters.

    `corrected` scores take the place of the optimum's. Unless it `is_adjusted`, the meat has no G / (G − 1).
    """
    rows, scores, bread = optimum.rows, optimum.scores, optimum.bread()

    def meat_of(sums: ScoresByWays) -> tuple[Meat, list[int]]:
        return _cluster_meat(rows, bread, sums, ways, is_adjusted=is_adjusted)

    def noise_of(step: Floats) -> Squares:
        left = meat_of(lambda _: partial(scores.removed_by, step))[0].unsigned
        return left.scaled(STEP_ALLOWANCE**2) + scores.rounding_meat(rows, bread)

    meat, counts = meat_of(corrected or (lambda _: scores.sums))
    if corrected:
        # The step that is left is that of the scores themselves.
        meat = meat._replace(total=meat_of(lambda _: scores.sums)[0].total)
    return bread.sandwich(meat, noise_of), counts


@dataclass(frozen=True, eq=False)
class ByCluster:
    """Sums of scores under their clusters' ids. Lists are added up only as they double, to stay linear."""

    parts: list[tuple[Any, SplitRows]]

    def __add__(self, other: "ByCluster") -> "ByCluster":
        joined = ByCluster(self.parts + other.parts)
        sizes = [len(ids) for ids, _ in joined.parts]
        return ByCluster([joined.totals()]) if sum(sizes) > 2 * max(sizes) else joined

    def totals(self) -> tuple[Any, SplitRows]:
        ids, groups = np.unique(np.concatenate([ids for ids, _ in self.parts]), return_inverse=True)
        return ids, SplitRows.stacked([sums for _, sums in self.parts]).summed(groups, len(ids))


def _cluster_meat(
    rows: Rows[Block], bread: Bread, scores: ScoresByWays, ways: int, *, is_adjusted: bool
) -> tuple[Meat, list[int]]:
    """The meat for clusters in any number of ways, by inclusion and exclusion, and each way's count."""
    parts: list[Any] = [None, None]
    counts = []
    crossings = [chosen for size in range(1, ways + 1) for chosen in combinations(range(ways), size)]
    for start in range(0, len(crossings), _CROSSINGS_AT_ONCE):
        some = {chosen: scores(chosen) for chosen in crossings[start : start + _CROSSINGS_AT_ONCE]}
        for chosen, found in zip(some, rows.reduce(partial(_by_clusters, some)), strict=True):
            ids, sums = found.totals()
            if len(ids) < 2:
                raise DataError("cluster has one group only. Clustered standard errors need many.")
            own = bread.square(sums).scaled(len(ids) / (len(ids) - 1) if is_adjusted else 1.0)
            parts[len(chosen) % 2] = merge(parts[len(chosen) % 2], own)
            counts.append(len(ids))
    subtracted, added = parts
    return Meat(added, subtracted, sums.crossprod(np.ones(len(sums))), max(counts)), counts[:ways]


def _by_cluster(scores: GroupScores, ways: Sequence[int], block: Block) -> ByCluster:
    """The sum of the scores in each cell of some ways that has any weight."""
    ids, groups = np.unique(cells_of(block, ways), return_inverse=True)
    weighted = np.flatnonzero(np.bincount(groups, block.weights, len(ids)))
    return ByCluster([(ids[weighted], scores(block, groups, len(ids)).take(weighted))])


def _by_clusters(scores: dict[tuple[int, ...], GroupScores], block: Block) -> tuple[ByCluster, ...]:
    return tuple(_by_cluster(own, ways, block) for ways, own in scores.items())


def cells_of(block: Block, ways: Sequence[int]) -> Any:
    """Each row's id in some ways together. Ids are 64-bit hashes, and so are these."""
    joint = block.clusters[ways[0]]
    for way in ways[1:]:
        joint = joint * _HASH_MULTIPLIER + block.clusters[way]
    return joint
