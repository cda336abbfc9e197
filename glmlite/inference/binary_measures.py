"""A binary model's predictions beside what happened, and the measures of fit that follow from these.

Over n single trials, with the log-likelihoods ℓ of the model and ℓ₀ of the null model:

    McFadden's R² = 1 − ℓ / ℓ₀                 Nagelkerke's = (1 − exp(2 (ℓ₀ − ℓ) / n)) / (1 − exp(2 ℓ₀ / n))
    Tjur's = mean p of events − of the others  McKelvey and Zavoina's = var η / (var η + var e)
    Brier's score = mean (y − p)²
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block
from glmlite.errors import DataError
from glmlite.families import DistributionLink, Identity, Link, Log
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.mean import linear_predictor

# Identical rows can differ in their last bits, and must still tie.
_TIED = 1e-13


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


def outcomes(fitted: IsBinary, data: Any, function: str) -> Outcomes:
    """Rows count as their trials. Those with a missing value or no estimable prediction are left out."""
    solution = fitted.solution

    def columns(block: Block) -> Floats:
        return np.array(
            [linear_predictor(solution, block), block.total_weights * block.y, block.total_weights * (1 - block.y)]
        )

    eta, events, others = fitted.observed(columns, data, function)
    kept = np.flatnonzero(~np.isnan(eta) & (events + others > 0))
    if not len(kept):
        raise DataError(f"{function} has no rows to work on: each has a missing value or no weight.")
    if min(events.min(), others.min()) < 0:
        raise DataError(
            f"{function} needs a response of zeros and ones, but {fitted.description.response} has other values."
        )
    link = fitted.link
    # Probabilities round to 1 long before the odds stop growing.
    scores = log_odds(link, eta[kept]) if isinstance(link, DistributionLink) else link.inverse(eta[kept])
    order = np.argsort(scores)
    scores, kept = scores[order], kept[order]
    is_new = np.r_[True, ~np.isclose(scores[1:], scores[:-1], rtol=_TIED, atol=_TIED)]
    starts = np.flatnonzero(is_new)
    probability = np.maximum.accumulate(link.inverse(eta[kept[starts]]))[np.cumsum(is_new) - 1]
    return Outcomes(eta[kept], probability, events[kept], others[kept], starts)


def log_odds(link: Link, eta: Floats) -> Floats:
    """Accurate in both tails, and NaN where the prediction is no probability."""
    log_event, log_other, _ = link.log_probability(eta)
    return log_event - log_other


def binary_measures(fitted: IsBinary, data: Any) -> dict[str, float]:
    """The measures, by their names in `glance`. On new data the null model is their own rate."""
    found = outcomes(fitted, data, "glance")
    events, others, probability = found.events, found.others, found.probability
    trials = found.trials.sum()
    own, null = _fitted_and_null(fitted, found, is_own_rows=data is None)
    return {
        "r2_mcfadden": float(1 - np.divide(own, null)),
        "r2_nagelkerke": float(np.expm1(2 * (null - own) / trials) / np.expm1(2 * null / trials)),
        "r2_tjur": float(events @ probability / events.sum() - others @ probability / others.sum()),
        "r2_mckelvey_zavoina": _explained_share_of_utility(fitted.link, found),
        "brier": float((events @ np.square(1 - probability) + others @ np.square(probability)) / trials),
    }


def _fitted_and_null(fitted: IsBinary, found: Outcomes, *, is_own_rows: bool) -> tuple[float, float]:
    """The two log-likelihoods; NaN if only one outcome occurs."""
    events, others = found.events, found.others
    if not (events.any() and others.any()):
        return np.nan, np.nan
    if is_own_rows and fitted.family.takes_trials:
        saturated = _log_likelihood(found, np.log(events / others))
        return saturated - fitted.deviance / 2, saturated - fitted.null_deviance / 2
    own = _log_likelihood(found, log_odds(fitted.link, found.eta))
    return own, _log_likelihood(found, np.log(events.sum() / others.sum()))


def _log_likelihood(found: Outcomes, logits: Any) -> float:
    sides = ((found.events, -logits), (found.others, logits))
    return -sum(float(np.where(counts > 0, counts * np.logaddexp(0, against), 0).sum()) for counts, against in sides)


def _explained_share_of_utility(link: Link, found: Outcomes) -> float:
    """The share of the latent utility's variance that is η's; NaN if the error has no variance."""
    error = latent_error(link)
    noise = error.var() if error else np.nan
    if not np.isfinite(noise):
        return np.nan
    is_separated = np.isinf(found.eta).any() and len(found.starts) > 1
    explained = np.inf if is_separated else found.mean(np.square(found.eta - found.mean(found.eta)))
    return float(1 - noise / (explained + noise))


def latent_error(link: Link) -> Any:
    """The distribution of the error e, whose quantile function is the link; None if we know of none."""
    if isinstance(link, DistributionLink):
        return link.distribution
    if isinstance(link, Identity):
        return scipy.stats.uniform()
    return scipy.stats.weibull_max(1) if isinstance(link, Log) else None
