"""Tables that carry the user's labels, which stay text wherever they are shown or exported."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from glmlite.errors import visible
from glmlite.report import html
from glmlite.report.exports import Exported
from glmlite.report.format import format_column, format_p_value
from glmlite.report.quantities import P_VALUE
from glmlite.report.sections import Lines, Margins, Section, without_row_name
from glmlite.report.spelling import spelled_frame, spelled_options

if TYPE_CHECKING:
    from glmlite.report.styler import NamedStyler

# As in R's analysis of deviance.
_DIGITS = 5
# A notebook's table scrolls, so it can show far more rows than a terminal, but a longer one slows the page.
_HTML_ROWS = 5000
# The methods that, as arithmetic does, put other numbers in the cells.
_COMPUTING = {"apply", "map", "transform", "__neg__", "cumsum", "cumprod", "diff", "rank"}


class _Margined(Exported):
    """What a frame and a Series share: margins, which pandas hands on, and exports that read back as pandas' do."""

    _metadata = ["_margins"]  # noqa: RUF012 - pandas' own hook
    _margins = Margins()

    def to_excel(
        self,
        excel_writer: Any,
        sheet_name: str = "Sheet1",
        *,
        heading: Lines = None,
        notes: Lines = None,
        titled: bool = False,
        **options: Any,
    ) -> None:
        """As pandas', except that no text becomes a formula or a link.

        The heading and notes go on a second sheet, or in a comment if you pass your own ``ExcelWriter``. With
        ``titled=True`` they go above and below the table itself.
        """
        from glmlite.report.excel import write_table

        if titled:
            super().to_excel(excel_writer, sheet_name, heading=heading, notes=notes, **options)
        else:
            (section,) = self._sections_with(heading, notes)
            write_table(section, excel_writer, sheet_name, options)

    # A heading says what the numbers are, which is no longer true of their exponentials or their multiples.

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> Any:
        return _untitled(super().__array_ufunc__(*arguments, **options))  # type: ignore[misc]

    def _construct_result(self, *arguments: Any, **options: Any) -> Any:
        return _untitled(super()._construct_result(*arguments, **options))  # type: ignore[misc]

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Any:
        result = super().__finalize__(other, method, **options)  # type: ignore[misc]
        # A function that gives text has only written the same numbers out.
        if method in _COMPUTING and any(dtype.kind in "iuf" for dtype in pd.DataFrame(result).dtypes):
            return _untitled(result)
        return result


def _untitled(result: Any) -> Any:
    if isinstance(result, _Margined):
        result._margins = replace(result._margins, heading=(), notes=())
    return result


class NamedFrame(_Margined, pd.DataFrame):  # type: ignore[misc]
    """An ordinary DataFrame, whose labels are never code: in a terminal, a notebook or an export.

    The same holds for the frames that are derived from it. ``pd.DataFrame(table)`` is a plain one.
    """

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        heading: Sequence[str] = (),
        *,
        gap: str = "NaN",
        notes: Sequence[str] = (),
        rows: str | None = None,
    ) -> Self:
        """`heading` is a title and then any remarks, and `notes` go below. `gap` is shown for NaN.

        `rows` names the index, such as "term", for ``reset_index``. It is not shown.
        """
        table: Any = cls(frame if rows is None else frame.rename_axis(rows))
        table._margins = Margins(tuple(heading), tuple(notes), gap, _DIGITS, rows)
        return table  # type: ignore[no-any-return]

    @property
    def _constructor(self) -> type["NamedFrame"]:
        return NamedFrame

    def _sections(self) -> list[Section]:
        return [Section(pd.DataFrame(self), self._margins)]

    # P-values are still p-values under the user's own names.

    def _set_axis(self, axis: int, labels: Any) -> None:
        before, margins = self.axes, self._margins
        quantities = 0 if margins.is_transposed(self) else 1
        super()._set_axis(axis, labels)  # type: ignore[misc]
        if not self.axes[quantities].is_(before[quantities]):
            self._margins = margins.relabelled(before[quantities], self.axes[quantities])

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Any:
        own, result = self._margins, super().__finalize__(other, method, **options)
        if method == "rename":
            # The copy has been through `_set_axis`, so its margins are the newer.
            result._margins = own
        return result

    def round(self, decimals: Any = 0, *arguments: Any, **options: Any) -> Self:
        """As pandas'. In an export, a p-value that this rounds to 0 shows as a bound, such as ``<0.001``."""
        rounded = super().round(decimals, *arguments, **options)
        asked = dict(decimals) if isinstance(decimals, Mapping | pd.Series) else dict.fromkeys(self.columns, decimals)
        if asked and self._margins.is_transposed(self):
            asked = dict.fromkeys(self.index, min(asked.values()))
        before = self._margins.decimals
        fewest = {name: min(int(count), before.get(name, int(count))) for name, count in asked.items()}
        rounded._margins = replace(self._margins, decimals={**before, **fewest})
        return rounded

    def _repr_html_(self) -> str | None:
        plain = spelled_frame(without_row_name(self, self._margins), visible, pd.get_option("display.max_rows"))
        table: str | None = plain._repr_html_()  # type: ignore[operator]
        return table and html.block(table)

    def to_string(self, buf: Any = None, **options: Any) -> Any:
        """As pandas', with control characters spelled out."""
        plain = spelled_frame(without_row_name(self, self._margins), visible, options.get("max_rows"))
        return plain.to_string(buf, **spelled_options(options, visible))

    @property
    def style(self) -> "NamedStyler":
        """As pandas', with the labels escaped unless they are given a format."""
        from glmlite.report.styler import NamedStyler

        return NamedStyler(self)


