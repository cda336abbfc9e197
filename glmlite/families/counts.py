"""Families for counts.

Their variance functions and unit deviances are

    Poisson              V = μ             d = 2 [y log(y / μ) − (y − μ)]
    negative binomial    V = μ + μ² / θ    d = 2 [y log(y / μ) − (y + θ) log((y + θ) / (μ + θ))]
"""

from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.errors import GlmliteError
from glmlite.families import distributions
from glmlite.families.base import Family, Working, relative_entropy, weighted
from glmlite.families.links import POSITIVE, Link, Log
from glmlite.refusals import knows_habits

START_ABOVE_ZERO = 0.1
"""What R adds to a count of zero for its starting mean, whose logarithm must be finite."""
WHOLE_TOLERANCE = 1e-7
"""How far a count may be from an integer: room for the rounding in one that was computed, as from a rate."""
# Below this, R's four decimals show fewer than three digits of θ.
_SMALL_THETA = 0.01
STORED_TOLERANCE = 1e-6
"""A proportion that was stored in single precision gives back its successes only to about this share."""


class CountFamily(Family):
    """The variance μ and its deviance."""

    default_link = "log"
    mean_range = POSITIVE

    @property
    def gentle_weights(self) -> bool:
        return type(self.link) is Log

    def variance(self, mu: Floats) -> Floats:
        return mu

    def variance_slope(self, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (relative_entropy(y, mu) - (y - mu))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return y + START_ABOVE_ZERO

    def refused(self, y: Floats) -> tuple[Bools, str]:
        return y < 0, "cannot be negative. Correct these values, or set them to missing"


class Poisson(CountFamily):
    """Counts whose variance equals their mean.

    Parameters
    ----------
    link : str or Link, default "log"

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), gl.Poisson())
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 3.44, 'woolB': -0.21}
    """

    fixed_dispersion = True

    def working(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        if not isinstance(self.link, Log):
            return super().working(y, weights, eta)
        mu = np.exp(eta)
        residual = y - mu
        deviance = relative_entropy(y, mu)
        deviance -= residual
        deviance *= 2
        return Working(weighted(deviance, weights), weighted(residual, weights), weighted(mu, weights))

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        return np.where(is_whole(y), weights * _poisson_log_density(y, mu), -np.inf)

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        return distributions.Averaged(distributions.Poisson(mu * weights), weights)


class QuasiPoisson(CountFamily):
    """Counts or amounts whose variance is a multiple of their mean.

    Parameters
    ----------
    link : str or Link, default "log"

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), gl.QuasiPoisson())
    >>> round(float(model.dispersion), 2)
    4.26
    """


class NegativeBinomial(CountFamily):
    """Counts with variance μ + μ² / θ.

    Parameters
    ----------
    theta : float, optional
        The shape θ. Left out, it is estimated by maximum likelihood with the dispersion fixed at 1, as by
        ``MASS::glm.nb``. Given, the dispersion is estimated, as by R's ``glm``.
    link : str or Link, default "log"

    Examples
    --------
    >>> model = gl.fit("Days ~ Eth + Age", gl.datasets.quine(), gl.NegativeBinomial())
    >>> round(float(model.theta), 2)
    1.25
    """

    @knows_habits
    def __init__(self, theta: float | None = None, link: str | Link | None = None) -> None:
        super().__init__(link)
        if theta is not None and not (isinstance(theta, int | float | np.number) and theta > 0):
            raise GlmliteError(f"theta={theta!r} must be a positive number, or None to estimate it.")
        self._theta = None if theta is None else float(theta)

    @property
    def theta(self) -> float | None:
        """The shape; None until it has been estimated, and infinite for the Poisson limit."""
        return self._theta

    @property
    def name(self) -> str:
        return "Negative Binomial" + ("" if self._theta is None else f"({round(self._theta, 4):.7g})")

    @property
    def description(self) -> str:
        """The name has θ to R's four decimals, which is not enough for a small one."""
        is_small = self._theta is not None and self._theta < _SMALL_THETA
        return f"Negative Binomial({self._theta:.4g})" if is_small else self.name

    @property
    def gentle_weights(self) -> bool:
        return False

    @property
    def _overdispersion(self) -> float:
        """1 / θ, which is 0 for the Poisson limit."""
        return 0.0 if self._theta is None else 1 / self._theta

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 + self._overdispersion * mu)

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 + 2 * self._overdispersion * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if not self._overdispersion:
            return super().unit_deviance(y, mu)
        theta = 1 / self._overdispersion
        # log((y + θ) / (μ + θ)), without cancellation, whichever of y and μ is larger.
        log_ratio = np.copysign(np.log1p(np.abs(y - mu) / (np.minimum(y, mu) + theta)), y - mu)
        return 2 * (relative_entropy(y, mu) - (y + theta) * log_ratio)

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.asarray(y + (y == 0) / 6)  # As in MASS.

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        if not self._overdispersion:
            return weights * _poisson_log_density(y, mu)
        special = scipy.special
        theta = 1 / self._overdispersion
        log_choose = -special.betaln(theta, y + 1) - np.log(y + theta)
        return np.asarray(weights * (log_choose + special.xlogy(y, mu / (mu + theta)) - theta * np.log1p(mu / theta)))

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        if not self._overdispersion:
            return distributions.Averaged(distributions.Poisson(mu * weights), weights)
        total = distributions.NegativeBinomial(mu * weights, weights / self._overdispersion)
        return distributions.Averaged(total, weights)

    def options(self) -> dict[str, Any]:
        return {"theta": self._theta}


class FittedNegativeBinomial(NegativeBinomial):
    """The negative binomial at an estimated θ, which takes the place of a dispersion."""

    fixed_dispersion = True
    likelihood_parameters = 1


def is_whole(values: Floats, tolerance: float = WHOLE_TOLERANCE) -> Bools:
    """Which values are integers, up to rounding."""
    return np.abs(values - np.round(values)) <= tolerance * np.maximum(1, np.abs(values))


def _poisson_log_density(y: Floats, mu: Floats) -> Floats:
    return np.asarray(scipy.special.xlogy(y, mu) - mu - scipy.special.gammaln(y + 1))
