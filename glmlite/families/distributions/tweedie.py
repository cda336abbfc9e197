"""The Tweedie distribution of a power p between 1 and 2, which has a mass at zero and a density above it.

It is the sum of a Poisson number j of gamma amounts. With the mean μ and the dispersion φ,

    E(j) = λ = μ²⁻ᵖ / φ (2 − p),    and each amount has the shape α = (2 − p) / (p − 1) and the mean μ / λ.

The tail on y's side of μ is the sum over j of Poisson probabilities times gamma tails, and the other is what is left.
As in the density's series, the terms peak near m = y²⁻ᵖ / φ (2 − p), and need be only √(m (p − 1)) / 2 apart. Where the
dispersion is tiny, Barndorff-Nielsen's r* = r + log(u / r) / r is standard normal to about eight digits, with

    r = ±√(d(y, μ) / φ),    u = (y¹⁻ᵖ − μ¹⁻ᵖ) √(yᵖ / φ) / (1 − p).
"""

from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.families import tweedie_series
from glmlite.families.distributions.base import FromLogTails
from glmlite.families.distributions.counts import Poisson

# From this y²⁻ᵖ / φ, scipy's gamma tails have fewer digits than r*.
_SADDLEPOINT_FROM = 1e5
# Within this of 0, log(y / μ) leaves log(u / r) to its first term.
_NEAR_MEAN = 1e-5
# Each round sums at least this many terms of each of this many rows, which fit the cache.
_FEWEST_TERMS, _MOST_ROWS = 2, 2**13
# Below this, scipy's gamma tails lose their digits.
_UNDERFLOW = 1e-290
# numpy draws no Poisson count of a much greater mean, and here it is normal to seven digits.
_MOST_EVENTS = 1e15


@dataclass(frozen=True, eq=False)
class Tweedie(FromLogTails):
    """With a mean, a dispersion and a power."""

    mu: Floats
    dispersion: Floats
    power: float

    name = "Tweedie"

    def _is_valid(self) -> Bools:
        return (self.mu >= 0) & (self.dispersion > 0) & np.isfinite(self.mu + self.dispersion)

    @property
    def _shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    @property
    def _scale(self) -> Floats:
        return self.dispersion * (self.power - 1) * self.mu ** (self.power - 1)

    def _events(self, mean: Floats) -> Floats:
        """λ at μ, and m at y."""
        return mean ** (2 - self.power) / (self.dispersion * (2 - self.power))

    def _log_density(self, y: Floats) -> Floats:
        return tweedie_series.log_density(y, self.mu, self.dispersion, self.power)

    def _log_mass(self, y: Floats) -> Floats:
        return np.where(y == 0, -self._events(self.mu), -np.inf)

    def _log_tails(self, y: Floats) -> tuple[Floats, Floats]:
        """Up to y, and above it."""
        p, m, events = self.power, self._events(y), self._events(self.mu)
        is_inside, is_upper = (y > 0) & (self.mu > 0) & np.isfinite(m), y > self.mu
        is_narrow = is_inside & (m * (2 - p) > _SADDLEPOINT_FROM) & (m * (p - 1) > tweedie_series.LEAST_VARIANCE)
        outer = np.full(len(y), -np.inf)
        for side in (-1, 1):
            rows = np.flatnonzero(is_inside & ~is_narrow & (is_upper == (side > 0)))
            for start in range(0, len(rows), _MOST_ROWS):
                some = rows[start : start + _MOST_ROWS]
                outer[some] = self.take(some)._log_series(y[some], side)
        # With few events, nearly all is at zero, and what is left must come from the chance of any.
        rest = np.log(np.maximum(-np.expm1(-events) - np.exp(outer), 0))
        below = np.where(is_upper, np.log1p(-np.exp(outer)), np.minimum(np.logaddexp(-events, outer), 0))
        above = np.where(is_upper, outer, rest)
        normal = self.take(is_narrow)._normal_score(y[is_narrow])
        below[is_narrow], above[is_narrow] = scipy.special.log_ndtr(normal), scipy.special.log_ndtr(-normal)
        return below, above

    def _log_series(self, y: Floats, side: int) -> Floats:
        """The log of P(Y > y) or, for a `side` of −1, of P(0 < Y ≤ y). Terms are added outwards while they matter."""
        m, events, x = self._events(y), self._events(self.mu), y / self._scale
        centre, stride = tweedie_series.spacing(m, self.power)
        # Spaced terms need a bell that has died away by j = 0, where the sum is cut off.
        stride[m < tweedie_series.NEGLIGIBLE] = 1
        total = np.full(len(y), -np.inf)
        for step, first in ((stride, centre), (-stride, centre - stride)):
            rows, done = np.flatnonzero(first >= 1), 0
            while len(rows):
                count = max(_FEWEST_TERMS, min(done, _MOST_ROWS // len(rows)))
                j = first[rows] + np.arange(done, done := done + count)[:, None] * step[rows]
                valid = np.maximum(j, 1)
                terms = Poisson(events[rows])._log_density(valid) + _log_gamma_tail(valid * self._shape, x[rows], side)
                terms[j < 1] = -np.inf
                total[rows] = np.logaddexp(total[rows], np.logaddexp.reduce(terms))
                rows = rows[terms[-1] > total[rows] - tweedie_series.NEGLIGIBLE]
        return np.asarray(total + np.log(stride))

    def _normal_score(self, y: Floats) -> Floats:
        p, logs = self.power, np.log(y / self.mu)
        variation = np.sqrt(self.dispersion * y ** (p - 2))
        r = np.sign(logs) * np.sqrt(tweedie_series.exact_deviance(y, self.mu, p) / self.dispersion)
        u = np.expm1((p - 1) * logs) / ((p - 1) * variation)
        shift = np.where(np.abs(logs) < _NEAR_MEAN, p * variation / 6, np.log(u / r) / r)
        return np.where(np.isfinite(shift), r + shift, r)

    def _log_cdf(self, y: Floats) -> Floats:
        return self._log_tails(y)[0]

    def _log_sf(self, y: Floats) -> Floats:
        return self._log_tails(y)[1]

    def _rvs(self, rng: np.random.Generator) -> Floats:
        means = self._events(self.mu)
        events = np.asarray(rng.poisson(np.minimum(means, _MOST_EVENTS)), dtype=float)
        is_vast = means > _MOST_EVENTS
        events[is_vast] = rng.normal(means[is_vast], np.sqrt(means[is_vast]))
        return rng.gamma(events * self._shape, self._scale)

    def _mean(self) -> Floats:
        return self.mu

    def _var(self) -> Floats:
        return self.dispersion * self.mu**self.power


def _log_gamma_tail(shape: Floats, x: Floats, side: int) -> Floats:
    """A tail that underflows is taken as a geometric series."""
    tail = (scipy.special.gammaincc if side > 0 else scipy.special.gammainc)(shape, x)
    logs = np.asarray(np.log(tail))
    if (is_far := tail < _UNDERFLOW).any():
        shape, x = shape[is_far], np.broadcast_to(x, shape.shape)[is_far]
        factor = shape / (x - shape + 1) if side > 0 else (shape + 1) / (shape + 1 - x)
        logs[is_far] = np.where(x < np.inf, Poisson(x)._log_density(shape) + np.log(factor), -np.inf)
    return logs
