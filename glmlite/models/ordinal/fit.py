"""Regression for ordered outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

from glmlite.arrays import Floats, Ints
from glmlite.data.levels import Levels
from glmlite.data.values import is_number_label
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.families import Link, as_link
from glmlite.families.distribution_links import DistributionLink
from glmlite.fitting.blocks import Preparation
from glmlite.fitting.categorical import (
    CategoricalFitter,
    CategoricalResult,
    Categories,
    outcome_levels,
    require_room,
    where_estimable,
)
from glmlite.fitting.model import checked_control
from glmlite.fitting.partitioned import observe
from glmlite.fitting.response import response_of
from glmlite.fitting.result import announced
from glmlite.fitting.robust import require_cov_type
from glmlite.formula.binding import Binding, Roles
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.parser import Call, parse_expression
from glmlite.formula.schema import Options, learn
from glmlite.models.ordinal.likelihood import Ordinal
from glmlite.report import CoefficientTable
from glmlite.solve.newton import Control


@dataclass(frozen=True, eq=False, repr=False)
class OrdinalResult(CategoricalResult):
    """A fitted cumulative link model, as `fit_ordinal` returns it.

    Attributes
    ----------
    link : Link
    """

    link: DistributionLink

    title: ClassVar[str] = "Cumulative link model"

    @cached_property
    def likelihood(self) -> Ordinal:
        return Ordinal(DesignBuilder.plan(self.description.specification, 0).layout, len(self.labels), self.link)

    @property
    def kind(self) -> str:
        return f"ordinal, {self.link.name} link"

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.title, self.link

    def _coefficients(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        specification = self.description.specification
        names = (*specification.names[1:], *(f"{low}|{high}" for low, high in pairwise(self.labels)))
        return names, {label: columns - 1 for label, columns in specification.term_columns().items()}

    def _linear(self, data: Any) -> Any:
        solution, likelihood = self.solution, self.likelihood

        def work(block: Block) -> Floats:
            def times(vectors: Floats) -> Floats:
                return likelihood.index(block, vectors) + (vectors @ solution.layout.centre)[..., None]

            # An aliased column may only shift the cut-points, which leaves the probabilities estimable.
            values = replace(solution, null_space=None).evaluate(times) + block.offset
            return where_estimable(likelihood, solution, block, values)

        return self.per_row(work, "fit", data)

    def _header(self) -> list[tuple[str, str]]:
        order = " < ".join(self.labels if len(self.labels) <= 12 else [*self.labels[:10], "...", self.labels[-1]])
        return [("Link", self.link.name), ("Outcomes", order)]

    def _tables(self) -> tuple[CoefficientTable, ...]:
        slopes = self.likelihood.slopes
        cuts = self._table("Cut-points", slice(slopes, None))
        return (self._table("Coefficients", slice(slopes)), cuts) if slopes else (cuts,)


def _distribution_link(link: str | Link) -> DistributionLink:
    # polr's name for the logit.
    found = as_link("logit" if link == "logistic" else link)
    if not isinstance(found, DistributionLink):
        raise GlmliteError(
            f"An ordinal model needs the link of a distribution, not {found.name}. Use logit, probit, cloglog, loglog, "
            "cauchit or a gl.CDFLink."
        )
    return found


def _states_order(response: str) -> bool:
    """Whether the formula itself puts the levels in order, as ``cut`` and ``factor(y, levels = ...)`` do."""
    node = parse_expression(response)
    if not isinstance(node, Call):
        return False
    keywords = [keyword for keyword, _ in node.arguments]
    return node.function == "cut" or (node.function == "factor" and ("levels" in keywords or keywords.count(None) > 1))


def _in_stated_order(levels: Levels) -> tuple[str, ...]:
    labels = levels.occurring()
    if levels.ordered or levels.kind == "logical" or _states_order(levels.name):
        return labels
    if all(map(is_number_label, labels)):
        return tuple(sorted(labels, key=float))
    if levels.kind == "given":
        # Such as a Polars Enum, whose levels may be in the right order already.
        raise DataError(
            f"The response {levels.name} has no stated order. If {listing(labels)} run from lowest to highest, write "
            f"ordered({levels.name}). Otherwise state the order, as in ordered({levels.name}, levels = c(...))."
        )
    quoted = ", ".join(f'"{label}"' for label in labels[:6])
    raise DataError(
        f"The response {levels.name} has no stated order. State one, from lowest to highest, in the formula, as in "
        f"ordered({levels.name}, levels = c({quoted})), or with pd.Categorical(..., categories=[...], ordered=True)."
    )


@dataclass(frozen=True, eq=False)
class OrdinalFitter(CategoricalFitter):
    """Fits formulas with one link."""

    link: DistributionLink

    def changed(self, **changes: Any) -> Self:
        link = _distribution_link(changes.pop("link", self.link))
        return replace(super().changed(**changes), link=link)

    def fit(self, formula: str, binding: Binding, roles: Roles, options: Options) -> OrdinalResult:
        schema = learn(formula, binding, roles, options, with_intercept=True)
        specification, source = schema.specification, binding.sample.source
        variable = response_of(schema)
        if len(variable.suffixes) > 1:
            raise DataError(
                f"The response {variable.label} has several columns. "
                "Give a row for each outcome, with its count as freq_weights."
            )
        labels = _in_stated_order(outcome_levels(schema, source))
        require_room(specification.width + len(labels))
        response = Categories(replace(variable, levels=labels))
        builder = DesignBuilder.plan(specification, schema.count)
        observations = observe(source, schema, Preparation(builder, response, roles), self.control.threads)
        fields = self.estimate(observations, Ordinal(builder.layout, len(labels), self.link), (specification,))
        return OrdinalResult(**fields, labels=labels, link=self.link)


def fit_ordinal(
    formula: str,
    data: Any,
    *,
    link: str | Link = "logit",
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> OrdinalResult:
    """Fit a cumulative link model, P(y ≤ k) = F(θₖ − xβ), as ``MASS::polr`` does.

    Parameters
    ----------
    formula : str
        The response is an ordered categorical, or numbers. The cut-points θ take the intercept's place.
    data : data frame
    link : str or Link, default "logit"
        The latent error's distribution F: also ``"probit"``, ``"cloglog"``, ``"loglog"``, ``"cauchit"`` or a `CDFLink`.
    freq_weights, offset, subset, contrasts, missing, cluster, control
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    OrdinalResult
        Its coefficients end with the cut-points, named ``"low|mid"``.
    """
    fitter = OrdinalFitter(require_cov_type(cov_type, cluster), checked_control(control), _distribution_link(link))
    model: OrdinalResult = fitter.fit_data(
        formula, data, contrasts, missing, cluster, freq_weights=freq_weights, offset=offset, subset=subset
    )
    return announced(model)
