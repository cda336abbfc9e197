"""What a pickle leaves out of a learned formula: variables that are idle, as they merely chose the rows.

Such are id in ``y ~ . - id``, and the terms that `update` or `step` dropped. Only their gaps matter.
"""

from dataclasses import replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.given_matrix import given_names
from glmlite.formula.learning import Learned
from glmlite.formula.selection import Selection
from glmlite.formula.table import Table, unused_name
from glmlite.formula.values import Matrix


def gaps_column(learned: Learned) -> Column:
    """The column that stands in for the idle variables, under a name that none in use has."""
    return Column("a variable that was left out", unused_name("<present>", columns_of(*learned.selection.expressions)))


def used_by(learned: Learned) -> list[Expression]:
    """The expressions whose values enter the model."""
    roles = learned.roles
    variables = (learned.response, *learned.specification.variables, *learned.specification.offsets)
    used = (roles.weights, roles.counts, *roles.groups, *roles.keys, *(each.expression for each in variables if each))
    return [expression for expression in used if expression]


def without_idle(learned: Learned) -> tuple[Learned, Selection]:
    """Only what the model uses, and the selection that the idle variables make."""
    used, required = set(used_by(learned)), learned.selection.required
    known = {label: expression for label, expression in learned.options.known.items() if expression in used}
    slimmed = replace(
        learned,
        response_levels=None,
        roles=replace(learned.roles, required=()),
        options=replace(learned.options, known=known),
        selection=replace(learned.selection, required=tuple(each for each in required if each in used)),
    )
    return slimmed, Selection(tuple(each for each in required if each not in used))


def requiring(learned: Learned, *expressions: Expression) -> Learned:
    """The formula, for only those rows in which some more expressions are not missing."""
    selection = replace(learned.selection, required=(*learned.selection.required, *expressions))
    return replace(learned, selection=selection, roles=replace(learned.roles, required=expressions))


def presence(idle: Selection, table: Table) -> Floats:
    """The values of `gaps_column`, which are missing where an idle variable is."""
    rows, present = idle.rows(table), np.full(len(table), np.nan)
    present[slice(None) if rows is None else rows] = 0
    return present


def without_idle_columns(matrix: Matrix, learned: Learned) -> Matrix:
    """A given matrix with zeros in the columns of no term. Terms find theirs by position."""
    used = {name for expression in used_by(learned) for name in given_names(expression) or ()}
    is_used = np.array([name in used for name in matrix.suffixes])
    return replace(matrix, columns=np.where(is_used[:, None], matrix.columns, 0.0))
