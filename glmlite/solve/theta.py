"""The negative binomial's shape, estimated in turn with the coefficients."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.design.rows import Block, Rows
from glmlite.families import Poisson
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.solve.control import Budget, Control
from glmlite.solve.glm import Fit, solve
from glmlite.solve.problem import Problem, predictor

# Beyond this the score is lost in rounding, and the distribution is Poisson for any practical purpose.
_LARGEST_THETA = 1e7
_SMALLEST_THETA = 1e-10

Counts = tuple[Floats, Floats, Floats]


def solve_with_theta(problem: Problem, control: Control, start: Floats | None) -> tuple[Fit, float]:
    """The fit at the maximum-likelihood θ, which its family holds, and θ's standard error."""
    link = problem.family.link
    fit = solve(problem.with_family(Poisson(link)), Budget(control), start=start)
    theta = np.nan
    settled = False
    for _ in range(control.maxit or 200):
        last = theta
        theta = _best_theta(_counts(fit), theta)
        settled = bool(theta == last or abs(np.log(theta / last)) < 1e-7)
        warm = None if fit.solution.limit else fit.solution.coefficients
        fit = solve(problem.with_family(FittedNegativeBinomial(theta, link)), Budget(control), start=warm)
        if settled:
            break
    solution = replace(fit.solution, converged=fit.solution.converged and settled)
    information = _counts(fit).reduce(lambda counts: _information(theta, *counts)) if np.isfinite(theta) else np.nan
    return replace(fit, solution=solution), float(information**-0.5) if information > 0 else np.nan


def _counts(fit: Fit) -> Rows[Counts]:
    family, coefficients = fit.problem.family, fit.solution.coefficients

    def counts(block: Block) -> Counts:
        return block.y, family.link.inverse(predictor(family, block, coefficients)), block.mass

    return fit.problem.rows.map(counts)


def _best_theta(rows: Rows[Counts], guess: float) -> float:
    """The root of θ's score at given means; infinite if the counts vary no more than Poisson's would."""
    excess, squares = rows.reduce(lambda counts: _moments(*counts))
    if not excess > 0:
        return np.inf

    # The root finder starts from the two ends that the search has just tried.
    @cache
    def score(log_theta: float) -> float:
        return rows.reduce(lambda counts: _score(float(np.exp(log_theta)), *counts))

    has_guess = np.isfinite(guess)
    here = np.log(guess if has_guess else min(squares / excess, 1e5))
    stride = 0.01 if has_guess else 0.5
    uphill = np.sign(score(here))
    while np.sign(score(there := here + uphill * stride)) == uphill != 0:
        here = there
        stride = min(4 * stride, 2.0)
        if not _SMALLEST_THETA < np.exp(here) < _LARGEST_THETA:
            return np.inf if uphill > 0 else _SMALLEST_THETA
    return float(np.exp(scipy.optimize.brentq(score, here, there, xtol=1e-9) if uphill else here))


def _moments(y: Floats, mu: Floats, mass: Floats) -> tuple[float, float]:
    return float((mass * (np.square(y - mu) - y)).sum()), float((mass * mu * mu).sum())


def _score(theta: float, y: Floats, mu: Floats, mass: Floats) -> float:
    digamma = scipy.special.digamma
    return float((mass * (digamma(y + theta) - digamma(theta) - np.log1p(mu / theta) + (mu - y) / (mu + theta))).sum())


def _information(theta: float, y: Floats, mu: Floats, mass: Floats) -> float:
    distinct, positions = np.unique(y, return_inverse=True)
    trigammas = scipy.special.polygamma(1, theta) - scipy.special.polygamma(1, distinct + theta)[positions]
    return float((mass * (trigammas - 1 / theta + 2 / (mu + theta) - (y + theta) / np.square(mu + theta))).sum())
