"""From a table to blocks of observations, and from values for their rows to a labelled table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints, constant
from glmlite.data.table import Table
from glmlite.data.values import numbers
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block, block_ranges
from glmlite.engine.threads import map_in_order
from glmlite.errors import DataError
from glmlite.fitting.frames.clusters import cluster_ids
from glmlite.fitting.frames.identical_rows import collapse
from glmlite.fitting.frames.response import Response
from glmlite.formula.expression import Expression, computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.report import NamedFrame

PerRow = Callable[[Block], Floats]
"""A value for each of a block's rows, or several, as columns × rows."""
Labels = str | Sequence[str]
"""The name of a Series, or the columns of a DataFrame."""

T = TypeVar("T")

# Fewer numbers than this always fit in memory.
_WORTH_CHECKING = 2**24


def labelled(values: Floats, index: "pd.Index[Any]", labels: Labels) -> Any:
    """Values for rows as a Series or a DataFrame."""
    if isinstance(labels, str):
        return pd.Series(values, index, name=labels, copy=False)
    return NamedFrame(values.T, index, list(labels), copy=False)


def no_rows(index: "pd.Index[Any]", labels: Labels) -> Any:
    """What `labelled` gives for no rows."""
    return labelled(np.empty(0 if isinstance(labels, str) else (len(labels), 0)), index[:0], labels)


@dataclass(frozen=True, eq=False)
class Preparation:
    """Makes blocks from any table with the model's columns. Without a `response`, they are for prediction."""

    builder: DesignBuilder
    response: Response | None = None
    roles: Roles = field(default_factory=Roles)
    is_shrunk: bool = field(default=False, kw_only=True)
    """Whether a penalty keeps the information matrix to about as many dense columns as there are rows."""

    def require_memory(self, rows_held: int) -> None:
        """Refuse a design whose information matrix, or whose rows, would not fit."""
        layout = self.builder.layout
        apart = 0 if layout.diagonal_group is None else len(layout.groups[layout.diagonal_group].columns)
        dense = len(layout.dense)
        idle = max(dense - rows_held, 0) if self.is_shrunk and rows_held else 0
        width, cells = layout.width - idle, layout.gram_cells - dense**2 + (dense - idle) ** 2
        needed = 6 * (width - apart) * width + 4 * cells + rows_held * dense
        if needed > _WORTH_CHECKING:
            terms = self.builder.specification.terms
            two_widest = sorted(terms, key=lambda term: -term.width)[:2]
            widest = [term for term in two_widest if 10 * term.width > layout.width]
            culprits = " and ".join(f"{term.label} ({term.width:,})" for term in widest)
            advice = f"Most come from {culprits}. Drop a term, or merge levels." if widest else "Use fewer terms."
            require_memory(needed, f"A design of {layout.width:,} columns", advice)

    def in_order(self, table: Table, rows: Ints | None) -> Ints | None:
        """Some rows, in the order in which blocks take them."""
        return rows

    def blocks(self, table: Table, rows: Ints | None) -> tuple[list[Block], bool]:
        """The blocks of some rows, with identical rows merged if that pays, and whether they were."""
        make, parts, merged = self.plan(table, rows, to_keep=True)
        return list(map_in_order(make, parts)), merged

    def visit(self, table: Table, rows: Ints | None, work: Callable[[Block], T]) -> Iterator[T]:
        """Apply `work` to each block of some rows, keeping none of the blocks."""
        make, parts, _ = self.plan(table, rows, to_keep=False)
        return map_in_order(lambda part: work(make(part)), parts)

    def values(self, table: Table, rows: Ints | None, work: PerRow) -> Floats:
        """`work` for each of some rows."""
        return np.concatenate(list(self.visit(table, rows, work)), axis=-1)

    def plan(
        self, table: Table, rows: Ints | None, *, to_keep: bool
    ) -> tuple[Callable[[slice], Block], Sequence[slice], bool]:
        """How to make the block of a range of the rows, the ranges, and whether identical rows are merged."""
        specification, response, roles = self.builder.specification, self.response, self.roles
        readings = specification.read(table, rows)
        reading = response.variable.read(table, rows) if response else None
        weights = _read_weights(table, rows, roles.weights, "weights")
        freq_weights = _read_weights(table, rows, roles.freq_weights, "freq_weights")
        if roles.survey and roles.survey.weights:
            freq_weights = numbers(computed(roles.survey.weights, table), "weights") / roles.survey.mean_weight
        offsets = [numbers(computed(offset.expression, table), offset.label) for offset in specification.offsets]
        clusters = [cluster_ids(computed(way, table), way.label) for way in roles.clusters]
        count = len(table) if rows is None else len(rows)
        merged_weights = None
        if to_keep and not (clusters or roles.survey):
            arrays = [array for array in (reading, *readings.values(), weights, *offsets) if array is not None]
            if distinct := collapse(arrays, rows, count, freq_weights):
                rows, merged_weights = distinct
                count = len(rows)
        width = len(self.builder.layout.dense)
        # One array for all the blocks gets the system's large pages, which are much quicker to fault in.
        room = np.empty(width * count) if to_keep else None

        def make(part: slice) -> Block:
            at = part if rows is None else rows[part]
            size = part.stop - part.start
            y = trials = ones = constant(1.0, size)
            prior = ones if weights is None else weights[at]
            if response and reading is not None:
                y, prior, trials = response.read(reading[..., at], prior, partial(_refuse, table, at))
            repeats = ones if freq_weights is None else freq_weights[at]
            if merged_weights is not None:
                repeats = merged_weights[part]
            offset = specification.summed_offsets([column[at] for column in offsets], size)
            own_room = None if room is None else room[width * part.start : width * part.stop]
            design = self.builder.build(readings, at, size, own_room)
            return Block(design, y, prior, repeats, trials, offset, tuple(ids[at] for ids in clusters))

        return make, block_ranges(count, self.builder.layout), merged_weights is not None


def _read_weights(table: Table, rows: Ints | None, expression: Expression | None, role: str) -> Floats | None:
    if expression is None:
        return None
    weights = numbers(computed(expression, table), role)
    at = slice(None) if rows is None else rows
    _refuse(table, at, weights[at] < 0, weights[at], f"{role} cannot be negative")
    return weights


def _refuse(table: Table, at: slice | Ints, bad: Bools, values: Floats, rule: str) -> None:
    if bad.any():
        first = int(bad.argmax())
        raise DataError(f"{rule}. Row {table.index[at][first : first + 1].tolist()[0]!r} has {values[first]:.10g}.")
