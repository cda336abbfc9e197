"""What multinomial, ordinal and choice models share.

Suppose that every row had one outcome, and weight it by that outcome's probability p. The log-likelihood's gradient in
the forms is then g = ∇p, and its Hessian H = p ∇² log p. If the forms have the slopes m in some column, p has the slope
g·m, whose own gradient in the forms is g (g·m) / p + H m.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.levels import Levels
from glmlite.data.table import Source, Table
from glmlite.data.values import as_factor
from glmlite.engine.design import Design
from glmlite.engine.layout import View
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError, LimitError, listing, require_choice
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.fitted import Description
from glmlite.fitting.frame import Observations
from glmlite.fitting.model import Fitter, Training
from glmlite.fitting.predict import Motion, Predicted, Predictor, RowPredictor
from glmlite.fitting.response import Refuse, response_of
from glmlite.fitting.result import SCALES, Result
from glmlite.fitting.robust import describe_covariance
from glmlite.formula.expression import columns_of, computed
from glmlite.formula.schema import Schema
from glmlite.formula.specification import Specification, Variable
from glmlite.report import deviance_footer
from glmlite.solve.likelihood.base import Likelihood
from glmlite.solve.likelihood.driver import Maximum, maximise
from glmlite.solve.likelihood.optimum import LikelihoodRefits, likelihood_covariance
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.newton import Control
from glmlite.solve.refit import Refits
from glmlite.solve.solution import Solution

_MOST_OUTCOMES = 500


class _Offset(Design):
    """Its one column enters every product as it is, so a likelihood's forms show where an offset goes."""

    def times(self, coefficients: Floats) -> Floats:
        return np.broadcast_to(self.dense[0], (*coefficients.shape[:-1], len(self)))


def slope_sums(
    likelihood: Likelihood, solution: Solution, outcomes: int, block: Block, found: Floats, motion: Motion
) -> Predicted:
    """The summed slope of each outcome's probability, and its gradient. `found` are the probabilities."""
    fitted = replace(likelihood, recession=solution.recession)
    units = likelihood.units(block)[0]
    starts = np.flatnonzero(np.diff(units, prepend=-1))
    # Intercepts, cut-points and nests' parameters multiply no column of the data.
    moves = np.ones(likelihood.layout.width)
    moves[likelihood.layout.intercepts] = moves[likelihood.auxiliary] = 0.0

    def of_outcome(supposed: Block) -> tuple[float, Floats]:
        derivatives = fitted.derivatives(supposed, solution.coefficients)
        moving = replace(supposed, design=motion.design)
        shift = fitted.predictors(
            replace(supposed, design=_Offset(block.design.layout, motion.offset[None])), 0 * moves
        )
        scores = derivatives.gradient / np.where(supposed.total_weights == 0, 1.0, supposed.total_weights)

        def of_log(predictors: Floats) -> Floats:
            """The slope of log p in each unit, from those of the forms."""
            return np.add.reduceat((scores * predictors).sum(axis=-2), starts, axis=-1)

        def slopes(vectors: Floats) -> Floats:
            return fitted.predictors(moving, vectors * moves)

        relative = (motion.at_estimate(solution, lambda vectors: of_log(slopes(vectors))) + of_log(shift))[units]
        curvature = derivatives.gradient * relative - derivatives.hessian_times(slopes(solution.coefficients) + shift)
        gradient = fitted.crossprod(supposed, curvature) + fitted.crossprod(moving, derivatives.gradient) * moves
        return (likelihood.observations(supposed) * relative).sum(), gradient[0]

    supposed = (fitted.supposing(block, outcome, found) for outcome in range(outcomes))
    values, gradients = zip(*map(of_outcome, supposed), strict=True)
    return Predicted(likelihood.observations(block).sum(), np.array(values), np.array(gradients))


@dataclass(frozen=True, eq=False)
class CategoricalTraining(Training):
    """A model's observations, and the state in which its fit ended."""

    maximum: Maximum


def where_estimable(likelihood: Likelihood, solution: Solution, block: Block, values: Floats) -> Floats:
    """Values for a block's rows, with NaN for those whose probabilities the data cannot tell."""
    return np.where(likelihood.is_moved(block, solution.null_space), np.nan, values) if solution.null_space else values


def probabilities(likelihood: Likelihood, solution: Solution, block: Block) -> Floats:
    """The probabilities at the estimate; NaN where they are not estimable."""
    found = replace(likelihood, recession=solution.recession).probabilities(block, solution.coefficients)
    return where_estimable(likelihood, solution, block, found)


def predicted_gradients(
    likelihood: Likelihood, solution: Solution, outcomes: int, block: Block, found: Floats
) -> Floats:
    """The gradient of each outcome's summed probability."""
    fitted = replace(likelihood, recession=solution.recession)
    supposed = (fitted.supposing(block, outcome, found) for outcome in range(outcomes))
    return np.vstack(
        [fitted.crossprod(each, fitted.derivatives(each, solution.coefficients).gradient) for each in supposed]
    )


def _predicted_sums(likelihood: Likelihood, solution: Solution, block: Block) -> Predicted:
    found = probabilities(likelihood, solution, block)
    gradients = predicted_gradients(likelihood, solution, len(found), block, found)
    return Predicted(block.freq_weights.sum(), (found * block.freq_weights).sum(axis=1), gradients)


def _slope_sums(likelihood: Likelihood, solution: Solution, block: Block, motion: Motion) -> Predicted:
    found = probabilities(likelihood, solution, block)
    return slope_sums(likelihood, solution, len(found), block, found, motion)


