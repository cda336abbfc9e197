"""The REML criterion: minus the log of the likelihood with every coefficient integrated out (Wood 2011, JRSS B 73, 3).

With M unpenalised columns, and the V of `smoothed.py` at the observed weights w, Laplace's approximation gives

    V − ℓₛ(φ) − ½ M log 2πφ,

over the parameters ρ, then log φ, then a family's own. The weights move with the fit. With the leverages h = xᵢ'H⁻¹xᵢ,
log|H| has the gradient c = X'(h w′) in β. With u = H⁻¹c, ηⱼ = Xbⱼ and Gⱼ = X' diag(w′ ηⱼ) X, that adds

    to 2 ∂V/∂ρⱼ        c'bⱼ
    to 2 ∂²V/∂ρⱼ∂ρₖ    δⱼₖ c'bⱼ − u'(Sⱼbₖ + Sₖbⱼ)
                       + Σ (h w″ − w′ Xu) ηⱼηₖ − tr H⁻¹GⱼH⁻¹Gₖ − tr H⁻¹GⱼH⁻¹Sₖ − tr H⁻¹SⱼH⁻¹Gₖ.

The last line is small with many rows and takes a product for each penalty, so only an `exact` Hessian has it.
Derivatives in a family's own parameter are central differences.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import View
from glmlite.engine.rows import Block
from glmlite.families import Family
from glmlite.families.tweedie_series import LOG_TWO_PI
from glmlite.solve.cholesky import invert
from glmlite.solve.densities import in_eta, losses_of
from glmlite.solve.glm.posterior import Posterior
from glmlite.solve.glm.problem import Problem, predictor
from glmlite.solve.newton import DEFAULT_CONTROL, Budget, descend
from glmlite.solve.smooth.smoothed import Penalties, Smoothed
from glmlite.solve.smooth.spread import Saturated, Spread
from glmlite.solve.smooth.traces import traces_with

# In scaled deviance. The step that is left is then taken without a pass, which leaves V about ten decimals.
_LAST_DROP = 1e-10
# A fit from a nearby one that takes more steps has met a boundary.
_MOST_STEPS = 100
_DIFFERENCE = 2e-3


@dataclass(eq=False)
class Laplace:
    """The criterion of a problem in which no rows are separated."""

    problem: Problem
    view: View
    penalties: Penalties
    spread: Spread
    least_deviance: float
    """It is added to the deviance, so that an exact fit has a dispersion too."""
    near: Floats
    """The coefficients from which the next fit starts."""

    def split(self, parameters: Floats) -> tuple[Floats, float, Floats]:
        """ρ, log φ and the family's own."""
        count, has_dispersion = len(self.penalties.diagonals), self.spread.has_dispersion
        return parameters[:count], parameters[count] if has_dispersion else 0.0, parameters[count + has_dispersion :]

    def __call__(self, parameters: Floats) -> "Height | None":
        """None where the fit has no mode inside the range of means."""
        logs, log_dispersion, own = self.split(parameters)
        penalties, dispersion = self.penalties.times(logs), float(np.exp(log_dispersion))
        problem = self.problem.with_family(self.spread.family(own))
        posterior, budget = Posterior(problem, self.view, penalties.priors), Budget(DEFAULT_CONTROL, _MOST_STEPS)
        tolerance = _LAST_DROP * dispersion + self.least_deviance
        found = descend(posterior.objective(), self.near, budget, lambda drop, _: drop <= tolerance)
        if not (found and found.converged and found.evaluation.gram):
            return None
        inverse = invert(found.evaluation.gram.restrict(self.view)) or posterior.curvature_inverse(found.coefficients)
        if inverse is None or (deviance := found.evaluation.deviance - found.drop + self.least_deviance) < 0:
            return None
        smoothed = Smoothed(penalties, found.coefficients + found.step, deviance, inverse, dispersion)
        saturated = self.spread.saturated(own, log_dispersion)
        return Height(self, parameters, problem, smoothed, saturated, found.coefficients)


