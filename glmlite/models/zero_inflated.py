"""Zero-inflated counts: an excess zero with the probability π = 1 / (1 + exp(−η₁)), and otherwise a count.

With the count's density f and its mean μ,

    P(0) = π + (1 − π) f(0),    P(y) = (1 − π) f(y) for y > 0,    E y = (1 − π) μ.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block
from glmlite.families import Family, Link, Logit, Poisson, distributions
from glmlite.families.distributions import Distribution
from glmlite.families.taylor import Taylor, log_chances
from glmlite.fitting.description import Extension
from glmlite.fitting.distributional.counts import (
    COUNT,
    ZERO,
    CountDensity,
    CountFit,
    CountModel,
    CountResult,
    count_distribution,
    log_count,
)
from glmlite.refusals import knows_habits
from glmlite.solve.newton import Control


class ZeroInflated(CountDensity):
    """The zero part is the log odds of an excess zero."""

    plain_side = -1
    zero_guesses = (0.0, -2.0)

    def log_density(self, block: Block, eta: Floats) -> Taylor:
        excess, kept = log_chances(Logit(), eta, ZERO)
        excess = replace(excess, value=np.where(block.y == 0, excess.value, -np.inf))
        return excess.log_sum(kept + log_count(eta, block.y))

    def log_prediction(self, scale: str, eta: Floats) -> Taylor:
        count, (excess, kept) = Taylor.of_log(eta, COUNT), log_chances(Logit(), eta, ZERO)
        return count if scale == "count" else excess if scale == "zero" else kept + count

    def distribution(self, block: Block, eta: Floats) -> Distribution:
        # Where an excess zero is certain, the count may be too large to draw, or not estimable.
        count = count_distribution(np.where((eta[ZERO] == np.inf) & (np.arange(len(eta)) == COUNT)[:, None], 0.0, eta))
        return distributions.ZeroInflated(count, scipy.special.expit(eta[ZERO]))

    def sides(self, block: Block) -> Floats:
        is_zero = 1.0 * (block.y == 0)
        return np.array([-is_zero, 2 * is_zero - 1, 0 * is_zero][: self.predictors])

    def idle(self, limits: Floats) -> Bools:
        """Once either part makes a zero certain, the rest do not matter."""
        by_count, by_excess = limits[COUNT] < 0, limits[ZERO] > 0
        return np.array([by_excess, by_count, by_count | by_excess][: self.predictors])


class ZeroInflatedFit(CountFit):
    """A fitted zero-inflated model."""

    kind = "zero_inflated"
    title = "Zero-inflated model"
    density_class = ZeroInflated
    titles = (
        "Count model coefficients ({} with log link)",
        "Zero-inflation model coefficients (binomial with logit link)",
    )
    limits_in_words = (
        ("a count of zero", "an infinite count"),
        ("no excess zeros", "only excess zeros"),
    )

    def interval_link(self, scale: str = "response") -> Link:
        return Logit() if scale == "zero" else super().interval_link(scale)

    @property
    def extension(self) -> Extension:
        return Extension(Poisson(), super().extension.extras | {"zero inflation"})


@dataclass(frozen=True, eq=False)
class ZeroInflatedModel(CountModel):
    """The settings of a zero-inflated model."""

    fitted = ZeroInflatedFit


@knows_habits
def fit_zero_inflated(
    formula: str,
    data: Any = None,
    family: str | Family | type[Family] = "poisson",
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> CountResult:
    """Fit counts that have more zeros than their distribution gives, as ``pscl::zeroinfl`` does.

    Parameters
    ----------
    formula : str
        ``"y ~ count terms | zero terms"``. The zero part is the log odds of an excess zero. Either part may have an
        ``offset()``. With no bar, both have the whole right side.
    data : data frame
    family : {"poisson", "negative.binomial"}, default "poisson"
    weights : str, array or Series, optional
        Each multiplies its row's log-likelihood.
    offset, exposure : str, array or Series, optional
        As for `fit`, in the count part.
    freq_weights, subset, contrasts, missing, cluster, control
        As for `fit`.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    CountResult
        Its coefficients and terms are named ``count_x`` and ``zero_z``. Without excess zeros, the zero part's
        intercept is ``-inf`` and the count part is the GLM's.

    Examples
    --------
    >>> model = gl.fit_zero_inflated("Days ~ Eth | 1", gl.datasets.quine(), "negative.binomial")
    >>> model.params.round(2).to_dict()
    {'count_(Intercept)': 3.06, 'count_EthN': -0.54, 'zero_(Intercept)': -4.2}
    """
    result: CountResult = ZeroInflatedModel(family).fit_data(
        formula,
        data,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        exposure=exposure,
        subset=subset,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
    )
    return result
