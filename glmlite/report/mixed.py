"""The parts of lme4's summary that a GLM's lacks: rows of figures, the random effects, and the correlations."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import visible
from glmlite.report import html
from glmlite.report.format import DEFAULT_DIGITS, align_left, align_right, format_number, format_numbers, round_decimals
from glmlite.report.sections import Margins, Section

_DIGITS = 4
# R's console, past which it continues a matrix below.
_LINE_WIDTH = 80
# The lengths to which lme4 shortens the names of the correlations' rows and columns.
_ROW_NAME, _COLUMN_NAME = 11, 6
_VOWELS = frozenset("aeiouàáâãäåèéêëìíîïòóôõöøùúûü")


@dataclass(frozen=True, repr=False, eq=False)
class Figures:
    """A few numbers under their names, as R prints a named vector once it is rounded to `decimals`."""

    title: str
    values: Mapping[str, float]
    decimals: int
    digits: int = DEFAULT_DIGITS

    @classmethod
    def of_quartiles(cls, title: str, values: Floats) -> "Figures":
        """The extremes and the quartiles, to about five digits of the largest."""
        largest = np.abs(values[np.isfinite(values)]).max(initial=0.0)
        decimals = max(0, round(_DIGITS + 1 - math.log10(largest))) if largest else 0
        return cls(title, dict(zip(("Min", "1Q", "Median", "3Q", "Max"), values, strict=True)), decimals, _DIGITS)

    def _texts(self) -> list[str]:
        """Counts stay whole, and the others share a format."""
        values = self.values.values()
        rounded = (round_decimals(value, self.decimals) for value in values if not isinstance(value, int))
        texts = iter(format_numbers(rounded, self.digits))
        return [str(value) if isinstance(value, int) else next(texts) for value in values]

    def _captions(self) -> tuple[str, ...]:
        return (f"{self.title}:",) if self.title else ()

    def __repr__(self) -> str:
        count, cells = len(self.values), align_right([*self.values, *self._texts()])
        if count == 1:
            return ": ".join(map(str.strip, cells))
        return "\n".join([*self._captions(), " ".join(cells[:count]), " ".join(cells[count:])])

    def _repr_html_(self) -> str:
        if len(self.values) == 1:
            return html.paragraph(repr(self))
        table = html.number_table([*self.values, ""], [[*self._texts(), ""]], labels=0)
        return html.block(*map(html.heading, self._captions()) if self.title else [html.paragraph("")], table)

    def section(self) -> Section:
        frame = pd.DataFrame(dict(self.values), [""], dtype=float)
        return Section(frame, Margins(self._captions(), digits=self.digits))


class Spread(NamedTuple):
    """The standard deviations and correlations of one term's effects, or those of the residuals."""

    groups: str
    names: tuple[str, ...]
    deviations: Floats
    """NaN for a column that is aliased."""
    correlations: Floats

    def correlation_texts(self) -> list[list[str]]:
        """Each row's with the rows above it, in one width for the term."""
        rows, columns = np.tril_indices(len(self.names), -1)
        is_aliased = np.isnan(self.deviations[rows] + self.deviations[columns])
        texts = np.where(is_aliased, "NA", _with_decimals(self.correlations[rows, columns], 2)).tolist()
        cells = iter(align_right([*texts, "1.00"]))
        return [[next(cells) for _ in range(row)] for row in range(len(self.names))]


@dataclass(frozen=True, repr=False, eq=False)
class RandomEffectsTable:
    """The variances of the random effects, and below them the numbers of observations and of groups."""

    spreads: tuple[Spread, ...]
    observations: float
    groups: Mapping[str, int]

    _CAPTION = "Random effects:"

    def _counts(self) -> str:
        groups = "; ".join(f"{name}, {count}" for name, count in self.groups.items())
        return f"Number of obs: {round(self.observations, 2):.15g}, groups:  {groups}"

    def _columns(self) -> list[list[str]]:
        """Each one's heading and cells."""
        deviations = np.concatenate([own.deviations for own in self.spreads])
        columns = [
            ["Groups", *("" if row else own.groups for own in self.spreads for row in range(len(own.names)))],
            ["Name", *(name for own in self.spreads for name in own.names)],
            ["Variance", *(text.replace("NaN", " NA") for text in format_numbers(deviations**2, _DIGITS))],
            ["Std.Dev.", *(text.replace("NaN", " NA") for text in format_numbers(deviations, _DIGITS))],
        ]
        correlations = zip_longest(*(row for own in self.spreads for row in own.correlation_texts()), fillvalue="")
        return columns + [["" if at else "Corr", *cells] for at, cells in enumerate(correlations)]

    def __repr__(self) -> str:
        columns = (align_left(list(map(visible, cells))) for cells in self._columns())
        lines = (f" {' '.join(row)}".rstrip() for row in zip(*columns, strict=True))
        return "\n".join([self._CAPTION, *lines, visible(self._counts())])

    def _repr_html_(self) -> str:
        headings, *rows = ([*row, ""] for row in zip(*self._columns(), strict=True))
        table = html.scrolling(html.number_table(headings, rows, labels=2))
        return html.block(html.heading(self._CAPTION), table, html.paragraph(self._counts()))

    def section(self) -> Section:
        """The jth column of correlations has those with the term's jth row."""
        labels = [(own.groups, name) for own in self.spreads for name in own.names]
        deviations = np.concatenate([own.deviations for own in self.spreads])
        rows = (row[:at] for own in self.spreads for at, row in enumerate(own.correlations))
        correlations = list(zip_longest(*rows, fillvalue=np.nan))
        columns = {f"Corr {at}" if len(correlations) > 1 else "Corr": own for at, own in enumerate(correlations, 1)}
        index = pd.MultiIndex.from_tuples(labels, names=["Groups", "Name"])
        frame = pd.DataFrame({"Variance": deviations**2, "Std.Dev.": deviations, **columns}, index)
        return Section(frame, Margins((self._CAPTION,), (" ".join(self._counts().split()),), "", _DIGITS))


