"""What fitted multinomial, ordinal and choice models share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.rows import Block
from glmlite.design.view import View
from glmlite.errors import GlmliteError, require_choice
from glmlite.models.categorical_slopes import slope_sums
from glmlite.models.estimates import Estimates
from glmlite.models.predictor import Motion, Predicted, Predictor, RowPredictor
from glmlite.models.result import SCALES, Result
from glmlite.models.training import Training
from glmlite.report import deviance_footer
from glmlite.solve.control import Control
from glmlite.solve.likelihood import Likelihood
from glmlite.solve.likelihood_problem import LikelihoodProblem
from glmlite.solve.likelihood_refit import LikelihoodRefits
from glmlite.solve.maximum_likelihood import Maximum, maximise
from glmlite.solve.refit import Refits
from glmlite.solve.solution import Solution


@dataclass(frozen=True, eq=False)
class CategoricalTraining(Training):
    """A model's observations, and the state in which its fit ended."""

    maximum: Maximum


def where_estimable(likelihood: Likelihood, solution: Solution, block: Block, values: Floats) -> Floats:
    """Values for a block's rows, with NaN for those whose probabilities the data cannot tell."""
    return np.where(likelihood.is_moved(block, solution.null), np.nan, values) if solution.null else values


def probabilities(likelihood: Likelihood, solution: Solution, block: Block) -> Floats:
    """The probabilities at the estimate; NaN where they are not estimable."""
    found = replace(likelihood, limit=solution.limit).probabilities(block, solution.coefficients)
    return where_estimable(likelihood, solution, block, found)


def predicted_gradients(
    likelihood: Likelihood, solution: Solution, outcomes: int, block: Block, found: Floats
) -> Floats:
    """The gradient of each outcome's summed probability."""
    fitted = replace(likelihood, limit=solution.limit)
    supposed = (fitted.supposing(block, outcome, found) for outcome in range(outcomes))
    return np.vstack([fitted.pull(each, fitted.local(each, solution.coefficients).gradient) for each in supposed])


def _predicted_sums(likelihood: Likelihood, solution: Solution, block: Block) -> Predicted:
    found = probabilities(likelihood, solution, block)
    gradients = predicted_gradients(likelihood, solution, len(found), block, found)
    return Predicted(block.counts.sum(), (found * block.counts).sum(axis=1), gradients)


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
        others = np.concatenate([self.likelihood.shapes, *self.estimates.terms.values()])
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
        fitted = replace(self.likelihood, limit=self.solution.limit)
        flags = self.per_row(lambda block: fitted.separated(block).astype(float), "separated")
        return flags[flags > 0].index

    def _footer(self) -> tuple[str, ...]:
        missing = self.description.rows_missing
        deviances = deviance_footer(self.null_deviance, self.df_null, self.deviance, self.df_resid, missing, self.aic)
        return (*deviances, "", f"Number of Newton iterations: {self.iterations}")
