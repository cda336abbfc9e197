"""The Tweedie family's power, from its profile likelihood.

At each power p the coefficients are a GLM's, and the dispersion is the one that maximises the likelihood. Both are at a
peak, so the profile's slope is ∂ℓ/∂p there, and the change in that slope gives the standard error. The profile can have
several peaks, so it is taken across the whole range, and each turn from rising to falling is followed to its peak.

Without zeros it can rise all the way to the gamma distribution at 2. For responses on a lattice, such as whole numbers,
it has no bound as p falls to 1, where the density becomes a spike at each point. So the range starts a little above 1.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.errors import DataError
from glmlite.families import Tweedie
from glmlite.families.tweedie import USUAL_POWER
from glmlite.solve.glm.driver import GLMOptimum, solve
from glmlite.solve.glm.problem import Problem, predictor
from glmlite.solve.glm.tweedie_likelihood import TweedieLikelihood, TweedieSums
from glmlite.solve.glm.warm_fits import MOST_ITERATIONS, WarmFit, WarmFits
from glmlite.solve.newton import Budget, Control

LEAST_POWER, MOST_POWER = 1.01, 1.9999
"""The ends of the search. A profile that still rises at the second has its limit at 2."""
# In the order of the visits, so that each fit starts from a neighbour. Peaks are closer together near 1.
_GRID = (USUAL_POWER, 1.3, 1.16, 1.08, 1.04, 1.02, LEAST_POWER, 1.7, 1.9)
# A zero's probability vanishes at 2, so these are visited only while the profile rises, or if there are no zeros.
_TOWARDS_TWO = (1.98, 1.998, MOST_POWER)
_POWER_TOLERANCE = 1e-8
# A stretch whose ends contradict their slopes hides a peak, and is halved down to this length.
_SHORTEST = 1e-3
# The share of the way to 1 or 2 over which the slope is differenced.
_DIFFERENCE = 1e-3
# Residuals below 1e-12 of the mean are rounding.
_EXACT_FIT = 1e-24


class PowerEstimate(NamedTuple):
    """The fit at the maximum-likelihood power, which its family holds."""

    optimum: GLMOptimum
    log_likelihood: float
    error: float
    """The power's standard error; NaN at an end of its range."""
    others: tuple[float, ...]
    """The powers of the lower peaks, the highest first."""


def solve_with_power(problem: Problem, control: Control, start: Floats | None) -> PowerEstimate:
    """Estimate the power with the coefficients."""
    link, budget = problem.family.link, Budget(control, MOST_ITERATIONS)
    first = solve(problem.with_family(Tweedie(USUAL_POWER, link)), budget, start=start)
    profile = _Profile(fits := WarmFits(first, budget, solve))
    best, *others = sorted(profile.peaks(), key=lambda peak: -peak.log_likelihood)
    error = profile.standard_error(best.power)
    # Separated zeros have no gamma density, so with them the limit is only approached.
    if best.power == MOST_POWER and problem.totals.y.low > 0:
        best = profile.at(2.0)
    optimum = fits.whole(best.fit.problem.family, best.fit.coefficients, Budget(control) if fits.converged else budget)
    return PowerEstimate(optimum, best.log_likelihood, error, tuple(peak.power for peak in others))


class _ProfilePoint(NamedTuple):
    power: float
    fit: WarmFit
    log_likelihood: float
    slope: float


def _sums(family: Tweedie, power: float, coefficients: Floats, block: Block) -> TweedieSums:
    mu = family.link.inverse(predictor(family, block, coefficients))
    return TweedieSums.of(power, block, mu, in_power=power < 2)


class _Profile:
    def __init__(self, fits: WarmFits) -> None:
        self.fits, self.problem = fits, fits.first.finite
        self._points: dict[float, _ProfilePoint] = {}
        if not self.problem.totals.y.high > 0:
            raise DataError("Every response is zero, so the Tweedie power cannot be estimated. Check the response.")

    def at(self, power: float) -> _ProfilePoint:
        if power not in self._points:
            fit = self.fits.at(power, family := Tweedie(power, self.problem.family.link))
            sums = self.problem.rows.reduce(partial(_sums, family, power, fit.coefficients))
            if power == USUAL_POWER:
                self._require_residuals(sums.deviance)
            likelihood = TweedieLikelihood(power, sums)
            height, dispersion = likelihood.highest()
            slope = likelihood.in_power(np.log(dispersion)) if power < 2 else np.nan
            self._points[power] = _ProfilePoint(power, fit, height, slope)
        return self._points[power]

    def _require_residuals(self, deviance: float) -> None:
        problem, totals = self.problem, self.problem.totals
        is_saturated = totals.stored <= len(self.fits.first.inverse.gram.view.columns)
        if deviance <= _EXACT_FIT * totals.weight * problem.ordinary_mean ** (2 - USUAL_POWER) or is_saturated:
            raise DataError(
                "The model fits every response exactly, which leaves nothing from which to estimate the Tweedie power. "
                "Use fewer terms, or give a power, as in gl.Tweedie(power=1.5)."
            )

    def peaks(self) -> Iterator[_ProfilePoint]:
        """With each end towards which the profile rises."""
        points = list(map(self.at, _GRID))
        for power in _TOWARDS_TWO:
            if points[-1].slope > 0 or (power == MOST_POWER and self.problem.totals.y.low > 0):
                points.append(self.at(power))
        points.sort(key=lambda point: point.power)
        if not points[0].slope > 0:
            yield points[0]
        for left, right in pairwise(points):
            yield from self._peaks_between(left, right)
        if points[-1].slope > 0:
            yield points[-1]

    def _peaks_between(self, left: _ProfilePoint, right: _ProfilePoint) -> Iterator[_ProfilePoint]:
        if left.slope > 0 >= right.slope:
            ends = left.power, right.power
            yield self.at(scipy.optimize.brentq(self._slope_in_logit, *ends, xtol=_POWER_TOLERANCE))
        elif right.power - left.power > _SHORTEST and _may_turn(left, right):
            middle = self.at((left.power + right.power) / 2)
            yield from self._peaks_between(left, middle)
            yield from self._peaks_between(middle, right)

    def _slope_in_logit(self, power: float) -> float:
        """The slope grows without bound towards either end, and this one is nearer to a line."""
        return self.at(power).slope * (power - 1) * (2 - power)

    def standard_error(self, power: float) -> float:
        if power in (LEAST_POWER, MOST_POWER):
            return np.nan
        step = _DIFFERENCE * min(power - 1, 2 - power)
        information = (self.at(power - step).slope - self.at(power + step).slope) / (2 * step)
        return float(information**-0.5) if information > 0 else np.nan


def _may_turn(left: _ProfilePoint, right: _ProfilePoint) -> bool:
    """Whether the slopes have one sign, and yet the cubic with these heights and slopes turns between them."""
    chord = (right.log_likelihood - left.log_likelihood) / (right.power - left.power)
    product = left.slope * right.slope
    middle = (3 * chord - left.slope - right.slope) * np.sign(left.slope)
    return bool(product > 0 and middle < -np.sqrt(product))
