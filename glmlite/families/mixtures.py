"""Distributions whose parameters are themselves random: a group's effects, or the error of the estimates.

With a normal linear predictor η + sZ, a tail or a mass at y is ∫ φ(z) F(y | η + sz) dz. Where the response varies
little beside s, as a large count does, F is nearly a step, at the z* that makes y the mean. With ω for the response's
standard deviation in the units of z, the integrand bends around z* / (1 + ω²), on the scale ω / √(1 + ω²). So the line
is cut into panels both there and where φ bends, and each panel gets Gauss and Legendre's rule.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from glmlite.arrays import TINY, Bools, Floats, Ints
from glmlite.families.base import Family, distribution_of
from glmlite.families.distributions import Distribution, Normal
from glmlite.families.distributions.base import FromLogTails
from glmlite.families.distributions.quantiles import continuous_quantiles, whole_quantiles

_EVEN_CUTS = np.array([-8, -5.5, -3.5, -1.7, 0, 1.7, 3.5, 5.5, 8])
_CUTS_AT_STEP = np.array([-18, -10, -5.5, -3, -1.3, 0, 1.3, 3, 5.5, 10, 18])
_POINTS, _SHARES = legendre.leggauss(6)
# For moments, which have no step, but under the log link may come from far out.
_MOMENT_NODES = np.linspace(-16, 16, 257)
# Rows are mixed so many at a time, which bounds the memory that their parts take.
_ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class _Mixture(FromLogTails):
    typical: Distribution
    """One of the parts, with which they all share their support."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"mixed {self.typical.name}"

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.typical.is_discrete

    @property
    def support(self) -> tuple[Floats | float, Floats | float]:
        return self.typical.support

    @property
    def points_per_unit(self) -> Floats | float:
        return self.typical.points_per_unit

    @abstractmethod
    def _parts(self, y: Floats | None) -> tuple[Distribution, Floats]:
        """As parts × rows, with the logs of their weights: for the probabilities at y, or for the moments."""

    def _in_pieces(self, compute: Callable[[Self, slice], Floats]) -> Floats:
        pieces = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, self.shape[0], _ROWS_AT_ONCE))
        return np.concatenate([compute(self.take(rows), rows) for rows in pieces])

    def _weighted_parts(self, y: Floats | None) -> tuple[Distribution, Floats]:
        """Those without a distribution are left out."""
        parts, logs = self._parts(y)
        logs = np.where(parts.is_defined, logs, -np.inf)
        return parts, logs - _log_sum(logs)

    def _mixed(self, method: str, y: Floats) -> Floats:
        def compute(own: Self, rows: slice) -> Floats:
            parts, logs = own._weighted_parts(y[rows])
            return _log_sum(np.where(logs > -np.inf, logs + getattr(parts, method)(y[rows]), -np.inf))

        return self._in_pieces(compute)

    def _log_density(self, y: Floats) -> Floats:
        return self._mixed("log_density", y)

    def _log_mass(self, y: Floats) -> Floats:
        return self._mixed("log_mass", y)

    def _log_cdf(self, y: Floats) -> Floats:
        return np.minimum(self._mixed("log_cdf", y), 0.0)

    def _log_sf(self, y: Floats) -> Floats:
        return np.minimum(self._mixed("log_sf", y), 0.0)

    def _log_below(self, y: Floats) -> Floats:
        return self._mixed("log_below", y)

    def log_below(self, y: ArrayLike) -> Floats:
        return self._at(y, "_log_below", -np.inf, 0.0)

    def _ppf(self, q: Floats) -> Floats:
        return (whole_quantiles if self.is_discrete else continuous_quantiles)(self, q)

    def _moment(self, rows: slice, *, is_second: bool) -> Floats:
        parts, logs = self._weighted_parts(None)
        shares, means = np.exp(logs), parts.mean()
        mean = np.nansum(shares * means, axis=0)
        return np.asarray(np.nansum(shares * (parts.var() + (means - mean) ** 2), axis=0) if is_second else mean)

    def _mean(self) -> Floats:
        return self._in_pieces(partial(_Mixture._moment, is_second=False))

    def _var(self) -> Floats:
        return self._in_pieces(partial(_Mixture._moment, is_second=True))


def _log_sum(logs: Floats) -> Floats:
    """Of the columns. Several times as fast as scipy's `logsumexp`."""
    largest = np.nan_to_num(logs.max(axis=0), posinf=0.0, neginf=0.0)
    return np.asarray(largest + np.log(np.exp(logs - largest).sum(axis=0)))


