"""Links that are quantile functions, and the look-up of any link by name.

For a latent error e with distribution function F and density f,

    μ = P(e < η) = F(η),    dμ/dη = f(η).

Each link computes 1 − F(η) directly, so that both tails keep their digits. A built-in link's `plain_range` ends about
where R starts to clamp: at ±30 for the logit, and for the others where μ, 1 − μ or f falls to machine epsilon.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats, finite_or_zero
from glmlite.errors import GlmliteError, suggestion, type_name
from glmlite.families.links import (
    DERIVATIVE_TOLERANCE,
    DIFFERENCE_STEP,
    WHOLE_LINE,
    Identity,
    Inverse,
    InverseSquared,
    Link,
    Log,
    Sqrt,
)
from glmlite.families.log_gamma import HALF_LOG_TWO_PI

# exp overflows just above 709.
_LARGEST_EXPONENT = 700.0
# Below this, log(1 − exp(−exp η)) equals η to within rounding, and further down exp η underflows.
_CLOGLOG_LINEAR_BELOW = -40

# Log-concavity is checked at these quantiles, which span the bulk of a distribution.
_BULK = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
# It is also checked these multiples of the bulk's width into each tail, since a t with many df fails only far out.
_TAIL_DISTANCES = 2.0 ** np.arange(-3, 14)
# Points with a lower log density are left out, since no row can fall there.
_LEAST_LOG_DENSITY = -1e6

# The probability in each tail beyond a `CDFLink`'s plain range. That leaves out the ends of a bounded support, where
# the density may already be zero.
_PLAIN_TAIL = 1e-12
# A difference goes at most this share of the way to an end of the support, where the log density may be singular.
_STEP_TOWARDS_END = 1e-3


class DistributionLink(Link):
    """The quantile function of a latent error e, so that y = 1 when η − e is positive.

    Attributes
    ----------
    support : tuple of float
        Where e can fall. Beyond it the probability is exactly 0 or 1.
    """

    mean_range = (0.0, 1.0)
    support: tuple[float, float] = WHOLE_LINE

    @property
    @abstractmethod
    def distribution(self) -> Any:
        """The distribution of e, as a frozen scipy distribution."""

    @abstractmethod
    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The distribution, survival and density functions of e."""

    @cached_property
    def is_log_concave(self) -> bool:
        """Whether the log density's derivative never rises. A t's starts to rise only at the root of its df."""
        with np.errstate(all="ignore"):
            bulk = self.link(np.array(_BULK))
            spread = bulk[-1] - bulk[0]
            eta = np.r_[bulk[0] - spread * _TAIL_DISTANCES[::-1], bulk, bulk[-1] + spread * _TAIL_DISTANCES]
            derivatives = self.log_slope_derivative(eta[self.log_probability(eta)[2] > _LEAST_LOG_DENSITY])
        return bool((np.diff(derivatives) <= DERIVATIVE_TOLERANCE * (np.abs(derivatives[1:]) + 1 / spread)).all())

    def inverse(self, eta: Floats) -> Floats:
        return self.probability(eta)[0]

    def slope(self, eta: Floats) -> Floats:
        return self.probability(eta)[2]

    def mean(self, eta: Floats) -> tuple[Floats, Floats]:
        mu, _, slope = self.probability(eta)
        return mu, slope

    def clamped(self, eta: Floats) -> tuple[Floats, Floats]:
        mu, slope = self.mean(eta)
        return np.clip(mu, EPS, 1 - EPS), np.maximum(slope, EPS)

    def image(self, low: float, high: float) -> tuple[float, float]:
        return WHOLE_LINE if (low, high) == (0, 1) else super().image(low, high)


