"""Identical rows as one row with a frequency weight, which leaves every iteration unchanged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints

# Below this, looking for identical rows takes longer than fitting them.
FEWEST_ROWS = 2000
# So many rows show most data with a measurement in it to be too varied.
_GLANCE = 400


def collapse(
    arrays: Sequence[Any], rows: Ints | None, count: int, freq_weights: Floats | None
) -> tuple[Ints, Floats] | None:
    """One row of each kind and how many it stands for; None unless that at least halves the `count` rows."""
    if count < FEWEST_ROWS:
        return None
    columns = [column for array in arrays for column in np.atleast_2d(array)]
    if _looks_too_varied(columns, rows, count):
        return None
    keys: Any = np.zeros(count, dtype=np.int32 if count < 2**29 else np.int64)
    cells = 1
    for column in columns:
        codes, size = _codes(column if rows is None else column[rows])
        cells *= size
        if cells > 2 * count:
            return None
        keys *= size
        np.add(keys, codes, out=keys, casting="unsafe")
    totals = np.bincount(keys, freq_weights if freq_weights is None or rows is None else freq_weights[rows], cells)
    occupied = np.flatnonzero(totals)
    if 2 * len(occupied) > count:
        return None
    examples = np.full(cells, -1)
    # The first rows usually hold every kind.
    for end in (min(100 * len(occupied), count), count):
        examples[keys[:end]] = np.arange(end)
        if examples[occupied].min() >= 0:
            break
    chosen = examples[occupied]
    return (chosen if rows is None else rows[chosen]), totals[occupied].astype(float)


def _looks_too_varied(columns: Sequence[Any], rows: Ints | None, count: int) -> bool:
    """Whether a glance at a few rows already shows too many kinds."""
    step = max(count // _GLANCE, 1)
    glance = slice(None, None, step) if rows is None else rows[::step]
    fewest_cells = 1
    for column in columns:
        distinct = len(np.unique(column[glance]))
        fewest_cells *= distinct
        if fewest_cells > 2 * count or (column.dtype.kind == "f" and distinct > _GLANCE // 2):
            return True
    return False


def _codes(column: Any) -> tuple[Any, int]:
    """Small whole numbers that are equal where the column is, and a bound on them."""
    low, high = column.min().item(), column.max().item()
    is_small = low >= 0 and high < 2**15 and high - low < 4096
    if is_small and (column.dtype.kind != "f" or (column == np.rint(column)).all()):
        return (column - low if low else column), int(high - low) + 1
    codes, distinct = pd.factorize(column)
    return codes, len(distinct)
