"""The full report of a fit."""

from dataclasses import dataclass

from glmlite.errors import visible
from glmlite.report import markup
from glmlite.report.coefficients import STAR_LEGEND, CoefficientTable
from glmlite.report.facts import Facts


@dataclass(frozen=True, repr=False)
class Summary:
    """A header, then R's ``summary`` text from ``Coefficients:`` on. A notebook shows it as HTML.

    Parameters
    ----------
    title : str
        The first line.
    header : tuple of (str, str)
        Each label, without a colon, and its text.
    notices : tuple of str
        Sentences shown after the header.
    tables : tuple of CoefficientTable
        The tables, which share one legend of stars.
    footer : tuple of str
        The lines after the tables.
    """

    title: str
    header: tuple[tuple[str, str], ...]
    notices: tuple[str, ...]
    tables: tuple[CoefficientTable, ...]
    footer: tuple[str, ...]

    def __repr__(self) -> str:
        tables = "\n\n".join(map(str, self.tables))
        if self._has_stars():
            tables += f"\n---\n{STAR_LEGEND}"
        footer = "\n".join(map(visible, self.footer))
        return "\n\n".join(part for part in (str(self._head()), tables, footer) if part)

    def _repr_html_(self) -> str:
        return markup.block(
            self._head()._repr_html_(),
            *(table._repr_html_() for table in self.tables),
            markup.preformatted([STAR_LEGEND] if self._has_stars() else []),
            markup.preformatted(self.footer),
        )

    def _head(self) -> Facts:
        return Facts(self.title, self.header, self.notices)

    def _has_stars(self) -> bool:
        return any(table.has_stars for table in self.tables)
