"""A GLM under the penalties that REML chooses, as an `Optimum`.

A plain fit of the unpenalised columns decides aliasing and separation. The smoothness is first chosen anew for the
working model of each scoring step, which takes one pass for each and ends near the answer. Newton's method on the
criterion itself goes on from there, and starts again from each of the rivals that `rivals.py` finds.

Where the fit lies on a boundary of the means, Laplace's approximation does not hold, and the working model's choice
stands.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlite.arrays import EPS, Floats, finite_or_zero
from glmlite.engine.layout import View
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import DataError
from glmlite.families import Family
from glmlite.solve.glm.dispersion import Balance
from glmlite.solve.glm.posterior import Mode
from glmlite.solve.glm.problem import Point, Problem, predictor
from glmlite.solve.glm.rescue import has_edges
from glmlite.solve.glm.with_priors import Identified, PosteriorOptimum, beside_flat
from glmlite.solve.newton import DEFAULT_CONTROL, DEVIANCE_NOISE, Budget, Control
from glmlite.solve.smooth.laplace import Height, Laplace
from glmlite.solve.smooth.rivals import SAME_MINIMUM, Rivals
from glmlite.solve.smooth.search import MOST_ITERATIONS, WORKING_DROP, Lowest, minimise, own_budget
from glmlite.solve.smooth.smoothed import Penalties, Smoothed
from glmlite.solve.smooth.spread import Spread

# Of each log λ, from where the penalty balances the data.
_REACH = 45.0
# Scoring steps end when one gains this much scaled deviance, or after so many: for a start, and for an answer.
_FOR_A_START, _FOR_AN_ANSWER = (1.0, 8), (1e-8, 60)
# The drop at which the search ends, as a share of `Control.epsilon`.
_TIGHTENING = 0.1
_MOST_HALVINGS = 30
# Below this scaled deviance, as with few rows or rare events, a working model can hide a minimum. So the criterion
# itself is then descended from a rough start too, at this log λ.
_LITTLE_INFORMATION, _ROUGH = 2500, -3.0
# Fletcher's correction is held above this, as in mgcv.
_LEAST_SKEW = -0.9


class Smoothness(NamedTuple):
    """What REML chose."""

    penalties: Penalties
    criterion: float
    dispersion: float
    own: Floats
    """The family's own parameter, as its `Spread` has it."""
    own_error: float
    """The standard error of θ or the power."""


@dataclass(frozen=True, eq=False)
class SmoothOptimum(PosteriorOptimum):
    """Its `inverse` has the expected information. Refits keep its smoothing parameters."""

    smoothness: Smoothness
    asked: Family
    """The family before θ or the power was filled in."""

    def curvature(self) -> tuple[Floats, Floats]:
        """The criterion's Hessian, and the coefficients' slopes, in ρ, any log φ and mgcv's scale of θ or the power."""
        own, view, spread = self.smoothness, self.inverse.gram.view, Spread.of(self.problem.with_family(self.asked))
        least = _rounding_in_deviance(self.finite) * spread.has_dispersion
        laplace = Laplace(self.finite, view, own.penalties, spread, least, self.solution.coefficients)
        logs = np.r_[np.zeros(len(own.penalties.diagonals)), [np.log(own.dispersion)] * spread.has_dispersion]
        if not self.solution.boundary and (height := laplace(np.r_[logs, own.own])):
            rates = np.r_[np.ones(len(logs)), spread.settled(own.own)[1]]
            return height.hessian(exact=True) / np.outer(rates, rates), height.slopes / rates[:, None]
        if working := Smoothed.of_working_model(self.state.point, view, own.penalties, own.dispersion):
            return working.hessian(exact=True), working.slopes
        return np.empty((0, 0)), own.penalties.diagonals[:0]


def solve_smooth(problem: Problem, penalties: Penalties, control: Control) -> SmoothOptimum:
    """Estimate the coefficients, the smoothing parameters, and the dispersion, θ or power if these are free."""
    count, width = penalties.diagonals.shape
    advice = "Lower k, or use fewer smooths or levels."
    needed = (4 * count + 6) * len(problem.layout.rest) * width
    require_memory(needed, f"Choosing {count} smoothing parameters for {width:,} columns", advice)
    if problem.totals.y.low == 0 and problem.family.options().get("variance") == "mu^2":
        raise DataError(
            "Under the variance mu^2 a response of zero has an infinite deviance, so REML cannot choose the "
            "smoothness. For amounts with zeros, use gl.Tweedie(power=None)."
        )
    spread = Spread.of(problem)
    search = partial(_Search, penalties=penalties, asked=problem.family, spread=spread, control=control)
    return beside_flat(penalties.priors, spread.problem, View.of(problem.layout), lambda fit: search(fit).optimum())


class _Working(NamedTuple):
    """Where the scoring steps have got to."""

    point: Point
    logs: Floats
    dispersion: float
    own: Floats
    converged: bool = False
    boundary: bool = False


