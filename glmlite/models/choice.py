"""Fitting a discrete choice model to long data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import DataError, GlmliteError, listing, plural, type_name
from glmlite.formula.binding import Binding
from glmlite.formula.building import Builder
from glmlite.formula.contrasts import Contrast
from glmlite.formula.expression import Column, Expression, computed
from glmlite.formula.learning import Learned, Options, refuse_stray_contrasts
from glmlite.formula.levels import Levels
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Variable
from glmlite.formula.table import Argument, Table
from glmlite.formula.values import as_factor
from glmlite.models.arguments import chosen_reference
from glmlite.models.categorical import CategoricalFitter, require_room
from glmlite.models.choice_checks import (
    checked_nests,
    choice_response,
    choosers_who_lost_their_choice,
    require_one_for_each_chooser,
)
from glmlite.models.choice_formula import learn_parts, three_parts
from glmlite.models.choice_result import ChoiceResult
from glmlite.models.choice_sets import ChoicePreparation, Menu, choosers_of
from glmlite.models.observations import MemoryObservations
from glmlite.models.response import Response
from glmlite.models.result import announced
from glmlite.models.robust import require_cov_type
from glmlite.models.training import checked_control
from glmlite.solve.control import Control

_HAS_CHOICE = Argument("has a choice")


@dataclass(frozen=True, eq=False)
class ChoiceFitter(CategoricalFitter):
    """Fits formulas to one arrangement of choosers, alternatives and nests."""

    chooser: str
    alternative: str
    reference: Any
    nests: Mapping[str, Sequence[Any]] | None

    def changed(self, **changes: Any) -> Self:
        nests = changes.pop("nests", self.nests)
        reference = changes.pop("reference", self.reference)
        return replace(super().changed(**changes), nests=nests, reference=reference)

    def fit(self, formula: str, binding: Binding, roles: Roles, options: Options) -> ChoiceResult:
        table = binding.sample.source
        if not isinstance(table, Table):
            raise DataError(
                "fit_choice needs each chooser's rows together, so it takes no Dask frame. Call .compute()."
            )
        for role, name in (("chooser", self.chooser), ("alternative", self.alternative)):
            if not isinstance(name, str):
                raise GlmliteError(f"{role} must be the name of a column, not {type_name(name)}.")
        roles = replace(roles, keys=tuple(binding.column(name, name) for name in (self.chooser, self.alternative)))
        parts, response = self._learn(formula, table, binding, roles, options)
        specifications = tuple(part.specification for part in parts)
        refuse_stray_contrasts(options, [variable for part in specifications for variable in part.variables])

        rows = np.arange(len(table)) if parts[0].rows is None else parts[0].rows
        menu = self._menu(table, roles.keys[1], rows)
        rows = menu.in_order(table, rows)
        long = menu.specification(specifications)
        require_room(long.width)
        learned = replace(parts[0], specification=long, rows=rows, options=parts[-1].options, notices=_notices(parts))
        preparation = ChoicePreparation(Builder.plan(long, len(rows)), response, roles, menu=menu)
        observations = MemoryObservations(table, learned, preparation, self.control.threads)
        fields = self.estimate(observations, menu.likelihood(long.width), specifications)
        return ChoiceResult(**fields, labels=menu.alternatives, menu=menu, event=response.event)

    def _learn(
        self, formula: str, table: Table, binding: Binding, roles: Roles, options: Options
    ) -> tuple[list[Learned], Response]:
        """The formula's parts and its response, on the rows of the choosers whose choice is known."""
        terms = three_parts(formula, [name for name in table.keys if name not in (self.chooser, self.alternative)])
        parts = learn_parts(formula, terms, binding, roles, options)
        response = choice_response(parts[0], table)
        require_one_for_each_chooser(table, self.chooser, parts[0])
        lost = choosers_who_lost_their_choice(table, self.chooser, parts[0], response)
        if not len(lost):
            return parts, response
        # Learn again with a column that is missing in these choosers' other rows.
        table.extras[_HAS_CHOICE] = np.where(np.isin(choosers_of(table, self.chooser)[0], lost), np.nan, 0.0)
        roles = replace(roles, required=(*roles.required, Column("the chosen alternative", _HAS_CHOICE)))
        has_missing_values = parts[0].dropped > 0
        parts = learn_parts(formula, terms, binding, roles, replace(parts[-1].options, missing="drop"))
        if not has_missing_values:
            parts[0] = replace(parts[0], dropped=0)
        return parts, response

    def _menu(self, table: Table, column: Expression, rows: Ints) -> Menu:
        labels = Levels.of(column.label, as_factor(computed(column, table), column.label), rows).occurring()
        if len(labels) < 2:
            raise DataError(
                f"{column.label} is {listing(labels)} in every row. Give a row for each alternative on offer."
            )
        reference = chosen_reference(self.reference, labels, "alternative")
        coding = Contrast("treatment", reference).coding(column.label, labels)
        return Menu(self.chooser, Variable(column.label, column, labels, coding), checked_nests(self.nests, labels))


def _notices(parts: list[Learned]) -> tuple[str, ...]:
    notices = [notice for part in parts for notice in part.notices]
    if parts[0].dropped:
        notices.append(
            f"Missing values remove {plural(parts[0].dropped, 'row')}. Such an alternative counts as not on offer, "
            "and a chooser who chose one is left out."
        )
    return tuple(notices)


def fit_choice(
    formula: str,
    data: Any,
    *,
    chooser: str,
    alternative: str,
    nests: Mapping[str, Sequence[Any]] | None = None,
    reference: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> ChoiceResult:
    """Fit a conditional or nested logit model, as R's ``mlogit`` does.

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
    reference : label, optional
        The alternative that has no constant. The default is the first.
    freq_weights, subset, contrasts, missing, cluster, control
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    ChoiceResult
    """
    cov_type = require_cov_type(cov_type, cluster)
    fitter = ChoiceFitter(cov_type, checked_control(control), chooser, alternative, reference, nests)
    model: ChoiceResult = fitter.fit_data(
        formula, data, contrasts, missing, cluster, freq_weights=freq_weights, subset=subset
    )
    return announced(model)
