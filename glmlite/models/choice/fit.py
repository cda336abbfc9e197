"""Fitting a discrete choice model to long data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from glmlite.arguments import as_list, chosen_reference
from glmlite.arrays import Bools, Ints
from glmlite.data.columns import label_of
from glmlite.data.levels import Levels
from glmlite.data.table import Argument, Table
from glmlite.data.values import as_factor
from glmlite.errors import DataError, FormulaError, GlmliteError, listing, plural, type_name
from glmlite.families import Binomial
from glmlite.fitting.blocks import cluster_ids
from glmlite.fitting.categorical import CategoricalFitter, require_room
from glmlite.fitting.frame import MemoryObservations
from glmlite.fitting.model import checked_control
from glmlite.fitting.response import Response, response_of
from glmlite.fitting.result import announced
from glmlite.fitting.robust import require_cov_type
from glmlite.formula.binding import Binding, Roles
from glmlite.formula.contrasts import Contrast
from glmlite.formula.expression import Column, Expression, computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.parser import Literal, nesting, parse_formula
from glmlite.formula.schema import Options, Schema, learn_terms, refuse_stray_contrasts
from glmlite.formula.specification import Variable
from glmlite.formula.terms import Terms, expand
from glmlite.formula.update import split_parts
from glmlite.models.choice.likelihood import Runs
from glmlite.models.choice.result import ChoiceResult
from glmlite.models.choice.sets import ChoicePreparation, Menu, choosers_of
from glmlite.solve.newton import Control

_HAS_CHOICE = Argument("has a choice")


def three_parts(formula: str, columns: list[str]) -> list[Terms]:
    """Each part's terms. A 0 in any part removes the constants, which are the second part's intercept."""
    with nesting():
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


def learn_parts(formula: str, terms: list[Terms], binding: Binding, roles: Roles, options: Options) -> list[Schema]:
    """Learn each part on the rows that are complete in all."""
    with nesting():
        nodes = {node.text: node for part in terms for node in part.variables}
        known = {text: options.known.get(text) or binding.variable(node, formula) for text, node in nodes.items()}
        roles = replace(roles, required=(*roles.required, *known.values()))
        options = replace(options, known={**options.known, **known})
        return [learn_terms(formula, part, binding, roles, options) for part in terms]


def choice_response(schema: Schema, table: Table) -> Response:
    """A response that marks the chosen rows."""
    variable = response_of(schema)
    if len(variable.suffixes) > 1 or len(variable.levels or ()) > 2:
        raise _not_a_mark(variable.label)
    return Response.of(schema, Binomial(), table)


def _not_a_mark(label: str) -> DataError:
    return DataError(
        f"The response {label} must mark each chooser's chosen row, as 0/1, a logical or two labels. If it names the "
        f"choice, compare it with the alternative, as in I({label} == alternative)."
    )


def choosers_who_lost_their_choice(table: Table, chooser: str, schema: Schema, response: Response) -> Ints:
    """Those whose chosen row is left out or unknown. Any other without exactly one choice is refused."""
    choosers, labels = choosers_of(table, chooser)
    variable = response.variable
    rows = np.arange(len(table)) if schema.rows is None else schema.rows
    y = variable.read(table, rows).astype(float).reshape(-1)
    if not np.isin(y[rows], (0, 1)).all():
        raise _not_a_mark(variable.label)

    def refuse(wrong: Bools, fault: str) -> None:
        if wrong.any():
            mark = response.event or f"{variable.label} is 1"
            verb = "has" if wrong.sum() == 1 else "have"
            raise DataError(
                f"{chooser} {listing(labels[wrong], quote=False)} {verb} {fault}. Each chooser needs exactly one row "
                f"in which {mark}. Correct the rows, or leave the chooser out."
            )

    choices = np.bincount(choosers[rows], y[rows], len(labels))
    has_none = (np.bincount(choosers[rows], minlength=len(labels)) > 0) & (choices == 0)
    may_have_lost_it = np.isin(np.arange(len(labels)), np.delete(choosers, rows)[np.delete(y, rows) != 0])
    refuse(choices > 1, "several choices")
    refuse(has_none & ~may_have_lost_it, "no choice")
    return np.flatnonzero(has_none)


def require_one_for_each_chooser(table: Table, chooser: str, schema: Schema) -> None:
    """Refuse frequency weights and clusters that differ between a chooser's rows."""
    for expression in filter(None, (*schema.roles.clusters, schema.roles.freq_weights)):
        choosers, labels = choosers_of(table, chooser)
        # Rows of weight zero count here, or they would leave their sets in silence.
        wanted = replace(schema.selection, freq_weights=None).rows(table)
        rows = np.arange(len(table)) if wanted is None else wanted
        rows = rows[np.argsort(choosers[rows], kind="stable")]
        values = cluster_ids(computed(expression, table), expression.label)[rows]
        if len(differing := np.flatnonzero(values != Runs.of(choosers[rows]).first(values))):
            raise DataError(
                f"{expression.label} must be the same in all the rows of a chooser, but it differs for {chooser} "
                f"{labels[choosers[rows[differing[0]]]]}."
            )


def checked_nests(nests: Any, labels: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """Each nest's alternatives; empty for a conditional logit."""
    if nests is None:
        return {}
    if not isinstance(nests, Mapping):
        raise GlmliteError("nests must be a dict such as {'public': ['train', 'bus'], 'car': ['car']}.")
    checked = {str(name): tuple(map(label_of, as_list(members))) for name, members in nests.items()}
    members = [member for own in checked.values() for member in own]
    if unknown := [member for member in members if member not in labels]:
        raise GlmliteError(f"nests names {listing(unknown)}, but the alternatives are {listing(labels, 12)}.")
    if wrong := [label for label in labels if members.count(label) != 1]:
        raise GlmliteError(
            f"nests leaves out or repeats {listing(wrong)}. Put each alternative in one nest, if only one of its own."
        )
    if sum(map(bool, checked.values())) < 2:
        raise GlmliteError("One nest of all the alternatives changes nothing. Give two or more, or leave out nests=.")
    return checked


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
        schema = replace(parts[0], specification=long, rows=rows, options=parts[-1].options, notices=_notices(parts))
        preparation = ChoicePreparation(DesignBuilder.plan(long, len(rows)), response, roles, menu=menu)
        observations = MemoryObservations(table, schema, preparation, self.control.threads)
        fields = self.estimate(observations, menu.likelihood(long.width), specifications)
        return ChoiceResult(**fields, labels=menu.alternatives, menu=menu, event=response.event)

    def _learn(
        self, formula: str, table: Table, binding: Binding, roles: Roles, options: Options
    ) -> tuple[list[Schema], Response]:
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


def _notices(parts: list[Schema]) -> tuple[str, ...]:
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