class Logit(DistributionLink):
    """η = log(μ / (1 − μ)): a logistic error.

    Examples
    --------
    >>> model = gl.fit("low ~ smoke", gl.datasets.birthwt(), gl.Binomial(gl.Logit()))
    >>> round(float(np.exp(model.params["smoke"])), 2)  # The odds ratio.
    2.02
    """

    plain_range = (-30.0, 30.0)

    @property
    def distribution(self) -> Any:
        return scipy.stats.logistic()

    def link(self, mu: Floats) -> Floats:
        return np.log(mu / (1 - mu))

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        odds = np.exp(np.minimum(eta, _LARGEST_EXPONENT))
        complement = 1 / (1 + odds)
        mu = odds * complement
        return mu, complement, mu * complement

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        shared = np.log1p(np.exp(-np.abs(eta)))
        log_mu, log_complement = np.minimum(eta, 0) - shared, np.minimum(-eta, 0) - shared
        return log_mu, log_complement, log_mu + log_complement

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return -np.tanh(eta / 2)

    def clamped(self, eta: Floats) -> tuple[Floats, Floats]:
        mu, slope = self.mean(eta)
        beyond = np.abs(eta) > self.plain_range[1]
        return np.where(beyond, np.where(eta > 0, 1 - EPS, EPS), mu), np.where(beyond, EPS, slope)


class Probit(DistributionLink):
    """η = Φ⁻¹(μ): a standard normal error.

    Examples
    --------
    >>> gl.Probit().inverse(np.array([-2.0, 0.0, 2.0])).round(3).tolist()
    [0.023, 0.5, 0.977]
    """

    plain_range = (-8.1, 8.1)

    @property
    def distribution(self) -> Any:
        return scipy.stats.norm()

    def link(self, mu: Floats) -> Floats:
        return np.asarray(scipy.special.ndtri(mu))

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        tail = scipy.special.ndtr(-np.abs(eta))
        return *_from_tail(eta, tail), np.exp(-0.5 * eta * eta - HALF_LOG_TWO_PI)

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        log_ndtr = scipy.special.log_ndtr
        return log_ndtr(eta), log_ndtr(-eta), -0.5 * eta * eta - HALF_LOG_TWO_PI

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return -eta


class Cauchit(DistributionLink):
    """η = tan(π (μ − ½)): a Cauchy error.

    Examples
    --------
    >>> gl.Cauchit().inverse(np.array([-2.0, 0.0, 2.0])).round(3).tolist()
    [0.148, 0.5, 0.852]
    """

    plain_range = (-3e7, 3e7)

    @property
    def distribution(self) -> Any:
        return scipy.stats.cauchy()

    def link(self, mu: Floats) -> Floats:
        return np.tan(np.pi * (mu - 0.5))

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        tail = np.arctan2(1.0, np.abs(eta)) / np.pi
        return *_from_tail(eta, tail), 1 / (np.pi * (1 + eta * eta))

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return -2 * eta / (1 + eta * eta)


class CLogLog(DistributionLink):
    """η = log(−log(1 − μ)): a Gumbel error with a long left tail.

    Examples
    --------
    >>> gl.CLogLog().inverse(np.array([-2.0, 0.0, 2.0])).round(3).tolist()
    [0.127, 0.632, 0.999]
    """

    plain_range = (-36.0, 3.58)

    @property
    def distribution(self) -> Any:
        return scipy.stats.gumbel_l()

    def link(self, mu: Floats) -> Floats:
        return np.log(-np.log1p(-mu))

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        hazard = np.exp(np.minimum(eta, _LARGEST_EXPONENT))
        survival = np.exp(-hazard)
        return -np.expm1(-hazard), survival, hazard * survival

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        hazard = np.exp(eta)
        return np.where(eta < _CLOGLOG_LINEAR_BELOW, eta, np.log(-np.expm1(-hazard))), -hazard, eta - hazard

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return -np.expm1(eta)


class LogLog(DistributionLink):
    """η = −log(−log μ): a Gumbel error with a long right tail, the mirror image of `CLogLog`.

    Examples
    --------
    >>> gl.LogLog().inverse(np.array([-2.0, 0.0, 2.0])).round(3).tolist()
    [0.001, 0.368, 0.873]
    """

    plain_range = (-3.58, 36.0)
    _mirror = CLogLog()

    @property
    def distribution(self) -> Any:
        return scipy.stats.gumbel_r()

    def link(self, mu: Floats) -> Floats:
        return -np.log(-np.log(mu))

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        complement, mu, slope = self._mirror.probability(-eta)
        return mu, complement, slope

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        log_complement, log_mu, log_slope = self._mirror.log_probability(-eta)
        return log_mu, log_complement, log_slope

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return np.expm1(-eta)


