"""A model as tables, after R's broom."""

from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.foreign import is_query
from glmlite.data.table import Table
from glmlite.errors import warn
from glmlite.fitting.capabilities import HasFamily, HasLeverage, HasMean
from glmlite.fitting.display import covariance_lines, interval_name
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.result import Result, state_of
from glmlite.inference.diagnostics import influence
from glmlite.refusals import knows_habits
from glmlite.report import NamedFrame, TitledFrame


@knows_habits
def tidy(model: Result, *, conf_int: bool = False, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
    """Tabulate the coefficients.

    Parameters
    ----------
    model : fitted model
    conf_int : bool, default False
        Add the intervals of ``model.conf_int()``.
    exponentiate : bool, default False
        Give odds or rate ratios: the estimates and intervals are exponentiated, and the other columns are not.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        ``estimate``, ``std_error``, ``statistic`` and ``p_value``, then ``conf_low`` and ``conf_high``.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.tidy(model, exponentiate=True)["estimate"].round(2).to_dict()
    {'(Intercept)': 1.86, 'lwt': 0.99, 'smoke': 1.97}
    """
    fitted = state_of(model, "tidy", Fitted)
    table = pd.DataFrame(
        {"estimate": model.params, "std_error": model.bse, "statistic": model.tvalues, "p_value": model.pvalues}
    )
    if conf_int:
        table[["conf_low", "conf_high"]] = model.conf_int(level=level).to_numpy()
    elif level != 0.95:
        warn(f"level={level!r} is for the intervals, which tidy gives only with conf_int=True.")
    if exponentiate:
        with np.errstate(over="ignore"):
            for name in ("estimate", "conf_low", "conf_high") if conf_int else ("estimate",):
                table[name] = np.exp(table[name])
    return TitledFrame.of(table, notes=_tidy_notes(fitted, conf_int, exponentiate, level), rows="term")


def _tidy_notes(fitted: Fitted, conf_int: bool, exponentiate: bool, level: float) -> list[str]:
    notes = ["The estimates are exponentiated, and their standard errors are not."] if exponentiate else []
    if conf_int:
        notes.append(f"Intervals: {100 * level:g}%, {interval_name(fitted, None)}")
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
        outcomes adds the probability of each.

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
    interval = fitted.predict_interval(data, "response", 0.95)
    columns = {"fitted": interval["fit"], "se": interval["se"], "linear_predictor": fitted.predict(data, "link")}
    if data is None and has(fitted, HasFamily):
        columns["resid"] = fitted.residuals("deviance")
    if data is None and has(fitted, HasLeverage):
        columns |= dict(influence(fitted.as_result()))
    return columns
