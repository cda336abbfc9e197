"""Lazy Polars frames and DuckDB relations, of which only the columns in use are collected.

A query need not give its rows in the same order twice, so the columns of a table always come from one collection.
"""

from collections import Counter
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

import pandas as pd

from glmlite.data.foreign import foreign_frame
from glmlite.data.table import Table
from glmlite.errors import DataError, listing


class Collected(Table):
    """Some columns of a query. Another is collected when it is asked for, if the query still gives these rows."""

    def __init__(self, query: Any, names: list[str], frame: Any) -> None:
        super().__init__(frame)
        self._query = query
        self._names = names

    @classmethod
    def of_query(cls, query: Any, columns: Collection[str] | None) -> "Collected":
        """With those of the `columns` that the query has; None for all."""
        names = column_names(query)
        # Without any column, one is still needed to count the rows.
        wanted = [name for name in names if columns is None or name in columns] or names[:1]
        return cls(query, names, _collect(query, names, wanted))

    @property
    def names(self) -> list[str]:
        return self._names

    def __contains__(self, name: str) -> bool:
        return super().__contains__(name) or name in self._names

    def series(self, name: str) -> "pd.Series[Any]":
        if name not in self.keys and name in self._names:
            self._add(name)
        return super().series(name)

    def _add(self, name: str) -> None:
        refusal = (
            f"The column {name!r} was not collected from the query, which {{}}. Fit anew with it in the formula, or "
            "collect the query first and fit to that."
        )
        try:
            wider = Collected.of_query(self._query, {*self.keys, name})
        except DataError as error:
            raise DataError(refusal.replace("{}", "can no longer be run")) from error
        if not all(own in wider.keys and wider.series(own).equals(self.series(own)) for own in self.keys):
            raise DataError(refusal.replace("{}", "now gives other rows, or gives them in another order"))
        self.frame, self.keys, self._converted = wider.frame, wider.keys, wider._converted


def _is_polars(query: Any) -> bool:
    return hasattr(type(query), "collect_schema")


def column_names(query: Any) -> list[str]:
    """The names of all a query's columns. It is not run."""
    try:
        return list(query.collect_schema().names() if _is_polars(query) else query.columns)
    except Exception as error:
        raise _failed(error) from error


def _collect(query: Any, names: list[str], wanted: list[str]) -> Any:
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
