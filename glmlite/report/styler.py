"""The ``.style`` of a table with the user's labels. Like pandas' own, it needs Jinja."""

import copy
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from pandas.io.formats.style import Styler

from glmlite.report import html
from glmlite.report.excel import as_text, workbook
from glmlite.report.latex import latex_text
from glmlite.report.spelling import Spelling, spelled, spelled_frame

# Where a Styler keeps its formats: for the cells, for each axis, and from pandas 3 for each axis' names.
_LABEL_FORMATS = ("_display_funcs", "_display_funcs_index", "_display_funcs_columns")
_NAME_FORMATS = {"index": "_display_funcs_index_names", "columns": "_display_funcs_column_names"}

Format = Callable[[Any], Any]


class NamedStyler(Styler):
    """Escapes labels for whichever medium it is written to. What a format makes of a label is left as it is."""

    def to_html(self, *arguments: Any, **options: Any) -> Any:
        """As pandas'."""
        return Styler.to_html(_escaping(self, html.html_text), *arguments, **options)

    def _repr_html_(self) -> str | None:
        table: str | None = super()._repr_html_()  # type: ignore[misc]
        return table and html.block(table)

    def to_latex(self, *arguments: Any, **options: Any) -> Any:
        """As pandas'."""
        return Styler.to_latex(_escaping(self, latex_text), *arguments, **options)

    def to_excel(self, excel_writer: Any, sheet_name: str = "Sheet1", **options: Any) -> None:  # type: ignore[override]
        """As pandas', except that no text becomes a formula or a link."""
        with workbook(excel_writer, options) as writer, as_text(writer, sheet_name) as spelling:
            styler: Any = copy.deepcopy(self)
            styler.data = spelled_frame(styler.data, spelling)
            Styler.to_excel(styler, writer, sheet_name=sheet_name, **options)


def _escaping(original: Styler, spelling: Spelling) -> Any:
    styler: Any = copy.deepcopy(original)
    for attribute in _LABEL_FORMATS:
        setattr(styler, attribute, _escaping_formats(getattr(styler, attribute), spelling))
    for axis, attribute in _NAME_FORMATS.items():
        formatted = getattr(styler, attribute, {})
        names = enumerate(getattr(styler.data, axis).names)
        shown = [name if level in formatted else spelled(name, spelling) for level, name in names]
        styler.data = styler.data.rename_axis(shown, axis=axis)
    styler.index, styler.columns = styler.data.axes
    styler.concatenated = [_escaping(other, spelling) for other in styler.concatenated]
    return styler


def _escaping_formats(formats: Any, spelling: Spelling) -> defaultdict[Any, Format]:
    def escaping(own: Format) -> Format:
        return partial(_shown, own, spelling)

    default = escaping(formats.default_factory())
    return defaultdict(lambda: default, {place: escaping(own) for place, own in formats.items()})


def _shown(own: Format, spelling: Spelling, value: Any) -> Any:
    shown = own(value)
    return spelling(str(value)) if str(shown) == str(value) else shown
