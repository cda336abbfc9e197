"""A table with the lines above and below it, and its numbers as text: what every export is made from."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.errors import GlmliteError
from glmlite.report.format import DEFAULT_DIGITS, format_column, format_number
from glmlite.report.quantities import END, ESTIMATE, P_VALUE, digits_of_estimates, quantity_named

Lines = str | Sequence[str] | None
"""A heading or notes from the user. None stands for the table's own."""

# A number that the user has rounded is shown with all that is left of it.
_ALL_DIGITS = 15
_P_VALUE_DIGITS = 3
# A p-value of exactly 0 has underflowed, and so is below this.
_SMALLEST_P_VALUE = 1e-300
# These options of pandas' writers count or name the columns, or lay out the index.
_LAYOUT_OPTIONS = {"columns", "header", "index", "index_names", "formatters", "col_space"}
_LAYOUT_OPTIONS |= {"sparsify", "multirow", "bold_rows"}
# No table has more columns than this, so more rows are not those of a transposed one.
_MOST_QUANTITIES = 30
_FIGURE = re.compile(r"[-<]?\d")


@dataclass(frozen=True)
class Margins:
    """What a table carries beside its cells, and hands on to the tables that are derived from it."""

    heading: tuple[str, ...] = ()
    """A title, and then any remarks."""
    notes: tuple[str, ...] = ()
    gap: str = "NaN"
    """What is shown for NaN."""
    digits: int = DEFAULT_DIGITS
    rows: str | None = None
    """A name of the index that is there for ``reset_index``, and is not shown."""
    decimals: Mapping[Hashable, int] = field(default_factory=dict)
    """Those to which the user has rounded each column."""
    renamed: Mapping[Hashable, str | None] = field(default_factory=dict)
    """What each column holds, if the user has named it."""

    def quantity(self, label: Hashable) -> str | None:
        """What a column holds, if that bears on how it is written."""
        if label in self.renamed:
            return self.renamed[label]
        if isinstance(label, tuple):
            return next(filter(None, map(self.quantity, label)), None)
        return quantity_named(label)

    def is_transposed(self, frame: pd.DataFrame) -> bool:
        """Whether the rows are what were the columns."""
        if len(frame) > _MOST_QUANTITIES or not {P_VALUE, ESTIMATE} & set(map(self.quantity, frame.index)):
            return False
        # After ``reset_index`` the quantities are known by number, and columns may have numbers too.
        return not any(self.quantity(name) for name in frame.columns if not pd.api.types.is_integer(name))

    def relabelled(self, old: Iterable[Hashable], new: Iterable[Hashable]) -> "Margins":
        """For the same columns under other names."""
        names = dict(zip(new, old, strict=False))
        decimals = {name: self.decimals[was] for name, was in names.items() if was in self.decimals}
        return replace(self, decimals=decimals, renamed={name: self.quantity(was) for name, was in names.items()})

    def column_digits(self, frame: pd.DataFrame) -> list[int]:
        """The significant digits of each column. Estimates get more where an interval's ends would look equal."""
        quantities = list(map(self.quantity, frame.columns))
        more = max(self.digits, digits_of_estimates(frame, quantities))
        return [more if own in (ESTIMATE, END) else self.digits for own in quantities]


