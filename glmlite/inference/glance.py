"""A model's fit in a few numbers."""

from typing import Any

import pandas as pd

from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.result import Result, state_of
from glmlite.inference.binary_measures import binary_measures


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
