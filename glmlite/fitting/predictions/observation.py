"""The distribution of a response whose mean follows one linear predictor, and an interval for a new observation.

The interval's ends are quantiles of the family's distribution, mixed over a normal η whose variance is its squared
standard error, plus that of any random effects that are not known. Where variances were estimated, the quantiles are
taken at Φ(t), for Student's t on their degrees of freedom. Under least squares that is the exact interval.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.families import Family, Power
from glmlite.families.base import distribution_of
from glmlite.families.distributions import Distribution, Normal
from glmlite.families.mixtures import link_variance, over_normal
from glmlite.fitting.estimates import critical_values
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.solve.covariance import Covariance
from glmlite.solve.solution import Solution

# An estimate on the boundary gives a mean at the bound only to about this share of the means' size.
_ON_THE_BOUND = 1e-8
# Further out than this normal quantile, a probability cannot be told from 1.
_FURTHEST = 7.0


@dataclass(frozen=True, eq=False)
class FamilyDistribution:
    """Gives the distribution of any block. It holds no rows."""

    family: Family
    solution: Solution
    dispersion: float
    unit_weight: float = 1.0
    """The prior weight of a row that has the `dispersion`."""
    spread: Callable[[Block], Floats] | None = None
    """The standard deviation of the random effects that are not in η."""
    groups: float = np.inf
    """From how many their variances were estimated."""

    def __call__(self, block: Block) -> Distribution:
        family, eta, weights = self.family, linear_predictor(self.solution, block), self.weights(block)
        if self.spread:
            return over_normal(family, eta, self.spread(block), weights, self.dispersion)
        with np.errstate(all="ignore"):
            mu = family.link.inverse(eta)
            within = mu.clip(*family.mean_range)
            is_valid = np.abs(mu - within) <= _ON_THE_BOUND * np.abs(mu[np.isfinite(mu)]).max(initial=1.0)
            return distribution_of(family, np.where(is_valid, within, np.nan), weights, self.dispersion)

    def weights(self, block: Block) -> Floats:
        """A binomial row's trials, or else what divides its variance."""
        return block.trials / self.unit_weight

    def interval(self, covariance: Covariance, df: float, level: float, block: Block) -> Floats:
        """The mean, the standard deviation and the bounds. `df` are those of an estimated dispersion or θ."""
        family, eta, weights = self.family, linear_predictor(self.solution, block), self.weights(block)
        variance = np.where(np.isfinite(eta), covariance.of_rows(block.design), np.nan)
        own_df: Floats | float = df
        if self.spread:
            variance = variance + self.spread(block) ** 2
            # Satterthwaite's, for the sum of the variances between the groups and within them.
            share = np.nan_to_num(
                1 / (1 + link_variance(family, family.link.inverse(eta), weights, self.dispersion) / variance)
            )
            own_df = 1 / (share**2 / max(self.groups - 1, 1) + (1 - share) ** 2 / df)
        critical = critical_values(level, own_df)
        mixture, mean = over_normal(family, eta, np.sqrt(variance), weights, self.dispersion), self(block).mean()
        errors = np.sqrt(mixture.var())
        if isinstance(family.link, Power) and family.link.slope(np.ones(1)) < 0:
            # The link's pole leaves the mixture no variance, so this is the delta method's.
            errors = np.sqrt(self(block).var() + variance * family.link.slope(eta) ** 2)
        if isinstance(mixture, Normal):
            return np.array([mean, errors, mean - critical * errors, mean + critical * errors])
        bounds = [mixture.ppf(scipy.special.ndtr(sign * np.minimum(critical, _FURTHEST))) for sign in (-1, 1)]
        return np.where(np.isnan(mean), np.nan, [mean, errors, *bounds])
