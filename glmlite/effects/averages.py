"""Effects averaged over the rows of a fit or of other data, after R's marginaleffects.

With a row's prediction μ, its weight w, and a column x of the data:

    average prediction   m = Σ w μ / Σ w, which is standardised if some columns are first set in every row
    average comparison   m with x set to one value in every row, against m with x set to another
    average slope        Σ w ∂μ/∂x / Σ w
    elasticity           Σ w x ∂μ/∂x / Σ w μ

Each is carried with its gradient in the coefficients, which gives its standard error by the delta method.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, listed_names
from glmlite.effects.chosen_values import chosen_step, chosen_values, held_line, value_label
from glmlite.effects.columns import (
    Change,
    ColumnSummary,
    columns_in_terms,
    input_columns,
    is_groups,
    require_formula,
    summary_of,
)
from glmlite.effects.contrasts import Contrast, Rows, bracketed, with_fewer_digits
from glmlite.effects.counterfactual import Averages, Groups, average_slopes, averages, predicted_means
from glmlite.effects.delta import Key, Mean, difference, level_names, log_odds_ratio, log_ratio, ratio, reported
from glmlite.effects.hypotheses import Hypotheses
from glmlite.effects.population import Population
from glmlite.engine import progress
from glmlite.errors import GlmliteError, listing
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.impossible_means import warn_of_impossible
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.formula.expression import columns_of
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import TitledFrame

# Each has its function of two means, and the pattern of its label.
_COMPARISONS = {
    "difference": (difference, "{} - {}"),
    "ratio": (ratio, "{} / {}"),
    "lnratio": (log_ratio, "ln({} / {})"),
    "lnor": (log_odds_ratio, "ln(odds({}) / odds({}))"),
}


@knows_habits
def avg_slopes(
    model: Result,
    variable: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: Any = None,
    contrast: Contrast | None = None,
    adjust: str | None = None,
    type: str = "response",
    random: bool | str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Average the prediction's slope in a column, through every term that uses it.

    Parameters
    ----------
    model : fitted model
    variable : str or list of str, optional
        Columns of the data; the default is all that the model uses, but for the groups of random effects. A factor,
        or a column of zeros and ones, gives each level's difference from the first.
    by : str or list of str, optional
        Columns of the data. The average is then taken within each of their groups.
    at : dict, optional
        A value, or a list of values, to set a column to in every row. Each combination gives a row of the table.
    data : data frame, optional
        Rows to average over in place of the fit's. Those with a missing value are left out.
    weights : str or array, optional
        A column, an expression or a value for each row. It multiplies the frequency weights.
    contrast : {"pairwise", "revpairwise", "trt.vs.ctrl", "consec", "poly"} or dict, optional
        Gives contrasts among the table's rows in their place. A dict has each contrast's label and weights.
    adjust : {"none", "tukey", "holm", "bonferroni", "sidak", "fdr", "mvt"}, optional
        For p-values and intervals. The default is "mvt" for "trt.vs.ctrl", and otherwise "none".
    type : {"response", "link"}, default "response"
    random : {True, False, "marginal"}, optional
        For a mixed model, as in its `predict`. By default each row keeps the estimated effects of its own groups, and
        the standard errors take these as known. Those of ``"marginal"`` allow for the error of the variances too.
        In a model with smooths, False sets its ``bs = "re"`` terms to zero.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        Estimates by the delta method, with z tests. Rows count by their frequency weights, not their prior
        weights; a survey's by their sampling weights, with t tests. A model of several outcomes gives a row for each.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.avg_slopes(model, "lwt")["estimate"].round(4).to_dict()
    {('lwt', 'dY/dX'): -0.0027}
    """
    fitted = state_of(model, "avg_slopes", Fitted).require_baseline("avg_slopes")
    hypotheses = Hypotheses.of(contrast, adjust, level, of_means=False)
    with fitted.computing("Averaging"):
        return _effects(
            Population.of(fitted, data, weights, at, by, random), variable, by, type, hypotheses, None, None
        )


