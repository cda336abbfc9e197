"""Tables as spreadsheets, in which numbers stay numbers and text never becomes a formula or a link."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from glmlite.errors import GlmliteError
from glmlite.report.quantities import P_VALUE
from glmlite.report.sections import Section, with_row_labels
from glmlite.report.spelling import Spelling, spelled_frame, spelled_options

_WRITER_OPTIONS = ("engine", "storage_options", "engine_kwargs")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_REPORT = "Report"
# In characters. The first holds any number in Excel's general format.
_NARROWEST, _WIDEST = 12, 60
# Excel's limit for a comment.
_LONGEST_COMMENT = 32_767
_COMMENT_SIZE = {"width": 480, "height": 160}
_ENGINES = ("openpyxl", "xlsxwriter")


@dataclass(frozen=True)
class _Zero:
    """A cell that holds 0, and shows some text."""

    shown: str


def write_table(section: Section, target: Any, sheet_name: str, options: dict[str, Any]) -> None:
    """Write the table where pandas would, so that it reads back as it was, and its heading and notes apart.

    A new file opens at a second sheet that has them around the table. In the user's own writer they are a comment.
    """
    with workbook(target, options) as writer:
        with as_text(writer, sheet_name) as spelling:
            _write_frame(writer, sheet_name, section, spelling, options, _Zero if writer.engine in _ENGINES else str)
        if not section.lines or writer.engine not in _ENGINES:
            return
        if writer is target:
            _comment(writer, sheet_name, section.lines, options)
            return
        report = _REPORT if sheet_name.casefold() != _REPORT.casefold() else f"{_REPORT} 2"
        write_report([section], writer, report, options)
        _open_at(writer, report)


def write_report(sections: Sequence[Section], target: Any, sheet_name: str, options: dict[str, Any]) -> None:
    """Write tables down one sheet, each between its heading and its notes."""
    with workbook(target, options) as writer, as_text(writer, sheet_name) as spelling:
        if writer.engine not in _ENGINES:
            raise GlmliteError("A sheet with a heading and notes needs an .xlsx file, and openpyxl or xlsxwriter.")
        if len(sections) > 1 and _is_appending(writer) and writer.if_sheet_exists != "overlay":
            raise GlmliteError("To add a summary of several tables to a workbook, use if_sheet_exists='overlay'.")
        row, column = options.get("startrow", 0), options.get("startcol", 0)
        for section in sections:
            heading, notes = section.margins.heading, section.margins.notes
            start = row + len(heading)
            frozen = options.get("freeze_panes")
            placed = {**options, "startrow": start, "freeze_panes": frozen and (frozen[0] + len(heading), frozen[1])}
            _write_frame(writer, sheet_name, section, spelling, placed, str)
            end = start + _height(section.frame, options)
            for at, line in (*enumerate(heading, row), *enumerate(notes, end)):
                _write_line(writer, sheet_name, at, column, spelling(line), is_bold=at == row)
            row = end + len(notes) + 1
        _widen(writer, sheet_name, sections, options)


def _write_frame(
    writer: Any, sheet: str, section: Section, spelling: Spelling, options: dict[str, Any], bound: Callable[[str], Any]
) -> None:
    options = {name: value for name, value in options.items() if name not in _WRITER_OPTIONS}
    frame = section.by_quantity(partial(_with_small_p_values, options.pop("float_format", None), bound))
    # xlsxwriter cannot style a cell once it is written, so the cells are styled on their way to the engine.
    write_cells = writer._write_cells
    writer._write_cells = lambda cells, *arguments, **others: write_cells(_styled(cells), *arguments, **others)
    try:
        spelled_frame(frame, spelling).to_excel(writer, sheet_name=sheet, **spelled_options(options, spelling))
    finally:
        del writer._write_cells


def _styled(cells: Iterable[Any]) -> Iterator[Any]:
    """A group's label goes beside its first row."""
    for cell in cells:
        if isinstance(cell.val, _Zero):
            cell.val, cell.style = 0, {"number_format": {"format_code": f'[=0]"{cell.val.shown}";General'}}
        elif cell.mergestart is not None:
            cell.style = {"alignment": {"vertical": "top"}, **(cell.style or {})}
        yield cell


def _with_small_p_values(form: str | None, bound: Callable[[str], Any], section: Section) -> pd.DataFrame:
    """The numbers in the user's format, which spares small p-values. One already rounded to 0 becomes a `bound`."""
    frame = section.frame.copy(deep=False)
    for position, (name, column) in enumerate(section.frame.items()):
        is_p_value, cells = section.margins.quantity(name) == P_VALUE, column
        if form and column.dtype.kind in "fO":
            cells = cells.map(partial(_rounded, form, is_p_value))
        if is_p_value and name in section.margins.decimals:
            cells = cells.astype(object).mask(column == 0, bound(f"<{section.p_value_floor(name):g}"))
        if cells is not column:
            frame.isetitem(position, cells.to_numpy())
    return frame


