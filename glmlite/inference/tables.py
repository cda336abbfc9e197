"""A model as tables, after R's broom, and several models side by side."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, require_count
from glmlite.errors import GlmliteError, warn
from glmlite.fitting.capabilities import HasFamily, HasLeverage, HasMean, IsBinary
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.result import Result, state_of
from glmlite.inference.binary_measures import binary_measures
from glmlite.inference.diagnostics import influence
from glmlite.inference.same_coefficients import coefficient_keys
from glmlite.report import NamedFrame, TitledFrame

# The conventional levels of significance, each of which earns a star.
_STAR_LEVELS = (0.05, 0.01, 0.001)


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
    state_of(model, "tidy", Fitted)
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

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.glance(model)[["aic", "r2_tjur"]].round(2).to_dict()
    {'aic': 230.34, 'r2_tjur': 0.05}
    """
    fitted = state_of(model, "glance", Fitted)
    figures = _figures(fitted) if data is None else {}
    if data is not None or (has(fitted, IsBinary) and fitted.holds_rows):
        with fitted.computing("Computing"):
            figures |= binary_measures(state_of(model, "glance", IsBinary), data)
    return pd.Series(figures, dtype=float)


def _figures(fitted: Fitted) -> dict[str, float]:
    return {
        "null_deviance": fitted.null_deviance,
        "df_null": fitted.df_null,
        "llf": fitted.llf,
        "aic": fitted.aic,
        "bic": fitted.bic,
        "deviance": fitted.deviance,
        "df_resid": fitted.df_resid,
        "nobs": fitted.nobs,
        "dispersion": fitted.dispersion,
        **{parameter.name: parameter.value for parameter in fitted.estimates.auxiliary},
    }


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


def compare(
    *models: Result, names: Sequence[str] | None = None, exponentiate: bool = False, digits: int = 3
) -> pd.DataFrame:
    """Set several models side by side.

    Parameters
    ----------
    *models : fitted models
    names : list of str, optional
        The columns' titles.
    exponentiate : bool, default False
        Show odds or rate ratios, with their own standard errors.
    digits : int, default 3
        Significant digits. The criteria, of which only differences matter, get one decimal fewer than this.

    Returns
    -------
    pandas.DataFrame
        Text cells, "estimate (standard error)" with R's stars, above each model's size and criteria. Export it
        with ``to_csv``, ``to_excel``, ``to_latex`` or ``to_html``.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.compare(model, gl.update(model, ". ~ . - lwt")).loc["smoke"].tolist()
    ['0.677* (0.325)', '0.704* (0.320)']
    """
    titles = [f"Model {number + 1}" for number in range(len(models))] if names is None else as_list(names)
    if not models or len(titles) != len(models) or len(set(titles)) < len(titles):
        raise GlmliteError("compare needs at least one model, and a different name for each.")
    require_count("digits", digits, 1, 15)
    states = [state_of(model, "compare", Fitted) for model in models]
    rows: dict[Hashable, tuple[str, list[str]]] = {}
    for number, (fitted, keys) in enumerate(zip(states, coefficient_keys(states), strict=True)):
        for key, name, cell in zip(
            keys, fitted.estimates.names, _coefficient_cells(fitted, exponentiate, digits), strict=True
        ):
            rows.setdefault(key, (name, [""] * len(models)))[1][number] = cell
    footers = pd.DataFrame([_footer_cells(fitted, digits) for fitted in states]).T.fillna("")
    lines = [*rows.values(), *zip(footers.index, footers.to_numpy().tolist(), strict=True)]
    table = pd.DataFrame([cells for _, cells in lines], [name for name, _ in lines], titles)
    title = "Exponentiated coefficients" if exponentiate else "Coefficients"
    return TitledFrame.of(table, [title, "Standard errors in brackets; * p < 0.05, ** p < 0.01, *** p < 0.001"])


def _coefficient_cells(fitted: Fitted, exponentiate: bool, digits: int) -> list[str]:
    table = tidy(fitted.as_result(), exponentiate=exponentiate)
    errors = table["std_error"] * (table["estimate"] if exponentiate else 1)
    rows = zip(table["estimate"], errors, table["p_value"], strict=True)
    return [_cell(estimate, error, p_value, digits) for estimate, error, p_value in rows]


def _cell(estimate: float, error: float, p_value: float, digits: int) -> str:
    if not np.isfinite(estimate):
        return "NA" if np.isnan(estimate) else f"{estimate:g}".replace("inf", "Inf")
    if np.isnan(error):
        return f"{_significant(estimate, digits)} (NA)"
    stars = "*" * sum(p_value < cut for cut in _STAR_LEVELS)
    return f"{_significant(estimate, digits)}{stars} ({_significant(error, digits)})"


def _footer_cells(fitted: Fitted, digits: int) -> dict[str, str]:
    cells = {"Observations": f"{fitted.nobs:,}"}
    criteria = {"Log-likelihood": fitted.llf, "AIC": fitted.aic, "BIC": fitted.bic, "Deviance": fitted.deviance}
    cells |= {name: "NA" if np.isnan(value) else f"{value:.{digits - 1}f}" for name, value in criteria.items()}
    if not fitted.fixed_dispersion:
        cells["Dispersion"] = _significant(fitted.dispersion, digits)
    return cells | {own.name.capitalize(): _significant(own.value, digits) for own in fitted.estimates.auxiliary}


def _significant(value: float, digits: int) -> str:
    return f"{value:#.{digits}g}".rstrip(".") if abs(value) < 10**digits else f"{value:.0f}"
