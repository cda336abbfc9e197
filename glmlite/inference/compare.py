"""Several models side by side, as journals print them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, require_count
from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, require_level
from glmlite.fitting.display import interval_name
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.result import Result, state_of
from glmlite.inference.row_labels import Labels
from glmlite.inference.table_footer import footer_cells, footer_rows, likelihood_notes, random_notes
from glmlite.inference.table_notes import (
    Column,
    adjustment_notes,
    by_model,
    coding_notes,
    contrast_notes,
    ratio_notes,
    ratio_title,
)
from glmlite.inference.table_rows import Row, rows_of, table_rows
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import TitledFrame
from glmlite.report.format import format_significant

# The conventional levels of significance, each of which earns a star.
_STAR_LEVELS = (0.05, 0.01, 0.001)
# All that a float holds.
_MOST_DIGITS = 15
_LEVEL = 0.95


@knows_habits
def compare(
    *models: Result,
    names: Sequence[str] | None = None,
    exponentiate: bool = False,
    statistic: str = "std_error",
    level: float = _LEVEL,
    method: str | None = None,
    digits: int = 3,
    terms: str | Sequence[str] | None = None,
    omit: str | Sequence[str] = (),
    references: bool = False,
    labels: Mapping[Any, str] | None = None,
    footer: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Set several models side by side.

    Parameters
    ----------
    *models : fitted models
    names : list of str, optional
        The columns' titles.
    exponentiate : bool, default False
        Show odds or rate ratios, with their own standard errors. Cut-points and nests' parameters stay as they are.
    statistic : {"std_error", "conf_int", "p_value"}, default "std_error"
        What follows each estimate, in brackets. Only standard errors come with stars.
    level : float, default 0.95
    method : {"profile", "wald"}, optional
        The intervals are those of ``model.conf_int(level=, method=)``. A loaded model has only Wald's.
    digits : int, default 3
        Significant digits; more where an interval's ends would look equal. The criteria, of which only
        differences matter, get one decimal fewer than this.
    terms, omit : str or list of str, optional
        The terms or coefficients to show, in this order, and those to leave out. ``"(Intercept)"`` stands for
        every intercept and cut-point.
    references : bool, default False
        Give each factor's reference level a row.
    labels : dict, optional
        Your own words. A key is a term, a variable, a coefficient, an outcome, a grouping, a row of the footer, or a
        pair ``(factor, level)``.
    footer : list of str, optional
        The rows below the coefficients, such as ``["Observations", "AIC"]``. The default is all but ``"AICc"``.
        Mixed models add ``"Method"``, and rows that ``"SD"``, ``"Corr"`` and ``"Groups"`` stand for.

    Returns
    -------
    pandas.DataFrame
        Cells of text, between a heading and notes. Export it with ``to_latex``, ``to_markdown``, ``to_excel`` or
        ``to_html``.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.compare(model, gl.update(model, ". ~ . - lwt")).loc["smoke"].tolist()
    ['0.677* (0.325)', '0.704* (0.320)']
    >>> gl.compare(model, exponentiate=True, statistic="conf_int", labels={"smoke": "Smoked"}).loc["Smoked"].tolist()
    ['1.97 (1.04, 3.73)']
    """
    if any(isinstance(model, list | tuple) for model in models):
        raise GlmliteError("compare takes each model as an argument. For a list of them, use compare(*models).")
    if any(isinstance(model, Mapping) for model in models):
        raise GlmliteError("For a dict of models, use compare(*models.values(), names=list(models)).")
    titles = [f"Model {number + 1}" for number in range(len(models))] if names is None else as_list(names)
    if not models or len(titles) != len(models) or len(set(titles)) < len(titles):
        raise GlmliteError("compare needs at least one model, and a different name for each.")
    cells = _Cells(exponentiate, statistic, level, method, digits)
    whole = [state_of(model, "compare", Fitted) for model in models]
    states = [fitted.for_tables for fitted in whole]
    own_rows = rows_of(states, references=references)
    every = [row for rows in own_rows for row in rows]
    shown = table_rows(every, None if terms is None else _texts(terms), _texts(omit))
    columns = [Column.of(*own, shown) for own in zip(map(str, titles), states, own_rows, strict=True)]
    measures = [footer_cells(fitted, digits) for fitted in whole]
    known = [row for own in measures for row in own]
    below = footer_rows(known, None if footer is None else _texts(footer))
    words = Labels.checked({} if labels is None else labels, states, every, (own for row in known for own in row.names))

    texts = {}
    for title, column, own in zip(titles, columns, measures, strict=True):
        by_key = cells.of(column)
        texts[title] = [by_key.get(key, "") for key in shown] + [own.get(row, "") for row in below]
    table = pd.DataFrame(texts, [*map(words.of_row, shown.values()), *(row.label(words) for row in below)])
    heading = [ratio_title(columns) if exponentiate else "Coefficients", cells.legend]
    notes = _notes(columns, cells, words) + random_notes(columns, below, exponentiate=exponentiate)
    return TitledFrame.of(table, heading, notes=notes + likelihood_notes(columns, below), rows="term")


