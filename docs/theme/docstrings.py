"""Shows numpy docstrings in the reference as they are written.

griffe's own parser invents defaults: the first of a set of choices, and one value for names that share a line.
"""

import re

import griffe

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ITEM = re.compile(r"^(\S.*?)(?: : (.*))?$(\n {4}[^-\s])?", re.MULTILINE)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises", "Warns")
_EXAMPLES = "\nExamples\n--------\n"


def _bullet(item: re.Match[str]) -> str:
    names, kind, description = item.groups()
    return f"- **`{names}`**" + (f" (*{kind}*)" if kind else "") + (f":{description}" if description else "")


class AsWritten(griffe.Extension):
    """Turns each docstring into Markdown."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            # The examples come last, and are set apart first because their output can look like a heading.
            prose, _, examples = obj.docstring.value.partition(_EXAMPLES)
            text, *sections = _HEADING.split(prose)
            for heading, body in zip(sections[::2], sections[1::2], strict=True):
                text += f"**{heading}**\n\n{_ITEM.sub(_bullet, body) if heading in _LISTS else body}"
            obj.docstring.value = text.replace(" ::\n", ":\n")
            if examples:
                obj.docstring.value += f"\n**Examples**\n\n```pycon\n{examples}\n```"
