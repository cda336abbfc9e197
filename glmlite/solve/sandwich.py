"""Covariances that trust the mean but not the variance, or not the independence, of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.design.gram import Gram, GramSums
from glmlite.design.machine import require_memory
from glmlite.design.rows import Block, Rows
from glmlite.errors import DataError
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm import Fit

COVARIANCE_TYPES = ("HC0", "HC1", "HC2", "HC3")

_GroupScores = Callable[[Block, Ints, int], Floats]
"""Given a block, a group for each row and the number of groups, each group's sum of scores."""


class _RowSums(NamedTuple):
    meat: GramSums
    lone: GramSums | None
    """X'WX of the rows of leverage 1, whose inflated residual is 0 / 0."""
    squares: float
    weight: float
    """These two sums, over the other rows, give the size of a typical residual."""


def robust_covariance(fit: Fit, cov_type: str, ways: int, observations: float) -> tuple[Covariance, list[int]]:
    """A GLM's covariance as `vcovHC` gives it, or `vcovCL` for so many `ways`, and the numbers of clusters."""
    layout = fit.problem.layout
    last_solve = fit.last_solve
    require_memory(6 * layout.width**2, f"A robust covariance of {layout.width:,} coefficients", "Fit fewer levels.")
    bread, rounding = fit.state.inverse.covariance(), fit.state.inverse.leverage_rounding()

    def scores(block: Block, groups: Ints, count: int) -> Floats:
        weights, residuals = last_solve(block)
        return block.design.pull_by(weights * residuals, groups, count)

    def by_row(block: Block) -> _RowSums:
        weights, residuals = last_solve(block)
        repeats = np.where(block.counts > 0, block.counts, 1.0)
        squares = np.square(weights * residuals) / repeats
        lone = None
        if cov_type in ("HC2", "HC3"):
            room = 1 - weights / repeats * bread.of_rows(block.design)
            has_room = room > rounding
            squares = np.where(has_room, squares / room ** (1 if cov_type == "HC2" else 2), 0.0)
            if not has_room.all():
                lone, weights = block.design.gram(weights * ~has_room), weights * has_room
        return _RowSums(block.design.gram(squares), lone, squares.sum(), weights.sum())

    def sandwich(sums: GramSums) -> Covariance:
        return Covariance.sandwich(bread, Gram.assemble(layout, sums).to_array())

    counts: list[int] = []
    if ways:
        meat, counts = cluster_meat(fit.problem.rows, scores, ways)
        covariance = Covariance.sandwich(bread, meat)
    else:
        sums = fit.problem.rows.reduce(by_row)
        covariance = sandwich(sums.meat)
        if sums.lone:
            typical = sums.squares / sums.weight if sums.squares else 1.0
            covariance = covariance.with_unknown(sandwich(sums.lone).scaled(typical))
    return covariance.scaled(small_sample_factor(cov_type, ways, observations, fit.solution.rank)), counts


def small_sample_factor(cov_type: str, ways: int, observations: float, rank: int) -> float:
    """What HC1 multiplies the covariance by; 1 for the other types."""
    if cov_type != "HC1":
        return 1.0
    return float(np.divide(observations - 1 if ways else observations, observations - rank))


@dataclass(frozen=True, eq=False)
class _ByCluster:
    """Sums of scores under their clusters' ids. Lists are added up only as they double, to stay linear."""

    parts: list[tuple[Any, Floats]]

    def __add__(self, other: "_ByCluster") -> "_ByCluster":
        joined = _ByCluster(self.parts + other.parts)
        sizes = [len(ids) for ids, _ in joined.parts]
        return _ByCluster([joined.totals()]) if sum(sizes) > 2 * max(sizes) else joined

    def totals(self) -> tuple[Any, Floats]:
        ids, groups = np.unique(np.concatenate([ids for ids, _ in self.parts]), return_inverse=True)
        count = len(groups)
        members = scipy.sparse.csc_array((np.ones(count), groups, np.arange(count + 1)), (len(ids), count))
        return ids, members @ np.vstack([sums for _, sums in self.parts])


def cluster_meat(rows: Rows[Block], scores: _GroupScores, ways: int) -> tuple[Floats, list[int]]:
    """The meat for clusters in any number of ways, by inclusion and exclusion, and each way's count."""
    meats, counts = [], []
    for size in range(1, ways + 1):
        for chosen in combinations(range(ways), size):
            ids, sums = rows.reduce(partial(_sums_by_cluster, scores, chosen)).totals()
            if len(ids) < 2:
                raise DataError("cluster has one group only. Clustered standard errors need many.")
            meats.append((-1) ** (size + 1) * len(ids) / (len(ids) - 1) * (sums.T @ sums))
            counts.append(len(ids))
    return reduce(np.add, meats), counts[:ways]


def _sums_by_cluster(scores: _GroupScores, ways: Sequence[int], block: Block) -> _ByCluster:
    # Ids are 64-bit hashes, and so is that of a cell of several ways.
    joint = block.clusters[ways[0]]
    for way in ways[1:]:
        joint = joint * np.uint64(0x9E3779B97F4A7C15) + block.clusters[way]
    ids, groups = np.unique(joint, return_inverse=True)
    has_weight = np.bincount(groups, block.weights, len(ids)) > 0
    return _ByCluster([(ids[has_weight], scores(block, groups, len(ids))[has_weight])])
