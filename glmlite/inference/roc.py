"""How well a binary model ranks events above non-events."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.design.pool import computing
from glmlite.errors import DataError
from glmlite.inference.outcomes import outcomes
from glmlite.models.estimates import normal_quantile
from glmlite.models.glm_result import GLMResult
from glmlite.report import Displayed, Facts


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


def roc(model: GLMResult, data: Any = None, *, level: float = 0.95) -> ROC:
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
    """
    with computing("ROC"):
        found = outcomes(model, data, "roc")
        events, others = (np.add.reduceat(counts, found.starts) for counts in (found.events, found.others))
        if not (events.any() and others.any()):
            raise DataError(f"roc needs both outcomes, but {model.description.response} has only one in these rows.")
        missed, cleared = (np.r_[0, np.cumsum(counts)] / counts.sum() for counts in (events, others))
        # Each event's share of the non-events ranked below it, and the reverse, with ties as halves.
        beats = (cleared[:-1] + cleared[1:]) / 2
        loses = 1 - (missed[:-1] + missed[1:]) / 2
        auc = float(np.average(beats, weights=events))
        variance = sum(
            np.average(np.square(shares - auc), weights=counts) / (counts.sum() - 1)
            for shares, counts in ((beats, events), (loses, others))
        )
        error = float(np.sqrt(variance)) if min(events.sum(), others.sum()) > 1 else np.nan
    lower, upper = np.clip(auc + np.array([-1, 1]) * normal_quantile(level) * error, 0, 1).tolist()
    curve = pd.DataFrame(
        {
            "threshold": np.r_[found.probability[found.starts], np.inf],
            "sensitivity": np.maximum(1 - missed, 0),
            "specificity": np.minimum(cleared, 1),
        }
    )
    return ROC(auc, error, lower, upper, level, curve)
