"""Marginal means over a balanced grid of the predictors, and their pairwise comparisons, after R's emmeans.

With a link g, a marginal mean is g⁻¹(l'β), where l is the mean of the grid's rows of the design. Its test and interval
come from l'β, which has the variance l'Vl. Other models have their predictions averaged, and use the delta method.

Tukey's adjustment refers each of the k (k − 1) / 2 differences d between k means to the studentised range Q of k
means. With the standard error s of d,

    p = P(Q ≥ √2 |d| / s),    and the interval is d ± s q / √2, for the quantile q of Q at the confidence level.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import listed_names
from glmlite.arrays import Ints
from glmlite.effects.delta import Key, difference, estimate_table, index_of, level_names, mean_table
from glmlite.effects.grid import Grid
from glmlite.effects.grid_means import LinearMeans, mean_predictions, require_room
from glmlite.effects.nested_factors import ranks_of
from glmlite.errors import GlmliteError, listing
from glmlite.families import Gamma, Gaussian, Identity, Link, Log, Logit
from glmlite.fitting.capabilities import HasChoosers, HasFamily, HasMean
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.response import response_of
from glmlite.fitting.predictions.mean import on_response_scale
from glmlite.fitting.result import Result, state_of
from glmlite.formula.expression import Apply, Constant, Expression
from glmlite.report import TitledFrame

# The base of each logarithm that a response can be transformed back from.
_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}

# So many means have 4,950 pairs, each with an integral for its p-value.
_MOST_COMPARED = 100
# The studentised range's integral is good to about 1e-11 only, so below this Bonferroni's bound is the closer.
_LEAST_TUKEY = 1e-9


class Transformation(NamedTuple):
    """The logarithm to some `base` of a quantity plus `shift`, or without a base its square root."""

    label: str
    base: float | None
    shift: float

    @classmethod
    def of(cls, response: Expression) -> "Transformation | None":
        """None for a response that is no logarithm and no square root."""
        match response:
            case Apply(function="ufunc", operands=[inner], options={"name": name}) if name in (*_BASES, "sqrt"):
                return cls(response.label, _BASES.get(name), _shift(inner) + (name == "log1p"))
        return None

    def undone(self, table: pd.DataFrame) -> pd.DataFrame:
        """Estimates, standard errors and intervals on the quantity's own scale."""
        values = table[["estimate", "conf_low", "conf_high"]].to_numpy().T
        if self.base is None:
            roots = np.maximum(values, 0)
            values, slope = roots**2, 2 * roots[0]
        else:
            values = self.base**values
            slope = values[0] * np.log(self.base)
        estimate, low, high = values - self.shift
        return table.assign(estimate=estimate, std_error=table["std_error"] * slope, conf_low=low, conf_high=high)


