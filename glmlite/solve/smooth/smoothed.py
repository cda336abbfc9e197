"""A fit under given smoothing parameters, and how the criterion changes with them while the weights stay.

Each penalty Sⱼ is diagonal, and has the factor λⱼ = exp ρⱼ in it here. With S = Σ Sⱼ, H = X'WX + S and the least
penalised deviance Dₚ = D + β'Sβ, the part of the criterion that depends on ρ is

    V = ½ (Dₚ/φ + log|H| − log|S|₊).

The slopes of the coefficients are bⱼ = −H⁻¹Sⱼβ. With Pⱼ = S⁻¹Sⱼ, each penalty's share of each column's,

    2 ∂V/∂ρⱼ = β'Sⱼβ/φ + tr H⁻¹Sⱼ − tr Pⱼ
    2 ∂²V/∂ρⱼ∂ρₖ = δⱼₖ 2 ∂V/∂ρⱼ + 2 β'Sⱼbₖ/φ − tr H⁻¹SⱼH⁻¹Sₖ + tr PⱼPₖ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout, View
from glmlite.solve.cholesky import InverseGram, invert
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.problem import Point
from glmlite.solve.prior import Priors
from glmlite.solve.smooth.traces import times_squares


class Penalties(NamedTuple):
    """Diagonal penalties on a design's coefficients."""

    layout: Layout
    diagonals: Floats
    """Penalties × coefficients."""

    def times(self, logs: Floats) -> "Penalties":
        """With the smoothing parameters that have these logarithms."""
        return Penalties(self.layout, np.exp(logs)[:, None] * self.diagonals)

    def balanced(self, information: Gram) -> "Penalties":
        """Each at the size at which it weighs as much as the data do in its middle column."""
        squares = np.square(information.norms())
        ratios = (squares[at] / own[at] if (at := own * squares > 0).any() else 1.0 for own in self.diagonals)
        return self.times(np.log(list(map(np.median, ratios))))

    @property
    def priors(self) -> Priors:
        zeros = np.zeros(self.layout.width)
        return Priors(self.layout, zeros, self.diagonals.sum(axis=0), zeros)


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The least penalised deviance, with H⁻¹ there."""

    penalties: Penalties
    coefficients: Floats
    deviance: float
    inverse: InverseGram
    dispersion: float

    @classmethod
    def of_working_model(cls, point: Point, view: View, penalties: Penalties, dispersion: float) -> "Smoothed | None":
        """For the deviance's quadratic model at a point, less its value there."""
        gram, origin, priors = point.gram, point.coefficients, penalties.priors
        assert gram
        assert origin is not None
        if not (inverse := invert(priors.with_precisions(gram, priors.precision).restrict(view), np.inf)):
            return None
        coefficients = inverse.solve(gram.times(origin[None])[0] + point.score)
        step = coefficients - origin
        deviance = step @ (gram.times(step[None])[0] - 2 * point.score) + priors.precision @ np.square(coefficients)
        return cls(penalties, coefficients, float(deviance), inverse, dispersion)

    @cached_property
    def covariance(self) -> Covariance:
        return self.inverse.covariance()

    @cached_property
    def _columns(self) -> Ints:
        """Those with a penalty."""
        return np.flatnonzero(self.penalties.diagonals.any(axis=0))

    @cached_property
    def _diagonals(self) -> Floats:
        return self.penalties.diagonals[:, self._columns]

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self._diagonals / self._diagonals.sum(axis=0))

    @cached_property
    def _block(self) -> Covariance:
        """H⁻¹ among the penalised columns."""
        return self.covariance.of_columns(self._columns)

    @property
    def unpenalised(self) -> int:
        """How many of the estimated columns are so."""
        return len(self.inverse.gram.view) - len(self._columns)

    @cached_property
    def pulls(self) -> Floats:
        """Sⱼβ, in rows."""
        return self.penalties.diagonals * self.coefficients

    @cached_property
    def slopes(self) -> Floats:
        """bⱼ, in rows."""
        return -self.covariance.times(self.pulls)

    @cached_property
    def roughness(self) -> Floats:
        """β'Sⱼβ/φ."""
        return np.asarray(self.pulls @ self.coefficients / self.dispersion)

    @cached_property
    def shrinkages(self) -> Floats:
        """The degrees of freedom that each penalty takes."""
        return np.asarray(self._diagonals @ self._block.variances())

    @cached_property
    def value(self) -> float:
        log_ratio = self.inverse.log_determinant() - np.log(self._diagonals.sum(axis=0)).sum()
        return float(self.deviance / self.dispersion + log_ratio) / 2

    @cached_property
    def gradient(self) -> Floats:
        return np.asarray((self.roughness + self.shrinkages - self._shares.sum(axis=1)) / 2)

    def hessian(self, *, exact: bool) -> Floats:
        """It is exact for a working model in any case."""
        traces = self._shares @ self._shares.T - times_squares(self._block, self._diagonals) @ self._diagonals.T
        return np.asarray(np.diag(self.gradient) + self.pulls @ self.slopes.T / self.dispersion + traces / 2)
