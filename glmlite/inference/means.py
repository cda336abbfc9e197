"""Mean predictions with their gradients, through which the delta method follows a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.models.predictor import Predicted
from glmlite.models.result import Result


@dataclass(frozen=True, eq=False)
class Mean:
    """A value for each outcome, and its gradient in the centred coefficients."""

    values: Floats
    gradients: Floats

    @classmethod
    def of(cls, model: Result, sums: Predicted) -> "Mean":
        """A mean that separation has put wholly at its limit has no gradient, though it is far from certain."""
        is_at_limit = ~sums.gradients.any(axis=1, keepdims=True) & (model.solution.limit is not None)
        return cls(sums.values / sums.rows, np.where(is_at_limit, np.nan, sums.gradients / sums.rows))

    @classmethod
    def joined(cls, means: Sequence["Mean"]) -> "Mean":
        """Several means, one after another."""
        return cls(np.concatenate([mean.values for mean in means]), np.concatenate([mean.gradients for mean in means]))


def difference(high: Mean, low: Mean) -> Mean:
    """The first less the second."""
    return Mean(high.values - low.values, high.gradients - low.gradients)


def ratio(high: Mean, low: Mean) -> Mean:
    """The first over the second."""
    values = high.values / low.values
    return Mean(values, (high.gradients - values[:, None] * low.gradients) / low.values[:, None])


def log_ratio(high: Mean, low: Mean) -> Mean:
    """The log of `ratio`."""
    gradients = high.gradients / high.values[:, None] - low.gradients / low.values[:, None]
    return Mean(np.log(high.values / low.values), gradients)


def log_odds_ratio(high: Mean, low: Mean) -> Mean:
    """The `difference` in log odds."""
    if any(((mean.values < 0) | (mean.values > 1)).any() for mean in (high, low)):
        raise GlmliteError("comparison='lnor' is for probabilities, and these predictions are not. Use 'lnratio'.")
    return difference(*(log_ratio(mean, Mean(1 - mean.values, -mean.gradients)) for mean in (high, low)))
