"""Families that are named by their variance function.

A quasi family has the deviance of the full family with the same variance. A Tweedie family has V = μᵖ and, for a
power other than 0, 1, 2 or 3, which are full families too,

    d = 2 [y²⁻ᵖ / ((1 − p) (2 − p)) − y μ¹⁻ᵖ / (1 − p) + μ²⁻ᵖ / (2 − p)].
"""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.errors import GlmliteError
from glmlite.families.base import Family, Working
from glmlite.families.binomial import Binomial
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import START_ABOVE_ZERO, Poisson
from glmlite.families.links import POSITIVE, WHOLE_LINE, Identity, Link
from glmlite.refusals import knows_habits, require_choice

# R starts a quasi model of proportions this far inside 0 and 1, where the link is finite.
_START_MARGIN = 0.001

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

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), gl.Quasi(link="log", variance="mu^2"))
    >>> round(float(model.dispersion), 2)
    0.2
    """

    _least_deviance_at_zero = 0.0

    def __init__(self, link: str | Link | None = None, variance: str = "constant") -> None:
        super().__init__(link)
        self._variance = str(variance).replace(" ", "")
        require_choice("variance", self._variance, list(_BY_VARIANCE))
        self._full = _BY_VARIANCE[self._variance]
        self.mean_range = self._full.mean_range

    def variance(self, mu: Floats) -> Floats:
        return self._full.variance(mu)

    def variance_slope(self, mu: Floats) -> Floats:
        return self._full.variance_slope(mu)

    @cached_property
    def _full_with_link(self) -> Family:
        """The full family with this variance and link, whose formulas avoid cancellation."""
        return self._full.with_link(self.link)

    def working(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        if self._variance == "mu^2":
            return super().working(y, weights, eta)
        return self._full_with_link.working(y, weights, eta)

    def working_in_tails(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        if self._variance == "mu^2":
            return super().working_in_tails(y, weights, eta)
        return self._full_with_link.working_in_tails(y, weights, eta)

    def log_variance_derivative(self, eta: Floats) -> Floats:
        return self._full_with_link.log_variance_derivative(eta)

    @property
    def constant_weights(self) -> bool:
        return self._full_with_link.is_least_squares

    @cached_property
    def for_descent(self) -> Family:
        unfloored = copy.copy(self)
        unfloored._least_deviance_at_zero = -np.inf
        return unfloored

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        deviance = self._full.unit_deviance(y, mu)
        if self._variance == "mu^2":
            # A zero's deviance is infinite here. R counts this in its place; the estimates do not depend on it.
            return np.where(y == 0, np.maximum(2 * (np.log(mu) - 1), self._least_deviance_at_zero), deviance)
        return deviance

    def start(self, y: Floats, trials: Floats) -> Floats:
        if self._variance == "mu(1-mu)":
            return np.clip(y, _START_MARGIN, 1 - _START_MARGIN)
        return y if self._variance == "constant" else y + START_ABOVE_ZERO * (y == 0)

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return self._full.refused(y) if self._variance == "mu^3" else super().refused(y)

    def options(self) -> dict[str, Any]:
        return {"variance": self._variance}


class Tweedie(Family):
    """Responses with variance μ ** power. Between 1 and 2 these are amounts with exact zeros.

    Parameters
    ----------
    power : float, default 1.5
        0, or at least 1.
    link : str or Link, default "log"

    Examples
    --------
    >>> model = gl.fit("Days ~ Eth", gl.datasets.quine(), gl.Tweedie(power=1.5))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 3.06, 'EthN': -0.56}
    """

    name = "Tweedie"
    default_link = "log"

    @knows_habits
    def __init__(self, power: float = 1.5, link: str | Link | None = None) -> None:
        super().__init__(link)
        if not (isinstance(power, int | float | np.number) and (power == 0 or 1 <= power < np.inf)):
            raise GlmliteError(f"No Tweedie distribution has power={power!r}. Use 0, or a number from 1 up.")
        self._power = float(power)
        self._full = _BY_POWER.get(self._power)
        self.mean_range = POSITIVE if power else WHOLE_LINE

    @property
    def power(self) -> float:
        """The power of the mean in the variance."""
        return self._power

    def variance(self, mu: Floats) -> Floats:
        return mu**self._power

    def variance_slope(self, mu: Floats) -> Floats:
        return self._power * mu ** (self._power - 1) if self._power else np.zeros_like(mu)

    @property
    def constant_weights(self) -> bool:
        return not self._power and isinstance(self.link, Identity)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if self._full:
            return self._full.unit_deviance(y, mu)
        p = self._power
        return 2 * (y ** (2 - p) / ((1 - p) * (2 - p)) + mu ** (1 - p) * (mu / (2 - p) - y / (1 - p)))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(y + START_ABOVE_ZERO * (y == 0))

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return _BY_POWER[min(int(self._power), 2)].refused(y)

    def sample(self, mu: Floats, weights: Floats, scale: float, rng: np.random.Generator) -> Floats:
        if self._full:
            return self._full.sample(mu, weights / scale, 1.0, rng)
        if self._power > 2:
            raise GlmliteError("Tweedie responses can be simulated for a power of 0, 1 to 2, or 3.")
        # A Poisson number of gamma amounts.
        p = self._power
        events = rng.poisson(weights * mu ** (2 - p) / (scale * (2 - p)))
        return rng.gamma(events * (2 - p) / (p - 1), scale * (p - 1) * mu ** (p - 1) / weights)

    def options(self) -> dict[str, Any]:
        return {"power": self._power}
