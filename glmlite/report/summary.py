"""How a result shows: as a few facts, as the outcome of a test, or as the full report of a fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from glmlite.errors import visible
from glmlite.report import html
from glmlite.report.exports import Exported
from glmlite.report.format import align_left, format_p_value
from glmlite.report.frames import TitledFrame
from glmlite.report.printout import STAR_LEGEND, StarredTable
from glmlite.report.sections import Margins, Section

# A test of many proportions shows this many, which fit on one line.
_SHOWN = 7
_DIGITS = 5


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
        return html.block(html.heading(self.title), html.labelled_values(self.facts), *map(html.notice, self.notices))

    def lines(self) -> tuple[str, ...]:
        """As the heading of an export."""
        return (self.title, *(f"{label}: {value}" for label, value in self.facts), *self.notices)


class Displayed(ABC):
    """Something that shows as its facts."""

    @abstractmethod
    def _facts(self) -> Facts: ...

    def __repr__(self) -> str:
        return repr(self._facts())

    def _repr_html_(self) -> str:
        return self._facts()._repr_html_()


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Displayed, Exported):
    """A test of one hypothesis.

    Attributes
    ----------
    name, hypothesis : str
    statistic, pvalue : float
        Arrays or Series, where many proportions were tested.
    df : float or None
        The degrees of freedom of a χ² statistic, or those of an F statistic's numerator.
    df_resid : float or None
        Those of an F statistic's denominator.
    """

    name: str
    hypothesis: str
    statistic: Any
    df: float | None
    pvalue: Any
    df_resid: float | None = field(default=None, kw_only=True)

    def _facts(self) -> Facts:
        count = np.size(self.pvalue)
        more = f", ... ({count:,} in all)" if count > _SHOWN else ""
        statistics = ", ".join(f"{value:.{_DIGITS}g}" for value in np.ravel(self.statistic)[:_SHOWN])
        p_values = ", ".join(map(format_p_value, np.ravel(self.pvalue)[:_SHOWN]))
        if self.df is None:
            statistic = ("Successes", statistics + more)
        elif self.df_resid is not None:
            statistic = ("F", f"{statistics} on {self.df:g} and {self.df_resid:g} df")
        else:
            statistic = ("Chi-squared", f"{statistics} on {self.df:g} df")
        return Facts(self.name, (("Hypothesis", self.hypothesis), statistic, ("p-value", p_values + more)))

    def _sections(self) -> list[Section]:
        # A test's last two facts are its statistic and its p-value, which go in the table as numbers.
        *above, (statistic, _), _ = self._facts().facts
        columns = {statistic: np.ravel(self.statistic)} | ({} if self.df is None else {"df": self.df})
        columns |= {} if self.df_resid is None else {"df_resid": self.df_resid}
        labels = self.pvalue.index if isinstance(self.pvalue, pd.Series) else None if np.ndim(self.pvalue) else [""]
        frame = pd.DataFrame({**columns, "p_value": np.ravel(self.pvalue)}, labels)
        return [Section(frame, Margins(Facts(self.name, tuple(above)).lines(), digits=_DIGITS))]


class Part(Protocol):
    """One of a summary's tables. Its text is its ``repr``."""

    def _repr_html_(self) -> str: ...

    def section(self) -> Section: ...


@dataclass(frozen=True, eq=False, repr=False)
class FramePart:
    """Any titled table as one of a summary's."""

    table: TitledFrame

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def section(self) -> Section:
        return self.table._sections()[0]


class Summary(Exported):
    """A header, then R's ``summary`` text from ``Coefficients:`` on. A notebook shows it as HTML.

    Parameters
    ----------
    title : str
        The first line.
    header : tuple of (str, str)
        Each label, without a colon, and its text.
    notices : tuple of str
        Sentences shown after the header.
    tables : tuple of Part
        Those of one type share a legend of stars, which follows the last of them.
    footer : tuple of str
        The lines after the tables.
    """

    def __init__(
        self,
        title: str,
        header: tuple[tuple[str, str], ...],
        notices: tuple[str, ...],
        tables: tuple[Part, ...],
        footer: tuple[str, ...],
    ) -> None:
        self._head = Facts(title, header, notices)
        self._tables = tables
        self._footer = footer

    def __repr__(self) -> str:
        tables = (f"{table}\n---\n{legend[0]}" if legend else str(table) for table, legend in self._with_legends())
        footer = "\n".join(map(visible, self._footer))
        return "\n\n".join(part for part in (str(self._head), *tables, footer) if part)

    def _repr_html_(self) -> str:
        return html.block(
            self._head._repr_html_(),
            *(table._repr_html_() + html.preformatted(legend) for table, legend in self._with_legends()),
            html.preformatted(self._footer),
        )

    def _sections(self) -> list[Section]:
        sections = [_with_more_notes(table.section(), legend) for table, legend in self._with_legends()]
        sections[0] = sections[0].with_lines((*self._head.lines(), *sections[0].margins.heading), None)
        sections[-1] = _with_more_notes(sections[-1], self._footer)
        return sections

    def _with_legends(self) -> list[tuple[Part, tuple[str, ...]]]:
        tested = {at: table for at, table in enumerate(self._tables) if isinstance(table, StarredTable)}
        starred = {type(table) for table in tested.values() if table.has_stars}
        last = {type(table): at for at, table in tested.items() if type(table) in starred}
        return [(table, (STAR_LEGEND,) if at in last.values() else ()) for at, table in enumerate(self._tables)]


def _with_more_notes(section: Section, lines: tuple[str, ...]) -> Section:
    return section.with_lines(None, (*section.margins.notes, *(" ".join(line.split()) for line in lines if line)))
