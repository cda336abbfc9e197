"""The Tweedie density, as the saddlepoint approximation and a correction to it.

For y > 0, a power p, a dispersion φ and the unit deviance d,

    log f(y) = −½ log(2π φ yᵖ) − d(y, μ) / 2φ + C(v),    where v = log(y²⁻ᵖ / φ).

C is 0 for the powers 0 and 3, and −δ(eᵛ) for 2, where δ(x) is the error of Stirling's formula for log x!. Between 1 and
2, y is the sum of j gamma amounts, each of shape α = (2 − p) / (p − 1), and j is Poisson. Dunn and Smyth's series sums
over j. With k = 1 / (p − 1), m = eᵛ / (2 − p) and b = j log(j / m) − (j − m), it is

    C = ½ log(k / 2πm) + log Σⱼ exp(−k b − δ(j) − δ(jα)),

in which nothing large cancels. The terms form a bell around j = m, of variance m / k. Where that is wide, every h-th
term gives the same sum, so no row takes more than some tens. With means and variances under the terms' shares,

    ∂C/∂v = k E(j − m) − ½,    ∂²C/∂v² = k² Var(j) − k m,    ∂C/∂p = k² E(b + j δ'(jα)) − k / 2 + (∂C/∂v) / (2 − p).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.families.log_gamma import stirling_error, stirling_remainder

LOG_TWO_PI = float(np.log(2 * np.pi))
NEGLIGIBLE = 36.0
"""Terms below the largest by this, in logs, are lost in the sum's rounding."""
LEAST_VARIANCE = 4.0
"""From this, the bell is too wide for the gaps between its terms to show."""
# With this many terms to a standard deviation, the spaced sum's error is negligible too.
_TERMS_PER_DEVIATION = 2
# From this v, C is p (p − 3) e⁻ᵛ / 24 to within rounding, if the bell has that variance.
_SADDLEPOINT_FROM = 17.0
# Rows are summed together if they round up to the same multiple of this many terms, in arrays that fit the cache.
_TERMS_STEP, _MOST_CELLS = 4, 2**15
# Within this, (1 + x) log(1 + x) − x loses digits that its series keeps.
_NEAR_CENTRE = 1e-3


class Correction(NamedTuple):
    """C, and its derivatives."""

    value: Floats
    slope: Floats
    """In v."""
    curvature: Floats
    in_power: Floats
    """At a fixed v, and only for powers between 1 and 2."""


def has_density(power: float) -> bool:
    """Whether the density is known exactly. At 1 the responses lie on a lattice, which moves with the dispersion."""
    return power in (0, 3) or 1 < power <= 2


def log_density(y: Floats, mu: Floats, dispersion: Floats, power: float) -> Floats:
    """For a power that `has_density`. Between 1 and 2, that of a zero is its probability."""
    with np.errstate(all="ignore"):
        found = -exact_deviance(y, mu, power) / (2 * dispersion)
        if not power:
            return np.asarray(found - (LOG_TWO_PI + np.log(dispersion)) / 2)
        inside = (y > 0) & np.isfinite(found)
        log_y, log_dispersion = np.log(y[inside]), np.log(dispersion[inside])
        corrected = correction((2 - power) * log_y - log_dispersion, power).value
        found[inside] += corrected - (LOG_TWO_PI + log_dispersion + power * log_y) / 2
    return np.where((y < 0) | (y == np.inf) | ((y == 0) & (power >= 2)), -np.inf, found)


def exact_deviance(y: Floats, mu: Floats, power: float) -> Floats:
    """The unit deviance, with its digits even where y is near μ, or the power near 1 or 2.

    With L = log(y / μ) and E(a) = (exp(aL) − 1) / a, it is 2 μ¹⁻ᵖ [y E(1 − p) − μ E(2 − p)].
    """
    if not power:
        return np.square(y - mu)
    with np.errstate(all="ignore"):
        logs, scale = np.log(ratio := y / mu), mu ** (2 - power)
        half = scale * (ratio * _grown(1 - power, logs) - _grown(2 - power, logs))
        if power < 2:
            half = np.where(y == 0, scale / (2 - power), half)
        if (is_apart := ~np.isfinite(half)).any():
            half = np.where(is_apart, _half_deviance_apart(y, mu, power), half)
    return np.asarray(2 * np.maximum(half, 0))


def _half_deviance_apart(y: Floats, mu: Floats, power: float) -> Floats:
    """Where y and μ are too far apart for their ratio, nothing cancels."""
    if power == 2:
        return np.asarray(y / mu - 1 - np.log(y) + np.log(mu))
    return (y ** (2 - power) / (1 - power) + mu ** (2 - power)) / (2 - power) - y * mu ** (1 - power) / (1 - power)


def deviance_in_power(y: Floats, mu: Floats, deviance: Floats, power: float) -> Floats:
    """∂d/∂p between 1 and 2, from the `exact_deviance`."""
    with np.errstate(all="ignore"):
        logs = np.log(ratio := y / mu)
        below, above = _grown_slope(1 - power, logs), _grown_slope(2 - power, logs)
        inner = np.where(ratio > 0, above - ratio * below, (2 - power) ** -2)
        return np.where(mu > 0, 2 * mu ** (2 - power) * inner - np.log(mu) * deviance, 0.0)


def _grown(rate: float, logs: Floats) -> Floats:
    return np.expm1(rate * logs) / rate if rate else logs