class _Search:
    def __init__(self, fit: Identified, penalties: Penalties, asked: Family, spread: Spread, control: Control) -> None:
        self.fit, self.asked, self.spread, self.budget = fit, asked, spread, Budget(control, MOST_ITERATIONS)
        self.finite, self.view = fit.posterior.problem, fit.posterior.view
        self.residual_df = fit.problem.totals.observations - len(penalties.priors.flat_among(self.view.columns))
        if spread.has_dispersion and self.residual_df <= 0:
            raise DataError(
                "The unpenalised coefficients could fit every row, which leaves nothing from which to choose the "
                "smoothness. Use fewer terms."
            )
        self.first = _evaluated(self.finite, fit.start(fit.constant + fit.flat.solution.coefficients, fit.constant))
        assert self.first.gram
        self.penalties = penalties.balanced(self.first.gram)
        self.bounds = np.outer([-_REACH, _REACH], np.ones(len(penalties.diagonals)))
        self.least_deviance = _rounding_in_deviance(self.finite) * spread.has_dispersion

    def optimum(self) -> SmoothOptimum:
        start = _Working(self.first, np.zeros(self.bounds.shape[1]), self._dispersion(self.first.deviance), np.empty(0))
        working = self._scored(start, *_FOR_A_START)
        lowest = None if working.boundary or not self.finite.totals.weight else self._lowest(working)
        return self._at_lowest(lowest) if lowest else self._at_working(self._scored(working, *_FOR_AN_ANSWER))

    def _dispersion(self, penalised_deviance: float) -> float:
        return (abs(penalised_deviance) + self.least_deviance) / self.residual_df if self.spread.has_dispersion else 1.0

    def _working_minimum(self, working: _Working) -> Lowest[Smoothed] | None:
        def criterion(logs: Floats, _: Smoothed | None) -> Smoothed | None:
            return Smoothed.of_working_model(working.point, self.view, self.penalties.times(logs), working.dispersion)

        return minimise(criterion, working.logs, self.bounds, own_budget(), WORKING_DROP)

    def _scored(self, working: _Working, least_gain: float, most_steps: int) -> _Working:
        """Scoring steps, each under the smoothness that is best for its working model.

        As rows meet a boundary and leave it, that choice can swing to and fro. So each turn halves its later moves.
        """
        share, last_change = 1.0, 0 * working.logs
        for _ in range(min(most_steps, self.budget.left)):
            working = self._with_own(working, np.sqrt(least_gain) / 20)
            if not (found := self._working_minimum(working)):
                break
            change = found.parameters - working.logs
            share /= 2 if working.boundary and change @ last_change < 0 else 1
            logs, last_change = working.logs + share * change, change
            posterior = self.fit.under(self.spread.family(working.own), self.penalties.times(logs).priors).posterior
            before = Mode(posterior, working.point, converged=True, boundary=False)
            mode = _lower(before, found.surface.coefficients)
            self.budget.used += 1
            dispersion = self._dispersion(mode.deviance)
            is_done = before.deviance - mode.deviance < least_gain * dispersion
            working = _Working(mode.point, logs, dispersion, working.own, is_done and mode.converged, mode.boundary)
            if is_done:
                break
        return working

    def _with_own(self, working: _Working, tolerance: float) -> _Working:
        """With the θ or the power that suits its means."""
        coefficients = _coefficients(working.point)
        if not len(own := self.spread.guess(self.finite, coefficients, tolerance)):
            return working
        point = _evaluated(self.finite.with_family(self.spread.family(own)), coefficients)
        return working._replace(point=point, own=own, dispersion=self._dispersion(point.deviance))

    def _lowest(self, working: _Working) -> Lowest[Height] | None:
        """The criterion's lowest minimum that was found."""
        has_dispersion = self.spread.has_dispersion
        start = np.r_[working.logs, [np.log(working.dispersion)] * has_dispersion, working.own]
        best = self._descended(start, _coefficients(working.point), self.budget)
        if not (best and best.converged):
            return best
        count = len(working.logs)
        rivals = Rivals(working.point, self.view, self.penalties, self.bounds, best.parameters[:count])
        # A rougher curve leaves a smaller dispersion, which stands in for a larger θ too.
        is_free = self.spread.has_dispersion or self.spread.bounds
        others = rivals.minima(self.least_deviance, self.residual_df if is_free else None)
        if (
            working.point.deviance < _LITTLE_INFORMATION * working.dispersion
            and not self.finite.family.is_least_squares
        ):
            others += [np.full(count, _ROUGH)] * (count > 0)
        for other in others:
            found = self._descended(np.r_[other, best.parameters[count:]], best.surface.weighted_at, own_budget())
            if found and found.converged and found.surface.value < best.surface.value - SAME_MINIMUM:
                best = found
        return best

    def _descended(self, start: Floats, near: Floats, budget: Budget) -> Lowest[Height] | None:
        laplace = Laplace(self.finite, self.view, self.penalties, self.spread, self.least_deviance, near)
        others = [(-np.inf, np.inf)] * self.spread.has_dispersion + self.spread.bounds
        bounds = np.c_[self.bounds, np.reshape(others, (-1, 2)).T]

        def criterion(parameters: Floats, last: Height | None) -> Height | None:
            return (replace(laplace, near=last.weighted_at) if last else laplace)(parameters)

        return minimise(criterion, start.clip(*bounds), bounds, budget, _TIGHTENING * self.budget.epsilon)

    def _at_lowest(self, lowest: Lowest[Height]) -> SmoothOptimum:
        height = lowest.surface
        smoothed, own = height.smoothed, height.criterion.split(lowest.parameters)[2]
        family, variances = self.spread.settled(own)[0], np.linalg.pinv(height.hessian(exact=False), hermitian=True)
        error = self.spread.error(own, np.sqrt(variances[-1, -1])) if len(own) else np.nan
        smoothness = Smoothness(smoothed.penalties, height.value, smoothed.dispersion, own, error)
        problem = self.finite.with_family(family)
        point = problem.evaluate(smoothed.coefficients, gram=True) or _evaluated(problem, height.weighted_at)
        return self._finished(family, point, smoothness, converged=lowest.converged, boundary=False)

    def _at_working(self, working: _Working) -> SmoothOptimum:
        point, family, dispersion = working.point, self.spread.family(working.own), working.dispersion
        penalties = self.penalties.times(working.logs)
        criterion = np.nan
        if own := Smoothed.of_working_model(point, self.view, penalties, dispersion):
            of_spread = Height.of_spread(own, self.spread.saturated(working.own, np.log(dispersion)))
            criterion = own.value + point.deviance / dispersion / 2 + of_spread
        smoothness = Smoothness(penalties, criterion, dispersion, working.own, np.nan)
        return self._finished(family, point, smoothness, converged=working.converged, boundary=working.boundary)

    def _finished(
        self, family: Family, point: Point, smoothness: Smoothness, *, converged: bool, boundary: bool
    ) -> SmoothOptimum:
        fit = self.fit.under(family, smoothness.penalties.priors)
        mode = Mode(fit.posterior, point, converged, boundary)
        found = fit.optimum(Balance(1.0, [mode]), self.budget.used, mode.ridge_inverse)
        if not self.spread.has_dispersion:
            dispersion = 1.0
        else:
            dispersion = smoothness.dispersion if self.spread.bounds else _fletcher(found)
        smoothness = smoothness._replace(criterion=smoothness.criterion - self.spread.constant())
        own = (found.solution, found.inverse, found.rms, found.problem, found.state, found.priors)
        optimum = SmoothOptimum(*own, dispersion, (), smoothness, self.asked)
        return optimum.knowing(fit.posterior.problem)


