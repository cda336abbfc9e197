"""R's printed report: a table in the layout of ``printCoefmat``, and the lines below it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, visible
from glmlite.report import html
from glmlite.report.format import (
    DEFAULT_DIGITS,
    align_left,
    align_right,
    decimal_exponent,
    format_number,
    format_numbers,
    format_p_values,
    round_decimals,
)
from glmlite.report.sections import Margins, Section

STAR_LEGEND = "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"

# R's cut-offs, as in the legend.
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))

# What R's summaries show at its default of seven digits.
_DIGITS = 4
_STATISTIC_DECIMALS = 3
_DEVIANCE_DIGITS = 5
_LIKELIHOOD_DECIMALS = 3


class StarredTable(ABC):
    """Named rows of numbers that end in a p-value, with R's stars."""

    names: tuple[str, ...]
    p_value: Floats

    @abstractmethod
    def _caption(self) -> str: ...

    @abstractmethod
    def _numbers(self) -> dict[str, list[str]]:
        """Each column's heading and cells."""

    @property
    def has_stars(self) -> bool:
        """Whether any p-value is small enough for R to add its column of stars."""
        return bool(np.any(self.p_value < _STARS[-1][0]))

    def __repr__(self) -> str:
        if not self.names:
            return self._caption()
        columns = [align_left(["", *map(visible, self.names)])]
        columns += [align_right([heading, *cells]) for heading, cells in self._numbers().items()]
        if self.has_stars:
            columns.append(align_left(["", *self._stars()]))
        return "\n".join([self._caption(), *map(" ".join, zip(*columns, strict=True))])

    def _repr_html_(self) -> str:
        caption = html.heading(self._caption())
        if not self.names:
            return caption
        numbers = self._numbers()
        rows = zip(self.names, *numbers.values(), self._stars(), strict=True)
        return html.block(caption, html.scrolling(html.number_table(["", *numbers, ""], rows)))

    def _stars(self) -> list[str]:
        if not self.has_stars:
            return [""] * len(self.names)
        return [next((stars for limit, stars in _STARS if p <= limit), "") for p in self.p_value.tolist()]


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTable(StarredTable):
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
    df : ndarray, optional
        Each test's degrees of freedom, where these differ.
    """

    title: str
    names: tuple[str, ...]
    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    statistic_name: str
    df: Floats | None = None

    def __post_init__(self) -> None:
        for column in "estimate", "std_error", "statistic", "p_value":
            if (shape := np.shape(getattr(self, column))) != (len(self.names),):
                raise GlmliteError(f"{column} has shape {shape}. Give one value for each name in the table.")

    def section(self) -> Section:
        """The table for an export, in which the numbers are numbers."""
        numbers = (*self._in_one_format(), self.statistic, self.p_value)
        columns: dict[str, Any] = dict(zip(self._headings(), numbers, strict=True))
        if self.has_stars:
            columns[""] = self._stars()
        frame = pd.DataFrame(columns, pd.Index(self.names, name="term"))
        return Section(frame, Margins((self._caption(),), gap="NA", digits=_DIGITS, rows="term"))

    def _in_one_format(self) -> list[Floats]:
        return [self.estimate, self.std_error, *([] if self.df is None else [self.df])]

    def _headings(self) -> tuple[str, ...]:
        df = () if self.df is None else ("df",)
        return "Estimate", "Std. Error", *df, f"{self.statistic_name} value", f"Pr(>|{self.statistic_name}|)"

    def _caption(self) -> str:
        if not self.names:
            return f"No {self.title}"
        aliased = int(np.isnan(self.estimate).sum())
        return f"{self.title}:" + (f" ({aliased} not defined because of singularities)" if aliased else "")

    def _numbers(self) -> dict[str, list[str]]:
        together = _format_together(self._in_one_format())
        statistics = [round_decimals(value, _STATISTIC_DECIMALS) for value in self.statistic.tolist()]
        columns = (*together, format_numbers(statistics, _DIGITS), format_p_values(self.p_value.tolist()))
        blanks = ["NaN" if finite else "NA" for finite in np.isfinite(self.estimate)]
        return {
            heading: [blank if cell.endswith("NaN") else cell for cell, blank in zip(cells, blanks, strict=True)]
            for heading, cells in zip(self._headings(), columns, strict=True)
        }


def _format_together(columns: list[Floats]) -> list[list[str]]:
    """Give the columns the decimals that show four digits of the smallest number in any."""
    values, rows = np.concatenate(columns).tolist(), len(columns[0])
    smallest = min((abs(value) for value in values if value and math.isfinite(value)), default=1.0)
    decimals = max(1, _DIGITS - 1 - decimal_exponent(smallest))
    texts = format_numbers((round_decimals(value, decimals) for value in values), _DIGITS)
    return [texts[at * rows : (at + 1) * rows] for at in range(len(columns))]


def glm_footer(
    *,
    family: str,
    dispersion: float,
    null_deviance: float,
    df_null: float,
    deviance: float,
    df_resid: float,
    rows_missing: int,
    aic: float,
    iterations: int,
) -> tuple[str, ...]:
    """The lines of R's ``summary.glm`` from the dispersion to the number of iterations.

    Parameters
    ----------
    family : str
        R's name for the family, such as ``"poisson"`` or ``"Negative Binomial(1.0741)"``.
    dispersion : float
        Fixed or estimated; NaN when no degrees of freedom are left to estimate it.
    null_deviance, deviance : float
        The deviances of the null model and of the fit.
    df_null, df_resid : float
        Their degrees of freedom, which frequency weights can make fractional.
    rows_missing : int
        The rows dropped for missing values.
    aic : float
        NaN, for a family with no likelihood, is shown as ``NA``.
    iterations : int
        The number of scoring iterations.

    Returns
    -------
    tuple of str
        The lines, blank ones included.
    """
    return (
        f"(Dispersion parameter for {family} family taken to be {format_number(dispersion)})",
        "",
        *deviance_footer(null_deviance, df_null, deviance, df_resid, rows_missing, aic),
        "",
        f"Number of Fisher Scoring iterations: {iterations}",
    )


def deviance_footer(
    null_deviance: float, df_null: float, deviance: float, df_resid: float, rows_missing: int, aic: float
) -> tuple[str, ...]:
    """The lines of `glm_footer` that every model has."""
    null_text, deviance_text = format_numbers([null_deviance, deviance], _DEVIANCE_DIGITS)
    df_null_text, df_resid_text = _degrees_of_freedom(df_null, df_resid)
    return (
        f"    Null deviance: {null_text}  on {df_null_text}  degrees of freedom",
        f"Residual deviance: {deviance_text}  on {df_resid_text}  degrees of freedom",
        *missingness_lines(rows_missing),
        f"AIC: {'NA' if math.isnan(aic) else format_number(aic, _DEVIANCE_DIGITS)}",
    )


def missingness_lines(rows_missing: int) -> list[str]:
    """R's line for the rows that were left out, if there are any."""
    observations = "observation" if rows_missing == 1 else "observations"
    return [f"  ({rows_missing} {observations} deleted due to missingness)"] if rows_missing else []


