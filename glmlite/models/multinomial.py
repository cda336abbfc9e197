"""The multinomial logit, on a row for each observation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from glmlite.arguments import chosen_reference
from glmlite.arrays import Floats, Ints
from glmlite.data.table import Source
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError, FormulaError, listing
from glmlite.fitting.blocks import Preparation
from glmlite.fitting.categorical import CategoricalFitter, CategoricalResult, Categories, outcome_levels, require_room
from glmlite.fitting.model import checked_control
from glmlite.fitting.partitioned import observe
from glmlite.fitting.response import response_of
from glmlite.fitting.result import announced
from glmlite.fitting.robust import require_cov_type
from glmlite.formula.binding import Binding, Roles
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.schema import Options, Schema, learn
from glmlite.formula.specification import Variable
from glmlite.solve.likelihood.base import Groups, RowDerivatives, grouped_crossprod
from glmlite.solve.likelihood.categorical import Softmax
from glmlite.solve.newton import Control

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

    def _information(self, block: Block, shares: Floats) -> Floats:
        shares = np.delete(shares, self.reference, axis=0)
        if len(block) and (shares == shares[:, :1]).all():
            # At the start every row has the same shares, so one product serves all the pairs.
            alike = shares[:, 0]
            between = np.where(np.eye(len(alike)), alike * (1 - alike), -np.outer(alike, alike))
            return np.asarray(np.kron(between, block.design.square(block.total_weights)), dtype=float)
        width = self.design.width
        blocks = np.empty((len(shares), width, len(shares), width))
        for one, other in combinations_with_replacement(range(len(shares)), 2):
            weights = block.total_weights * shares[one] * (1 - shares[one] if one == other else shares[other])
            blocks[one, :, other] = blocks[other, :, one] = block.design.square(weights) * (1 if one == other else -1)
        return blocks.reshape(self.layout.width, self.layout.width)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        predictors = self.predictors(block, vectors)
        chosen = predictors[..., self.observed(block).argmax(axis=0), np.arange(len(block))]
        return np.asarray(chosen[..., None, :] - predictors)


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialResult(CategoricalResult):
    """A fitted multinomial model, as `fit_multinomial` returns it.

    Attributes
    ----------
    reference : str
        The outcome against which the coefficients give log odds.
    """

    reference: str

    title: ClassVar[str] = "Multinomial logit model"

    @cached_property
    def likelihood(self) -> Multinomial:
        design = DesignBuilder.plan(self.description.specification, 0).layout
        return Multinomial(design, len(self.labels), self.labels.index(self.reference))

    def _coefficients(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        specification = self.description.specification
        others = [label for label in self.labels if label != self.reference]
        starts = specification.width * np.arange(len(others))[:, None]
        terms: dict[str, Ints] = {
            label: (starts + columns).ravel() for label, columns in specification.term_columns().items()
        }
        return tuple(f"{label}:{name}" for label in others for name in specification.names), terms

    def _linear(self, data: Any) -> Any:
        solution, likelihood = self.solution, self.likelihood
        return self.per_row(lambda block: solution.evaluate(partial(likelihood.predictors, block)), self.labels, data)

    def _header(self) -> list[tuple[str, str]]:
        return [("Outcomes", f"{listing(self.labels, 12, quote=False)}; log odds against {self.reference}")]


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


@dataclass(frozen=True, eq=False)
class MultinomialFitter(CategoricalFitter):
    """Fits formulas with one reference outcome."""

    reference: Any

    def changed(self, **changes: Any) -> Self:
        reference = changes.pop("reference", self.reference)
        return replace(super().changed(**changes), reference=reference)

    def fit(self, formula: str, binding: Binding, roles: Roles, options: Options) -> MultinomialResult:
        schema = learn(formula, binding, roles, options)
        specification, source = schema.specification, binding.sample.source
        variable = response_of(schema)
        if specification.offsets:
            raise FormulaError(
                "An offset would move every outcome alike, so a multinomial model has none. Use gl.fit_choice."
            )
        response = Categories(_with_outcomes(variable, schema, source))
        labels = response.labels
        if len(set(labels)) < len(labels):
            raise FormulaError(f"The columns of counts need different names, not {listing(labels)}.")
        reference = chosen_reference(self.reference, labels, "outcome")
        require_room(specification.width * (len(labels) - 1))
        builder = DesignBuilder.plan(specification, schema.count)
        observations = observe(source, schema, Preparation(builder, response, roles), self.control.threads)
        likelihood = Multinomial(builder.layout, len(labels), labels.index(reference))
        fields = self.estimate(observations, likelihood, (specification,))
        return MultinomialResult(**fields, labels=labels, reference=reference)


def fit_multinomial(
    formula: str,
    data: Any,
    *,
    reference: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> MultinomialResult:
    """Fit a multinomial logit model, as ``nnet::multinom`` does.

    Parameters
    ----------
    formula : str
        The response holds labels, or is a ``cbind`` of each outcome's counts.
    data : data frame
    reference : label, optional
        The outcome against which the others' log odds are modelled. The default is the first.
    freq_weights, subset, contrasts, missing, cluster, control
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    MultinomialResult
        Its coefficients are named ``"outcome:term"``.
    """
    fitter = MultinomialFitter(require_cov_type(cov_type, cluster), checked_control(control), reference)
    model: MultinomialResult = fitter.fit_data(
        formula, data, contrasts, missing, cluster, freq_weights=freq_weights, subset=subset
    )
    return announced(model)