def _lower(here: Mode, aim: Floats) -> Mode:
    """A step towards some coefficients that lowers the penalised deviance; or where there are edges, its minimum."""
    posterior, start = here.posterior, here.coefficients
    if has_edges(posterior.problem):
        return posterior.climb(start, Budget(DEFAULT_CONTROL))
    for halvings in range(_MOST_HALVINGS):
        point = posterior.problem.evaluate(start + (aim - start) / 2**halvings, gram=True)
        if point and (there := replace(here, point=point)).deviance <= here.deviance * (1 + DEVIANCE_NOISE):
            return there
    return here


def _evaluated(problem: Problem, coefficients: Floats) -> Point:
    point = problem.evaluate(coefficients, gram=True)
    assert point, "The coefficients are valid."
    return point


def _coefficients(point: Point) -> Floats:
    assert point.coefficients is not None
    return point.coefficients


def _rounding_in_deviance(problem: Problem) -> float:
    """Well above what rounding leaves of an exact fit's. Only a sum of squares has no cancellation."""
    family, totals, mean = problem.family, problem.totals, problem.ordinary_mean
    if not totals.weight:
        return EPS
    size = max(abs(totals.y.low), abs(totals.y.high)) if family.is_least_squares else mean
    share = (1e4 * EPS) ** 2 if family.is_least_squares else 1e3 * EPS
    return float(share * totals.weight * (size or 1.0) ** 2 / family.variance(np.array([mean]))[0])


def _fletcher(optimum: PosteriorOptimum) -> float:
    """Pearson's estimate of the dispersion over 1 + s̄, where s = V′ (y − μ) / V (Fletcher 2012, Biometrika 99, 230)."""
    family, coefficients, scores = optimum.finite.family, optimum.solution.coefficients, optimum.scores

    def skews(block: Block) -> float:
        """As the working residual times d log V/dη, which keeps its digits where μ has rounded to a bound."""
        eta = predictor(family, block, coefficients)
        each = scores.working(block)[1] * family.log_variance_derivative(eta)
        return float(block.freq_weights @ finite_or_zero(each))

    # In the limit, a separated row's s is −1.
    total = 0.0 if family.is_least_squares else optimum.finite.rows.reduce(skews) - optimum.count_separated()
    pearson = optimum.pearson_as_in_r() / (optimum.nobs - optimum.solution.df)
    return float(pearson / (1 + max(total / optimum.nobs, _LEAST_SKEW)))
