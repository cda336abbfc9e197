"""The `Family` base class: a variance function, a deviance and a link.

A fit minimises the deviance Σ w d(y, μ), where w is a prior weight. With the variance function V, and μ' = dμ/dη,

    unit deviance           d = 2 ∫ (y − t) / V(t) dt, from μ to y
    score                   u = w (y − μ) μ' / V(μ)
    working weight          W = w μ'² / V(μ), the expected information about η
    observed information    W − u (d log |μ'| / dη − d log V / dη)

These are at dispersion 1. Every array has one entry for each row.
"""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from glmlite.arrays import Bools, Floats, finite_or_zero, is_constant
from glmlite.errors import GlmliteError
from glmlite.families.distribution_links import DistributionLink, as_link
from glmlite.families.distributions import Distribution
from glmlite.families.distributions.sampled import Sampled
from glmlite.families.links import DERIVATIVE_TOLERANCE, DIFFERENCE_STEP, WHOLE_LINE, Identity, Link
from glmlite.families.subclassing import are_alike, refuse_new_formulas, refuse_values_for_each_row

# Below this, a mean's square underflows.
_SMALLEST_MEAN = 1e-150
# The means, or odds, at which concavity is checked: two to each power of ten, from rare events to large amounts.
_CONCAVITY_GRID = np.logspace(-6, 6, 25)


class Working(NamedTuple):
    """Each row's deviance, score and working weight, at dispersion 1 and with its prior weight."""

    deviance: Floats
    score: Floats
    """The derivative of the log-likelihood with respect to η."""
    weight: Floats
    """The working weight: the expected information about η."""


