"""A row's loss ρ, which is minus its log density, and the first three derivatives r, w and w′ of that in η.

The loss is half the deviance over the dispersion φ, less the saturated log-likelihood, which does not depend on η.
With the expected information W, λ = μ″/μ′ and κ = λ − d log V/dη,

    w = W + rκ,    w′ = W (λ + κ) + wκ + rκ′.

A proportion's come from the hazards a = μ′/μ and b = μ′/(1 − μ), which keep their digits in the tails:

    r = (1 − y) b − y a,    a′ = a (λ − a),    b′ = b (λ + b).

A family may have one parameter of its own. That is log φ or, for the negative binomial, t with θ = 1/t², which makes
the Poisson limit an ordinary minimum at zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats, Ints, finite_or_zero, taken
from glmlite.engine.rows import Block, Extent
from glmlite.families import Binomial, Family, Log, Logit, NegativeBinomial, Poisson, Power, Sqrt
from glmlite.families.base import weighted
from glmlite.families.links import WHOLE_LINE

Own = Literal["dispersion", "shape"] | None
"""What a family's own parameter is, if it has one."""

# Of a central difference in η. A link's λ may be a difference itself, so this is longer than the best for an exact one.
_STEP = 1e-4
# Of the differences in log φ, which are extrapolated, and so leave an error of about its fourth power.
_DISPERSION_STEP = 1e-2
# exp overflows just above 709.
_LARGEST_EXPONENT = 700.0
# In units of η.
_AT_EDGE = 0.03
# The series of Stirling's remainder has 13 digits from here on, and that of x − log(1 + x) has them below the second.
_STIRLING_FROM, _SERIES_BELOW = 15.0, 1e-2
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])


class Losses(NamedTuple):
    """Each row's ρ, but for its constant, with r and w. The loss is infinite where η is not valid."""

    loss: Floats
    first: Floats
    second: Floats
    third: Callable[[], Floats]
    expected: Callable[[], tuple[Floats, Floats]] | None = None
    """Gives W and W′, unless these are w and w′."""


def own_parameter(family: Family) -> Own:
    """As in lme4, a negative binomial whose θ is given has no dispersion."""
    if isinstance(family, NegativeBinomial):
        return "shape" if family.theta is None else None
    return None if family.fixed_dispersion else "dispersion"


@dataclass(frozen=True, eq=False)
class Responses:
    """The rows that are present, as a `Block` has them."""

    y: Floats
    weights: Floats
    freq_weights: Floats
    trials: Floats

    @classmethod
    def of(cls, block: Block) -> "Responses":
        kept = block.total_weights > 0
        return cls(block.y[kept], block.weights[kept], block.freq_weights[kept], block.trials[kept])

    def take(self, rows: Ints) -> "Responses":
        return Responses(*(taken(own, rows) for own in (self.y, self.weights, self.freq_weights, self.trials)))

    @cached_property
    def total_weights(self) -> Floats:
        return weighted(self.weights, self.freq_weights)

    def saturated(self, family: Family, dispersion: float) -> float:
        """The log-likelihood of means that equal the responses."""
        if isinstance(family, Poisson):
            # This limit of the negative binomial is the same, and stays finite for a fraction.
            family = NegativeBinomial(np.inf)
        y, weights, trials, repeats = self._distinct
        return float(repeats @ family.log_density(y, y, weights, trials, dispersion))

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Unweighted counts as a tally, since the logarithms of factorials are slow."""
        y = self.y
        if self.weights.strides == (0,) and len(y) and y.min() >= 0 and y.max() < len(y) and (y == np.rint(y)).all():
            tally = np.bincount(y.astype(np.intp), self.freq_weights).astype(float)
            counts = np.flatnonzero(tally)
            return counts.astype(float), self.weights[: len(counts)], self.trials[: len(counts)], tally[counts]
        return y, self.weights, self.trials, self.freq_weights


@dataclass(frozen=True, eq=False)
class Density:
    """The losses of some rows, under a family with no parameter of its own. η may be a stack of vectors."""

    family: Family
    rows: Responses

    def at(self, eta: Floats, own: float) -> Losses:
        return losses_of(self.family, self.rows.y, self.rows.total_weights, eta)

    def constant(self, own: float) -> tuple[float, float]:
        """What the losses leave out, and its derivative in the family's own parameter."""
        return self._constant, 0.0

    @cached_property
    def _constant(self) -> float:
        y, saturated = self.rows.y, self.rows.saturated(self.family, 1.0)
        if not isinstance(self.family, Binomial):
            return -saturated
        # A proportion's loss is its cross-entropy, which is its entropy more than half its deviance.
        is_between = (y > 0) & (y < 1)
        entropies = scipy.special.entr(y[is_between]) + scipy.special.entr(1 - y[is_between])
        return float(-saturated - self.rows.total_weights[is_between] @ entropies)

    def in_own(self, eta: Floats, own: float, losses: Losses) -> tuple[Floats, Floats, Floats]:
        """The derivatives of each row's ρ, r and w in that parameter."""
        raise TypeError(f"The {self.family.name} family has no parameter of its own.")

    def information(self, eta: Floats, own: float) -> float:
        """Roughly, that about the family's own parameter."""
        return float(self.rows.freq_weights.sum() / 2)

    def is_at_edge(self, eta: Floats, unit: float) -> bool:
        """Whether some row has all but reached an end of η's range, where its loss has no minimum."""
        return any(np.abs(eta - edge).min(initial=np.inf) < _AT_EDGE * unit for edge in self.family.eta_edges)

    def rounding(self, eta: Floats, losses: Losses) -> float:
        """How far rounding may move the summed loss, whose terms are differences of numbers as large as w."""
        sizes = losses.second if _has_scale(self.family) else losses.second * eta * eta
        return 16 * EPS * float(np.abs(sizes).sum() + np.abs(losses.loss).sum())


