"""What an expression evaluates to: numbers, a factor, dates, or a matrix. Length 1 stands for every row."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.misread_text import why_not_numbers
from glmlite.data.text import collation_key, number_label
from glmlite.errors import DataError, LimitError, listing
from glmlite.limits import MOST_COLUMNS

Kind: TypeAlias = Literal["text", "number", "given", "logical"]
LOGICAL_LEVELS = ("FALSE", "TRUE")
# In seconds.
DAY = 86_400.0
# Rows that nearly always show every level: so many, and so many more for each level.
_FIRST_ROWS, _ROWS_FOR_A_LEVEL = 1000, 50
# Up to here single precision holds every integer, so a long label is that of a rounded fraction.
_EXACT_IN_SINGLES = 2**24
# A decimal that was stored in single precision fills nearly all of a label's 15 digits.
_LONG_LABEL = 15
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(rf"({_DATE.pattern} \d\d:\d\d:\d\d)(\.\d+)?")


@dataclass(frozen=True, eq=False)
class Factor:
    """Labels as codes into `levels`, with −1 for missing. Text and logicals are factors too.

    Levels of the kinds "text" and "number" are in no order yet: they are sorted once all the data is seen.
    """

    codes: Ints
    levels: tuple[str, ...]
    kind: Kind
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def labels(self) -> NDArray[np.object_]:
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def used(self, rows: Ints | None = None) -> Bools:
        """Which levels occur."""
        codes = self.codes if rows is None else self.codes[rows]
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        head = _FIRST_ROWS + _ROWS_FOR_A_LEVEL * len(seen)
        seen[codes[:head]] = True
        if len(codes) > head and not seen[:-1].all():
            seen[codes[head:]] = True
        return seen[:-1]

    def positions_in(self, levels: Sequence[str]) -> Ints:
        """For each own level, and then for missing, its position among other `levels`, or −1."""
        positions = {level: position for position, level in enumerate(levels)}
        own: Iterable[str] = self.levels
        if self.kind == "number" and not positions.keys() >= set(own):
            # The integer 100000 and the float 1e+05 are one level.
            by_value = {number_label(float(level)): level for level in levels if is_number_label(level)}
            own = [level if level in positions else by_value.get(number_label(float(level)), level) for level in own]
        elif len(levels) and _DATE.match(levels[0]) and not positions.keys() >= set(own):
            # So are a date and its midnight.
            by_time = {_time_key(level): level for level in levels}
            own = [level if level in positions else by_time.get(_time_key(level), level) for level in own]
        return np.array([*(positions.get(level, -1) for level in own), -1])

    def recoded(self, levels: Sequence[str], name: str | None = None, rows: Ints | None = None) -> "Factor":
        """The same labels with other levels. Any other label is refused if `name` is given, else missing."""
        if tuple(levels) == self.levels:
            return self if self.kind in ("given", "logical") else replace(self, kind="given")
        positions = self.positions_in(levels)
        is_other = positions[:-1] < 0
        if name is not None and is_other.any() and (unseen := is_other & self.used(rows)).any():
            raise DataError(
                f"{name} has {listing(np.array(self.levels)[unseen])}, which the fit never saw. Its levels are "
                f"{listing(levels)}. Correct these rows, or set them to missing; predict also takes unseen='nan' or "
                "unseen='zero'."
            )
        codes = positions.astype(np.min_scalar_type(-len(levels) - 1))[self.codes]
        return Factor(codes, tuple(levels), "given", self.ordered)


@dataclass(frozen=True, eq=False)
class Dates:
    """Times, as seconds since 1970 in UTC and on the wall clock; or durations, if not `since_1970`."""

    seconds: Floats
    wall_seconds: Floats
    since_1970: bool = True
    in_days: bool = False
    is_blurred: bool = False
    """Whether some distinct times round to the same microsecond, which is as much as `seconds` holds."""

    def __len__(self) -> int:
        return len(self.seconds)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Several columns of numbers, stored columns × rows, with the suffix of each one's name."""

    columns: Floats
    suffixes: tuple[str, ...]

    def __len__(self) -> int:
        return int(self.columns.shape[1])


Value: TypeAlias = NDArray[Any] | Factor | Dates | Matrix


def is_same(left: Value, right: Value) -> bool:
    """Whether two columns have the same type and levels, and the same entry in each row."""
    if isinstance(left, Factor) and isinstance(right, Factor):
        is_alike = (left.levels, left.kind, left.ordered) == (right.levels, right.kind, right.ordered)
        return is_alike and np.array_equal(left.codes, right.codes)
    if isinstance(left, Dates) and isinstance(right, Dates):
        return is_same(left.seconds, right.seconds) and is_same(left.wall_seconds, right.wall_seconds)
    is_numeric = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return is_numeric and np.array_equal(np.asarray(left), np.asarray(right), equal_nan=True)


def is_logical(value: Value) -> TypeGuard[Factor]:
    """Whether a value is true or false in each row."""
    return isinstance(value, Factor) and value.kind == "logical"


def has_labels(value: Value) -> TypeGuard[Factor]:
    """Whether a value is any other factor."""
    return isinstance(value, Factor) and value.kind != "logical"


def is_number_label(label: str) -> bool:
    """Whether a level is written as a number."""
    return label.lstrip("-").replace(".", "", 1).replace("e+", "", 1).replace("e-", "", 1).isdecimal()


def float_label(value: float) -> str:
    """A number's label as a level. One that was stored in single precision is 0.1, not 0.100000001490116."""
    label = number_label(value)
    if (
        len(label) > _LONG_LABEL
        and abs(value) < _EXACT_IN_SINGLES
        and float(label) != value == float(np.float32(value))
    ):
        return number_label(float(str(np.float32(value))))
    return label


