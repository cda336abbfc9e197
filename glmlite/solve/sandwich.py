"""Covariances that trust the mean but not the variance, or not the independence, of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats, Ints
from glmlite.engine.gram import GramSums
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError
from glmlite.solve.bread import Bread, Meat
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.driver import Fit, LastSolve

COVARIANCE_TYPES = ("HC0", "HC1", "HC2", "HC3")

# A residual is known to this share of the numbers of which it is the difference.
_RESIDUAL_ROUNDING = 32 * EPS
# A score that a Newton step would remove whole must be found short of what it removes, although neither is exact.
STEP_ALLOWANCE = 1.05

GroupScores = Callable[[Block, Ints, int], Floats]
"""Given a block, a group for each row and the number of groups, each group's sum of scores."""


class _RowSums(NamedTuple):
    meat: GramSums
    total: Floats
    lone: GramSums | None
    """X'WX of the rows of leverage 1, whose inflated residual is 0 / 0."""
    squares: float
    weight: float
    """These two sums, over the other rows, give the size of a typical residual."""


def robust_covariance(fit: Fit, cov_type: str, ways: int, observations: float) -> tuple[Covariance, list[int]]:
    """A GLM's covariance as `vcovHC` gives it, or `vcovCL` for so many `ways`, and the numbers of clusters."""
    bread = Bread(fit.state.inverse)
    covariance, counts = _clustered(fit, bread, ways) if ways else (_by_row(fit, bread, cov_type), [])
    return covariance.scaled(small_sample_factor(cov_type, ways, observations, fit.solution.rank)), counts


def _clustered(fit: Fit, bread: Bread, ways: int) -> tuple[Covariance, list[int]]:
    rows, layout, last_solve = fit.problem.rows, fit.problem.layout, fit.last_solve

    def scores(block: Block, groups: Ints, count: int) -> Floats:
        weights, residuals = last_solve(block)
        return block.design.crossprod_by(weights * residuals, groups, count)

    def noise_of(step: Floats) -> Floats:
        def removed(block: Block, groups: Ints, count: int) -> Floats:
            return block.design.crossprod_by(last_solve(block)[0] * block.design.times(step), groups, count)

        def rounding(block: Block) -> GramSums:
            weights, residuals = last_solve(block)
            errors = _residual_rounding(last_solve, block) + bread.cancellation * np.abs(residuals)
            return bread.row_sums(block.design, np.square(weights * errors))

        left = cluster_meat(rows, bread, removed, ways)[0].unsigned
        return STEP_ALLOWANCE**2 * left + bread.assembled(layout, rows.reduce(rounding))

    meat, counts = cluster_meat(rows, bread, scores, ways)
    return bread.sandwich(meat, noise_of), counts


def _by_row(fit: Fit, bread: Bread, cov_type: str) -> Covariance:
    rows, layout, last_solve = fit.problem.rows, fit.problem.layout, fit.last_solve
    unscaled, rounding = bread.inverse.covariance(), bread.inverse.leverage_rounding()

    def multipliers(block: Block, weights: Floats) -> Floats:
        """What each row's squared score counts for; zero for a row of leverage 1."""
        repeats = np.where(block.freq_weights > 0, block.freq_weights, 1.0)
        if cov_type in ("HC0", "HC1"):
            return 1 / repeats
        room = 1 - weights / repeats * unscaled.of_rows(block.design)
        return np.where(room > rounding, 1 / repeats / room ** (1 if cov_type == "HC2" else 2), 0.0)

    def sums_of(block: Block) -> _RowSums:
        weights, residuals = last_solve(block)
        scores, each = weights * residuals, multipliers(block, weights)
        squares = np.square(scores) * each
        lone = None
        if not each.all():
            lone, weights = bread.row_sums(block.design, weights * (each == 0)), weights * (each > 0)
        meat = bread.row_sums(block.design, squares)
        return _RowSums(meat, block.design.crossprod(scores), lone, squares.sum(), weights.sum())

    def noise_of(step: Floats) -> Floats:
        def squares(block: Block) -> GramSums:
            weights = last_solve(block)[0]
            errors = STEP_ALLOWANCE * np.abs(block.design.times(step)) + _residual_rounding(last_solve, block)
            return bread.row_sums(block.design, np.square(weights * errors) * multipliers(block, weights))

        return bread.assembled(layout, rows.reduce(squares))

    sums = rows.reduce(sums_of)
    meat = Meat(bread.assembled(layout, sums.meat), 0.0, sums.total, fit.problem.totals.stored)
    covariance = bread.sandwich(meat, noise_of)
    if not sums.lone:
        return covariance
    typical = sums.squares / sums.weight if sums.squares else 1.0
    return covariance.with_unknown(bread.around(bread.assembled(layout, sums.lone)).scaled(typical))


def _residual_rounding(last_solve: LastSolve, block: Block) -> Floats:
    """How far rounding may move each working residual, through the terms of η and through the mean."""
    design, coefficients = block.design, last_solve.coefficients
    eta = block.predictor(coefficients)
    mean, slope = last_solve.family.link.mean(eta)
    terms = np.abs(coefficients[design.layout.dense]) @ np.abs(design.dense) + np.abs(block.offset) + np.abs(eta)
    return np.asarray(_RESIDUAL_ROUNDING * (terms + np.nan_to_num(np.abs(mean / slope), posinf=0.0)))


def small_sample_factor(cov_type: str, ways: int, observations: float, rank: int) -> float:
    """What HC1 multiplies the covariance by; 1 for the other types."""
    if cov_type != "HC1":
        return 1.0
    return (observations - 1 if ways else observations) / (observations - rank) if observations > rank else np.nan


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


def cluster_meat(rows: Rows[Block], bread: Bread, scores: GroupScores, ways: int) -> tuple[Meat, list[int]]:
    """The meat for clusters in any number of ways, by inclusion and exclusion, and each way's count."""
    parts: list[Any] = [0.0, 0.0]
    counts = []
    for size in range(1, ways + 1):
        for chosen in combinations(range(ways), size):
            ids, sums = rows.reduce(partial(_sums_by_cluster, scores, chosen)).totals()
            if len(ids) < 2:
                raise DataError("cluster has one group only. Clustered standard errors need many.")
            parts[size % 2] += len(ids) / (len(ids) - 1) * bread.square(sums)
            counts.append(len(ids))
    subtracted, added = parts
    return Meat(added - subtracted, subtracted, sums.sum(axis=0), max(counts)), counts[:ways]


def _sums_by_cluster(scores: GroupScores, ways: Sequence[int], block: Block) -> _ByCluster:
    # Ids are 64-bit hashes, and so is that of a cell of several ways.
    joint = block.clusters[ways[0]]
    for way in ways[1:]:
        joint = joint * np.uint64(0x9E3779B97F4A7C15) + block.clusters[way]
    ids, groups = np.unique(joint, return_inverse=True)
    has_weight = np.bincount(groups, block.weights, len(ids)) > 0
    return _ByCluster([(ids[has_weight], scores(block, groups, len(ids))[has_weight])])
