"""A binary model's pseudo-R² measures and Brier's score, over single trials."""

from typing import Any

import numpy as np

from glmlite.inference.latent import latent_error
from glmlite.inference.outcomes import Outcomes, log_odds, outcomes
from glmlite.models.glm_result import GLMResult


def binary_measures(model: GLMResult, data: Any) -> dict[str, float]:
    """The measures, by their names in `glance`. On new data the null model is their own rate."""
    found = outcomes(model, data, "glance")
    events, others, probability = found.events, found.others, found.probability
    trials = found.trials.sum()
    fitted, null = _fitted_and_null(model, found, is_own_rows=data is None)
    return {
        "r2_mcfadden": float(1 - np.divide(fitted, null)),
        "r2_nagelkerke": float(np.expm1(2 * (null - fitted) / trials) / np.expm1(2 * null / trials)),
        "r2_tjur": float(events @ probability / events.sum() - others @ probability / others.sum()),
        "r2_mckelvey_zavoina": _explained_share_of_utility(model, found),
        "brier": float((events @ np.square(1 - probability) + others @ np.square(probability)) / trials),
    }


def _fitted_and_null(model: GLMResult, found: Outcomes, *, is_own_rows: bool) -> tuple[float, float]:
    """The two log-likelihoods; NaN if only one outcome occurs."""
    events, others = found.events, found.others
    if not (events.any() and others.any()):
        return np.nan, np.nan
    if is_own_rows and model.family.takes_trials:
        saturated = _log_likelihood(found, np.log(events / others))
        return saturated - model.deviance / 2, saturated - model.null_deviance / 2
    fitted = _log_likelihood(found, log_odds(model.family.link, found.eta))
    return fitted, _log_likelihood(found, np.log(events.sum() / others.sum()))


def _log_likelihood(found: Outcomes, logits: Any) -> float:
    sides = ((found.events, -logits), (found.others, logits))
    return -sum(float(np.where(counts > 0, counts * np.logaddexp(0, against), 0).sum()) for counts, against in sides)


def _explained_share_of_utility(model: GLMResult, found: Outcomes) -> float:
    """The share of the latent utility's variance that is η's; NaN if the error has no variance."""
    error = latent_error(model)
    noise = error.var() if error else np.nan
    if not np.isfinite(noise):
        return np.nan
    is_separated = np.isinf(found.eta).any() and len(found.starts) > 1
    explained = np.inf if is_separated else found.mean(np.square(found.eta - found.mean(found.eta)))
    return float(1 - noise / (explained + noise))
