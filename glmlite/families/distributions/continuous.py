"""Distributions of measurements, each with the mean μ.

normal              variance σ²
gamma               variance μ² / shape
inverse Gaussian    variance μ³ / λ,  F(y) = Φ(r (y/μ − 1)) + exp(2λ/μ) Φ(−r (y/μ + 1)),  r = √(λ/y)
beta                variance μ (1 − μ) / (1 + φ),  shapes μφ and (1 − μ)φ
"""

from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import EPS, TINY, Bools, Floats
from glmlite.families.distributions.base import Distribution, FromLogTails
from glmlite.families.distributions.special import beta_draws, beta_tail
from glmlite.families.log_gamma import log_beta_peak, log_gamma_peak

# A beta distribution with shapes beyond this is normal to five digits, and scipy's function for it slows or fails.
_NORMAL_SHAPE = 1e10


@dataclass(frozen=True, eq=False)
class Normal(Distribution):
    """With a mean and a standard deviation."""

    mu: Floats
    sigma: Floats

    name = "normal"
    support = (-np.inf, np.inf)

    def _is_valid(self) -> Bools:
        return np.isfinite(self.mu + self.sigma)

    def _log_density(self, y: Floats) -> Floats:
        return np.asarray(-0.5 * ((y - self.mu) / self.sigma) ** 2 - np.log(np.sqrt(2 * np.pi) * self.sigma))

    def _cdf(self, y: Floats) -> Floats:
        return np.asarray(scipy.special.ndtr((y - self.mu) / self.sigma))

    def _sf(self, y: Floats) -> Floats:
        return np.asarray(scipy.special.ndtr((self.mu - y) / self.sigma))

    def _far_tail(self, y: Floats, side: int) -> Floats:
        return np.asarray(scipy.special.log_ndtr(side * (self.mu - y) / self.sigma))

    def _ppf(self, q: Floats) -> Floats:
        return np.asarray(self.mu + self.sigma * scipy.special.ndtri(q))

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return rng.normal(self.mu, self.sigma)

    def _mean(self) -> Floats:
        return self.mu

    def _var(self) -> Floats:
        return self.sigma**2


@dataclass(frozen=True, eq=False)
class _Positive(Distribution):
    mu: Floats
    precision: Floats
    """The reciprocal of the dispersion."""

    def _is_valid(self) -> Bools:
        return (self.mu > 0) & (self.precision > 0) & np.isfinite(self.mu)

    def _mean(self) -> Floats:
        return self.mu


@dataclass(frozen=True, eq=False)
class Gamma(_Positive):
    """Its precision is its shape."""

    name = "gamma"

    def _log_density(self, y: Floats) -> Floats:
        shape, ratio = self.precision, y / self.mu
        kernel = scipy.special.xlogy(shape - 1, ratio) - shape * (ratio - 1)
        return np.asarray(log_gamma_peak(shape) + kernel - np.log(self.mu))

    def _cdf(self, y: Floats) -> Floats:
        return np.asarray(scipy.special.gammainc(self.precision, y / self.mu * self.precision))

    def _sf(self, y: Floats) -> Floats:
        return np.asarray(scipy.special.gammaincc(self.precision, y / self.mu * self.precision))

    def _ppf(self, q: Floats) -> Floats:
        return np.asarray(scipy.special.gammaincinv(self.precision, q) / self.precision * self.mu)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return rng.gamma(self.precision, self.mu / self.precision)

    def _var(self) -> Floats:
        return self.mu**2 / self.precision


@dataclass(frozen=True, eq=False)
class InverseGaussian(FromLogTails, _Positive):
    """Its precision is λ."""

    name = "inverse Gaussian"

    def _log_density(self, y: Floats) -> Floats:
        kernel = self.precision * (y / self.mu - 1) ** 2 / y + 3 * np.log(y)
        return np.where(y > 0, 0.5 * (np.log(self.precision / (2 * np.pi)) - kernel), -np.inf)

    def _log_tails(self, y: Floats) -> tuple[Floats, Floats]:
        """Both terms of F share a factor, which Mills's ratio leaves out."""
        root, ratio = np.sqrt(self.precision / (2 * y)), y / self.mu
        near, far = root * (ratio - 1), root * (ratio + 1)
        terms = scipy.special.erfcx(np.abs(near)) + np.where(near < 0, 1, -1) * scipy.special.erfcx(far)
        outer = np.log(np.maximum(terms, 0) / 2) - near**2
        inner = np.log(-np.expm1(outer))
        return np.where(near < 0, outer, inner), np.where(near < 0, inner, outer)

    def _log_cdf(self, y: Floats) -> Floats:
        return self._log_tails(y)[0]

    def _log_sf(self, y: Floats) -> Floats:
        return self._log_tails(y)[1]

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return rng.wald(self.mu, self.precision)

    def _var(self) -> Floats:
        return self.mu**3 / self.precision


@dataclass(frozen=True, eq=False)
class Beta(Distribution):
    """With a mean and a precision."""

    mu: Floats
    precision: Floats | float

    name = "beta"
    support = (0.0, 1.0)

    def _is_valid(self) -> Bools:
        return (self.mu >= 0) & (self.mu <= 1) & (self.precision > 0)

    @property
    def shapes(self) -> tuple[Floats, Floats]:
        precision = np.minimum(self.precision, 1 / TINY)
        return np.maximum(self.mu * precision, TINY), np.maximum((1 - self.mu) * precision, TINY)

    def _log_density(self, y: Floats) -> Floats:
        (a, b), mu, special = self.shapes, self.mu, scipy.special
        plain = special.xlogy(a - 1, y) + special.xlog1py(b - 1, -y) - special.betaln(a, b)
        kernel = a * np.log1p((y - mu) / mu) + b * np.log1p((mu - y) / (1 - mu)) - np.log(y) - np.log1p(-y)
        is_central = 2 * np.abs(y - mu) < np.minimum(mu, 1 - mu)
        return np.where(is_central, log_beta_peak(a, b) + kernel, plain)

    def _tail(self, y: Floats, side: int) -> Floats:
        a, b = self.shapes
        is_normal = np.minimum(a, b) > _NORMAL_SHAPE
        a, b = np.where(is_normal, 1.0, a), np.where(is_normal, 1.0, b)
        tail = beta_tail(a, b, y, 1 - y) if side < 0 else beta_tail(b, a, 1 - y, y)
        return np.where(is_normal, scipy.special.ndtr(side * (self.mu - y) / np.sqrt(self._var())), tail)

    def _cdf(self, y: Floats) -> Floats:
        return self._tail(y, -1)

    def _sf(self, y: Floats) -> Floats:
        return self._tail(y, 1)

    def _ppf(self, q: Floats) -> Floats:
        a, b = self.shapes
        found = self.mu + np.sqrt(self._var()) * scipy.special.ndtri(q)
        rows = (np.minimum(a, b) <= _NORMAL_SHAPE) & (self._var() > 0)
        found[rows] = scipy.special.betaincinv(a[rows], b[rows], q[rows])
        return np.asarray(found)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        # A share that has rounded to 0 or 1 would be no valid response.
        return beta_draws(*self.shapes, rng).clip(TINY, 1 - EPS / 2)

    def _mean(self) -> Floats:
        return self.mu

    def _var(self) -> Floats:
        return self.mu * (1 - self.mu) / (1 + self.precision)
