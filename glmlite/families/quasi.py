"""Families that are named by their variance function."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.errors import GlmliteError, require_choice
from glmlite.families.base import Family, Working
from glmlite.families.binomial import Binomial
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import Poisson
from glmlite.families.links import POSITIVE, WHOLE_LINE, Identity, Link

_BY_POWER: dict[float, Family] = {0: Gaussian(), 1: Poisson(), 2: Gamma(), 3: InverseGaussian()}
_BY_VARIANCE: dict[str, Family] = {
    "constant": Gaussian(),
    "mu(1-mu)": Binomial(),
    "mu": Poisson(),
    "mu^2": Gamma(),
    "mu^3": InverseGaussian(),
}


class Quasi(Family):
    """A link and a variance function, with no distribution.

    Parameters
    ----------
    link : str or Link, default "identity"
    variance : {"constant", "mu(1-mu)", "mu", "mu^2", "mu^3"}, default "constant"
    """

    _least_at_zero = 0.0

    def __init__(self, link: str | Link | None = None, variance: str = "constant") -> None:
        super().__init__(link)
        self._variance = str(variance).replace(" ", "")
        require_choice("variance", self._variance, list(_BY_VARIANCE))
        self._like = _BY_VARIANCE[self._variance]
        self.mean_range = self._like.mean_range

    def variance(self, mu: Floats) -> Floats:
        return self._like.variance(mu)

    def variance_slope(self, mu: Floats) -> Floats:
        return self._like.variance_slope(mu)

    @cached_property
    def _same(self) -> Family:
        """The full family with this variance and link, which knows how to keep its digits."""
        return self._like.with_link(self.link)

    def working(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        return super().working(y, weights, eta) if self._variance == "mu^2" else self._same.working(y, weights, eta)

    def working_in_tails(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        if self._variance == "mu^2":
            return super().working_in_tails(y, weights, eta)
        return self._same.working_in_tails(y, weights, eta)

    def log_variance_derivative(self, eta: Floats) -> Floats:
        return self._same.log_variance_derivative(eta)

    @property
    def constant_weights(self) -> bool:
        return self._same.is_least_squares

    @cached_property
    def for_descent(self) -> Family:
        unfloored = copy.copy(self)
        unfloored._least_at_zero = -np.inf
        return unfloored

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        deviance = self._like.unit_deviance(y, mu)
        if self._variance == "mu^2":
            # A zero's deviance is infinite here. R counts this in its place; the estimates do not depend on it.
            return np.where(y == 0, np.maximum(2 * (np.log(mu) - 1), self._least_at_zero), deviance)
        return deviance

    def start(self, y: Floats, trials: Floats) -> Floats:
        if self._variance == "mu(1-mu)":
            return np.clip(y, 0.001, 0.999)
        return y if self._variance == "constant" else y + 0.1 * (y == 0)

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return self._like.refused(y) if self._variance == "mu^3" else super().refused(y)

    def options(self) -> dict[str, Any]:
        return {"variance": self._variance}


class Tweedie(Family):
    """Responses with variance μ ** power. Between 1 and 2 these are amounts with exact zeros.

    Parameters
    ----------
    power : float, default 1.5
        0, or at least 1.
    link : str or Link, default "log"
    """

    name = "Tweedie"
    default_link = "log"

    def __init__(self, power: float = 1.5, link: str | Link | None = None) -> None:
        super().__init__(link)
        if not (isinstance(power, int | float | np.number) and (power == 0 or 1 <= power < np.inf)):
            raise GlmliteError(f"No Tweedie distribution has power={power!r}. Use 0, or a number from 1 up.")
        self._power = float(power)
        self._like = _BY_POWER.get(self._power)
        self.mean_range = POSITIVE if power else WHOLE_LINE

    def variance(self, mu: Floats) -> Floats:
        return mu**self._power

    def variance_slope(self, mu: Floats) -> Floats:
        return self._power * mu ** (self._power - 1) if self._power else np.zeros_like(mu)

    @property
    def constant_weights(self) -> bool:
        return not self._power and isinstance(self.link, Identity)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if self._like:
            return self._like.unit_deviance(y, mu)
        one, two = 1 - self._power, 2 - self._power
        return 2 * (y**two / (one * two) + mu**one * (mu / two - y / one))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(y + 0.1 * (y == 0))

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return _BY_POWER[min(int(self._power), 2)].refused(y)

    def sample(self, mu: Floats, weights: Floats, scale: float, rng: np.random.Generator) -> Floats:
        if self._like:
            return self._like.sample(mu, weights / scale, 1.0, rng)
        if self._power > 2:
            raise GlmliteError("Tweedie responses can be simulated for a power of 0, 1 to 2, or 3.")
        # A Poisson number of gamma amounts.
        one, two = self._power - 1, 2 - self._power
        events = rng.poisson(weights * mu**two / (scale * two))
        return rng.gamma(events * two / one, scale * one * mu**one / weights)

    def options(self) -> dict[str, Any]:
        return {"power": self._power}
