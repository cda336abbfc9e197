"""The logistic and normal distribution functions F, and their quantiles, with R's arguments.

Both are symmetric, so an upper tail is a change of sign. With f the density, F has the slope f, and log F has f / F.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.data.values import Value
from glmlite.formula.expression import Constant, Expression, Operand, kernel
from glmlite.formula.functions.arithmetic import entries_of, shaped_like
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Dual, times
from glmlite.formula.functions.registry import Site, binder


class _Distribution(NamedTuple):
    """A standard distribution. The pairs are for plain probabilities and for their logs."""

    log_density: Callable[[Any], Any]
    probability: tuple[Callable[[Any], Any], Callable[[Any], Any]]
    quantile: tuple[Callable[[Any], Any], Callable[[Any], Any]]


def _distribution(name: str) -> _Distribution:
    """By the ending of R's functions."""
    special = scipy.special
    if name == "norm":
        return _Distribution(
            lambda z: -(z * z + np.log(2 * np.pi)) / 2,
            (special.ndtr, special.log_ndtr),
            (special.ndtri, special.ndtri_exp),
        )
    return _Distribution(
        lambda z: special.log_expit(z) + special.log_expit(-z),
        (special.expit, special.log_expit),
        (special.logit, lambda log_p: log_p - np.log(-np.expm1(log_p))),
    )


@binder("plogis", maskable=True)
def _plogis(
    site: Site,
    q: Expression,
    location: Expression | None = None,
    scale: Expression | None = None,
    lower_tail: Expression | None = None,
    log_p: Expression | None = None,
) -> Expression:
    return _pnorm(site, q, location, scale, lower_tail, log_p)


@binder("pnorm", maskable=True)
def _pnorm(
    site: Site,
    q: Expression,
    mean: Expression | None = None,
    sd: Expression | None = None,
    lower_tail: Expression | None = None,
    log_p: Expression | None = None,
) -> Expression:
    q = site.apply("arithmetic", q, mean, operators=["-"]) if mean else q
    q = site.apply("arithmetic", q, _positive(site, sd), operators=["/"]) if sd else q
    q = q if site.sample.flag(lower_tail, True) else site.apply("ufunc", q, name="negative")
    return site.apply("probability", q, name=site.function[1:], log=site.sample.flag(log_p, False))


@binder("qlogis", maskable=True)
def _qlogis(
    site: Site,
    p: Expression,
    location: Expression | None = None,
    scale: Expression | None = None,
    lower_tail: Expression | None = None,
    log_p: Expression | None = None,
) -> Expression:
    return _qnorm(site, p, location, scale, lower_tail, log_p)


@binder("qnorm", maskable=True)
def _qnorm(
    site: Site,
    p: Expression,
    mean: Expression | None = None,
    sd: Expression | None = None,
    lower_tail: Expression | None = None,
    log_p: Expression | None = None,
) -> Expression:
    q = site.apply("quantile", p, name=site.function[1:], log=site.sample.flag(log_p, False))
    q = q if site.sample.flag(lower_tail, True) else site.apply("ufunc", q, name="negative")
    q = site.apply("arithmetic", q, _positive(site, sd), operators=["*"]) if sd else q
    return site.apply("arithmetic", q, mean, operators=["+"]) if mean else q


def _positive(site: Site, scale: Expression) -> Expression:
    """A scale, which is missing in the rows where it is not positive."""
    if not isinstance(scale, Constant):
        is_positive = site.apply("compare", scale, site.constant(0), operator=">")
        return site.apply("ifelse", is_positive, scale, site.constant(np.nan))
    if (site.sample.numbers(scale) <= 0).any():
        raise site.error(f"the scale must be positive, not {scale.label}.")
    return scale


@kernel("probability")
def _probability(label: str, x: Operand, name: str, log: bool) -> Value:
    return shaped_like(_distribution(name).probability[log](entries_of(x)), (x,))


@kernel("quantile")
def _quantile(label: str, x: Operand, name: str, log: bool) -> Value:
    return shaped_like(_distribution(name).quantile[log](entries_of(x)), (x,))


def _slope_of_probability(x: Dual, name: str, log: bool) -> Any:
    own, z = _distribution(name), entries_of(x)
    return times(np.exp(own.log_density(z) - (own.probability[log](z) if log else 0)), x.slopes)


def _slope_of_quantile(x: Dual, name: str, log: bool) -> Any:
    own, p = _distribution(name), entries_of(x)
    return times(np.exp((p if log else 0) - own.log_density(own.quantile[log](p))), x.slopes)


KERNEL_SLOPES.update(probability=_slope_of_probability, quantile=_slope_of_quantile)
