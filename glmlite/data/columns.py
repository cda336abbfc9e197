"""A column of any dtype as numbers, a factor or dates."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from glmlite.data.foreign import foreign_column, from_arrow
from glmlite.data.misread_text import is_plain_number
from glmlite.data.text import numbered
from glmlite.data.values import (
    LOGICAL_LEVELS,
    Dates,
    Factor,
    Matrix,
    Value,
    float_label,
    from_labels,
    logical,
    time_labels,
)
from glmlite.errors import DataError, GlmliteError, type_name

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "integer-na", "empty")
_CONTENT_OF_KIND = {"M": "datetime", "m": "timedelta", "b": "boolean", "f": "floating"}
# Up to here a double holds every integer.
_EXACT_IN_FLOATS = 2.0**53


def read_plain(array: object) -> Value | None:
    """Convert an array of numbers, truth values or categories; None for any other."""
    if isinstance(array, pd.Categorical):
        return from_labels(array.codes, labels_of(array.categories), "given", bool(array.ordered))
    if not (isinstance(array, np.ndarray) and (kind := array.dtype.kind) in "fiub"):
        return None
    # The array may be the frame's own, and nothing may write to that.
    values = np.asarray(array).view()
    values.flags.writeable = False
    if kind == "b":
        return logical(values)
    return values.astype(float if kind == "f" else values.dtype.newbyteorder("="), copy=False)


def read_column(column: "pd.Series[Any]", name: str) -> Value:
    """Convert a column, without copying it where it already holds floats, integers or codes."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and (value := read_plain(column.values)) is not None:
        return value
    if isinstance(dtype, pd.PeriodDtype) and isinstance(dtype.freq, pd.offsets.Day | pd.offsets.Tick):
        return _dates(column.dt.to_timestamp(), name)
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        column = column.astype("category")
    if isinstance(dtype, pd.ArrowDtype) and str(dtype.pyarrow_dtype) == "string_view":
        # pandas can hold this type, but not compute with it.
        return read_column(column.array.__arrow_array__().to_pandas(), name)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        column = from_arrow(column.array.__arrow_array__())
    if (value := read_plain(column.array)) is not None:
        return value
    if dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy(np.uint64 if dtype.kind == "u" else np.int64)
    return _by_content(column, _CONTENT_OF_KIND.get(dtype.kind) or infer_dtype(column, skipna=True), name)


def _by_content(column: "pd.Series[Any]", content: str, name: str) -> Value:
    """Convert a column by what it holds, in the words of pandas' `infer_dtype`."""
    if content == "boolean":
        return logical(column.to_numpy(bool, na_value=False), column.isna().to_numpy())
    if content in _NUMERIC:
        return _floats(column, content, name)
    if content in ("date", "datetime", "datetime64"):
        return _dates(column, name)
    if content in ("timedelta", "timedelta64"):
        seconds: Any = (pd.to_timedelta(column) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
        return Dates(seconds, seconds, since_1970=False)
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"{name} holds lists or other containers. Give it one value in each row.") from error
    if content == "string":
        return Factor(codes, tuple(map(str, distinct.tolist())), "text")
    if content == "complex":
        raise DataError(f"{name} holds complex numbers. Use their real part, or their modulus.")
    return _of_mixed_objects(codes, distinct)


def _floats(column: "pd.Series[Any]", content: str, name: str) -> Value:
    values = column.to_numpy(object if content == "decimal" else float, na_value=np.nan).astype(float, copy=False)
    may_merge = content == "integer" and (np.abs(values) >= _EXACT_IN_FLOATS).any()
    if may_merge and pd.Series(values).nunique() < column.nunique():
        raise DataError(
            f"{name} holds integers too long to tell apart as decimal numbers. If they are identifiers, convert "
            "them with .astype('string'); otherwise with .astype(float)."
        )
    return values


