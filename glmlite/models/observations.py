"""The rows of a fit: as blocks for the solver, and one by one for residuals and the like."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.design.pool import computing, map_in_order
from glmlite.design.rows import Block, MemoryRows, Rows
from glmlite.formula.expression import CallerFunction, columns_of, computed, walk
from glmlite.formula.given_matrix import MATRIX
from glmlite.formula.learning import Learned
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Variable
from glmlite.formula.specimens import ranges_of
from glmlite.formula.table import Source, Table
from glmlite.formula.values import Matrix, Value, numbers
from glmlite.models.idle import gaps_column, presence, requiring, used_by, without_idle, without_idle_columns
from glmlite.models.per_row import Labels, PerRow, labelled
from glmlite.models.preparation import Preparation

Statistic = TypeVar("Statistic")


class Observations(ABC):
    """A learned formula's rows in its data."""

    def __init__(self, source: Source, learned: Learned, preparation: Preparation, threads: int | None) -> None:
        self.source = source
        self.learned = learned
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
        calls = list(dict.fromkeys(node for node in walk(*used_by(self.learned)) if isinstance(node, CallerFunction)))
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
        return self.learned.count

    def over_tables(self, statistic: Callable[[Table, Ints], Statistic], also: Sequence[str] = ()) -> Statistic:
        learned = self.learned
        return statistic(self.source, weighted_rows(self.source, learned.rows, learned.roles, learned.response))

    @cached_property
    def _blocks(self) -> tuple[list[Block], bool]:
        """The blocks, and whether identical rows are merged in them."""
        self.preparation.require_memory(self.learned.count)
        return self.preparation.blocks(self.source, self.learned.rows)

    @property
    def rows(self) -> Rows[Block]:
        return MemoryRows(self._blocks[0])

    @property
    def positions(self) -> Ints:
        return np.arange(len(self.source)) if self.learned.rows is None else self.learned.rows

    @cached_property
    def index(self) -> "pd.Index[Any]":
        return self.source.index if self.learned.rows is None else self.source.index[self.learned.rows]

    def values(self, work: PerRow) -> Floats:
        """`work` for every row, in the data's order."""
        blocks, merged = self._blocks
        if merged:
            return self.preparation.values(self.source, self.learned.rows, work)
        return np.concatenate(list(map_in_order(work, blocks)), axis=-1)

    def per_row(self, work: PerRow, labels: Labels) -> Any:
        return labelled(self.values(work), self.index, labels)

    def __reduce__(self) -> tuple[Any, ...]:
        learned, idle = without_idle(self.learned)
        table = self.source.extended()
        if idle.rows(table) is not None:
            gaps = gaps_column(learned)
            table.extras[gaps.name] = presence(idle, table)
            learned = requiring(learned, gaps)
        table = table.only(set(columns_of(*learned.selection.expressions)))
        if isinstance(matrix := table.extras.get(MATRIX), Matrix):
            table.extras[MATRIX] = without_idle_columns(matrix, learned)
        return type(self), (table, learned, replace(self.preparation, roles=learned.roles), self.threads)