class Family(ABC):
    """A distribution for the response, with a link.

    A subclass defines `variance` and `unit_deviance`, on arrays, and sets the attributes that differ
    from the defaults. With `log_density` it also has a likelihood, and with `sample` it can be simulated.

    Parameters
    ----------
    link : str or Link, optional
        R's name for a link, or a `Link`. The default is the family's own.

    Attributes
    ----------
    default_link : str
        The link used when none is given.
    mean_range : tuple of float
        The open interval in which means lie.
    fixed_dispersion : bool
        Whether the dispersion is 1. Otherwise it is estimated, and tests are t tests.
    likelihood_parameters : int
        How many parameters besides the coefficients AIC and BIC count.
    takes_trials : bool
        Whether the response is a proportion, which may be given as labels or by ``cbind``.

    Examples
    --------
    >>> class Exponential(gl.Family):
    ...     default_link, mean_range, fixed_dispersion = "log", (0, np.inf), True
    ...     def variance(self, mu): return mu**2
    ...     def unit_deviance(self, y, mu): return 2 * (y / mu - 1 - np.log(y / mu))
    >>> gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), Exponential()).params.round(2).to_dict()
    {'(Intercept)': 3.44, 'woolB': -0.21}
    """

    default_link = "identity"
    mean_range: tuple[float, float] = WHOLE_LINE
    fixed_dispersion = False
    likelihood_parameters = 0
    takes_trials = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        refuse_new_formulas(cls, Family, "variance", "unit_deviance")

    def __init__(self, link: str | Link | None = None) -> None:
        self._link = as_link(self.default_link if link is None else link)

    @property
    def link(self) -> Link:
        """The family's link."""
        return self._link

    @property
    def name(self) -> str:
        """What reports call the family."""
        return type(self).__name__.lower()

    @property
    def description(self) -> str:
        """The name with the parameters, without which the model is not defined."""
        texts = (f"{value:.10g}" if isinstance(value, float) else value for value in self.options().values())
        stated = ", ".join(f"{key} = {text}" for key, text in zip(self.options(), texts, strict=True))
        return f"{self.name}({stated})" if stated else self.name

    @abstractmethod
    def variance(self, mu: Floats) -> Floats:
        """The variance of a response with mean μ, at dispersion 1.

        Examples
        --------
        >>> gl.Binomial().variance(np.array([0.1, 0.5])).round(2).tolist()
        [0.09, 0.25]
        """

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Twice the log-likelihood that a row loses by having mean μ in place of y.

        Examples
        --------
        >>> gl.Poisson().unit_deviance(np.array([0.0, 4.0]), np.array([2.0, 2.0])).round(3).tolist()
        [4.0, 1.545]
        """

    def variance_slope(self, mu: Floats) -> Floats:
        """dV/dμ."""
        step = DIFFERENCE_STEP * np.maximum(np.abs(mu), _SMALLEST_MEAN)
        return (self.variance(mu + step) - self.variance(mu - step)) / (2 * step)

    def start(self, y: Floats, trials: Floats) -> Floats:
        """The means from which the iterations start.

        Examples
        --------
        >>> gl.Binomial().start(np.array([0.0, 1.0]), trials=np.ones(2)).tolist()
        [0.25, 0.75]
        """
        return y

    def refused(self, y: Floats) -> tuple[Bools, str]:
        """Which responses the family cannot have, and the rule that they break.

        Examples
        --------
        >>> is_refused, rule = gl.Poisson().refused(np.array([-1.0, 3.0]))
        >>> is_refused.tolist(), rule
        ([True, False], 'cannot be negative. Correct these values, or set them to missing')
        """
        low, high = self.mean_range
        return (y < low) | (y > high), f"must lie between {low:g} and {high:g}"

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        """Each row's log-likelihood at dispersion `scale`; NaN for a family that has none.

        Examples
        --------
        >>> y, mu, ones = np.array([0.0, 4.0]), np.array([2.0, 2.0]), np.ones(2)
        >>> gl.Poisson().log_density(y, mu, weights=ones, trials=ones, scale=1.0).round(3).tolist()
        [-2.0, -2.405]
        """
        return np.full(len(y), np.nan)

    def likelihood_scale(self, deviance: float, rows: float, total_weight: float) -> float:
        """The dispersion at which AIC evaluates the likelihood."""
        return 1.0 if self.fixed_dispersion else deviance / total_weight

    def sample(self, mu: Floats, weights: Floats, scale: float, rng: np.random.Generator) -> Floats:
        """One random response for each mean, at dispersion `scale`.

        Examples
        --------
        >>> mu, rng = np.full(100_000, 3.0), np.random.default_rng(0)
        >>> draws = gl.Poisson().sample(mu, weights=np.ones_like(mu), scale=1.0, rng=rng)
        >>> round(float(draws.mean()), 1)
        3.0
        """
        return self.distribution(mu, weights, scale).rvs(rng)

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> Distribution:
        """That of each row, at dispersion `scale`. A weight divides the variance, or is a binomial row's trials."""
        better = "Fit a full family, such as 'negative.binomial' for overdispersed counts."
        if self.mean_range == (0, 1):
            better = "Use gl.fit_beta_binomial for overdispersed successes, or gl.fit_beta for proportions."
        raise GlmliteError(
            f"The {self.name} family states a variance but no distribution, so it cannot be simulated, and gives no "
            f"probabilities. {better}"
        )

    @property
    def constant_weights(self) -> bool:
        """Whether the working weights are the same at every η."""
        return False

    @property
    def is_least_squares(self) -> bool:
        """Whether the deviance is a quadratic in the coefficients."""
        return self.constant_weights and isinstance(self.link, Identity)

    @property
    def gentle_weights(self) -> bool:
        """Whether the link is canonical, and a unit of η changes the variance by at most a factor of e."""
        return False

    @cached_property
    def means(self) -> tuple[float, float]:
        """The interval of means that both the family and its link allow."""
        own, links = self.mean_range, self.link.mean_range
        return max(own[0], links[0]), min(own[1], links[1])

    @property
    def middle_mean(self) -> float:
        """Some mean that is well inside `means`."""
        low, high = self.means
        margin = min((high - low) / 2, 0.5)
        return min(max(0.5, low + margin), high - margin)

    @cached_property
    def eta_at_bounds(self) -> tuple[float, float]:
        """η at the lowest and at the highest mean."""
        for owner, formula in ((self.link, self.link.link), (self, self.variance)):
            refuse_values_for_each_row(owner, formula, self.middle_mean)
        with np.errstate(all="ignore"):
            return self.link.image(*self.means)

    @cached_property
    def eta_range(self) -> tuple[float, float]:
        """The open interval of valid linear predictors."""
        return min(self.eta_at_bounds), max(self.eta_at_bounds)

    @property
    def eta_edges(self) -> tuple[float, float]:
        """Where the mean reaches its bounds. Only a bounded distribution's link is valid beyond these."""
        return self.link.support if isinstance(self.link, DistributionLink) else self.eta_range

    def working(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        """Each row's deviance, score and working weight, for η within the link's `plain_range`."""
        return self.working_at(y, weights, *self.link.mean(eta))

    def working_on_trials(self, y: Floats, weights: Floats, eta: Floats) -> tuple[float, Floats, Floats] | None:
        """A shortcut for zeros and ones, if there is one: as `working`, with the deviance summed."""
        return None

    def working_in_tails(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        """As `working`, for any valid η."""
        clipped = eta.clip(*self.link.finite_range)
        deviance, score, weight = self.working_at(y, weights, *self._mean_in_tails(clipped))
        return Working(deviance - 2 * score * (eta - clipped), score, weight)

    def _mean_in_tails(self, eta: Floats) -> tuple[Floats, Floats]:
        mu, slope = self.link.mean(eta)
        return (np.maximum(mu, _SMALLEST_MEAN) if self.means[0] == 0 else mu), slope

    def working_at(self, y: Floats, weights: Floats, mu: Floats, slope: Floats) -> Working:
        """As `working`, from μ and dμ/dη."""
        score_factor = weighted(slope / self.variance(mu), weights)
        return Working(weighted(self.unit_deviance(y, mu), weights), score_factor * (y - mu), score_factor * slope)

    def log_variance_derivative(self, eta: Floats) -> Floats:
        """The derivative of log V with respect to η."""
        mu, slope = self._mean_in_tails(eta.clip(*self.link.finite_range))
        return self.variance_slope(mu) * slope / self.variance(mu)

    def observed_weight(self, eta: Floats, score: Floats, weight: Floats) -> Floats:
        """Each row's observed information about η, from its score and its expected information."""
        departure = self.link.log_slope_derivative(eta) - self.log_variance_derivative(eta)
        return weight - finite_or_zero(score * departure)

    @cached_property
    def is_concave(self) -> bool:
        """Whether the log-likelihood is concave in η for every response, so that a local maximum is global.

        The observed information is linear in y, so it is enough to try the least and the greatest response, at
        means that span their range. For the variance μᵖ and the link μ^q, with 0 for the log, 1 ≤ p + q ≤ 2 passes.
        """
        if self.gentle_weights or self.is_least_squares:
            return True
        if isinstance(self.link, DistributionLink) and not self.link.is_log_concave:
            return False
        low, high = self.means
        with np.errstate(all="ignore"):
            is_bounded = np.isfinite(high - low)
            mu = low + (high - low) / (1 + 1 / _CONCAVITY_GRID) if is_bounded else max(low, 0.0) + _CONCAVITY_GRID
            eta = self.link.link(mu)
            of_link, of_variance = self.link.log_slope_derivative(eta), self.log_variance_derivative(eta)
            is_canonical = np.isclose(of_link, of_variance, DERIVATIVE_TOLERANCE, 0)
            departure = np.where(is_canonical, 0.0, of_link - of_variance) / self.link.slope(eta)
            # 1 − observed information / expected information.
            shortfall = [np.where(departure == 0, 0.0, (y - mu) * departure) for y in self.mean_range]
        return bool(np.max(shortfall) <= 1 + DERIVATIVE_TOLERANCE)

    @property
    def for_descent(self) -> "Family":
        """The family to minimise: its deviance's derivative is −2 × this one's score, even where R's is not."""
        return self

    def with_link(self, link: str | Link) -> Self:
        """The same family with another link."""
        changed = copy.copy(self)
        for name in list(vars(changed)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(changed)[name]
        changed._link = as_link(link)
        return changed

    def options(self) -> dict[str, Any]:
        """The arguments, other than the link, that rebuild this family.

        Examples
        --------
        >>> gl.Tweedie(power=1.2).options()
        {'power': 1.2}
        """
        return {}

    def __repr__(self) -> str:
        arguments = {**self.options(), "link": self.link}
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Family)
            and self.link == other.link
            and are_alike(self, other, self.variance, other.variance)
        )

    def __hash__(self) -> int:
        return hash(type(self))


def distribution_of(family: Family, mu: Floats, weights: Floats, scale: float) -> Distribution:
    """As `Family.distribution`, unless a subclass has its own `sample` alone, which is then all that is known."""
    nearest = next(own for own in map(vars, type(family).__mro__) if "distribution" in own or "sample" in own)
    return family.distribution(mu, weights, scale) if "distribution" in nearest else Sampled(family, mu, weights, scale)


def relative_entropy(y: Floats, mu: Floats) -> Floats:
    """The product y log(y / μ), which is 0 at y = 0. Several times as fast as scipy's `rel_entr`."""
    entropy = (y + _SMALLEST_MEAN) / mu
    np.log(entropy, out=entropy)
    entropy *= y
    return entropy


def weighted(values: Floats, weights: Floats) -> Floats:
    """The product, with no work where the weights are a constant 1."""
    return values if is_constant(weights, 1) else weights * values
