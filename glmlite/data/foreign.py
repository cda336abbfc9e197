"""Polars and Arrow data, and dicts of columns, as pandas has them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from glmlite.errors import DataError, listing, type_name


def is_foreign(item: object) -> bool:
    """Whether an object is Polars' or Arrow's. Neither is imported to find out."""
    return type(item).__module__.startswith(("polars.", "pyarrow."))


def is_query(item: object) -> bool:
    """Whether an object is a lazy Polars frame or a DuckDB relation."""
    kind = type(item)
    return kind.__name__ == "DuckDBPyRelation" or (kind.__name__ == "LazyFrame" and is_foreign(item))


def _refuse_lazy(item: object) -> None:
    if type(item).__module__.startswith(("dask.", "dask_expr.")):
        raise DataError(
            f"A Dask {type(item).__name__} is not supported here, as all of it would be collected. Call .compute() on "
            "it first. gl.fit, gl.fit_multinomial, gl.fit_ordinal and their predict take a Dask DataFrame."
        )


def foreign_frame(data: Any) -> Any:
    """A narwhals frame, which later changes to the columns of `data` do not reach."""
    import narwhals

    _refuse_lazy(data)
    if is_foreign(data) and type(data).__name__ == "RecordBatch":
        import pyarrow

        data = pyarrow.table(data)
    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        return frame.clone()
    advice = "Pass a pandas, Polars or Arrow table, a DuckDB relation, or a dict of columns."
    if isinstance(frame, narwhals.LazyFrame):
        advice = "Call .collect() on it first."
    elif isinstance(data, str | PathLike):
        advice += " Read a file first, as with pd.read_csv. In a fit, the data comes straight after the formula."
    elif narwhals.dependencies.is_pandas_series(data):
        advice += " For one row of a frame, use two pairs of brackets, as in data.iloc[[0]]."
    raise DataError(f"The data cannot be {type_name(data)}. {advice}")


def index_columns(frame: Any) -> list[Any]:
    """The columns of an Arrow table that were the index of the pandas frame from which it was made."""
    if isinstance(frame, pd.DataFrame) or not frame.implementation.is_pyarrow():
        return []
    return list((frame.to_native().schema.pandas_metadata or {}).get("index_columns", []))


def foreign_column(item: Any) -> Any:
    """A Polars or Arrow column as a pandas array. Anything else is returned as it is."""
    _refuse_lazy(item)
    if not is_foreign(item):
        return item
    import narwhals

    column = narwhals.from_native(item, series_only=True, pass_through=True)
    if isinstance(column, narwhals.Series):
        return to_series(column).array
    return from_arrow(item).array if hasattr(item, "null_count") and hasattr(item, "type") else item


def from_arrow(column: Any) -> "pd.Series[Any]":
    """A copy of an Arrow column. A dictionary may hold nulls and repeats, which pandas' categories cannot."""
    import pyarrow

    if not pyarrow.types.is_dictionary(column.type):
        return pd.Series(column.to_pandas(), copy=True)
    chunks = column.chunks if isinstance(column, pyarrow.ChunkedArray) else [column]
    entries = pyarrow.chunked_array([chunk.dictionary for chunk in chunks], column.type.value_type)
    category_of, categories = pd.factorize(entries.to_pandas(integer_object_nulls=True))
    codes, start = [np.empty(0, dtype=np.intp)], 0
    for chunk in chunks:
        own = np.r_[category_of[start : start + len(chunk.dictionary)], -1]
        codes.append(own[chunk.indices.cast("int64").fill_null(-1).to_numpy()])
        start += len(chunk.dictionary)
    return pd.Series(pd.Categorical.from_codes(np.concatenate(codes), categories, column.type.ordered))


def to_series(column: Any) -> "pd.Series[Any]":
    """A copy of a narwhals column, whose own memory may be that of an array which the user goes on to change."""
    import narwhals

    dtype = column.dtype
    if dtype in (narwhals.Int128, narwhals.UInt128) or dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.null_count():
        return pd.Series(pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy()), copy=True)
    if column.implementation.is_pyarrow():
        # narwhals' own conversion loses a dictionary's nulls and order, and a time zone.
        return from_arrow(column.to_native())
    if not column.implementation.is_polars():
        return pd.Series(column.to_pandas(), copy=True)
    # Polars' own conversion would need pyarrow.
    if dtype == narwhals.Enum:
        return pd.Series(pd.Categorical(column.to_numpy(), dtype.categories))
    is_text = dtype in (narwhals.String, narwhals.Categorical)
    values = pd.Series(column.to_numpy(), copy=not is_text, dtype=object if is_text else None)
    zone = getattr(dtype, "time_zone", None)
    return values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values


def frame_of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A copy of a dict of columns. A dict of scalars is one row."""
    if not any(map(pd.api.types.is_list_like, columns.values())):
        return pd.DataFrame([columns])
    converted = {name: foreign_column(column) for name, column in columns.items()}
    try:
        return pd.DataFrame(converted, copy=True)
    except (ValueError, TypeError) as error:
        sizes = [
            f"{name} {getattr(column, 'shape', None) or (len(column),)}"
            for name, column in converted.items()
            if pd.api.types.is_list_like(column) and hasattr(column, "__len__")
        ]
        raise DataError(
            f"The columns do not form a table ({error}). Their shapes are {listing(sizes, 12, quote=False)}. "
            "Give flat columns of one length, and Series with one index."
        ) from error
