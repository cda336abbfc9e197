"""Tables as Markdown, in the form that GitHub, Jupyter, Quarto and pandoc all read."""

import re
from typing import Any

import pandas as pd

from glmlite.errors import visible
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


def markdown_text(text: str) -> str:
    """What Markdown shows as `text` within a line."""
    return _SPECIAL.sub(lambda found: _AS_ENTITIES.get(found[0], f"\\{found[0]}"), visible(text))


def markdown_of(section: Section, options: dict[str, Any]) -> str:
    """The heading, the table and the notes. Given an option that only tabulate has, that writes the table."""
    spec = options.get("floatfmt", "")
    if options.keys() <= {"index", "floatfmt"} and isinstance(spec, str):
        shown = section.as_text({"float_format": f"{{:{spec}}}".format} if spec else {})
        table = _pipe_table(shown, index=options.get("index", True))
    else:
        plain = spelled_frame(without_row_name(section.frame, section.margins), markdown_text)
        table = plain.to_markdown(**options)
    heading, notes = (list(map(_paragraph, lines)) for lines in (section.margins.heading, section.margins.notes))
    return "\n\n".join([*(f"**{title}**" for title in heading[:1] if title), *heading[1:], table, *notes])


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
