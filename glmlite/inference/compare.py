"""Several models side by side."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, require_count
from glmlite.errors import GlmliteError
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.result import Result, state_of
from glmlite.inference.same_coefficients import coefficient_keys
from glmlite.inference.tables import tidy
from glmlite.report import TitledFrame

# The conventional levels of significance, each of which earns a star.
_STAR_LEVELS = (0.05, 0.01, 0.001)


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
