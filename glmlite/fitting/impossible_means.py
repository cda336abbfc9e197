"""The warning that a mean in a table is one that the response cannot have."""

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import warn
from glmlite.fitting.capabilities import ON_THE_BOUND, HasFamily, IsBinary
from glmlite.fitting.fitted import Fitted, has


def warn_of_impossible(fitted: Fitted, means: Floats) -> None:
    """For means on the response scale. Those of a linear probability model are probabilities too."""
    if not has(fitted, HasFamily):
        return
    family, finite = fitted.family, means[np.isfinite(means)]
    low, high = (0, 1) if fitted.holds_rows and has(fitted, IsBinary) else family.mean_range
    slack = ON_THE_BOUND * np.abs(finite).max(initial=1.0)
    if len(outside := finite[(finite < low - slack) | (finite > high + slack)]):
        better = "family='binomial' with the logit or probit link" if high == 1 else "the log link"
        warn(
            f"A predicted mean of {outside[0]:.6g} is outside the response's range, {low:g} to {high:g}: the "
            f"{family.link.name} link does not keep it inside. Use {better} for predictions that far out."
        )
