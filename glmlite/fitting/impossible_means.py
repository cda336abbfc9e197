"""The warning that a mean in a table is one that the response cannot have."""

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import warn
from glmlite.fitting.capabilities import ON_THE_BOUND, HasFamily
from glmlite.fitting.fitted import Fitted, has


def warn_of_impossible(fitted: Fitted, means: Floats) -> None:
    """For means on the response scale."""
    finite, (low, high) = means[np.isfinite(means)], fitted.mean_range
    slack = ON_THE_BOUND * np.abs(finite).max(initial=1.0)
    if len(outside := finite[(finite < low - slack) | (finite > high + slack)]):
        better = "family='binomial' with " * has(fitted, HasFamily) + "the logit or probit link"
        warn(
            f"A predicted mean of {outside[0]:.6g} is outside the response's range, {low:g} to {high:g}: the "
            f"{fitted.interval_link().name} link does not keep it inside. Use "
            f"{better if high == 1 else 'the log link'} for predictions that far out."
        )
