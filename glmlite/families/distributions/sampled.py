"""What a family gives when it can draw responses, but states no distribution function."""

from dataclasses import dataclass
from typing import NoReturn, Protocol

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.errors import GlmliteError
from glmlite.families.distributions.base import Distribution


class Sampling(Protocol):
    """What is needed of the `Family`."""

    takes_trials: bool

    @property
    def name(self) -> str: ...
    def variance(self, mu: Floats) -> Floats: ...
    def sample(self, mu: Floats, weights: Floats, scale: float, rng: np.random.Generator) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Sampled(Distribution):
    """It has draws, a mean and a variance, and refuses the rest."""

    family: Sampling
    mu: Floats
    weights: Floats
    scale: float

    support = (-np.inf, np.inf)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.name

    def _is_valid(self) -> Bools:
        return (self.weights > 0) | self.family.takes_trials

    def _refuse(self, y: Floats) -> NoReturn:
        raise GlmliteError(
            f"The {self.name} family can draw responses, but states no probabilities for them. Use the draws of "
            "gl.simulate, or fit a family that has a likelihood."
        )

    _log_density = _log_mass = _cdf = _sf = _refuse

    def _ppf(self, q: Floats) -> Floats:
        self._refuse(q)

    def _rvs(self, rng: np.random.Generator) -> Floats:
        return self.family.sample(self.mu, self.weights, self.scale, rng)

    def _mean(self) -> Floats:
        return self.mu * self.weights if self.family.takes_trials else self.mu

    def _var(self) -> Floats:
        return self.scale * self.family.variance(self.mu) * self.weights ** (1 if self.family.takes_trials else -1)
