"""Several models in one table of text, as for a paper."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from glmlite.errors import GlmliteError
from glmlite.inference.identity import identities
from glmlite.inference.tables import tidy
from glmlite.models.arguments import as_list, require_count
from glmlite.models.result import Result, require_model
from glmlite.report import TitledFrame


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
    """
    titles = [f"Model {number + 1}" for number in range(len(models))] if names is None else as_list(names)
    if not models or len(titles) != len(models) or len(set(titles)) < len(titles):
        raise GlmliteError("compare needs at least one model, and a different name for each.")
    require_count("digits", digits, 1, 15)
    for model in models:
        require_model(model, "compare")
    rows: dict[Hashable, tuple[str, list[str]]] = {}
    for number, (model, keys) in enumerate(zip(models, identities(models), strict=True)):
        for key, name, cell in zip(keys, model.estimates.names, _cells(model, exponentiate, digits), strict=True):
            rows.setdefault(key, (name, [""] * len(models)))[1][number] = cell
    footers = pd.DataFrame([_footer_cells(model, digits) for model in models]).T.fillna("")
    lines = [*rows.values(), *zip(footers.index, footers.to_numpy().tolist(), strict=True)]
    table = pd.DataFrame([cells for _, cells in lines], [name for name, _ in lines], titles)
    title = "Exponentiated coefficients" if exponentiate else "Coefficients"
    return TitledFrame.of(table, [title, "Standard errors in brackets; * p < 0.05, ** p < 0.01, *** p < 0.001"])


def _cells(model: Result, exponentiate: bool, digits: int) -> list[str]:
    table = tidy(model, exponentiate=exponentiate)
    errors = table["std_error"] * (table["estimate"] if exponentiate else 1)
    rows = zip(table["estimate"], errors, table["p_value"], strict=True)
    return [_cell(estimate, error, p_value, digits) for estimate, error, p_value in rows]


def _footer_cells(model: Result, digits: int) -> dict[str, str]:
    cells = {"Observations": f"{model.nobs:,}"}
    criteria = {"Log-likelihood": model.llf, "AIC": model.aic, "BIC": model.bic, "Deviance": model.deviance}
    cells |= {name: "NA" if np.isnan(value) else f"{value:.{digits - 1}f}" for name, value in criteria.items()}
    if not model.fixed_dispersion:
        cells["Dispersion"] = _significant(model.dispersion, digits)
    if hasattr(model, "theta"):
        cells["Theta"] = _significant(model.theta, digits)
    return cells


def _cell(estimate: float, error: float, p_value: float, digits: int) -> str:
    if not np.isfinite(estimate):
        return "NA" if np.isnan(estimate) else f"{estimate:g}".replace("inf", "Inf")
    if np.isnan(error):
        return f"{_significant(estimate, digits)} (NA)"
    stars = "*" * sum(p_value < cut for cut in (0.05, 0.01, 0.001))
    return f"{_significant(estimate, digits)}{stars} ({_significant(error, digits)})"


def _significant(value: float, digits: int) -> str:
    return f"{value:#.{digits}g}".rstrip(".") if abs(value) < 10**digits else f"{value:.0f}"
