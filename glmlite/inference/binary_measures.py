"""A binary model's predictions beside what happened, and the measures of fit that follow from these.

Over n single trials, with the log-likelihoods ℓ of the model and ℓ₀ of the null model, the predicted probabilities p,
and the latent error e:

    McFadden's R²             1 − ℓ / ℓ₀
    Nagelkerke's              (1 − exp(2 (ℓ₀ − ℓ) / n)) / (1 − exp(2 ℓ₀ / n))
    Tjur's                    the mean p of the events, less that of the non-events
    McKelvey and Zavoina's    var η / (var η + var e)
    Brier's score             the mean of (y − p)²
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
from glmlite.fitting.predictions.mean import linear_predictor

# Identical rows can differ in their last bits, and must still tie.
_TIED = 1e-13


@dataclass(frozen=True, eq=False)
class RankedTrials:
    """Rows in order of predicted probability, with their numbers of events and of non-events.

    `starts` are the first rows of the runs of tied predictions.
    """

    eta: Floats
    probability: Floats
    events: Floats
    non_events: Floats
    starts: Ints

    @property
    def trials(self) -> Floats:
        return self.events + self.non_events

    def mean(self, values: Floats) -> float:
        """The mean over trials."""
        return float(np.average(values, weights=self.trials))


def ranked_trials(fitted: IsBinary, data: Any, function: str) -> RankedTrials:
    """Rows count as their trials. Those with a missing value or no estimable prediction are left out."""
    solution = fitted.solution

    def columns(block: Block) -> Floats:
        trials = block.total_weights
        return np.array([linear_predictor(solution, block), trials * block.y, trials * (1 - block.y)])

    eta, events, non_events = fitted.observed(columns, data, function)
    kept = np.flatnonzero(~np.isnan(eta) & (events + non_events > 0))
    if not len(kept):
        raise DataError(f"{function} has no rows to work on: each has a missing value or no weight.")
    if min(events.min(), non_events.min()) < 0:
        raise DataError(
            f"{function} needs a response of zeros and ones, but {fitted.description.response} has other values."
        )
    link = fitted.link
    # Probabilities round to 1 long before the odds stop growing.
    scores = _log_odds(link, eta[kept]) if isinstance(link, DistributionLink) else link.inverse(eta[kept])
    order = np.argsort(scores)
    scores, kept = scores[order], kept[order]
    is_new = np.r_[True, ~np.isclose(scores[1:], scores[:-1], rtol=_TIED, atol=_TIED)]
    starts = np.flatnonzero(is_new)
    probability = np.maximum.accumulate(link.inverse(eta[kept[starts]]))[np.cumsum(is_new) - 1]
    return RankedTrials(eta[kept], probability, events[kept], non_events[kept], starts)


def latent_error(link: Link) -> Any:
    """The distribution of the error e, whose quantile function is the link; None if we know of none."""
    if isinstance(link, DistributionLink):
        return link.distribution
    if isinstance(link, Identity):
        return scipy.stats.uniform()
    return scipy.stats.weibull_max(1) if isinstance(link, Log) else None


def binary_measures(fitted: IsBinary, data: Any) -> dict[str, float]:
    """The measures, by their names in `glance`. On new data the null model is their own rate."""
    ranked = ranked_trials(fitted, data, "glance")
    events, non_events, probability = ranked.events, ranked.non_events, ranked.probability
    trials = ranked.trials.sum()
    own, null = _log_likelihoods(fitted, ranked, is_own_rows=data is None)
    return {
        "r2_mcfadden": float(1 - np.divide(own, null)),
        "r2_nagelkerke": float(np.expm1(2 * (null - own) / trials) / np.expm1(2 * null / trials)),
        "r2_tjur": float(events @ probability / events.sum() - non_events @ probability / non_events.sum()),
        "r2_mckelvey_zavoina": _mckelvey_zavoina(fitted.link, ranked),
        "brier": float((events @ np.square(1 - probability) + non_events @ np.square(probability)) / trials),
    }


def _log_likelihoods(fitted: IsBinary, ranked: RankedTrials, *, is_own_rows: bool) -> tuple[float, float]:
    """The model's and the null model's; NaN if only one outcome occurs."""
    events, non_events = ranked.events, ranked.non_events
    if not (events.any() and non_events.any()):
        return np.nan, np.nan
    if is_own_rows and fitted.family.takes_trials:
        saturated = _log_likelihood(ranked, np.log(events / non_events))
        return saturated - fitted.deviance / 2, saturated - fitted.null_deviance / 2
    own = _log_likelihood(ranked, _log_odds(fitted.link, ranked.eta))
    return own, _log_likelihood(ranked, np.log(events.sum() / non_events.sum()))


def _log_likelihood(ranked: RankedTrials, logits: Any) -> float:
    sides = ((ranked.events, -logits), (ranked.non_events, logits))
    return -sum(float(np.where(counts > 0, counts * np.logaddexp(0, against), 0).sum()) for counts, against in sides)


def _mckelvey_zavoina(link: Link, ranked: RankedTrials) -> float:
    """The share of the latent utility's variance that is η's; NaN if the error has no variance."""
    error = latent_error(link)
    error_variance = error.var() if error else np.nan
    if not np.isfinite(error_variance):
        return np.nan
    is_separated = np.isinf(ranked.eta).any() and len(ranked.starts) > 1
    explained = np.inf if is_separated else ranked.mean(np.square(ranked.eta - ranked.mean(ranked.eta)))
    return float(1 - error_variance / (explained + error_variance))


def _log_odds(link: Link, eta: Floats) -> Floats:
    """Accurate in both tails, and NaN where the prediction is no probability."""
    log_event, log_other, _ = link.log_probability(eta)
    return log_event - log_other
