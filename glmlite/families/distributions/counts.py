"""Distributions of counts.

With the incomplete gamma and beta functions P and I, the chance of more than y is

    Poisson              P(y + 1, μ)
    negative binomial    I(μ / (μ + θ); y + 1, θ)
    binomial             I(μ; y + 1, n − y)
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from glmlite.arrays import TINY, Bools, Floats
from glmlite.families.distributions.base import Discrete, Distribution
from glmlite.families.distributions.special import beta_tail
from glmlite.families.log_gamma import log_beta_peak, log_gamma_peak, log_rising

# A rate times its weight gives back the count to within this share, even from single precision.
_ROUNDING = 1e-7
# A θ beyond this multiple of (1 + μ)² changes no digit.
_POISSON_THETA = 1e20


def _half_deviance(y: Floats, mu: Floats) -> Floats:
    """The Poisson's y log(y / μ) − (y − μ), for a positive y."""
    log_ratio = np.where(np.abs(y - mu) < mu / 2, np.log1p((y - mu) / mu), np.log(y) - np.log(mu))
    return np.asarray(y * log_ratio - (y - mu))


@dataclass(frozen=True, eq=False)
class Poisson(Discrete):
    """With a mean."""

    mu: Floats

    name = "Poisson"

    def _is_valid(self) -> Bools:
        return (self.mu >= 0) & np.isfinite(self.mu)

    def _log_density(self, y: Floats) -> Floats:
        return np.where(y > 0, log_gamma_peak(y) - np.log(y) - _half_deviance(y, self.mu), -self.mu)

    def _cdf(self, y: Floats) -> Floats:
        return np.asarray(scipy.special.gammaincc(y + 1, self.mu))

    def _sf(self, y: Floats) -> Floats:
        return np.asarray(scipy.special.gammainc(y + 1, self.mu))

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.poisson(self.mu), dtype=float)

    def _mean(self) -> Floats:
        return self.mu

    def _var(self) -> Floats:
        return self.mu


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Discrete):
    """With a mean and a shape θ, which may be infinite."""

    mu: Floats
    theta: Floats | float

    name = "negative binomial"

    def _is_valid(self) -> Bools:
        return (self.mu >= 0) & np.isfinite(self.mu) & (self.theta > 0)

    @property
    def _finite_theta(self) -> Floats:
        return np.minimum(self.theta, _POISSON_THETA * (1 + self.mu) ** 2)

    def _log_density(self, y: Floats) -> Floats:
        mu, theta, special = self.mu, self._finite_theta, scipy.special
        powers = special.xlogy(y, mu) - (y + theta) * np.log1p(mu / theta)
        return np.asarray(log_rising(theta, y) - special.gammaln(y + 1) + powers)

    def _cdf(self, y: Floats) -> Floats:
        mu, theta = self.mu, self._finite_theta
        return beta_tail(theta, y + 1, theta / (mu + theta), mu / (mu + theta))

    def _sf(self, y: Floats) -> Floats:
        mu, theta = self.mu, self._finite_theta
        return beta_tail(y + 1, theta, mu / (mu + theta), theta / (mu + theta))

    def _rvs(self, rng: np.random.Generator) -> Floats:
        theta = self._finite_theta
        return np.asarray(rng.poisson(rng.gamma(theta, self.mu / theta)), dtype=float)

    def _mean(self) -> Floats:
        return self.mu

    def _var(self) -> Floats:
        return self.mu * (1 + self.mu / self.theta)


@dataclass(frozen=True, eq=False)
class Binomial(Discrete):
    """The successes in some trials, each with the probability μ."""

    trials: Floats
    mu: Floats

    name = "binomial"

    @property
    def support(self) -> tuple[float, Floats]:
        return 0.0, self.trials

    def _is_valid(self) -> Bools:
        return (self.mu >= 0) & (self.mu <= 1)

    def _log_density(self, y: Floats) -> Floats:
        trials, mu, failures = self.trials, self.mu, self.trials - y
        peak = log_beta_peak(y, failures) - np.log(np.maximum(y * failures / trials, TINY))
        inside = peak - _half_deviance(y, trials * mu) - _half_deviance(failures, trials * (1 - mu))
        at_ends = scipy.special.xlogy(y, mu) + scipy.special.xlog1py(failures, -mu)
        return np.where(y * failures > 0, inside, at_ends)

    def _cdf(self, y: Floats) -> Floats:
        return beta_tail(self.trials - y, y + 1, 1 - self.mu, self.mu)

    def _sf(self, y: Floats) -> Floats:
        return beta_tail(y + 1, self.trials - y, self.mu, 1 - self.mu)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.binomial(np.rint(self.trials).astype(np.int64), self.mu), dtype=float)

    def _mean(self) -> Floats:
        return self.trials * self.mu

    def _var(self) -> Floats:
        return np.asarray(self.trials * self.mu * (1 - self.mu))


@dataclass(frozen=True, eq=False)
class Averaged(Distribution):
    """A count divided by a prior weight: the average of so many counts, whose sum has the distribution `total`."""

    total: Discrete
    weights: Floats

    is_discrete = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.total.name

    def _is_valid(self) -> Bools:
        return self.weights > 0

    @property
    def points_per_unit(self) -> Floats:
        return self.weights

    def _totals(self, y: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            totals = np.asarray(y) * np.where(self.weights > 0, self.weights, np.nan)
            is_rounded = np.isclose(totals, np.rint(totals), _ROUNDING, 0) & (self.weights != 1)
        return np.asarray(np.where(is_rounded, np.rint(totals), totals))

    def _log_density(self, y: Floats) -> Floats:
        return self.total.log_mass(self._totals(y))

    _log_mass = _log_density

    def _cdf(self, y: Floats) -> Floats:
        return self.total.cdf(self._totals(y))

    def _sf(self, y: Floats) -> Floats:
        return self.total.sf(self._totals(y))

    def _log_cdf(self, y: Floats) -> Floats:
        return self.total.log_cdf(self._totals(y))

    def _log_sf(self, y: Floats) -> Floats:
        return self.total.log_sf(self._totals(y))

    def log_below(self, y: ArrayLike) -> Floats:
        return self.total.log_below(self._totals(y))

    def _ppf(self, q: Floats) -> Floats:
        return np.asarray(self.total.ppf(q) / self.weights)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return self.total.rvs(rng) / self.weights

    def _mean(self) -> Floats:
        return np.asarray(self.total.mean() / self.weights)

    def _var(self) -> Floats:
        return np.asarray(self.total.var() / self.weights**2)
