"""The one kind of table that carries the user's labels. They stay text wherever it is shown or exported."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from glmlite.errors import visible
from glmlite.report import markup
from glmlite.report.excel import write_sheet
from glmlite.report.latex import latex_text
from glmlite.report.spelling import Spelling, spelled_frame, spelled_options

if TYPE_CHECKING:
    from glmlite.report.styler import NamedStyler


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
        return table and markup.block(table)

    def to_string(self, buf: Any = None, **options: Any) -> Any:
        """As pandas', with control characters spelled out."""
        plain = spelled_frame(self, visible, options.get("max_rows"))
        return plain.to_string(buf, **spelled_options(options, visible))

    def to_html(self, buf: Any = None, *, classes: Any = None, **options: Any) -> Any:
        """As pandas', with control characters spelled out and hidden from MathJax, unless ``escape=False``."""
        if not options.get("escape", True):
            return super().to_html(buf, classes=classes, **options)
        classes = [*(classes.split() if isinstance(classes, str) else classes or ()), markup.NOT_MATHEMATICS]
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
