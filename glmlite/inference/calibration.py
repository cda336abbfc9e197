"""Predicted against observed means, in bins of the predictions.

A bin's rows have the weights w and the exposures e, which are 1 but for an offset under a log link. Its mean is
Σ w y / Σ w e, which under the model has the variance φ Σ w V(μ) / (Σ w e)². Proportions get Wilson's interval instead.
Hosmer and Lemeshow's statistic is Σ n (o − p)² / (p (1 − p)) over bins of n trials, with the observed rate o.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import require_count
from glmlite.arrays import Floats, Ints
from glmlite.data.quantiles import weighted_quantiles
from glmlite.engine.threads import computing
from glmlite.errors import DataError, GlmliteError, plural
from glmlite.fitting.capabilities import HasFamily, IsBinary
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.fitted import has
from glmlite.fitting.impossible_means import warn_of_impossible
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.inference.binary_measures import RankedTrials, ranked_trials, runs_of
from glmlite.inference.groups import notes_on_groups
from glmlite.inference.held_out import Scored, has_exposure
from glmlite.proportions.intervals import confidence_bound
from glmlite.refusals import knows_habits
from glmlite.report import HypothesisTest, NamedFrame

# Far more than a table or a plot can show, so a larger number is a mistake.
MOST_BINS = 10_000


@knows_habits
def calibration(model: Result, data: Any = None, *, bins: int = 10, level: float = 0.95) -> pd.DataFrame:
    """Compare predicted with observed means, in bins of about equal weight.

    Parameters
    ----------
    model : GLMResult or MixedResult
        Of any family.
    data : data frame, optional
        New rows, with the response and any weights and offset; or ``(X, y)`` for a model from `fit_matrix`. A mixed
        model needs them.
    bins : int, default 10
        Tied predictions share a bin, so there may be fewer.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        For each bin: its ``weight``, the ``predicted`` and ``observed`` means, and the observed one's interval,
        ``lower`` to ``upper``. With an offset under a log link these are rates, and the first column is ``exposure``.
        A binary model has ``trials`` and ``events`` there, and Wilson's interval.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.calibration(model, bins=3)["observed"].round(2).tolist()
    [0.23, 0.3, 0.41]
    """
    fitted = state_of(model, "calibration", HasFamily).require_no_design("calibration")
    if data is None and has(fitted, HasRandomEffects):
        raise GlmliteError(
            "calibration needs held-out rows, as data=, for a mixed model. Its groups' effects follow the fit's own "
            "rows, on which even a right model looks miscalibrated."
        )
    with computing("Binning"):
        if has(fitted, IsBinary):
            table = _of_trials(ranked_trials(fitted, data, "calibration"), bins, level)
        else:
            table = _of_means(fitted, Scored.of(fitted, data, "calibration").usable("calibration"), bins, level)
    warn_of_impossible(fitted, table["predicted"].to_numpy())
    title = f"Calibration{'' if data is None else ' on new rows'}, with {100 * level:g}% intervals"
    if notes := notes_on_groups(fitted, is_own_rows=False):
        notes += ("The intervals take the rows as independent, given these predictions.",)
    return NamedFrame.of(table, [title, f"Model: {fitted.label}"], notes=notes)


@knows_habits
def hosmer_lemeshow(model: Result, data: Any = None, *, bins: int = 10) -> HypothesisTest:
    """Test whether observed rates agree with predicted ones across the bins of `calibration`.

    Parameters
    ----------
    model, data, bins
        As for `calibration`, with a binary model that has no random effects.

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
    fitted = state_of(model, "hosmer_lemeshow", IsBinary).require_likelihood("hosmer_lemeshow")
    if has(fitted, HasRandomEffects):
        raise GlmliteError(
            "hosmer_lemeshow needs independent rows, which a mixed model's are not. Use gl.calibration on new rows."
        )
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


def _of_trials(ranked: RankedTrials, bins: int, level: float) -> pd.DataFrame:
    table, share = _binned(ranked, bins), upper_share(level)
    events, trials = table["events"].to_numpy(), table["trials"].to_numpy()
    return table.assign(
        lower=confidence_bound(events, trials, "wilson", 1 - share),
        upper=confidence_bound(events, trials, "wilson", share),
    )


def _of_means(fitted: HasFamily, scored: Scored, bins: int, level: float) -> pd.DataFrame:
    family, weights = fitted.family, scored.total_weights
    rates, exposure = scored.rates(family)
    order, runs = runs_of(rates)
    tied = rates[order[runs]].repeat(np.diff(runs, append=len(order)))
    starts = _bin_starts(tied, (weights * exposure)[order], bins)
    mu = rates * exposure
    sizes, expected, totals, variances = (
        np.add.reduceat((weights * own)[order], starts) for own in (exposure, mu, scored.y, family.variance(mu))
    )
    observed = totals / sizes
    reach = fitted.estimates.critical_value(level) * np.sqrt(fitted.dispersion * variances) / sizes
    columns = {
        "exposure" if has_exposure(family, scored.offset) else "weight": sizes,
        "predicted": expected / sizes,
        "observed": observed,
        "lower": np.maximum(observed - reach, np.minimum(family.mean_range[0], observed)),
        "upper": np.minimum(observed + reach, np.maximum(family.mean_range[1], observed)),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(starts) + 1, name="bin"))


def _bin_starts(predictions: Floats, weights: Floats, bins: int) -> Ints:
    """Where each bin starts, among predictions that are in order."""
    require_count("bins", bins, 1, MOST_BINS)
    edges = weighted_quantiles(predictions, weights, np.linspace(0, 1, bins + 1))
    distinct = np.unique(predictions)
    # With few distinct predictions, the lowest two would otherwise share the first bin.
    cuts = distinct[:-1] if len(distinct) <= bins else np.unique(edges)[1:-1]
    starts = np.unique(np.r_[0, predictions.searchsorted(cuts, "right")])
    return np.asarray(starts[starts < len(predictions)])


def _binned(ranked: RankedTrials, bins: int) -> pd.DataFrame:
    starts = _bin_starts(ranked.probability, ranked.trials, bins)
    trials, events, expected = (
        np.add.reduceat(column, starts) for column in (ranked.trials, ranked.events, ranked.trials * ranked.probability)
    )
    columns = {"trials": trials, "events": events, "predicted": expected / trials, "observed": events / trials}
    return pd.DataFrame(columns, pd.RangeIndex(1, len(starts) + 1, name="bin"))
