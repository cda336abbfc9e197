"""The delta method: mean predictions with their gradients, comparisons of these, and the table of their tests.

An estimate with the gradient g, in coefficients that have the covariance V, has the variance g'Vg. For two means a and
b, the chain rule gives

    ∇(a − b) = ∇a − ∇b,    ∇(a / b) = (∇a − (a / b) ∇b) / b,    ∇log(a / b) = ∇a / a − ∇b / b.

Gradients are outcomes × coefficients. A model of one mean has one row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.engine.machine import require_memory
from glmlite.errors import GlmliteError
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.predictions.predictor import Predicted

Key = tuple[str, ...]
"""A row's label, with a part for each level of the index."""

_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
# The memory that an estimate takes in labels, Python's objects and the table's columns, counted in floats.
_ROW_OF_A_TABLE = 80
FEWER_CELLS = "Choose fewer values with at=, or use gl.avg_predictions."


@dataclass(frozen=True, eq=False)
class Mean:
    """A value for each outcome, and its gradient in the centred coefficients."""

    values: Floats
    gradients: Floats

    @classmethod
    def of(cls, fitted: Fitted, sums: Predicted) -> "Mean":
        """A mean that separation has put wholly at its limit has a gradient of zero, so its error is made NaN."""
        is_at_limit = ~sums.gradients.any(axis=1, keepdims=True) & (fitted.solution.recession is not None)
        return cls(sums.values / sums.rows, np.where(is_at_limit, np.nan, sums.gradients / sums.rows))

    @classmethod
    def joined(cls, means: Sequence["Mean"]) -> "Mean":
        """Several means, one after another."""
        return cls(np.concatenate([mean.values for mean in means]), np.concatenate([mean.gradients for mean in means]))

    def combined(self, weights: Any) -> "Mean":
        """The linear combination in each row of a sparse matrix."""
        return Mean(weights @ self.values, weights @ self.gradients)


def difference(first: Mean, second: Mean) -> Mean:
    """The first less the second."""
    return Mean(first.values - second.values, first.gradients - second.gradients)


def ratio(first: Mean, second: Mean) -> Mean:
    """The first over the second."""
    values = first.values / second.values
    return Mean(values, (first.gradients - values[:, None] * second.gradients) / second.values[:, None])


def log_ratio(first: Mean, second: Mean) -> Mean:
    """The log of `ratio`."""
    gradients = first.gradients / first.values[:, None] - second.gradients / second.values[:, None]
    return Mean(np.log(first.values / second.values), gradients)


def log_odds_ratio(first: Mean, second: Mean) -> Mean:
    """The `difference` in log odds."""
    if any(((mean.values < 0) | (mean.values > 1)).any() for mean in (first, second)):
        raise GlmliteError("comparison='lnor' is for probabilities, and these predictions are not. Use 'lnratio'.")
    return difference(*(log_ratio(mean, Mean(1 - mean.values, -mean.gradients)) for mean in (first, second)))


def estimate_table(
    values: Floats,
    variances: Floats,
    index: "pd.Index[Any]",
    level: float,
    *,
    df: Floats | float = np.inf,
    null: Floats | float = 0.0,
) -> pd.DataFrame:
    """Estimates with Wald tests against `null`, and Wald intervals. A `df` for each becomes a column."""
    with np.errstate(all="ignore"):
        errors = np.where(np.isfinite(values), np.sqrt(variances), np.nan)
        statistics = (values - null) / errors
    half_width = scipy.stats.t.ppf(upper_share(level), df) * errors
    p_values = 2 * scipy.stats.t.sf(np.abs(statistics), df)
    columns = (values, errors, statistics, p_values, values - half_width, values + half_width)
    table = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), index)
    if np.ndim(df):
        table.insert(_COLUMNS.index("statistic"), "df", np.where(np.isnan(errors), np.nan, df))
    return table


def reported(fitted: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """The table, or just its estimates if the model has no standard errors."""
    return table if fitted.has_errors else table[["estimate"]]


def require_room(fitted: Fitted, count: int, noun: str) -> None:
    """Refuse more estimates than fit in memory with their gradients, each of which is copied a few times."""
    each = 3 * fitted.solution.layout.width + 2 * len(fitted.covariance.root) + _ROW_OF_A_TABLE
    require_memory(count * (len(fitted.outcomes) or 1) * each, f"A table of {count:,} {noun}", FEWER_CELLS)


def level_names(fitted: Fitted, columns: Sequence[str], *others: str) -> list[str]:
    """Index levels for some of the data's columns. One with a name that the table itself uses gains ".1"."""
    own = {*_COLUMNS, *others, *(["outcome"] if fitted.outcomes else [])}
    if fitted.estimates.satterthwaite:
        own.add("df")

    def free(name: str) -> str:
        return next(other for number in count(1) if (other := f"{name}.{number}") not in columns)

    return [free(name) if name in own else name for name in columns]


def index_of(keys: list[Key], names: list[str]) -> "pd.Index[Any]":
    """An index with a level for each name, which is a plain one for a single name."""
    index = pd.MultiIndex.from_tuples(keys, names=names)
    return index if len(names) > 1 else index.get_level_values(0)
