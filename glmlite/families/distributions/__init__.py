"""The distribution of a response, one for each row, on arrays."""

from glmlite.families.distributions.base import Discrete, Distribution
from glmlite.families.distributions.beta_binomial import BetaBinomial
from glmlite.families.distributions.continuous import Beta, Gamma, InverseGaussian, Normal
from glmlite.families.distributions.counts import Averaged, Binomial, NegativeBinomial, Poisson
from glmlite.families.distributions.tweedie import Tweedie
from glmlite.families.distributions.zeros import Hurdle, ZeroInflated

__all__ = [
    "Averaged",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Discrete",
    "Distribution",
    "Gamma",
    "Hurdle",
    "InverseGaussian",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Tweedie",
    "ZeroInflated",
]
