"""Lazy Polars frames and DuckDB relations, of which only the columns in use are collected."""

from collections import Counter
from importlib.util import find_spec
from typing import Any

import pandas as pd

from glmlite.data.foreign import foreign_frame
from glmlite.errors import DataError, listing


def _is_polars(query: Any) -> bool:
    return hasattr(type(query), "collect_schema")


def column_names(query: Any) -> list[str]:
    """The names of all a query's columns. It is not run."""
    try:
        return list(query.collect_schema().names() if _is_polars(query) else query.columns)
    except Exception as error:
        raise _failed(error) from error


def collect(query: Any, names: list[str], wanted: list[str]) -> Any:
    """A frame of the `wanted` among a query's `names`."""
    if repeated := [name for name, count in Counter(wanted).items() if count > 1]:
        raise DataError(f"The query has several columns named {listing(repeated)}. Rename or drop the extra ones.")
    # Both libraries read patterns and paths into a name, so columns go by position.
    positions = [at for at, name in enumerate(names) if name in set(wanted)]
    try:
        rows = _from_polars(query, positions) if _is_polars(query) else _from_duckdb(query, positions)
    except Exception as error:
        raise _failed(error) from error
    return rows if isinstance(rows, pd.DataFrame) else foreign_frame(rows)


def _from_polars(query: Any, positions: list[int]) -> Any:
    import polars

    return query.select(polars.nth(positions)).collect()


def _from_duckdb(relation: Any, positions: list[int]) -> Any:
    names = [relation.columns[at].replace('"', '""') for at in positions]
    chosen = relation.project(", ".join(f'#{at + 1} AS "{name}"' for at, name in zip(positions, names, strict=True)))
    if find_spec("pyarrow"):
        return chosen.to_arrow_table()
    frame = chosen.df()
    # An ENUM is not ordered in Arrow or Polars, and its contrasts must not depend on what is installed.
    return frame.assign(**{name: frame[name].cat.as_unordered() for name in frame.select_dtypes("category")})


def _failed(error: Exception) -> DataError:
    reason = str(error).strip().partition("\n")[0].rstrip(". ")
    return DataError(f"The query failed with {type(error).__name__}: {reason}. Mend it, and try again.")
