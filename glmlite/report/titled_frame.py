"""Tables that show with a heading and with readable numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import visible
from glmlite.report import markup
from glmlite.report.named_frame import NamedFrame
from glmlite.report.number_format import format_number, format_numbers, format_p_value

_DIGITS = 5
_HTML_ROWS = 5000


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
        return markup.block(
            *map(markup.heading, self.heading[:1]),
            *map(markup.remark, self.heading[1:]),
            markup.scrolling(self._shown(_HTML_ROWS).to_html(max_rows=_HTML_ROWS, border=0)),
            *map(markup.remark, self._omission(_HTML_ROWS)),
        )


def _number_texts(values: Floats) -> list[str]:
    """A common format, unless one extreme value would turn the whole column scientific."""
    texts = format_numbers(values, _DIGITS)
    return [format_number(value, _DIGITS) for value in values] if any("e" in text for text in texts) else texts
