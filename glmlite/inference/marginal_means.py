"""Means over a balanced grid of the predictors, and their pairwise comparisons, after R's emmeans."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.families import Gamma, Gaussian, Identity, Link, Log, Logit
from glmlite.inference.estimate_tables import estimate_table, index_of, mean_table
from glmlite.inference.grid import Grid
from glmlite.inference.headings import describe
from glmlite.inference.means import difference
from glmlite.inference.response_scale import Transformation
from glmlite.models.arguments import listed_names
from glmlite.models.choice_result import ChoiceResult
from glmlite.models.glm_predictions import on_response_scale
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import Result, require_model
from glmlite.report import TitledFrame

_MOST_COMPARED = 100


def emmeans(
    model: Result,
    factor: str | Sequence[str],
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    type: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """Estimate each level's mean, with other factors balanced and numbers at their means.

    Parameters
    ----------
    model : fitted model
        A GLM is averaged on the link scale, with offsets at 0, so that rates are per unit. A multinomial or
        ordinal model has its probabilities averaged.
    factor : str or list of str
        Columns of the data.
    by : str or list of str, optional
        Columns within whose levels the means are given.
    at : dict, optional
        Values for some columns, in place of their means or all their levels. A number with only two values
        is otherwise treated as a factor.
    type : {"response", "link"}, default "response"
        The response scale also undoes a logarithm or a square root on the formula's left, as in ``log(y + 1)``.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        NaN where a mean is not estimable. A GLM's tests are of the link-scale mean being zero.
    """
    _require_means(model, "emmeans", type)
    with model.computing("Averaging"):
        grid = Grid.of(model, _shown(factor, by), at)
        if isinstance(model, GLMResult):
            table = _linear_table(model, grid.design_rows(model), index_of(grid.keys, grid.shown), level)
            table = _back_transformed(model, table) if type == "response" else table
        else:
            table = mean_table(model, list(zip(grid.keys, grid.probabilities(), strict=True)), grid.shown, level)
        title = f"Marginal means on the {type} scale"
        if type == "response" and (transformation := _transformation(model)):
            table, title = transformation.undone(table), f"Marginal means, transformed back from {transformation.label}"
    return TitledFrame.of(table, [title, *describe(model)])


def pairwise(
    model: Result,
    factor: str | Sequence[str],
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    type: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """Compare each pair of a factor's marginal means, with Tukey's adjustment.

    Parameters
    ----------
    model, factor, by, at, level
        As for `emmeans`. The adjustment, of p-values and intervals alike, is within each level of `by`.
    type : {"response", "link"}, default "response"
        On the response scale, a log link or a response such as ``log(y)`` gives ratios, and a logit link odds
        ratios. Other differences stay on the link scale, as in R.

    Returns
    -------
    pandas.DataFrame
    """
    _require_means(model, "pairwise", type)
    within = len(listed_names(by, "by"))
    link = model.family.link if isinstance(model, GLMResult) else Identity()
    transformation = _transformation(model)
    base = _base_of_ratios(link, transformation) if type == "response" else None
    with model.computing("Comparing"):
        grid = Grid.of(model, _shown(factor, by), at)
        size = prod(len(grid.values[name]) for name in grid.shown[within:])
        if not 2 <= size <= _MOST_COMPARED:
            raise GlmliteError(
                f"pairwise needs from 2 to {_MOST_COMPARED} means to compare, not {size:,}. "
                "Name a factor, or choose values with at=."
            )
        table = _differences(grid, within, size, " / " if base else " - ", level)
        table = _with_tukey(table, size, _reference_df(model), level)
        if base:
            table = Transformation("", base, 0.0).undone(table)
    title = f"{_comparison_name(link, transformation, as_ratio=bool(base))}, with Tukey's adjustment for {size} means"
    return TitledFrame.of(table, [title, *describe(model)])


def _differences(grid: Grid, within: int, size: int, sign: str, level: float) -> pd.DataFrame:
    """Each pair in each run of `size` means, which share their first `within` shown columns."""
    model, keys = grid.model, grid.keys
    pairs = [(start + a, start + b) for start in range(0, len(keys), size) for a, b in combinations(range(size), 2)]
    compared = [" ".join(reversed(key[within:])) for key in keys]
    labels = [(*keys[a][:within], f"{compared[a]}{sign}{compared[b]}") for a, b in pairs]
    names = [*grid.shown[:within], "contrast"]
    if isinstance(model, GLMResult):
        rows = grid.design_rows(model)
        first, second = np.array(pairs).T
        return _linear_table(model, rows[first] - rows[second], index_of(labels, names), level)
    means = grid.probabilities()
    differences = [difference(means[a], means[b]) for a, b in pairs]
    return mean_table(model, list(zip(labels, differences, strict=True)), names, level)


def _base_of_ratios(link: Link, transformation: Transformation | None) -> float | None:
    """If differences on the link scale are logarithms of ratios, their base."""
    if transformation is None:
        return np.e if isinstance(link, Log | Logit) else None
    return transformation.base if isinstance(link, Identity) and not transformation.shift else None


def _comparison_name(link: Link, transformation: Transformation | None, *, as_ratio: bool) -> str:
    if as_ratio:
        return "Odds ratios" if isinstance(link, Logit) else "Ratios"
    subject = f"Differences in {transformation.label}" if transformation else "Differences"
    return subject if isinstance(link, Identity) else f"{subject} on the {link.name} scale"


def _require_means(model: Result, function: str, scale: str) -> None:
    require_model(model, function)
    if isinstance(model, ChoiceResult):
        raise GlmliteError(
            f"{function} cannot balance a choice model, whose shares depend on each chooser's whole set of "
            "alternatives. Use gl.avg_predictions for shares, or gl.avg_comparisons for their differences."
        )
    model.predictor(scale)  # It refuses a scale that the model lacks.


def _transformation(model: Result) -> Transformation | None:
    return Transformation.of(model.response.variable.expression) if isinstance(model, GLMResult) else None


def _shown(factor: str | Sequence[str], by: str | Sequence[str] | None) -> list[str]:
    """As in emmeans, the first factor varies fastest."""
    if not (factors := listed_names(factor, "factor")):
        raise GlmliteError("Name the column whose means are wanted. For one overall mean, use gl.avg_predictions.")
    return [*listed_names(by, "by"), *factors[::-1]]


def _reference_df(model: Result) -> float:
    """As in emmeans, t is for the Gaussian and Gamma families only."""
    return model.estimates.df if isinstance(getattr(model, "family", None), Gaussian | Gamma) else np.inf


def _linear_table(model: GLMResult, rows: Floats, index: "pd.Index[Any]", level: float) -> pd.DataFrame:
    """Estimates of linear combinations of the centred coefficients."""
    values, variances = model.solution.combinations(rows), model.covariance.of_each(rows)
    return estimate_table(values, variances, index, level, df=_reference_df(model))


def _back_transformed(model: GLMResult, table: pd.DataFrame) -> pd.DataFrame:
    """Link-scale estimates and intervals on the response scale."""
    eta, errors = table["estimate"].to_numpy(), table["std_error"].to_numpy()
    critical = np.nan_to_num((table["conf_high"].to_numpy() - eta) / errors)
    estimate, std_error, low, high = on_response_scale(model.family, eta, errors, critical)
    return table.assign(estimate=estimate, std_error=std_error, conf_low=low, conf_high=high)


def _with_tukey(table: pd.DataFrame, means: int, df: float, level: float) -> pd.DataFrame:
    if means == 2:
        return table
    distribution = scipy.stats.studentized_range(means, df)

    def adjusted(statistic: float, p_value: float) -> float:
        bonferroni = p_value * means * (means - 1) / 2
        # The integral is good to about 1e-11 only; below that, Bonferroni's bound is the closer.
        if np.isnan(bonferroni) or bonferroni < 1e-9:
            return bonferroni
        return min(float(distribution.sf(np.sqrt(2) * abs(statistic))), bonferroni)

    p_values = list(map(adjusted, table["statistic"], table["p_value"]))
    reach = distribution.ppf(level) / np.sqrt(2) * table["std_error"]
    return table.assign(p_value=p_values, conf_low=table["estimate"] - reach, conf_high=table["estimate"] + reach)
