"""Links, variances, deviances and likelihoods on arrays. Nothing here holds data."""

from glmlite.families.base import Family, Working
from glmlite.families.binomial import Binomial, QuasiBinomial
from glmlite.families.continuous import Gamma, Gaussian, InverseGaussian
from glmlite.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from glmlite.families.distribution_links import (
    Cauchit,
    CDFLink,
    CLogLog,
    DistributionLink,
    Logit,
    LogLog,
    Probit,
    as_link,
    latent_error,
)
from glmlite.families.links import Identity, Inverse, InverseSquared, Link, Log, Power, Sqrt
from glmlite.families.lookup import as_family
from glmlite.families.quasi import Quasi
from glmlite.families.tweedie import Tweedie

__all__ = [
    "Binomial",
    "CDFLink",
    "CLogLog",
    "Cauchit",
    "DistributionLink",
    "Family",
    "Gamma",
    "Gaussian",
    "Identity",
    "Inverse",
    "InverseGaussian",
    "InverseSquared",
    "Link",
    "Log",
    "LogLog",
    "Logit",
    "NegativeBinomial",
    "Poisson",
    "Power",
    "Probit",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "Sqrt",
    "Tweedie",
    "Working",
    "as_family",
    "as_link",
    "latent_error",
]
