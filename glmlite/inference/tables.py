"""A model as tables, after R's broom."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import as_list
from glmlite.data.foreign import is_query
from glmlite.data.table import Table
from glmlite.errors import GlmliteError, warn
from glmlite.fitting.capabilities import HasFamily, HasLeverage, HasMean
from glmlite.fitting.display import covariance_lines, interval_name
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.inference.diagnostics import influence
from glmlite.inference.random_tables import effect_rows, parameter_rows
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import NamedFrame, TitledFrame

_EFFECTS = ["fixed", "ran_pars", "ran_vals"]


@knows_habits
def tidy(
    model: Result,
    *,
    effects: str | Sequence[str] = "fixed",
    conf_int: bool = False,
    exponentiate: bool = False,
    level: float = 0.95,
) -> pd.DataFrame:
    """Tabulate the coefficients.

    Parameters
    ----------
    model : fitted model
    effects : {"fixed", "ran_pars", "ran_vals"} or a list of them, default "fixed"
        As in broom.mixed, the last two are a mixed model's standard deviations and correlations, and its groups'
        effects.
    conf_int : bool, default False
        Add the intervals of ``model.conf_int()``. A group's effect gets a normal one from its conditional standard
        deviation.
    exponentiate : bool, default False
        Give odds or rate ratios: the estimates and intervals are exponentiated, and the other columns are not.
        Nor are standard deviations and correlations.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        ``estimate``, ``std_error``, ``statistic`` and ``p_value``, then ``conf_low`` and ``conf_high``. A linear mixed
        model has ``df`` too, and a regularized one only ``estimate``. The index is ``term``, after ``effect``,
        ``group`` and ``level`` where these are needed.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.tidy(model, exponentiate=True)["estimate"].round(2).to_dict()
    {'(Intercept)': 1.86, 'lwt': 0.99, 'smoke': 1.97}
    >>> model = gl.fit_mixed("Reaction ~ Days + (1 | Subject)", gl.datasets.sleepstudy())
    >>> gl.tidy(model, effects="ran_pars")["estimate"].round(1).to_dict()
    {('Subject', 'sd__(Intercept)'): 37.1, ('Residual', 'sd__Observation'): 31.0}
    """
    fitted = state_of(model, "tidy", Fitted)
    wanted = as_list(effects)
    for effect in wanted or [effects]:
        require_choice("effects", effect, _EFFECTS)
    if exponentiate and set(wanted) == {"ran_pars"}:
        raise GlmliteError("The exponentials of standard deviations are no ratios. Leave out exponentiate=True.")
    if not conf_int and level != 0.95:
        warn(f"level={level!r} is for the intervals, which tidy gives only with conf_int=True.")
    tables = {effect: _rows_of(model, effect, level if conf_int else None) for effect in dict.fromkeys(wanted)}
    for table in (own for effect, own in tables.items() if exponentiate and effect != "ran_pars"):
        with np.errstate(over="ignore"):
            for name in ("estimate", "conf_low", "conf_high") if conf_int else ("estimate",):
                table[name] = np.exp(table[name])
    notes = _tidy_notes(fitted, wanted, conf_int, exponentiate, level)
    if len(tables) > 1:
        return TitledFrame.of(_stacked(tables), notes=notes, gap="")
    return TitledFrame.of(tables[wanted[0]], notes=notes, rows="term" if wanted[0] == "fixed" else None)


def _rows_of(model: Result, effect: str, level: float | None) -> pd.DataFrame:
    """With intervals if there is a `level`."""
    if effect != "fixed":
        rows = parameter_rows if effect == "ran_pars" else effect_rows
        return rows(state_of(model, f"tidy(effects={effect!r})", HasRandomEffects), level)
    fitted = state_of(model, "tidy", Fitted).for_tables
    estimates, model = fitted.estimates, Result(fitted)
    df = {"df": np.where(np.isfinite(estimates.values), estimates.own_df, np.nan)} if estimates.satterthwaite else {}
    table = pd.DataFrame(
        {"estimate": model.params, "std_error": model.bse, "statistic": model.tvalues, **df, "p_value": model.pvalues}
    )
    if not fitted.has_errors:
        table = table[["estimate"]]
    if level is not None:
        table[["conf_low", "conf_high"]] = fitted.intervals_of(list(range(len(table))), level, None).to_numpy()
    return table


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, with an empty label where a row has no group or no level."""
    parts = [own.reset_index(names="term" if effect == "fixed" else None) for effect, own in tables.items()]
    table = pd.concat(own.assign(effect=effect) for effect, own in zip(tables, parts, strict=True))
    labels = [name for name in ("effect", "group", "level", "term") if name in table]
    table = table.fillna(dict.fromkeys(labels, "")).set_index(labels)
    return table[sorted(table, key=lambda name: str(name).startswith("conf_"))]


