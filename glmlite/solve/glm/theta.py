"""The negative binomial's shape θ, from its profile likelihood.

With the coefficients fitted at each θ, the profile is ℓ(θ) = S(θ) − D(θ) / 2: the saturated model's log-likelihood,
less half the least deviance. Its slope is θ's score at those coefficients. It can have several peaks, one of them at
the Poisson limit. S and D both rise with θ, so nothing below a θ can beat S(θ), and nothing above it S(∞) − D(θ) / 2.
The fit climbs to one peak, and then steps away on both sides until these bounds rule out a higher one.
Under priors, D includes their penalty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.rows import Block, Rows
from glmlite.families import Poisson
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.solve.glm.driver import GLMOptimum, Solver, solve
from glmlite.solve.glm.problem import Problem, predictor
from glmlite.solve.glm.warm_fits import MOST_ITERATIONS, WarmFits
from glmlite.solve.newton import Budget, Control

# Beyond this times the root of the mean, the score is lost in rounding, and the distribution is as good as Poisson.
_LARGEST_THETA = 1e7
# Below this nearly all the probability is at zero, whatever the mean.
_SMALLEST_THETA = 1e-10
# In log θ. A peak and a trough this close together differ too little in height to matter.
_STRIDE = 1.0
# The moment estimate is usually near the peak, so strides from it start this many times shorter, and grow as fast.
_GROWTH = 4
# In log θ, so that θ has nine digits.
_THETA_TOLERANCE = 1e-9
# From this many times the largest count, the profile only creeps towards its limit.
_NEARLY_POISSON = 100

Counts = tuple[Floats, Floats, Floats]


def solve_with_theta(
    problem: Problem, control: Control, start: Floats | None, solver: Solver = solve
) -> tuple[GLMOptimum, float]:
    """The fit at the maximum-likelihood θ, which its family holds, and θ's standard error."""
    link, budget = problem.family.link, Budget(control, MOST_ITERATIONS)
    fits = WarmFits(solver(problem.with_family(Poisson(link)), budget, start=start), budget, solver)
    profile = _Profile(fits)
    peak = profile.first_peak()
    if fits.converged:
        fits.budget = Budget(Control(), MOST_ITERATIONS)
        peak = profile.highest(peak)
        # R counts the iterations of this last fit, which only confirms the coefficients.
        budget = Budget(control)
    return fits.whole(peak.problem.family, peak.coefficients, budget), peak.standard_error()


@dataclass(frozen=True, eq=False)
class _ProfilePoint:
    """A point of the profile."""

    theta: float
    problem: Problem
    coefficients: Floats
    deviance: float

    @cached_property
    def counts(self) -> Rows[Counts]:
        family, coefficients = self.problem.family, self.coefficients

        def counts(block: Block) -> Counts:
            return block.y, family.link.inverse(predictor(family, block, coefficients)), block.total_weights

        return self.problem.rows.map(counts)

    @cached_property
    def score(self) -> float:
        theta = self.theta
        return self.counts.reduce(lambda counts: _score(theta, *counts))

    @cached_property
    def saturated(self) -> float:
        family = self.problem.family

        def total(block: Block) -> float:
            y, positions = np.unique(block.y, return_inverse=True)
            total_weights = np.bincount(positions, block.total_weights).astype(float)
            return float(family.log_density(y, y, total_weights, total_weights, 1.0).sum())

        return self.problem.rows.reduce(total)

    @property
    def log_likelihood(self) -> float:
        return self.saturated - self.deviance / 2

    def standard_error(self) -> float:
        theta = self.theta
        information = self.counts.reduce(lambda counts: _information(theta, *counts)) if theta < np.inf else np.nan
        return float(information**-0.5) if information > 0 else np.nan


class _Profile:
    """The profile on the rows that are not separated, which are the same at every θ."""

    def __init__(self, fits: WarmFits) -> None:
        self.fits, self.problem = fits, fits.first.finite
        self.largest = _LARGEST_THETA * max(self.problem.ordinary_mean, 1.0) ** 0.5
        poisson, limit = fits.first.solution, self.problem.with_family(self._family(np.inf))
        self.limit = _ProfilePoint(np.inf, limit, poisson.coefficients, poisson.deviance + poisson.penalty)

    def _family(self, theta: float) -> FittedNegativeBinomial:
        return FittedNegativeBinomial(theta, self.problem.family.link)

    def at(self, log_theta: float) -> _ProfilePoint:
        theta = float(np.exp(log_theta))
        return _ProfilePoint(theta, *self.fits.at(log_theta, self._family(theta)))

    def first_peak(self) -> _ProfilePoint:
        """Uphill from the moment estimate; the Poisson limit if the counts vary no more than that would have them."""
        excess, squares = self.limit.counts.reduce(lambda counts: _moments(*counts))
        if not excess > 0:
            return self.limit
        here = float(np.log(min(squares / excess, self.largest / _NEARLY_POISSON)))
        uphill = float(np.sign(self.at(here).score))
        stride = _STRIDE / _GROWTH
        while np.sign(self.at(there := here + uphill * stride).score) == uphill != 0:
            here, stride = there, min(_GROWTH * stride, 2 * _STRIDE)
            if not _SMALLEST_THETA < np.exp(here) < self.largest:
                return self.limit if uphill > 0 else self.at(here)
        return self._peak_between(here, there) if uphill else self.at(here)

    def _peak_between(self, one: float, other: float) -> _ProfilePoint:
        return self.at(
            scipy.optimize.brentq(lambda log_theta: self.at(log_theta).score, one, other, xtol=_THETA_TOLERANCE)
        )

    def highest(self, first: _ProfilePoint) -> _ProfilePoint:
        """The highest of the Poisson limit, the first peak, and the peaks on either side of it."""
        best = max(self.limit, first, key=lambda peak: peak.log_likelihood)
        top = min(_NEARLY_POISSON * max(self.problem.totals.y.high, 1.0), self.largest)

        def may_beat(point: _ProfilePoint, outward: int) -> bool:
            if outward > 0:
                return point.theta < top and self.limit.saturated - point.deviance / 2 > best.log_likelihood
            return point.theta > _SMALLEST_THETA and point.saturated > best.log_likelihood

        for outward in (-1, 1):
            point = self.at(here := float(np.log(top if first is self.limit else first.theta)))
            was_rising = first is self.limit and outward * point.score > 0
            while may_beat(point, outward):
                point = self.at(there := here + outward * _STRIDE)
                is_rising = outward * point.score > 0
                if was_rising and not is_rising:
                    best = max(best, self._peak_between(here, there), key=lambda peak: peak.log_likelihood)
                here, was_rising = there, is_rising
        return best


def _moments(y: Floats, mu: Floats, total_weights: Floats) -> tuple[float, float]:
    return float((total_weights * (np.square(y - mu) - y)).sum()), float((total_weights * mu * mu).sum())


def _score(theta: float, y: Floats, mu: Floats, total_weights: Floats) -> float:
    digamma = scipy.special.digamma
    return float(
        (total_weights * (digamma(y + theta) - digamma(theta) - np.log1p(mu / theta) + (mu - y) / (mu + theta))).sum()
    )


def _information(theta: float, y: Floats, mu: Floats, total_weights: Floats) -> float:
    distinct, positions = np.unique(y, return_inverse=True)
    trigammas = scipy.special.polygamma(1, theta) - scipy.special.polygamma(1, distinct + theta)[positions]
    return float(
        (total_weights * (trigammas - 1 / theta + 2 / (mu + theta) - (y + theta) / np.square(mu + theta))).sum()
    )