class CDFLink(DistributionLink):
    """The link of any continuous distribution: P(y = 1) = F(η).

    Parameters
    ----------
    distribution : scipy.stats distribution
        The latent error's distribution, with its parameters filled in, such as ``scipy.stats.t(4)``.
        It may be asymmetric or bounded.

    Examples
    --------
    >>> from scipy import stats
    >>> model = gl.fit("low ~ smoke", gl.datasets.birthwt(), gl.Binomial(gl.CDFLink(stats.t(4))))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': -0.73, 'smoke': 0.48}
    """

    def __init__(self, distribution: Any) -> None:
        if isinstance(distribution, scipy.stats.rv_continuous) and not distribution.numargs:
            distribution = distribution()
        if not isinstance(getattr(distribution, "dist", None), scipy.stats.rv_continuous):
            raise GlmliteError(
                "CDFLink needs a continuous scipy.stats distribution with its parameters filled in, "
                f"such as scipy.stats.t(4), not {type_name(distribution)}."
            )
        self._distribution = distribution
        low, high = distribution.support()
        if np.ndim(low) or not low < high:
            raise GlmliteError(f"The parameters of {self.name} are not valid. Give one valid number for each.")
        self.support = (float(low), float(high))
        self.plain_range = (float(distribution.ppf(_PLAIN_TAIL)), float(distribution.isf(_PLAIN_TAIL)))

    @property
    def distribution(self) -> Any:
        return self._distribution

    @property
    def name(self) -> str:
        frozen = self._distribution
        arguments = [*map(str, frozen.args), *(f"{key}={value}" for key, value in frozen.kwds.items())]
        return f"{frozen.dist.name}({', '.join(arguments)})"

    def link(self, mu: Floats) -> Floats:
        return np.asarray(self._distribution.ppf(mu))

    def inverse(self, eta: Floats) -> Floats:
        return np.asarray(self._distribution.cdf(eta))

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        return self._distribution.cdf(eta), self._distribution.sf(eta), self._distribution.pdf(eta)

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        return self._distribution.logcdf(eta), self._distribution.logsf(eta), self._distribution.logpdf(eta)

    def log_slope_derivative(self, eta: Floats) -> Floats:
        low, high = self.support
        spread = self._distribution.ppf(0.75) - self._distribution.ppf(0.25)
        to_end = np.minimum(eta - low, high - eta)
        step = np.minimum(DIFFERENCE_STEP * (spread + np.abs(eta)), _STEP_TOWARDS_END * to_end)
        change = self._distribution.logpdf(eta + step) - self._distribution.logpdf(eta - step)
        return finite_or_zero(change / (2 * step))

    def options(self) -> dict[str, Any]:
        frozen = self._distribution
        return {"name": frozen.dist.name, "args": list(frozen.args), "kwds": dict(frozen.kwds)}

    def __repr__(self) -> str:
        return f"CDFLink({self.name})"


def _from_tail(eta: Floats, tail: Floats) -> tuple[Floats, Floats]:
    """μ and 1 − μ of a symmetric distribution, from the smaller of the two."""
    middle = 1 - 2 * tail
    above = middle * (eta > 0)
    return tail + above, tail + (middle - above)


_NAMED = (Logit, Probit, Cauchit, CLogLog, LogLog, Identity, Log, Inverse, InverseSquared, Sqrt)
LINKS: dict[str, Link] = {link.name: link for link in (kind() for kind in _NAMED)}


def as_link(link: str | Link | type[Link]) -> Link:
    """The link that a name, a class or an instance stands for."""
    if isinstance(link, type) and issubclass(link, Link):
        return link()
    if isinstance(link, Link):
        return link
    if (name := str(link).lower().replace(" ", "")) in LINKS:
        return LINKS[name]
    # An object of statsmodels' has a name that is close to ours.
    given = link if isinstance(link, str) else getattr(link, "__name__", type(link).__name__)
    raise GlmliteError(
        f"link={given!r} is not known.{suggestion(given, LINKS)} "
        f"Use one of {', '.join(LINKS)}, or a Link such as gl.CDFLink(scipy.stats.t(4))."
    )


def latent_error(link: Link) -> Any:
    """The distribution of a yes/no outcome's latent error, whose quantile function is the link; None if unknown."""
    if isinstance(link, DistributionLink):
        return link.distribution
    if isinstance(link, Identity):
        return scipy.stats.uniform()
    return scipy.stats.weibull_max(1) if isinstance(link, Log) else None
