"""A fitted conditional logistic regression."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.rows import blocks_in
from glmlite.engine.threads import map_in_order
from glmlite.errors import plural
from glmlite.families import Binomial, Identity, Logit
from glmlite.fitting.capabilities import HasMean
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.new_data import require_inputs
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.predictions.mean import mean_predictor
from glmlite.fitting.predictions.predictor import Predictor
from glmlite.fitting.result import Result
from glmlite.fitting.terms import HasTerms
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, columns_of
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.update import ExpandedFormula
from glmlite.models.conditional.likelihood import Matched, MatchedBlock, matched
from glmlite.models.conditional.sets import MatchedPreparation, outcomes_of
from glmlite.report import Part
from glmlite.report.dependent import RatioTable, model_tests
from glmlite.report.printout import missingness_lines
from glmlite.saving.formulas import Plain, Reader, Writer
from glmlite.solve.wald import distance


class Counts(NamedTuple):
    """The events; the sets that have both outcomes, only non-events and only events; and the rows of the last two."""

    events: int
    informative: int
    without_events: int
    only_events: int
    idle_rows: int


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalResult(Result):
    """A fitted conditional logistic regression, as `fit_conditional` returns it.

    A prediction is the probability that a row is an event, given how many its set has. New data gives that number by
    its response, or without one has one event in each set. ``type="link"`` gives xβ less its mean in the set.
    """

    _state: "ConditionalFit"

    @property
    def n_sets(self) -> int:
        """The number of sets that have both an event and a non-event. The others have no information."""
        return self._state.counts.informative


@dataclass(frozen=True, eq=False, repr=False)
class _LogOdds(HasMean):
    """xβ as if it were the whole of the log odds, which is right for differences."""

    link = Logit()
    has_baseline = False


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalFit(HasTerms):
    """Its observations are the rows."""

    response: FamilyResponse
    set_labels: Expression
    strata: tuple[str, ...]
    """The formula's calls that name the sets."""
    counts: Counts

    kind = "conditional"
    title = "Conditional logistic regression"
    result = ConditionalResult
    has_baseline = False

    def to_plain(self, writer: Writer) -> Plain:
        return {
            "response": writer.variable(self.response.variable),
            "sets": writer.expression(self.set_labels),
            "strata": self.strata,
            "counts": self.counts._asdict(),
        }

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        return {
            "response": FamilyResponse(reader.variables[saved["response"]], Binomial()),
            "set_labels": reader.expression(saved["sets"]),
            "strata": tuple(saved["strata"]),
            "counts": Counts(**saved["counts"]),
        }

    @property
    def expanded(self) -> ExpandedFormula:
        return replace(super().expanded, intercepts=(True,), strata=self.strata)

    @property
    def bic(self) -> float:
        """As in survival, the events are the sample's size."""
        return float(np.log(self.counts.events)) * self.n_parameters - 2 * self.llf

    @property
    def _score_statistic(self) -> float:
        """Rao's, for all the coefficients."""

        def compute() -> float:
            every = np.arange(self.specification.width)
            return self.refits.score_statistic(self.refits.without(every), every[:0]) if self.solution.rank else 0.0

        return self.figure("score_statistic", compute)

    def all_figures(self) -> dict[str, float]:
        return {**super().all_figures(), "score_statistic": self._score_statistic}

    # Predictions.

    @property
    def _likelihood(self) -> Matched:
        return Matched(self.specification.width, recession=self.solution.recession)

    def predict(self, data: Any, scale: str) -> Any:
        return self._by_sets(self._centred if scale == "link" else self._probabilities, "fit", data)

    def _centred(self, block: MatchedBlock) -> Floats:
        def less_mean(values: Floats) -> Floats:
            return np.asarray(values - block.sets.total(values) / block.sets.sizes[block.sets.owners])

        return self.solution.evaluate(lambda vectors: less_mean(block.design.times(vectors))) + less_mean(block.offset)

    def _probabilities(self, block: MatchedBlock) -> Floats:
        is_unknown = (block.sets.sums(np.isnan(self._centred(block)).astype(float)) > 0) & (block.counted > 0)
        found = self._likelihood.probabilities(block, self.solution.coefficients)
        return np.where(is_unknown[block.sets.owners], np.nan, found)

    def _separated_rows(self) -> Any:
        flags = self._by_sets(lambda block: self._likelihood.separated(block).astype(float), "separated", None)
        return flags[flags > 0].index

    def _by_sets(self, work: Callable[[MatchedBlock], Floats], name: str, data: Any) -> "pd.Series[float]":
        """A value for each row of the fit or of new data. As in the fit, an incomplete row is no part of its set."""
        with self.computing("Computing"):
            rows: Ints
            if data is None:
                frame = self.frame.in_memory("predict")
                index, rows, blocks = frame.index, np.arange(frame.rows_held), blocks_in(frame.rows)
            else:
                inputs, response = (*self.specification.inputs, self.set_labels), self.response.variable
                table = Table.of(data)
                require_inputs(table, *inputs)
                has_response = all(own in table for own in columns_of(response.expression))
                complete = Selection((*inputs, *[response.expression] * has_response)).rows(table)
                index, rows, blocks = table.index, np.arange(len(table)) if complete is None else complete, []
                if len(rows):
                    builder = DesignBuilder.plan(self.specification, len(rows))
                    preparation = MatchedPreparation(builder, labels=self.set_labels)
                    y = outcomes_of(response, table, rows) if has_response else None
                    blocks = list(map_in_order(*preparation.arranged(table, rows, y)))
            values = np.full(len(index), np.nan)
            for block, found in zip(blocks, map_in_order(lambda block: work(matched(block)), blocks), strict=True):
                values[rows[matched(block).rows]] = found
        return pd.Series(values, index, name=name)

    def predictor(self, scale: str) -> Predictor:
        return mean_predictor(self.specification, self.solution, Identity())

    def for_marginal_means(self, scale: str) -> Fitted:
        return _LogOdds(**{own.name: getattr(self, own.name) for own in fields(Fitted)})

    # What a user is told.

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.kind, self.set_labels.label

    @property
    def assumptions_in_words(self) -> str:
        return f"{super().assumptions_in_words} within {self.set_labels.label}"

    @property
    def ratio_name(self) -> str:
        return "Odds ratio"

    def header(self) -> list[tuple[str, str]]:
        counts = self.counts
        header = [("Event", self.response.event)] if self.response.event else []
        header.append(("Sets", f"{counts.informative:,} with both outcomes, by {self.set_labels.label}"))
        if idle := {"no event": counts.without_events, "only events": counts.only_events} if counts.idle_rows else {}:
            kinds = " and ".join(f"{plural(count, 'set')} with {kind}" for kind, count in idle.items() if count)
            header.append(("No information", f"{kinds}, in {plural(counts.idle_rows, 'row')}"))
        return header

    def tables(self) -> tuple[Part, ...]:
        return (RatioTable.of(self.estimates.table("Coefficients")),)

    def footer(self) -> tuple[str, ...]:
        estimates, rank = self.estimates, self.solution.rank
        estimated = np.flatnonzero(~self.solution.aliased)
        wald = distance(estimates.covariance.of_columns(estimated), estimates.values[estimated])
        statistics = [self.null_deviance - self.deviance, wald, self._score_statistic]
        ignored = ["  (Only Wald's test respects the robust covariance.)"] * bool(self.description.robust)
        return (
            f"n = {self.nobs}, number of events = {self.counts.events}",
            *missingness_lines(self.description.rows_missing),
            *([*model_tests(statistics, rank, scipy.special.chdtrc(rank, statistics)), *ignored] if rank else []),
        )
