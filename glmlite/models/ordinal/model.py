"""Fitting a cumulative link model to outcomes whose order is stated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from glmlite.data.levels import Levels
from glmlite.data.table import Source
from glmlite.data.values import is_number_label
from glmlite.errors import DataError, FormulaError, GlmliteError, listing
from glmlite.families import Link, as_link
from glmlite.families.distribution_links import DistributionLink
from glmlite.fitting.categorical import Categories, outcome_levels, require_room
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.response import response_of
from glmlite.fitting.model import Model
from glmlite.formula.parser import Call, parse_expression
from glmlite.formula.schema import Schema
from glmlite.formula.terms import Terms
from glmlite.models.ordinal.likelihood import Ordinal
from glmlite.models.ordinal.result import OrdinalFit, OrdinalResult
from glmlite.refusals import knows_habits
from glmlite.solve.likelihood.driver import maximise
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.newton import Control


@knows_habits
def fit_ordinal(
    formula: str,
    data: Any = None,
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
    engine: str = "R",
) -> OrdinalResult:
    """Fit a cumulative link model, P(y ≤ k) = F(θₖ − xβ), as ``MASS::polr`` does.

    Parameters
    ----------
    formula : str
        The response is an ordered categorical, or numbers. The cut-points θ take the intercept's place.
    data : data frame
    link : str or Link, default "logit"
        The latent error's distribution F: also ``"probit"``, ``"cloglog"``, ``"loglog"``, ``"cauchit"`` or a `CDFLink`.
    freq_weights, offset, subset, contrasts, missing, cluster, control, engine
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    OrdinalResult
        Its coefficients end with the cut-points, named ``"low|mid"``.

    Examples
    --------
    >>> model = gl.fit_ordinal("Sat ~ Cont", gl.datasets.housing(), freq_weights="Freq")
    >>> model.params.round(2).to_dict()
    {'ContHigh': 0.17, 'Low|Medium': -0.58, 'Medium|High': 0.51}
    """
    given = {"freq_weights": freq_weights, "offset": offset, "subset": subset}
    result: OrdinalResult = OrdinalModel(_distribution_link(link)).fit_data(
        formula,
        data,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
        engine=engine,
        **given,
    )
    return result


@dataclass(frozen=True, eq=False)
class OrdinalModel(Model):
    """The settings of a cumulative link model."""

    link: DistributionLink

    changeable = ("link",)
    arguments = (*Model.arguments, "offset")

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        return {"link": _distribution_link(changes.get("link", self.link))}

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        """The cut-points take an intercept's place, so factors are always coded as if there were one."""
        return [replace(terms, intercept=True) for terms in super().terms(formula, columns)]

    def response(self, schema: Schema, source: Source) -> Categories:
        variable = response_of(schema)
        if not schema.parts[0].intercept:
            raise FormulaError(
                "The cut-points take the intercept's place, so the formula needs one. Remove the 0 or -1."
            )
        if len(variable.suffixes) > 1:
            raise DataError(
                f"The response {variable.label} has several columns. "
                "Give a row for each outcome, with its count as freq_weights."
            )
        return Categories(replace(variable, levels=_in_stated_order(outcome_levels(schema, source))))

    def fit(self, frame: ModelFrame) -> OrdinalFit:
        labels = frame.response.labels
        require_room(frame.layout.width + len(labels), len(frame.layout.rest) + len(labels))
        optimum = maximise(LikelihoodProblem(frame.rows, Ordinal(frame.layout, len(labels), self.link)), self.control)
        return OrdinalFit.of(self, frame, optimum, labels=labels, link=self.link)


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
    try:
        node = parse_expression(response)
    except FormulaError:
        # It is in the syntax of another engine.
        return False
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
