"""Differences of log Γ that keep their digits, with their derivatives in the logarithm of a shape.

Stirling's remainder δ(x) = log Γ(x) − (x − ½) log x + x − ½ log 2π is small where log Γ is large, so the large terms
of a difference can be cancelled on paper. For a shape a and a count k > 0, with z = a + k,

    log (Γ(z) / (Γ(a) k!)) = a log(1 + k/a) + k log(1 + a/k) + ½ log(a / (2π k z)) + δ(z) − δ(a) − δ(k).

Its error is then that of rounding a number about as large as the smaller of a and k.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import scipy

from glmlite.arrays import Floats

HALF_LOG_TWO_PI = 0.5 * float(np.log(2 * np.pi))
LARGEST_LOG = 300.0
"""The product of two numbers whose logarithms are this large is still a float."""

# δ(x) is the sum of these over x, x³, x⁵ and so on. From the given point on, that is exact but for rounding.
_SERIES, _SERIES_FROM = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]), 10
_POWERS = 2 * np.arange(len(_SERIES)) + 1
_WITH_DERIVATIVES = np.array([_SERIES, -_POWERS * _SERIES, _POWERS * (_POWERS + 1) * _SERIES])
# Up to this count, a product of its factors is quicker than Stirling's form, and as exact.
_MOST_FACTORS = 2000


def stirling_remainder(x: Floats, derivatives: int = 2) -> Floats:
    """A stack of δ(x) and so many of x δ′(x) and x² δ″(x). All stay moderate for any positive x."""
    points = np.ravel(x)
    remainder = _WITH_DERIVATIVES[: derivatives + 1] @ _odd_powers(1 / np.maximum(points, _SERIES_FROM))
    small = np.flatnonzero(points < _SERIES_FROM)
    for row, values in zip(remainder, _near_zero(points[small]) if len(small) else (), strict=False):
        row[small] = values
    return np.reshape(remainder, (derivatives + 1, *np.shape(x)))


def _odd_powers(values: Floats) -> Floats:
    powers, squared = np.empty((len(_POWERS), len(values))), values * values
    powers[0] = values
    for lower, higher in pairwise(powers):
        np.multiply(lower, squared, out=higher)
    return powers


def _near_zero(x: Floats) -> Iterator[Floats]:
    log = np.log(x)
    yield scipy.special.gammaln(x) - (x - 0.5) * log + x - HALF_LOG_TWO_PI
    yield x * (scipy.special.digamma(x) - log) + 0.5
    # scipy's trigamma function is slow, so it is carried up to the series by ψ′(x) = 1/x² + ψ′(x + 1).
    inverse = 1 / (x + _SERIES_FROM)
    trigamma = inverse * (1 + inverse * (0.5 + _WITH_DERIVATIVES[2] @ _odd_powers(inverse)))
    for step in range(1, _SERIES_FROM):
        trigamma += np.square(np.reciprocal(x + step))
    yield x * (x * trigamma - 1) + 0.5


def stirling_error(x: Floats) -> Floats:
    """δ(x) alone."""
    return np.asarray(stirling_remainder(x, 0)[0])


def log_rising(a: Floats, k: Floats) -> Floats:
    """The log of a (a + 1) … (a + k − 1) / aᵏ, which tends to 0 as a grows."""
    return np.asarray((a + k - 0.5) * np.log1p(k / a) - k + stirling_error(a + k) - stirling_error(a))


def log_gamma_peak(a: Floats) -> Floats:
    """The greatest log density of the log of a gamma variable with this shape."""
    return np.asarray(0.5 * np.log(a) - HALF_LOG_TWO_PI - stirling_error(a))


def log_beta_peak(a: Floats, b: Floats) -> Floats:
    """The greatest log density of the logit of a beta variable with these shapes."""
    return log_gamma_peak(a) + log_gamma_peak(b) - log_gamma_peak(a + b)


def at_any_size(function: Callable[[Floats], Floats], logs: Floats) -> Floats:
    """A function of x with its derivatives in log x, in which it is linear where x would overflow or underflow."""
    within = np.clip(logs, -LARGEST_LOG, LARGEST_LOG)
    found = function(np.exp(within))
    found[0] += found[1] * (logs - within)
    return found


def log_multichoose(log_shape: Floats, counts: Floats) -> Floats:
    """Log (Γ(a + k) / (Γ(a) k!)) and its first two derivatives in log a, as 3 × rows.

    The counts are whole, and one shape may serve them all.
    """
    if len(log_shape) == 1 and (highest := counts.max(initial=0.0)) <= _MOST_FACTORS:
        return at_any_size(partial(_by_factors, int(highest)), log_shape).take(counts.astype(np.intp), axis=1)
    return at_any_size(partial(_log_multichoose, counts), log_shape)


def _by_factors(highest: int, shape: Floats) -> Floats:
    """For each count from 0 to the highest."""
    steps = np.arange(highest)
    share = shape / (shape + steps)
    terms = [np.log((shape + steps) / (steps + 1)), share, share * steps / (shape + steps)]
    return np.hstack([np.zeros((3, 1)), np.cumsum(terms, axis=1)])


def _log_multichoose(counts: Floats, shape: Floats) -> Floats:
    k = np.where(counts > 0, counts, 1.0)
    ends = shape + k
    at_end, at_shape = stirling_remainder(ends), stirling_remainder(shape)
    share, rest, growth = shape / ends, k / ends, shape * np.log1p(k / shape)
    of_count = by_count(lambda own: np.log(own) - log_gamma_peak(own), k)
    value = growth + k * np.log1p(shape / k) + np.log(share) / 2 + at_end[0] - at_shape[0] - of_count
    slope = growth + rest / 2 + share * at_end[1] - at_shape[1]
    curvature = slope - rest * (shape + (1 + share) / 2) + share * share * at_end[2] - at_shape[2]
    return np.asarray(np.array([value, slope, curvature]) * (counts > 0))


def by_count(function: Callable[[Floats], Floats], counts: Floats) -> Floats:
    """A function of each count, which is whole, by a table where they are few."""
    lowest, highest = counts.min(initial=np.inf), counts.max(initial=0.0)
    if not 0 < 2 * highest < len(counts):
        return function(counts)
    return np.asarray(function(np.arange(lowest, highest + 1)).take((counts - lowest).astype(np.intp), axis=-1))
