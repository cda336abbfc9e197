"""The rows that a distribution is asked for, with the weights or the trials on which it depends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.dask import is_dask_frame
from glmlite.data.table import Table
from glmlite.data.values import numbers
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.families.counts import is_whole
from glmlite.families.distributions import Distribution
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.new_data import new_table, require_inputs
from glmlite.fitting.frames.resampled import blocks_of_rows
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.sample import Sample
from glmlite.formula.specification import Specification, Variable


@dataclass(frozen=True, eq=False)
class ResponseRows:
    """Blocks that have each complete row, in order."""

    blocks: list[Block]
    index: "pd.Index[Any]"
    complete: Ints | None = None
    """The blocks' positions in the index, unless they have all of its rows."""

    @classmethod
    def of_frame(cls, frame: MemoryFrame) -> "ResponseRows":
        return cls(blocks_of_rows(frame), frame.index)

    @classmethod
    def of_table(cls, table: Table, specification: Specification) -> "ResponseRows":
        require_inputs(table, *specification.inputs)
        rows = Selection(specification.inputs).rows(table)
        preparation = Preparation(DesignBuilder.plan(specification, len(table)))
        return cls(list(preparation.visit(table, rows, lambda block: block)), table.index, rows)

    def with_sizes(self, sizes: Floats) -> "ResponseRows":
        """With other weights and trials, given for every row of the index."""
        ends = np.cumsum([len(block) for block in self.blocks])
        pieces = np.split(sizes if self.complete is None else sizes[self.complete], ends[:-1])
        blocks = [replace(block, weights=own, trials=own) for block, own in zip(self.blocks, pieces, strict=True)]
        return replace(self, blocks=blocks)

    def values(self, work: Callable[[Block], Floats]) -> Floats:
        """For every row of the index, with NaN where it is not complete."""
        found = np.concatenate([work(block) for block in self.blocks], axis=-1)
        if self.complete is None:
            return found
        every = np.full((*found.shape[:-1], len(self.index)), np.nan)
        every[..., self.complete] = found
        return every

    def distribution(self, work: Callable[[Block], Distribution]) -> Distribution:
        """As `values`."""
        found = Distribution.joined([work(block) for block in self.blocks])
        return found if self.complete is None else found.placed(self.complete, len(self.index))


def table_in_memory(data: Any, matrix_names: tuple[str, ...] | None, columns: list[str], function: str) -> Table:
    """New rows. A query gives up any other column when it is asked for."""
    if is_dask_frame(data):
        raise GlmliteError(
            f"{function} needs the rows in memory, so it does not take a Dask frame. Pass some of them, as with "
            "frame.head(1000), or call it on each partition with frame.map_partitions."
        )
    return new_table(data, matrix_names, columns).extended()


def given_sizes(table: Table, given: Any, role: str) -> Floats:
    """`trials=` or `weights=`: a number, an array, a column or an expression in the columns."""
    if np.ndim(given) == 0 and not isinstance(given, str):
        given = np.full(len(table), given)
    return _checked(_numbers(Binding(Sample(table), caller_names()).argument(given, role), table, role), role)


def fitted_sizes(table: Table, weights: Expression | None, counts: Variable | None, role: str) -> Floats:
    """As the fit read them: the sum of a response's `counts` where it has two columns, and otherwise its `weights`."""
    source = counts.expression if counts else weights
    if source is None:
        return np.ones(len(table))
    lacking = [name for name in columns_of(source) if name not in table]
    if counts and (totals := _totals_without(table, counts, lacking)) is not None:
        return _checked(totals, role)
    if lacking:
        origin = "an array" if type(lacking[0]) is not str else listing(lacking)
        raise DataError(
            f"The distribution depends on each row's {role}, which the fit took from {origin}, and the new data does "
            f"not have. Pass {role}=, as a number, an array or a column's name."
        )
    return _checked(_numbers(source, table, role), role)


def _totals_without(table: Table, counts: Variable, lacking: list[str]) -> Floats | None:
    """Successes plus failures, unless that changes with a column that is lacking. In cbind(k, n − k), k cancels."""

    def totals(table: Table, filled: dict[str, float]) -> Floats:
        other = Table(table.frame, {**table.extras, **{name: np.full(len(table), at) for name, at in filled.items()}})
        return np.asarray(counts.read(other).sum(axis=0), dtype=float)

    for name in set(columns_of(counts.expression)).difference(lacking):
        table.series(name)
    if any(type(name) is not str for name in lacking):
        return None
    zeros = dict.fromkeys(lacking, 0.0)
    found = totals(table, zeros)
    if not all(np.allclose(totals(table, {**zeros, name: 1.0}), found, 1e-12, 0, equal_nan=True) for name in lacking):
        return None
    # Rows that are still to be observed often have the column, with gaps.
    for name in columns_of(counts.expression):
        if np.isnan(found).any() and name in table:
            first, second = (totals(table, {**zeros, name: at}) for at in (0.0, 1.0))
            found = np.where(np.isnan(found) & (first == second), first, found)
    return found


def _numbers(expression: Expression, table: Table, role: str) -> Floats:
    return np.asarray(numbers(computed(expression, table), role), dtype=float)


def _checked(sizes: Floats, role: str) -> Floats:
    is_bad = (sizes < 0) | np.isinf(sizes)
    if role == "trials":
        is_bad |= np.isfinite(sizes) & ~is_whole(sizes)
    if is_bad.any():
        rule = "whole numbers" if role == "trials" else "finite numbers"
        raise DataError(f"The {role} must be {rule} from 0 up, but one is {sizes[is_bad][0]:.10g}.")
    return sizes
