"""Variances that are zero, that the likelihood does not determine, or that run off to infinity.

The last happens to yes/no outcomes that the fixed and the random effects together predict perfectly. As all of η is
then scaled up, the likelihood tends to the chance that normal effects put every row on its side, which is not zero.
Laplace's approximation tends to zero all the same, and so has a peak where there may be none.
"""

from collections.abc import Callable

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.solve.mixed.check import Peak
from glmlite.solve.mixed.design import Blocks
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.search import Minimum, Point
from glmlite.solve.mixed.space import Space, triangular
from glmlite.solve.mixed.terms import RandomTerms

# A variance is zero below this share of the sampling variance of the best-known group's effect.
_ZERO = 1e-6
# Along a flat direction, a covariance changes if it does so by more than this share of what its root's change allows.
_CHANGES = 0.01
# A standard deviation of this many units leaves most groups' probabilities within a hundredth of 0 or 1.
_VAST = 7.0
# The conditional variance of a standard normal effect, which data can make only a little larger than 1.
_SPIKE = 4.0
# A peak must beat the limit by more than the error of its quadrature.
_RESOLVED = 0.002


def snapped(terms: RandomTerms, space: Space, vector: Floats, gram: Blocks) -> tuple[Floats, tuple[int, ...]]:
    """The vector with exact zeros for the principal variances that are all but zero, and the terms that have one."""
    vector, singular = vector.copy(), []
    for term, positions in enumerate(space.roots[: len(space.terms)]):
        left, lower, right = triangular(vector[positions])
        is_zero = lower.diagonal() ** 2 * np.abs(np.trace(terms.own_blocks(term, gram))).max() <= _ZERO
        if is_zero.any():
            vector[positions] = left * (lower.diagonal() * ~is_zero) @ right.T
        if is_zero.any() or len(lower) < len(terms.transforms[term]):
            singular.append(term)
    if space.own == "shape" and vector[-1] ** 2 * np.abs(gram[0, 0]).max() <= _ZERO:
        vector[-1] = 0.0
    return vector, tuple(singular)


def undetermined_terms(space: Space, minimum: Minimum) -> tuple[int, ...]:
    """Those whose covariance changes along a direction in which the likelihood is flat."""
    vector, flat, found = minimum.point.vector, minimum.curvature.flat(), []
    for term, positions in enumerate(space.roots[: len(space.terms)] if minimum.converged and len(flat) else ()):
        halves = flat[:, positions] @ vector[positions].T
        changes = np.linalg.norm(halves + halves.transpose(0, 2, 1), axis=(1, 2))
        lengths = np.linalg.norm(flat[:, np.concatenate(space.roots, axis=None)], axis=1)
        if (changes > _CHANGES * space.unit * np.maximum(lengths, _CHANGES * space.unit)).any():
            found.append(term)
    return tuple(found)


def unbounded_terms(
    terms: RandomTerms, laplace: Laplace, point: Point, exact: Callable[[], Peak] | None
) -> tuple[int, ...]:
    """Those whose variance runs off. For one scalar term, the `exact` likelihood's peak decides."""
    space, family, y = laplace.space, laplace.density.family, laplace.density.rows.y
    spreads = [np.linalg.norm(point.vector[positions], 2) for positions in space.roots]
    if not family.takes_trials or max(spreads) < space.unit:
        return ()
    is_missed = np.abs(y - family.link.inverse(point.state.trial.eta)) >= np.where(y * (1 - y) == 0, 0.5, 0.0)
    columns = (laplace.design.factors[f].columns[terms.within_factor(term)] for term, f in enumerate(terms.factors))
    perfect = [term for term, own in enumerate(columns) if not is_missed[own.any(axis=0)].any()]
    if not (perfect and exact):
        return tuple(term for term in perfect if spreads[term] > _VAST * space.unit)
    peak = exact()
    is_finite = peak.is_settled and peak.minimum.point.value < _limit(laplace, peak.minimum.point) - _RESOLVED
    return () if is_finite else (0,)


def plateau_terms(laplace: Laplace, point: Point, undetermined: tuple[int, ...]) -> tuple[int, ...]:
    """Those undetermined terms that are flat because they are vast, as where groups predict one level's rows."""
    space = laplace.space
    is_vast = [np.linalg.norm(point.vector[positions], 2) > _VAST * space.unit for positions in space.roots]
    return tuple(term for term in undetermined if is_vast[term] and laplace.density.family.takes_trials)


def has_spike(laplace: Laplace, minimum: Minimum) -> bool:
    """Whether a loss that is not convex has left the search unfinished, or some effect far less sure than its prior."""
    if laplace.density.family.is_concave:
        return False
    blocks = (block for (f, g), block in minimum.point.state.cholesky.inverse().items() if f == g)
    return not minimum.converged or max(block.diagonal().max() for block in blocks) > _SPIKE


def _limit(laplace: Laplace, point: Point) -> float:
    """Minus the log-likelihood of one scalar term as η is scaled up from a point. Each group's u has an interval."""
    (codes, groups, (column,)), sides = laplace.design.factors[0], 2 * laplace.density.rows.y - 1
    coefficients, loading, _ = laplace.space.split(point.vector)
    fixed, slopes = sides * (laplace.offset + laplace.columns.times(coefficients)), sides * loading[0, 0] * column
    low, high, edges = np.full(groups, -np.inf), np.full(groups, np.inf), -fixed / (slopes + 0.0)
    np.maximum.at(low, codes[slopes >= 0], edges[slopes >= 0])
    np.minimum.at(high, codes[slopes < 0], edges[slopes < 0])
    return float(-np.log((scipy.special.ndtr(high) - scipy.special.ndtr(low)).clip(0)).sum())