def _of_mixed_objects(codes: Any, distinct: Any) -> Value:
    """Objects of several types: numbers if they all are, and otherwise text."""
    if all(isinstance(item, bool | np.bool_) for item in distinct) and len(distinct):
        return logical(np.array([*distinct, False], dtype=bool)[codes], codes < 0)
    # A spreadsheet's column of numbers may store some of its cells as text.
    if all(is_plain_number(item) if isinstance(item, str) else isinstance(item, Real | Decimal) for item in distinct):
        return np.asarray(np.array([*map(float, distinct), np.nan])[codes])
    return from_labels(codes, labels_of(distinct), "text")


def labels_of(categories: "pd.Index[Any]") -> list[str]:
    """The labels that some categories have as levels."""
    if isinstance(categories, pd.DatetimeIndex):
        return list(categories.astype(str)) if categories.tz else time_labels(categories.to_numpy())
    return [item if isinstance(item, str) else label_of(item) for item in listed(categories)]


def listed(labels: "pd.Index[Any]") -> list[Any]:
    """An index as a list. Arrow gives its strings several times as fast as pandas asks it for them."""
    array: Any = None if isinstance(labels, pd.MultiIndex) else labels.array
    if isinstance(array, pd.arrays.ArrowStringArray) and not (strings := array.__arrow_array__()).null_count:
        return list(strings.to_pylist())
    return labels.tolist()


def label_of(item: object) -> str:
    """The label that a Python value has as a level."""
    if isinstance(item, bool | np.bool_):
        return LOGICAL_LEVELS[int(item)]
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return float_label(float(item)) if isinstance(item, float | np.floating) else str(item)


def _dates(column: "pd.Series[Any]", name: str) -> Dates:
    try:
        moments = pd.DatetimeIndex(column)
    except ValueError as error:
        raise DataError(f"{name} mixes time zones. Convert it with pd.to_datetime(..., utc=True).") from error

    def seconds(naive: pd.DatetimeIndex) -> Any:
        return (naive.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")

    wall = seconds(moments.tz_localize(None))
    utc = wall if moments.tz is None else seconds(moments.tz_convert(None))
    has_nanoseconds = moments.unit == "ns" and (moments.dropna().asi8 % 1000).any()
    return Dates(
        utc, wall, is_blurred=bool(has_nanoseconds and pd.Series(np.rint(utc * 1e6)).nunique() < moments.nunique())
    )


def is_array(given: object) -> bool:
    """Whether an object of the caller's is a sequence or a matrix."""
    is_sized = pd.api.types.is_list_like(given) and hasattr(given, "__len__")
    # Frames of every library have columns.
    return is_sized and not isinstance(given, Mapping) and not hasattr(type(given), "columns")


def read_object(item: Any, name: str) -> Value:
    """Convert a scalar, a sequence or a matrix of the caller's. The result shares no memory with it."""
    try:
        return _read_object(item, name)
    except GlmliteError:
        raise
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise _unreadable(item, name) from error


def _unreadable(item: object, name: str) -> DataError:
    return DataError(
        f"{name} cannot be read from {type_name(item)}. Give its values as an array or a Series, or compute them as "
        "a column of the data and give that column's name."
    )


def _read_object(item: Any, name: str) -> Value:
    item = foreign_column(item)
    if hasattr(item, "to_numpy") and not isinstance(item, pd.Series | pd.Index | pd.Timestamp | pd.Timedelta):
        item = item if isinstance(item, pd.api.extensions.ExtensionArray) else np.asarray(item)
    if isinstance(item, np.ma.MaskedArray):
        item = np.ma.filled(item.astype(float), np.nan)
    if isinstance(item, np.ndarray) and item.ndim != 1:
        if item.ndim > 2 or (item.ndim == 2 and item.dtype.kind not in "fiub" and item.shape[1] != 1):
            raise DataError(f"{name} has shape {item.shape}. Give a column, or a matrix of numbers.")
        if item.ndim == 2 and item.shape[1] != 1:
            return Matrix(np.array(item.T, dtype=float), numbered(item.shape[1]))
        item = np.asarray(item).ravel()
    if isinstance(item, set | frozenset):
        item = sorted(item, key=str)
    if pd.api.types.is_scalar(item):
        item = [item]
    if not pd.api.types.is_list_like(item):
        raise _unreadable(item, name)
    return read_column(pd.Series(item, copy=True), name)
