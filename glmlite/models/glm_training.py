"""The part of a fitted GLM that needs its data."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.design.layout import Layout
from glmlite.design.matrix import Design
from glmlite.design.merge import Extent
from glmlite.design.rows import Block
from glmlite.families import Family
from glmlite.models.glm_predictions import linear_predictor
from glmlite.models.observations import Observations
from glmlite.models.residuals import residuals
from glmlite.models.training import Training
from glmlite.solve.control import Budget, Control
from glmlite.solve.firth import solve_penalised
from glmlite.solve.glm import Fit, solve, without_separated
from glmlite.solve.problem import Problem, Totals, working_at


def problem_of(observations: Observations, layout: Layout, family: Family) -> Problem:
    """The problem of fitting all the observations."""
    return Problem(observations.rows, layout, family).knowing(observations.responses.reduce(Totals.of))


@dataclass(frozen=True, eq=False)
class GLMTraining(Training):
    """A GLM's observations, and the state in which its fit ended."""

    family: Family
    """With θ filled in, for the negative binomial."""
    ended: Fit
    """Without its rows, which `fit` puts back."""
    has_intercept: bool
    is_firth: bool

    @cached_property
    def problem(self) -> Problem:
        """With every row, separated or not."""
        return problem_of(self.observations, self.ended.solution.layout, self.family)

    def knowing(self, totals: Totals) -> None:
        """Spare `problem` the pass that would find its totals."""
        vars(self)["problem"] = Problem(self.observations.rows, self.ended.solution.layout, self.family).knowing(totals)

    @cached_property
    def fit(self) -> Fit:
        limit = self.ended.solution.limit
        return replace(self.ended, problem=without_separated(self.problem, limit) if limit else self.problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return GLMTraining, tuple(getattr(self, own.name) for own in fields(self))

    def null_deviance(self) -> float:
        """That of the model with only the intercept, if there is one, and the offset."""
        problem, family = self.problem, self.family
        if not self.has_intercept:
            return self._deviance_at(None)
        layout = Layout.all_dense(np.zeros(1), intercept=True)
        if self.observations.learned.specification.offsets or self.is_firth:
            rows = self.observations.responses.map(
                lambda block: replace(block, design=Design(layout, np.ones((1, len(block)))))
            )
            null_problem = Problem(rows, layout, family).knowing(problem.totals)
            solver = solve_penalised if self.is_firth else solve
            return solver(null_problem, Budget(Control(epsilon=1e-10))).solution.deviance
        totals = problem.totals
        return 0.0 if totals.y.low == totals.y.high else self._deviance_at(totals.weighted_y / totals.mass)

    def _deviance_at(self, mean: float | None) -> float:
        """With one mean for every row or, for None, with the offset as η."""
        family = self.family

        def deviance(block: Block) -> float:
            mu = family.link.inverse(np.array(block.offset)) if mean is None else np.full(len(block), mean)
            unit_deviances = np.where(block.y == mu, 0.0, family.unit_deviance(block.y, mu))
            return float((block.mass * unit_deviances)[block.mass > 0].sum())

        return self.observations.responses.reduce(deviance)

    def log_likelihood(self) -> float:
        family, totals, solution = self.family, self.problem.totals, self.ended.solution
        scale = np.float64(family.likelihood_scale(solution.deviance, totals.observations, totals.mass))
        if scale == 0:
            return np.inf

        def total(block: Block) -> float:
            kept = block.mass > 0
            eta = linear_predictor(solution, block)
            mu = family.link.inverse(eta)
            shortfall = 0.0
            if family.fixed_dispersion and not Extent.of(eta[kept]).within(family.link.plain_range):
                # μ has rounded to its bound, so go down from the saturated model by the deviance, which has not.
                mu = block.y
                shortfall = working_at(family, block.without(np.isinf(eta)), solution.coefficients).deviance.sum() / 2
            densities = family.log_density(
                block.y[kept], mu[kept], block.weights[kept], block.trials[kept], float(scale)
            )
            return float((block.counts[kept] * densities).sum() - shortfall)

        return self.problem.rows.reduce(total)

    def pearson_statistic(self) -> float:
        """The sum of the squared Pearson residuals."""
        family, solution = self.family, self.ended.solution

        def squares(block: Block) -> float:
            return float((block.counts * residuals("pearson", family, solution, block) ** 2)[block.mass > 0].sum())

        return self.problem.rows.reduce(squares)

    def is_binary(self) -> bool:
        """Whether every response is 0 or 1."""
        extent = self.problem.totals.y
        if not {extent.low, extent.high} <= {0, 1}:
            return False
        return not self.observations.responses.reduce(
            lambda block: int(np.count_nonzero(block.y * (1 - block.y) * block.mass))
        )