@dataclass(frozen=True, eq=False)
class Height:
    """The criterion at some parameters."""

    criterion: Laplace
    parameters: Floats
    problem: Problem
    smoothed: Smoothed
    saturated: Saturated
    weighted_at: Floats
    """The coefficients of H, which are a very short step from the fit's."""

    @cached_property
    def _in_coefficients(self) -> Floats:
        """C."""
        family, coefficients, covariance = self.problem.family, self.weighted_at, self.smoothed.covariance
        if family.is_least_squares:
            return np.zeros(len(coefficients))

        def of_block(block: Block) -> Floats:
            rises = _weight_slopes(family, block, predictor(family, block, coefficients))
            return block.design.crossprod(rises * covariance.of_rows(block.design))

        return self.problem.rows.reduce(of_block)

    @cached_property
    def value(self) -> float:
        own = self.smoothed
        of_last_step = self._in_coefficients @ (own.coefficients - self.weighted_at) / 2
        return float(own.value + of_last_step + self.of_spread(own, self.saturated))

    @staticmethod
    def of_spread(smoothed: Smoothed, saturated: Saturated) -> float:
        """What the criterion has beside V."""
        return float(-saturated[0] - smoothed.unpenalised * (LOG_TWO_PI + np.log(smoothed.dispersion)) / 2)

    @cached_property
    def _at_fixed_family(self) -> Floats:
        """The gradient in ρ and log φ."""
        own = self.smoothed
        in_dispersion = -(own.deviance / own.dispersion + own.unpenalised) / 2 - self.saturated[1]
        in_logs = own.gradient + own.slopes @ self._in_coefficients / 2
        return np.append(in_logs, [in_dispersion] * self.criterion.spread.has_dispersion)

    @cached_property
    def _neighbours(self) -> list[tuple["Height", "Height"]]:
        """Those above and below in the family's own parameter, if it has one. One that is lacking is this again."""
        if not self.criterion.spread.bounds:
            return []
        criterion = replace(self.criterion, near=self.weighted_at)
        step = _DIFFERENCE * np.eye(len(self.parameters))[-1]
        return [(criterion(self.parameters + step) or self, criterion(self.parameters - step) or self)]

    @cached_property
    def gradient(self) -> Floats:
        in_own = [(above.value - below.value) / (2 * _DIFFERENCE) for above, below in self._neighbours]
        return np.append(self._at_fixed_family, in_own)

    @property
    def slopes(self) -> Floats:
        """Those of the coefficients in each parameter."""
        slopes = np.zeros((len(self.parameters), len(self.weighted_at)))
        slopes[: len(self.smoothed.slopes)] = self.smoothed.slopes
        for above, below in self._neighbours:
            slopes[-1] = (above.smoothed.coefficients - below.smoothed.coefficients) / (2 * _DIFFERENCE)
        return slopes

    def hessian(self, *, exact: bool) -> Floats:
        own, c, size = self.smoothed, self._in_coefficients, len(self.parameters)
        count, hessian = len(own.slopes), np.zeros((size, size))
        crossed = (own.penalties.diagonals * own.covariance.times(c)) @ own.slopes.T
        of_weights = (
            np.diag(own.slopes @ c) - crossed - crossed.T + (self._by_rows if exact and count and c.any() else 0)
        )
        hessian[:count, :count] = own.hessian(exact=True) + of_weights / 2
        if self.criterion.spread.has_dispersion:
            hessian[count, :count] = hessian[:count, count] = -own.roughness / 2
            hessian[count, count] = own.deviance / own.dispersion / 2 - self.saturated[2]
        for above, below in self._neighbours:
            hessian[-1, :-1] = hessian[:-1, -1] = (above._at_fixed_family - below._at_fixed_family) / (2 * _DIFFERENCE)
            hessian[-1, -1] = (above.value - 2 * self.value + below.value) / _DIFFERENCE**2
        return hessian

    @cached_property
    def _by_rows(self) -> Floats:
        """The last line of the formula."""
        family, coefficients, own = self.problem.family, self.weighted_at, self.smoothed
        slopes, covariance = own.slopes, own.covariance
        u = covariance.times(self._in_coefficients)

        def of_block(block: Block) -> tuple[Floats, tuple[GramSums, ...]]:
            design, eta = block.design, predictor(family, block, coefficients)
            rises, moves = _weight_slopes(family, block, eta), design.times(slopes)
            bends = finite_or_zero(in_eta(family, lambda at: _weight_slopes(family, block, at), eta))
            weights = bends * covariance.of_rows(design) - rises * design.times(u)
            return (moves * weights) @ moves.T, tuple(design.gram(rises * move, signed=True) for move in moves)

        sums, grams = self.problem.rows.reduce(of_block)
        traces, diagonals = traces_with(covariance, (Gram.assemble(self.problem.layout, each) for each in grams))
        with_penalties = diagonals @ own.penalties.diagonals.T
        return np.asarray(sums - traces - with_penalties - with_penalties.T)


def _weight_slopes(family: Family, block: Block, eta: Floats) -> Floats:
    """w′."""
    return finite_or_zero(losses_of(family, block.y, block.total_weights, eta).third())
