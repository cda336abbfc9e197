"""How a mixed model's variance on the link's scale divides among the fixed effects, the groups and the rows.

With f the variance of Xβ over the rows, g the mean over the rows of z'Σz summed over the terms (Johnson's), and e
the variance of an observation about its own η:

    Nakagawa's marginal R²    f / (f + g + e)
    conditional R²            (f + g) / (f + g + e)
    adjusted ICC              g / (g + e)

For trials, e is the latent error's variance, and each trial counts as a row. For other responses it follows from the
variance v = φ V(μ) / w at a typical mean μ: log(1 + v / μ²) under a log link, which is the lognormal approximation,
and otherwise v / μ′², which is the delta method's. A term with a group for each row is part of e.
"""

from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block
from glmlite.families import Log, latent_error
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.specification import INTERCEPT

_FIGURE = "variance_parts"


def variance_shares(fitted: HasRandomEffects) -> dict[str, float]:
    """The three measures, by their names in `glance`."""
    fixed, groups, rows = variance_parts(fitted)
    with np.errstate(all="ignore"):
        # In this form, the infinite f of a separated fit gives 1.
        shares = {"icc": groups / (groups + rows), "r2_marginal": 1 / (1 + (groups + rows) / fixed)}
        return shares | {"r2_conditional": 1 / (1 + rows / (fixed + groups))}


def variance_parts(fitted: HasRandomEffects) -> Floats:
    """f, g and e, which are kept among the `figures`."""
    figures: dict[str, Any] = fitted.figures
    if _FIGURE not in figures:
        with fitted.computing("Computing"):
            figures[_FIGURE] = _parts(fitted)
    return np.asarray(figures[_FIGURE])


def _parts(fitted: HasRandomEffects) -> Floats:
    solution, roots, family = fitted.solution, fitted.components.roots, fitted.family

    def columns(block: Block) -> Floats:
        counts = block.total_weights if family.takes_trials else block.freq_weights * (block.weights > 0)
        terms = (
            np.square(root.T @ own.columns).sum(axis=0) for root, own in zip(roots, block.design.random, strict=True)
        )
        return np.array([counts, solution.evaluate(block.design.times), block.y, block.weights, *terms])

    values = fitted.observed(columns, None, "glance")
    counts, eta, y, weights, *terms = values[:, values[0] > 0]
    variances = np.average(terms, axis=1, weights=counts)
    is_own = _is_of_rows(fitted)
    error = _error_variance(fitted, np.average(y, weights=counts), np.average(1 / weights, weights=counts))
    return np.array([_variance(eta, counts), variances[~is_own].sum(), error + variances[is_own].sum()])


def _variance(eta: Floats, counts: Floats) -> float:
    if (eta == eta[0]).all():
        return 0.0
    if np.isinf(eta).any():
        return np.inf
    # Counts that sum to less than the rows are shares.
    count = max(counts.sum(), len(counts))
    return float(np.cov(eta, aweights=counts, ddof=0) * count / (count - 1))


def _error_variance(fitted: HasRandomEffects, mean: float, inverse_weight: float) -> float:
    """NaN for trials whose latent error has no variance."""
    family, link = fitted.family, fitted.link
    if family.takes_trials:
        error = latent_error(link)
        return float(error.var()) if error and np.isfinite(error.var()) else np.nan
    is_lognormal = isinstance(link, Log)
    mu = np.array([_null_mean(fitted) if is_lognormal and _has_plain_null(fitted) else mean])
    by_delta = fitted.dispersion * inverse_weight * family.variance(mu) / link.mean(link.link(mu))[1] ** 2
    return float((np.log1p(by_delta) if is_lognormal else by_delta)[0])


def _has_plain_null(fitted: HasRandomEffects) -> bool:
    """Whether it is of counts, to which the null model gives one mean. If not, the typical mean is the responses'."""
    specification = fitted.specification
    only_intercepts = all(term.design.names == (INTERCEPT,) for term in specification.random)
    return fitted.fixed_dispersion and only_intercepts and specification.intercept and not specification.offsets


def _null_mean(fitted: HasRandomEffects) -> float:
    """The mean over its groups, as R's performance takes it."""
    null = fitted.null_model()
    variances = np.ravel(null.components.covariances)
    return float(np.exp(null.estimates.values[0] + variances[~_is_of_rows(null)].sum() / 2))


def _is_of_rows(fitted: HasRandomEffects) -> Bools:
    """Whether each term has a group for each observation."""
    return np.asarray(np.array(fitted.components.groups) == fitted.nobs)