def _shift(inner: Expression) -> float:
    """The constant in ``y + 1`` or ``1 + y``."""
    match inner:
        case Apply(
            function="arithmetic",
            operands=[_, Constant(value=np.ndarray() as value)] | [Constant(value=np.ndarray() as value), _],
            options={"operators": ["+"]},
        ):
            return float(value[0])
    return 0.0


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
        A GLM is averaged on the link scale, with offsets at 0, so that rates are per unit, unless `at` sets an
        exposure. A multinomial or ordinal model has its probabilities averaged.
    factor : str or list of str
        Columns of the data. A nested factor is shown with those that it is nested in, where its levels occur.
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

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson")
    >>> gl.emmeans(model, "tension")["estimate"].round(1).to_dict()
    {'L': 36.2, 'M': 26.2, 'H': 21.6}
    """
    fitted = _state_for_means(model, "emmeans", type)
    with fitted.computing("Averaging"):
        grid, _ = _grid(fitted, factor, by, at)
        names = level_names(fitted, grid.shown)
        if has(fitted, HasMean):
            table = _linear_table(LinearMeans.over(grid, fitted), grid.keys, names, level)
            table = _back_transformed(fitted, table) if type == "response" else table
        else:
            table = mean_table(fitted, list(zip(grid.keys, mean_predictions(grid), strict=True)), names, level)
        title = f"Marginal means on the {type} scale"
        if type == "response" and (transformation := _transformation(fitted)):
            table, title = transformation.undone(table), f"Marginal means, transformed back from {transformation.label}"
    return TitledFrame.of(table, [title, *describe(fitted), *_nesting_lines(grid)])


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
        As for `emmeans`. The adjustment, of p-values and intervals alike, is within each level of `by`,
        and counts only the comparisons that are estimable.
    type : {"response", "link"}, default "response"
        On the response scale, a log link or a response such as ``log(y)`` gives ratios, and a logit link odds
        ratios. Other differences stay on the link scale, as in R.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson")
    >>> gl.pairwise(model, "tension")["estimate"].round(2).to_dict()
    {'L / M': 1.38, 'L / H': 1.68, 'M / H': 1.22}
    """
    fitted = _state_for_means(model, "pairwise", type)
    link = fitted.link if has(fitted, HasMean) else Identity()
    transformation = _transformation(fitted)
    base = _base_of_ratios(link, transformation) if type == "response" else None
    with fitted.computing("Comparing"):
        grid, within = _grid(fitted, factor, by, at)
        table, families = _differences(grid, within, " / " if base else " - ", level)
        counts = np.bincount(families, table["estimate"].notna()).astype(int)[families]
        table = _with_tukey(table, counts, _reference_df(fitted), level)
        if base:
            table = Transformation("", base, 0.0).undone(table)
    title = f"{_comparison_name(link, transformation, as_ratio=bool(base))}, with Tukey's adjustment"
    return TitledFrame.of(table, [f"{title} for {_family_name(counts)}", *describe(fitted), *_nesting_lines(grid)])


def _state_for_means(model: Result, function: str, scale: str) -> Fitted:
    fitted = state_of(model, function, Fitted)
    if has(fitted, HasChoosers):
        raise GlmliteError(
            f"{function} cannot balance a choice model, whose shares depend on each chooser's whole set of "
            "alternatives. Use gl.avg_predictions for shares, or gl.avg_comparisons for their differences."
        )
    fitted.predictor(scale)  # It refuses a scale that the model lacks.
    if scale == "link" and not has(fitted, HasMean):
        raise GlmliteError(f"{function} has no one link scale on which to average this model. Leave out type='link'.")
    return fitted


def _grid(
    fitted: Fitted, factor: str | Sequence[str], by: str | Sequence[str] | None, at: Mapping[str, Any] | None
) -> tuple[Grid, int]:
    """The grid, and how many of its shown columns are those of `by` or factors that these are nested in."""
    if not (named := listed_names(factor, "factor")):
        raise GlmliteError("Name the column whose means are wanted. For one overall mean, use gl.avg_predictions.")
    grid = Grid.of(fitted, at)
    factors, groups = ([grid.name_of(name) for name in names] for names in (named, listed_names(by, "by")))
    if len({*factors, *groups}) < len(factors) + len(groups):
        raise GlmliteError("A column can be named only once among the factor and by=.")
    groups = list(dict.fromkeys(each for name in groups for each in (*grid.outer(name), name)))
    # As in emmeans, the first factor varies fastest, unless others are nested.
    nested = [name for name in factors if name in grid.nests]
    fastest = dict.fromkeys([*nested, *grid.outer(*nested), *factors])
    return grid.showing([*groups, *(name for name in reversed(fastest) if name not in groups)]), len(groups)


def _nesting_lines(grid: Grid) -> list[str]:
    nests = [f"{name} in {listing(nest.outer, quote=False)}" for name, nest in grid.nests.items()]
    return [f"Nested: {'; '.join(nests)}"] if nests else []


def _transformation(fitted: Fitted) -> Transformation | None:
    return None if fitted.outcomes else Transformation.of(response_of(fitted.frame.schema).expression)


def _reference_df(fitted: Fitted) -> float:
    """As in emmeans, t is for the Gaussian and Gamma families only."""
    return fitted.estimates.df if has(fitted, HasFamily) and isinstance(fitted.family, Gaussian | Gamma) else np.inf


