"""A binary model's predictions against what happened: confusion and calibration."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.design.pool import computing
from glmlite.errors import DataError, GlmliteError, plural
from glmlite.formula.quantiles import weighted_quantiles
from glmlite.inference.outcomes import Outcomes, outcomes
from glmlite.models.arguments import require_count
from glmlite.models.estimates import upper_share
from glmlite.models.glm_result import GLMResult
from glmlite.report import HypothesisTest, NamedFrame
from glmlite.solve.binomial import confidence_bound


def confusion(model: GLMResult, data: Any = None, *, threshold: float = 0.5) -> pd.DataFrame:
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
    """
    if not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
        raise GlmliteError(f"threshold={threshold!r} must be a probability, from 0 to 1.")
    with computing("Counting"):
        found = outcomes(model, data, "confusion")
    predicted = found.probability > threshold
    counts = np.array(
        [[observed[~predicted].sum(), observed[predicted].sum()] for observed in (found.others, found.events)]
    )
    labels: Any = model.response.variable.levels or (0, 1)
    is_whole = np.allclose(counts, np.rint(counts), rtol=0, atol=1e-6)
    return NamedFrame(
        np.rint(counts).astype(int) if is_whole else counts,
        pd.Index(labels, name="observed"),
        pd.Index(labels, name="predicted"),
    )


def calibration(model: GLMResult, data: Any = None, *, bins: int = 10, level: float = 0.95) -> pd.DataFrame:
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
    """
    with computing("Binning"):
        table = _binned(outcomes(model, data, "calibration"), bins)
        share = upper_share(level)
        events, trials = table["events"].to_numpy(), table["trials"].to_numpy()
        return table.assign(
            lower=confidence_bound(events, trials, "wilson", 1 - share),
            upper=confidence_bound(events, trials, "wilson", share),
        )


def hosmer_lemeshow(model: GLMResult, data: Any = None, *, bins: int = 10) -> HypothesisTest:
    """Test whether observed rates agree with predicted ones across the bins of `calibration`.

    Parameters
    ----------
    model, data, bins
        As for `calibration`.

    Returns
    -------
    HypothesisTest
        On two degrees of freedom fewer than the bins; on new data, which the fit has not used, on as many.
    """
    with computing("Binning"):
        table = _binned(outcomes(model, data, "hosmer_lemeshow"), bins)
        trials, observed, predicted = (table[name].to_numpy() for name in ("trials", "observed", "predicted"))
        if (np.abs(predicted - 0.5) > 0.5).any():
            raise DataError("Some bins' predicted probabilities are outside [0, 1]. Use the logit or probit link.")
        parts = np.where(
            observed == predicted, 0.0, trials * np.square(observed - predicted) / (predicted * (1 - predicted))
        )
    df = len(table) - (2 if data is None else 0)
    if df < 1:
        raise DataError(
            f"The predictions fall into only {plural(len(table), 'bin')}, and the test needs three. "
            "Use gl.anova to compare models."
        )
    statistic = float(parts.sum())
    hypothesis = f"the model is calibrated in {len(table)} bins"
    return HypothesisTest("Hosmer-Lemeshow test", hypothesis, statistic, df, float(scipy.special.chdtrc(df, statistic)))


def _binned(found: Outcomes, bins: int) -> pd.DataFrame:
    require_count("bins", bins, 1, 10_000)
    edges = weighted_quantiles(found.probability, found.trials, np.linspace(0, 1, bins + 1))
    distinct = np.unique(found.probability)
    # With few distinct predictions, the lowest two would otherwise share the first bin.
    cuts = distinct[:-1] if len(distinct) <= bins else np.unique(edges)[1:-1]
    starts = np.unique(np.r_[0, found.probability.searchsorted(cuts, "right")])
    starts = starts[starts < len(found.trials)]
    trials, events, expected = (
        np.add.reduceat(column, starts) for column in (found.trials, found.events, found.trials * found.probability)
    )
    columns = {"trials": trials, "events": events, "predicted": expected / trials, "observed": events / trials}
    return pd.DataFrame(columns, pd.RangeIndex(1, len(starts) + 1, name="bin"))