@dataclass(frozen=True, eq=False, repr=False)
class CategoricalResult(Result):
    """A fitted model of several outcomes. Its deviance is −2 times its log-likelihood."""

    labels: tuple[str, ...]

    _separation_does: ClassVar[str] = "rules out an outcome"
    _separation_advice: ClassVar[str] = "For finite estimates, merge rare levels or outcomes, or drop the term."

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood:
        """The model as the solver sees it."""

    @abstractmethod
    def _coefficients(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        """The coefficients' names, and each term's columns."""

    @abstractmethod
    def _linear(self, data: Any) -> Any:
        """A prediction on the link scale."""

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The outcomes' labels, which are the columns of a prediction."""
        return self.labels

    @cached_property
    def estimates(self) -> Estimates:
        names, terms = self._coefficients()
        return Estimates(names, self.solution.estimates, self.solution.uncentred(self.covariance), np.inf, terms)

    @property
    def _problem(self) -> LikelihoodProblem:
        return LikelihoodProblem(self.observations.rows, self.likelihood)

    @cached_property
    def refits(self) -> Refits:
        assert isinstance(self.training, CategoricalTraining)
        return LikelihoodRefits(self._problem, self.training.maximum)

    def predictor(self, scale: str) -> Predictor:
        require_choice("type", scale, SCALES)
        if scale == "link":
            raise GlmliteError("This model's effects are on its probabilities. Leave out type='link'.")
        return self._predictor()

    def _predictor(self) -> Predictor:
        sums = partial(_predicted_sums, self.likelihood, self.solution)
        slopes = partial(_slope_sums, self.likelihood, self.solution)
        return RowPredictor(self.description.specification, sums, slopes)

    def predict(self, data: Any = None, *, type: str = "response") -> Any:
        """Predict each outcome's probability.

        Parameters
        ----------
        data : data frame, optional
            New rows. The default is the rows of the fit.
        type : {"response", "link"}, default "response"
            ``"link"`` gives a multinomial model's log odds against the reference, an ordinal model's xβ, and a
            choice model's utilities.

        Returns
        -------
        pandas.DataFrame
            A column for each outcome, and a row for each row given or for each chooser. NaN where an input is
            missing or the prediction is not estimable.
        """
        require_choice("type", type, SCALES)
        return self._linear(data) if type == "link" else self._probabilities(data)

    def _probabilities(self, data: Any) -> Any:
        return self.per_row(partial(probabilities, self.likelihood, self.solution), self.labels, data)

    @property
    def fittedvalues(self) -> Any:
        """The fitted probability of each outcome."""
        return self.predict()

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return -self.deviance / 2

    @cached_property
    def _constants(self) -> Ints:
        """The intercepts or cut-points."""
        others = np.concatenate([self.likelihood.auxiliary, *self.estimates.terms.values()])
        return np.setdiff1d(np.flatnonzero(~self.solution.aliased), others)

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercepts or cut-points, and any offset."""
        view = View.of(self.solution.layout, self._constants)
        return self._figure("null_deviance", lambda: maximise(self._problem, Control(), view).solution.deviance)

    @property
    def df_null(self) -> float:
        """The degrees of freedom of the null deviance."""
        return self.nobs - len(self._constants)

    def _separated_rows(self) -> Any:
        fitted = replace(self.likelihood, recession=self.solution.recession)
        flags = self.per_row(lambda block: fitted.separated(block).astype(float), "separated")
        return flags[flags > 0].index

    def _footer(self) -> tuple[str, ...]:
        missing = self.description.rows_missing
        deviances = deviance_footer(self.null_deviance, self.df_null, self.deviance, self.df_resid, missing, self.aic)
        return (*deviances, "", f"Number of Newton iterations: {self.iterations}")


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


def outcome_levels(schema: Schema, source: Source) -> Levels:
    """The values of a response of one column, in the rows that are used. Numbers are labels too."""
    variable, selection = response_of(schema), schema.selection

    def of_table(table: Table) -> Levels:
        values = as_factor(computed(variable.expression, table), variable.label)
        return Levels.of(variable.label, values, selection.rows(table))

    levels = schema.response_levels or source.reduce(of_table, columns_of(*selection.expressions))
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
        schema = observations.schema
        problem = LikelihoodProblem(observations.rows, likelihood)
        if not (count := float(problem.rows.reduce(lambda block: likelihood.observations(block).sum()))):
            raise DataError("No rows are left: every row's counts are zero.")
        maximum = maximise(problem, self.control)
        covariance = maximum.inverse.covariance()
        robust = None
        if self.cov_type:
            groups = schema.roles.clusters
            covariance, clusters = likelihood_covariance(problem, maximum, self.cov_type, len(groups), count)
            robust = describe_covariance(self.cov_type, groups, clusters)
        fitted = problem.in_the_limit(maximum.solution.recession).likelihood

        def separated(block: Block) -> float:
            return float(fitted.observations(block)[fitted.separated(block)].sum())

        description = Description(
            formula=schema.formula,
            response=response_of(schema).label,
            parts=parts,
            roles=schema.roles.for_scoring(),
            observations=count,
            rows_missing=schema.dropped,
            rows_separated=problem.rows.reduce(separated) if fitted.recession else 0,
            robust=robust,
            notices=tuple(dict.fromkeys(schema.notices)),
        )
        return {
            "description": description,
            "solution": maximum.solution,
            "covariance": covariance,
            "figures": {},
            "kept": CategoricalTraining(observations, self, maximum),
        }
