"""The elastic net's objective, and its minima along a grid of penalties.

With the deviance D, the total weight W, and each column's standard deviation sⱼ, a fit minimises

    D / 2W + λ Σ vⱼ [α |sⱼ βⱼ| + (1 − α) (sⱼ βⱼ)² / 2c].

The factors vⱼ are zero for the unpenalised columns, and have a mean of 1. For least squares, c is the standard
deviation of the response, which makes a ridge's λ scale as a lasso's does; otherwise it is 1.

The grid and its early end are glmnet's. It starts at the least λ that keeps every penalised coefficient at zero. No λ
does so for a ridge, whose grid starts where that of α = 0.001 would, with the fit that has none of these columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.families import Family, Gaussian, Poisson
from glmlite.solve.regularized.descent import Descent
from glmlite.solve.regularized.passes import Fitting
from glmlite.solve.regularized.quadratic import NEVER, Strengths

_PENALTIES, _LEAST_L1_RATIO = 100, 1e-3
# The last penalty as a share of the first: with at least as many rows as columns, and with fewer.
_DEPTH_IF_TALL, _DEPTH_IF_WIDE = 1e-4, 1e-2
# From so many points on, a path ends once it explains this share of the null deviance, or gains less than that one.
_FEWEST, _MOST_EXPLAINED, _LEAST_GAIN = 5, 0.999, 1e-5
# The way to one penalty takes every so many points of the grid, where there is only one minimum to reach.
_STRIDE = 4
_BEYOND = 0.6 ** np.arange(1, 40)


@dataclass(frozen=True, eq=False)
class Path:
    """Fits at falling penalties."""

    penalties: Floats
    coefficients: Floats
    """Penalties × centred coefficients."""
    deviances: Floats
    converged: Bools

    @classmethod
    def of(cls, points: Sequence[tuple[float, Floats, float, bool]]) -> "Path":
        return cls(*map(np.array, zip(*points, strict=True)))

    def at(self, penalties: Floats) -> Floats:
        """The coefficients at other penalties: linear between the points, and constant beyond the ends."""
        positions = np.interp(-penalties, -self.penalties, np.arange(len(self.penalties)))
        before = positions.astype(np.intp)
        after, shares = np.minimum(before + 1, len(self.penalties) - 1), (positions - before)[:, None]
        return np.asarray((1 - shares) * self.coefficients[before] + shares * self.coefficients[after])


@dataclass(frozen=True, eq=False)
class Penalties:
    """The penalty of one fit, whose own rows give it its scales."""

    l1_ratio: float
    lasso: Floats
    """W vⱼ sⱼ."""
    ridge: Floats
    """W vⱼ sⱼ² / c."""
    is_left_out: Bools
    is_wide: bool

    def at(self, penalty: float) -> Strengths:
        if penalty == np.inf:
            return Strengths.holding(self.is_left_out | (self.lasso > 0))
        lasso = np.where(self.is_left_out, NEVER, np.minimum(penalty * self.l1_ratio * self.lasso, NEVER))
        return Strengths(lasso, np.minimum(penalty * (1 - self.l1_ratio) * self.ridge, NEVER))

    def grid(self, null_score: Floats) -> Floats:
        """It is empty if no penalised column has anything to explain."""
        is_open = (self.lasso > 0) & ~self.is_left_out
        first = np.max(np.abs(null_score[is_open]) / self.lasso[is_open], initial=0.0)
        shares = np.geomspace(1, _DEPTH_IF_WIDE if self.is_wide else _DEPTH_IF_TALL, _PENALTIES if first else 0)
        return np.asarray(first / max(self.l1_ratio, _LEAST_L1_RATIO) * shares)


def follow(descent: Descent, penalties: Penalties, family: Family, given: Floats | None) -> Fitting[Path]:
    """From the fit of the unpenalised columns, along glmnet's grid, or along a given one to its end."""
    converged = yield from descent.settle(penalties.at(np.inf), final=True)
    grid = penalties.grid(descent.score) if given is None else given
    points = [] if given is not None else [(grid.max(initial=0.0), descent.coefficients, descent.deviance, converged)]
    for penalty in grid[len(points) :]:
        converged = yield from descent.settle(penalties.at(penalty))
        points.append((penalty, descent.coefficients, descent.deviance, converged))
        explained = [1 - deviance / descent.null_deviance for _, _, deviance, _ in points[-_FEWEST:]]
        if given is None and len(points) >= _FEWEST and _has_levelled_off(explained, family):
            break
    return Path.of(points)


def _has_levelled_off(explained: Sequence[float], family: Family) -> bool:
    """From the shares of the null deviance that the last few points explain."""
    *_, before, last, now = explained
    if now > _MOST_EXPLAINED:
        return True
    # A ridge on a weak signal gains little at first, and glmnet ends such a path before it has begun.
    if now - last > last - before:
        return False
    if isinstance(family, Poisson):
        return now - explained[0] < 10 * _LEAST_GAIN * now
    return now - last < _LEAST_GAIN * (now if isinstance(family, Gaussian) else 1.0)


def approach(descent: Descent, penalties: Penalties, family: Family, penalty: float) -> Fitting[None]:
    """From the fit of the unpenalised columns towards one penalty, by way of the grid."""
    yield from descent.settle(penalties.at(np.inf), final=True)
    stride = _STRIDE if family.is_concave else 1
    grid = penalties.grid(descent.score)
    # Without the way past the grid's end, a small penalty would let in far more columns than there are rows.
    way = np.r_[grid[stride::stride], np.outer(grid[-1:], _BEYOND).ravel()]
    for each in way[way > penalty]:
        yield from descent.settle(penalties.at(each))
