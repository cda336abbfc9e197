"""Successes in n trials whose probability p has a beta distribution, with the shapes a = μφ and b = (1 − μ)φ.

The mass is the binomial's times R(a, y) R(b, n − y) / R(φ, n), where R(a, k) = a (a + 1) … (a + k − 1) / aᵏ.

With few trials, a tail is a sum. With many, Y > y exactly when U < p, for U ~ Beta(y + 1, n − y), the (y + 1)th of n
uniform variables. So the tail is an integral, over the logit, of the narrower one's density times the other's tail. For
the tail away from the mean, that integrand is close to the logit of Beta(a + y + 1, b + n − y), which places the nodes.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.families.distributions.base import Discrete
from glmlite.families.distributions.continuous import Beta
from glmlite.families.distributions.counts import Binomial
from glmlite.families.distributions.special import beta_draws, beta_tail
from glmlite.families.log_gamma import log_beta_peak, log_rising

# Up to so many trials, a sum is quicker than the integral.
_MOST_SUMMED = 400
# A precision beyond this multiple of the trials changes the binomial's variance by less than its reciprocal.
_BINOMIAL_PRECISION = 1e10
# The trapezoidal rule in u, for 3 sinh(u) standard deviations, which reaches the end of an exponential tail.
_STEP = 0.1
_U = _STEP * np.arange(-28, 29)


@dataclass(frozen=True, eq=False)
class BetaBinomial(Discrete):
    """With the trials, and the mean and the precision of their probability."""

    trials: Floats
    mu: Floats
    precision: Floats | float

    name = "beta-binomial"

    @property
    def support(self) -> tuple[float, Floats]:
        return 0.0, self.trials

    def _is_valid(self) -> Bools:
        return (self.mu >= 0) & (self.mu <= 1) & (self.precision > 0)

    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        return Beta(self.mu, self.precision).shapes

    def _log_density(self, y: Floats) -> Floats:
        (a, b), trials = self._shapes, self.trials
        binomial = Binomial(trials, self.mu)._log_density(y)
        general = binomial + log_rising(a, y) + log_rising(b, trials - y) - log_rising(a + b, trials)
        return np.where(self._is_binomial, binomial, np.minimum(general, 0.0))

    @property
    def _is_binomial(self) -> Bools:
        return np.isin(self.mu, (0, 1)) | (self.precision > _BINOMIAL_PRECISION * self.trials**2)

    def _cdf(self, y: Floats) -> Floats:
        return self._tail(y, is_upper=False)

    def _sf(self, y: Floats) -> Floats:
        return self._tail(y, is_upper=True)

    def _tail(self, y: Floats, *, is_upper: bool) -> Floats:
        (a, b), trials, binomial = self._shapes, self.trials, Binomial(self.trials, self.mu)
        is_plain = self._is_binomial | (self.precision > _BINOMIAL_PRECISION * trials)
        found = np.empty(len(y))
        found[is_plain] = (binomial.take(is_plain).sf if is_upper else binomial.take(is_plain).cdf)(y[is_plain])
        # Each row computes an upper tail: that of the failures, where y is below the mean.
        is_high = y + 0.5 >= trials * self.mu
        first, second, beyond = np.where(is_high, a, b), np.where(is_high, b, a), np.where(is_high, y, trials - y - 1)
        if (rows := ~is_plain & (trials <= _MOST_SUMMED)).any():
            start = self.take(rows)._log_density((y + is_high)[rows])
            found[rows] = np.exp(start) * _summed(first[rows], second[rows], trials[rows], beyond[rows])
        if (rows := ~is_plain & (trials > _MOST_SUMMED)).any():
            found[rows] = _integrated(first[rows], second[rows], trials[rows], beyond[rows])
        return np.where(is_plain | (is_high == is_upper), found, 1 - found).clip(0, 1)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return Binomial(self.trials, beta_draws(*self._shapes, rng))._rvs(rng)

    def _mean(self) -> Floats:
        return self.trials * self.mu

    def _var(self) -> Floats:
        return self.trials * self.mu * (1 - self.mu) * (1 + (self.trials - 1) / (1 + self.precision))


def _summed(a: Floats, b: Floats, trials: Floats, y: Floats) -> Floats:
    """P(Y > y) / P(Y = y + 1), by Horner's rule on the ratios of neighbouring masses."""
    order = np.argsort(y - trials)
    a, b, trials, terms = a[order], b[order], trials[order], (trials - y)[order]
    total = np.ones(len(y))
    for failures in range(1, int(terms[0])):
        own = slice(np.searchsorted(-terms, -failures))
        successes = trials[own] - failures
        total[own] = 1 + total[own] * (failures / (successes + 1)) * ((successes + a[own]) / (failures - 1 + b[own]))
    return total[np.argsort(order)]


def _integrated(a: Floats, b: Floats, trials: Floats, y: Floats) -> Floats:
    """P(Y > y). Where U is the narrower, 1 − U takes the place of p and 1 − p that of U."""
    c, d = y + 1, trials - y
    is_swapped = 1 / c + 1 / d < 1 / a + 1 / b
    a, b, c, d = np.where(is_swapped, [d, c, b, a], [a, b, c, d])
    mode, share = np.log(a / b), a / (a + b)
    shift, spread = np.log1p(c / a) - np.log1p(d / b), np.sqrt(1 / (a + c) + 1 / (b + d))
    peak, total = log_beta_peak(a, b), np.zeros(len(y))
    for u in _U:
        t = shift + 3 * np.sinh(u) * spread
        fall = a * np.log1p(b / (a + b) * np.expm1(-t)) + b * np.log1p(share * np.expm1(t))
        tail = beta_tail(c, d, scipy.special.expit(mode + t), scipy.special.expit(-mode - t))
        total += np.cosh(u) * np.exp(peak - fall) * tail
    return np.asarray(3 * _STEP * spread * total)
