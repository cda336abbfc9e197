"""Marginal means over a balanced grid of the predictors, and contrasts among them, after R's emmeans.

With a link g, a marginal mean is g⁻¹(l'β), where l is the mean of the grid's rows of the design. Its test and interval
come from l'β, which has the variance l'Vl. Other models have their predictions averaged, and use the delta method.
A contrast of means has the same contrast of their l, and on a log or logit scale is the logarithm of a ratio.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, listed_names
from glmlite.effects.chosen_values import held_line, value_label
from glmlite.effects.columns import ColumnSummary, columns_in_terms, require_within_sets
from glmlite.effects.contrasts import Contrast, Rows
from glmlite.effects.delta import Mean, level_names, reported, require_room
from glmlite.effects.grid import Grid
from glmlite.effects.grid_means import LinearMeans, mean_predictions, sets_exposure
from glmlite.effects.hypotheses import Estimated, Hypotheses
from glmlite.effects.mixed import as_asked
from glmlite.errors import GlmliteError, listing
from glmlite.families import Gamma, Gaussian, Identity, Link, Log, Logit
from glmlite.fitting.capabilities import HasChoosers, HasFamily, HasMean
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.response import response_of
from glmlite.fitting.impossible_means import warn_of_impossible
from glmlite.fitting.predictions.mean import on_response_scale
from glmlite.fitting.result import Result, state_of
from glmlite.formula.expression import Apply, Constant, Expression
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import TitledFrame

# The base of each logarithm that a response can be transformed back from.
_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}


class Transformation(NamedTuple):
    """The logarithm to some `base` of a quantity plus `shift`, or without a base its square root."""

    label: str
    base: float | None
    shift: float

    @classmethod
    def of(cls, response: Expression) -> "Transformation | None":
        """None for a response that is no logarithm and no square root."""
        match getattr(response, "in_r_syntax", None) or response:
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


@knows_habits
def emmeans(
    model: Result,
    factor: str | Sequence[str],
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    contrast: Contrast | None = None,
    adjust: str | None = None,
    type: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """Estimate each level's mean, with other factors balanced and numbers at their means.

    Parameters
    ----------
    model : fitted model
        A GLM is averaged on the link scale, with offsets at 0, so that rates are per unit, unless `at` sets an
        exposure. A multinomial or ordinal model has its probabilities averaged. A mixed model's random effects are
        at zero; for the mean over them, use `avg_predictions`.
    factor : str or list of str
        Columns of the data. A nested factor is shown with those that it is nested in, where its levels occur.
    by : str or list of str, optional
        Columns within whose levels the means are given.
    at : dict, optional
        Values for some columns, in place of their means or all their levels. A number with only two values
        is otherwise treated as a factor.
    weights : {"equal", "proportional"}, default "equal"
        How the other factors' combinations count: all alike, or by their shares of the data.
    contrast : {"pairwise", "revpairwise", "trt.vs.ctrl", "consec", "poly"} or dict, optional
        Gives contrasts of the means in their place, within each level of `by`. A dict has each contrast's label and
        weights. They are ratios where `pairwise` gives ratios, if their weights add up to zero.
    adjust : {"none", "tukey", "holm", "bonferroni", "sidak", "fdr", "mvt"}, optional
        For p-values and intervals, within each level of `by`. The default is "tukey" for all pairs, "mvt" for
        "trt.vs.ctrl", and otherwise "none".
    type : {"response", "link"}, default "response"
        The response scale also undoes a logarithm or a square root on the formula's left, as in ``log(y + 1)``.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        NaN where a mean is not estimable. A GLM's tests are of the link-scale mean being zero. A linear mixed
        model has a column ``df``, by Satterthwaite's method.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson")
    >>> gl.emmeans(model, "tension")["estimate"].round(1).to_dict()
    {'L': 36.2, 'M': 26.2, 'H': 21.6}
    >>> gl.emmeans(model, "tension", contrast="trt.vs.ctrl")["estimate"].round(2).to_dict()
    {'M / L': 0.73, 'H / L': 0.6}
    """
    fitted = _state_for_means(model, "emmeans", type)
    if not (hypotheses := Hypotheses.of(contrast, adjust, level, of_means=True)).are_differences:
        state_of(model, "emmeans", Fitted).require_baseline("emmeans")
    return _table(fitted, factor, by, at, weights, hypotheses, type)


@knows_habits
def pairwise(
    model: Result,
    factor: str | Sequence[str],
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    adjust: str = "tukey",
    type: str = "response",
    level: float = 0.95,
) -> pd.DataFrame:
    """Compare each pair of a factor's marginal means, with Tukey's adjustment.

    Parameters
    ----------
    model, factor, by, at, weights, adjust, level
        As for `emmeans`. The adjustment, of p-values and intervals alike, is within each level of `by`,
        and counts the comparisons that the design can estimate, even if separation leaves them no test.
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
    return _table(fitted, factor, by, at, weights, Hypotheses.of("pairwise", adjust, level, of_means=True), type)