@dataclass(frozen=True, eq=False)
class EqualMixture(_Mixture):
    """Each row has several distributions, which are as likely as each other."""

    stacked: Callable[[Ints], Distribution]
    """The parts at some positions, among those of every row."""
    positions: Ints
    """Those of each row's first part."""
    steps: Sequence[int]
    """From there to each of its parts."""

    @classmethod
    def of(cls, typical: Distribution, parts: Sequence[Distribution]) -> "EqualMixture":
        (count,) = typical.shape
        return cls(typical, Distribution.joined(parts).take, np.arange(count), range(0, count * len(parts), count or 1))

    def _parts(self, y: Floats | None) -> tuple[Distribution, Floats]:
        return self.stacked(np.add.outer(self.steps, self.positions)), np.zeros((len(self.steps), 1))

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return self.stacked(self.positions + rng.choice(self.steps, self.shape)).rvs(rng)


def given_eta(family: Family, eta: Floats, weights: Floats, scale: float) -> Distribution:
    """A family's distribution, which is undefined where a finite η gives no valid mean."""
    low, high = family.eta_range
    with np.errstate(all="ignore"):
        mu = family.link.inverse(np.where(np.isinf(eta) | ((low < eta) & (eta < high)), eta, np.nan).ravel())
        return distribution_of(family, mu.reshape(eta.shape).clip(*family.mean_range), weights, scale)


def over_normal(family: Family, eta: Floats, spread: Floats, weights: Floats, scale: float) -> Distribution:
    """A family's distribution when η has a normal error, of which the part that gives no valid mean is cut off."""
    with np.errstate(all="ignore"):
        typical = distribution_of(family, np.full(len(eta), family.middle_mean), weights, scale)
    if family.is_least_squares and isinstance(typical, Normal):
        return Normal(eta, np.hypot(typical.sigma, spread))
    return _OverNormal(typical, family, eta, np.maximum(spread, TINY), weights, scale)


def link_variance(family: Family, mu: Floats, weights: Floats, scale: float) -> Floats:
    """About the variance of the link of a response with this mean."""
    return np.asarray(scale * family.variance(mu) / (weights * family.link.mean(family.link.link(mu))[1] ** 2))


@dataclass(frozen=True, eq=False)
class _OverNormal(_Mixture):
    family: Family
    eta: Floats
    spread: Floats
    weights: Floats
    scale: float

    @cached_property
    def _valid_range(self) -> Any:
        """In z."""
        return np.nan_to_num([(end - self.eta) / self.spread for end in self.family.eta_range], nan=np.nan)

    def _is_valid(self) -> Bools:
        low, high = self._valid_range
        has_room = (low < _EVEN_CUTS[-2]) & (high > _EVEN_CUTS[1])
        return np.where(np.isinf(self.eta), self._given(np.zeros(self.shape)).is_defined, has_room)

    def _given(self, z: Floats) -> Distribution:
        return given_eta(self.family, self.eta + self.spread * z, self.weights, self.scale)

    def _parts(self, y: Floats | None) -> tuple[Distribution, Floats]:
        if y is None:
            return self._given(_MOMENT_NODES[:, None]), -(_MOMENT_NODES[:, None] ** 2) / 2
        family, weights = self.family, self.weights
        if family.takes_trials:
            mu = (y + 0.5) / (weights + 1)
        else:
            # Where zero has mass, its step is at about the mean whose own standard deviation reaches zero.
            mu = y + 0.5 / self.points_per_unit if self.is_discrete else y
            mu = np.where(mu == 0, self._mean_at_step_of_zero(), mu)
        step = (family.link.link(mu) - self.eta) / self.spread
        squared = link_variance(family, mu, weights, self.scale) / self.spread**2
        cuts = np.nan_to_num(
            step / (1 + squared) + _CUTS_AT_STEP[:, None] / np.sqrt(1 + 1 / squared), posinf=0, neginf=0
        )
        ends = np.sort(np.vstack([cuts, np.tile(_EVEN_CUTS[:, None], len(y))]), axis=0)
        ends = np.where(np.isinf(self.eta), ends, ends.clip(*self._valid_range))[:, None]
        halves = np.diff(ends, axis=0) / 2
        nodes = (ends[:-1] + halves * (1 + _POINTS[:, None])).reshape(-1, len(y))
        return self._given(nodes), np.log(halves * _SHARES[:, None]).reshape(nodes.shape) - nodes**2 / 2

    def _mean_at_step_of_zero(self) -> Floats:
        """For a variance that is a power of the mean, the mean that equals its standard deviation."""
        one = np.ones(1)
        power = self.family.variance_slope(one) / self.family.variance(one)
        return np.asarray((self.scale * self.family.variance(one) / self.weights) ** (1 / (2 - power)))

    def _rvs(self, rng: np.random.Generator) -> Floats:
        low, high = np.where(np.isinf(self.eta), [[0.0], [1.0]], scipy.special.ndtr(self._valid_range))
        return self._given(scipy.special.ndtri(rng.uniform(low, high))).rvs(rng)
