"""What a pickle leaves out of a schema: variables that are idle, as they merely chose the rows.

Such are id in ``y ~ . - id``, and the terms that `update` or `step` dropped. Only their missing values matter.
"""

from dataclasses import replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.table import Table, unused_name
from glmlite.data.values import Matrix
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.given_matrix import given_names
from glmlite.formula.schema import Schema


def gaps_column(schema: Schema) -> Column:
    """The column that stands in for the idle variables, under a name that none in use has."""
    return Column("a variable that was left out", unused_name("<present>", columns_of(*schema.selection.expressions)))


def used_by(schema: Schema) -> list[Expression]:
    """The expressions whose values enter the model."""
    roles = schema.roles
    used = (
        roles.weights,
        roles.freq_weights,
        roles.folds,
        schema.options.kept,
        *roles.labels,
        schema.response.expression if schema.response else None,
        *(each for part in schema.parts for each in part.inputs),
        *(each.expression for part in schema.parts for each in part.written_variables),
    )
    return [expression for expression in used if expression]


def without_idle(schema: Schema) -> tuple[Schema, Selection]:
    """Only what the model uses, and the selection that the idle variables make."""
    used, required = set(used_by(schema)), schema.selection.required
    known = {label: expression for label, expression in schema.options.known.items() if expression in used}
    labels = {*known, *(each.label for each in (*used, schema.roles.subset, schema.roles.exposure) if each)}
    labels |= {smooth.text for part in schema.parts for smooth, _ in part.smooths}
    closures = {text: names for text, names in schema.options.closures.items() if text in labels}
    slimmed = replace(
        schema,
        response_levels=None,
        roles=replace(schema.roles, required=()),
        options=replace(schema.options, known=known, closures=closures),
        selection=replace(schema.selection, required=tuple(each for each in required if each in used)),
    )
    return slimmed, Selection(tuple(each for each in required if each not in used))


def requiring(schema: Schema, *expressions: Expression) -> Schema:
    """The formula, for only those rows in which some more expressions are not missing."""
    selection = replace(schema.selection, required=(*schema.selection.required, *expressions))
    return replace(schema, selection=selection, roles=replace(schema.roles, required=expressions))


def presence(idle: Selection, table: Table) -> Floats:
    """The values of `gaps_column`, which are missing where an idle variable is."""
    rows, present = idle.rows(table), np.full(len(table), np.nan)
    present[slice(None) if rows is None else rows] = 0
    return present


def without_idle_columns(matrix: Matrix, schema: Schema) -> Matrix:
    """A given matrix with zeros in the columns of no term. Terms find theirs by position."""
    used = {name for expression in used_by(schema) for name in given_names(expression) or ()}
    is_used = np.array([name in used for name in matrix.suffixes])
    return replace(matrix, columns=np.where(is_used[:, None], matrix.columns, 0.0))