@knows_habits
def avg_comparisons(
    model: Result,
    variable: str | Sequence[str] | None = None,
    *,
    values: Any = None,
    comparison: str = "difference",
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: Any = None,
    contrast: Contrast | None = None,
    adjust: str | None = None,
    type: str = "response",
    random: bool | str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Compare average predictions with a column set to one value and to another in every row.

    Parameters
    ----------
    model, variable, by, at, data, weights, contrast, adjust, type, random, level
        As for `avg_slopes`.
    values : pair or number, optional
        ``(a, b)`` compares every row at b with every row at a, for numbers or levels. A number is a step from each
        row's own value. By default each level is compared with the first, and a number with itself plus 1.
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
    >>> gl.avg_comparisons(model, "lwt", values=(100, 150))["estimate"].round(3).to_dict()
    {('lwt', '150 - 100'): -0.14}
    """
    require_choice("comparison", comparison, list(_COMPARISONS))
    fitted = state_of(model, "avg_comparisons", Fitted).require_baseline("avg_comparisons")
    hypotheses = Hypotheses.of(contrast, adjust, level, of_means=False)
    if values is not None and variable is None:
        raise GlmliteError(
            "values= needs the variable that is to take them, as in avg_comparisons(m, 'age', values=5)."
        )
    with fitted.computing("Averaging"):
        return _effects(
            Population.of(fitted, data, weights, at, by, random), variable, by, type, hypotheses, comparison, values
        )


@knows_habits
def avg_predictions(
    model: Result,
    by: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: Any = None,
    contrast: Contrast | None = None,
    adjust: str | None = None,
    type: str = "response",
    random: bool | str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Average the predictions in groups of rows, or with some columns set in every row.

    Parameters
    ----------
    model : fitted model
    by : str or list of str, optional
        Columns of the data, whether or not the model uses them. Rows where one is missing are left out.
    at, data, weights, contrast, adjust, type, random, level
        As for `avg_slopes`. `at` gives standardised means or risks. Pairs have Tukey's adjustment by default.

    Returns
    -------
    pandas.DataFrame

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.avg_predictions(model, by="smoke")["estimate"].round(3).to_dict()
    {'0': 0.252, '1': 0.405}
    >>> gl.avg_predictions(model, at={"smoke": [0, 1]})["estimate"].round(3).to_dict()
    {'0': 0.256, '1': 0.399}
    """
    fitted = state_of(model, "avg_predictions", Fitted).require_baseline("avg_predictions")
    hypotheses = Hypotheses.of(contrast, adjust, level, of_means=True)
    with fitted.computing("Averaging"):
        population = Population.of(fitted, data, weights, at, by, random)
        groups = Groups.of(population, by)
        found = {key or ("all",): mean for key, mean in predicted_means(population, type, groups).items()}
        _check_means(fitted, type, found.values())
        names = level_names(fitted, [*population.settings.names, *groups.names]) or ["rows"]
        return _table(
            _on_scale("Average predictions", type), population, groups, list(found.items()), names, hypotheses
        )


@knows_habits
def elasticities(
    model: Result, variable: str, *, random: bool | str | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Estimate the elasticity of each predicted share, or of a GLM's average prediction.

    Parameters
    ----------
    model : fitted model
    variable : str
        A column of numbers. In a choice model, an attribute such as a price is raised for one alternative at a
        time, which gives own and cross elasticities.
    random : {True, False, "marginal"}, optional
        For a mixed model, as for `avg_slopes`.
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
    fitted = state_of(model, "elasticities", Fitted).require_baseline("elasticities")
    with fitted.computing("Averaging"):
        population, overall = Population.of(fitted, random=random), Groups()
        summary = summary_of(population.fitted, variable)
        name = summary.column.name
        if summary.levels or summary.column.in_days is not None:
            raise GlmliteError(f"{name} is a factor or a date, which has no per cent. Use gl.avg_comparisons.")
        mean = predicted_means(population, "response", overall)[()]
        slopes = average_slopes(population, "response", summary, overall, in_log=True)
        found = [((f"{name} of {each}" if each else name,), ratio(own[()][0], mean)) for each, own in slopes.items()]
        found = [(key, _if_testable(population.fitted, name, own)) for key, own in found]
        hypotheses = Hypotheses.of(None, None, level, of_means=False)
        return _table("Elasticities", population, overall, found, ["term"], hypotheses)


def _effects(
    population: Population,
    variable: str | Sequence[str] | None,
    by: str | Sequence[str] | None,
    scale: str,
    hypotheses: Hypotheses,
    comparison: str | None,
    values: Any,
) -> pd.DataFrame:
    """The table of comparisons or, without a `comparison`, of slopes."""
    fitted, summaries = population.fitted, _varied(population, variable, values)
    groups = Groups.of(population, by)
    found: list[tuple[Key, Mean]] = []
    for summary in progress.counted(summaries, "variable"):
        column = summary.column.name
        if comparison is None and not _levels(summary):
            labels, by_target = ["dY/dX"], average_slopes(population, scale, summary, groups)
        else:
            labels, by_target = _comparisons(population, summary, scale, groups, comparison or "difference", values)
        for target, by_group in by_target.items():
            term = f"{column} of {target}" if target else column
            found += [
                ((term, label, *key), _if_testable(fitted, column, effects[position]))
                for position, label in enumerate(labels)
                for key, effects in by_group.items()
            ]
    names = ["term", "contrast", *level_names(fitted, [*population.settings.names, *groups.names], "term", "contrast")]
    title = _on_scale("Average slopes" if comparison is None else "Average comparisons", scale)
    return _table(title, population, groups, found, names, hypotheses, null=float(comparison == "ratio"))


def _if_testable(fitted: Fitted, column: str, effect: Mean) -> Mean:
    """An effect that comes only from the groups' estimates has no standard error, since these are taken as known."""
    if has(fitted, HasRandomEffects) and column not in columns_of(*replace(fitted.specification, random=()).inputs):
        return Mean(effect.values, effect.gradients * np.nan)
    return effect


def _varied(population: Population, variable: str | Sequence[str] | None, values: Any) -> list[ColumnSummary]:
    """The columns whose effects are wanted. One that `at` sets can have a slope or a step from there, and no more."""
    fitted, held = population.fitted, population.settings.names
    require_formula(fitted)
    summaries = []
    for name in columns_in_terms(fitted) if variable is None else listed_names(variable, "variable"):
        summary = summary_of(fitted, name, population.in_place_of_fit, to_be_set=name in held)
        is_replaced = _levels(summary) if values is None else pd.api.types.is_list_like(values)
        if not (is_replaced and summary.column.name in held):
            summaries.append(summary)
        elif variable is not None:
            raise GlmliteError(
                f"{summary.column.name!r} is both set by at= and varied between other values. Leave it out of at=, "
                "and choose two values with gl.avg_comparisons(..., values=(a, b))."
            )
    if not summaries:
        raise GlmliteError(
            "The model uses no named column whose effect could be averaged. "
            + ("Leave one out of at=." if held else "Fit it with a formula that has one.")
        )
    return summaries


def _levels(summary: ColumnSummary) -> tuple[str, ...] | None:
    """Those of a factor, or of a column of zeros and ones."""
    return ("0", "1") if summary.has_two_values and (summary.low, summary.high) == (0, 1) else summary.levels


def _comparisons(
    population: Population, summary: ColumnSummary, scale: str, groups: Groups, comparison: str, values: Any
) -> tuple[list[str], Averages]:
    """The comparisons of one column, and their labels."""
    compare, pattern = _COMPARISONS[comparison]
    labels, changes = _changes(summary, values, pattern)
    found = averages(population, scale, summary.column.name, changes, groups)
    _check_means(population.fitted, scale, (mean for own in found.values() for means in own.values() for mean in means))
    return labels, {
        target: {key: [compare(mean, baseline) for mean in others] for key, (baseline, *others) in by_group.items()}
        for target, by_group in found.items()
    }


def _check_means(fitted: Fitted, scale: str, means: Iterable[Mean]) -> None:
    if scale == "response":
        warn_of_impossible(fitted, np.concatenate([mean.values for mean in means]))


def _changes(summary: ColumnSummary, values: Any, pattern: str) -> tuple[list[str], list[Change]]:
    """The labels of a column's comparisons; and its baseline, followed by what each compares with that."""
    chosen: Sequence[Any] | None = _levels(summary) if values is None else None
    if pd.api.types.is_list_like(values):
        given = as_list(values)
        chosen = chosen_values(summary, given, "values")
        if isinstance(values, Mapping | set) or not len(given) == len(set(chosen)) == 2:
            raise GlmliteError(
                f"values= needs two different values of {summary.column.name!r}, as (from, to), or one step, not "
                f"{values!r}. For more, use gl.avg_predictions with at= and contrast=."
            )
    if chosen is None:
        step = chosen_step(summary, 1 if values is None else values)
        return with_fewer_digits([f"{'+' if step > 0 else ''}{value_label(step)}"]), [
            summary.shift_by(0),
            summary.shift_by(step),
        ]
    if len(chosen) < 2:
        raise GlmliteError(
            f"{summary.column.name} has just one level in data=, so there is nothing to compare. Give more rows."
        )
    labels = with_fewer_digits(list(map(value_label, chosen)))
    baseline, *others = labels if "({})" in pattern else map(bracketed, labels)
    return [pattern.format(other, baseline) for other in others], list(map(summary.set_to, chosen))


def _on_scale(title: str, scale: str) -> str:
    return f"{title} on the link scale" if scale == "link" else title


def _table(
    title: str,
    population: Population,
    groups: Groups,
    found: Sequence[tuple[Key, Mean]],
    names: list[str],
    hypotheses: Hypotheses,
    null: float = 0.0,
) -> pd.DataFrame:
    """The estimates or their contrasts, under a heading that says what they are averages of."""
    fitted, keys = population.fitted, [key for key, _ in found]
    differs = [len(set(parts)) > 1 for parts in zip(*keys, strict=True)]
    labels = [" ".join(compress(key, differs) if any(differs) else key) for key in keys]
    if hypotheses.contrast is not None:
        _require_no_groups(fitted, groups)
    estimates = Mean.joined([mean for _, mean in found])
    table, ending = hypotheses.tested(fitted, estimates, Rows(keys, names, 0, labels), null=null)
    lines = [*describe(fitted), population.described(lambda table: groups.of_rows(table) >= 0, groups.names)]
    lines += held_line(population.settings.labels, *_own_offsets(population))
    if hypotheses.contrast is not None:
        title = f"Contrasts of {title.lower()}"
        between = listing(compress(names, differs), quote=False) or "the outcomes" * bool(fitted.outcomes) or "one row"
        same = [f"; {name} is {part}" for name, part, own in zip(names, keys[0], differs, strict=True) if not own]
        lines.append(f"Contrasted: {between}{''.join(same) if names != ['rows'] else ''}")
    return TitledFrame.of(reported(fitted, table), [title + ending, *lines], notes=population.notes)


def _require_no_groups(fitted: Fitted, groups: Groups) -> None:
    """Refuse to contrast the groups of a random effect, whose estimates the standard errors take as known."""
    only_groups = set(columns_of(*filter(is_groups, fitted.predictor("response").inputs))) - set(input_columns(fitted))
    if found := [name for name in groups.names if name in only_groups]:
        raise GlmliteError(
            f"contrast= cannot compare the groups of {found[0]!r}, as the tests would take their random effects as "
            "known. See model.random_effects and random_effects_se, or give these groups fixed effects."
        )


def _own_offsets(population: Population) -> list[str]:
    """The offsets in which `at` does not set every column."""
    offsets = (each for part in population.fitted.description.parts for each in part.offsets)
    own = [each.label for each in offsets if set(columns_of(each.expression)) - set(population.settings.names)]
    return [f"each row's own {listing(own, quote=False)}"] if own else []
