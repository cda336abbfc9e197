"""Quantiles from a distribution function, for all rows at once. Each step computes only the rows that are not done."""

from typing import Any, Protocol, Self

import numpy as np
import scipy

from glmlite.arrays import Floats

# Enough for steps that grow, and then halve, to cross the range of floats.
_MOST_STEPS = 2200
# The share of a quantile, or of the standard deviation if it has either sign, within which it is found.
_TOLERANCE = 1e-12
# A probability that was summed in another order still has the same quantile.
_ROUNDING = 1 - 1e-15
# In units of the value and the standard deviation together.
_LONGEST_STEP = 100


class Invertible(Protocol):
    """What a search needs of a `Distribution`."""

    @property
    def support(self) -> tuple[Floats | float, Floats | float]: ...
    @property
    def points_per_unit(self) -> Floats | float: ...
    def take(self, rows: Any) -> Self: ...
    def mean(self) -> Floats: ...
    def var(self) -> Floats: ...
    def log_density(self, y: Floats) -> Floats: ...
    def cdf(self, y: Floats) -> Floats: ...
    def log_cdf(self, y: Floats) -> Floats: ...
    def log_sf(self, y: Floats) -> Floats: ...


def _start(distribution: Invertible, q: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The ends of the support, a guess at the quantile, and the standard deviation."""
    low, high = (np.full(len(q), end) for end in distribution.support)
    mean, spread, z = distribution.mean(), np.sqrt(distribution.var()), scipy.special.ndtri(q)
    # A lognormal's quantile, where values are positive.
    log_variance = np.log1p((spread / mean) ** 2)
    skewed = mean * np.exp(np.sqrt(log_variance) * z - log_variance / 2)
    guess = np.where((low == 0) & (2 * mean < high), skewed, mean + spread * z)
    return low, high, np.where(np.isfinite(guess), guess, 1.0).clip(low, high), np.nan_to_num(spread, nan=1, posinf=1)


def whole_quantiles(distribution: Invertible, q: Floats) -> Floats:
    """Steps away from a guess until the quantile is between two values, and then halves the gap."""
    points = np.full(len(q), distribution.points_per_unit)
    low, high, guess, spread = (own * points for own in _start(distribution, q))
    low, at, rows = low - 1, np.rint(guess), np.arange(len(q))
    step = np.ceil(np.minimum(spread, at) / 16).clip(1)
    for _ in range(_MOST_STEPS):
        reaches = distribution.take(rows).cdf(at / points[rows]) >= q[rows] * _ROUNDING
        high[rows[reaches]], low[rows[~reaches]] = at[reaches], at[~reaches]
        middle = np.floor((low[rows] + high[rows]) / 2)
        at = np.where(reaches, np.maximum(at - step, middle), np.minimum(at + step, middle))
        is_open = (low[rows] < middle) & ((middle < high[rows]) | np.isinf(middle)) & np.isfinite(at)
        rows, at, step = rows[is_open], at[is_open], 2 * step[is_open]
        if not len(rows):
            break
    return np.asarray(high / points)


def continuous_quantiles(distribution: Invertible, q: Floats) -> Floats:
    """Newton's method on the log of the nearer tail. A step that leaves what is known to hold the root is replaced."""
    low, high, found, spread = _start(distribution, q)
    at_least = distribution.cdf(low) >= q
    found[at_least] = low[at_least]
    rows, floor = np.flatnonzero(~at_least), np.where(np.isinf(low), spread, 0.0)
    side, target = np.where(q > 0.5, -1.0, 1.0), np.log(np.minimum(q, 1 - q))
    for count in range(_MOST_STEPS):
        if not len(rows):
            break
        own, at, is_upper = distribution.take(rows), found[rows], side[rows] < 0
        tail = np.empty(len(rows))
        tail[is_upper] = own.take(is_upper).log_sf(at[is_upper])
        tail[~is_upper] = own.take(~is_upper).log_cdf(at[~is_upper])
        excess = side[rows] * (tail - target[rows])
        high[rows[excess >= 0]], low[rows[excess < 0]] = at[excess >= 0], at[excess < 0]
        step = excess * np.exp(tail - own.log_density(at))
        # A lower tail of positive values is nearer to a line in their log.
        newton = np.where(is_upper | (floor[rows] > 0), at - step, at * np.exp(-step / at))
        # From the flat between two bumps, a step can leap to where the tail's log has no digits left.
        newton = np.minimum(newton, at + _LONGEST_STEP * (np.abs(at) + spread[rows]))
        below, above, tolerance = low[rows], high[rows], _TOLERANCE * (np.abs(at) + floor[rows])
        is_close = np.abs(step) <= tolerance
        # Halving now and then ends a cycle.
        is_taken = is_close | ((below < newton) & (newton < above) & (count % 8 != 7))
        found[rows] = np.where(is_taken, newton, _between(below, above, spread[rows]))
        rows = rows[~is_close & (above - below > tolerance) & (found[rows] != at) & ~np.isnan(excess)]
    return found


def _between(low: Floats, high: Floats, spread: Floats) -> Floats:
    middle = np.where(low > 0, np.sqrt(low) * np.sqrt(high), np.where(low == 0, high / 16, (low + high) / 2))
    middle = np.where(np.isinf(high), low + np.abs(low) + spread, middle)
    return np.where(np.isinf(low), high - np.abs(high) - spread, middle)
