"""Families for measurements.

Their variance functions and unit deviances are

    Gaussian            V = 1     d = (y − μ)²
    Gamma               V = μ²    d = 2 [y / μ − 1 − log(y / μ)]
    inverse Gaussian    V = μ³    d = (y / μ − 1)² / y
"""

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.families import distributions
from glmlite.families.base import Family
from glmlite.families.links import POSITIVE, Identity, Log


class Gaussian(Family):
    """Measurements with constant variance. Weights are precisions.

    Parameters
    ----------
    link : str or Link, default "identity"

    Examples
    --------
    >>> model = gl.fit("bwt ~ smoke", gl.datasets.birthwt(), gl.Gaussian())
    >>> model.params.round(1).to_dict()
    {'(Intercept)': 3055.7, 'smoke': -283.8}
    """

    likelihood_parameters = 1

    @property
    def constant_weights(self) -> bool:
        return isinstance(self.link, Identity)

    def variance(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.square(y - mu)

    def likelihood_scale(self, deviance: float, rows: float, total_weight: float) -> float:
        return deviance / rows

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        return -0.5 * (np.log(2 * np.pi * scale / weights) + weights * np.square(y - mu) / scale)

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        return distributions.Normal(mu, np.sqrt(scale / np.where(weights > 0, weights, np.nan)))


class PositiveFamily(Family):
    """A family whose responses are all above zero."""

    mean_range = POSITIVE
    likelihood_parameters = 1

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return y <= 0, "must be positive. For amounts with exact zeros, use gl.Tweedie(power=1.5)"


class Gamma(PositiveFamily):
    """Positive measurements with a constant coefficient of variation.

    Parameters
    ----------
    link : str or Link, default "inverse"

    Examples
    --------
    >>> model = gl.fit("bwt ~ smoke", gl.datasets.birthwt(), gl.Gamma(link="log"))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 8.02, 'smoke': -0.1}
    """

    name = "Gamma"
    default_link = "inverse"

    @property
    def constant_weights(self) -> bool:
        return isinstance(self.link, Log)

    def variance(self, mu: Floats) -> Floats:
        return mu * mu

    def variance_slope(self, mu: Floats) -> Floats:
        return 2 * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        ratio = y / (mu * scale)
        return np.asarray(weights * (np.log(ratio) / scale - ratio - np.log(y) - scipy.special.gammaln(1 / scale)))

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        return distributions.Gamma(mu, weights / scale)


class InverseGaussian(PositiveFamily):
    """Positive measurements whose variance grows as the cube of the mean.

    Parameters
    ----------
    link : str or Link, default "1/mu^2"

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), gl.InverseGaussian(link="log"))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 3.44, 'woolB': -0.21}
    """

    name = "inverse.gaussian"
    default_link = "1/mu^2"

    def variance(self, mu: Floats) -> Floats:
        return mu * mu * mu

    def variance_slope(self, mu: Floats) -> Floats:
        return 3 * mu * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return np.square(y / mu - 1) / y

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        return np.asarray(
            -0.5 * weights * (np.log(2 * np.pi * scale) + 3 * np.log(y) + self.unit_deviance(y, mu) / scale)
        )

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        return distributions.InverseGaussian(mu, weights / scale)
