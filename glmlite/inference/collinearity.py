"""How much a model's terms inflate each other's variances."""

import numpy as np
import pandas as pd

from glmlite.design.machine import require_memory
from glmlite.errors import GlmliteError
from glmlite.inference.headings import describe
from glmlite.models.result import Result, require_model
from glmlite.report import TitledFrame
from glmlite.solve.covariance import Covariance


def vif(model: Result) -> pd.DataFrame:
    """Measure each term's collinearity with the others, as ``car::vif`` does.

    Parameters
    ----------
    model : fitted model
        Aliased and infinite coefficients are left out.

    Returns
    -------
    pandas.DataFrame
        Fox and Monette's generalised variance inflation factor ``GVIF``, the term's ``Df``, and
        ``GVIF^(1/(2*Df))``, which is comparable between terms.
    """
    require_model(model, "vif")
    estimates = model.estimates
    if len(estimates.terms) < 2:
        raise GlmliteError("vif compares terms with each other, so the model needs at least two.")
    own = [each[np.isfinite(estimates.values[each])] for each in estimates.terms.values()]
    widths = list(map(len, own))
    df = np.array(widths, dtype=float)
    with model.computing("Computing"):
        logs = _log_factors(estimates.covariance.of_columns(np.concatenate(own)), widths)
        factors = np.where(df > 0, np.exp(logs), np.nan)
        columns = {"GVIF": factors, "Df": df, "GVIF^(1/(2*Df))": factors ** (0.5 / df)}
    table = pd.DataFrame(columns, list(estimates.terms))
    return TitledFrame.of(table, ["Variance inflation factors", *describe(model)])


def _log_factors(covariance: Covariance, widths: list[int]) -> list[float]:
    """The log GVIF of each of the terms that have these numbers of consecutive columns."""
    count = sum(widths)
    require_memory(6 * count**2, f"vif for {count:,} coefficients", "Fit fewer levels.")
    matrix = covariance.matrix()
    correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    if np.isnan(covariance.distance(np.zeros(count))) or np.linalg.slogdet(correlation)[0] <= 0:
        raise GlmliteError("vif needs a covariance matrix of full rank. Refit with more rows, or no robust covariance.")
    precision = np.linalg.inv(correlation)
    parts = [slice(end - width, end) for width, end in zip(widths, np.cumsum(widths), strict=True)]
    return [sum(np.linalg.slogdet(matrix[part, part])[1] for matrix in (correlation, precision)) for part in parts]
