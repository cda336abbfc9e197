"""How each sort of model is scored on rows that it has not seen: by its family, its outcomes or its density."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.errors import GlmliteError
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.categorical import CategoricalFit
from glmlite.fitting.distributional.fit import DistributionalFit
from glmlite.fitting.distributional.predictions import ScoredRows
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.inference.groups import HeldOut
from glmlite.inference.held_out import (
    Scored,
    complete_rows,
    counts_of_outcomes,
    inputs_for,
    measures_of_densities,
    measures_of_means,
    measures_of_outcomes,
    predicted_and_observed,
)

Measures = dict[str, float]


class OutOfFold(NamedTuple):
    """What the folds' refits gave, for some of the rows that `predict` has."""

    at: Ints
    values: Floats
    freq_weights: Floats


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """That of one fit, for a `function` that its errors name."""

    fitted: Any
    function: str

    @abstractmethod
    def on_new_rows(self, data: Any) -> Measures: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """How many values `of_fold` gives for a row."""

    @abstractmethod
    def of_fold(self, refit: Any, table: Table) -> Floats:
        """What is needed to score a fold's rows, as rows × values."""

    @abstractmethod
    def predictions(self, values: Floats) -> Floats:
        """Those values as the columns of `predict`."""

    @abstractmethod
    def of_folds(self, frame: MemoryFrame, found: OutOfFold) -> Measures: ...


def scorer_of(fitted: Fitted, function: str) -> Scorer:
    """Refuses a model that does not say how far a prediction is from a response."""
    for capability, scorer in ((HasFamily, _ByFamily), (CategoricalFit, _ByOutcomes), (DistributionalFit, _ByDensity)):
        if has(fitted, capability):
            return scorer(fitted, function)
    raise GlmliteError(f"{function} needs a model with a family or a distribution, to score predictions.")


class _ByFamily(Scorer):
    fitted: HasFamily
    width = 1

    def on_new_rows(self, data: Any) -> Measures:
        return measures_of_means(self.fitted, Scored.of(self.fitted, data, self.function), self.function)

    def of_fold(self, refit: HasFamily, table: Table) -> Floats:
        if has(refit, HasRandomEffects):
            return np.asarray(refit.per_row(HeldOut.of_fold(refit), "fit", table))[:, None]
        return np.asarray(refit.predict(table, "link"))[:, None]

    def predictions(self, values: Floats) -> Floats:
        return self.fitted.link.inverse(values[:, 0])[:, None]

    def of_folds(self, frame: MemoryFrame, found: OutOfFold) -> Measures:
        own = Scored.of(self.fitted, None, self.function).take(found.at)
        scored = replace(own, eta=found.values[:, 0], freq_weights=found.freq_weights)
        return measures_of_means(self.fitted, scored, self.function)


class _ByOutcomes(Scorer):
    fitted: CategoricalFit

    @property
    def width(self) -> int:
        return len(self.fitted.outcomes)

    def on_new_rows(self, data: Any) -> Measures:
        return measures_of_outcomes(*predicted_and_observed(self.fitted, data, self.function), self.function)

    def of_fold(self, refit: CategoricalFit, table: Table) -> Floats:
        # An outcome that the refit never saw has no probability.
        return np.asarray(refit.predict(table, "response").reindex(columns=self.fitted.outcomes, fill_value=0.0))

    def predictions(self, values: Floats) -> Floats:
        return values

    def of_folds(self, frame: MemoryFrame, found: OutOfFold) -> Measures:
        counts = counts_of_outcomes(self.fitted, frame.source, frame.positions, once=True)[found.at]
        return measures_of_outcomes(found.values, counts * found.freq_weights[:, None], self.function)


class _ByDensity(Scorer):
    fitted: DistributionalFit
    width = len(ScoredRows._fields)

    def on_new_rows(self, data: Any) -> Measures:
        table = complete_rows(data, *inputs_for(self.fitted, self.fitted.response))
        return measures_of_densities(self.fitted.scored(table), self.function)

    def of_fold(self, refit: DistributionalFit, table: Table) -> Floats:
        # A refit's frequency weights are those of the rows that it was left.
        roles = replace(refit.description.roles, freq_weights=None)
        return np.transpose(replace(refit, description=replace(refit.description, roles=roles)).scored(table))

    def predictions(self, values: Floats) -> Floats:
        return ScoredRows(*values.T).means[:, None]

    def of_folds(self, frame: MemoryFrame, found: OutOfFold) -> Measures:
        return measures_of_densities(
            ScoredRows(*found.values.T)._replace(freq_weights=found.freq_weights), self.function
        )
