"""Tables of estimates with their standard errors, Wald tests and intervals."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.inference.means import Mean
from glmlite.models.estimates import upper_share
from glmlite.models.result import Result

Key = tuple[str, ...]
"""A row's label, with a part for each level of the index."""

_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def estimate_table(
    values: Floats, variances: Floats, index: "pd.Index[Any]", level: float, *, df: float = np.inf, null: float = 0.0
) -> pd.DataFrame:
    """Estimates with Wald tests against `null`, and Wald intervals."""
    with np.errstate(all="ignore"):
        errors = np.where(np.isfinite(values), np.sqrt(variances), np.nan)
        statistics = (values - null) / errors
    reach = scipy.stats.t.ppf(upper_share(level), df) * errors
    p_values = 2 * scipy.stats.t.sf(np.abs(statistics), df)
    columns = (values, errors, statistics, p_values, values - reach, values + reach)
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), index)


def level_names(model: Result, columns: Sequence[str], *others: str) -> list[str]:
    """Index levels for some of the data's columns. One with a name that the table itself uses gains ".1"."""
    own = {*_COLUMNS, *others, *(["outcome"] if model.outcomes else [])}

    def free(name: str) -> str:
        return next(other for number in count(1) if (other := f"{name}.{number}") not in columns)

    return [free(name) if name in own else name for name in columns]


def mean_table(
    model: Result, found: Sequence[tuple[Key, Mean]], names: list[str], level: float, *, null: float = 0.0
) -> pd.DataFrame:
    """A table of estimates with a row for each key and outcome."""
    keys = [key for key, _ in found]
    if outcomes := model.outcomes:
        keys = [(*key, outcome) for key in keys for outcome in outcomes]
        names = [*names, "outcome"]
    means = Mean.joined([mean for _, mean in found])
    variances = model.covariance.of_each(means.gradients)
    return estimate_table(means.values, variances, index_of(keys, names), level, null=null)


def index_of(keys: list[Key], names: list[str]) -> "pd.Index[Any]":
    """An index with a level for each name, which is a plain one for a single name."""
    index = pd.MultiIndex.from_tuples(keys, names=names)
    return index if len(names) > 1 else index.get_level_values(0)
