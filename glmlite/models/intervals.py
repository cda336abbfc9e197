"""The table of confidence intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmlite.design import progress
from glmlite.errors import GlmliteError, listing, suggestion
from glmlite.models.estimates import Estimates, normal_quantile
from glmlite.report import NamedFrame
from glmlite.solve.profile import profile_interval
from glmlite.solve.refit import Refits


def confidence_intervals(estimates: Estimates, refits: Refits | None, columns: list[int], level: float) -> pd.DataFrame:
    """Profile intervals, or without `refits` Wald's. Both use normal quantiles, as in R."""
    quantile = normal_quantile(level)
    if refits:
        errors = np.sqrt(refits.solution.uncentred(refits.inverse.covariance()).variances() * refits.dispersion)
        profiles = [
            profile_interval(refits, column, errors[column], quantile)
            for column in progress.counted(columns, "coefficient")
        ]
        bounds = np.reshape(profiles, (len(columns), 2))
    else:
        bounds = (estimates.values + np.array([[-quantile], [quantile]]) * estimates.errors).T[columns]
    return NamedFrame(bounds, [estimates.names[column] for column in columns], _percentages(level))


def _percentages(level: float) -> list[str]:
    """The columns' labels, with as many decimals as show three digits of the lower."""
    lower = 50 * (1 - level)
    decimals = 2 - int(np.floor(np.log10(lower)))
    return [f"{np.format_float_positional(share, decimals, trim='-')} %" for share in (lower, 100 - lower)]


def wanted_columns(estimates: Estimates, wanted: str | Sequence[str] | None) -> list[int]:
    """The coefficients that some names of coefficients and terms stand for; all for None."""
    if wanted is None:
        return list(range(len(estimates.names)))
    columns: list[int] = []
    for name in map(str, wanted if pd.api.types.is_list_like(wanted) else [wanted]):
        if (own := estimates.columns_named(name)) is None:
            known = dict.fromkeys([*estimates.terms, *estimates.names])
            raise GlmliteError(
                f"{name!r} is not a coefficient or a term.{suggestion(name, known)} They are {listing(known, 12)}."
            )
        columns += own.tolist()
    return columns
