"""A smooth stand-in for the link of a bounded distribution, through which the rescue reaches an estimate."""

from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.families.distribution_links import DistributionLink


class Softened(DistributionLink):
    """A bounded distribution's link with the corners at the ends of its support rounded off.

    The likelihood has a kink wherever a row meets an end, and its maximum often sits on one. Newton's
    method reaches it through a sequence of smaller `width`s.
    """

    plain_range = (0.0, 0.0)

    def __init__(self, sharp: DistributionLink, width: float) -> None:
        quartiles = sharp.link(np.array([0.25, 0.75]))
        self._sharp = sharp
        self._width = width * float(quartiles[1] - quartiles[0])

    @property
    def distribution(self) -> Any:
        return self._sharp.distribution

    def _squeeze(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """η moved inside the support, the log of that map's slope, and the derivative of that log."""
        low, high = self._sharp.support
        above, below = (eta - low) / self._width, (high - eta) / self._width
        inside = np.clip(eta, low, high)
        inside += self._width * (np.log1p(np.exp(-np.abs(above))) - np.log1p(np.exp(-np.abs(below))))
        log_slope = -np.logaddexp(0, -above) - np.logaddexp(0, -below)
        return inside, log_slope, (scipy.special.expit(-above) - scipy.special.expit(-below)) / self._width

    def link(self, mu: Floats) -> Floats:
        return self._sharp.link(mu)

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        inside, log_slope, _ = self._squeeze(eta)
        log_mu, log_complement, log_density = self._sharp.log_probability(inside)
        return log_mu, log_complement, log_density + log_slope

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        log_mu, log_complement, log_density = self.log_probability(eta)
        return np.exp(log_mu), np.exp(log_complement), np.exp(log_density)

    def bend(self, eta: Floats) -> Floats:
        inside, log_slope, own_bend = self._squeeze(eta)
        return self._sharp.bend(inside) * np.exp(log_slope) + own_bend
