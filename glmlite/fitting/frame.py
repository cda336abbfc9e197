"""The rows of a fit: as blocks for the solver, and one by one for residuals and the like.

Such are id in ``y ~ . - id``, and the terms that `update` or `step` dropped. Only their gaps matter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Source, Table, unused_name
from glmlite.data.values import Matrix, Value, numbers
from glmlite.engine.rows import Block, MemoryRows, Rows
from glmlite.engine.threads import computing, map_in_order
from glmlite.fitting.blocks import Labels, PerRow, Preparation, labelled
from glmlite.formula.binding import Roles
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import CallerFunction, Column, Expression, columns_of, computed, walk
from glmlite.formula.given_matrix import MATRIX, given_names
from glmlite.formula.schema import Schema
from glmlite.formula.specification import Variable
from glmlite.formula.specimens import ranges_of

Statistic = TypeVar("Statistic")


class Observations(ABC):
    """A learned formula's rows in its data."""

    def __init__(self, source: Source, schema: Schema, preparation: Preparation, threads: int | None) -> None:
        self.source = source
        self.schema = schema
        self.preparation = preparation
        self.threads = threads

    @property
    @abstractmethod
    def rows(self) -> Rows[Block]:
        """Blocks in which identical rows may be merged."""

    @property
    def responses(self) -> Rows[Block]:
        """As `rows`, for work that does not look at the design."""
        return self.rows

    @property
    @abstractmethod
    def rows_held(self) -> int:
        """How many rows are in memory."""

    @abstractmethod
    def per_row(self, work: PerRow, labels: Labels) -> Any:
        """`work` for every row, labelled by the data's index."""

    @abstractmethod
    def over_tables(self, statistic: Callable[[Table, Ints], Statistic], also: Sequence[str] = ()) -> Statistic:
        """Merge a statistic of each table and its rows that have weight. It may read the columns `also`."""

    @abstractmethod
    def in_memory(self, function: str) -> "MemoryObservations":
        """These observations, if they are in memory. `function` is for the error."""

    @cached_property
    def specimens(self) -> dict[CallerFunction, list[Value]]:
        """Made-up arguments for each call of a function of the caller's, with which a saved model can check it."""
        calls = list(dict.fromkeys(node for node in walk(*used_by(self.schema)) if isinstance(node, CallerFunction)))
        if not calls:
            return {}
        with computing("Computing", self.threads):
            found = self.over_tables(lambda table, rows: tuple(ranges_of(call, table, rows) for call in calls))
            return {
                call: [each.specimen(at) for at, each in enumerate(ranges)]
                for call, ranges in zip(calls, found, strict=True)
            }


def weighted_rows(table: Table, rows: Ints | None, roles: Roles, response: Variable | None) -> Ints:
    """Those of some rows whose prior weight is not zero, and whose counts, if the response has several, are not."""
    rows = np.arange(len(table)) if rows is None else rows
    if roles.weights:
        rows = rows[numbers(computed(roles.weights, table), "weights")[rows] > 0]
    if response and len(response.suffixes) > 1:
        rows = rows[response.read(table)[:, rows].any(axis=0)]
    return rows


class MemoryObservations(Observations):
    """Rows in one table. Blocks are rebuilt when needed, so a pickle holds only columns."""

    source: Table

    def in_memory(self, function: str) -> "MemoryObservations":
        return self

    @property
    def rows_held(self) -> int:
        return self.schema.count

    def over_tables(self, statistic: Callable[[Table, Ints], Statistic], also: Sequence[str] = ()) -> Statistic:
        schema = self.schema
        return statistic(self.source, weighted_rows(self.source, schema.rows, schema.roles, schema.response))

    @cached_property
    def _blocks(self) -> tuple[list[Block], bool]:
        """The blocks, and whether identical rows are merged in them."""
        self.preparation.require_memory(self.schema.count)
        return self.preparation.blocks(self.source, self.schema.rows)

    @property
    def rows(self) -> Rows[Block]:
        return MemoryRows(self._blocks[0])

    @property
    def positions(self) -> Ints:
        return np.arange(len(self.source)) if self.schema.rows is None else self.schema.rows

    @cached_property
    def index(self) -> "pd.Index[Any]":
        return self.source.index if self.schema.rows is None else self.source.index[self.schema.rows]

    def values(self, work: PerRow) -> Floats:
        """`work` for every row, in the data's order."""
        blocks, merged = self._blocks
        if merged:
            return self.preparation.values(self.source, self.schema.rows, work)
        return np.concatenate(list(map_in_order(work, blocks)), axis=-1)

    def per_row(self, work: PerRow, labels: Labels) -> Any:
        return labelled(self.values(work), self.index, labels)

    def __reduce__(self) -> tuple[Any, ...]:
        schema, idle = without_idle(self.schema)
        table = self.source.extended()
        if idle.rows(table) is not None:
            gaps = gaps_column(schema)
            table.extras[gaps.name] = presence(idle, table)
            schema = requiring(schema, gaps)
        table = table.only(set(columns_of(*schema.selection.expressions)))
        if isinstance(matrix := table.extras.get(MATRIX), Matrix):
            table.extras[MATRIX] = without_idle_columns(matrix, schema)
        return type(self), (table, schema, replace(self.preparation, roles=schema.roles), self.threads)


def gaps_column(schema: Schema) -> Column:
    """The column that stands in for the idle variables, under a name that none in use has."""
    return Column("a variable that was left out", unused_name("<present>", columns_of(*schema.selection.expressions)))


def used_by(schema: Schema) -> list[Expression]:
    """The expressions whose values enter the model."""
    roles = schema.roles
    variables = (schema.response, *schema.specification.variables, *schema.specification.offsets)
    used = (
        roles.weights,
        roles.freq_weights,
        *roles.clusters,
        *roles.keys,
        *(each.expression for each in variables if each),
    )
    return [expression for expression in used if expression]


def without_idle(schema: Schema) -> tuple[Schema, Selection]:
    """Only what the model uses, and the selection that the idle variables make."""
    used, required = set(used_by(schema)), schema.selection.required
    known = {label: expression for label, expression in schema.options.known.items() if expression in used}
    slimmed = replace(
        schema,
        response_levels=None,
        roles=replace(schema.roles, required=()),
        options=replace(schema.options, known=known),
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
