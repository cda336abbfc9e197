"""One type for a column in every partition. Files disagree: integers become floats where one is missing."""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.data.misread_text import is_plain_number
from glmlite.data.values import Dates, Factor, Matrix, Value, blank_like, has_labels, is_missing
from glmlite.errors import DataError, listing

# Only an error's examples are chosen among them, so a large factor is not searched to its end.
_MOST_EXAMINED = 1000


@dataclass(frozen=True, eq=False)
class ColumnType:
    """The type of a column, as a value without rows."""

    name: str
    blank: Value

    @classmethod
    def of(cls, name: str, value: Value) -> "ColumnType":
        if isinstance(value, Matrix):
            return cls(name, replace(value, columns=value.columns[:, :0].copy()))
        if isinstance(value, Factor) and value.kind == "text":
            # A few labels for an error, with those first that may have turned numbers into text.
            value = replace(value, levels=tuple(sorted(value.levels[:_MOST_EXAMINED], key=is_plain_number)[:3]))
        return cls(name, np.empty(0, value.dtype) if isinstance(value, np.ndarray) else blank_like(value, 0))

    @classmethod
    def found_in(cls, name: str, value: Value) -> "ColumnType | None":
        """None if every row is missing, which says nothing of the type."""
        return None if is_missing(value).all() else cls.of(name, value)

    def without_labels(self) -> "ColumnType":
        blank = self.blank
        return ColumnType(self.name, replace(blank, levels=())) if has_labels(blank) else self

    def holds(self, other: "ColumnType") -> bool:
        """Whether this type is also that of both together."""
        own, others = self.blank, other.blank
        if isinstance(own, np.ndarray) and isinstance(others, np.ndarray):
            return bool(np.can_cast(others.dtype, own.dtype))
        return _content(own) == _content(others)

    def __add__(self, other: "ColumnType") -> "ColumnType":
        own, others = self.blank, other.blank
        if isinstance(own, np.ndarray) and isinstance(others, np.ndarray):
            return ColumnType(self.name, np.r_[own, others])
        if not self.holds(other):
            raise DataError(
                f"{self.name} holds {_shown(own)} in some partitions and {_shown(others)} in others. "
                "Correct the files, or give it one type with .astype()."
            )
        return self

    def given_to(self, value: Value) -> Value:
        """A partition's column in this type, if that loses nothing."""
        if isinstance(value, np.ndarray) and isinstance(self.blank, np.ndarray):
            return value.astype(np.result_type(value, self.blank), copy=False)
        if _content(value) != _content(self.blank) and is_missing(value).all():
            if has_labels(self.blank):
                return Factor(np.full(len(value), -1), (), "text")
            return blank_like(self.blank, len(value))
        return value


def _content(value: Value) -> str:
    if isinstance(value, Factor):
        return "true and false" if value.kind == "logical" else "labels"
    if isinstance(value, Dates):
        return "dates" if value.since_1970 else "durations"
    return "numbers"


def _shown(value: Value) -> str:
    if has_labels(value):
        return f"labels, such as {listing(value.levels[:3])},"
    return _content(value)