def _grown_slope(rate: float, logs: Floats) -> Floats:
    """The derivative of `_grown` in the rate."""
    x = rate * logs
    exact = (np.expm1(x) * (x - 1) + x) / rate**2
    return np.where(np.abs(x) < _NEAR_CENTRE, logs * logs * (1 / 2 + x * (1 / 3 + x * (1 / 8 + x / 30))), exact)


def correction(v: Floats, power: float, *, in_power: bool = False) -> Correction:
    """C at each finite v. Its derivative in the power is right only if it is asked for."""
    found = np.zeros((len(Correction._fields), len(v)))
    if power in (0, 3):
        return Correction(*found)
    is_far = v > _SADDLEPOINT_FROM
    if power < 2:
        is_far &= v + np.log((power - 1) / (2 - power)) > np.log(LEAST_VARIANCE)
    first = power * (power - 3)
    found[:, is_far] = np.outer([first, -first, first, 2 * power - 3], np.exp(-v[is_far]) / 24)
    near = np.flatnonzero(~is_far)
    if power == 2:
        found[:3, near] = _of_gamma(v[near])
        return Correction(*found)
    log_m = v[near] - np.log(2 - power)
    for rows, bell in _bells(log_m, power):
        found[:, near[rows]] = _summed(log_m[rows], bell, power, in_power)
    return Correction(*found)


def _of_gamma(v: Floats) -> tuple[Floats, Floats, Floats]:
    # δ(x) is −½ log(2πx) for a shape too small to be held.
    shape = np.exp(held := np.maximum(v, np.log(np.finfo(float).tiny) / 2))
    remainder, slope, curvature = stirling_remainder(shape)
    return (v - held) / 2 - remainder, -slope, -slope - curvature


class _Bell(NamedTuple):
    """The values of j that matter for some rows: `centre` + `steps`, which are `stride` apart."""

    centre: Floats
    steps: Floats
    """Terms × rows."""
    stride: Floats


def spacing(m: Floats, power: float) -> tuple[Floats, Floats]:
    """A j at the top of each bell, and the stride between the terms that are needed."""
    return np.maximum(np.rint(m), 1), np.maximum(np.floor(np.sqrt(m * (power - 1)) / _TERMS_PER_DEVIATION), 1)


def _bells(log_m: Floats, power: float) -> Iterator[tuple[Ints, _Bell]]:
    centre, stride = spacing(m := np.exp(log_m), power)
    # b is at least (j − m)² / 2m below m, and (j − m)² / (2m + 2 (j − m) / 3) above it.
    reach, skew = np.sqrt(2 * NEGLIGIBLE * m * (power - 1)), NEGLIGIBLE * (power - 1) / 3
    below = np.minimum(np.ceil(reach / stride), np.floor((centre - 1) / stride))
    above = np.ceil((skew + np.hypot(skew, reach)) / stride) + 1
    sizes = np.ceil((below + above + 1) / _TERMS_STEP).astype(np.intp) * _TERMS_STEP
    for size in np.flatnonzero(np.bincount(sizes)):
        alike, most = np.flatnonzero(sizes == size), _MOST_CELLS // size
        for start in range(0, len(alike), most):
            rows = alike[start : start + most]
            yield rows, _Bell(centre[rows], (np.arange(size)[:, None] - below[rows]) * stride[rows], stride[rows])


def _summed(log_m: Floats, bell: _Bell, power: float, in_power: bool) -> tuple[Floats, ...]:
    k, shape, m = 1 / (power - 1), (2 - power) / (power - 1), np.exp(log_m)
    j, gaps = bell.centre + bell.steps, (bell.centre - m) + bell.steps
    b = _divergence(j, gaps, log_m)
    # Many rows share few values of j.
    is_tabled = (most := j[-1].max()) < j.size
    values, at = (np.arange(1.0, most + 1), j.astype(np.intp) - 1) if is_tabled else (j, slice(None))
    terms = -k * b - (stirling_error(values) + stirling_error(values * shape))[at]
    terms -= (largest := terms.max(axis=0))
    shares = np.exp(terms, out=terms)
    shares /= (total := shares.sum(axis=0))
    mean = np.einsum("jr,jr->r", shares, gaps)
    gaps -= mean
    value = largest + np.log(total * bell.stride) + (np.log(k) - LOG_TWO_PI - log_m) / 2
    slope, curvature = k * mean - 0.5, k * (k * np.einsum("jr,jr,jr->r", shares, gaps, gaps) - m)
    if not in_power:
        return value, slope, curvature, np.zeros_like(m)
    b += (stirling_remainder(values * shape, 1)[1] / shape)[at]
    return value, slope, curvature, k * k * np.einsum("jr,jr->r", shares, b) - k / 2 + slope / (2 - power)


def _divergence(j: Floats, gaps: Floats, log_m: Floats) -> Floats:
    """The b of each j from 1 up, given j − m, which keeps digits that a huge j lacks."""
    m = np.exp(np.maximum(log_m, 0))
    x = np.where(log_m > 0, gaps / m, j - 1)
    b = j * (np.log1p(x) - np.minimum(log_m, 0)) - gaps
    if m.max() * _NEAR_CENTRE > 1:
        series = gaps * x * (1 / 2 - x * (1 / 6 - x * (1 / 12 - x * (1 / 20 - x / 30))))
        return np.where((np.abs(x) < _NEAR_CENTRE) & (log_m > 0), series, b)
    return np.asarray(b)
