"""The choice of one fit: at a given penalty, or at that which cross-validation prefers; and of θ beside it.

The negative binomial's θ is the likeliest at the fit's own means, and the fit is the best at that θ, so the two are
found in turns. A path and its folds all have one θ, and are made again until that is near the chosen fit's.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import DataError
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.theta import solve_with_theta
from glmlite.solve.newton import DEFAULT_CONTROL, Control
from glmlite.solve.regularized.driver import ElasticNet, Settings
from glmlite.solve.regularized.held_out import Losses
from glmlite.solve.regularized.optimum import NetOptimum
from glmlite.solve.regularized.path import Path
from glmlite.solve.regularized.working_set import WorkingSet

# The changes in log θ at which the turns end, and the most turns: for a fit, and for cross-validation.
_SAME_THETA, _MOST_TURNS = 1e-8, 200
_NEAR_THETA, _MOST_CROSS_VALIDATIONS = 0.02, 4


class Choice(NamedTuple):
    """A fit, with what chose it."""

    penalty: float
    optimum: NetOptimum
    losses: Losses | None = None
    path: Path | None = None


@dataclass(frozen=True, eq=False)
class Search:
    """The fits of one problem under the same settings."""

    problem: Problem
    settings: Settings
    folds: int
    control: Control
    estimates_theta: bool

    def _net(self, theta: float | None = None) -> ElasticNet:
        problem = self.problem
        if theta is not None:
            problem = problem.with_family(FittedNegativeBinomial(theta, problem.family.link))
        return ElasticNet(problem, self.settings, self.folds, self.control.maxit)

    def at(self, penalty: float) -> Choice:
        if not penalty and (is_penalised := self.settings.is_penalised).any():
            # The plain GLM, with its aliasing and its separation.
            return replace(self, settings=replace(self.settings, is_penalised=np.zeros_like(is_penalised))).at(0.0)
        if not self.estimates_theta:
            return Choice(penalty, self._net().optimum(penalty))
        return Choice(penalty, self._with_theta(penalty, self._first_theta(), None))

    def cross_validated(self, rule: str) -> Choice:
        theta = self._first_theta() if self.estimates_theta else None
        for _ in range(_MOST_CROSS_VALIDATIONS):
            if (net := self._net(theta)).is_settled:
                raise DataError(
                    "There is no penalty to choose: no penalised column varies, or the unpenalised terms fit every row "
                    "exactly. Penalise some terms, or use gl.fit."
                )
            path, losses = net.cross_validated()
            at = losses.chosen(rule)
            choice = Choice(float(path.penalties[at]), net.optimum_on(path, at), losses, path)
            if theta is None or _are_close(theta, found := _likeliest_theta(choice.optimum), _NEAR_THETA):
                break
            theta = found
        if theta is None:
            return choice
        optimum = self._with_theta(choice.penalty, found, choice.optimum.solution.coefficients)
        return Choice(choice.penalty, optimum, losses)

    def _first_theta(self) -> float:
        return _likeliest_theta(self._net(np.inf).optimum(np.inf))

    def _with_theta(self, penalty: float, theta: float, near: Floats | None) -> NetOptimum:
        for _ in range(_MOST_TURNS):
            optimum = self._net(theta).optimum(penalty, near)
            theta, before, near = _likeliest_theta(optimum), theta, optimum.solution.coefficients
            if _are_close(theta, before, _SAME_THETA):
                return optimum
        return replace(optimum, solution=replace(optimum.solution, converged=False))


def _are_close(theta: float, other: float, tolerance: float) -> bool:
    return theta == other or abs(np.log(theta / other)) <= tolerance


def _likeliest_theta(optimum: NetOptimum) -> float:
    """At a fit's means, which become the offset of a model with no columns."""
    finite, coefficients = optimum.finite, optimum.solution.coefficients
    if not finite.totals.observations:
        return np.inf
    nothing = WorkingSet.of(replace(finite.layout, intercept=False), np.zeros(len(coefficients), dtype=bool))
    rows = finite.rows.map(
        lambda block: replace(block, design=nothing.design(block.design), offset=block.predictor(coefficients))
    )
    problem = Problem(rows, nothing.layout, finite.family).knowing(finite.totals)
    return float(solve_with_theta(problem, DEFAULT_CONTROL, None)[0].problem.family.options()["theta"])
