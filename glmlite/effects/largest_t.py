"""The distribution of the largest |T| among k correlated t or normal statistics: the "mvt" adjustment.

Split the event by the first statistic that passes c. With p₁ = P(|T| > c) for one of them,

    P(max |T| > c) = p₁ Σᵢ P(|Tⱼ| ≤ c for all j < i, given Tᵢ > c).

The sum lies between 1 and k, so a small probability has as many digits as a large one. Write T = Z / S, with normal Z
and ν S² ~ χ²(ν). Given Tᵢ = t, (ν + t²) S² is χ²(ν + 1), and the other Z are normal. Genz's separation of variables
makes each term an integral over a cube: each Z in turn is drawn within its bounds, given those before it, and the
chances of those bounds are multiplied. A fixed lattice rule takes the integral, so nothing is random.

Comparisons with a control are nearly independent once the control's own error is known. Such a common factor is drawn
first, without bounds, which leaves an integral in little more than three dimensions whatever k is.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from glmlite.arrays import Floats

# The work grows with the cube of the number of statistics, and here takes some seconds.
MOST_STATISTICS = 50

# Primes, each with a primitive root, for the sizes of lattices.
_LATTICES = {1021: 10, 2039: 7, 4093: 2, 8191: 17, 16381: 2, 32749: 2}
# The normal probabilities that one family's p-values and interval may take, unless the smallest lattice needs more.
_WORK = 2e7
# A variance below this, of a variable whose own is 1, is what rounding leaves of an exact dependence.
_NO_VARIANCE = 1e-10
# A common factor repays its dimension if it leaves less than this share of the correlations.
_LEFT_BY_FACTOR = 0.3
# In more dimensions than this, smoothing the cube's faces adds more variation than it removes.
_MOST_SMOOTHED = 5
# Draws stay within so many standard deviations, where rounding would make them infinite.
_FARTHEST = 8.5
# Below this, a tail cannot be divided among a lattice's points, and Bonferroni's bound stands in.
_LEAST_TAIL = 1e-280


@dataclass(frozen=True, eq=False)
class LargestT:
    """For each statistic after the first, the Cholesky factor of it and those before it; and the rule's points."""

    terms: list["_Term"]
    df: float
    points: Floats
    """Dimensions × points: the statistic in its tail, then S unless df is infinite, then the other variables."""
    weights: Floats
    chi_squares: Floats

    @classmethod
    def of(cls, correlation: Floats, df: float) -> "LargestT":
        count, has_scale = len(correlation), bool(np.isfinite(df))
        loadings = _common_factor(correlation)
        terms = [_Term.of(correlation, last, loadings) for last in range(1, count)]
        dimensions = max(term.root.shape[1] - 1 for term in terms) or 1
        affordable = min(_WORK / (count**2 * (count + 6) / 2), 2048 * dimensions**2)
        size = max((size for size in _LATTICES if size <= affordable), default=min(_LATTICES))
        smoothed = dimensions + has_scale if dimensions + has_scale <= _MOST_SMOOTHED else 2 + has_scale
        points, weights = _rule(size, dimensions + has_scale, smoothed)
        chi_squares = scipy.special.chdtri(df + 1, points[1]) if has_scale else np.empty(0)
        return cls(terms, df, np.delete(points, 1, axis=0) if has_scale else points, weights, chi_squares)

    def sf(self, bound: float) -> float:
        """The probability that some |T| is above a bound."""
        count, tail = len(self.terms) + 1, float(scipy.special.stdtr(self.df, -bound))
        if not _LEAST_TAIL < tail < 0.5:
            return min(2 * tail * count, 1.0)
        if np.isfinite(self.df):
            beyond = -scipy.special.stdtrit(self.df, tail * self.points[0])
            scales = np.sqrt(self.chi_squares) / np.hypot(np.sqrt(self.df), beyond)
        else:
            beyond, scales = -scipy.special.ndtri(tail * self.points[0]), np.ones(1)
        shares = (term.inside(beyond * scales, bound * scales, self.points[1:]) @ self.weights for term in self.terms)
        return float(min(2 * tail * (1 + sum(shares)), sidak(2 * tail, count)))

    def isf(self, chance: float) -> float:
        """The bound that some |T| passes with this probability. It is between that for one and Šidák's."""
        low, high = (-scipy.special.stdtrit(self.df, sidak(chance, 1 / k) / 2) for k in (1, len(self.terms) + 1))
        # The margins keep the root inside, where rounding could put it just beyond an end.
        return float(scipy.optimize.brentq(lambda c: np.log(self.sf(c) / chance), 0.999 * low, 1.001 * high, rtol=1e-9))


