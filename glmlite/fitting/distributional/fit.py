"""A fitted distributional model: its coefficients by part, its predictions, and what its limits mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.rows import Block
from glmlite.errors import SeparationWarning, listing, plural
from glmlite.families import Identity, Link, Log
from glmlite.fitting.description import Caution, Separation
from glmlite.fitting.distribution import BlockDistribution, HasDistribution
from glmlite.fitting.distribution_result import DistributionResult
from glmlite.fitting.distributional.predictions import Predicting, Predictions, ScoredRows
from glmlite.fitting.estimates import Coefficient, Estimates, coefficients_of
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.new_data import values_on
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.impossible_means import warn_of_impossible
from glmlite.fitting.predictions.mean import bounds_of_mean
from glmlite.fitting.predictions.predictor import Predictor, RowPredictor
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.parser import parse_formula
from glmlite.formula.specification import Specification, shared_design
from glmlite.formula.update import ExpandedFormula, has_parts
from glmlite.refusals import require_choice
from glmlite.report import CoefficientTable
from glmlite.report.format import format_number
from glmlite.report.printout import missingness_lines
from glmlite.solve.distributional.likelihood import Distributional

LIMITS = "limits"
"""The name among the figures of the observations at each end of each linear predictor."""


def likelihood_of(density: Predicting, parts: Sequence[Specification]) -> Distributional:
    """A linear predictor beyond the formula's parts is a constant."""
    shared, columns = shared_design(parts)
    constants = (np.zeros(1, dtype=np.intp),) * (density.predictors - len(parts))
    return Distributional(density, DesignBuilder.plan(shared, 0).layout.centre, (*columns, *constants))


@dataclass(frozen=True, eq=False, repr=False)
class DistributionalResult(DistributionResult):
    """A fitted model with a second part. Its deviance is −2 times its log-likelihood."""

    _state: "DistributionalFit"

    @property
    def resid_response(self) -> Any:
        """The response less its fitted mean. With trials, both are proportions."""
        return self._state.residuals("response")

    @property
    def resid_pearson(self) -> Any:
        """`resid_response` over its fitted standard deviation, times the root of any weight."""
        return self._state.residuals("pearson")


