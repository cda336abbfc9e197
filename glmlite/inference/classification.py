"""A binary model's predictions against what happened: the ROC curve, confusion and calibration.

The area under the curve is the chance that an event is ranked above a non-event, with ties as halves. Its variance is
DeLong's: that of each event's share of non-events below it, over the events' number, plus the same for non-events.
Hosmer and Lemeshow's statistic is Σ n (o − p)² / (p (1 − p)) over bins of n trials, with the observed rate o.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import require_count
from glmlite.data.quantiles import weighted_quantiles
from glmlite.engine.threads import computing
from glmlite.errors import DataError, GlmliteError, plural
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.estimates import normal_quantile, upper_share
from glmlite.fitting.result import Result, state_of
from glmlite.inference.binary_measures import RankedTrials, ranked_trials
from glmlite.proportions.intervals import confidence_bound
from glmlite.report import Displayed, Facts, HypothesisTest, NamedFrame

# Successes that come from a proportion times its trials are whole only to within rounding.
_WHOLE = 1e-6
# Far more than a table or a plot can show, so a larger number is a mistake.
MOST_BINS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class ROC(Displayed):
    """A receiver operating characteristic.

    Attributes
    ----------
    auc, std_error : float
        The area under the curve, and DeLong's standard error.
    lower, upper, level : float
        The area's confidence interval.
    curve : pandas.DataFrame
        ``sensitivity`` and ``specificity`` when probabilities from ``threshold`` up count as events.
    """

    auc: float
    std_error: float
    lower: float
    upper: float
    level: float
    curve: pd.DataFrame

    def _facts(self) -> Facts:
        interval = (f"{100 * self.level:g}% interval (DeLong)", f"[{self.lower:.4f}, {self.upper:.4f}]")
        return Facts("ROC curve", (("Area", f"{self.auc:.4f}"), interval, ("Points in .curve", f"{len(self.curve):,}")))


def roc(model: Result, data: Any = None, *, level: float = 0.95) -> ROC:
    """Compute the ROC curve and its area, with DeLong's interval, as ``pROC`` does.

    Parameters
    ----------
    model : GLMResult
        A binary model. Grouped and weighted rows count as their trials.
    data : data frame, optional
        New rows, with the response and any weights; or ``(X, y)`` for a model from `fit_matrix`.
    level : float, default 0.95

    Returns
    -------
    ROC

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> round(gl.roc(model).auc, 3)
    0.64
    """
    fitted = state_of(model, "roc", IsBinary)
    with computing("ROC"):
        ranked = ranked_trials(fitted, data, "roc")
        events, non_events = (np.add.reduceat(counts, ranked.starts) for counts in (ranked.events, ranked.non_events))
        if not (events.any() and non_events.any()):
            raise DataError(f"roc needs both outcomes, but {fitted.description.response} has only one in these rows.")
        # At each threshold, the shares of events and of non-events that lie below it.
        false_negative_rate, specificity = (
            np.r_[0, np.cumsum(counts)] / counts.sum() for counts in (events, non_events)
        )
        # DeLong's placements: each event's share of the non-events below it, and the reverse, with ties as halves.
        event_placements = (specificity[:-1] + specificity[1:]) / 2
        non_event_placements = 1 - (false_negative_rate[:-1] + false_negative_rate[1:]) / 2
        auc = float(np.average(event_placements, weights=events))
        variance = sum(
            np.average(np.square(shares - auc), weights=counts) / (counts.sum() - 1)
            for shares, counts in ((event_placements, events), (non_event_placements, non_events))
        )
        error = float(np.sqrt(variance)) if min(events.sum(), non_events.sum()) > 1 else np.nan
    lower, upper = np.clip(auc + np.array([-1, 1]) * normal_quantile(level) * error, 0, 1).tolist()
    curve = pd.DataFrame(
        {
            "threshold": np.r_[ranked.probability[ranked.starts], np.inf],
            "sensitivity": np.maximum(1 - false_negative_rate, 0),
            "specificity": np.minimum(specificity, 1),
        }
    )
    return ROC(auc, error, lower, upper, level, curve)


def confusion(model: Result, data: Any = None, *, threshold: float = 0.5) -> pd.DataFrame:
    """Count outcomes by whether they were predicted.

    Parameters
    ----------
    model, data
        As for `roc`.
    threshold : float, default 0.5
        An event is predicted where its probability is above this.

    Returns
    -------
    pandas.DataFrame
        Observed outcomes in the rows and predicted ones in the columns.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.confusion(model, threshold=0.3).to_numpy().tolist()
    [[78, 52], [20, 39]]
    """
    if not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
        raise GlmliteError(f"threshold={threshold!r} must be a probability, from 0 to 1.")
    fitted = state_of(model, "confusion", IsBinary)
    with computing("Counting"):
        ranked = ranked_trials(fitted, data, "confusion")
    predicted = ranked.probability > threshold
    counts = np.array(
        [[observed[~predicted].sum(), observed[predicted].sum()] for observed in (ranked.non_events, ranked.events)]
    )
    labels: Any = fitted.response.variable.levels or (0, 1)
    is_whole = np.allclose(counts, np.rint(counts), rtol=0, atol=_WHOLE)
    return NamedFrame(
        np.rint(counts).astype(int) if is_whole else counts,
        pd.Index(labels, name="observed"),
        pd.Index(labels, name="predicted"),
    )


def calibration(model: Result, data: Any = None, *, bins: int = 10, level: float = 0.95) -> pd.DataFrame:
    """Compare predicted with observed rates, in bins of about equally many trials.

    Parameters
    ----------
    model, data
        As for `roc`.
    bins : int, default 10
        Tied predictions share a bin, so there may be fewer.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        For each bin: ``trials``, ``events``, the mean ``predicted`` probability, and the ``observed`` rate with
        Wilson's interval, ``lower`` to ``upper``.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.calibration(model, bins=3)["observed"].round(2).tolist()
    [0.23, 0.3, 0.41]
    """
    fitted = state_of(model, "calibration", IsBinary)
    with computing("Binning"):
        table = _binned(ranked_trials(fitted, data, "calibration"), bins)
        share = upper_share(level)
        events, trials = table["events"].to_numpy(), table["trials"].to_numpy()
        return table.assign(
            lower=confidence_bound(events, trials, "wilson", 1 - share),
            upper=confidence_bound(events, trials, "wilson", share),
        )


def hosmer_lemeshow(model: Result, data: Any = None, *, bins: int = 10) -> HypothesisTest:
    """Test whether observed rates agree with predicted ones across the bins of `calibration`.

    Parameters
    ----------
    model, data, bins
        As for `calibration`.

    Returns
    -------
    HypothesisTest
        On two degrees of freedom fewer than the bins; on new data, which the fit has not used, on as many.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> round(gl.hosmer_lemeshow(model).pvalue, 2)
    0.55
    """
    fitted = state_of(model, "hosmer_lemeshow", IsBinary)
    with computing("Binning"):
        table = _binned(ranked_trials(fitted, data, "hosmer_lemeshow"), bins)
        trials, observed, predicted = (table[name].to_numpy() for name in ("trials", "observed", "predicted"))
        if (np.abs(predicted - 0.5) > 0.5).any():
            raise DataError("Some bins' predicted probabilities are outside [0, 1]. Use the logit or probit link.")
        contributions = np.where(
            observed == predicted, 0.0, trials * np.square(observed - predicted) / (predicted * (1 - predicted))
        )
    df = len(table) - (2 if data is None else 0)
    if df < 1:
        raise DataError(
            f"The predictions fall into only {plural(len(table), 'bin')}, and the test needs three. "
            "Use gl.anova to compare models."
        )
    statistic = float(contributions.sum())
    hypothesis = f"the model is calibrated in {len(table)} bins"
    return HypothesisTest("Hosmer-Lemeshow test", hypothesis, statistic, df, float(scipy.special.chdtrc(df, statistic)))


def _binned(ranked: RankedTrials, bins: int) -> pd.DataFrame:
    require_count("bins", bins, 1, MOST_BINS)
    edges = weighted_quantiles(ranked.probability, ranked.trials, np.linspace(0, 1, bins + 1))
    distinct = np.unique(ranked.probability)
    # With few distinct predictions, the lowest two would otherwise share the first bin.
    cuts = distinct[:-1] if len(distinct) <= bins else np.unique(edges)[1:-1]
    starts = np.unique(np.r_[0, ranked.probability.searchsorted(cuts, "right")])
    starts = starts[starts < len(ranked.trials)]
    trials, events, expected = (
        np.add.reduceat(column, starts) for column in (ranked.trials, ranked.events, ranked.trials * ranked.probability)
    )
    columns = {"trials": trials, "events": events, "predicted": expected / trials, "observed": events / trials}
    return pd.DataFrame(columns, pd.RangeIndex(1, len(starts) + 1, name="bin"))