def theta_footer(theta: float, std_error: float, llf: float, name: str = "Theta") -> tuple[str, ...]:
    """The lines that the summary of ``MASS::glm.nb`` adds to those of `glm_footer`.

    Parameters
    ----------
    theta : float
        The estimated shape; infinite when the counts are not overdispersed.
    std_error : float
        Its standard error, or NaN. Both are rounded to its third digit.
    llf : float
        The log-likelihood, which is shown doubled.
    name : str
        For another parameter than θ, such as a Tweedie's power.

    Returns
    -------
    tuple of str
        The lines, beginning with two blank ones.
    """
    decimals = max(0, 2 - decimal_exponent(std_error)) if 0 < std_error < math.inf else _LIKELIHOOD_DECIMALS
    theta_text = _with_decimals(round_decimals(theta, decimals), decimals)
    std_error_text = _with_decimals(round_decimals(std_error, decimals), decimals)
    likelihood_text = _with_decimals(round_decimals(2 * llf, _LIKELIHOOD_DECIMALS), decimals)
    return (
        "",
        "",
        f"{name:>19}:  {theta_text} ",
        f"          Std. Err.:  {'NA' if math.isnan(std_error) else std_error_text} ",
        "",
        f" 2 x log-likelihood:  {likelihood_text} ",
    )


def _degrees_of_freedom(*dfs: float) -> list[str]:
    """R holds these as integers, so 100000 is never ``1e+05``."""
    if all(float(df).is_integer() for df in dfs):
        return align_right([str(int(df)) for df in dfs])
    return format_numbers(dfs, DEFAULT_DIGITS)


def _with_decimals(value: float, decimals: int) -> str:
    """Show at least `decimals`, unless R would choose scientific notation."""
    text = format_number(value)
    if "e" in text or not math.isfinite(value) or len(text.partition(".")[2]) >= decimals:
        return text
    return f"{value + 0.0:.{decimals}f}"
