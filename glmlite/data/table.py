"""The user's data, read one column at a time."""

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.columns import listed, read_column, read_object, read_plain
from glmlite.data.foreign import foreign_frame, frame_of_columns, is_query, to_series
from glmlite.data.misread_text import folded
from glmlite.data.pruning import pruned_frames, pruned_value
from glmlite.data.values import Value, taken
from glmlite.errors import DataError, listing, suggestion

T = TypeVar("T")

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


class Argument(str):
    """The key of an array that was given beside the data, such as weights. No column's name equals it."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Argument) and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, in as many angle brackets as it takes to be free."""
    while name in taken:
        name = f"<{name}>"
    return name


@dataclass(frozen=True)
class Origin:
    """How a table stands to the caller's variables. It goes with the rows, so a formula can be bound to them again."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    """The column that a text such as ``d$x`` stands for."""
    only_frame: str | None = None
    """In a call without data, the frame whose look-ups have their columns' own names here."""
    replaced: frozenset[str] = frozenset()
    """The caller's frames in whose place `update` gave this data, so that any look-up into them is into this."""
    is_gathered: bool = False
    """Whether the call had no data."""
    has_labels: bool = True
    """Whether the index is the caller's, so that a Series can be matched to it."""
    is_drawn: bool = False
    """Whether the rows are a bootstrap's, so that the caller's arrays are in another order, though just as long."""

    def knowing(self, column: str, *texts: str) -> "Origin":
        """With more aliases of a column."""
        return replace(self, aliases={**self.aliases, **dict.fromkeys(texts, column)})


_GIVEN = Origin()


class Source(Protocol):
    """Data that comes as one table or as many."""

    @property
    def head(self) -> "Table":
        """A table with the columns' names and types."""

    def reduce(self, statistic: Callable[["Table"], T], columns: Collection[str]) -> T:
        """Merge a statistic of each table. It reads only `columns`."""

    def extended(self) -> "Source":
        """The same data, for another fit to add to."""


