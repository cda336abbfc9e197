"""What models of several outcomes share: a response of labels or counts, and a probability for each outcome."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.levels import Levels
from glmlite.data.table import Source, Table
from glmlite.data.values import as_factor
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, LimitError, listing
from glmlite.fitting.fitted import SCALES, Fitted
from glmlite.fitting.frames.response import Refuse, response_of
from glmlite.fitting.predictions.predictor import Predictor
from glmlite.fitting.predictions.probabilities import probabilities, probability_predictor
from glmlite.fitting.result import Result
from glmlite.formula.expression import columns_of, computed
from glmlite.formula.schema import Schema
from glmlite.formula.specification import Variable
from glmlite.refusals import require_choice
from glmlite.solve.likelihood.categorical import Categorical

# The information has a block for each pair of outcomes, and a response with more is usually a measurement or an id.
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


def require_room(coefficients: int, dense: int | None = None) -> None:
    """Refuse a model whose information matrix would not fit. With a factor eliminated, only some rows are `dense`."""
    needed = 12 * coefficients * (coefficients if dense is None else dense)
    require_memory(needed, f"A model of {coefficients:,} coefficients", "Drop a term, or merge levels.")


@dataclass(frozen=True, eq=False, repr=False)
class CategoricalResult(Result):
    """A fitted model of several outcomes. Its deviance is −2 times its log-likelihood."""

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The outcomes' labels, which are the columns of a prediction."""
        return self._state.outcomes


@dataclass(frozen=True, eq=False, repr=False)
class CategoricalFit(Fitted):
    """The state of a model whose predictions all come from a `Categorical` likelihood."""

    labels: tuple[str, ...]

    separation_does = "rules out an outcome"
    separation_advice = "For finite estimates, merge rare levels or outcomes, or drop the term."

    @property
    @abstractmethod
    def likelihood(self) -> Categorical:
        """The model as the solver sees it."""

    @abstractmethod
    def predict_link(self, data: Any) -> Any:
        """The log odds, index or utilities."""

    def predict_probabilities(self, data: Any) -> Any:
        return self.per_row(partial(probabilities, self.likelihood, self.solution), self.labels, data)

    def predict(self, data: Any, scale: str) -> Any:
        return self.predict_link(data) if scale == "link" else self.predict_probabilities(data)

    def predictor(self, scale: str) -> Predictor:
        require_choice("type", scale, SCALES)
        if scale == "link":
            raise GlmliteError("This model's effects are on its probabilities. Leave out type='link'.")
        return self.probability_predictor()

    def probability_predictor(self) -> Predictor:
        return probability_predictor(self.specification, self.likelihood, self.solution)

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.labels

    @property
    def ratio_name(self) -> str:
        return "Odds ratio"