def unused_level(position: int) -> str:
    """What stands for the label of a category that no row has."""
    return f"(unused level {position + 1})"


def in_order(levels: Iterable[str], kind: Kind) -> tuple[str, ...]:
    """Levels as R orders them."""
    if kind == "text":
        return tuple(sorted(levels, key=collation_key))
    return tuple(sorted(levels, key=float) if kind == "number" else levels)


def logical(truth: Bools, missing: Bools | None = None) -> Factor:
    """Truth values as a factor."""
    codes = truth.astype(np.int8)
    return Factor(codes if missing is None else np.where(missing, np.int8(-1), codes), LOGICAL_LEVELS, "logical")


def from_labels(codes: Ints, labels: Sequence[str], kind: Kind, ordered: bool = False) -> Factor:
    """A factor whose labels may repeat; equal ones are merged."""
    distinct = tuple(dict.fromkeys(labels))
    if len(distinct) == len(labels):
        return Factor(codes, distinct, kind, ordered)
    return replace(Factor(codes, tuple(labels), "given", ordered).recoded(distinct), kind=kind)


def is_missing(value: Value) -> Bools:
    """Which rows are NA."""
    if isinstance(value, Factor):
        return value.codes < 0
    if isinstance(value, Matrix):
        return np.asarray(np.isnan(value.columns).any(axis=0))
    return np.isnan(value.seconds if isinstance(value, Dates) else value)


def numbers(value: Value, name: str) -> Floats:
    """One number for each row, as arithmetic sees it. `name` is for the error."""
    if isinstance(value, np.ndarray):
        return value.astype(float, copy=False)
    if isinstance(value, Dates):
        return value.wall_seconds / DAY if value.in_days else value.seconds
    if isinstance(value, Matrix):
        if len(value.suffixes) == 1:
            return np.asarray(value.columns[0])
        raise DataError(f"{name} has {len(value.suffixes)} columns where one is needed.")
    if value.kind == "logical" or not value.levels:
        return np.where(value.codes < 0, np.nan, value.codes)
    if value.kind != "text" and all(map(is_number_label, value.levels)):
        raise DataError(f"{name} is categorical, where numbers are needed. Convert it with .astype(float).")
    raise DataError(why_not_numbers(name, value.levels))


def number_columns(value: Value, name: str) -> Floats:
    """As `numbers`, as columns × rows. Integers are not converted, which saves a copy."""
    if isinstance(value, np.ndarray):
        return value[None]
    return value.columns if isinstance(value, Matrix) else numbers(value, name)[None]


def truth(value: Value, name: str) -> Factor:
    """A value as a logical. Numbers are true unless zero."""
    if is_logical(value):
        return value
    values = numbers(value, name)
    return logical(values != 0, np.isnan(values))


def as_factor(value: Value, name: str, *, is_limited: bool = True) -> Factor:
    """A value with a level for each of its distinct entries. If it `is_limited`, they must fit in a design."""
    if isinstance(value, Factor):
        return value
    if isinstance(value, Dates) and value.is_blurred:
        raise DataError(
            f"{name} has times less than a microsecond apart, which cannot be told apart as levels. Convert it with "
            ".astype('category') to keep them apart, or with .dt.round('us') to merge them."
        )
    times = value.wall_seconds if isinstance(value, Dates) and value.since_1970 else None
    entries = value if isinstance(value, np.ndarray) else numbers(value, name) if times is None else times
    codes, distinct = pd.factorize(entries)
    if is_limited:
        require_few_levels(name, len(distinct))
    if times is not None:
        return from_labels(codes, time_labels(np.rint(distinct * 1e6).astype("datetime64[us]")), "text")
    label = float_label if distinct.dtype.kind == "f" else str
    return from_labels(codes, list(map(label, distinct.tolist())), "number")


def time_labels(times: NDArray[np.datetime64]) -> list[str]:
    """As in R, each has no more than it needs, so that it does not depend on the others."""
    return [_time_label(text.replace("T", " ")) for text in np.datetime_as_string(times).tolist()]


def _time_label(text: str) -> str:
    return (text.rstrip("0").rstrip(".") if "." in text else text).removesuffix(" 00:00:00")


def _time_key(label: str) -> str:
    """What all the ways of writing one time share. Any other label is its own key."""
    if not (match := _TIME.fullmatch(label)):
        return label
    return _time_label(f"{match[1]}.{round(float(match[2] or 0) * 1e6):06}")


def require_few_levels(name: str, count: int) -> None:
    """Refuse a factor that alone would pass the limit on columns."""
    if count > MOST_COLUMNS:
        raise LimitError(
            f"{name} has {count:,} levels, and a design may have {MOST_COLUMNS:,} columns. If it identifies "
            "rows, leave it out; if it identifies groups, pass it as cluster=, use gl.fit_mixed, or merge its levels."
        )


def blank_like(like: Value, count: int) -> Value:
    """A column of the same type, with every row missing."""
    if isinstance(like, Factor):
        return replace(like, codes=np.full(count, -1))
    missing = np.full(count, np.nan)
    return replace(like, seconds=missing, wall_seconds=missing) if isinstance(like, Dates) else missing


def taken(value: Value, rows: Ints) -> Value:
    """Some rows of a column."""
    if isinstance(value, Factor):
        return replace(value, codes=value.codes[rows])
    if isinstance(value, Dates):
        return replace(value, seconds=value.seconds[rows], wall_seconds=value.wall_seconds[rows])
    return replace(value, columns=value.columns[:, rows]) if isinstance(value, Matrix) else value[rows]
