"""The short display of a result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from glmlite.errors import visible
from glmlite.report import markup
from glmlite.report.text import align_left


@dataclass(frozen=True, repr=False)
class Facts:
    """A titled list of labels and values, shown as text or as HTML.

    Parameters
    ----------
    title : str
        The first line.
    facts : tuple of (str, str)
        Each label, without a colon, and its value.
    notices : tuple of str
        Sentences shown after the facts.
    """

    title: str
    facts: tuple[tuple[str, str], ...]
    notices: tuple[str, ...] = ()

    def __repr__(self) -> str:
        labels = align_left([f"{visible(label)}:" for label, _ in self.facts])
        facts = [f"{label} {visible(value)}" for label, (_, value) in zip(labels, self.facts, strict=True)]
        return "\n".join(line for line in (visible(self.title), *facts, *map(visible, self.notices)) if line)

    def _repr_html_(self) -> str:
        return markup.block(
            markup.heading(self.title), markup.labelled_values(self.facts), *map(markup.notice, self.notices)
        )


class Displayed(ABC):
    """Something that shows as its facts."""

    @abstractmethod
    def _facts(self) -> Facts: ...

    def __repr__(self) -> str:
        return repr(self._facts())

    def _repr_html_(self) -> str:
        return self._facts()._repr_html_()
