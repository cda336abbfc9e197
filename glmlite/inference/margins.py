"""Effects on the response scale, averaged over the rows of a fit, after R's marginaleffects."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlite.design import progress
from glmlite.errors import GlmliteError, require_choice
from glmlite.inference.columns import (
    Profile,
    columns_in_terms,
    profile_of,
    require_formula,
)
from glmlite.inference.counterfactual import Averages, averages, group_sums
from glmlite.inference.estimate_tables import Key, mean_table
from glmlite.inference.groups import Groups
from glmlite.inference.headings import describe
from glmlite.inference.means import Mean, difference, log_odds_ratio, log_ratio, ratio, slope
from glmlite.inference.nudges import Nudge, nudged_averages
from glmlite.models.arguments import listed_names
from glmlite.models.result import Result, require_model
from glmlite.report import TitledFrame

_COMPARISONS = {
    "difference": (difference, "{} - {}"),
    "ratio": (ratio, "{} / {}"),
    "lnratio": (log_ratio, "ln({} / {})"),
    "lnor": (log_odds_ratio, "ln(odds({}) / odds({}))"),
}


class _Contrasts(NamedTuple):
    """The effects of one column. The first change is the baseline, and each other has a label."""

    labels: list[str]
    averages: Averages
    compare: Mapping[Key, Callable[[Mean, Mean], Mean]]
    """For each group."""


def avg_slopes(
    model: Result,
    variable: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    type: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """Average the prediction's slope in a column, through every term that uses it.

    Parameters
    ----------
    model : fitted model
    variable : str or list of str, optional
        Columns of the data; the default is all that the model uses. A factor, or a column of zeros and ones,
        gives each level's difference from the first.
    by : str or list of str, optional
        Columns of the data. The average is then taken within each of their groups.
    type : {"response", "link"}, default "response"
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        Estimates by the delta method, with z tests. Rows count by their frequency weights, not their prior
        weights. A model of several outcomes gives a row for each.
    """
    return _effects(model, variable, by, type, level, "difference", slopes=True)


def avg_comparisons(
    model: Result,
    variable: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    comparison: str = "difference",
    type: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """Compare average predictions with a column set to one value and to another in every row.

    Parameters
    ----------
    model, variable, by, type, level
        As for `avg_slopes`. Each level is compared with the first, and a number with itself plus 1.
    comparison : {"difference", "ratio", "lnratio", "lnor"}, default "difference"
        For a binary model, the risk difference, the risk ratio, its log, or the log odds ratio. A ratio is
        tested against 1.

    Returns
    -------
    pandas.DataFrame
    """
    require_choice("comparison", comparison, list(_COMPARISONS))
    return _effects(model, variable, by, type, level, comparison, slopes=False)


def _effects(
    model: Result,
    variable: str | Sequence[str] | None,
    by: str | Sequence[str] | None,
    scale: str,
    level: float,
    comparison: str,
    *,
    slopes: bool,
) -> pd.DataFrame:
    require_model(model, "avg_slopes" if slopes else "avg_comparisons")
    require_formula(model)
    names = columns_in_terms(model) if variable is None else listed_names(variable, "variable")
    if not names:
        raise GlmliteError(
            "The model uses no named column whose effect could be averaged. Fit it with a formula that has one."
        )
    found: list[tuple[Key, Mean]] = []
    with model.computing("Averaging"):
        groups = Groups.of(model, by)
        for name in progress.counted(names, "variable"):
            profile = profile_of(model, name)
            column = profile.column.name
            labels, by_target, compare = _contrasts(model, profile, scale, groups, comparison, slopes)
            for target, by_group in by_target.items():
                term = f"{column} of {target}" if target else column
                found += [
                    ((term, label, *key), compare[key](means[position], means[0]))
                    for position, label in enumerate(labels, 1)
                    for key, means in by_group.items()
                ]
        table = mean_table(model, found, ["term", "contrast", *groups.names], level, null=float(comparison == "ratio"))
    return TitledFrame.of(table, ["Average slopes" if slopes else "Average comparisons", *describe(model)])


def _contrasts(
    model: Result, profile: Profile, scale: str, groups: Groups, comparison: str, slopes: bool
) -> _Contrasts:
    name = profile.column.name
    function, pattern = _COMPARISONS[comparison]
    compare = dict.fromkeys(groups.keys, function)
    is_indicator = profile.has_two_values and (profile.low, profile.high) == (0, 1)
    if levels := ("0", "1") if is_indicator else profile.levels:
        labels = [pattern.format(level, levels[0]) for level in levels[1:]]
        return _Contrasts(labels, averages(model, scale, name, list(map(profile.set_to, levels)), groups), compare)
    if not slopes:
        changes = [profile.shift_by(0), profile.shift_by(1)]
        return _Contrasts(["+1"], averages(model, scale, name, changes, groups), compare)
    nudged, widths = nudged_averages(model, scale, _shift(profile, groups))
    return _Contrasts(["dY/dX"], nudged, {key: partial(slope, width) for key, width in widths.items()})


def _shift(profile: Profile, groups: Groups) -> Nudge:
    """A nudge of about a millionth of the column's range. It is a power of two, so that adding it is exact."""
    span = profile.high - profile.low or abs(profile.high) or 1.0
    exact_from = 4 * float(np.spacing(max(profile.high, -profile.low)))
    longest = max(2.0 ** np.floor(np.log2(1e-6 * span)), exact_from)
    return Nudge(profile.column.name, profile.shift_by, longest, exact_from, groups)


def avg_predictions(
    model: Result, by: str | Sequence[str] | None = None, *, type: str = "response", level: float = 0.95
) -> pd.DataFrame:
    """Average the predictions for the rows of a fit, in groups.

    Parameters
    ----------
    model : fitted model
    by : str or list of str, optional
        Columns of the data, whether or not the model uses them. Rows where one is missing are left out.
    type, level
        As for `avg_slopes`.

    Returns
    -------
    pandas.DataFrame
    """
    require_model(model, "avg_predictions")
    predictor, counts = model.predictor(type), model.observations.learned.roles.counts
    with model.computing("Averaging"):
        groups = Groups.of(model, by)
        sums = model.observations.over_tables(
            lambda table, rows: group_sums(predictor, table, groups.split(table, rows), counts), groups.names
        )
        found = [(key or ("all",), Mean.of(model, own)) for key, own in zip(groups.keys, sums, strict=True) if own]
        table = mean_table(model, found, groups.names or ["rows"], level)
    return TitledFrame.of(table, ["Average predictions", *describe(model)])
