"""Fitting a conditional logistic regression to matched sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from glmlite.data.table import Source, Table
from glmlite.engine.rows import Block
from glmlite.errors import DataError, FormulaError
from glmlite.families import Binomial
from glmlite.fitting.categorical import require_room
from glmlite.fitting.frames.clusters import cluster_ids, first_split
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.model import Model
from glmlite.formula.expression import computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.parser import Call, names_in, parse_formula
from glmlite.formula.schema import FitCall, Schema
from glmlite.formula.strata import without_strata
from glmlite.formula.terms import Terms, expand
from glmlite.models.conditional.likelihood import Matched, matched
from glmlite.models.conditional.result import ConditionalFit, ConditionalResult, Counts
from glmlite.models.conditional.sets import MatchedPreparation, sets_of
from glmlite.refusals import knows_habits
from glmlite.solve.likelihood.driver import maximise
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.newton import Control


@knows_habits
def fit_conditional(
    formula: str,
    data: Any,
    *,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> ConditionalResult:
    """Fit a logistic regression within matched sets, as ``survival::clogit`` does by its exact method.

    Each set has a baseline of its own, which is not estimated: the likelihood is that of which rows are the events,
    given how many. So whatever is the same throughout each set has no coefficient.

    Parameters
    ----------
    formula : str
        With a term that names the sets, as in ``"case ~ smoke + strata(pair)"``. The response is 0/1, a logical or
        two labels.
    data : data frame
        In any order. A set may have any number of events.
    offset, subset, contrasts, missing, control
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance, with the sets as its units.
    cluster : str or array_like, optional
        As for `fit`. Each set must lie within one cluster.

    Returns
    -------
    ConditionalResult

    Examples
    --------
    >>> model = gl.fit_conditional("low ~ smoke + ht + strata(age)", gl.datasets.birthwt())
    >>> np.exp(model.params).round(2).to_dict()
    {'smoke': 2.35, 'ht': 3.02}
    """
    result: ConditionalResult = ConditionalModel().fit_data(
        formula,
        data,
        offset=offset,
        subset=subset,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
    )
    return result


@dataclass(frozen=True, eq=False)
class ConditionalModel(Model):
    """Only resampling gives it frequency weights, which repeat whole sets."""

    arguments = (*(own for own in Model.arguments if own != "freq_weights"), "offset")

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        """The sets take an intercept's place, so factors are always coded as if there were one."""
        named = {name for call in _strata(formula) for name in names_in(call)}
        (terms,) = super().terms(formula, [name for name in columns if name not in named])
        return [replace(without_strata(formula, terms)[0], intercept=True)]

    def schema(self, call: FitCall) -> Schema:
        if not isinstance(table := call.source, Table):
            raise DataError(
                "fit_conditional needs each set's rows together, so it takes no Dask frame. Call .compute()."
            )
        columns = list(dict.fromkeys(node.text for own in _strata(call.formula) for _, node in own.arguments))
        text = columns[0] if len(columns) == 1 else f"interaction({', '.join(columns)})"
        known = call.roles.sets
        sets = known if known and known.label == text else call.binding.beside(text)
        schema = super().schema(replace(call, roles=replace(call.roles, sets=sets)))
        rows = np.arange(len(table)) if schema.rows is None else schema.rows
        for way in schema.roles.clusters:
            if first_split(sets_of(sets, table, rows), cluster_ids(computed(way, table), way.label)[rows]) is not None:
                raise DataError(f"{way.label} differs between the rows of a set. Give clusters of whole sets.")
        return replace(schema, parts=(replace(schema.parts[0], intercept=False),))

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        return FamilyResponse.of(schema, Binomial(), source.head)

    def preparation(self, schema: Schema, source: Source) -> MatchedPreparation:
        require_room(schema.parts[0].width)
        builder = DesignBuilder.plan(schema.parts[0], schema.count)
        assert schema.roles.sets
        return MatchedPreparation(builder, self.response(schema, source), schema.roles, labels=schema.roles.sets)

    def fit(self, frame: ModelFrame) -> ConditionalFit:
        counts, sets = frame.rows.reduce(_counts), cast(MatchedPreparation, frame.preparation).labels
        if not counts.informative:
            raise DataError(
                f"No set of {sets.label} has both an event and a non-event, so none has any information. Check that "
                "strata() names the matched sets, and not the rows or the outcome."
            )
        optimum = maximise(LikelihoodProblem(frame.rows, Matched(frame.layout.width)), self.control)
        strata = tuple(call.text for call in _strata(frame.schema.formula))
        return ConditionalFit.of(
            self,
            frame,
            optimum,
            notices=_notices(frame.response),
            response=frame.response,
            set_labels=sets,
            strata=strata,
            counts=counts,
        )


def _strata(formula: str) -> list[Call]:
    if not (calls := without_strata(formula, expand(formula, *parse_formula(formula), []))[1]):
        raise FormulaError("fit_conditional needs a term that names the matched sets, as in case ~ x + strata(pair).")
    return calls


def _notices(response: FamilyResponse) -> list[str]:
    """Of the labels case and control, the second in order is taken for the event."""
    variable = response.variable
    if not (variable.levels and variable.levels[1].lower().startswith(("control", "ctrl"))):
        return []
    case = f'I({variable.label} == "{variable.levels[0]}")'
    return [f"The event is that {response.event}, which turns every odds ratio over. For the cases', write {case}."]


def _counts(block: Block) -> Counts:
    own = matched(block)
    repeats, sizes = own.freq_weights[own.sets.starts], own.sets.sizes
    is_idle = np.full(len(sizes), not own.counted)
    each = (own.events, ~is_idle, own.events == 0, own.events == sizes, sizes * is_idle)
    return Counts(*(round(float(repeats @ own)) for own in each))
