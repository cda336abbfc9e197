"""What a choice model requires of its response, its choosers and its nests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmlite.arguments import as_list
from glmlite.arrays import Bools, Ints
from glmlite.data.columns import label_of
from glmlite.data.table import Table
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.families import Binomial
from glmlite.fitting.frames.clusters import cluster_ids, first_split
from glmlite.fitting.frames.response import FamilyResponse, response_of
from glmlite.formula.expression import computed
from glmlite.formula.schema import Schema
from glmlite.models.choice.sets import choosers_of


def choice_response(schema: Schema, table: Table) -> FamilyResponse:
    """A response that marks the chosen rows."""
    variable = response_of(schema)
    if len(variable.suffixes) > 1 or len(variable.levels or ()) > 2:
        raise _not_a_mark(variable.label)
    return FamilyResponse.of(schema, Binomial(), table)


def _not_a_mark(label: str) -> DataError:
    return DataError(
        f"The response {label} must mark each chooser's chosen row, as 0/1, a logical or two labels. If it names the "
        f"choice, compare it with the alternative, as in I({label} == alternative)."
    )


def choosers_who_lost_their_choice(table: Table, chooser: str, schema: Schema, response: FamilyResponse) -> Ints:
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


def require_one_for_each(table: Table, chooser: str, schema: Schema, noun: str) -> None:
    """Refuse people, frequency weights and clusters that differ between the rows of a chooser, or of a person."""
    roles = schema.roles
    for expression in filter(None, (roles.sets, *roles.clusters, roles.freq_weights)):
        choosers, labels = choosers_of(table, chooser)
        # Rows of weight zero count here, or they would leave their sets in silence.
        wanted = replace(schema.selection, freq_weights=None).rows(table)
        rows = np.arange(len(table)) if wanted is None else wanted
        values = cluster_ids(computed(expression, table), expression.label)[rows]
        if (differing := first_split(choosers[rows], values)) is not None:
            raise DataError(
                f"{expression.label} must be the same in all the rows of a {noun}, but it differs for {chooser} "
                f"{labels[choosers[rows[differing]]]}."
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
