"""A model's fit in a few numbers."""

import math
from typing import Any

import pandas as pd

from glmlite.fitting.capabilities import HasPenaltyPath, IsBinary
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.fitting.variance_shares import variance_shares
from glmlite.inference.binary_measures import binary_measures, ranked_trials
from glmlite.inference.groups import notes_on_groups
from glmlite.inference.scorers import scorer_of
from glmlite.refusals import knows_habits
from glmlite.report import NamedSeries


@knows_habits
def glance(model: Result, data: Any = None) -> "pd.Series[float]":
    """Summarise a model's fit in a few numbers.

    Parameters
    ----------
    model : fitted model
    data : data frame, optional
        New rows, with the response and any weights and offset, on which to score the predictions.

    Returns
    -------
    pandas.Series
        Deviances, degrees of freedom, ``llf``, ``aic``, ``aicc``, ``bic`` and ``nobs``. A binary model with its rows in
        memory adds ``r2_mcfadden``, ``r2_nagelkerke``, ``r2_tjur``, ``r2_mckelvey_zavoina`` and ``brier``.

        A mixed model has neither those nor the null deviance. It has ``sigma`` where that is estimated, the adjusted
        ``icc``, and Nakagawa's ``r2_marginal`` and ``r2_conditional``.

        GEE and surveys have nothing that comes from a likelihood.

        A regularized model starts with its ``penalty`` and how many coefficients are ``nonzero``, and then ``cv_loss``
        and ``cv_std_error`` if cross-validation chose it.

        On new rows: ``nobs``, ``deviance``, ``null_deviance``, ``rmse``, ``mae`` and ``gini``, to which a binary model
        adds ``auc`` and those five. A model of several outcomes gives ``nobs``, ``deviance``, ``brier`` and
        ``accuracy``. One with a part for the zeros or the precision gives ``nobs``, ``deviance``, ``rmse`` and ``mae``.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.glance(model)[["aic", "r2_tjur"]].round(2).to_dict()
    {'aic': 230.34, 'r2_tjur': 0.05}
    """
    fitted = state_of(model, "glance", Fitted)
    with fitted.computing("Computing"):
        figures = _figures(fitted) if data is None else scorer_of(fitted, "glance").on_new_rows(data)
        if data is None and has(fitted, HasRandomEffects):
            figures |= {} if fitted.fixed_dispersion else {"sigma": math.sqrt(fitted.dispersion)}
            figures |= variance_shares(fitted)
        elif data is None and has(fitted, IsBinary) and fitted.holds_rows:
            figures |= binary_measures(fitted, ranked_trials(fitted, None, "glance"), is_own_rows=True)
            for name in () if fitted.has_likelihood else ("r2_mcfadden", "r2_nagelkerke"):
                del figures[name]
        if data is None and has(fitted, HasPenaltyPath):
            figures = _of_penalty(fitted) | figures
    title = "Measures of fit" if data is None else "Measures on new rows"
    notes = () if data is None else notes_on_groups(fitted, is_own_rows=False)
    return NamedSeries.of(pd.Series(figures, dtype=float), [title, *describe(fitted)], notes=notes)


def _figures(fitted: Fitted) -> dict[str, float]:
    # Deviances given the groups' effects do not compare a mixed model with its null model.
    null = {} if has(fitted, HasRandomEffects) else {"null_deviance": fitted.null_deviance, "df_null": fitted.df_null}
    criteria = {"llf": fitted.llf, "aic": fitted.aic, "aicc": corrected_aic(fitted), "bic": fitted.bic}
    return {
        **null,
        **(criteria if fitted.has_likelihood else {}),
        "deviance": fitted.deviance,
        "df_resid": fitted.df_resid,
        "nobs": fitted.nobs,
        "dispersion": fitted.dispersion,
        **{parameter.name: parameter.value for parameter in fitted.estimates.auxiliary},
    }


def _of_penalty(fitted: HasPenaltyPath) -> dict[str, float]:
    figures = {"penalty": fitted.penalty, "nonzero": fitted.count_nonzero(fitted.solution.estimates)}
    if losses := fitted.losses:
        at = losses.penalties.tolist().index(fitted.penalty)
        figures |= {"cv_loss": losses.means[at], "cv_std_error": losses.errors[at]}
    return figures


def corrected_aic(fitted: Fitted) -> float:
    """Hurvich and Tsai's, whose correction grows without limit as the observations fall to the parameters plus 1."""
    count, spare = fitted.n_parameters, fitted.nobs - fitted.n_parameters - 1
    return fitted.aic + (2 * count * (count + 1) / spare if spare > 0 else math.inf)
