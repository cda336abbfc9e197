"""What the fits of multinomial, ordinal and choice models share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.machine import require_memory
from glmlite.design.rows import Block
from glmlite.errors import DataError, GlmliteError, LimitError, listing
from glmlite.formula.expression import columns_of, computed
from glmlite.formula.learning import Learned
from glmlite.formula.levels import Levels
from glmlite.formula.specification import Specification, Variable
from glmlite.formula.table import Source, Table
from glmlite.formula.values import as_factor
from glmlite.models.categorical_result import CategoricalTraining
from glmlite.models.fitted import Description
from glmlite.models.observations import Observations
from glmlite.models.response import Refuse, response_of
from glmlite.models.robust import describe_covariance
from glmlite.models.training import Fitter
from glmlite.solve.likelihood import Likelihood
from glmlite.solve.likelihood_problem import LikelihoodProblem
from glmlite.solve.likelihood_sandwich import likelihood_covariance
from glmlite.solve.maximum_likelihood import maximise

_MOST_OUTCOMES = 500


@dataclass(frozen=True, eq=False)
class Categories:
    """A response of labels, read as codes, or of counts, read as each outcome's share of the row's total."""

    variable: Variable

    @property
    def labels(self) -> tuple[str, ...]:
        return self.variable.levels or self.variable.suffixes

    def read(self, reading: Any, weights: Floats, refuse: Refuse) -> tuple[Floats, Floats, Floats]:
        values = reading.astype(float)
        if self.variable.levels:
            return values, weights, weights
        least = values.min(axis=0)
        refuse(least < 0, least, f"The response {self.variable.label} cannot have negative counts")
        totals = values.sum(axis=0)
        return np.divide(values, totals, out=np.zeros_like(values), where=totals > 0), totals, totals


def outcome_levels(learned: Learned, source: Source) -> Levels:
    """The values of a response of one column, in the rows that are used. Numbers are labels too."""
    variable, selection = response_of(learned), learned.selection

    def of_table(table: Table) -> Levels:
        values = as_factor(computed(variable.expression, table), variable.label)
        return Levels.of(variable.label, values, selection.rows(table))

    levels = learned.response_levels or source.reduce(of_table, columns_of(*selection.expressions))
    if len(levels.used) < 2:
        raise DataError(
            f"The response {variable.label} is {listing(levels.used)} in every row, so there is nothing to model."
        )
    if len(levels.used) > _MOST_OUTCOMES:
        raise LimitError(
            f"The response {variable.label} has {len(levels.used):,} different values, and the limit is "
            f"{_MOST_OUTCOMES}. Group them, as with cut(), or model the number with gl.fit."
        )
    return levels


def require_room(coefficients: int) -> None:
    """Refuse a model whose information matrix would not fit."""
    require_memory(12 * coefficients**2, f"A model of {coefficients:,} coefficients", "Drop a term, or merge levels.")


@dataclass(frozen=True, eq=False)
class CategoricalFitter(Fitter):
    """Fits a `Likelihood`."""

    def __post_init__(self) -> None:
        if self.cov_type in ("HC2", "HC3"):
            raise GlmliteError(f"cov_type={self.cov_type!r} needs leverages, which only a GLM has. Use 'HC0' or 'HC1'.")

    def estimate(
        self, observations: Observations, likelihood: Likelihood, parts: tuple[Specification, ...]
    ) -> dict[str, Any]:
        """Fit, and give the fields that every such result has."""
        learned = observations.learned
        problem = LikelihoodProblem(observations.rows, likelihood)
        if not (count := float(problem.rows.reduce(lambda block: likelihood.observations(block).sum()))):
            raise DataError("No rows are left: every row's counts are zero.")
        maximum = maximise(problem, self.control)
        covariance = maximum.inverse.covariance()
        robust = None
        if self.cov_type:
            groups = learned.roles.groups
            covariance, clusters = likelihood_covariance(problem, maximum, self.cov_type, len(groups), count)
            robust = describe_covariance(self.cov_type, groups, clusters)
        fitted = problem.in_the_limit(maximum.solution.limit).likelihood

        def separated(block: Block) -> float:
            return float(fitted.observations(block)[fitted.separated(block)].sum())

        description = Description(
            formula=learned.formula,
            response=response_of(learned).label,
            parts=parts,
            roles=learned.roles.for_scoring(),
            observations=count,
            rows_missing=learned.dropped,
            rows_separated=problem.rows.reduce(separated) if fitted.limit else 0,
            robust=robust,
            notices=tuple(dict.fromkeys(learned.notices)),
        )
        return {
            "description": description,
            "solution": maximum.solution,
            "covariance": covariance,
            "figures": {},
            "kept": CategoricalTraining(observations, self, maximum),
        }
