"""A table of estimates and their tests, in the layout of R's ``printCoefmat``."""

import math
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, visible
from glmlite.report import markup
from glmlite.report.number_format import decimal_exponent, format_numbers, format_p_values, round_decimals
from glmlite.report.text import align_left, align_right

STAR_LEGEND = "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_DIGITS = 4
_STATISTIC_DECIMALS = 3


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTable:
    """Estimates with their standard errors and tests.

    Parameters
    ----------
    title : str
        What the rows are, such as ``"Coefficients"`` or ``"Cut-points"``.
    names : tuple of str
        A name for each row.
    estimate : ndarray
        NaN marks an aliased coefficient, and ``±inf`` one that separation makes infinite.
    std_error, statistic, p_value : ndarray
        NaN is shown as ``NA`` beside an aliased or infinite estimate, and otherwise as ``NaN``.
    statistic_name : {"z", "t"}
        The letter in the headings of the last two columns.
    """

    title: str
    names: tuple[str, ...]
    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    statistic_name: str

    def __post_init__(self) -> None:
        for column in "estimate", "std_error", "statistic", "p_value":
            if (shape := np.shape(getattr(self, column))) != (len(self.names),):
                raise GlmliteError(f"{column} has shape {shape}. Give one value for each name in the table.")

    @property
    def has_stars(self) -> bool:
        """Whether any p-value is small enough for R to add its column of stars."""
        return bool(np.any(self.p_value < 0.1))

    def __repr__(self) -> str:
        if not self.names:
            return self._caption()
        columns = [align_left(["", *map(visible, self.names)])]
        columns += [align_right([heading, *cells]) for heading, cells in self._numbers().items()]
        if self.has_stars:
            columns.append(align_left(["", *self._stars()]))
        return "\n".join([self._caption(), *map(" ".join, zip(*columns, strict=True))])

    def _repr_html_(self) -> str:
        caption = markup.heading(self._caption())
        if not self.names:
            return caption
        numbers = self._numbers()
        rows = zip(self.names, *numbers.values(), self._stars(), strict=True)
        return markup.block(caption, markup.scrolling(markup.number_table(["", *numbers, ""], rows)))

    def _caption(self) -> str:
        if not self.names:
            return f"No {self.title}"
        aliased = int(np.isnan(self.estimate).sum())
        return f"{self.title}:" + (f" ({aliased} not defined because of singularities)" if aliased else "")

    def _numbers(self) -> dict[str, list[str]]:
        """Each column's heading and cells."""
        estimates, std_errors = _format_together(self.estimate.tolist(), self.std_error.tolist())
        statistics = [round_decimals(value, _STATISTIC_DECIMALS) for value in self.statistic.tolist()]
        columns = {
            "Estimate": estimates,
            "Std. Error": std_errors,
            f"{self.statistic_name} value": format_numbers(statistics, _DIGITS),
            f"Pr(>|{self.statistic_name}|)": format_p_values(self.p_value.tolist()),
        }
        blanks = ["NaN" if finite else "NA" for finite in np.isfinite(self.estimate)]
        return {
            heading: [blank if cell.endswith("NaN") else cell for cell, blank in zip(cells, blanks, strict=True)]
            for heading, cells in columns.items()
        }

    def _stars(self) -> list[str]:
        if not self.has_stars:
            return [""] * len(self.names)
        return [next((stars for limit, stars in _STARS if p <= limit), "") for p in self.p_value.tolist()]


def _format_together(estimates: list[float], std_errors: list[float]) -> tuple[list[str], list[str]]:
    """Give both columns the decimals that show four digits of the smallest number in either."""
    values = estimates + std_errors
    smallest = min((abs(value) for value in values if value and math.isfinite(value)), default=1.0)
    decimals = max(1, _DIGITS - 1 - decimal_exponent(smallest))
    texts = format_numbers((round_decimals(value, decimals) for value in values), _DIGITS)
    return texts[: len(estimates)], texts[len(estimates) :]
