"""A GLM's posterior mode, finite or not, as an `Optimum`.

A proper prior bounds its coefficient, so aliasing and separation can lie only among the columns that have none. A
maximum-likelihood fit of these alone decides both. Refits keep the whole model's priors and dispersion, and a
coefficient that is left out is held at zero under its prior, so tests agree with profile intervals.

A sandwich counts each prior as one more observation, whose score has the variance φ² w. If the model holds, it then
estimates the curvature's covariance under normal priors, and a larger one in a t prior's tails.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.layout import View
from glmlite.engine.split import SplitRows, one_in_each_row, unit_vectors
from glmlite.errors import DataError
from glmlite.families import Family
from glmlite.solve.bread import Bread, Meat, Squares
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.dispersion import Balance, DispersionSearch
from glmlite.solve.glm.driver import GLMOptimum, solve
from glmlite.solve.glm.irls import Iterate, Passes
from glmlite.solve.glm.modes import find_modes
from glmlite.solve.glm.posterior import Mode, Posterior
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.rescue import has_edges
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.glm.valid_start import no_valid_coefficients, valid_start
from glmlite.solve.newton import Budget, Control, Objective
from glmlite.solve.optimum import Refit
from glmlite.solve.prior import Priors


@dataclass(frozen=True, eq=False)
class PosteriorOptimum(GLMOptimum):
    """Its `inverse` is that of the curvature, and its state's is the ridge's."""

    priors: Priors
    """Times the dispersion."""
    own_dispersion: float
    other_modes: tuple[Refit, ...]

    @property
    def is_concave(self) -> bool:
        return super().is_concave and self.priors.is_convex

    @property
    def rivals(self) -> tuple[Refit, ...]:
        return self.other_modes

    @property
    def hat_inverse(self) -> InverseGram:
        return self.state.inverse

    @property
    def scores(self) -> GLMScores:
        return replace(super().scores, hat_inverse=self.hat_inverse)

    def bread(self) -> Bread:
        return _Bread(self)

    def dispersion(self) -> float:
        """NaN if the columns without a prior are enough to fit every row."""
        flat = self.priors.flat_among(np.flatnonzero(~self.solution.aliased))
        return self.own_dispersion if self.nobs > len(flat) else np.nan

    def objective_on(self, problem: Problem, view: View) -> Objective:
        return Posterior(problem, view, self.priors).objective()

    def refit(self, view: View, origin: Floats) -> Refit:
        problem = self.problem.with_offset(origin) if origin.any() else self.problem
        found = solve_posterior(self.priors.beyond(origin), problem, Budget(Control()), view, is_scaled=True).solution
        deviance = found.deviance + found.penalty
        return Refit(deviance, found.rank, origin + found.coefficients, found.recession, found.converged)

    def with_penalty(self, refit: Refit, view: View) -> Refit:
        mode = self._at(refit, view)
        return replace(refit, penalty=self.priors.value(refit.coefficients), shrinkage=mode.shrinkage if mode else 0)

    def score_statistic(self, smaller: Refit, view: View) -> float:
        if (mode := self._at(smaller, view)) is None:
            return np.nan
        score = mode.point.score + self.priors.score(smaller.coefficients)
        return float(mode.ridge_inverse.solve(score) @ score)

    def _at(self, refit: Refit, view: View) -> Mode | None:
        """The posterior of a view at a refit's coefficients, if these are valid."""
        problem = self.problem.without_separated(refit.recession) if refit.recession else self.problem
        if (point := problem.evaluate(refit.coefficients, gram=True)) is None:
            return None
        independent = Passes(problem).start(_flat(self.priors, view), None).basis.view
        return Mode(Posterior(problem, _identified(self.priors, view, independent), self.priors), point, True, False)


Found = TypeVar("Found", bound=PosteriorOptimum)


class _Bread(Bread):
    def __init__(self, optimum: PosteriorOptimum) -> None:
        super().__init__(optimum.inverse)
        priors, coefficients = optimum.priors, optimum.solution.coefficients
        variances = optimum.own_dispersion * priors.weights(coefficients)
        layout, gradients = priors.layout, None
        if len(layout.apart):
            gradients = one_in_each_row(np.ones(len(layout.apart)), layout.apart, layout.width).T.tocsr()
        own = SplitRows(layout.rest, layout.uncentred(unit_vectors(layout.rest, layout.width)), layout.apart, gradients)
        self._meat = self.square(own.scaled(np.sqrt(variances)))
        self._score = priors.score(coefficients)

    def sandwich(self, meat: Meat, noise_of: Callable[[Floats], Squares]) -> Covariance:
        return super().sandwich(meat._replace(added=meat.added + self._meat, total=meat.total + self._score), noise_of)


def solve_posterior(
    priors: Priors,
    problem: Problem,
    budget: Budget,
    view: View | None = None,
    start: Floats | None = None,
    *,
    is_scaled: bool = False,
) -> PosteriorOptimum:
    """Find the highest mode of the view's coefficients, and a free dispersion unless the priors `is_scaled` by one."""
    view = View.of(problem.layout) if view is None else view

    def finish(fit: Identified) -> PosteriorOptimum:
        if is_scaled or problem.family.fixed_dispersion:
            balance = Balance(1.0, find_modes(fit.posterior, fit.start(start, fit.constant), fit.flat.rms, budget))
        else:
            balance = fit.with_dispersion(fit.start(fit.constant), budget)
        mode = balance.modes[0]
        return fit.optimum(balance, budget.used, mode.posterior.curvature_inverse(mode.coefficients))

    return beside_flat(priors, problem, view, finish)


