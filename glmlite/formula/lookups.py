"""``d$x`` and ``d[, "x"]``: an entry of a frame, a dict or a matrix of the caller's, and never an attribute."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.data.dask import is_dask_frame
from glmlite.data.foreign import is_foreign, is_query
from glmlite.data.table import Table
from glmlite.data.text import name_label
from glmlite.errors import DataError, FormulaError, listing, suggestion, type_name
from glmlite.formula.parser import PYTHON_ADVICE, Literal, Lookup


class Entry(NamedTuple):
    """What a look-up found."""

    column: str | None
    """Its name. A matrix's columns have none."""
    key: str
    """The look-up in one spelling, whichever was written."""
    values: Any


def entry_of(node: Lookup, names: Mapping[str, Any]) -> Entry:
    """Find an entry among the caller's `names`."""
    holder = names.get(node.frame)
    if isinstance(holder, np.ndarray) and holder.ndim == 2 and node.has_comma:
        position = column_of(node, names, list(map(str, range(1, holder.shape[1] + 1))))
        return Entry(None, f"{name_label(node.frame)}[, {position}]", holder[:, int(position) - 1])
    if isinstance(holder, Mapping):
        entries = {str(key): key for key in holder}
        column = column_of(node, names, list(entries))
        return Entry(column, key_of(node, column), holder[entries[column]])
    table = _as_table(node, holder)
    column = column_of(node, names, table.names)
    series = table.series(column)
    return Entry(column, key_of(node, column), series if isinstance(holder, pd.DataFrame) else series.array)


def key_of(node: Lookup, column: str) -> str:
    """A look-up as ``d$x``."""
    return f"{name_label(node.frame)}${name_label(column)}"


def column_of(node: Lookup, names: Mapping[str, Any], columns: Sequence[str]) -> str:
    """That one of a frame's `columns` which a look-up means: by its whole name, or by its position from 1."""
    asked = node.column.value if isinstance(node.column, Literal) else names.get(node.column.name)
    if isinstance(asked, str):
        if asked not in columns:
            raise DataError(
                f"{node.frame} has no column {asked!r}.{suggestion(asked, columns)} "
                f"Its columns are {listing(columns, 12) or 'none'}."
            )
        return asked
    # In Python, d[1] is the column that is labelled 1.
    if not isinstance(asked, Real) or isinstance(asked, bool) or not (node.has_comma or node.text.endswith("]]")):
        raise FormulaError(
            f'In {node.text}, {node.column.text} must name one column, as in {node.frame}[, "x"]. To choose rows, '
            f"use subset=. {PYTHON_ADVICE}"
        )
    if float(asked) % 1 or not 1 <= float(asked) <= len(columns):
        raise FormulaError(f"In {node.text}, columns are counted as in R, from 1 to {len(columns)}.")
    return columns[int(float(asked)) - 1]


def _as_table(node: Lookup, holder: Any) -> Table:
    if is_query(holder) or is_dask_frame(holder):
        raise DataError(
            f"In {node.text}, {node.frame} is lazy. Fit with data={node.frame}, and write the column's name alone."
        )
    is_records = isinstance(holder, np.ndarray) and holder.dtype.names
    if isinstance(holder, pd.DataFrame) or is_records or (is_foreign(holder) and hasattr(holder, "columns")):
        return Table.of(holder)
    found = "there is no such variable" if holder is None else f"it is {type_name(holder)}"
    advice = "" if "[" not in node.text else f" To choose rows, use subset=. {PYTHON_ADVICE}"
    raise FormulaError(f"In {node.text}, {node.frame} must be a frame or a dict of your code, but {found}.{advice}")
