"""A model as tables, after R's broom."""

from typing import Any

import numpy as np
import pandas as pd

from glmlite.errors import warn
from glmlite.inference.binary_measures import binary_measures
from glmlite.inference.diagnostics import influence
from glmlite.inference.outcomes import is_binary
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import Result, require_model
from glmlite.report import NamedFrame, TitledFrame

_FIGURES = ("null_deviance", "df_null", "llf", "aic", "bic", "deviance", "df_resid", "nobs", "dispersion")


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
    """
    require_model(model, "tidy")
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
    return TitledFrame.of(table, [])


def glance(model: Result, data: Any = None) -> "pd.Series[float]":
    """Summarise a model's fit in a few numbers.

    Parameters
    ----------
    model : fitted model
    data : data frame, optional
        For a binary model: new rows on which to compute the pseudo-R² measures and Brier's score, alone.

    Returns
    -------
    pandas.Series
        Deviances, degrees of freedom, ``llf``, ``aic``, ``bic`` and ``nobs``. A binary model with its rows in
        memory adds ``r2_mcfadden``, ``r2_nagelkerke``, ``r2_tjur``, ``r2_mckelvey_zavoina`` and ``brier``.
    """
    require_model(model, "glance")
    figures = {}
    if data is None:
        figures = {name: getattr(model, name) for name in _FIGURES}
        if hasattr(model, "theta"):
            figures["theta"] = model.theta
    if data is not None or (is_binary(model) and model.holds_rows):
        with model.computing("Computing"):
            figures |= binary_measures(model, data)  # type: ignore[arg-type]
    return pd.Series(figures, dtype=float)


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
        on its own rows ``.resid`` (deviance residuals) and the columns of `influence`. Other models add each
        outcome's probability.
    """
    require_model(model, "augment")
    frame = model.data_for_predictions(data, "augment")
    added = _glm_columns(model, data) if isinstance(model, GLMResult) else model.predict(data)
    return NamedFrame(frame.assign(**{f".{name}": column.to_numpy() for name, column in added.items()}))


def _glm_columns(model: GLMResult, data: Any) -> dict[str, Any]:
    interval = model.predict_interval(data)
    columns = {"fitted": interval["fit"], "se": interval["se"], "linear_predictor": model.predict(data, type="link")}
    if data is None:
        columns |= {"resid": model.resid_deviance, **influence(model)}
    return columns
