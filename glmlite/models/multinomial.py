"""The multinomial logit: P(y = k) = exp(xβₖ) / Σⱼ exp(xβⱼ), with β = 0 for the reference outcome.

With a row's counts n, their total N and its probabilities p, the score of βₖ is Σ (nₖ − N pₖ) x, and the information's
block for two outcomes is X' diag(N pₖ (δₖⱼ − pⱼ)) X.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy

from glmlite.arguments import chosen_reference
from glmlite.arrays import Floats, Ints
from glmlite.data.table import Source
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError, FormulaError, listing
from glmlite.fitting.categorical import CategoricalFit, CategoricalResult, Categories, outcome_levels, require_room
from glmlite.fitting.estimates import Coefficient
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.response import response_of
from glmlite.fitting.model import Model
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.schema import Schema
from glmlite.formula.specification import Variable
from glmlite.refusals import knows_habits
from glmlite.saving.formulas import Plain, Reader, Writer
from glmlite.solve.likelihood.base import Groups, RowDerivatives, grouped_crossprod
from glmlite.solve.likelihood.categorical import Softmax
from glmlite.solve.likelihood.driver import maximise
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.newton import Control

# A response with more different numbers than this, some of them fractions, is taken for a measurement.
_MOST_FRACTIONS = 20


@dataclass(frozen=True, eq=False)
class Multinomial(Softmax):
    """A vector of coefficients for each outcome but the reference. y holds codes, or shares as outcomes × rows."""

    design: Layout
    outcomes: int
    reference: int

    @cached_property
    def layout(self) -> Layout:
        design = self.design
        others = self.outcomes - 1
        intercepts = np.arange(others * design.intercept) * design.width
        shifts = scipy.linalg.block_diag(*[design.centre[None]] * others)[: len(intercepts)]
        return Layout.of_coefficients(np.tile(design.centre, others), intercepts, shifts)

    def start(self, rows: Rows[Block]) -> Floats:
        start = np.zeros(self.layout.width)
        if self.design.intercept:
            totals = rows.reduce(lambda block: self.observed(block).sum(axis=1))
            logs = np.log(np.where(totals > 0, totals, totals.mean()))
            start[self.layout.intercepts] = np.delete(logs - logs[self.reference], self.reference)
        return start

    def within_sets(self, operation: np.ufunc, block: Block, values: Floats) -> Floats:
        return np.asarray(operation.reduce(values, axis=-2, keepdims=True))

    def observed(self, block: Block) -> Floats:
        return block.total_weights * (block.y if block.y.ndim == 2 else np.arange(self.outcomes)[:, None] == block.y)

    def predictors(self, block: Block, vectors: Floats) -> Floats:
        stack = vectors.shape[:-1]
        every = np.insert(vectors.reshape(*stack, self.outcomes - 1, self.design.width), self.reference, 0.0, axis=-2)
        flat = every.reshape(int(np.prod(every.shape[:-1])), self.design.width)
        return block.design.times(flat).reshape(*stack, self.outcomes, len(block))

    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        return np.hstack(
            [grouped_crossprod(block.design, own, groups) for own in np.delete(gradient, self.reference, axis=0)]
        )

    def _derivatives(self, block: Block, shares: Floats, logs: Floats) -> RowDerivatives:
        return super()._derivatives(block, shares, logs)._replace(information=partial(self._information, block, shares))

    def places(self) -> list[Ints]:
        return list(np.arange(self.layout.width).reshape(self.outcomes - 1, self.design.width))

    def _information(self, block: Block, shares: Floats) -> Gram:
        shares, design = np.delete(shares, self.reference, axis=0), block.design
        # At the start every row has the same shares, so one product serves all the pairs.
        alike = design.own_gram(block.total_weights) if len(block) and (shares == shares[:, :1]).all() else None

        def product(one: int, other: int) -> Gram:
            weights, sign = shares[one] * (1 - shares[one] if one == other else shares[other]), 1 - 2 * (one != other)
            return (
                alike.scaled(sign * weights[0])
                if alike
                else design.own_gram(block.total_weights * weights).scaled(sign)
            )

        pairs = combinations_with_replacement(range(len(shares)), 2)
        return self.placement(design).joined({pair: product(*pair) for pair in pairs})

    def margins(self, block: Block, vectors: Floats) -> Floats:
        predictors = self.predictors(block, vectors)
        chosen = predictors[..., self.observed(block).argmax(axis=0), np.arange(len(block))]
        return np.asarray(chosen[..., None, :] - predictors)


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialResult(CategoricalResult):
    """A fitted multinomial model, as `fit_multinomial` returns it."""

    _state: "MultinomialFit"

    @property
    def reference(self) -> str:
        """The outcome against which the coefficients give log odds."""
        return self._state.reference


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(CategoricalFit):
    """Its coefficients are all of the first outcome's, then all of the next one's."""

    reference: str

    kind = "multinomial"
    title = "Multinomial logit model"
    result = MultinomialResult

    def to_plain(self, writer: Writer) -> Plain:
        return {"outcomes": self.labels, "reference": self.reference}

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        return {"labels": tuple(saved["outcomes"]), "reference": saved["reference"]}

    @cached_property
    def likelihood(self) -> Multinomial:
        design = DesignBuilder.plan(self.specification, 0).layout
        return Multinomial(design, len(self.labels), self.labels.index(self.reference))

    @property
    def _others(self) -> list[str]:
        return [label for label in self.labels if label != self.reference]

    def coefficient_names(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        names, terms = super().coefficient_names()
        starts = len(names) * np.arange(len(self._others))[:, None]
        terms = {label: (starts + columns).ravel() for label, columns in terms.items()}
        return tuple(f"{label}:{name}" for label in self._others for name in names), terms

    def coefficients(self) -> list[Coefficient]:
        columns = super().coefficients()
        return [column._replace(outcome=label) for label in self._others for column in columns]

    def predict_link(self, data: Any) -> Any:
        solution, likelihood = self.solution, self.likelihood
        return self.per_row(lambda block: solution.evaluate(partial(likelihood.predictors, block)), self.labels, data)

    def header(self) -> list[tuple[str, str]]:
        return [("Outcomes", f"{listing(self.labels, 12, quote=False)}; log odds against {self.reference}")]


@dataclass(frozen=True, eq=False)
class MultinomialModel(Model):
    """The settings of a multinomial model."""

    reference: Any = None

    changeable = ("reference",)

    def response(self, schema: Schema, source: Source) -> Categories:
        variable = response_of(schema)
        if schema.parts[0].offsets:
            raise FormulaError(
                "An offset would move every outcome alike, so a multinomial model has none. Use gl.fit_choice."
            )
        response = Categories(_with_outcomes(variable, schema, source))
        if len(set(response.labels)) < len(response.labels):
            raise FormulaError(f"The columns of counts need different names, not {listing(response.labels)}.")
        return response

    def fit(self, frame: ModelFrame) -> MultinomialFit:
        labels = frame.response.labels
        reference = chosen_reference(self.reference, labels, "outcome")
        require_room(frame.layout.width * (len(labels) - 1), len(frame.layout.rest) * (len(labels) - 1))
        likelihood = Multinomial(frame.layout, len(labels), labels.index(reference))
        optimum = maximise(LikelihoodProblem(frame.rows, likelihood), self.control)
        return MultinomialFit.of(self, frame, optimum, labels=labels, reference=reference)


def _with_outcomes(response: Variable, schema: Schema, source: Source) -> Variable:
    """The response with a label for each outcome. A column of counts that has no name takes its number."""
    if len(response.suffixes) == 1:
        return replace(response, levels=_labels(schema, source))
    return replace(response, suffixes=tuple(name or str(number + 1) for number, name in enumerate(response.suffixes)))


def _labels(schema: Schema, source: Source) -> tuple[str, ...]:
    levels = outcome_levels(schema, source)
    labels = levels.occurring()
    if schema.response_levels is None and len(labels) > _MOST_FRACTIONS and any(float(label) % 1 for label in labels):
        raise DataError(
            f"The response {levels.name} has {len(labels):,} different numbers, with fractions, so it looks like a "
            f"measurement. Use gl.fit or gl.fit_ordinal, or write factor({levels.name}) if they are labels."
        )
    return labels


@knows_habits
def fit_multinomial(
    formula: str,
    data: Any = None,
    *,
    reference: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
    engine: str = "R",
) -> MultinomialResult:
    """Fit a multinomial logit model, as ``nnet::multinom`` does.

    Parameters
    ----------
    formula : str
        The response holds labels, or is a ``cbind`` of each outcome's counts.
    data : data frame
    reference : label, optional
        The outcome against which the others' log odds are modelled. The default is the first.
    freq_weights, subset, contrasts, missing, cluster, control, engine
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    MultinomialResult
        Its coefficients are named ``"outcome:term"``.

    Examples
    --------
    >>> model = gl.fit_multinomial("Sat ~ Cont", gl.datasets.housing(), freq_weights="Freq")
    >>> model.params.round(2).to_dict()
    {'Medium:(Intercept)': -0.39, 'Medium:ContHigh': 0.26, 'High:(Intercept)': 0.04, 'High:ContHigh': 0.22}
    """
    result: MultinomialResult = MultinomialModel(reference).fit_data(
        formula,
        data,
        freq_weights=freq_weights,
        subset=subset,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
        engine=engine,
    )
    return result
