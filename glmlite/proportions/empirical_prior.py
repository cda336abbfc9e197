"""Empirical Bayes: the beta prior that maximises the marginal likelihood of many binomial counts.

For items with k successes in n trials, as flat arrays, the beta-binomial log-likelihood is, up to a constant,

    Σ [log B(a + k, b + n − k) − log B(a, b)] = −Σ [log B(a, k) + log B(b, n − k) − log B(a + b, n)],

where a count of zero has no term. L-BFGS-B maximises it over the logit of the mean a / (a + b) and the logarithm of
the concentration a + b, starting from the method of moments.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.families.log_gamma import log_multichoose

# A concentration this close to its bound, relatively, is on it but for the rounding of its logarithm and the search.
_AT_BOUND = 1e-6
# A gain in log-likelihood below this is rounding, and no evidence against complete pooling.
_NEGLIGIBLE_GAIN = 1e-9
# The moments' intraclass correlation can exceed 1. Held to this, it gives a starting concentration of at least 2.
_LARGEST_START_CORRELATION = 0.5
# A second start is worth its search only if it is this far from the first in log concentration, a factor of 20.
_DISTINCT_STARTS = 3
# Bounds that keep a and b from underflowing to zero during the search.
_LARGEST_LOGIT, _LEAST_LOG_CONCENTRATION = 50, -20
# The search stops within a millionth of a standard error, or when the objective changes only by rounding.
_GRADIENT_TOLERANCE, _OBJECTIVE_TOLERANCE = 1e-6, 1e-14

_Objective = Callable[[Floats], tuple[float, Floats]]
"""Minus the log-likelihood, and its gradient, at the logit of the prior's mean and the log of its concentration."""


class FittedPrior(NamedTuple):
    """A beta prior, with a notice if the likelihood had no maximum to give."""

    a: float
    b: float
    notice: str | None = None


def fit_beta_prior(successes: Floats, trials: Floats) -> FittedPrior:
    """Maximise the beta-binomial likelihood.

    The prior is never worth more than all the trials together, which is what complete pooling gives.
    """
    informative = trials > 0
    k, n = successes[informative], trials[informative]
    succeeded, total = float(k.sum()), float(n.sum())
    if succeeded in (0, total):
        what = "Every trial succeeded" if succeeded else "Every trial failed" if total else "There are no trials"
        notice = f"{what}, so the prior is Jeffreys' updated by all the items together."
        return FittedPrior(succeeded + 0.5, total - succeeded + 0.5, notice)
    # Items of one trial each say nothing of how their rates differ.
    if n.max() > 1:
        if ((k == 0) | (k == n)).all():
            share = float((k > 0).mean())
            notice = "Each item has only successes or only failures, so the prior is given the weight of one trial."
            return FittedPrior(share, 1 - share, notice)
        mean, concentration = _maximise(k, n, total)
        if concentration < total * (1 - _AT_BOUND):
            return FittedPrior(mean * concentration, (1 - mean) * concentration)
    notice = "The items differ no more than chance would make them, so all get nearly the pooled rate."
    return FittedPrior(succeeded, total - succeeded, notice)


def _maximise(k: Floats, n: Floats, total: float) -> tuple[float, float]:
    """The prior's mean a / (a + b) and concentration a + b."""
    objective = _objective(k, n)
    pooled = k.sum() / total

    def point(concentration: float) -> Floats:
        return np.array([scipy.special.logit(pooled), np.log(min(concentration, total))])

    correlation = (np.square(k - n * pooled).sum() / (pooled * (1 - pooled)) - total) / (n * (n - 1)).sum()
    by_moments = point(1 / np.clip(correlation, 1 / total, _LARGEST_START_CORRELATION))
    # A few very large items can hide the spread of the others from the moments, so a diffuse prior is tried too.
    diffuse = point(2 / min(pooled, 1 - pooled))
    starts = [by_moments, diffuse] if by_moments[1] > diffuse[1] + _DISTINCT_STARTS else [by_moments]
    lowest, best = min((_search(objective, start, n, pooled) for start in starts), key=lambda found: found[0])
    # The likelihood flattens towards complete pooling, where the search stops short.
    if objective(point(total))[0] <= lowest + _NEGLIGIBLE_GAIN:
        return float(pooled), total
    return float(scipy.special.expit(best[0])), float(np.exp(best[1]))


def _objective(k: Floats, n: Floats) -> _Objective:
    # The likelihood is a sum of three functions of one count each, so only distinct counts are needed.
    tallies = [np.unique(counts[counts > 0], return_counts=True) for counts in (k, n - k, n)]
    signs = np.array([1.0, 1.0, -1.0])

    def objective(point: Floats) -> tuple[float, Floats]:
        mean, rest = scipy.special.expit(point[0]), scipy.special.expit(-point[0])
        shapes = np.exp(point[1]) * np.array([mean, rest, 1.0])
        sums = np.empty((3, 2))
        for row, (counts, repeats) in enumerate(tallies):
            sums[row] = log_multichoose(np.log(shapes[row : row + 1]), counts)[:2] @ repeats
        a, b, both = signs * sums[:, 1]
        return float(-signs @ sums[:, 0]), -np.array([a * rest - b * mean, a + b + both])

    return objective


def _search(objective: _Objective, start: Floats, n: Floats, pooled: float) -> tuple[float, Floats]:
    """The least value that is found from `start`, and where."""
    # In units of rough standard errors. Otherwise the mean's can be a millionth of the concentration's.
    concentration = np.exp(start[1])
    weights = n / (n + concentration)
    information = [(1 + concentration) * weights.sum() * pooled * (1 - pooled), weights @ weights / 2]
    units = 1 / np.sqrt(np.maximum(information, 1))

    def scaled(steps: Floats) -> tuple[float, Floats]:
        value, gradient = objective(start + units * steps)
        return value, units * gradient

    low = np.array([-_LARGEST_LOGIT, _LEAST_LOG_CONCENTRATION])
    high = np.array([_LARGEST_LOGIT, np.log(n.sum())])
    answer = scipy.optimize.minimize(
        scaled,
        np.zeros(2),
        jac=True,
        method="L-BFGS-B",
        bounds=np.c_[(low - start) / units, (high - start) / units],
        options={"ftol": _OBJECTIVE_TOLERANCE, "gtol": _GRADIENT_TOLERANCE},
    )
    return answer.fun, start + units * answer.x
