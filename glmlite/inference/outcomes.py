"""A binary model's predictions beside what happened, on its own rows or on new ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.rows import Block
from glmlite.errors import DataError, GlmliteError
from glmlite.families import DistributionLink, Link
from glmlite.models.glm_predictions import linear_predictor
from glmlite.models.glm_result import GLMResult


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Rows in order of predicted probability, with their numbers of events and of non-events.

    `starts` are the first rows of the runs of tied predictions.
    """

    eta: Floats
    probability: Floats
    events: Floats
    others: Floats
    starts: Ints

    @property
    def trials(self) -> Floats:
        return self.events + self.others

    def mean(self, values: Floats) -> float:
        """The mean over trials."""
        return float(np.average(values, weights=self.trials))


def is_binary(model: Any) -> bool:
    """Whether a model gives the probability of a yes/no outcome."""
    return isinstance(model, GLMResult) and (model.family.takes_trials or model.is_linear_probability)


def require_binary(model: Any, function: str) -> None:
    """Refuse a model of anything but a yes/no outcome."""
    if not is_binary(model):
        raise GlmliteError(
            f"{function} needs a model of a yes/no outcome. Fit one with gl.fit(..., family='binomial')."
        )


def outcomes(model: GLMResult, data: Any, function: str) -> Outcomes:
    """Rows count as their trials. Those with a missing value or no estimable prediction are left out."""
    require_binary(model, function)
    solution = model.solution

    def columns(block: Block) -> Floats:
        return np.array([linear_predictor(solution, block), block.mass * block.y, block.mass * (1 - block.y)])

    eta, events, others = model.observed(columns, data, function)
    kept = np.flatnonzero(~np.isnan(eta) & (events + others > 0))
    if not len(kept):
        raise DataError(f"{function} has no rows to work on: each has a missing value or no weight.")
    if min(events.min(), others.min()) < 0:
        raise DataError(
            f"{function} needs a response of zeros and ones, but {model.description.response} has other values."
        )
    link = model.family.link
    # Probabilities round to 1 long before the odds stop growing.
    scores = log_odds(link, eta[kept]) if isinstance(link, DistributionLink) else link.inverse(eta[kept])
    order = np.argsort(scores)
    scores, kept = scores[order], kept[order]
    # Identical rows can differ in their last bits, and must still tie.
    is_new = np.r_[True, ~np.isclose(scores[1:], scores[:-1], rtol=1e-13, atol=1e-13)]
    starts = np.flatnonzero(is_new)
    probability = np.maximum.accumulate(link.inverse(eta[kept[starts]]))[np.cumsum(is_new) - 1]
    return Outcomes(eta[kept], probability, events[kept], others[kept], starts)


def log_odds(link: Link, eta: Floats) -> Floats:
    """Accurate in both tails, and NaN where the prediction is no probability."""
    log_event, log_other, _ = link.log_probability(eta)
    return log_event - log_other
