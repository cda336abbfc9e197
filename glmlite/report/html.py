"""Pieces of HTML. Each function escapes the text that it is given, but `block` and `scrolling` take HTML.

Styles are inline, so that none reaches the rest of a notebook, and colours are the page's own.
"""

from collections.abc import Iterable, Sequence
from html import escape

from glmlite.errors import visible

# Text of more characters would take over half a dozen lines.
_LONG_TEXT = 600
_RULE = "1px solid rgba(128,128,128,.5)"
_TABLE = "border-collapse:collapse;table-layout:auto;width:auto;margin:0;color:inherit;font-size:inherit"
_CELL = "padding:.15em .6em;white-space:pre"
_LEFT = f"{_CELL};text-align:left"
_RIGHT = f"{_CELL};text-align:right"
# The head hides the rows that scroll under it: with the theme's background where that has a name, else by a blur.
_STICKY = (
    "position:sticky;top:0;background:var(--jp-layout-color0,var(--vscode-editor-background));"
    "-webkit-backdrop-filter:blur(24px);backdrop-filter:blur(24px)"
)
# Without these, MathJax 2 and 3 would typeset a level such as "$5 to $10".
NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


def html_text(text: str) -> str:
    """What a browser shows as `text`."""
    return escape(visible(text))


def block(*pieces: str) -> str:
    """One element that holds pieces of HTML."""
    return f'<div class="{NOT_MATHEMATICS}" style="color:inherit;text-align:left">{"".join(pieces)}</div>'


def heading(text: str) -> str:
    """A bold line."""
    return f'<div style="font-weight:bold;margin:.6em 0 .3em">{html_text(text)}</div>' if text else ""


def remark(text: str) -> str:
    """A plain line."""
    return f'<div style="white-space:pre-wrap">{html_text(text)}</div>'


def paragraph(text: str) -> str:
    """A plain line, set apart."""
    return f'<div style="margin:.6em 0;white-space:pre-wrap">{html_text(text)}</div>'


def notice(text: str) -> str:
    """A paragraph marked by a bar at its side."""
    style = "border-left:3px solid;padding-left:.6em;margin:.5em 0;max-width:60em;white-space:pre-wrap"
    return f'<div role="note" style="{style}">{html_text(text)}</div>'


def preformatted(lines: Sequence[str]) -> str:
    """Lines that keep their alignment."""
    style = "margin:.6em 0;padding:0;color:inherit;background:none;white-space:pre;overflow-x:auto"
    text = "\n".join(map(html_text, lines))
    return f'<pre style="{style}">{text}</pre>' if lines else ""


def labelled_values(pairs: Sequence[tuple[str, str]]) -> str:
    """A table with a label and a value in each row."""
    rows = "".join(
        f'<tr><th scope="row" style="{_LEFT};vertical-align:top">{html_text(label)}</th>'
        f'<td style="{_LEFT};white-space:pre-wrap">{_limited(value)}</td></tr>'
        for label, value in pairs
    )
    return f'<table style="{_TABLE}">{rows}</table>' if pairs else ""


def number_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, labels: int = 1) -> str:
    """A table in which each row is so many `labels`, some numbers and a mark."""
    styles = (f"{_LEFT if at < labels else _RIGHT};border-bottom:{_RULE}" for at in range(len(headings)))
    pairs = zip(styles, headings, strict=True)
    head = "".join(f'<th scope="col" style="{style}">{html_text(text)}</th>' for style, text in pairs)
    body = "".join(_row(row[:labels], row[labels:-1], row[-1]) for row in rows)
    return (
        f'<table style="{_TABLE};font-variant-numeric:tabular-nums">'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def scrolling(table: str) -> str:
    """Put a table's HTML in a box of limited size, in which its head stays in view."""
    table = table.replace("<thead>", f'<thead style="{_STICKY}">', 1)
    return f'<div tabindex="0" style="max-height:32em;max-width:100%;width:fit-content;overflow:auto">{table}</div>'


def _limited(text: str) -> str:
    """A formula of hundreds of terms scrolls, so that it does not push the report off the screen."""
    return (
        f'<div style="max-height:8em;overflow:auto">{html_text(text)}</div>'
        if len(text) > _LONG_TEXT
        else html_text(text)
    )


def _row(names: Sequence[str], numbers: Sequence[str], mark: str) -> str:
    labels = "".join(f'<th scope="row" style="{_LEFT};font-weight:normal">{html_text(name)}</th>' for name in names)
    cells = "".join(f'<td style="{_RIGHT}">{html_text(text.strip())}</td>' for text in numbers)
    return f'<tr>{labels}{cells}<td style="{_LEFT}">{html_text(mark)}</td></tr>'