def sidak(chance: Floats | float, count: float) -> Floats:
    """The chance of at least one among so many independent events."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(count * np.log1p(-chance)))


@dataclass(frozen=True, eq=False)
class _Term:
    """Some statistics as combinations of independent normal variables, of which the first is the one in its tail."""

    root: Floats
    """Statistics × variables."""
    bounded_by: list[list[int]]
    """For each variable, the statistics in which it is the last. Several mean that the correlation is singular."""

    @classmethod
    def of(cls, correlation: Floats, last: int, loadings: Floats | None) -> "_Term":
        left = correlation[: last + 1, : last + 1]
        pivots = [last]
        if loadings is not None and last > 2:
            own = loadings[: last + 1, None]
            left, pivots = np.block([[left, own], [own.T, np.ones((1, 1))]]), [last, last + 1]
        columns = []
        while left.diagonal().max() > _NO_VARIANCE:
            pivot = pivots.pop(0) if pivots else int(left.diagonal().argmax())
            columns.append(np.where(left.diagonal() > _NO_VARIANCE, left[pivot] / np.sqrt(left[pivot, pivot]), 0.0))
            left = left - np.outer(columns[-1], columns[-1])
        root = np.array(columns).T[:last]
        ends = [np.flatnonzero(row)[-1] for row in root]
        return cls(root, [[row for row, end in enumerate(ends) if end == at] for at in range(len(columns))])

    def inside(self, first: Floats, bounds: Floats, points: Floats) -> Floats:
        """At each point, the chance that every statistic is within ± the bounds, given the first variable."""
        # A copy of the first statistic is outside whenever that is.
        chance = np.full(len(first), float(not self.bounded_by[0]))
        drawn = np.empty((len(self.bounded_by), len(first)))
        drawn[0] = first
        for at, rows in enumerate(self.bounded_by[1:], 1):
            below, width = 0.0, 1.0
            if rows:
                slopes = self.root[rows, at, None]
                centres, halves = -self.root[rows, :at] / slopes @ drawn[:at], bounds / np.abs(slopes)
                below = scipy.special.ndtr((centres - halves).max(axis=0))
                width = np.maximum(scipy.special.ndtr((centres + halves).min(axis=0)) - below, 0.0)
                chance *= width
            if at + 1 < len(drawn):
                drawn[at] = scipy.special.ndtri(np.minimum(below + points[at - 1] * width, 1.0)).clip(
                    -_FARTHEST, _FARTHEST
                )
        return chance


def _common_factor(correlation: Floats) -> Floats | None:
    """Each statistic's correlation with one variable that explains most of theirs, if there is one."""
    apart = correlation - np.eye(len(correlation))
    if len(correlation) < 4 or not apart.any():
        return None
    # Principal axes: the diagonal is replaced by what the factor explains of it, until that settles.
    loadings = np.sqrt(np.abs(apart).max(axis=1))
    for _ in range(50):
        values, vectors = np.linalg.eigh(apart + np.diag(loadings**2))
        loadings = vectors[:, -1] * np.sqrt(values[-1])
    left = correlation - np.outer(loadings, loadings)
    explains = np.linalg.norm(left - np.diag(left.diagonal())) < _LEFT_BY_FACTOR * np.linalg.norm(apart)
    is_possible = np.linalg.eigvalsh(left)[0] > np.sqrt(_NO_VARIANCE)
    return loadings if explains and is_possible else None


def _rule(size: int, dimensions: int, smoothed: int) -> tuple[Floats, Floats]:
    """A lattice's points and weights. It needs a periodic integrand, so each axis is smoothed at its ends or folded."""
    points = (np.outer(_generator(size)[:dimensions], np.arange(size)) % size + 0.25) / size
    angles = 2 * np.pi * points[:smoothed]
    weights = np.prod(1 - np.cos(angles), axis=0)
    points[:smoothed] -= np.sin(angles) / (2 * np.pi)
    points[smoothed:] = np.abs(2 * points[smoothed:] - 1)
    return points, weights / weights.sum()


@lru_cache
def _generator(size: int) -> list[int]:
    """A lattice's steps, each chosen in turn for the least worst error, by Nuyens and Cools's convolution."""
    powers = np.array([pow(_LATTICES[size], power, size) for power in range(size - 1)])
    kernel = 2 * np.pi**2 * ((powers / size) ** 2 - powers / size + 1 / 6)
    spectrum, products, steps = np.fft.rfft(kernel), np.ones(size - 1), []
    for dimension in range(MOST_STATISTICS + 1):
        errors = np.fft.irfft(spectrum * np.fft.rfft(products).conj(), size - 1)
        # A step and its negative are equally good, and rounding must not be what chooses among equals.
        best = int(np.argmax(errors <= errors.min() + 1e-12 * np.abs(products).sum()))
        steps.append(int(powers[best]))
        products = products * (1 + np.roll(kernel, -best) / (2 + dimension) ** 1.5)
    return steps
