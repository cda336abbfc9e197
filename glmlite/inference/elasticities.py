"""How average predictions respond, in per cent, to one per cent more of a variable."""

import numpy as np
import pandas as pd

from glmlite.arrays import EPS, Bools, Floats
from glmlite.errors import GlmliteError
from glmlite.formula.values import Value, numbers
from glmlite.inference.columns import Change, profile_of
from glmlite.inference.estimate_tables import mean_table
from glmlite.inference.groups import Groups
from glmlite.inference.headings import describe
from glmlite.inference.means import Mean, log_ratio
from glmlite.inference.nudges import Nudge, nudged_averages
from glmlite.models.result import Result, require_model
from glmlite.report import TitledFrame

_STEP = 1e-5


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
        found = []
        nudge = Nudge(name, lambda by: _times(name, np.exp(by)), _STEP, 4 * EPS, Groups())
        nudged, widths = nudged_averages(model, "response", nudge)
        for target, means in nudged.items():
            down, up = means[()]
            rise = log_ratio(up, down)
            term = f"{name} of {target}" if target else name
            found.append(((term,), Mean(rise.values / widths[()], rise.gradients / widths[()])))
        return TitledFrame.of(mean_table(model, found, ["term"], level), ["Elasticities", *describe(model)])


def _times(name: str, factor: Floats) -> Change:
    def change(old: Value, where: Bools) -> Value:
        return numbers(old, name) * np.where(where, factor, 1.0)

    return change