@dataclass(frozen=True, eq=False)
class Section:
    """A plain frame in its margins."""

    frame: pd.DataFrame
    margins: Margins

    @property
    def lines(self) -> tuple[str, ...]:
        return (*self.margins.heading, *self.margins.notes)

    def with_lines(self, heading: Lines, notes: Lines) -> "Section":
        """With the user's heading and notes, where these are given."""
        given: dict[str, Any] = {"heading": heading, "notes": notes}
        changes: dict[str, Any] = {name: _lines(lines) for name, lines in given.items() if lines is not None}
        return replace(self, margins=replace(self.margins, **changes))

    def p_value_floor(self, name: Hashable) -> float:
        """What a p-value of 0 in this column is known to be below."""
        return 10.0 ** -self.margins.decimals[name] if name in self.margins.decimals else _SMALLEST_P_VALUE

    def by_quantity(self, change: Callable[["Section"], pd.DataFrame]) -> pd.DataFrame:
        """The result of a change that takes each column for one quantity, which in a transposed table each row is."""
        if not self.margins.is_transposed(self.frame):
            return change(self)
        return change(replace(self, frame=self.frame.T.infer_objects())).T

    def as_text(self, options: Mapping[str, Any]) -> pd.DataFrame:
        """The frame with its floats written out, but for the columns that have one of the user's `formatters`."""
        shown = without_row_name(self.frame, self.margins).copy(deep=False)
        formatters = options.get("formatters") or {}
        if not isinstance(formatters, Mapping):
            return shown
        texts = self.by_quantity(lambda section: section._written(options))
        for position, (name, column) in enumerate(self.frame.items()):
            if name not in formatters and column.dtype.kind in "fO":
                shown.isetitem(position, texts.iloc[:, position].to_numpy(dtype=object))
        return shown

    def for_pandas(self, options: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any], list[bool]]:
        """A frame and options for one of pandas' writers, and whether each column that it writes holds figures.

        pandas gives the index's names a row of their own. As columns they share the one head.
        """
        shown, wanted = self.as_text(options), options.get("columns")
        figures = [holds_figures(column) for name, column in shown.items() if wanted is None or name in wanted]
        if not _LAYOUT_OPTIONS & options.keys() and list(shown.columns.names) == [None] and len(shown.columns):
            return with_row_labels(shown), {**options, "index": False}, [False] * shown.index.nlevels + figures
        return shown, dict(options), figures

    def _written(self, options: Mapping[str, Any]) -> pd.DataFrame:
        columns = zip(self.frame.items(), self.margins.column_digits(self.frame), strict=True)
        texts = [self._texts(name, column, digits, options) for (name, column), digits in columns]
        return pd.DataFrame(dict(enumerate(texts)), range(len(self.frame)), dtype=object)

    def _texts(self, name: Hashable, column: "pd.Series[Any]", digits: int, options: Mapping[str, Any]) -> list[Any]:
        cells = column.tolist()
        missing = column.isna().to_numpy()
        rows = [row for row, cell in enumerate(cells) if isinstance(cell, float) and not missing[row]]
        values = [cells[row] for row in rows]
        texts = self._number_texts(name, values, digits, is_column=column.dtype.kind == "f")
        if (own := options.get("float_format")) is not None:
            asked = (own % value if isinstance(own, str) else own(value) for value in values)
            is_p_value = self.margins.quantity(name) == P_VALUE
            texts = [old if is_p_value and _is_zero(new) else new for old, new in zip(texts, asked, strict=True)]
        for row, text in zip(rows, texts, strict=True):
            cells[row] = str(text).replace(".", options.get("decimal", "."))
        gap = options.get("na_rep", self.margins.gap)
        return [gap if is_missing else cell for cell, is_missing in zip(cells, missing, strict=True)]

    def _number_texts(self, name: Hashable, values: list[float], digits: int, *, is_column: bool) -> list[str]:
        """Only a column of one quantity shares a format."""
        decimals = self.margins.decimals.get(name)
        # The column may have been given other numbers since it was rounded.
        is_rounded = decimals is not None and np.array_equal(np.round(values, decimals), values)
        digits = _ALL_DIGITS if is_rounded else digits
        if self.margins.quantity(name) == P_VALUE:
            below = f"<{self.p_value_floor(name):g}"
            return [f"{p:.{digits if is_rounded else _P_VALUE_DIGITS}g}" if p else below for p in values]
        if is_rounded and is_column and any(math.isfinite(value) and value % 1 for value in values):
            spec = f".{max(self.margins.decimals[name], 0)}f"
            return [format(value + 0.0, spec) if math.isfinite(value) else format_number(value) for value in values]
        texts = format_column(values, digits) if is_column else [format_number(value, digits) for value in values]
        return [text.strip() for text in texts]


def _lines(given: str | Sequence[str]) -> tuple[str, ...]:
    if not isinstance(given, str) and not pd.api.types.is_list_like(given):
        raise GlmliteError(f"A heading or notes must be text or a list of lines, not {given!r}. For none, give ''.")
    return tuple(given.splitlines() if isinstance(given, str) else map(str, given))


def _is_zero(text: object) -> bool:
    return not re.search("[1-9]", str(text))


def holds_figures(column: "pd.Series[Any]") -> bool:
    """Whether a column is aligned on the right: most of what it has starts as a number does."""
    texts = [text for text in map(str, column) if text not in ("", "NA", "NaN", "Inf", "-Inf")]
    return 2 * sum(bool(_FIGURE.match(text)) for text in texts) >= len(texts)


def without_row_name(frame: pd.DataFrame, margins: Margins) -> pd.DataFrame:
    """The frame as it is shown, which as in R has no word above the terms."""
    for axis in (0, 1) if margins.rows else ():
        if frame.axes[axis].names == [margins.rows]:
            frame = frame.set_axis(frame.axes[axis].rename(None), axis=axis)
    return frame


def with_row_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """The index as leading columns of text. An outer label is written once for its rows."""
    index, labelled = frame.index, frame.reset_index(drop=True)
    is_repeat = np.arange(len(index)) > 0
    for level, name in enumerate(index.names):
        labels = np.array([_label_text(label) for label in index.get_level_values(level)], dtype=object)
        is_repeat &= (labels == np.roll(labels, 1)) & (level < index.nlevels - 1)
        labelled.insert(level, "" if name is None else name, np.where(is_repeat, "", labels), allow_duplicates=True)
    return labelled


def _label_text(label: object) -> str:
    return format_number(label) if isinstance(label, float) else str(label)
