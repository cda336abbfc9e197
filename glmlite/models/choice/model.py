"""Fitting a discrete choice model to long data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from glmlite.arguments import chosen_reference
from glmlite.arrays import Ints
from glmlite.data.levels import Levels
from glmlite.data.table import Argument, Source, Table
from glmlite.data.values import as_factor
from glmlite.errors import DataError, FormulaError, GlmliteError, listing, plural, type_name
from glmlite.fitting.categorical import require_room
from glmlite.fitting.frames.model_frame import MemoryFrame, ModelFrame
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.model import Model
from glmlite.formula.contrasts import Contrast
from glmlite.formula.expression import Column, Expression, computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.parser import Literal, parse_formula
from glmlite.formula.schema import FitCall, Schema
from glmlite.formula.specification import Variable
from glmlite.formula.terms import Terms, expand
from glmlite.formula.update import split_parts
from glmlite.models.choice.checks import (
    checked_nests,
    choice_response,
    choosers_who_lost_their_choice,
    require_one_for_each,
)
from glmlite.models.choice.mixed.driver import Settings, solve_mixed_logit
from glmlite.models.choice.mixed.mixing import Mixing
from glmlite.models.choice.mixed.result import MixedLogitFit
from glmlite.models.choice.mixed.tastes import Tastes
from glmlite.models.choice.result import ChoiceFit, ChoiceResult
from glmlite.models.choice.sets import ChoicePreparation, Menu, choosers_of, people_of
from glmlite.refusals import knows_habits
from glmlite.solve.likelihood.driver import LikelihoodOptimum, maximise
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.newton import Control

_HAS_CHOICE = Argument("has a choice")


@knows_habits
def fit_choice(
    formula: str,
    data: Any,
    *,
    chooser: str,
    alternative: str,
    nests: Mapping[str, Sequence[Any]] | None = None,
    random: Mapping[str, str] | None = None,
    correlated: bool = False,
    panel: str | None = None,
    draws: int | None = None,
    rng: Any = 0,
    reference: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> ChoiceResult:
    """Fit a conditional, nested or mixed logit model, as R's ``mlogit`` does.

    Parameters
    ----------
    formula : str
        ``"chosen ~ generic | chooser's | per-alternative"``. Terms of the first part have one coefficient, those of
        the second one for each alternative but the reference, and those of the third one for each alternative.
        A ``0`` in the second part removes the alternatives' constants.
    data : data frame
        A row for each alternative that each chooser had, in any order.
    chooser, alternative : str
        The columns that say who chooses, and what is on offer.
    nests : dict, optional
        Each nest's alternatives, for a nested logit. Utilities are divided by the nest's ``iv:`` parameter, which
        is 1 for a nest of one.
    random : dict, optional
        For a mixed logit, the coefficients or terms that differ between people, each "normal" or "lognormal". A
        lognormal taste has the sign that it has in the conditional logit, unless it is "positive lognormal" or
        "negative lognormal".
    correlated : bool, default False
        Whether these tastes are. Then ``chol.`` coefficients take the place of the ``sd.`` ones.
    panel : str, optional
        The column that names the people, whose tastes are the same in all their choices. Each choice is then a
        `chooser` of its own. Without it, every chooser is another person.
    draws : int, optional
        How many simulate each person's likelihood. The default is enough that more would move no estimate by a tenth
        of its standard error.
    rng : int or numpy.random.Generator, default 0
        For the draws.
    reference : label, optional
        The alternative that has no constant. The default is the first.
    freq_weights, subset, contrasts, missing, cluster, control
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    ChoiceResult
        With `random`, a `MixedLogitResult`.

    Examples
    --------
    >>> trips = gl.datasets.travel_mode()
    >>> model = gl.fit_choice("choice ~ wait + gcost | 0", trips, chooser="individual", alternative="mode")
    >>> model.params.round(3).to_dict()
    {'wait': -0.013, 'gcost': -0.011}
    """
    mixing = Mixing().changed({"random": random, "correlated": correlated, "panel": panel, "draws": draws, "rng": rng})
    result: ChoiceResult = ChoiceModel(chooser, alternative, reference, nests, mixing).fit_data(
        formula,
        data,
        freq_weights=freq_weights,
        subset=subset,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
    )
    return result


@dataclass(frozen=True, eq=False)
class ChoiceModel(Model):
    """One arrangement of choosers, alternatives and nests."""

    chooser: str
    alternative: str
    reference: Any
    nests: Mapping[str, Sequence[Any]] | None
    mixing: Mixing

    changeable = ("reference", "nests", "random", "correlated", "panel", "draws", "rng")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nests is not None and self.mixing.random:
            raise GlmliteError(
                "random= cannot go with nests=. For alternatives that are alike, give a random taste to a column that "
                "marks them."
            )

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        own = {name: changes[name] for name in ("reference", "nests") if name in changes}
        return own | {"mixing": self.mixing.changed(changes)}

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        labels = (self.chooser, self.alternative, self.mixing.panel)
        return _three_parts(formula, [name for name in columns if name not in labels])

    def schema(self, call: FitCall) -> Schema:
        """That of the choosers whose choice is known."""
        if not isinstance(table := call.source, Table):
            raise DataError(
                "fit_choice needs each chooser's rows together, so it takes no Dask frame. Call .compute()."
            )
        for role, name in (("chooser", self.chooser), ("alternative", self.alternative)):
            if not isinstance(name, str):
                raise GlmliteError(f"{role} must be the name of a column, not {type_name(name)}.")
        keys, panel = (
            tuple(call.binding.column(name, name) for name in (self.chooser, self.alternative)),
            self.mixing.panel,
        )
        call = replace(
            call, roles=replace(call.roles, keys=keys, sets=call.binding.column(panel, panel) if panel else None)
        )
        schema = super().schema(call)
        response = self.response(schema, table)
        require_one_for_each(table, self.chooser, schema, "chooser")
        if panel:
            require_one_for_each(table, panel, schema, "person")
        if not len(lost := choosers_who_lost_their_choice(table, self.chooser, schema, response)):
            return schema
        # Learn again with a column that is missing in these choosers' other rows.
        table.extras[_HAS_CHOICE] = np.where(np.isin(choosers_of(table, self.chooser)[0], lost), np.nan, 0.0)
        roles = replace(call.roles, required=(*call.roles.required, Column("the chosen alternative", _HAS_CHOICE)))
        again = super().schema(replace(call, roles=roles, options=replace(schema.options, missing="drop")))
        return again if schema.dropped else replace(again, dropped=0)

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        return choice_response(schema, source.head)

    def preparation(self, schema: Schema, source: Source) -> ChoicePreparation:
        """Blocks of whole choice sets, in which the three parts make one long design."""
        menu = self._menu(source.head, schema.roles.keys[1], schema.rows)
        long = menu.specification(schema.parts)
        require_room(long.width)
        builder = DesignBuilder.plan(long, schema.count)
        return ChoicePreparation(builder, self.response(schema, source), schema.roles, menu=menu)

    def _menu(self, table: Table, column: Expression, rows: Ints | None) -> Menu:
        labels = Levels.of(column.label, as_factor(computed(column, table), column.label), rows).occurring()
        if len(labels) < 2:
            raise DataError(
                f"{column.label} is {listing(labels)} in every row. Give a row for each alternative on offer."
            )
        reference = chosen_reference(self.reference, labels, "alternative")
        coding = Contrast("treatment", reference).coding(column.label, labels)
        return Menu(self.chooser, Variable(column.label, column, labels, coding), checked_nests(self.nests, labels))

    def fit(self, frame: ModelFrame) -> ChoiceFit:
        menu, dropped = cast(ChoicePreparation, frame.preparation).menu, frame.schema.dropped
        control = Control() if self.mixing.random else self.control
        optimum = maximise(LikelihoodProblem(frame.rows, menu.likelihood(frame.layout.width)), control)
        notice = (
            f"Missing values remove {plural(dropped, 'row')}. Such an alternative counts as not on offer, and a "
            "chooser who chose one is left out."
        )
        notices = [notice] if dropped else []
        own = {"labels": menu.alternatives, "menu": menu, "event": frame.response.event}
        if self.mixing.random:
            plain = ChoiceFit.of(replace(self, cov_type=None, is_clustered=False), frame, optimum, **own)
            tastes, doubts = self.mixing.placed(plain.estimates)
            if len(tastes.columns):
                return self._mixed(frame.in_memory("fit_choice"), optimum, tastes, notices=notices + doubts, **own)
        return ChoiceFit.of(self, frame, optimum, notices=notices, **own)

    def _mixed(self, frame: MemoryFrame, plain: LikelihoodOptimum, tastes: Tastes, **own: Any) -> MixedLogitFit:
        mixing, (person_of, people) = self.mixing, people_of(frame, self.chooser)
        optimum = solve_mixed_logit(plain, tastes, Settings(person_of, mixing.draws, mixing.rng, self.control))
        return MixedLogitFit.of(
            self,
            frame,
            optimum,
            figures={"is_capped": 1.0} if optimum.solution.iterations == self.control.maxit else None,
            tastes=tastes,
            panel=mixing.panel,
            persons=len(people),
            draws=optimum.settings.draws,
            are_draws_given=mixing.draws is not None,
            **own,
        ).with_spreads_uncertain()


def _three_parts(formula: str, columns: list[str]) -> list[Terms]:
    """Each part's terms. A 0 in any part removes the constants, which are the second part's intercept."""
    left, right = parse_formula(formula)
    sides = [*split_parts(right, 3), Literal("1", 0, 1.0), Literal("1", 0, 1.0)][:3]
    parts = [expand(formula, left, side, columns) for side in sides]
    labels = [part.label(term) for part in parts for term in part.terms]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise FormulaError(
            f"{twice[0]} is in two parts of the formula. The third alone gives it a coefficient for each alternative."
        )
    if parts[1].offsets or parts[2].offsets:
        raise FormulaError("An offset belongs in the first part of the formula, before any bar.")
    # "y ~ x | 0 | z" and "y ~ x | w | 0" are mlogit's ways to leave a part empty.
    has_constants = parts[1].intercept and (parts[0].intercept or not parts[0].terms)
    return [replace(part, intercept=number != 1 or has_constants) for number, part in enumerate(parts)]