def _table(
    fitted: Fitted,
    factor: str | Sequence[str],
    by: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    weights: str,
    hypotheses: Hypotheses,
    scale: str,
) -> pd.DataFrame:
    """The means or their contrasts. They are tested on the scale on which they are averaged, and then transformed."""
    if not isinstance(weights, str):
        raise GlmliteError("weights must be 'equal' or 'proportional' here. To weight rows, use gl.avg_predictions.")
    require_choice("weights", weights, ["equal", "proportional"])
    fitted, notes = as_asked(fitted, None, default=False, shown=list(map(str, [*as_list(factor), *as_list(by)])))
    link, transformation = fitted.link if has(fitted, HasMean) else Identity(), _transformation(fitted)
    base = _base_of_ratios(link, transformation) if scale == "response" and hypotheses.are_differences else None
    with fitted.computing("Averaging"):
        grid, within = _grid(fitted, factor, by, at)
        grid = replace(grid, is_proportional=weights == "proportional")
        rows, sign = _rows(grid, within, hypotheses), "/" if base else "-"
        table, ending = hypotheses.tested(fitted, _means(grid, scale), rows, with_t=_has_t_tests(fitted), sign=sign)
        title = f"Marginal means on the {scale} scale"
        if hypotheses.contrast is not None:
            title = _comparison_name(link, transformation, hypotheses, as_ratio=bool(base))
            table = Transformation("", base, 0.0).undone(table) if base else table
        elif scale == "response":
            table = _back_transformed(fitted, table) if has(fitted, HasMean) else table
            if transformation:
                table = transformation.undone(table)
                title = f"Marginal means, transformed back from {transformation.label}"
    if fitted.estimates.satterthwaite:
        notes = (*notes, "Degrees of freedom: Satterthwaite's.")
    heading = [title + ending, *describe(fitted), *_grid_lines(grid), *_nesting_lines(grid)]
    return TitledFrame.of(reported(fitted, table), heading, notes=notes)


def _means(grid: Grid, scale: str) -> Estimated:
    fitted = grid.fitted
    return LinearMeans.over(grid, fitted) if has(fitted, HasMean) else Mean.joined(mean_predictions(grid, scale))


def _rows(grid: Grid, within: int, hypotheses: Hypotheses) -> Rows:
    require_room(grid.fitted, len(grid.positions), "means")
    keys = grid.keys
    if hypotheses.contrast is None:
        return Rows(keys, level_names(grid.fitted, grid.shown), within)
    labels = [" ".join(reversed(key[within:])) for key in keys]
    return Rows(keys, level_names(grid.fitted, grid.shown[:within], "contrast"), within, labels)


