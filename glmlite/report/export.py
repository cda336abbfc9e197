"""A table with its labels escaped for another medium, such as LaTeX or a spreadsheet."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd

from glmlite.errors import visible

Spelling = Callable[[str], str]
"""Escapes a label for one medium."""
Write = Callable[["pd.ExcelWriter[Any]", Spelling], None]
"""Writes a table, with its labels in the given spelling."""

# numpy's kinds of booleans, numbers and times.
_NOT_TEXT = "biufcmM"

_WRITER_OPTIONS = ("engine", "storage_options", "engine_kwargs")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")

_LATEX_ESCAPES = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # The default font has other glyphs in the places of these three.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def spelled(label: Any, spelling: Spelling) -> Any:
    """A label as it is, unless the spelling changes its text."""
    if isinstance(label, str | pd.Interval) and (new := spelling(str(label))) != str(label):
        return new
    return label


def spelled_frame(frame: pd.DataFrame, spelling: Spelling, shown: int | None = None) -> pd.DataFrame:
    """A plain frame, with the same numbers. Only the first and last `shown` rows need be spelled."""
    plain = pd.DataFrame(frame).copy(deep=False)
    for position, dtype in enumerate(plain.dtypes):
        if dtype.kind not in _NOT_TEXT:
            plain.isetitem(position, _spelled_values(plain.iloc[:, position], spelling, shown))
    plain.index = _spelled_index(plain.index, spelling, shown)
    plain.columns = _spelled_index(plain.columns, spelling, None)
    return plain


def spelled_options(options: dict[str, Any], spelling: Spelling) -> dict[str, Any]:
    """The options of one of pandas' writers, with the columns that they name spelled as in `spelled_frame`."""

    def column(name: Any) -> Any:
        return tuple(map(column, name)) if isinstance(name, tuple) else spelled(name, spelling)

    changed = dict(options)
    if options.get("columns") is not None:
        changed["columns"] = [column(name) for name in options["columns"]]
    for option in "formatters", "col_space":
        if isinstance(by_column := options.get(option), Mapping):
            changed[option] = {column(name): value for name, value in by_column.items()}
    return changed


def _spelled_values(values: Any, spelling: Spelling, shown: int | None) -> Any:
    """A Series or an Index, which keeps its type unless some label changes."""
    if values.dtype.kind in _NOT_TEXT:
        return values
    ends = values.take(np.r_[:shown, -shown:0]) if shown and len(values) > 2 * shown else values
    if all(spelled(label, spelling) is label for label in ends):
        return values
    return values.astype(object).map(lambda label: spelled(label, spelling))


def _spelled_index(index: "pd.Index[Any]", spelling: Spelling, shown: int | None) -> "pd.Index[Any]":
    levels = [_spelled_values(index.get_level_values(level), spelling, shown) for level in range(index.nlevels)]
    new: pd.Index[Any] = pd.MultiIndex.from_arrays(levels) if isinstance(index, pd.MultiIndex) else levels[0]
    return new.set_names([spelled(name, spelling) for name in index.names])


def latex_text(text: str) -> str:
    """What LaTeX typesets as `text` in a table's cell."""
    escaped = visible(text).translate(_LATEX_ESCAPES)
    # The command that ends the row before would take a level such as [0,5) for its option.
    return f"{{}}{escaped}" if escaped.lstrip().startswith(("[", "*")) else escaped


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
