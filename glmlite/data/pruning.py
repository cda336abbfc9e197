"""Columns with nothing but their rows' values, for a pickle.

A selection from a larger frame keeps that frame's categories and index levels, and may keep its Arrow buffers.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.columns import labels_of
from glmlite.data.foreign import from_arrow
from glmlite.data.values import Value, has_labels, unused_level


def pruned_frames(frames: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The parts of one frame, built anew."""
    columns = {name: _pruned_column([_repacked(frame[name]) for frame in frames]) for name in frames[0].columns}
    return [
        pd.DataFrame({name: parts[at] for name, parts in columns.items()}, _pruned_index(frame.index), copy=False)
        for at, frame in enumerate(frames)
    ]


def pruned_value(value: Value) -> Value:
    """A level that no row has loses its label and keeps its place, on which ``as.numeric`` depends."""
    if not has_labels(value):
        return value
    used = value.used()
    return replace(value, levels=tuple(own if used[at] else unused_level(at) for at, own in enumerate(value.levels)))


def _pruned_column(parts: list[Any]) -> list[Any]:
    """As `pruned_value`, for the arrays that make up a column."""
    factors = [part for part in parts if isinstance(part, pd.Categorical)]
    used = {category for part in factors for category in part.remove_unused_categories().categories}
    declared = dict.fromkeys(category for part in factors for category in part.categories)
    stand_ins = {category: unused_level(at) for at, category in enumerate(declared) if category not in used}

    def renamed(part: Any) -> Any:
        own = part.categories
        if not stand_ins:
            return part.rename_categories(_pruned_index(own))
        # Among text, a date would be written with its time.
        kept = labels_of(own) if isinstance(own, pd.DatetimeIndex) else own
        return part.rename_categories([stand_ins.get(old, new) for old, new in zip(own, kept, strict=True)])

    return [renamed(part) if isinstance(part, pd.Categorical) else part for part in parts]


def _repacked(column: "pd.Series[Any] | pd.Index[Any]") -> Any:
    """A column's values in buffers of their own, with nothing left behind a missing one."""
    array: Any = column.array
    if isinstance(column.dtype, np.dtype):
        # numpy pickles only what a view shows.
        return array
    if isinstance(column.dtype, pd.ArrowDtype):
        arrow = array.__arrow_array__()
        if hasattr(arrow.type, "index_type") or str(arrow.type) == "string_view":
            return from_arrow(arrow).array
    return array.take(np.where(array.isna(), -1, np.arange(len(array))), allow_fill=True)


def _pruned_index(index: Any) -> Any:
    if isinstance(index, pd.MultiIndex):
        used: Any = index.remove_unused_levels()
        return pd.MultiIndex(list(map(_pruned_index, used.levels)), used.codes, names=used.names)
    if isinstance(index.dtype, np.dtype):
        return index
    array = _repacked(index)
    if isinstance(array.dtype, pd.CategoricalDtype):
        array = array.remove_unused_categories()
        array = array.rename_categories(_pruned_index(array.categories))
    return pd.Index(array, name=index.name)
