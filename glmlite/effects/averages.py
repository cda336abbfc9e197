"""Effects averaged over the rows of a fit, after R's marginaleffects.

With a row's prediction μ, its frequency weight w, and a column x of the data:

    average prediction   m = Σ w μ / Σ w
    average comparison   m with x set to one value in every row, against m with x set to another
    average slope        Σ w ∂μ/∂x / Σ w
    elasticity           Σ w x ∂μ/∂x / Σ w μ

Each is carried with its gradient in the coefficients, which gives its standard error by the delta method.
"""

from collections.abc import Sequence

import pandas as pd

from glmlite.arguments import listed_names
from glmlite.effects.columns import ColumnSummary, columns_in_terms, require_formula, summary_of
from glmlite.effects.counterfactual import Averages, Groups, average_slopes, averages, predicted_means
from glmlite.effects.delta import Key, Mean, difference, level_names, log_odds_ratio, log_ratio, mean_table, ratio
from glmlite.engine import progress
from glmlite.errors import GlmliteError, require_choice
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.result import Result, state_of
from glmlite.report import TitledFrame

# Each has its function of two means, and the pattern of its label.
_COMPARISONS = {
    "difference": (difference, "{} - {}"),
    "ratio": (ratio, "{} / {}"),
    "lnratio": (log_ratio, "ln({} / {})"),
    "lnor": (log_odds_ratio, "ln(odds({}) / odds({}))"),
}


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

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.avg_slopes(model, "lwt")["estimate"].round(4).to_dict()
    {('lwt', 'dY/dX'): -0.0027}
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

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.avg_comparisons(model, "smoke", comparison="ratio")["estimate"].round(2).to_dict()
    {('smoke', '1 / 0'): 1.56}
    """
    require_choice("comparison", comparison, list(_COMPARISONS))
    return _effects(model, variable, by, type, level, comparison, slopes=False)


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

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.avg_predictions(model, by="smoke")["estimate"].round(3).to_dict()
    {'0': 0.252, '1': 0.405}
    """
    fitted = state_of(model, "avg_predictions", Fitted)
    with fitted.computing("Averaging"):
        groups = Groups.of(fitted, by)
        means = predicted_means(fitted, type, groups)
        found = [(key or ("all",), mean) for key, mean in zip(groups.keys, means, strict=True)]
        table = mean_table(fitted, found, level_names(fitted, groups.names) or ["rows"], level)
    return TitledFrame.of(table, ["Average predictions", *describe(fitted)])


def elasticities(model: Result, variable: str, *, level: float = 0.95) -> pd.DataFrame:
    """Estimate the elasticity of each predicted share, or of a GLM's average prediction.

    Parameters
    ----------
    model : fitted model
    variable : str
        A column of numbers. In a choice model, an attribute such as a price is raised for one alternative at a
        time, which gives own and cross elasticities.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        A table of estimates. ``["estimate"].unstack(sort=False)`` makes a choice model's a matrix.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.elasticities(model, "lwt")["estimate"].round(2).to_dict()
    {'lwt': -1.08}
    """
    fitted = state_of(model, "elasticities", Fitted)
    with fitted.computing("Averaging"):
        summary = summary_of(fitted, variable)
        name = summary.column.name
        if summary.levels or summary.column.in_days is not None:
            raise GlmliteError(f"{name} is a factor or a date, which has no per cent. Use gl.avg_comparisons.")
        overall = Groups()
        (mean,) = predicted_means(fitted, "response", overall)
        slopes = average_slopes(fitted, "response", summary, overall, in_log=True)
        found = [((f"{name} of {each}" if each else name,), ratio(own[()][0], mean)) for each, own in slopes.items()]
        return TitledFrame.of(mean_table(fitted, found, ["term"], level), ["Elasticities", *describe(fitted)])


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
    fitted = state_of(model, "avg_slopes" if slopes else "avg_comparisons", Fitted)
    require_formula(fitted)
    names = columns_in_terms(fitted) if variable is None else listed_names(variable, "variable")
    if not names:
        raise GlmliteError(
            "The model uses no named column whose effect could be averaged. Fit it with a formula that has one."
        )
    found: list[tuple[Key, Mean]] = []
    with fitted.computing("Averaging"):
        groups = Groups.of(fitted, by)
        for name in progress.counted(names, "variable"):
            summary = summary_of(fitted, name)
            column = summary.column.name
            labels, by_target = _contrasts(fitted, summary, scale, groups, comparison, slopes)
            for target, by_group in by_target.items():
                term = f"{column} of {target}" if target else column
                found += [
                    ((term, label, *key), effects[position])
                    for position, label in enumerate(labels)
                    for key, effects in by_group.items()
                ]
        index = ["term", "contrast", *level_names(fitted, groups.names, "term", "contrast")]
        table = mean_table(fitted, found, index, level, null=float(comparison == "ratio"))
    return TitledFrame.of(table, ["Average slopes" if slopes else "Average comparisons", *describe(fitted)])


def _contrasts(
    fitted: Fitted, summary: ColumnSummary, scale: str, groups: Groups, comparison: str, slopes: bool
) -> tuple[list[str], Averages]:
    """The effects of one column, and their labels."""
    compare, pattern = _COMPARISONS[comparison]
    is_indicator = summary.has_two_values and (summary.low, summary.high) == (0, 1)
    levels = ("0", "1") if is_indicator else summary.levels
    if levels:
        labels = [pattern.format(level, levels[0]) for level in levels[1:]]
        changes = list(map(summary.set_to, levels))
    elif slopes:
        return ["dY/dX"], average_slopes(fitted, scale, summary, groups)
    else:
        labels, changes = ["+1"], [summary.shift_by(0), summary.shift_by(1)]
    return labels, {
        target: {key: [compare(mean, baseline) for mean in others] for key, (baseline, *others) in by_group.items()}
        for target, by_group in averages(fitted, scale, summary.column.name, changes, groups).items()
    }
