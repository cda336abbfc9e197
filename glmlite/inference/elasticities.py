"""How average predictions respond, in per cent, to one per cent more of a variable."""

import pandas as pd

from glmlite.errors import GlmliteError
from glmlite.inference.columns import profile_of
from glmlite.inference.counterfactual import predicted_means
from glmlite.inference.estimate_tables import mean_table
from glmlite.inference.groups import Groups
from glmlite.inference.headings import describe
from glmlite.inference.means import ratio
from glmlite.inference.slopes import average_slopes
from glmlite.models.result import Result, require_model
from glmlite.report import TitledFrame


def elasticities(model: Result, variable: str, *, level: float = 0.95) -> pd.DataFrame:
    """Estimate the elasticity of each predicted share, or of a GLM's average prediction.

    Parameters
    ----------
    model : fitted model
    variable : str
        A column of numbers. In a choice model, an attribute such as a price is raised for one alternative at a
        time, which gives own and cross elasticities.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        A table of estimates. ``["estimate"].unstack(sort=False)`` makes a choice model's a matrix.
    """
    require_model(model, "elasticities")
    with model.computing("Averaging"):
        profile = profile_of(model, variable)
        name = profile.column.name
        if profile.levels or profile.column.in_days is not None:
            raise GlmliteError(f"{name} is a factor or a date, which has no per cent. Use gl.avg_comparisons.")
        overall = Groups()
        (mean,) = predicted_means(model, "response", overall)
        slopes = average_slopes(model, "response", profile, overall, in_log=True)
        found = [((f"{name} of {each}" if each else name,), ratio(own[()][0], mean)) for each, own in slopes.items()]
        return TitledFrame.of(mean_table(model, found, ["term"], level), ["Elasticities", *describe(model)])
