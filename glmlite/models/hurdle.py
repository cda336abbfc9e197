"""Hurdle counts: above zero with the probability p = 1 / (1 + exp(−η₁)), and then a count that is truncated at zero.

With the count's density f and its mean μ,

    P(0) = 1 − p,    P(y) = p f(y) / (1 − f(0)) for y > 0,    E y = p μ / (1 − f(0)).

As μ and θ fall to zero together, the truncated negative binomial tends to the logarithmic series with the odds μ / θ.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block
from glmlite.families import Family, Logit, distributions
from glmlite.families.distributions import Distribution
from glmlite.families.taylor import FAR, Taylor, log_chances
from glmlite.fitting.distributional.counts import (
    COUNT,
    THETA,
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

_ODDS = 3
"""The margin log(μ / θ), after the linear predictors."""


class Hurdle(CountDensity):
    """The zero part is the log odds of a count above zero."""

    zero_guesses = (-2.0, 2.0)

    @property
    def is_concave(self) -> bool:
        return not self.has_theta

    @property
    def rivalling(self) -> Sequence[int]:
        """The zero part is a logistic regression of its own."""
        return (THETA,)

    def log_density(self, block: Block, eta: Floats) -> Taylor:
        above, at_zero = log_chances(Logit(), eta, ZERO)
        is_above, eta = (block.y > 0).astype(float), _floored(eta)
        truncated = log_count(eta, block.y) - log_count(eta).log_complement()
        return (above + truncated).times(is_above) + at_zero.times(1 - is_above)

    def log_prediction(self, scale: str, eta: Floats) -> Taylor:
        """As in pscl, "zero" is p / (1 − f(0)), the factor by which the hurdle multiplies the count's mean."""
        eta = _floored(eta)
        count = Taylor.of_log(eta, COUNT)
        if scale == "count":
            return count
        factor = log_chances(Logit(), eta, ZERO)[0] - log_count(eta).log_complement()
        return factor if scale == "zero" else factor + count

    def distribution(self, block: Block, eta: Floats) -> Distribution:
        return distributions.Hurdle(count_distribution(eta), scipy.special.expit(eta[ZERO]))

    @property
    def margins(self) -> Floats:
        return np.vstack([np.eye(3), [1.0, 0.0, -1.0]]) if self.has_theta else np.eye(2)

    def sides(self, block: Block) -> Floats:
        is_one = 1.0 * (block.y == 1)
        return np.array([-is_one, np.sign(block.y - 0.5), 0 * is_one, -is_one][: len(self.margins)])

    def informed(self, block: Block) -> Bools:
        return np.asarray((block.y > 0) | (np.arange(len(self.margins))[:, None] == ZERO))

    def idle(self, limits: Floats) -> Bools:
        """The count does not matter where no row clears the hurdle, nor θ where every count is 1."""
        idle = np.broadcast_to(limits[ZERO] < 0, limits.shape).copy()
        if self.has_theta:
            idle[THETA] |= (limits[COUNT] < 0) & (limits[_ODDS] < 0)
        return idle

    def in_the_limit(self, eta: Floats, limits: Floats) -> Floats:
        limiting = super().in_the_limit(eta, limits)
        if self.has_theta:
            odds = np.where(limits[_ODDS] == 0, eta[COUNT] - eta[THETA], FAR * limits[_ODDS])
            limiting[COUNT] = np.where((limits[COUNT] < 0) & (limits[THETA] < 0), odds - FAR, limiting[COUNT])
        return limiting


def _floored(eta: Floats) -> Floats:
    """Truncation divides by about μ, which must be the same number as it is everywhere else."""
    floored = eta.copy()
    floored[COUNT] = np.maximum(eta[COUNT], -2 * FAR)
    return floored


class HurdleFit(CountFit):
    """A fitted hurdle model."""

    kind = "hurdle"
    title = "Hurdle model"
    density_class = Hurdle
    titles = (
        "Count model coefficients (truncated {} with log link)",
        "Zero hurdle model coefficients (binomial with logit link)",
    )
    theta_label = "Theta: count"
    limits_in_words = (
        ("no count above 1", "an infinite count"),
        ("only zeros", "no zeros"),
    )

    @property
    def _is_logarithmic(self) -> bool:
        return self.density.has_theta and bool(self.at_limits[THETA, 0])

    @property
    def limit_advice(self) -> str:
        return (
            "The slopes, the fitted means and the likelihood hold as they are."
            if self._is_logarithmic
            else super().limit_advice
        )

    def limit_in_words(self, part: int, side: int) -> str:
        if (part, side) == (COUNT, -1) and self._is_logarithmic:
            return "a theta of zero, where the counts above zero follow a logarithmic series,"
        return super().limit_in_words(part, side)


@dataclass(frozen=True, eq=False)
class HurdleModel(CountModel):
    """The settings of a hurdle model."""

    fitted = HurdleFit


@knows_habits
def fit_hurdle(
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
    """Fit whether a count is above zero, and apart from that how large it then is, as ``pscl::hurdle`` does.

    Parameters
    ----------
    formula : str
        ``"y ~ count terms | zero terms"``. The zero part is the log odds of a count above zero, so its signs are the
        opposite of a zero-inflated model's. With no bar, both parts have the whole right side.
    data : data frame
    family : {"poisson", "negative.binomial"}, default "poisson"
        That of the count, before it is truncated at zero.
    weights, freq_weights, offset, exposure, subset, contrasts, missing, cov_type, cluster, control
        As for `fit_zero_inflated`.

    Returns
    -------
    CountResult
        Its coefficients and terms are named ``count_x`` and ``zero_z``. As in pscl, ``predict(type="count")`` is the
        mean before truncation, and ``"zero"`` is the whole mean over that, which is no probability.

    Examples
    --------
    >>> model = gl.fit_hurdle("Days ~ Eth", gl.datasets.quine(), "negative.binomial")
    >>> model.params.round(2).to_dict()
    {'count_(Intercept)': 3.04, 'count_EthN': -0.48, 'zero_(Intercept)': 4.22, 'zero_EthN': -2.06}
    """
    result: CountResult = HurdleModel(family).fit_data(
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
