"""A quantity in each row, with its first and second derivatives in that row's linear predictors.

Log densities and log means are put together from a few pieces by the chain rule: for a function f of u,

    ∇f = f′ ∇u,    ∇²f = f′ ∇²u + f″ ∇u ∇u'.

A linear predictor that has run off to a limit is ±∞. Each piece stands in for it with a number so `FAR` out that the
limit is reached to within rounding, which keeps 0 × ∞ out of the formulas.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TypeVar

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.families.distribution_links import Logit
from glmlite.families.links import Link
from glmlite.families.log_gamma import LARGEST_LOG

FAR = 100.0
"""The size of a logarithm at its limit."""
# A probability of zero outweighs an infinite mean.
_LOG_NOTHING = -2 * FAR
# Stands in for the logarithm of a probability that has underflowed.
_LOG_ZERO = -1e100

Key = TypeVar("Key")


@dataclass(frozen=True, eq=False)
class Taylor:
    """A value and its derivatives. Those that are left out are zero, and the Hessian has each pair once, in order."""

    value: Floats
    gradient: dict[int, Floats]
    hessian: dict[tuple[int, int], Floats]

    @classmethod
    def of_one(cls, predictor: int, value: Floats, slope: Floats, curvature: Floats) -> "Taylor":
        """A function of one linear predictor."""
        return cls(value, {predictor: slope}, {(predictor, predictor): curvature})

    @classmethod
    def of_log(cls, eta: Floats, predictor: int) -> "Taylor":
        """A linear predictor that is a logarithm."""
        return cls(within_reach(eta[predictor]), {predictor: np.ones(1)}, {})

    def __add__(self, other: "Taylor") -> "Taylor":
        return Taylor(self.value + other.value, _sum(self.gradient, other.gradient), _sum(self.hessian, other.hessian))

    def __sub__(self, other: "Taylor") -> "Taylor":
        return self + other.times(-1.0)

    def times(self, factor: Floats | float) -> "Taylor":
        """The product with something that is fixed."""
        return Taylor(self.value * factor, _times(self.gradient, factor), _times(self.hessian, factor))

    def then(self, value: Floats, slope: Floats, curvature: Floats) -> "Taylor":
        """A function of this one, from its value and its two derivatives there."""
        hessian = _sum(_times(self.hessian, slope), _outer(self.gradient, curvature))
        return Taylor(value, _times(self.gradient, slope), hessian)

    def hessian_times(self, moves: Floats) -> Floats:
        """For moves of the linear predictors, k × rows, or for each of a stack of these."""
        products = np.zeros_like(moves)
        for (one, other), values in self.hessian.items():
            for row, column in dict.fromkeys([(one, other), (other, one)]):
                products[..., row, :] += values * moves[..., column, :]
        return products

    def log_complement(self) -> "Taylor":
        """log(1 − p), where this is log p."""
        rest = -np.expm1(self.value)
        odds = np.exp(self.value) / rest
        return self.then(np.log(rest), -odds, -odds / rest)

    def log_sum(self, other: "Taylor") -> "Taylor":
        """log(p + q), where this is log p and the other is log q."""
        gap = self.value - other.value
        smaller = np.exp(-np.abs(gap))
        total = 1 + smaller
        share, rest = np.where(gap > 0, 1.0, smaller) / total, np.where(gap > 0, smaller, 1.0) / total
        between = _outer(_sum(self.gradient, _times(other.gradient, -1.0)), share * rest)
        return Taylor(
            np.maximum(self.value, other.value) + np.log1p(smaller),
            _sum(_times(self.gradient, share), _times(other.gradient, rest)),
            _sum(_sum(_times(self.hessian, share), _times(other.hessian, rest)), between),
        )


def _sum(one: dict[Key, Floats], other: dict[Key, Floats]) -> dict[Key, Floats]:
    return {**one, **other, **{key: own + other[key] for key, own in one.items() if key in other}}


def _times(derivatives: dict[Key, Floats], factor: Floats | float) -> dict[Key, Floats]:
    return {key: own * factor for key, own in derivatives.items()}


def _outer(gradient: dict[int, Floats], factor: Floats) -> dict[tuple[int, int], Floats]:
    scaled = _times(gradient, factor)
    return {
        (one, other): scaled[one] * gradient[other] for one, other in combinations_with_replacement(sorted(gradient), 2)
    }


def within_reach(logs: Floats) -> Floats:
    """Logarithms, with those at their limits made finite."""
    is_infinite = np.isinf(logs)
    return np.where(is_infinite, np.copysign(FAR, logs), logs) if is_infinite.any() else logs


def bounded_exp(logs: Floats) -> Floats:
    """The exponential, kept from overflowing and from underflowing."""
    return np.asarray(np.exp(np.clip(logs, -LARGEST_LOG, LARGEST_LOG)))


def log_chances(link: Link, eta: Floats, predictor: int) -> tuple[Taylor, Taylor]:
    """Log μ and log(1 − μ), for the probability μ that a link gives to one of the linear predictors."""
    own = eta[predictor]
    is_infinite = np.isinf(own)
    if has_limits := is_infinite.any():
        own = np.where(is_infinite, link.link(np.array([0.5])), own)
    log_mu, log_rest, log_slope = link.log_probability(own)
    if isinstance(link, Logit):
        mu, rest = np.exp(log_mu), np.exp(log_rest)
        both = -mu * rest
        chances = [log_mu, rest, both], [log_rest, -mu, both]
    else:
        bend = link.log_slope_derivative(own)
        rise, fall = np.exp(log_slope - log_mu), -np.exp(log_slope - log_rest)
        chances = _tail(log_mu, rise, bend), _tail(log_rest, fall, bend)
    if has_limits:
        for chance, side in zip(chances, (1, -1), strict=True):
            chance[:] = (np.where(is_infinite, 0.0, each) for each in chance)
            chance[0][side * eta[predictor] == -np.inf] = _LOG_NOTHING
    return Taylor.of_one(predictor, *chances[0]), Taylor.of_one(predictor, *chances[1])


def _tail(log: Floats, slope: Floats, bend: Floats) -> list[Floats]:
    return [np.maximum(log, _LOG_ZERO), finite_or_zero(slope), finite_or_zero(slope * (bend - slope))]
