"""Refits of a GLM."""

from dataclasses import replace

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.solve.glm.driver import Fit, first_point, solve, without_separated
from glmlite.solve.glm.firth import PenalisedDeviance, higher_penalised_peak
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.rescue import Deviance
from glmlite.solve.newton import Budget, Control, Objective, descend
from glmlite.solve.refit import Refit, Refits

_CONTROL = Control(epsilon=1e-10)


class GLMRefits(Refits):
    """Refits of a GLM. `problem` has every row, and `fit` is without the separated ones."""

    def __init__(self, problem: Problem, fit: Fit, dispersion: float) -> None:
        super().__init__(fit.solution, fit.state.inverse, fit.spread, dispersion)
        self.problem = problem
        self.fit = fit

    def _objective(self, view: View) -> Objective:
        return Deviance(self.fit.problem, view)

    @property
    def is_concave(self) -> bool:
        return self.problem.family.is_concave

    def _from_scratch(self, view: View, origin: Floats) -> Refit:
        problem = self.problem.with_offset(origin) if origin.any() else self.problem
        found = solve(problem, Budget(_CONTROL), view).solution
        return Refit(found.deviance, found.rank, origin + found.coefficients, found.recession, found.converged)

    def score_statistic(self, smaller: Refit, dropped: Ints) -> float:
        problem = without_separated(self.problem, smaller.recession) if smaller.recession else self.problem
        point, basis, _ = first_point(problem, self.view_without(dropped), smaller.coefficients)
        if point is None:
            return np.nan
        return float((basis.inverse or problem.inverse(point, basis.view)).solve(point.score) @ point.score)


class FirthRefits(GLMRefits):
    """Refits under the whole model's penalty, without which the ratios would not be χ²."""

    def _objective(self, view: View) -> Objective:
        return PenalisedDeviance(self.problem, self.inverse.gram.view, view)

    @property
    def is_concave(self) -> bool:
        return False

    def _highest(self, warm: Refit, view: View, origin: Floats) -> Refit:
        """A whole fit would search around its first peak in the same way."""
        objective = PenalisedDeviance(self.problem, self.inverse.gram.view, view)
        peak = higher_penalised_peak(objective, self.spread, warm.coefficients, warm.deviance, self._negligible)
        return replace(warm, deviance=peak.evaluation.deviance, coefficients=peak.coefficients) if peak else warm

    def _from_scratch(self, view: View, origin: Floats) -> Refit:
        view = View.of(self.solution.layout, np.intersect1d(view.columns, self.inverse.gram.view.columns))
        found = descend(self._objective(view), origin, Budget(Control()), lambda drop, _: drop <= 1e-9, secant=True)
        if found is None:
            return Refit(np.inf, len(view), origin)
        return self._highest(
            Refit(found.evaluation.deviance, len(view), found.coefficients, None, found.converged), view, origin
        )

    def score_statistic(self, smaller: Refit, dropped: Ints) -> float:
        view = View.of(self.solution.layout, np.setdiff1d(self.inverse.gram.view.columns, dropped))
        slope = self._objective(view)(smaller.coefficients, True)
        return float(slope.inverse().solve(slope.score) @ slope.score) if slope and slope.inverse else np.nan
