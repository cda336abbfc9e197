"""Sheets in which text stays text. Left alone, Excel's writers make a formula of "=1+1" and a link of an address."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pandas as pd

from glmlite.report.spelling import Spelling

_WRITER_OPTIONS = ("engine", "storage_options", "engine_kwargs")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")

Write = Callable[["pd.ExcelWriter[Any]", Spelling], None]
"""Writes a table, with its labels in the given spelling."""


def write_sheet(target: Any, sheet_name: str, options: dict[str, Any], write: Write) -> None:
    """Write to a path, a buffer or an open writer. `options` are those of pandas' ``to_excel``."""
    with ExitStack() as stack:
        writer = target
        if not isinstance(target, pd.ExcelWriter):
            settings: dict[str, Any] = {key: options.get(key) for key in _WRITER_OPTIONS}
            writer = stack.enter_context(pd.ExcelWriter(target, **settings))
        if writer.engine == "openpyxl":
            stack.enter_context(_openpyxl_text(writer.book, sheet_name))
        elif writer.engine == "xlsxwriter":
            stack.enter_context(_xlsxwriter_text(writer.book, sheet_name))
        write(writer, _xml_spelling if writer.engine == "openpyxl" else str)


def _xml_spelling(text: str) -> str:
    """The file format's own spelling of control characters, which openpyxl refuses and xlsxwriter spells itself."""
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


@contextmanager
def _openpyxl_text(book: Any, sheet_name: str) -> Iterator[None]:
    """Turn new formulas and error codes back into text. Those that the workbook had are the user's."""
    others = {sheet for sheet in book if sheet.title != sheet_name}

    def computed() -> set[tuple[Any, Any]]:
        cells = (cell for sheet in book if sheet not in others for row in sheet for cell in row)
        return {(cell, cell.value) for cell in cells if cell.data_type in ("f", "e")}

    before = computed()
    yield
    for cell, _ in computed() - before:
        # The prefix keeps it text when someone edits the cell.
        cell.data_type, cell.quotePrefix = "s", True


@contextmanager
def _xlsxwriter_text(book: Any, sheet_name: str) -> Iterator[None]:
    """Write strings as strings, for this table only."""
    sheet = book.get_worksheet_by_name(sheet_name) or book.add_worksheet(sheet_name)
    before = dict(sheet.write_handlers)
    sheet.add_write_handler(str, _write_string)
    try:
        yield
    finally:
        sheet.write_handlers = before


def _write_string(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    if text.startswith("<r>") and text.endswith("</r>"):
        # xlsxwriter would take this for its own rich text, and copy it into the file as XML.
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:], *filter(None, style))
    return sheet.write_string(row, column, text, *style) if text else sheet.write_blank(row, column, None, *style)