def _state_for_means(model: Result, function: str, scale: str) -> Fitted:
    fitted = state_of(model, function, Fitted)
    if has(fitted, HasChoosers):
        raise GlmliteError(
            f"{function} cannot balance a choice model, whose shares depend on each chooser's whole set of "
            "alternatives. Use gl.avg_predictions for shares, or gl.avg_comparisons for their differences."
        )
    fitted = fitted.for_marginal_means(scale)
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
    for name in factors:
        require_within_sets(fitted, name)
    groups = list(dict.fromkeys(each for name in groups for each in (*grid.outer(name), name)))
    # As in emmeans, the first factor varies fastest, unless others are nested.
    nested = [name for name in factors if name in grid.nests]
    fastest = dict.fromkeys([*nested, *grid.outer(*nested), *factors])
    return grid.showing([*groups, *(name for name in reversed(fastest) if name not in groups)]), len(groups)


def _grid_lines(grid: Grid) -> list[str]:
    """What the means are averaged over, and what is held."""
    fitted = grid.fitted
    has_no_offsets = has(fitted, HasMean) and bool(fitted.specification.offsets) and not sets_exposure(grid)
    hidden = [name for name in (columns_in_terms(fitted) if has_no_offsets else grid.values) if name not in grid.shown]
    held, averaged = {}, []
    for name in hidden:
        values = grid.values[name]
        if name in grid.chosen:
            held[name] = list(map(value_label, values))
        elif len(values) == 1:
            held[name] = [value_label(values[0]) if grid.summaries[name].levels else _mean_label(grid.summaries[name])]
        if len(values) > 1:
            averaged.append(name)
    weights = "weighted as in the data" if grid.is_proportional else "with equal weights"
    lines = [f"Averaged over: {listing(averaged, 12, quote=False)}, {weights}"] if averaged else []
    return lines + held_line(held, *(["offsets of 0"] if has_no_offsets else []))


def _mean_label(summary: ColumnSummary) -> str:
    if summary.column.in_days is not None and summary.column.since_1970:
        moment = pd.Timestamp(round(summary.mean * summary.seconds_per_unit), unit="s")
        return f"{moment} (mean)"
    # A year needs its decimals as much as an age does.
    digits = 4 + int(np.log10(abs(summary.mean) / (summary.high - summary.low or np.inf) + 1))
    return f"{summary.mean:.{digits}g} (mean)"


def _nesting_lines(grid: Grid) -> list[str]:
    nests = [f"{name} in {listing(nest.outer, quote=False)}" for name, nest in grid.nests.items()]
    return [f"Nested: {'; '.join(nests)}"] if nests else []


def _transformation(fitted: Fitted) -> Transformation | None:
    return None if fitted.outcomes else Transformation.of(response_of(fitted.frame.schema).expression)


def _has_t_tests(fitted: Fitted) -> bool:
    """As in emmeans, t is for the Gaussian and Gamma families only."""
    return has(fitted, HasFamily) and isinstance(fitted.family, Gaussian | Gamma)


def _back_transformed(fitted: HasMean, table: pd.DataFrame) -> pd.DataFrame:
    """Link-scale estimates and intervals on the response scale."""
    eta, errors = table["estimate"].to_numpy(), table["std_error"].to_numpy()
    critical = np.nan_to_num((table["conf_high"].to_numpy() - eta) / errors)
    estimate, std_error, low, high = on_response_scale(fitted.link, eta, errors, critical)
    warn_of_impossible(fitted, estimate)
    return table.assign(estimate=estimate, std_error=std_error, conf_low=low, conf_high=high)


def _base_of_ratios(link: Link, transformation: Transformation | None) -> float | None:
    """If differences on the link scale are logarithms of ratios, their base."""
    if transformation is None:
        return np.e if isinstance(link, Log | Logit) else None
    return transformation.base if isinstance(link, Identity) and not transformation.shift else None


def _comparison_name(
    link: Link, transformation: Transformation | None, hypotheses: Hypotheses, *, as_ratio: bool
) -> str:
    if as_ratio:
        return "Odds ratios" if isinstance(link, Logit) else "Ratios"
    noun = "Differences" if hypotheses.are_differences else "Combinations of means"
    subject = f"{noun} in {transformation.label}" if transformation else noun
    return subject if isinstance(link, Identity) else f"{subject} on the {link.name} scale"
