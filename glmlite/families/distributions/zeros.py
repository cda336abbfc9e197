"""Counts whose zeros have a probability of their own. Each scales a count's positive masses by one factor c.

    zero-inflated    c = 1 − zero
    hurdle           c = positive / P(count > 0)

So P(Y > y) = c P(count > y), and the first two moments are c times the count's.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.families.distributions.base import Discrete, Distribution, FromLogTails

# Drawing again replaces a zero, so many times. What is left then has few positive values, and is drawn by its quantile.
_REDRAWS = 4


@dataclass(frozen=True, eq=False)
class _OwnZeros(FromLogTails, Discrete):
    count: Distribution

    @property
    @abstractmethod
    def _log_zero(self) -> Floats:
        """The log of P(Y = 0)."""

    @property
    @abstractmethod
    def _log_factor(self) -> Floats: ...

    def _log_density(self, y: Floats) -> Floats:
        return np.where(y == 0, self._log_zero, self._log_factor + self.count.log_mass(y))

    def _log_sf(self, y: Floats) -> Floats:
        return np.minimum(self._log_factor + self.count.log_sf(y), 0.0)

    def _mean(self) -> Floats:
        return np.asarray(np.exp(self._log_factor + np.log(self.count.mean())))


@dataclass(frozen=True, eq=False)
class ZeroInflated(_OwnZeros):
    """An excess zero with the probability `zero`, and otherwise a `count`."""

    zero: Floats

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"zero-inflated {self.count.name}"

    @property
    def _log_zero(self) -> Floats:
        return self._log_cdf(np.zeros(self.shape))

    @property
    def _log_factor(self) -> Floats:
        return np.log1p(-self.zero)

    def _log_cdf(self, y: Floats) -> Floats:
        return np.minimum(np.logaddexp(np.log(self.zero), self._log_factor + self.count.log_cdf(y)), 0.0)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return np.where(rng.random(self.shape) < self.zero, 0.0, self.count.rvs(rng))

    def _var(self) -> Floats:
        return (1 - self.zero) * (self.count.var() + self.zero * self.count.mean() ** 2)


@dataclass(frozen=True, eq=False)
class Hurdle(_OwnZeros):
    """With the probability `positive`, a `count` that is truncated at zero; and otherwise zero."""

    positive: Floats

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"hurdle {self.count.name}"

    def _is_valid(self) -> Bools:
        return np.asarray((self.positive == 0) | (self.count.mean() > 0))

    @property
    def _log_zero(self) -> Floats:
        return np.log1p(-self.positive)

    @property
    def _log_factor(self) -> Floats:
        return np.where(self.positive > 0, np.log(self.positive) - self.count.log_sf(0.0), -np.inf)

    def _log_cdf(self, y: Floats) -> Floats:
        # The count's mass from 1 to y is a difference of whichever tails are the smaller.
        up_to = self.count.log_cdf(y)
        between = up_to + np.log(-np.expm1(np.minimum(self.count.log_cdf(0.0) - up_to, 0.0)))
        from_below = np.logaddexp(self._log_zero, self._log_factor + between)
        found = np.where(up_to < np.log(0.5), from_below, np.log(-np.expm1(self._log_sf(y))))
        return np.where(y == 0, self._log_zero, found)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        drawn, rows = np.zeros(self.shape), np.flatnonzero(rng.random(self.shape) < self.positive)
        for _ in range(_REDRAWS):
            drawn[rows] = self.count.take(rows).rvs(rng)
            rows = rows[drawn[rows] == 0]
        drawn[rows] = Hurdle(self.count.take(rows), np.ones(len(rows))).ppf(rng.random(len(rows))).clip(1)
        return drawn

    def _var(self) -> Floats:
        mean, own = self._mean(), self.count.mean()
        spread = np.exp(self._log_factor + np.log(self.count.var()))
        return np.maximum(spread + mean * (own - mean), 0.0)
