"""The Tweedie family, whose variance is V = μᵖ.

The powers 0, 1, 2 and 3 have the deviances of the Gaussian, Poisson, gamma and inverse Gaussian families. Otherwise

    d = 2 [y²⁻ᵖ / ((1 − p) (2 − p)) − y μ¹⁻ᵖ / (1 − p) + μ²⁻ᵖ / (2 − p)].

A row of prior weight w has the dispersion φ / w. `tweedie_series` has the density.
"""

from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.errors import GlmliteError
from glmlite.families import distributions, tweedie_series
from glmlite.families.base import Family
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import START_ABOVE_ZERO, Poisson
from glmlite.families.distributions.sampled import Sampled
from glmlite.families.links import POSITIVE, WHOLE_LINE, Identity, Link, Log
from glmlite.refusals import knows_habits

USUAL_POWER = 1.5
"""The default, which also stands in for a power that is yet to be estimated."""
# This near to 1 or 2, the deviance's plain formula loses the digits that the iterations need.
_NEAR_WHOLE = 1e-3

_BY_POWER: dict[float, Family] = {0: Gaussian(), 1: Poisson(), 2: Gamma(), 3: InverseGaussian()}


class Tweedie(Family):
    """Responses with variance μ ** power. Between 1 and 2 these are amounts with exact zeros.

    There is a likelihood for the powers 0 and 3, and above 1 up to 2. A fit's `llf` is at the dispersion that maximises
    it, and its `dispersion` is Pearson's, as in R's ``glm``.

    Parameters
    ----------
    power : float or None, default 1.5
        0, or at least 1. With None, `fit` estimates it by maximum likelihood, from 1.01 to 2.
    link : str or Link, default "log"

    Examples
    --------
    >>> model = gl.fit("Days ~ Eth", gl.datasets.quine(), gl.Tweedie(power=1.5))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 3.06, 'EthN': -0.56}
    >>> round(gl.update(model, family=gl.Tweedie(power=None)).family.power, 2)
    1.51
    """

    name = "Tweedie"
    default_link = "log"

    @knows_habits
    def __init__(self, power: float | None = USUAL_POWER, link: str | Link | None = None) -> None:
        super().__init__(link)
        is_number = isinstance(power, int | float | np.number)
        if power is not None and not (is_number and (power == 0 or 1 <= power < np.inf)):
            raise GlmliteError(
                f"No Tweedie distribution has power={power!r}. Use 0, a number from 1 up, or None to estimate it."
            )
        self._is_given = power is not None
        self._power = USUAL_POWER if power is None else float(power)
        self._full = _BY_POWER.get(self._power)
        self.mean_range = POSITIVE if self._power else WHOLE_LINE
        self.likelihood_parameters = int(tweedie_series.has_density(self._power))

    @property
    def power(self) -> float | None:
        """The power of the mean in the variance; None until it has been estimated."""
        return self._power if self._is_given else None

    def variance(self, mu: Floats) -> Floats:
        return mu**self._power

    def variance_slope(self, mu: Floats) -> Floats:
        return self._power * mu ** (self._power - 1) if self._power else np.zeros_like(mu)

    def log_variance_derivative(self, eta: Floats) -> Floats:
        if isinstance(self.link, Log):
            return np.full_like(eta, self._power)
        return super().log_variance_derivative(eta)

    @property
    def constant_weights(self) -> bool:
        return not self._power and isinstance(self.link, Identity)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if self._full:
            return self._full.unit_deviance(y, mu)
        p = self._power
        if min(abs(p - 1), abs(p - 2)) < _NEAR_WHOLE:
            return tweedie_series.exact_deviance(y, mu, p)
        return 2 * (y ** (2 - p) / ((1 - p) * (2 - p)) + mu ** (1 - p) * (mu / (2 - p) - y / (1 - p)))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(y + START_ABOVE_ZERO * (y == 0))

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return _BY_POWER[min(int(self._power), 2)].refused(y)

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        if self.power is None or not tweedie_series.has_density(self.power):
            return super().log_density(y, mu, weights, trials, scale)
        with np.errstate(divide="ignore"):
            y, mu, dispersion = np.broadcast_arrays(*np.atleast_1d(y, mu, np.divide(scale, weights)))
        return tweedie_series.log_density(y, mu, dispersion, self.power)

    def sample(self, mu: Floats, weights: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return (
            self._full.sample(mu, weights / scale, 1.0, rng) if self._full else super().sample(mu, weights, scale, rng)
        )

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        if self._power == 1:
            # Its mass is on the multiples of the dispersion, where no response lies.
            return Sampled(self, mu, weights, scale)
        if self._full:
            return self._full.distribution(mu, weights / scale, 1.0)
        if self._power > 2 or self.power is None:
            raise GlmliteError(
                f"Tweedie responses have draws for a power of 0, 1 to 2, or 3, not {self.power}. Fit with one of these."
            )
        return distributions.Tweedie(mu, scale / np.where(weights > 0, weights, np.nan), self._power)

    def options(self) -> dict[str, Any]:
        return {"power": self.power}