def _tidy_notes(fitted: Fitted, effects: list[str], conf_int: bool, exponentiate: bool, level: float) -> list[str]:
    errors = ", and their standard errors are not" * fitted.has_errors
    notes = [f"The estimates are exponentiated{errors}."] if exponentiate else []
    if exponentiate and "ran_pars" in effects:
        notes.append("Nor are the rows of ran_pars.")
    if conf_int:
        of_groups = "normal, from the groups' conditional standard deviations"
        kinds = dict.fromkeys(of_groups if own == "ran_vals" else interval_name(fitted, None) for own in effects)
        notes.append(f"Intervals: {100 * level:g}%, {'; '.join(kinds)}")
    return [*notes, *covariance_lines(fitted)]


@knows_habits
def augment(model: Result, data: Any = None) -> pd.DataFrame:
    """Put a model's predictions and diagnostics beside its data.

    Parameters
    ----------
    model : fitted model
    data : data frame, optional
        New rows, which get only predictions. The default is the rows of the fit, with the columns that it used.

    Returns
    -------
    pandas.DataFrame
        The new columns start with a dot. A GLM adds ``.fitted`` (the mean), ``.se`` and ``.linear_predictor``, and
        on its own rows ``.resid`` (deviance residuals) and the columns of `influence`. A model of several
        outcomes adds the probability of each. A mixed model's columns are given its groups' effects, and in place of
        ``.se`` it has ``.fixed``, the mean with effects of zero. A regularized model has no ``.se``.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.augment(model, {"lwt": [100], "smoke": [1]}).columns.tolist()
    ['lwt', 'smoke', '.fitted', '.se', '.linear_predictor']
    """
    fitted = state_of(model, "augment", Fitted)
    if is_query(data):
        # Run twice, a query may give its rows in another order.
        data = Table.of(data)
    frame = fitted.data_for_predictions(data, "augment")
    if has(fitted, HasMean):
        added = _columns_of_mean(fitted, data)
    else:
        predicted = fitted.predict(data, "response")
        added = predicted if fitted.outcomes else {"fitted": predicted}
    return NamedFrame(frame.assign(**{f".{name}": column.to_numpy() for name, column in added.items()}))


def _columns_of_mean(fitted: HasMean, data: Any) -> dict[str, Any]:
    if has(fitted, HasRandomEffects):
        without = fitted.with_random(False)
        columns = {"fitted": fitted.predict(data, "response"), "fixed": without.predict(data, "response")}
    elif not fitted.has_errors:
        columns = {"fitted": fitted.predict(data, "response")}
    else:
        interval = fitted.predict_interval(data, "response", 0.95)
        columns = {"fitted": interval["fit"], "se": interval["se"]}
    columns["linear_predictor"] = fitted.predict(data, "link")
    if data is None and has(fitted, HasFamily):
        columns["resid"] = fitted.residuals("deviance")
    if data is None and has(fitted, HasLeverage):
        columns |= dict(influence(fitted.as_result()))
    return columns
