"""The rows of a fit to a Dask frame, which stay in their partitions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.dask.partitions import Partitions, from_frames
from glmlite.data.pruning import pruned_frames
from glmlite.data.table import Argument, Table
from glmlite.data.values import numbers
from glmlite.engine.rows import Block, MemoryRows, Rows, merge_all
from glmlite.engine.threads import computing
from glmlite.errors import DataError, GlmliteError, PartitionError
from glmlite.fitting.frames.blocks import Labels, PerRow, Preparation, labelled, no_rows
from glmlite.fitting.frames.model_frame import MemoryFrame, ModelFrame, weighted_rows
from glmlite.fitting.frames.pickling import gaps_column, presence, requiring, without_idle
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Apply, Column, Expression, columns_of, computed, walk
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.schema import Schema

T = TypeVar("T")

# Fewer rows are fitted by R's own iterations, as their passes cost little.
_WORTH_A_SAMPLE = 100_000


@dataclass(frozen=True, eq=False)
class PartitionRows(Rows[Any]):
    """Blocks that each pass makes anew, one at a time, where their partition is."""

    source: Partitions
    selection: Selection
    preparation: Preparation
    columns: Sequence[str]
    changes: tuple[Callable[[Any], Any], ...] = ()

    def reduce(self, statistic: Callable[[Any], T]) -> T:
        selection, preparation = self.selection, self.preparation
        steps = (*self.changes, statistic)

        def of_block(block: Any) -> Any:
            for step in steps:
                block = step(block)
            return block

        def of_table(table: Table) -> Any:
            rows = selection.rows(table)
            return merge_all(preparation.visit(table, rows, of_block)) if rows is None or len(rows) else None

        merged: T = self.source.reduce(of_table, self.columns)
        return merged

    def map(self, change: Callable[[Any], T]) -> Rows[T]:
        return replace(self, changes=(*self.changes, change))


class PartitionedFrame(ModelFrame):
    """Rows in partitions. What has a value for each row is lazy."""

    source: Partitions

    def __init__(self, source: Partitions, schema: Schema, preparation: Preparation, threads: int | None) -> None:
        super().__init__(source, replace(schema, sampled=None), preparation, threads)
        self._sampled = schema.sampled if schema.count >= _WORTH_A_SAMPLE else None

    def take_sample(self) -> Rows[Block] | None:
        sampled, self._sampled = self._sampled, None
        if sampled is None:
            return None
        (table, repeats), roles = sampled, self.schema.roles
        self.preparation.require_memory(len(table))
        if roles.freq_weights:
            repeats = repeats * numbers(computed(roles.freq_weights, table), "freq_weights")
        standing_for = Column("freq_weights", Argument("freq_weights"))
        table.computed[standing_for] = repeats
        try:
            return MemoryRows(
                replace(self.preparation, roles=Roles(roles.weights, standing_for)).blocks(table, None)[0]
            )
        except DataError:
            # A pass over the partitions will refuse the same values, and can name their rows.
            return None

    @property
    def rows(self) -> Rows[Block]:
        self.preparation.require_memory(0)
        return self._rows_of(self.schema.selection.required, self.preparation)

    @property
    def responses(self) -> Rows[Block]:
        """The predictors are not read, unless their gaps decide which rows take part."""
        schema, response = self.schema, self.response
        specification = replace(self.specification, terms=(), intercept=True)
        roles = schema.roles.for_scoring()
        needed = (response.variable.expression, *specification.inputs, *filter(None, [roles.weights]))
        return self._rows_of(needed, Preparation(DesignBuilder.plan(specification, 0), response, roles))

    def _rows_of(self, needed: Sequence[Expression], preparation: Preparation) -> Rows[Block]:
        """Blocks made of the `needed` variables. Numbers in which the scan found no gap are not searched again."""
        selection = self.schema.selection
        if self.schema.dropped:
            return PartitionRows(self.source, selection, preparation, self._columns)
        numeric = {each.expression for each in preparation.builder.specification.variables if each.levels is None}
        searched = replace(selection, required=tuple(each for each in needed if each not in numeric))
        return PartitionRows(self.source, searched, preparation, columns_of(*needed, *searched.expressions))

    @property
    def rows_held(self) -> int:
        return 0

    @property
    def _columns(self) -> list[str]:
        return columns_of(*self.schema.selection.expressions)

    def in_memory(self, function: str) -> MemoryFrame:
        raise GlmliteError(
            f"{function} needs all the rows in memory, so it is not supported for a fit to a Dask frame. Take a "
            "sample, as with frame.sample(frac=0.01).compute(); pass it as data if that is an argument, or fit to it."
        )

    def per_row(self, work: PerRow, labels: Labels) -> Any:
        selection, preparation = self.schema.selection, self.preparation

        def of_table(table: Table) -> Any:
            if (rows := selection.rows(table)) is not None and not len(rows):
                return no_rows(table.index, labels)
            values = preparation.values(table, rows, work)
            return labelled(values, table.index if rows is None else table.index[rows], labels)

        return self.source.lazily(of_table, self._columns, no_rows(self.source.head.index, labels))

    def over_tables(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        selection, roles, response = self.schema.selection, self.schema.roles, self.schema.response

        def of_table(table: Table) -> Any:
            rows = weighted_rows(table, selection.rows(table), roles, response)
            return statistic(table, rows) if len(rows) else None

        merged: T = self.source.reduce(of_table, [*self._columns, *also])
        return merged

    def __reduce__(self) -> tuple[Any, ...]:
        """The frame's recipe if it holds no data; the columns in use if it holds all the rows; else neither."""
        schema, idle = without_idle(self.schema)
        gappy = idle.required if schema.dropped else ()
        on_files = requiring(schema, *gappy)
        columns = columns_of(*on_files.selection.expressions)
        variables = filter(None, (schema.response, *self.specification.variables))
        recipe = self.source.recipe(columns, [level for each in variables for level in each.levels or ()])
        source = None
        if recipe.has_all_rows:
            # Some of its rows may come from files that are gone.
            with suppress(PartitionError):
                source = self._collected(schema, Selection(gappy))
            schema = requiring(schema, *([gaps_column(schema)] if gappy else []))
        elif recipe.pickled and not any(isinstance(node, Apply) and "levels" in node.options for node in walk(*gappy)):
            source, schema = self.source.to_pickle(recipe.pickled, columns), on_files
        preparation = replace(self.preparation, roles=schema.roles)
        state = {"specimens": self.specimens}
        return type(self), (source or Partitions(None), schema, preparation, self.threads), state

    def _collected(self, schema: Schema, idle: Selection) -> Partitions:
        """The columns in use, of a frame whose rows are in this process already."""
        names, gaps = columns_of(*schema.selection.expressions), gaps_column(schema).name

        def of_table(table: Table) -> list[pd.DataFrame]:
            frame = table.only(names).to_pandas()
            return [frame.assign(**{gaps: presence(idle, table)}) if idle.required else frame]

        with computing("Computing", self.threads):
            return from_frames(pruned_frames(self.source.reduce(of_table, self._columns)), self.source)
