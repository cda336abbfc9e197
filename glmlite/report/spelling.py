"""A table with its labels escaped for another medium, such as LaTeX or a spreadsheet."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

Spelling = Callable[[str], str]
"""Escapes a label for one medium."""

# numpy's kinds of booleans, numbers and times.
_NOT_TEXT = "biufcmM"


def spelled(label: Any, spelling: Spelling) -> Any:
    """A label as it is, unless the spelling changes its text."""
    if isinstance(label, str | pd.Interval) and (new := spelling(str(label))) != str(label):
        return new
    return label


def spelled_frame(frame: pd.DataFrame, spelling: Spelling, shown: int | None = None) -> pd.DataFrame:
    """A plain frame, with the same numbers. Only the first and last `shown` rows need be spelled."""
    plain = pd.DataFrame(frame).copy(deep=False)
    for position, dtype in enumerate(plain.dtypes):
        if dtype.kind not in _NOT_TEXT:
            plain.isetitem(position, _spelled_values(plain.iloc[:, position], spelling, shown))
    plain.index = _spelled_index(plain.index, spelling, shown)
    plain.columns = _spelled_index(plain.columns, spelling, None)
    return plain


def spelled_options(options: dict[str, Any], spelling: Spelling) -> dict[str, Any]:
    """The options of one of pandas' writers, with the columns that they name spelled as in `spelled_frame`."""

    def column(name: Any) -> Any:
        return tuple(map(column, name)) if isinstance(name, tuple) else spelled(name, spelling)

    changed = dict(options)
    if options.get("columns") is not None:
        changed["columns"] = [column(name) for name in options["columns"]]
    for option in "formatters", "col_space":
        if isinstance(by_column := options.get(option), Mapping):
            changed[option] = {column(name): value for name, value in by_column.items()}
    return changed


def _spelled_values(values: Any, spelling: Spelling, shown: int | None) -> Any:
    """A Series or an Index, which keeps its type unless some label changes."""
    if values.dtype.kind in _NOT_TEXT:
        return values
    ends = values.take(np.r_[:shown, -shown:0]) if shown and len(values) > 2 * shown else values
    if all(spelled(label, spelling) is label for label in ends):
        return values
    return values.astype(object).map(lambda label: spelled(label, spelling))


def _spelled_index(index: "pd.Index[Any]", spelling: Spelling, shown: int | None) -> "pd.Index[Any]":
    levels = [_spelled_values(index.get_level_values(level), spelling, shown) for level in range(index.nlevels)]
    new: pd.Index[Any] = pd.MultiIndex.from_arrays(levels) if isinstance(index, pd.MultiIndex) else levels[0]
    return new.set_names([spelled(name, spelling) for name in index.names])
