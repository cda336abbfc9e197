"""The model frame: the rows of a fit, as blocks for the solver, and one by one for residuals and the like."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Source, Table
from glmlite.data.values import Matrix, Value, numbers
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, MemoryRows, Rows
from glmlite.engine.threads import computing, map_in_order
from glmlite.errors import DataError
from glmlite.families import Family
from glmlite.fitting.frames.blocks import Labels, PerRow, Preparation, labelled
from glmlite.fitting.frames.pickling import (
    gaps_column,
    presence,
    requiring,
    used_by,
    without_idle,
    without_idle_columns,
)
from glmlite.formula.expression import CallerFunction, columns_of, computed, walk
from glmlite.formula.given_matrix import MATRIX
from glmlite.formula.roles import Roles
from glmlite.formula.schema import Schema
from glmlite.formula.specification import Specification, Variable
from glmlite.formula.specimens import ranges_of
from glmlite.solve.glm.problem import Problem, Totals

T = TypeVar("T")


class ModelFrame(ABC):
    """A schema's rows in its data, with their response, weights and clusters."""

    def __init__(self, source: Source, schema: Schema, preparation: Preparation, threads: int | None) -> None:
        self.source = source
        self.schema = schema
        self.preparation = preparation
        self.threads = threads

    @property
    def specification(self) -> Specification:
        """That of the design in the blocks."""
        return self.preparation.builder.specification

    @property
    def layout(self) -> Layout:
        return self.preparation.builder.layout

    @property
    def response(self) -> Any:
        """As the model gave it."""
        return self.preparation.response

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
    def over_tables(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        """Merge a statistic of each table and its rows that have weight. It may read the columns `also`."""

    @abstractmethod
    def in_memory(self, function: str) -> "MemoryFrame":
        """The frame itself, if it is in memory. `function` is for the error."""

    def take_sample(self) -> Rows[Block] | None:
        """Weighted rows in memory that stand for many which are not. They are given once, and not kept."""
        return None

    def glm_problem(self, family: Family) -> Problem:
        """The rows as the solvers of a GLM take them."""
        totals = self.responses.reduce(Totals.of)
        if not totals.observations:
            raise DataError("No rows are left: every row has a weight of zero, or no trials.")
        return Problem(self.rows, self.layout, family).knowing(totals)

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


class MemoryFrame(ModelFrame):
    """Rows in one table. Blocks are rebuilt when needed, so a pickle holds only columns."""

    source: Table

    def __init__(self, source: Table, schema: Schema, preparation: Preparation, threads: int | None) -> None:
        super().__init__(source, schema, preparation, threads)
        self._used = preparation.in_order(source, schema.rows)

    def in_memory(self, function: str) -> "MemoryFrame":
        return self

    @property
    def rows_held(self) -> int:
        return self.schema.count

    def over_tables(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        schema = self.schema
        return statistic(self.source, weighted_rows(self.source, self._used, schema.roles, schema.response))

    @cached_property
    def _blocks(self) -> tuple[list[Block], bool]:
        """The blocks, and whether identical rows are merged in them."""
        self.preparation.require_memory(self.schema.count)
        return self.preparation.blocks(self.source, self._used)

    @cached_property
    def rows(self) -> Rows[Block]:
        return MemoryRows(self._blocks[0])

    @property
    def positions(self) -> Ints:
        return np.arange(len(self.source)) if self._used is None else self._used

    @cached_property
    def index(self) -> "pd.Index[Any]":
        return self.source.index if self._used is None else self.source.index[self._used]

    def for_all_rows(self, given: Any) -> Any:
        """Values for just the rows that are used, as fitted values are, with gaps for the others. Else as it is."""
        used = np.sort(self.positions)
        if not (pd.api.types.is_list_like(given) and len(given) == len(used) < len(self.source)):
            return given
        index = self.source.index[used]
        if (
            isinstance(given, pd.Series)
            and isinstance(self.source.frame, pd.DataFrame)
            and not given.index.equals(index)
        ):
            if not (given.index.is_unique and index.isin(given.index).all()):
                return given
            given = given.reindex(index)
        return pd.Series(pd.Series(given).array, used).reindex(range(len(self.source))).set_axis(self.source.index)

    def values(self, work: PerRow) -> Floats:
        """`work` for every row, in the data's order."""
        blocks, merged = self._blocks
        if merged:
            return self.preparation.values(self.source, self._used, work)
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