def beside_flat(priors: Priors, problem: Problem, view: View, finish: Callable[["Identified"], Found]) -> Found:
    """Let the columns without a prior decide aliasing and separation, and then `finish` the fit."""
    constant = _constant_start(problem, view)

    def beside(flat: GLMOptimum) -> Found:
        recession = flat.solution.recession
        finite = problem.without_separated(recession) if recession else problem
        posterior = Posterior(finite, _identified(priors, view, flat.inverse.gram.view), priors)
        return finish(Identified(problem, flat, view, posterior, constant))

    optimum = beside(flat := _flat_fit(problem, priors, view, constant))
    if problem.has_responses_beyond:
        # Whether such responses draw a group's mean to a bound depends on the other coefficients.
        again = _flat_fit(problem, priors, view, optimum.solution.coefficients * (priors.precision > 0))
        if not np.array_equal(again.solution.infinite, flat.solution.infinite):
            return beside(again)
    return optimum


def _flat(priors: Priors, view: View) -> View:
    return View.of(priors.layout, priors.flat_among(view.columns))


def _identified(priors: Priors, view: View, independent: View) -> View:
    """The view's columns that have a prior, with the `independent` ones of those that have none."""
    return View.of(priors.layout, np.union1d(view.columns[priors.precision[view.columns] > 0], independent.columns))


def _flat_fit(problem: Problem, priors: Priors, view: View, origin: Floats) -> GLMOptimum:
    return solve(problem.with_offset(origin), Budget(Control()), _flat(priors, view))


def _constant_start(problem: Problem, view: View) -> Floats:
    """Valid coefficients with a nearly constant mean. An intercept spares the decision on a wide design's rank."""
    layout = problem.layout
    if layout.intercept and view.held_intercepts is None:
        with suppress(DataError):
            return valid_start(problem, View.of(layout, layout.intercepts), np.ones(layout.width))
    _, basis, rms = Passes(problem).start(view, None)
    if len(basis.view):
        return valid_start(problem, basis.view, rms)
    if not problem.evaluate(zeros := np.zeros(layout.width), gram=False):
        raise no_valid_coefficients(problem.family)
    return zeros


@dataclass(frozen=True, eq=False)
class Identified:
    """A view's posterior, once the fit of its `flat` columns has shown which are aliased and which rows separate."""

    problem: Problem
    flat: GLMOptimum
    view: View
    posterior: Posterior
    constant: Floats
    """Coefficients with a nearly constant mean, to which the flat fit's are added."""

    def under(self, family: Family, priors: Priors) -> Self:
        """With other parameters in the family, and other priors on the same columns."""
        posterior = Posterior(self.posterior.problem.with_family(family), self.posterior.view, priors)
        return replace(self, problem=self.problem.with_family(family), posterior=posterior)

    def start(self, *choices: Floats | None) -> Floats:
        """The first that is valid and has no part in a column that is not estimated; or else a constant mean."""
        finite, view = self.posterior.problem, self.posterior.view
        for start in (start for start in choices if start is not None):
            if np.array_equal(start, view.expand(start[view.columns])) and finite.evaluate(start, gram=False):
                return start
        return _constant_start(finite, view) if finite.totals.weight else np.zeros(view.width)

    @property
    def aliased(self) -> Bools:
        return np.where(self.posterior.priors.precision > 0, self.view.left_out(), self.flat.solution.aliased)

    def with_dispersion(self, start: Floats, budget: Budget) -> Balance:
        """From a constant mean, which gives the dispersion its scale."""
        nobs, point = self.problem.totals.observations, self.posterior.problem.evaluate(start, gram=False)
        assert point
        residual_df, total = nobs - np.count_nonzero(~self.aliased), point.deviance / nobs or 1.0
        search = DispersionSearch(self.posterior, self.flat.rms, residual_df, self._squares, total, budget)
        return search.find(start)

    def _squares(self, mode: Mode) -> float:
        return self._without_priors(mode).squares()

    def _without_priors(self, mode: Mode) -> GLMOptimum:
        solution = replace(
            self.flat.solution, coefficients=mode.coefficients, aliased=self.aliased, deviance=mode.point.deviance
        )
        state = Iterate(mode.point, mode.point, mode.ridge_inverse, mode.converged)
        optimum = GLMOptimum(solution, state.inverse, self.flat.rms, self.problem, state)
        return optimum.knowing(self.posterior.problem)

    def optimum(self, balance: Balance, iterations: int, curvature: InverseGram | None) -> PosteriorOptimum:
        """`curvature` is the inverse that gives the errors, unless the posterior does not curve down."""
        mode, *others = balance.modes
        plain, priors = self._without_priors(mode), mode.posterior.priors
        solution = replace(
            plain.solution,
            iterations=iterations,
            # At an edge the posterior need not curve down, and the ridge's matrix stands in for it.
            converged=mode.converged and (curvature is not None or has_edges(self.posterior.problem)),
            boundary=mode.boundary,
            penalty=priors.value(mode.coefficients),
            shrinkage=mode.shrinkage,
        )
        rivals = tuple(Refit(own.deviance, solution.rank, own.coefficients) for own in others)
        inverse = curvature or mode.ridge_inverse
        return PosteriorOptimum(
            solution, inverse, plain.rms, self.problem, plain.state, priors, balance.dispersion, rivals
        )
