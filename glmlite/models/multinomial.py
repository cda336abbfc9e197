"""Multinomial logistic regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import DataError, FormulaError, listing
from glmlite.formula.binding import Binding
from glmlite.formula.building import Builder
from glmlite.formula.learning import Learned, Options, learn
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Variable
from glmlite.formula.table import Source
from glmlite.models.arguments import chosen_reference
from glmlite.models.categorical import CategoricalFitter, Categories, outcome_levels, require_room
from glmlite.models.categorical_result import CategoricalResult
from glmlite.models.partitioned import observe
from glmlite.models.preparation import Preparation
from glmlite.models.response import response_of
from glmlite.models.result import announced
from glmlite.models.robust import require_cov_type
from glmlite.models.training import checked_control
from glmlite.solve.control import Control
from glmlite.solve.multinomial import Multinomial

_MOST_FRACTIONS = 20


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
        design = Builder.plan(self.description.specification, 0).layout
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
        return self.per_row(lambda block: solution.evaluate(partial(likelihood.forms, block)), self.labels, data)

    def _header(self) -> list[tuple[str, str]]:
        return [("Outcomes", f"{listing(self.labels, 12, quote=False)}; log odds against {self.reference}")]


def _with_outcomes(response: Variable, learned: Learned, source: Source) -> Variable:
    """The response with a label for each outcome. A column of counts that has no name takes its number."""
    if len(response.suffixes) == 1:
        return replace(response, levels=_labels(learned, source))
    return replace(response, suffixes=tuple(name or str(number + 1) for number, name in enumerate(response.suffixes)))


def _labels(learned: Learned, source: Source) -> tuple[str, ...]:
    levels = outcome_levels(learned, source)
    labels = levels.occurring()
    if learned.response_levels is None and len(labels) > _MOST_FRACTIONS and any(float(label) % 1 for label in labels):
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
        learned = learn(formula, binding, roles, options)
        specification, source = learned.specification, binding.sample.source
        variable = response_of(learned)
        if specification.offsets:
            raise FormulaError(
                "An offset would move every outcome alike, so a multinomial model has none. Use gl.fit_choice."
            )
        response = Categories(_with_outcomes(variable, learned, source))
        labels = response.labels
        if len(set(labels)) < len(labels):
            raise FormulaError(f"The columns of counts need different names, not {listing(labels)}.")
        reference = chosen_reference(self.reference, labels, "outcome")
        require_room(specification.width * (len(labels) - 1))
        builder = Builder.plan(specification, learned.count)
        observations = observe(source, learned, Preparation(builder, response, roles), self.control.threads)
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