def _texts(given: Any) -> list[str]:
    return list(map(str, as_list(given)))


@dataclass(frozen=True)
class _Cells:
    """How a coefficient is written."""

    exponentiate: bool
    statistic: str
    level: float
    method: str | None
    digits: int

    def __post_init__(self) -> None:
        require_choice("statistic", self.statistic, ["std_error", "conf_int", "p_value"])
        require_level(self.level)
        require_count("digits", self.digits, 1, _MOST_DIGITS)
        if not self.has_intervals and (self.level != _LEVEL or self.method is not None):
            raise GlmliteError("level= and method= are for intervals, which need statistic='conf_int'.")

    @property
    def has_intervals(self) -> bool:
        return self.statistic == "conf_int"

    @property
    def legend(self) -> str:
        if self.has_intervals:
            return f"{100 * self.level:g}% confidence intervals in brackets"
        stars = ", ".join(f"{'*' * count} p < {cut}" for count, cut in enumerate(_STAR_LEVELS, 1))
        return "p-values in brackets" if self.statistic == "p_value" else f"Standard errors in brackets; {stars}"

    def of(self, column: Column) -> dict[Hashable, str]:
        """A model's cells, by their rows' keys."""
        rows = {row.column: row for row in column.shown if row.column is not None}
        estimates, positions = column.fitted.estimates, list(rows)
        if self.has_intervals:
            extras = column.fitted.intervals_of(positions, self.level, self.method).to_numpy()
        else:
            extras = np.c_[estimates.errors, estimates.p_values(estimates.statistics)][positions]
        references = dict.fromkeys((row.key for row in column.shown), f"{int(self.exponentiate)} (reference)")
        found = zip(rows.values(), estimates.values[positions], extras, strict=True)
        with np.errstate(over="ignore", invalid="ignore"):
            if not column.fitted.has_errors:
                return references | {row.key: self._estimate(row, value) for row, value, _ in found}
            return references | {row.key: self._cell(row, value, *extra) for row, value, extra in found}

    def _estimate(self, row: Row, value: float) -> str:
        shown = np.exp(value) if self.exponentiate and row.is_log else value
        return "NA" if np.isnan(value) else format_significant(shown, self.digits) if value else f"{shown:g}"

    def _cell(self, row: Row, value: float, first: float, second: float) -> str:
        """The last two are the interval's ends, or else the standard error and the p-value."""
        is_ratio = self.exponentiate and row.is_log
        if np.isnan(value):
            return "NA"
        if self.has_intervals:
            numbers = np.array([value, first, second])
            return _with_interval(np.exp(numbers) if is_ratio else numbers, self.digits)
        estimate, error = (np.exp(value), np.exp(value) * first) if is_ratio else (value, first)
        text = format_significant(estimate, self.digits)
        if np.isinf(estimate):
            return text
        if self.statistic == "p_value":
            return f"{text} ({format_significant(second, self.digits) if second else '<1e-300'})"
        return f"{text}{'*' * sum(second < cut for cut in _STAR_LEVELS)} ({format_significant(error, self.digits)})"


def _with_interval(numbers: Floats, digits: int) -> str:
    _, lower, upper = numbers
    while (
        lower < upper
        and digits < _MOST_DIGITS
        and format_significant(lower, digits) == format_significant(upper, digits)
    ):
        digits += 1
    own, low, high = (format_significant(value, digits) if value else "0" for value in numbers)
    return f"{own} (NA)" if low == high == "NA" else f"{own} ({low}, {high})"


def _notes(columns: list[Column], cells: _Cells, labels: Labels) -> list[str]:
    fits = [column.fitted for column in columns]
    responses = [fitted.description.response for fitted in fits]
    notes = by_model(columns, "Response", responses) if len(set(responses)) > 1 else []
    notes += by_model(
        columns,
        "Estimated with",
        (own.penalty_name if own.solution.penalty or not own.has_errors else "" for own in fits),
    )
    notes += ratio_notes(columns, labels) if cells.exponentiate else []
    notes += coding_notes(columns, labels, always=cells.has_intervals)
    notes += contrast_notes(columns, labels) + adjustment_notes(columns, labels)
    if cells.has_intervals:
        notes += by_model(columns, "Intervals", (interval_name(fitted, cells.method) for fitted in fits))
    if cells.has_intervals or any(fitted.description.robust for fitted in fits):
        notes += by_model(columns, "Covariance", (fitted.description.robust or "model-based" for fitted in fits))
    return notes + by_model(columns, "Warning", map(_trouble, fits))


def _trouble(fitted: Fitted) -> str:
    if not fitted.converged:
        return "the fit did not converge"
    return "separation makes some coefficients infinite" if fitted.separation else ""