class TitledFrame(NamedFrame):
    """A table at full precision, apart from its display. What is derived from it shows as pandas would show it."""

    @property
    def heading(self) -> tuple[str, ...]:
        """The title, and then any remarks."""
        return self._margins.heading

    @property
    def notes(self) -> tuple[str, ...]:
        """The lines below the table."""
        return self._margins.notes

    @property
    def gap(self) -> str:
        """What is shown for NaN."""
        return self._margins.gap

    def _shown(self, most: int | None) -> pd.DataFrame:
        """The cells as text. Of more than `most` rows, only enough from each end for pandas to show the gap."""
        rows = self.take(np.r_[:most, -most:0]) if most and len(self) > 2 * most else self
        digits = self._margins.column_digits(rows)
        columns = {at: self._texts(name, column, digits[at]) for at, (name, column) in enumerate(rows.items())}
        return without_row_name(NamedFrame(columns, rows.index).set_axis(self.columns, axis=1), self._margins)

    def _texts(self, name: Hashable, column: "pd.Series[Any]", digits: int) -> Any:
        if column.dtype != float:
            return column.to_numpy()
        values = column.to_numpy()
        known = ~np.isnan(values)
        texts = np.full(len(values), self.gap, dtype=object)
        numbers = values[known].tolist()
        is_p_value = self._margins.quantity(name) == P_VALUE
        texts[known] = list(map(format_p_value, numbers)) if is_p_value else format_column(numbers, digits)
        return texts

    def _omission(self, most: int | None) -> list[str]:
        return [f"[{len(self):,} rows, of which the middle ones are not shown]"] if most and len(self) > most else []

    def __repr__(self) -> str:
        most = pd.get_option("display.max_rows")
        table = self._shown(most).to_string(max_rows=most)
        return "\n".join([*map(visible, self.heading), table, *self._omission(most), *map(visible, self.notes)])

    def _repr_html_(self) -> str:
        return html.block(
            *map(html.heading, self.heading[:1]),
            *map(html.remark, self.heading[1:]),
            html.scrolling(spelled_frame(self._shown(_HTML_ROWS), visible).to_html(max_rows=_HTML_ROWS, border=0)),
            *map(html.remark, [*self._omission(_HTML_ROWS), *self.notes]),
        )


class NamedSeries(_Margined, pd.Series):  # type: ignore[misc]
    """An ordinary Series of unlike figures, which exports as a table does."""

    _metadata = [*pd.Series._metadata, "_margins"]  # type: ignore[attr-defined]  # noqa: RUF012

    @classmethod
    def of(cls, figures: "pd.Series[Any]", heading: Sequence[str] = (), *, notes: Sequence[str] = ()) -> Self:
        """The heading and the notes are for the exports. It shows as any Series."""
        series = cls(figures)
        series._margins = Margins(tuple(heading), tuple(notes))
        return series

    @property
    def _constructor(self) -> type["NamedSeries"]:
        return NamedSeries

    @property
    def _constructor_expanddim(self) -> type[NamedFrame]:
        return NamedFrame

    def reset_index(self, level: Any = None, **options: Any) -> Any:
        """As pandas', with the columns ``measure`` and ``value`` where it would have ``index`` and ``0``."""
        if options.get("drop") or options.get("inplace"):
            return super().reset_index(level, **options)
        named = self.rename_axis("measure") if self.index.names == [None] else self
        if self.name is None:
            options.setdefault("name", "value")
        return pd.Series.reset_index(named, level, **options)

    def _sections(self) -> list[Section]:
        # As objects, each number gets a format of its own.
        column = pd.Series(self, dtype=object)
        return [Section(column.to_frame("value" if self.name is None else self.name), self._margins)]
