"""The quasi families, which are named by a variance function and have the deviance of the full family with it."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.families.base import Family, Working
from glmlite.families.binomial import Binomial
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import START_ABOVE_ZERO, Poisson
from glmlite.families.links import Link
from glmlite.refusals import require_choice

# R starts a quasi model of proportions this far inside 0 and 1, where the link is finite.
_START_MARGIN = 0.001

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
