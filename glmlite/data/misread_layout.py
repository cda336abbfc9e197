"""Signs that a file's rows or columns are not what their owner takes them for."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.foreign import index_columns
from glmlite.data.misread_text import folded
from glmlite.data.table import Table
from glmlite.data.values import Factor, Value
from glmlite.errors import listing

_TOTALS = frozenset(["total", "totals", "total:", "grand total", "sum"])
# Fewer numbers than this could add up to the last one by chance.
_FEWEST_ADDENDS = 8
# Room for the rounding of a total that was written with eight digits.
_TOTAL_TOLERANCE = 1e-7
# In a series that doubles, every value is about the sum of those before it, of which the largest is half.
_LARGEST_ADDEND_SHARE = 0.499
# So many first rows nearly always add up to more than an ordinary last row, by a margin that is no rounding.
_FIRST_ROWS, _CLEARLY_MORE = 24, 1.001
# What pandas, Polars, Arrow and Dask call a column that had no header, or an index that had no name.
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|__null_dask_index__")


def total_row(table: Table, columns: Iterable[str], rows: Ints | None) -> list[str]:
    """A warning if the last row in use is a spreadsheet's total."""
    last = len(table) - 1 if rows is None else int(rows[-1])
    for name in columns:
        if sign := _sign_of_total(table.column(name), last):
            return [f"Row {table.index[last]} looks like a total, as its {name} {sign}. If it is one, remove it."]
    for labels in _row_labels(table):
        for label in _parts(labels[last]):
            # "All" is what pandas calls a table's margin.
            is_total = folded(label) in _TOTALS or label == "All"
            if is_total and sum(label in _parts(other) for other in labels) == 1:
                return [f"Row {table.index[last]} looks like a total, as it is called {label!r}. If so, remove it."]
    return []


def _row_labels(table: Table) -> list[Any]:
    """Where rows may have their names, though no model uses them: the first column, and the index or a saved one."""
    frame = table.frame
    first = [name for name, keys in islice(table.keys.items(), 1) if len(keys) == 1]
    if isinstance(frame, pd.DataFrame):
        texts = [column for column in map(table.array, first) if column.dtype.kind not in "biuf"]
        return texts if isinstance(table.index, pd.RangeIndex) else [table.index, *texts]
    return [frame[name] for name in (*first, *filter(_UNNAMED.fullmatch, table.keys))]


def _parts(label: object) -> list[str]:
    """The text in a row's label, which in a MultiIndex has several parts."""
    return [part for part in (label if isinstance(label, tuple) else (label,)) if isinstance(part, str)]


def _sign_of_total(value: Value, row: int) -> str | None:
    if isinstance(value, Factor):
        code = value.codes[row]
        is_named = code >= 0 and folded(value.levels[code]) in _TOTALS and np.count_nonzero(value.codes == code) == 1
        return f"is {value.levels[code]!r}" if is_named else None
    if not isinstance(value, np.ndarray) or row < _FEWEST_ADDENDS:
        return None
    total = value.item(row)
    first = value[: min(row, _FIRST_ROWS)].tolist()
    if total <= 0 or sum(abs(x) for x in first if not math.isnan(x)) > _CLEARLY_MORE * total:
        return None
    above = value[:row]
    addends = above[above > 0]
    is_sum = len(addends) >= _FEWEST_ADDENDS and abs(addends.sum(dtype=float) - total) <= _TOTAL_TOLERANCE * total
    return "is the sum of the rows above" if is_sum and addends.max() < _LARGEST_ADDEND_SHARE * total else None


def shifted_columns(table: Table) -> list[str]:
    """A warning if each line had a separator more than the header, so that pandas made the first column the index."""
    index = table.index
    if isinstance(index, pd.RangeIndex) or index.names != [None] or not table.keys or index.dtype.kind not in "fiO":
        return []
    name = list(table.keys)[-1]
    last = table.frame.iloc[:, -1]
    if last.dtype != float or name.startswith("Unnamed: ") or last.notna().any():
        return []
    # Row numbers and row names are ordinary indexes. Measurements, repeated labels and a 0/1 outcome are not.
    if index.dtype.kind != "f" and (index.is_unique or (index.dtype.kind == "i" and index.max() > 1)):
        return []
    return [
        f"The data's last column, {name}, is empty, and its index looks like a column. If the file's lines end in "
        "a separator, each column has its neighbour's values: read it with index_col=False."
    ]


def saved_index(table: Table, from_dot: Sequence[str]) -> list[str]:
    """A warning if one of the columns that `.` took in is a frame's saved index."""
    recorded = index_columns(table.frame) if from_dot else ()
    saved = [name for name in from_dot if _UNNAMED.fullmatch(name) or name in recorded]
    if not saved:
        return []
    return [
        f"The . in the formula includes {listing(saved)}, which had no header or was an index. If it is a row number, "
        "drop the column, or read the file with pandas and index_col=0."
    ]
