"""Some of a design's columns as a design of their own, so that a pass over thousands of columns costs as for a few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glmlite.arrays import Bools, Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout

# A set has so many dense columns beside those that are active or would enter, and this share of the active ones.
_SPARE, _SPARE_SHARE = 20, 0.1
# With no more dense columns than this, a set would save less than its renewals cost.
_FEW = 64
# Copying more than this share of the columns takes longer than multiplying them all.
_WORTH_COPYING = 1 / 3


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """`columns` are positions in the whole design, `dense` among its dense columns, and `groups` among its groups."""

    columns: Ints
    layout: Layout
    dense: Ints
    groups: tuple[int, ...]
    is_whole: bool

    @classmethod
    def of(cls, layout: Layout, is_wanted: Bools) -> "WorkingSet":
        """From a flag for each column. Columns that share a code come all together."""
        dense = is_wanted[layout.dense].nonzero()[0]
        groups = {at: group for at, group in enumerate(layout.groups) if is_wanted[group.columns].any()}
        columns = np.sort(np.concatenate([layout.dense[dense], *(group.columns for group in groups.values())]))
        if len(columns) == layout.width:
            return cls(columns, layout, dense, tuple(groups), True)
        coded = tuple(replace(group, columns=columns.searchsorted(group.columns)) for group in groups.values())
        own = Layout(columns.searchsorted(layout.dense[dense]), coded, layout.centre[columns], layout.intercept)
        return cls(columns, own, dense, tuple(groups), False)

    @classmethod
    def nearest(cls, layout: Layout, coefficients: Floats, score: Floats, lasso: Floats) -> "WorkingSet":
        """The coded columns, the active ones, and those whose scores are nearest to letting them in."""
        is_wanted = np.ones(layout.width, dtype=bool)
        if len(dense := layout.dense) > _FEW:
            is_wanted[dense] = (coefficients[dense] != 0) | (lasso[dense] == 0)
            nearness = np.where(is_wanted, -1.0, np.abs(score) / lasso)
            held = int(np.count_nonzero(is_wanted[dense]))
            # Where very many would enter, a few of them take most of the others' scores.
            entering = min(int(np.count_nonzero(nearness > 1)), held + _SPARE)
            count = min(entering + _SPARE + int(_SPARE_SHARE * held), layout.width)
            is_wanted[np.argpartition(nearness, -count)[-count:]] = True
        return cls.of(layout, is_wanted)

    @classmethod
    def union(cls, layout: Layout, sets: Sequence["WorkingSet"]) -> "WorkingSet":
        """One that has the columns of them all."""
        if len(sets) == 1 or sets[0].is_whole:
            return sets[0]
        is_used = np.zeros(layout.width, dtype=bool)
        for each in sets:
            is_used[each.columns] = True
        return cls.of(layout, is_used | (is_used[layout.dense].mean() > _WORTH_COPYING))

    def design(self, whole: Design) -> Design:
        if self.is_whole:
            return whole
        codes, scales = tuple(whole.codes[at] for at in self.groups), tuple(whole.scales[at] for at in self.groups)
        return Design(self.layout, whole.dense.take(self.dense, 0), codes, scales)

    def spread(self, values: NDArray[Any], width: int) -> NDArray[Any]:
        """Values for these columns, along the last axis, as values for the whole design's."""
        whole = np.zeros((*values.shape[:-1], width), values.dtype)
        whole[..., self.columns] = values
        return whole
