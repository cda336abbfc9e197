"""Tables as Markdown, in the form that GitHub, Jupyter, Quarto and pandoc all read."""

import re
from importlib.util import find_spec
from typing import Any

import pandas as pd

from glmlite.errors import GlmliteError, listing, visible
from glmlite.report.format import align_left, align_right
from glmlite.report.sections import Section, holds_figures, with_row_labels, without_row_name
from glmlite.report.spelling import spelled_frame

# An underscore within a word is text, and so is a < or an & that starts no tag and no entity.
_SPECIAL = re.compile(r"[\\`*\[\]|$~^@]|(?<![^\W_])_|_(?![^\W_])|<(?=[A-Za-z/!?])|&(?=#?\w+;)|(?<=-)-")
# Not every reader takes a backslash before these.
_AS_ENTITIES = {"<": "&lt;", "&": "&amp;"}
# What would start a heading, a quotation, a list or a rule.
_LINE_START = re.compile(r"^(?=[-+#>=:])|(?<=^\d)(?=[.)] )|(?<=^\d\d)(?=[.)] )")
# The narrowest rule that every reader takes for one.
_RULE = "---"
_PIPE_FORMATS = ("pipe", "github")


def markdown_text(text: str) -> str:
    """What Markdown shows as `text` within a line."""
    return _SPECIAL.sub(lambda found: _AS_ENTITIES.get(found[0], f"\\{found[0]}"), visible(text))


def markdown_of(section: Section, options: dict[str, Any]) -> str:
    """The heading, the table and the notes. Given an option that only tabulate has, that writes the table."""
    if "caption" in options:
        raise GlmliteError("Markdown has no caption. Use heading= for a title above the table.")
    if "float_format" in options and "floatfmt" in options:
        raise GlmliteError("float_format= and floatfmt= both say how numbers are written. Give one.")
    spec, form = options.get("floatfmt", ""), options.get("float_format")
    is_own = {"index": True, "float_format": True, "floatfmt": isinstance(spec, str)}
    is_own["tablefmt"] = options.get("tablefmt") in _PIPE_FORMATS
    if foreign := [name for name in options if not is_own.get(name)]:
        table = _tabulated(section, options, foreign)
    else:
        shown = section.as_text({"float_format": f"{{:{spec}}}".format if spec else form})
        table = _pipe_table(shown, index=options.get("index", True))
    heading, notes = (list(map(_paragraph, lines)) for lines in (section.margins.heading, section.margins.notes))
    return "\n\n".join([*(f"**{title}**" for title in heading[:1] if title), *heading[1:], table, *notes])


def _tabulated(section: Section, options: dict[str, Any], foreign: list[str]) -> str:
    if find_spec("tabulate") is None:
        raise GlmliteError(
            f"to_markdown passes {listing(foreign)} to the package tabulate, which is not installed. Install it with "
            "pip install tabulate, or use only index=, float_format=, heading= and notes=."
        )
    frame, others = without_row_name(section.frame, section.margins), dict(options)
    if (form := others.pop("float_format", None)) is not None:
        frame, others = section.as_text({"float_format": form}), {"disable_numparse": True, **others}
    return str(spelled_frame(frame, markdown_text).to_markdown(**others))


def _paragraph(line: str) -> str:
    return _LINE_START.sub(r"\\", markdown_text(line.strip()))


def _pipe_table(shown: pd.DataFrame, *, index: bool) -> str:
    shown.columns = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in shown.columns]
    labels = shown.index.nlevels if index else 0
    columns = []
    for position, (name, column) in enumerate((with_row_labels(shown) if index else shown).items()):
        is_right = position >= labels and holds_figures(column)
        texts = [markdown_text(str(cell)) for cell in (name, *column)]
        rule, head, *cells = (align_right if is_right else align_left)([_RULE, *texts])
        dashes = "-" * (len(rule) - 1)
        columns.append([head, f"{dashes}:" if is_right else f":{dashes}", *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
