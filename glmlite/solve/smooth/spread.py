"""How the responses vary around their means: what REML estimates beside the smoothness.

That is the dispersion φ, and a family's `own` parameter x if it has one. They enter through the deviance and through
ℓₛ, the log-likelihood of means that equal the responses.

    negative binomial    1/θ = sinh²(x/2) / ȳ, so that the Poisson limit is an ordinary minimum at zero
    Tweedie              the power is 1.01 + 0.98 / (1 + e⁻ˣ), as in mgcv
    quasi families       ℓₛ = ½ Σ log(w/φ), of the extended quasi-likelihood
"""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.families import Family, Gamma, Gaussian, InverseGaussian, NegativeBinomial, Tweedie
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.families.tweedie_series import LOG_TWO_PI
from glmlite.solve.densities import Responses, ShapedDensity
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.tweedie_likelihood import TweedieLikelihood, TweedieSums

Saturated = tuple[float, float, float]
"""ℓₛ, and its first two derivatives in log φ."""

POWERS = (1.01, 1.99)
# Below this x, the variance exceeds the Poisson's by under 1e-7 of it.
_AS_POISSON = 6e-4
_POWER_OF = {Gaussian: 0.0, Gamma: 2.0, InverseGaussian: 3.0}


@dataclass(frozen=True, eq=False)
class Spread:
    """That of a family with no parameter of its own. `own` then has no entries."""

    problem: Problem
    _sums: dict[float | None, TweedieSums] = field(default_factory=dict)

    bounds: ClassVar[list[tuple[float, float]]] = []
    guessed_within: ClassVar[tuple[float, float]]

    @staticmethod
    def of(problem: Problem) -> "Spread":
        """As in mgcv, a negative binomial has no dispersion, even where θ is given."""
        family = problem.family
        if isinstance(family, NegativeBinomial):
            fixed = problem.with_family(FittedNegativeBinomial(family.theta or np.inf, family.link))
            return _Shape(fixed) if family.theta is None else Spread(fixed)
        return _Power(problem) if isinstance(family, Tweedie) and family.power is None else Spread(problem)

    @property
    def has_dispersion(self) -> bool:
        return not self.problem.family.fixed_dispersion

    def family(self, own: Floats) -> Family:
        return self.problem.family

    def settled(self, own: Floats) -> tuple[Family, Floats]:
        """The family to report, and for each x the slope of mgcv's parameter in it. That is infinite at a limit."""
        return self.family(own), np.ones(len(own))

    def error(self, own: Floats, error: float) -> float:
        """The standard error of θ or the power, from that of x."""
        return np.nan

    def saturated(self, own: Floats, log_dispersion: float) -> Saturated:
        """Without a dispersion it is left at zero, since it is then the `constant`."""
        if not self.has_dispersion:
            return 0.0, 0.0, 0.0
        family = self.family(own)
        is_tweedie = isinstance(family, Tweedie) and family.likelihood_parameters
        power = family.options()["power"] if is_tweedie else _POWER_OF.get(type(family))
        if power not in self._sums:
            sums = self.problem.rows.reduce(lambda block: TweedieSums.of(power or 0, block, np.ones(len(block))))
            unscaled = sums.constant + (power is None) * sums.rows * LOG_TWO_PI / 2
            self._sums[power] = sums._replace(deviance=0.0, constant=unscaled)
        sums = self._sums[power]
        if power and len(sums.nodes.u):
            return TweedieLikelihood(power, sums).at(log_dispersion)
        return sums.constant - sums.rows * log_dispersion / 2, -sums.rows / 2, 0.0

    def constant(self) -> float:
        """What `saturated` leaves out."""
        family = self.problem.family
        if self.has_dispersion or self.bounds:
            return 0.0
        return self.problem.rows.reduce(lambda block: Responses.of(block).saturated(family, 1.0))

    def guess(self, finite: Problem, coefficients: Floats, tolerance: float) -> Floats:
        """The x of greatest likelihood at some means."""
        if not self.bounds:
            return np.empty(0)

        def loss(x: float) -> float:
            point = finite.with_family(self.family(own := np.array([x]))).evaluate(coefficients, gram=False)
            if point is None or not point.deviance > 0:
                return np.inf
            dispersion = point.deviance / self.problem.totals.observations if self.has_dispersion else 1.0
            return point.deviance / dispersion / 2 - self.saturated(own, np.log(dispersion))[0]

        return np.array([scipy.optimize.fminbound(loss, *self.guessed_within, xtol=tolerance)])


class _Shape(Spread):
    """The criterion is even in x, so it is level at zero whether or not that is its minimum."""

    bounds: ClassVar = [(-40.0, 40.0)]
    guessed_within = (0.1, 25.0)

    def _alpha(self, own: Floats) -> float:
        return float(np.sinh(own[0] / 2) ** 2 / self.problem.ordinary_mean)

    def family(self, own: Floats) -> Family:
        return FittedNegativeBinomial(1 / alpha if (alpha := self._alpha(own)) else np.inf, self.problem.family.link)

    def settled(self, own: Floats) -> tuple[Family, Floats]:
        own = own * (np.abs(own) > _AS_POISSON)
        return self.family(own), -1 / np.tanh(own / 2)

    def error(self, own: Floats, error: float) -> float:
        family, (slope,) = self.settled(own)
        return float(family.options()["theta"] * abs(slope) * error) if np.isfinite(slope) else np.nan

    def saturated(self, own: Floats, log_dispersion: float) -> Saturated:
        family, root = self.problem.family, np.sqrt(self._alpha(own))

        def of_block(block: Block) -> float:
            return -ShapedDensity(family, Responses.of(block)).constant(root)[0]

        return self.problem.rows.reduce(of_block), 0.0, 0.0


class _Power(Spread):
    """At its bounds the power is within 2e-4 of an end of its range."""

    bounds: ClassVar = [(-9.0, 9.0)]
    guessed_within = (-2.0, 4.0)

    def family(self, own: Floats) -> Family:
        least, most = POWERS
        return Tweedie(float(least + (most - least) * scipy.special.expit(own[0])), self.problem.family.link)

    def settled(self, own: Floats) -> tuple[Family, Floats]:
        if abs(own[0]) < self.bounds[0][1]:
            return super().settled(own)
        return self.family(own * np.inf), np.array([np.inf])

    def error(self, own: Floats, error: float) -> float:
        slope = (POWERS[1] - POWERS[0]) * scipy.special.expit(own[0]) * scipy.special.expit(-own[0])
        return float(slope * error) if np.isfinite(self.settled(own)[1][0]) else np.nan