@dataclass(frozen=True, repr=False, eq=False)
class CorrelationTable:
    """The lower triangle of the estimates' correlations. Only as text are the names shortened."""

    names: tuple[str, ...]
    correlations: Floats

    _CAPTION = "Correlation of Fixed Effects:"
    _DECIMALS = 3

    def _columns(self) -> list[list[str]]:
        count = len(self.names)
        texts = iter(align_right(_with_decimals(self.correlations[np.triu_indices(count, 1)], self._DECIMALS)))
        return [[next(texts) if row > column else "" for row in range(1, count)] for column in range(count - 1)]

    def __repr__(self) -> str:
        names = list(map(visible, self.names))
        labels = align_left(["", *abbreviated(names, _ROW_NAME)[1:]])
        pairs = zip(abbreviated(names, _COLUMN_NAME), self._columns(), strict=False)
        return "\n".join([self._CAPTION, *_wrapped(labels, [align_left([name, *cells]) for name, cells in pairs])])

    def _repr_html_(self) -> str:
        rows = ([*row, ""] for row in zip(self.names[1:], *self._columns(), strict=True))
        table = html.number_table(["", *self.names[:-1], ""], rows)
        return html.block(html.heading(self._CAPTION), html.scrolling(table))

    def section(self) -> Section:
        lower = np.where(np.tri(len(self.names), k=-1, dtype=bool), self.correlations, np.nan)[1:, :-1]
        frame = pd.DataFrame(lower, pd.Index(self.names[1:], name="term"), list(self.names[:-1]))
        # A coefficient may be named as a p-value is, and is none.
        plain: dict[Hashable, None] = dict.fromkeys(self.names)
        return Section(frame, Margins((self._CAPTION,), gap="", digits=self._DECIMALS, rows="term", renamed=plain))


def _with_decimals(values: Floats, decimals: int) -> list[str]:
    rounded = (round_decimals(value, decimals) + 0.0 for value in values.tolist())
    return [f"{value:.{decimals}f}" if math.isfinite(value) else format_number(value) for value in rounded]


def _wrapped(labels: list[str], columns: list[list[str]]) -> Iterator[str]:
    """A matrix's lines. Columns that do not fit go below, beside the rows' labels again."""
    lines = labels
    for column in columns:
        if lines is not labels and len(lines[0]) + 1 + len(column[0]) >= _LINE_WIDTH:
            yield from map(str.rstrip, lines)
            lines = labels
        lines = [f"{line} {cell}" for line, cell in zip(lines, column, strict=True)]
    yield from map(str.rstrip, lines)


def abbreviated(names: Sequence[str], length: int) -> list[str]:
    """As R's ``abbreviate``: names that would become the same get more letters until they differ."""
    short = {name: _shortened(name, length) for name in names}
    for longer in range(length + 1, max(map(len, names)) + 1):
        counts = Counter(short.values())
        short = {name: _shortened(name, longer) if counts[own] > 1 else own for name, own in short.items()}
    return [short[name] for name in names]


def _shortened(name: str, length: int) -> str:
    """From the right, drop the spaces, small vowels, other small letters and then anything, but no word's initial."""
    if len(name := name.strip()) <= length:
        return name
    words = [list(word) for word in name.split()]
    excess = sum(map(len, words)) - length
    is_vowel = _VOWELS.__contains__
    # Letters of each sort go from the ends of words before they go from within them.
    for is_dropped, at_end in (
        (is_vowel, True),
        (is_vowel, False),
        (str.islower, True),
        (str.islower, False),
        (bool, False),
    ):
        for word in reversed(words):
            for at in range(len(word) - 1, 0, -1):
                if excess > 0 and is_dropped(word[at]) and not (at_end and at < len(word) - 1):
                    del word[at]
                    excess -= 1
    return "".join(map("".join, words))