def _linear_table(means: LinearMeans, keys: list[Key], names: list[str], level: float) -> pd.DataFrame:
    return estimate_table(means.values, means.variances, index_of(keys, names), level, df=_reference_df(means.fitted))


def _back_transformed(fitted: HasMean, table: pd.DataFrame) -> pd.DataFrame:
    """Link-scale estimates and intervals on the response scale."""
    eta, errors = table["estimate"].to_numpy(), table["std_error"].to_numpy()
    critical = np.nan_to_num((table["conf_high"].to_numpy() - eta) / errors)
    estimate, std_error, low, high = on_response_scale(fitted.link, eta, errors, critical)
    return table.assign(estimate=estimate, std_error=std_error, conf_low=low, conf_high=high)


def _differences(grid: Grid, within: int, sign: str, level: float) -> tuple[pd.DataFrame, Ints]:
    """Each pair of the means that share their first `within` shown columns, and the family of each row."""
    fitted, families = grid.fitted, ranks_of(grid.positions[:, :within])
    sizes = np.bincount(families)
    if not 2 <= sizes.max() <= _MOST_COMPARED:
        raise GlmliteError(
            f"pairwise needs from 2 to {_MOST_COMPARED} means to compare, not {sizes.max():,}. "
            "Name a factor that varies within by=, or choose values with at=."
        )
    require_room(fitted, int(sizes @ (sizes - 1)) // 2 + len(families), "comparisons and means")
    starts = sizes.cumsum() - sizes
    first, second = np.hstack([np.add(np.triu_indices(size, 1), at) for size, at in zip(sizes, starts, strict=True)])
    keys = grid.keys
    compared = [" ".join(reversed(key[within:])) for key in keys]
    labels = [(*keys[a][:within], f"{compared[a]}{sign}{compared[b]}") for a, b in zip(first, second, strict=True)]
    names = [*level_names(fitted, grid.shown[:within], "contrast"), "contrast"]
    if has(fitted, HasMean):
        differences = LinearMeans.over(grid, fitted).differences(first, second)
        return _linear_table(differences, labels, names, level), families[first]
    means, outcomes = mean_predictions(grid), len(fitted.outcomes) or 1
    found = [(label, difference(means[a], means[b])) for label, a, b in zip(labels, first, second, strict=True)]
    # Each outcome's comparisons are a family of their own.
    return mean_table(fitted, found, names, level), (families[first, None] * outcomes + np.arange(outcomes)).ravel()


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


def _with_tukey(table: pd.DataFrame, counts: Ints, df: float, level: float) -> pd.DataFrame:
    """Adjust p-values and intervals. `counts` has, for each row, the number of estimable comparisons in its family."""
    estimates, errors, statistics = table[["estimate", "std_error", "statistic"]].to_numpy().T
    p_values, lows, highs = table[["p_value", "conf_low", "conf_high"]].to_numpy(copy=True).T
    for count in np.unique(counts[counts > 1]):
        distribution, rows = scipy.stats.studentized_range(_number_of_means(count), df), counts == count
        p_values[rows] *= count  # Bonferroni's bound.
        large = rows & (p_values >= _LEAST_TUKEY)
        p_values[large] = np.minimum(distribution.sf(np.sqrt(2) * np.abs(statistics[large])), p_values[large])
        half_width = distribution.ppf(level) / np.sqrt(2) * errors[rows]
        lows[rows], highs[rows] = estimates[rows] - half_width, estimates[rows] + half_width
    return table.assign(p_value=p_values, conf_low=lows, conf_high=highs)


def _number_of_means(comparisons: float) -> float:
    """How many means have so many pairs. As in emmeans, it is a fraction if only some pairs are estimable."""
    return float(1 + np.sqrt(1 + 8 * comparisons)) / 2


def _family_name(counts: Ints) -> str:
    sizes = set(map(_number_of_means, np.unique(counts[counts > 0])))
    return f"{size:.0f} means" if len(sizes) == 1 and (size := sizes.pop()).is_integer() else "the estimable pairs"
