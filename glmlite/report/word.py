"""Tables as HTML for Word, which reads no style sheet well: each element has its own plain style."""

import re
from itertools import count
from typing import Any

from glmlite.errors import visible
from glmlite.report.html import NOT_MATHEMATICS, html_text
from glmlite.report.sections import Section
from glmlite.report.spelling import spelled_frame, spelled_options

# Without it, Word reads a file in the computer's own encoding.
_CHARSET = '<meta charset="{}">'
# LibreOffice takes the padding only from the attribute.
_TABLE = 'style="border-collapse:collapse" cellpadding="5"'
_RULE = "1pt solid"
_CELL = "padding:2pt 6pt;white-space:nowrap"
_CELL_TAG = re.compile(r'<(t[dh])\b([^>]*?)(?: style="([^"]*)")?>')
_ROW = re.compile(r"<tr\b.*?</tr>", re.DOTALL)


def html_of(section: Section, options: dict[str, Any]) -> str:
    """The table between its heading and its notes. `options` are those of pandas' ``to_html``."""
    shown, options, figures = section.for_pandas(options)
    if options.get("escape", True):
        classes = options.get("classes") or ()
        options["classes"] = [*(classes.split() if isinstance(classes, str) else classes), NOT_MATHEMATICS]
        shown, options = spelled_frame(shown, visible), spelled_options(options, visible)
    table = _styled(shown.to_html(**{"border": 0, **options}), figures, is_justified="justify" in options)
    heading, notes = section.margins.heading, section.margins.notes
    above = [_paragraph(line, "" if row else "font-weight:bold;margin-top:12pt") for row, line in enumerate(heading)]
    return "\n".join([*above, table, *(_paragraph(line, "font-size:90%") for line in notes)])


def _paragraph(text: str, style: str) -> str:
    # Some readers take bold only from a tag.
    inner = f"<b>{html_text(text)}</b>" if "bold" in style else html_text(text)
    return f'<p class="{NOT_MATHEMATICS}" style="margin:3pt 0;{style}">{inner}</p>'


def _styled(table: str, figures: list[bool], *, is_justified: bool) -> str:
    """Rules above and below the head and below the last row, as journals have them, and figures on the right."""
    last, body = len(_ROW.findall(table)) - 1, len(_ROW.findall(table.partition("<tbody>")[0]))
    numbers = count()

    def styled_row(found: re.Match[str]) -> str:
        row = next(numbers)
        rules = f";border-top:{_RULE}" * (row == 0) + f";border-bottom:{_RULE}" * (row in (body - 1, last))
        cells = len(_CELL_TAG.findall(found[0]))
        # A row's last cells are the columns. Any before them are the index.
        sides = iter([*[False] * cells, *figures][-cells:])

        def styled_cell(tag: re.Match[str]) -> str:
            side = "" if is_justified and row < body else f";text-align:{'right' if next(sides) else 'left'}"
            return f'<{tag[1]}{tag[2]} style="{tag[3] or ""}{_CELL}{side}{rules}">'

        return _CELL_TAG.sub(styled_cell, found[0])

    return _ROW.sub(styled_row, table).replace("<table", f"<table {_TABLE}", 1)


def fragment(body: str) -> str:
    """HTML to put in a page. It names its encoding if that matters, in case it is saved as it is."""
    return body if body.isascii() else f"{_CHARSET.format('utf-8')}\n{body}"


def page(body: str, title: str, encoding: str) -> str:
    """A whole document."""
    head = f"<head>\n{_CHARSET.format(encoding)}\n<title>{html_text(title)}</title>\n</head>"
    return f"<!DOCTYPE html>\n<html>\n{head}\n<body>\n{body}\n</body>\n</html>\n"