@dataclass(frozen=True, eq=False)
class DispersedDensity(Density):
    """With log φ as its own parameter."""

    separated: tuple[float, Responses] | None = None
    """Where rows are separated, the deviance that they keep, and all the rows. Both still bear on φ."""

    def at(self, eta: Floats, own: float) -> Losses:
        return losses_of(self.family, self.rows.y, self.rows.total_weights * np.exp(-own), eta)

    def constant(self, own: float) -> tuple[float, float]:
        return self._constant_at(own)

    @cached_property
    def _constant_at(self) -> Callable[[float], tuple[float, float]]:
        """Most steps of a Hessian's differences leave φ as it is."""
        (deviance, rows), family = self.separated or (0.0, self.rows), self.family

        @lru_cache(maxsize=2)
        def at(own: float) -> tuple[float, float]:
            logs = own + _DISPERSION_STEP * np.arange(-2, 3)
            saturated = np.array([rows.saturated(family, dispersion) for dispersion in np.exp(logs)])
            slope = saturated @ [1, -8, 0, 8, -1] / (12 * _DISPERSION_STEP)
            left = deviance * np.exp(-own) / 2
            return float(left - saturated[2]), float(-left - slope)

        return at

    def in_own(self, eta: Floats, own: float, losses: Losses) -> tuple[Floats, Floats, Floats]:
        return -losses.loss, -losses.first, -losses.second


class ShapedDensity(Density):
    """The negative binomial, with t as its own parameter, and α = t² = 1/θ.

    With Stirling's remainder δ, its saturated log-likelihood is the Poisson's plus δ(y + θ) − δ(θ) − ½ log(1 + αy),
    which has no cancellation as θ grows.
    """

    def at(self, eta: Floats, own: float) -> Losses:
        family = NegativeBinomial(1 / own**2 if own**2 > EPS**2 else np.inf, self.family.link)
        return losses_of(family, self.rows.y, self.rows.total_weights, eta)

    def constant(self, own: float) -> tuple[float, float]:
        (y, weights), alpha = self._tally, own**2
        ratio = 1 + alpha * y
        (remainder, slope), (at_zero, slope_at_zero) = _stirling(alpha / ratio), _stirling(np.array([alpha]))
        gain = weights @ (remainder - at_zero - np.log1p(alpha * y) / 2)
        gain_slope = weights @ (slope / ratio**2 - slope_at_zero - y / ratio / 2)
        return float(self._constant - gain), float(-2 * own * gain_slope)

    @cached_property
    def _tally(self) -> tuple[Floats, Floats]:
        distinct, positions = np.unique(self.rows.y, return_inverse=True)
        return distinct, np.bincount(positions, self.rows.total_weights).astype(float)

    def in_own(self, eta: Floats, own: float, losses: Losses) -> tuple[Floats, Floats, Floats]:
        y, alpha = self.rows.y, own**2
        mu, slope = self.family.link.mean(eta)
        ratio = 1 + alpha * mu
        share = mu / ratio
        residuals = (y - mu) / ratio
        of_loss = -residuals * residuals * _log_remainder(alpha * residuals, (1 + alpha * y) / ratio)
        of_second = -losses.second * share - losses.first * slope / ratio**2
        return (
            2 * own * weighted(of_loss, self.rows.total_weights),
            -2 * own * losses.first * share,
            2 * own * of_second,
        )

    def information(self, eta: Floats, own: float) -> float:
        mu = self.family.link.inverse(eta)
        return float(2 * own**2 * self.rows.total_weights @ np.square(mu / (1 + own**2 * mu)))


def density_of(family: Family, rows: Responses, separated: tuple[float, Responses] | None) -> Density:
    """That of some rows. `separated` is as in `DispersedDensity`."""
    if (own := own_parameter(family)) == "dispersion":
        return DispersedDensity(family, rows, separated)
    return (ShapedDensity if own else Density)(family, rows)


