"""Rows in any order, as blocks of whole matched sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import as_factor
from glmlite.engine.rows import Block
from glmlite.engine.runs import Runs
from glmlite.errors import DataError, LimitError
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.clusters import cluster_ids
from glmlite.formula.expression import Expression, computed
from glmlite.formula.specification import Variable
from glmlite.limits import MOST_SET_STATES
from glmlite.models.conditional.likelihood import MatchedBlock

# A block's tables, and its linear predictors for every coefficient, each have about so many entries.
_BLOCK_ENTRIES = 2**18


def sets_of(labels: Expression, table: Table, rows: Ints) -> Ints:
    """The set of each of some rows, numbered from 0."""
    return np.asarray(pd.factorize(cluster_ids(computed(labels, table), labels.label)[rows])[0])


def outcomes_of(response: Variable, table: Table, rows: Ints) -> Floats:
    """Those of some rows, each of which must be an event or not."""
    values = np.atleast_2d(response.read(table, rows))[:, rows].astype(float)
    if len(values) > 1 or not np.isin(values, (0, 1)).all():
        raise DataError(
            f"The response {response.label} must say whether each row is an event, as 0/1, a logical or two labels. "
            "If rows are counts, repeat each so often, as with data.loc[data.index.repeat(counts)]."
        )
    return np.asarray(values[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedPreparation(Preparation):
    """The blocks that are kept for the solver are arranged by sets. Others have the rows as they come."""

    labels: Expression
    """What names the sets in the data. A bootstrap's `roles` have others, which tell its copies apart."""

    def plan(
        self, table: Table, rows: Ints | None, *, to_keep: bool
    ) -> tuple[Callable[[slice], Block], Sequence[slice], bool]:
        if not to_keep:
            return super().plan(table, rows, to_keep=False)
        assert self.response
        rows = np.arange(len(table)) if rows is None else rows
        return *self.arranged(table, rows, outcomes_of(self.response.variable, table, rows)), True

    def arranged(self, table: Table, rows: Ints, y: Floats | None) -> tuple[Callable[[slice], Block], list[slice]]:
        """How to make the block of a range, and the ranges. Without the outcomes `y`, each set has one event."""
        labels = self.roles.sets or self.labels
        sets = sets_of(labels, table, rows)
        sizes = np.bincount(sets)
        events = np.ones_like(sizes) if y is None else np.bincount(sets, y).astype(np.intp)
        counted = np.minimum(events, sizes - events)
        if (sizes * counted)[largest := (sizes * counted).argmax()] > MOST_SET_STATES:
            name = as_factor(computed(labels, table), labels.label).labels()[rows[sets == largest][0]]
            raise LimitError(
                f"The set {name} has {sizes[largest]:,} rows, and {counted[largest]:,} of its rarer outcome. The limit "
                f"of their product is {MOST_SET_STATES:,}. Sets this large can have coefficients of their own, with "
                "next to no bias: use gl.fit with the sets as a factor."
            )
        order = np.argsort(np.argsort(np.lexsort((sizes, counted)))[sets], kind="stable")
        make_plain, sets = super().plan(table, rows[order], to_keep=False)[0], sets[order]

        def make(part: slice) -> Block:
            block, runs = make_plain(part), Runs.of(sets[part])
            # What a set's rows share cancels, and would only cost digits.
            design = replace(block.design, dense=block.design.dense - runs.first(block.design.dense))
            columns = (block.y, block.weights, block.freq_weights, block.trials, block.offset, block.clusters)
            return MatchedBlock(design, *columns, sets=runs, events=events[sets[part][runs.starts]], rows=order[part])

        runs = Runs.of(sets)
        each = np.maximum(counted[sets], max(self.builder.layout.width, 4))
        return make, runs.cut(len(rows), counted[sets[runs.starts]], np.cumsum(each)[runs.starts] // _BLOCK_ENTRIES)
