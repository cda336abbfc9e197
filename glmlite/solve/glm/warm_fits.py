"""Fits of one problem under a run of families that differ in a parameter, as the profiles of θ and the power need."""

from dataclasses import replace
from typing import NamedTuple

from glmlite.arrays import Floats
from glmlite.families import Family
from glmlite.solve.glm.driver import GLMOptimum, Solver
from glmlite.solve.glm.problem import Problem
from glmlite.solve.newton import Budget, descend

MOST_ITERATIONS = 100_000
"""All the fits share one budget, which without a user's cap should never end the search."""
# The drop in scaled deviance at which a last Newton step ends within about 1e-5 standard errors of the estimate.
_LAST_DROP = 1e-5


class WarmFit(NamedTuple):
    """A fit on the rows that are not separated, which are the same under every family."""

    problem: Problem
    coefficients: Floats
    deviance: float
    """With any penalty."""


class WarmFits:
    """Each starts from the nearest before it. The `first` decided aliasing and separation."""

    def __init__(self, first: GLMOptimum, budget: Budget, solver: Solver) -> None:
        self.first, self.budget, self.solver = first, budget, solver
        self.converged = first.solution.converged
        self._view = first.inverse.gram.view
        self._fitted: dict[float, WarmFit] = {}

    def at(self, place: float, family: Family) -> WarmFit:
        """`place` is the family's parameter, on the scale on which nearness is judged."""
        if place not in self._fitted:
            nearest = min(self._fitted, key=lambda other: abs(other - place), default=None)
            near = self.first.solution.coefficients if nearest is None else self._fitted[nearest].coefficients
            self._fitted[place] = self._fit(self.first.finite.with_family(family), near)
        return self._fitted[place]

    def _fit(self, problem: Problem, near: Floats) -> WarmFit:
        def is_negligible(drop: float, deviance: float) -> bool:
            return drop <= _LAST_DROP * (1 if problem.family.fixed_dispersion else deviance / self.first.nobs)

        if problem.family.is_concave and self.first.is_concave and not problem.boundaries:
            found = descend(self.first.objective_on(problem, self._view), near, self.budget, is_negligible)
            if found and found.converged:
                return WarmFit(problem, found.coefficients + found.step, found.evaluation.deviance - found.drop)
        solution = self.solver(problem, self.budget, self._view, near).solution
        self.converged &= solution.converged
        return WarmFit(problem, solution.coefficients, solution.deviance + solution.penalty)

    def whole(self, family: Family, near: Floats, budget: Budget) -> GLMOptimum:
        """The fit to every row under the family that was chosen. It has converged only if all the others did."""
        warm = None if self.first.solution.recession and budget.left else near
        fit = self.solver(self.first.problem.with_family(family), budget, start=warm)
        return replace(fit, solution=replace(fit.solution, converged=fit.solution.converged and self.converged))
