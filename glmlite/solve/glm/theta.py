"""The negative binomial's shape θ, from its profile likelihood.

With the coefficients fitted at each θ, the profile is ℓ(θ) = S(θ) − D(θ) / 2: the saturated model's log-likelihood,
less half the least deviance. Its slope is θ's score at those coefficients. It can have several peaks, one of them at
the Poisson limit. S and D both rise with θ, so nothing below a θ can beat S(θ), and nothing above it S(∞) − D(θ) / 2.
The fit climbs to one peak, and then steps away on both sides until these bounds rule out a higher one.
Under priors, D includes their penalty.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.rows import Block, Rows
from glmlite.families import Poisson
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.solve.glm.driver import GLMOptimum, Solver, solve
from glmlite.solve.glm.problem import Problem, predictor
from glmlite.solve.newton import Budget, Control, descend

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
# The drop in deviance at which a last Newton step ends within about 1e-5 standard errors of the estimate.
_LAST_DROP = 1e-5
# The fits at all the θs share one budget, which without a user's cap should never end the search.
_MOST_ITERATIONS = 100_000

Counts = tuple[Floats, Floats, Floats]


def solve_with_theta(
    problem: Problem, control: Control, start: Floats | None, solver: Solver = solve
) -> tuple[GLMOptimum, float]:
    """The fit at the maximum-likelihood θ, which its family holds, and θ's standard error."""
    link, budget = problem.family.link, Budget(control, _MOST_ITERATIONS)
    poisson = solver(problem.with_family(Poisson(link)), budget, start=start)
    profile = _Profile(poisson, budget, solver)
    peak = profile.first_peak()
    if profile.converged:
        profile.budget = Budget(Control(), _MOST_ITERATIONS)
        peak = profile.highest(peak)
        # R counts the iterations of this last fit, which only confirms the coefficients.
        budget = Budget(control)
    warm = None if poisson.solution.recession and budget.left else peak.coefficients
    fit = solver(problem.with_family(peak.problem.family), budget, start=warm)
    solution = replace(fit.solution, converged=fit.solution.converged and profile.converged)
    return replace(fit, solution=solution), peak.standard_error()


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

    def __init__(self, poisson: GLMOptimum, budget: Budget, solver: Solver) -> None:
        self.poisson, self.solver = poisson, solver
        self.problem = poisson.finite
        self.view = poisson.inverse.gram.view
        self.budget = budget
        self.converged = poisson.solution.converged
        self.largest = _LARGEST_THETA * max(self.problem.ordinary_mean, 1.0) ** 0.5
        limit = poisson.solution
        self.limit = _ProfilePoint(np.inf, self._with(np.inf), limit.coefficients, limit.deviance + limit.penalty)
        self._fitted: dict[float, tuple[Floats, float]] = {}

    def _with(self, theta: float) -> Problem:
        return self.problem.with_family(FittedNegativeBinomial(theta, self.problem.family.link))

    def at(self, log_theta: float) -> _ProfilePoint:
        problem = self._with(theta := float(np.exp(log_theta)))
        if log_theta not in self._fitted:
            nearest = min(self._fitted, key=lambda other: abs(other - log_theta), default=None)
            near = self.limit.coefficients if nearest is None else self._fitted[nearest][0]
            self._fitted[log_theta] = self._fit(problem, near)
        return _ProfilePoint(theta, problem, *self._fitted[log_theta])

    def _fit(self, problem: Problem, near: Floats) -> tuple[Floats, float]:
        if problem.family.is_concave and self.poisson.is_concave and not problem.boundaries:
            objective = self.poisson.objective_on(problem, self.view)
            found = descend(objective, near, self.budget, lambda drop, _: drop <= _LAST_DROP)
            if found and found.converged:
                return found.coefficients + found.step, found.evaluation.deviance - found.drop
        solution = self.solver(problem, self.budget, self.view, near).solution
        self.converged &= solution.converged
        return solution.coefficients, solution.deviance + solution.penalty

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