class Table:
    """A frame in memory, with the values computed from it so far.

    `extras` are columns that the caller supplied beside the frame, such as an array of weights.
    """

    def __init__(self, frame: Any, extras: Mapping[str, Value] | None = None, origin: Origin = _GIVEN) -> None:
        self.frame = frame
        self.origin = origin
        self.extras = dict(extras or {})
        self.computed: dict[object, Value] = {}
        self._converted: dict[str, pd.Series[Any]] = {}

    @classmethod
    def of(cls, data: Any, columns: Collection[str] | None = None, *, keep: bool = False) -> "Table":
        """Wrap any supported frame. One to `keep` is shielded from later changes to the original.

        If the `columns` in use are given, only they are collected from a query, and in a dict they may be matrices.
        """
        if isinstance(data, Table):
            return data
        if isinstance(data, pd.DataFrame):
            return cls(data.copy(deep=not _COPIES_ON_WRITE) if keep else data)
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if is_query(data):
            return Collected.of_query(data, columns)
        return cls._of_dict(data, columns or ()) if isinstance(data, Mapping) else cls(foreign_frame(data))

    @classmethod
    def _of_dict(cls, columns: Mapping[Any, Any], used: Collection[str]) -> "Table":
        """A matrix, which no frame can hold as one column, is an extra."""
        matrices = {name: own for name in used if isinstance(own := columns.get(name), np.ndarray) and own.ndim == 2}
        flat = {name: own for name, own in columns.items() if name not in matrices}
        rows = range(max(map(len, matrices.values()), default=0))
        table = cls(frame_of_columns(flat) if flat or not matrices else pd.DataFrame(index=rows))
        table.extras = {name: table.aligned(matrix, name) for name, matrix in matrices.items()}
        return table

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def head(self) -> "Table":
        return self

    def reduce(self, statistic: Callable[["Table"], T], columns: Collection[str]) -> T:
        return statistic(self)

    @cached_property
    def index(self) -> "pd.Index[Any]":
        return self.frame.index if isinstance(self.frame, pd.DataFrame) else pd.RangeIndex(len(self))

    @cached_property
    def keys(self) -> dict[str, list[Any]]:
        """For each name, the frame's labels that it stands for. More than one is a duplicate."""
        keys: dict[str, list[Any]] = {}
        columns = self.frame.columns
        for key in columns if isinstance(columns, list) else listed(columns):
            keys.setdefault(str(key), []).append(key)
        return keys

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Those of the columns whose arrays pandas can give as they are, which is much quicker than as a Series."""
        is_direct = hasattr(type(self.frame), "_get_column_array") and len(self.keys) == len(self.frame.columns)
        return {name: at for at, name in enumerate(self.keys)} if is_direct else {}

    def array(self, name: str) -> Any:
        """A column's values, as numpy's array or as one of pandas' own."""
        at = self._positions.get(name)
        return self.series(name).array if at is None else self.frame._get_column_array(at)

    @property
    def names(self) -> list[str]:
        """Those of the data's columns, in order. They may repeat."""
        return list(map(str, self.frame.columns))

    def __contains__(self, name: str) -> bool:
        return name in self.keys or name in self.extras

    def column(self, name: str) -> Value:
        if name in self.extras:
            return self.extras[name]
        if name not in self.computed:
            plain = read_plain(self.array(name)) if name in self._positions else None
            self.computed[name] = read_column(self.series(name), name) if plain is None else plain
        return self.computed[name]

    def series(self, name: str) -> "pd.Series[Any]":
        """A column of the frame, as pandas has it."""
        if name not in self.keys:
            raise self.no_such_column(name)
        if len(self.keys[name]) > 1:
            raise DataError(
                f"The data has {len(self.keys[name])} columns named {name!r}. Rename or drop the extra ones."
            )
        if name not in self._converted:
            if isinstance(self.frame, pd.DataFrame):
                # Thousands of these, if they were kept, would set off the garbage collector again and again.
                own: pd.Series[Any] = self.frame[self.keys[name][0]]
                return own
            self._converted[name] = to_series(self.frame[name])
        return self._converted[name]

    def no_such_column(self, name: str) -> DataError:
        names = list(dict.fromkeys(self.names))
        if self.origin.is_gathered:
            return DataError(
                f"No data was given, and the call has no vector {name!r} of length {len(self):,}. To use a frame's "
                "other columns, fit with data=."
            )
        if "$" in name or "[, " in name:
            advice = (
                "The fit took it from outside its data, so other rows do not have it. Put it in the fit's data, and "
                "write its name alone."
            )
        elif alike := [other for other in names if folded(other) == folded(name)]:
            advice = (
                f"It has {listing(alike)}, which differs in spaces or case: rename it, or write it so in backticks."
            )
        elif isinstance(self.frame.columns, pd.MultiIndex):
            advice = f"Its columns have several rows of names, as in {listing(names, 2)}: give each a single name."
        elif names and names[0].startswith("sep="):
            advice = "The file's first line names its separator: read it with skiprows=1 and that sep=."
        elif any(mark in other and name in other for other in names[:1] for mark in ";\t|,"):
            advice = f"Its first column is {names[0]!r}, so the file was probably read with the wrong sep=."
        elif name in self.index.names:
            advice = "That is its index: call .reset_index() first."
        else:
            advice = f"{suggestion(name, names)} Its columns are {listing(names, 12) or 'none'}.".lstrip()
            if len(names) == 1 or sum(other.startswith("Unnamed: ") for other in names) > 1:
                advice += " If the file has lines above its header, read it with skiprows=."
        return DataError(f"The data has no column {name!r}. {advice}")

    def aligned(self, item: Any, name: str) -> Value:
        """The caller's array as a column: a Series by its index, and anything else by position."""
        has_labels = isinstance(self.frame, pd.DataFrame) and self.origin.has_labels
        is_own = isinstance(item, pd.Series) and item.index.equals(self.index)
        if self.origin.is_drawn and not is_own:
            raise DataError(
                f"{name} has a value for each of the original rows, which cannot follow them into a draw. Make it a "
                "column of the data, and give that column's name."
            )
        if isinstance(item, pd.Series) and has_labels and not is_own:
            if fault := self._misfit(item.index):
                raise DataError(f"The index of {name} {fault}. To match rows by position, pass its .to_numpy().")
            item = item.reindex(self.index)
        value = read_object(item, name)
        if len(value) != len(self):
            raise DataError(
                f"{name} has length {len(value)}, but the data has {len(self)} rows. Give one value for each row."
            )
        return value

    def _misfit(self, other: "pd.Index[Any]") -> str | None:
        """Why another index cannot be matched to the rows by its labels, if it cannot."""
        if other.nlevels != self.index.nlevels:
            return "has another number of levels than the data's"
        if (absent := ~self.index.isin(other)).any():
            return f"lacks the data's labels {listing(self.index[absent], 3)}"
        if not other.is_unique:
            return "has repeated labels"
        if len(other) == len(self) and not self.index.is_unique:
            return "could match by label or by position, as the data's labels repeat. For labels, pass .loc[data.index]"
        return None

    def only(self, names: Collection[str]) -> "Table":
        """A table with just these columns, and nothing else that the frame carried."""
        columns = {name: self.series(name).array for name in self.keys if name in names}
        frame = pd.DataFrame(columns, index=self.index, copy=False)
        origin = replace(self.origin, aliases={text: own for text, own in self.origin.aliases.items() if own in names})
        return Table(frame, {name: value for name, value in self.extras.items() if name in names}, origin)

    def take(self, rows: Ints) -> "Table":
        """The rows at some positions, which may repeat."""
        extras = {name: taken(value, rows) for name, value in self.extras.items()}
        return Table(self.to_pandas().iloc[rows], extras, self.origin)

    def extended(self) -> "Table":
        """The same data, to which extras can be added without changing this table."""
        table = object.__new__(type(self))
        vars(table).update(vars(self), extras=dict(self.extras), computed=dict(self.computed))
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        extras = {name: pruned_value(value) for name, value in self.extras.items()}
        return Table, (*pruned_frames([self.to_pandas()]), extras, self.origin)

    def to_pandas(self) -> pd.DataFrame:
        if isinstance(self.frame, pd.DataFrame):
            return self.frame
        return pd.DataFrame({name: self.series(name) for name in self.keys}, index=self.index)


class Collected(Table):
    """Some columns of a query. Another is collected when it is asked for, if the query still gives these rows.

    A query need not give its rows in the same order twice, so all the columns always come from one collection.
    """

    def __init__(self, query: Any, names: list[str], frame: Any) -> None:
        super().__init__(frame)
        self._query = query
        self._names = names

    @classmethod
    def of_query(cls, query: Any, columns: Collection[str] | None) -> "Collected":
        """With those of the `columns` that the query has; None for all."""
        from glmlite.data.lazy import collect, column_names

        names = column_names(query)
        # Without any column, one is still needed to count the rows.
        wanted = [name for name in names if columns is None or name in columns] or names[:1]
        return cls(query, names, collect(query, names, wanted))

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
        self._positions = wider._positions