@dataclass(frozen=True, eq=False, repr=False)
class DistributionalFit(HasDistribution):
    """Its solution has the first part's coefficients, the second's, and then any constants, which are auxiliary."""

    density: Predicting
    response: FamilyResponse

    limits_in_words: ClassVar[tuple[tuple[str, str], ...]]
    """For each part, what it means to be at −∞ and at +∞."""

    @cached_property
    def specification(self) -> Specification:
        return shared_design(self.description.parts)[0]

    @cached_property
    def likelihood(self) -> Distributional:
        return likelihood_of(self.density, self.description.parts)

    @property
    def expanded(self) -> ExpandedFormula:
        own = self.description
        is_one = self.style.repeats_first and not has_parts(parse_formula(own.formula)[1])
        return ExpandedFormula.of(own.response, own.parts, self.style._replace(is_one_for_all=is_one))

    def coefficient_names(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        parts = list(zip(self.description.parts, self.style.prefixes, self.likelihood.spans, strict=False))
        names = tuple(prefix + name for part, prefix, _ in parts for name in part.names)
        return names, {
            prefix + label: columns + span.start
            for part, prefix, span in parts
            for label, columns in part.term_columns().items()
        }

    def coefficients(self) -> list[Coefficient]:
        return [own for at, part in enumerate(self.description.parts) for own in coefficients_of(part, at)]

    @cached_property
    def with_constants(self) -> Estimates:
        """The whole solution, for a summary that shows the constants too."""
        solution = self.solution
        names = (*(name for part in self.description.parts for name in part.names), *self.density.constants)
        df = self.description.covariance_type.reference_df(np.inf)
        return Estimates(names, solution.estimates, solution.uncentred(self.covariance), df, {})

    def table_of(self, title: str, *predictors: int) -> CoefficientTable:
        """Some linear predictors' coefficients, under their plain names."""
        positions = np.arange(self.solution.layout.width)
        return self.with_constants.table(
            title, np.concatenate([positions[self.likelihood.spans[at]] for at in predictors])
        )

    @property
    def n_parameters(self) -> float:
        return self.solution.df

    def predictions(self, scale: str) -> Predictions:
        require_choice("type", scale, self.scales)
        return Predictions(self.density, self.likelihood, self.solution, scale)

    def predict(self, data: Any, scale: str) -> Any:
        predicted = self.per_row(self.predictions(scale).values, "fit", data)
        self._check_means(predicted, scale)
        return predicted

    def _check_means(self, predicted: Any, scale: str) -> None:
        """Those that are still to be computed, on a Dask frame, go unchecked."""
        if scale == "response" and not hasattr(predicted, "dask"):
            warn_of_impossible(self, predicted.to_numpy())

    def predictor(self, scale: str) -> Predictor:
        own = self.predictions(scale)
        return RowPredictor(self.specification, own.sums, own.slope_sums)

    def interval_link(self, scale: str = "response") -> Link:
        return Identity() if scale == "link" else Log()

    def predict_interval(self, data: Any, scale: str, level: float) -> Any:
        """As `predict`, with standard errors by the delta method, and intervals on the scale of `interval_link`."""
        predictions, covariance, link = self.predictions(scale), self.covariance, self.interval_link(scale)
        critical = self.estimates.critical_value(level)

        def work(block: Block) -> Floats:
            values, errors = predictions.with_errors(covariance, block)
            return np.array([values, errors, *bounds_of_mean(link, values, errors, critical)])

        table = self.per_row(work, ["fit", "se", "lower", "upper"], data)
        self._check_means(table["fit"], scale)
        return table

    @property
    def block_distribution(self) -> BlockDistribution:
        return self.predictions("response").distribution

    def observation_interval(self, rows: ResponseRows, level: float) -> Floats:
        return rows.values(partial(self.predictions("response").of_observation, self.covariance, level))

    @property
    def takes_weights_as_repeats(self) -> bool:
        return True

    def multipliers(self, block: Block) -> Floats:
        return self.density.weights(block) / block.freq_weights

    def scored(self, table: Table) -> ScoredRows:
        """For every row of a table that has the response, with NaN where it has no prediction."""
        builder = DesignBuilder.plan(self.specification, len(table))
        preparation = Preparation(builder, self.response, self.description.roles)
        return ScoredRows(*values_on(table, preparation, self.predictions("response").scored))

    def residuals(self, kind: str) -> Any:
        """Those of each row: "response" or "pearson". With trials, they are those of the proportion."""
        predictions, density = self.predictions("response"), self.density

        def work(block: Block) -> Floats:
            errors = block.y - predictions.values(block)
            if kind == "response":
                return errors
            # A row's weight has its trials in it, if there are any.
            repeats = density.weights(block) / block.freq_weights
            spreads = np.sqrt(predictions.distribution(block).var()) * repeats / block.weights
            return np.where((errors == 0) | (block.weights == 0), 0.0, errors * np.sqrt(repeats) / spreads)

        return self.per_row(work, f"resid_{kind}")

    @property
    def assumptions(self) -> tuple[object, ...]:
        return (self.density,)

    @property
    def simpler(self) -> str:
        """Where the density has a `plain_side`, the arguments that give that GLM to `fit`."""
        return ""

    def measures_in_brief(self) -> list[tuple[str, str]]:
        auxiliary = [(name.capitalize(), f"{value:.4g}") for name, value, _ in self.auxiliary]
        return [*auxiliary, ("Log-likelihood", f"{self.llf:.6g} from {plural(self.nobs, 'observation')}")]

    @property
    def at_limits(self) -> Floats:
        """For each linear predictor, the observations at −∞, those at +∞, and all that tell of it."""
        return np.asarray(self.figures.get(LIMITS, np.zeros((self.density.predictors, 3))))

    @property
    def limit_advice(self) -> str:
        return self.separation_advice

    def limit_in_words(self, part: int, side: int) -> str:
        return self.limits_in_words[part][side > 0]

    def separation_warning(self, separation: Separation) -> Caution:
        counts = {(part, side): self.at_limits[part, int(side > 0)] for part in (0, 1) for side in (-1, 1)}
        clauses = [
            self.limit_in_words(*limit)
            + ("" if count == self.at_limits[limit[0], 2] else f" for {plural(count, 'observation')}")
            for limit, count in counts.items()
            if count
        ]
        is_simplest = 0 < counts.get((1, self.density.plain_side), 0) == self.at_limits[1, 2]
        highest = f"likelihood is highest with {' and with '.join(clauses).rstrip(',')}"
        cause = (
            f"The {highest}"
            if is_simplest and len(clauses) == 1
            else f"Separation: the {highest} (see .separation.rows)"
        )
        way = f"The fit is that of gl.fit with {self.simpler}." if is_simplest else self.limit_advice
        infinite = listing(separation.coefficients, quote=False)
        return f"{cause}, so the estimate is infinite for {infinite}. {way}", SeparationWarning

    def remarks(self) -> tuple[str, ...]:
        undetermined = self.solution.undetermined
        if undetermined is None or not (names := self.estimates.names_where(undetermined)):
            return super().remarks()
        return (
            *super().remarks(),
            f"Without effect in that limit, and so not estimated: {listing(names, quote=False)}.",
        )

    def likelihood_lines(self) -> list[str]:
        """Those of the summary's footer."""
        return [
            f"Log-likelihood: {format_number(self.llf, 4)} on {self.n_parameters:g} Df",
            *missingness_lines(self.description.rows_missing),
        ]