def _rounded(form: str, keep_small: bool, cell: Any) -> Any:
    if not isinstance(cell, float):
        return cell
    return float(form % cell) or (cell if keep_small else 0.0)


def _height(frame: pd.DataFrame, options: dict[str, Any]) -> int:
    """The rows that pandas fills. Below several levels of columns it adds one, for the index's names."""
    levels = frame.columns.nlevels
    return len(frame) + (levels + 1 if levels > 1 else options.get("header") is not False)


def _write_line(writer: Any, sheet_name: str, row: int, column: int, text: str, *, is_bold: bool) -> None:
    # A writer that replaces a sheet does so each time that pandas writes, so this goes to the cells themselves.
    sheet = _sheet(writer, sheet_name)
    if writer.engine == "xlsxwriter":
        sheet.write(row, column, text, writer.book.add_format({"bold": is_bold}))
    else:
        from openpyxl.styles import Font  # type: ignore[import-untyped]

        sheet.cell(row + 1, column + 1, text).font = Font(bold=is_bold, name="Calibri", size=11)


def _widen(writer: Any, sheet_name: str, sections: Sequence[Section], options: dict[str, Any]) -> None:
    """Make room for the labels and the cells of text."""
    widths: dict[int, int] = {}
    for section in sections:
        shown = section.as_text({})
        columns = with_row_labels(shown) if options.get("index", True) else shown
        for at, (name, column) in enumerate(columns.items(), options.get("startcol", 0)):
            longest = max(len(str(cell)) for cell in (name, *column))
            widths[at] = max(widths.get(at, _NARROWEST), min(longest + 2, _WIDEST))
    sheet = _sheet(writer, sheet_name)
    for at, width in widths.items():
        if writer.engine == "xlsxwriter":
            sheet.set_column(at, at, width)
        else:
            sheet.column_dimensions[sheet.cell(1, at + 1).column_letter].width = width


def _comment(writer: Any, sheet_name: str, lines: Sequence[str], options: dict[str, Any]) -> None:
    text = _xml_spelling("\n".join(lines))[:_LONGEST_COMMENT]
    row, column, sheet = options.get("startrow", 0), options.get("startcol", 0), _sheet(writer, sheet_name)
    if writer.engine == "xlsxwriter":
        sheet.write_comment(row, column, text, _COMMENT_SIZE)
    else:
        from openpyxl.comments import Comment  # type: ignore[import-untyped]

        sheet.cell(row + 1, column + 1).comment = Comment(text, "glmlite", **_COMMENT_SIZE)


def _open_at(writer: Any, sheet_name: str) -> None:
    sheet = writer.sheets[sheet_name]
    if writer.engine == "xlsxwriter":
        sheet.activate()
    else:
        # Sheets that are selected together are edited together.
        writer.book.active.sheet_view.tabSelected = False
        writer.book.active, sheet.sheet_view.tabSelected = sheet, True


def _sheet(writer: Any, sheet_name: str) -> Any:
    """The sheet that pandas has just written. Told to make a new one where the name is taken, it adds that last."""
    if getattr(writer, "if_sheet_exists", None) == "new":
        return writer.book.worksheets[-1]
    return writer.sheets[sheet_name]


def _is_appending(writer: Any) -> bool:
    """Then pandas refuses, replaces or renames a sheet each time that it writes a table to one that is there."""
    return "r+" in writer._mode


@contextmanager
def workbook(target: Any, options: dict[str, Any]) -> Iterator[Any]:
    """A writer for a path or a buffer, or the user's own. `options` are those of pandas' ``to_excel``."""
    if isinstance(target, pd.ExcelWriter):
        yield target
        return
    settings: dict[str, Any] = {key: options.get(key) for key in _WRITER_OPTIONS}
    with pd.ExcelWriter(target, **settings) as writer:
        yield writer


@contextmanager
def as_text(writer: Any, sheet_name: str) -> Iterator[Spelling]:
    """Keep the strings that are written to a sheet from becoming anything else, and give their spelling."""
    if writer.engine == "openpyxl":
        with _openpyxl_text(writer.book, sheet_name):
            yield _xml_spelling
    elif writer.engine == "xlsxwriter":
        with _xlsxwriter_text(writer.book, sheet_name):
            yield str
    else:
        yield str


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