def losses_of(family: Family, y: Floats, weights: Floats, eta: Floats) -> Losses:
    """Those of some rows, at dispersion 1."""
    if isinstance(family, Binomial) and type(family.link) is Logit:
        return _logistic(y, weights, eta)
    losses = (_proportions if isinstance(family, Binomial) else _any_family)(family, y, weights, eta)
    if family.link.mean_range == family.means and not isinstance(family.link, Power):
        return losses
    low, high = family.eta_range
    # A count of zero has a smooth loss on both sides of η = 0, if its mean is η².
    is_valid = ((eta > low) | ((y == 0) & isinstance(family.link, Sqrt))) & (eta < high)
    return losses._replace(loss=np.where(is_valid, losses.loss, np.inf))


def _logistic(y: Floats, weights: Floats, eta: Floats) -> Losses:
    mu = np.exp(np.minimum(eta, _LARGEST_EXPONENT))
    total = mu + 1
    mu /= total
    second = weighted(mu / total, weights)
    loss = np.maximum(np.log(total, out=total), eta, out=total)
    loss -= y * eta
    return Losses(weighted(loss, weights), weighted(mu - y, weights), second, lambda: second * (1 - 2 * mu))


def _proportions(family: Family, y: Floats, weights: Floats, eta: Floats) -> Losses:
    assert isinstance(family, Binomial)
    link, successes, failures = family.link, weighted(y, weights), weighted(1 - y, weights)
    if Extent.of(eta.ravel()).within(link.plain_range):
        mu, complement, slope = link.probability(eta)
        log_mu, log_complement, a, b = np.log(mu), np.log(complement), slope / mu, slope / complement
    else:
        log_mu, log_complement, a, b = family.hazards(eta)
    bend = link.log_slope_derivative(eta)
    of_a, of_b = a * (bend - a), b * (bend + b)

    def mixed(if_success: Floats, if_failure: Floats) -> Floats:
        # An outcome that did not occur may have no finite value.
        return np.where(y < 1, failures * if_failure, 0.0) - np.where(y > 0, successes * if_success, 0.0)

    def third() -> Floats:
        rise = in_eta(family, link.log_slope_derivative, eta)
        return finite_or_zero(mixed(of_a * (bend - 2 * a) + a * rise, of_b * (bend + 2 * b) + b * rise))

    def expected() -> tuple[Floats, Floats]:
        return weights * a * b, weights * (of_a * b + a * of_b)

    return Losses(mixed(log_mu, -log_complement), mixed(a, b), finite_or_zero(mixed(of_a, of_b)), third, expected)


def _any_family(family: Family, y: Floats, weights: Floats, eta: Floats) -> Losses:
    link = family.link
    is_plain = Extent.of(eta.ravel()).within(link.plain_range)
    deviance, score, expected = (family.working if is_plain else family.working_in_tails)(y, weights, eta)
    if isinstance(family, Poisson) and type(link) is Log:
        return Losses(deviance / 2, -score, expected, lambda: expected)

    def departure(at: Floats) -> Floats:
        return link.log_slope_derivative(at) - family.log_variance_derivative(at)

    kappa = departure(eta)
    second = expected - score * kappa

    def with_slope() -> tuple[Floats, Floats]:
        return expected, expected * (link.log_slope_derivative(eta) + kappa)

    def third() -> Floats:
        return with_slope()[1] + second * kappa - score * in_eta(family, departure, eta)

    return Losses(deviance / 2, -score, second, third, with_slope)


def _has_scale(family: Family) -> bool:
    """Whether a change of 1 in η means the same everywhere. As a power of the mean, η has no scale but its own size."""
    return family.link.mean_range != WHOLE_LINE and not isinstance(family.link, Power)


def in_eta(family: Family, function: Callable[[Floats], Floats], eta: Floats) -> Floats:
    """A function's derivative, by a central difference."""
    step = _STEP if _has_scale(family) else _STEP * np.where(eta == 0, 1.0, np.abs(eta))
    return (function(eta + step) - function(eta - step)) / (2 * step)


def _stirling(inverse: Floats) -> tuple[Floats, Floats]:
    """δ(x) = log Γ(x) − (x − ½) log x + x − ½ log 2π at x = 1/`inverse`, and its derivative in `inverse`."""
    polyval, special = np.polynomial.polynomial.polyval, scipy.special
    is_far = inverse < 1 / _STIRLING_FROM
    x = 1 / np.where(is_far, 1.0, inverse)
    near = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    near_slope = -x * x * (special.digamma(x) - np.log(x) + 0.5 / x)
    far_slope = polyval(inverse**2, _STIRLING * (2 * np.arange(len(_STIRLING)) + 1))
    return np.where(is_far, inverse * polyval(inverse**2, _STIRLING), near), np.where(is_far, far_slope, near_slope)


def _log_remainder(x: Floats, one_plus_x: Floats) -> Floats:
    """(x − log(1 + x)) / x². Near x = −1, only the caller has the digits of 1 + x."""
    series = 1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x / 7))))
    return np.where(np.abs(x) < _SERIES_BELOW, series, (x - np.log(one_plus_x)) / (x * x))


def better_link(family: Family) -> str:
    """Advice for a link under which η has an edge."""
    return f"Use the {'logit' if family.takes_trials else 'log'} link, which has no such edge."
