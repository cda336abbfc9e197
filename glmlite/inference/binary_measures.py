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
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block
from glmlite.errors import DataError
from glmlite.families import DistributionLink, Link, latent_error
from glmlite.fitting.capabilities import IsBinary
from glmlite.inference.groups import for_scoring

TIED = 1e-13
"""Identical rows' predictions can differ by this share, in their last bits, and must still tie."""


class Placements(NamedTuple):
    """DeLong's: in each row, an event's share of the non-events below it, and the reverse, with ties as halves."""

    of_events: Floats
    of_non_events: Floats
    events: Floats
    non_events: Floats

    @property
    def auc(self) -> float:
        """NaN if only one outcome occurs."""
        return float(self.events @ self.of_events / self.events.sum())

    @property
    def std_error(self) -> float:
        if min(self.events.sum(), self.non_events.sum()) <= 1:
            return np.nan
        sides = ((self.of_events, self.events), (self.of_non_events, self.non_events))
        variances = (
            np.average(np.square(own - self.auc), weights=counts) / (counts.sum() - 1) for own, counts in sides
        )
        return float(np.sqrt(sum(variances)))


@dataclass(frozen=True, eq=False)
class RankedTrials:
    """Rows in order of predicted probability, with their numbers of events and of non-events.

    `starts` are the first rows of the runs of tied predictions, and `order` is where each row came from.
    """

    eta: Floats
    probability: Floats
    events: Floats
    non_events: Floats
    starts: Ints
    order: Ints

    @property
    def trials(self) -> Floats:
        return self.events + self.non_events

    def mean(self, values: Floats) -> float:
        """The mean over trials."""
        return float(np.average(values, weights=self.trials))

    def shares_below(self) -> tuple[Floats, Floats]:
        """The shares of the events and of the non-events that lie below each run, and then below infinity."""
        events, others = (np.cumsum(np.add.reduceat(own, self.starts)) for own in (self.events, self.non_events))
        return np.r_[0, events] / events[-1], np.r_[0, others] / others[-1]

    def placements(self) -> Placements:
        """For the rows in the order in which they came."""
        runs = np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.order)))
        events_below, others_below = ((own[:-1] + own[1:])[runs] / 2 for own in self.shares_below())
        columns = np.empty((4, len(runs)))
        columns[:, self.order] = others_below, 1 - events_below, self.events, self.non_events
        return Placements(*columns)


def trials_of(fitted: IsBinary, data: Any, function: str) -> Floats:
    """η, the events and the non-events, for each row of the fit or each complete row of new data."""
    reading, eta = for_scoring(fitted, data)

    def columns(block: Block) -> Floats:
        trials = block.total_weights
        return np.array([eta(block), trials * block.y, trials * (1 - block.y)])

    found = reading.observed(columns, data, function)
    if found[1:].min(initial=0.0) < 0:
        raise DataError(
            f"{function} needs a response of zeros and ones, but {fitted.description.response} has other values."
        )
    return found


def ranked_trials(fitted: IsBinary, data: Any, function: str) -> RankedTrials:
    """Rows count as their trials. Those with a missing value or no estimable prediction are left out."""
    found = trials_of(fitted, data, function)
    return rank(fitted.link, *found[:, usable_rows(found, function)])


def usable_rows(trials: Floats, function: str) -> Ints:
    """Those of `trials_of` that have weight and a prediction."""
    eta, events, non_events = trials
    kept = np.flatnonzero(~np.isnan(eta) & (events + non_events > 0))
    if not len(kept):
        raise DataError(f"{function} has no rows to work on: each has a missing value or no weight.")
    return kept


def rank(link: Link, eta: Floats, events: Floats, non_events: Floats) -> RankedTrials:
    """Put rows in order."""
    # Probabilities round to 1 long before the odds stop growing.
    scores = _log_odds(link, eta) if isinstance(link, DistributionLink) else link.inverse(eta)
    order, starts = runs_of(scores, TIED)
    probability = np.maximum.accumulate(link.inverse(eta[order[starts]])).repeat(np.diff(starts, append=len(order)))
    return RankedTrials(eta[order], probability, events[order], non_events[order], starts, order)


def runs_of(values: Floats, floor: float = 0.0) -> tuple[Ints, Ints]:
    """The order of some values, and where in it each run of ties starts. A gap below the `floor` is a tie too."""
    order = np.argsort(values)
    in_order = values[order]
    return order, np.flatnonzero(np.r_[True, ~np.isclose(in_order[1:], in_order[:-1], rtol=TIED, atol=floor)])


def binary_measures(fitted: IsBinary, ranked: RankedTrials, *, is_own_rows: bool) -> dict[str, float]:
    """The measures, by their names in `glance`. On new data the null model is their own rate."""
    events, non_events, probability = ranked.events, ranked.non_events, ranked.probability
    trials = ranked.trials.sum()
    own, null = _log_likelihoods(fitted, ranked, is_own_rows=is_own_rows)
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
