"""Tables that carry the user's labels, which stay text wherever they are shown or exported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import visible
from glmlite.report import html
from glmlite.report.export import Spelling, latex_text, spelled_frame, spelled_options, write_sheet
from glmlite.report.format import format_number, format_numbers, format_p_value

if TYPE_CHECKING:
    from glmlite.report.styler import NamedStyler

# As in R's analysis of deviance.
_DIGITS = 5
# A notebook's table scrolls, so it can show far more rows than a terminal, but a longer one slows the page.
_HTML_ROWS = 5000


class NamedFrame(pd.DataFrame):
    """An ordinary DataFrame, whose labels are never code: in a terminal, a notebook, LaTeX or Excel.

    The same holds for the frames that are derived from it. ``pd.DataFrame(table)`` is a plain one.
    """

    @property
    def _constructor(self) -> type["NamedFrame"]:
        return NamedFrame

    def _repr_html_(self) -> str | None:
        plain = spelled_frame(self, visible, pd.get_option("display.max_rows"))
        table: str | None = plain._repr_html_()  # type: ignore[operator]
        return table and html.block(table)

    def to_string(self, buf: Any = None, **options: Any) -> Any:
        """As pandas', with control characters spelled out."""
        plain = spelled_frame(self, visible, options.get("max_rows"))
        return plain.to_string(buf, **spelled_options(options, visible))

    def to_html(self, buf: Any = None, *, classes: Any = None, **options: Any) -> Any:
        """As pandas', with control characters spelled out and hidden from MathJax, unless ``escape=False``."""
        if not options.get("escape", True):
            return super().to_html(buf, classes=classes, **options)
        classes = [*(classes.split() if isinstance(classes, str) else classes or ()), html.NOT_MATHEMATICS]
        return spelled_frame(self, visible).to_html(buf, classes=classes, **spelled_options(options, visible))

    def to_latex(self, buf: Any = None, *, escape: bool | None = None, **options: Any) -> Any:
        """As pandas', with the labels escaped unless ``escape=False``."""
        spelling: Spelling = latex_text if escape or escape is None else str
        return spelled_frame(self, spelling).to_latex(buf, escape=False, **spelled_options(options, spelling))

    def to_excel(self, excel_writer: Any, sheet_name: str = "Sheet1", **options: Any) -> None:  # type: ignore[misc]
        """As pandas', except that no text becomes a formula or a link."""

        def write(writer: Any, spelling: Spelling) -> None:
            spelled_frame(self, spelling).to_excel(writer, sheet_name=sheet_name, **spelled_options(options, spelling))

        write_sheet(excel_writer, sheet_name, options, write)

    @property
    def style(self) -> "NamedStyler":
        """As pandas', with the labels escaped unless they are given a format."""
        from glmlite.report.styler import NamedStyler

        return NamedStyler(self)


class TitledFrame(NamedFrame):
    """A table at full precision, apart from its display. What is derived from it shows as pandas would show it."""

    _metadata = ["heading", "gap"]  # noqa: RUF012 - pandas' own hook
    heading: tuple[str, ...] = ()
    gap = "NaN"

    @classmethod
    def of(cls, frame: pd.DataFrame, heading: Sequence[str], *, gap: str = "NaN") -> "TitledFrame":
        """`heading` is a title and then any remarks. `gap` is shown for NaN."""
        titled: Any = cls(frame)
        titled.heading = tuple(heading)
        titled.gap = gap
        return titled  # type: ignore[no-any-return]

    def _shown(self, most: int | None) -> pd.DataFrame:
        """The cells as text. Of more than `most` rows, only enough from each end for pandas to show the gap."""
        rows = self.take(np.r_[:most, -most:0]) if most and len(self) > 2 * most else self
        columns = {position: self._texts(str(name), column) for position, (name, column) in enumerate(rows.items())}
        return NamedFrame(columns, rows.index).set_axis(self.columns, axis=1)

    def _texts(self, name: str, column: "pd.Series[Any]") -> Any:
        if column.dtype != float:
            return column.to_numpy()
        values = column.to_numpy()
        known = ~np.isnan(values)
        texts = np.full(len(values), self.gap, dtype=object)
        is_p_value = name == "p_value" or name.startswith("Pr(")
        texts[known] = [format_p_value(p) for p in values[known]] if is_p_value else _number_texts(values[known])
        return texts

    def _omission(self, most: int | None) -> list[str]:
        return [f"[{len(self):,} rows, of which the middle ones are not shown]"] if most and len(self) > most else []

    def __repr__(self) -> str:
        most = pd.get_option("display.max_rows")
        table = self._shown(most).to_string(max_rows=most)
        return "\n".join([*map(visible, self.heading), table, *self._omission(most)])

    def _repr_html_(self) -> str:
        return html.block(
            *map(html.heading, self.heading[:1]),
            *map(html.remark, self.heading[1:]),
            html.scrolling(self._shown(_HTML_ROWS).to_html(max_rows=_HTML_ROWS, border=0)),
            *map(html.remark, self._omission(_HTML_ROWS)),
        )


def _number_texts(values: Floats) -> list[str]:
    """A common format, unless one extreme value would turn the whole column scientific."""
    texts = format_numbers(values, _DIGITS)
    return [format_number(value, _DIGITS) for value in values] if any("e" in text for text in texts) else texts
