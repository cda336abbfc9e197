"""Tests of a smooth being zero. Each statistic is a weighted sum of χ² variables, over another if φ is estimated.

A smooth with an unpenalised part has Wald's test of its values at a rank k + ν, its degrees of freedom for tests (Wood
2013, Biometrika 100, 221). With z the values' coordinates on the axes of their covariance, in standard errors,

    T = z₁² + … + zₖ² + ν zₖ₊₁² ± zₖ zₖ₊₁ √(2ν(1 − ν)),

and the p-value is averaged over the two signs. One with no such part is a variance at its bound (Wood 2013, Biometrika
100, 1005). Let N be the scores' covariance under the null, which includes that from the other random effects. Then
T = β'Qβ/φ, where Q is the precision that N + S gives these coefficients without those effects, and its weights are the
eigenvalues of Q times the estimates' covariance H⁻¹NH⁻¹.
"""

from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import EPS, Bools, Floats, Ints
from glmlite.engine.gram import Gram
from glmlite.engine.split import unit_vectors
from glmlite.solve.covariance import Covariance

# An eigenvalue below this share of the largest is rounding.
_NEGLIGIBLE = EPS**0.8
# The path leans from the vertical, so that the integrand dies away where it would oscillate. Near the poles of n
# positive weights it can then grow exp(n lean² / 4) times, so the lean is at most the second number over √n.
_MOST_LEAN, _LEAN_FOR_ONE = np.pi / 8, 1.5
# The trapezoid rule in u, for the distance exp(u − e⁻ᵘ), has about nine digits with a step of this share of the lean.
_STEP, _FIRST_NODE, _LAST_NODE = 0.3, -3.5, 45.0
_NODES_AT_ONCE = 128


class SmoothTest(NamedTuple):
    """The statistic is χ² or, where the dispersion is estimated, that over the degrees of freedom."""

    df: float
    statistic: float
    p_value: float


def values_test(
    coefficients: Floats, covariance: Floats, information: Floats, first: Floats, rank: float, residual_df: float
) -> SmoothTest:
    """All are the smooth's own. Of the two signs, the `first` column of mgcv's basis decides which is shown."""
    norms = np.sqrt(information.diagonal()) + (information.diagonal() == 0)
    values, vectors = np.linalg.eigh(information / np.outer(norms, norms))
    root = np.sqrt(values.clip(0))[:, None] * vectors.T * norms
    variances, axes = (own[..., ::-1] for own in np.linalg.eigh(root @ covariance @ root.T))
    if not (most := int(np.count_nonzero(variances > _NEGLIGIBLE * variances[0]))):
        return SmoothTest(0.0, np.nan, np.nan)
    signs = np.where(root @ first @ axes < 0, -1, 1)
    z = (signs * (root @ coefficients @ axes))[:most] / np.sqrt(variances[:most])
    whole, part = divmod(df := max(min(rank, most), 1.0), 1)
    k = int(whole)
    statistics, weights = np.full(2, z[:k] @ z[:k]), np.ones(k)
    if part:
        statistics += part * z[k] ** 2 + np.array([1, -1]) * z[k - 1] * z[k] * np.sqrt(2 * part * (1 - part))
        weights = np.r_[weights[1:], (1 + part + np.array([1, -1]) * np.sqrt(1 - part**2)) / 2]
    p_value = sum(_tail(own, weights, residual_df) for own in statistics) / 2
    return _tested(df, statistics[0], p_value, residual_df)


def variance_test(
    coefficients: Floats,
    inverse: Covariance,
    information: Gram,
    columns: Ints,
    penalty: Floats,
    is_other: Bools,
    dispersion: float,
    residual_df: float,
) -> SmoothTest:
    """For some `columns` of the whole fit. `is_other` marks the other random effects, which stay random."""
    is_fixed = (inverse.variances() > 0) & ~is_other
    root = _precision_root(information, penalty, columns, is_fixed, np.flatnonzero(is_other))
    z, rows = root @ coefficients[columns], root @ inverse.times(unit_vectors(columns, len(penalty)))
    half = information.times(rows)
    noise = half @ rows.T + (half[:, is_other] / penalty[is_other]) @ half[:, is_other].T
    weights = np.asarray(np.linalg.eigvalsh(noise), float)
    if not len(weights := weights[weights > max(_NEGLIGIBLE * weights[-1], 0)]):
        return SmoothTest(0.0, np.nan, np.nan)
    statistic = float(np.divide(z @ z, dispersion))
    return _tested(len(weights), statistic, _tail(statistic, weights, residual_df), residual_df)


def _precision_root(information: Gram, penalty: Floats, columns: Ints, is_fixed: Bools, others: Ints) -> Floats:
    """That of Q. With N = X'WX + UU', a large factor is eliminated from X'WX + S, and from U to match."""
    nuisance, width = np.setdiff1d(np.flatnonzero(is_fixed), columns), len(penalty)
    is_apart = np.isin(nuisance, information.apart)
    apart, order = nuisance[is_apart], np.r_[nuisance[~is_apart], columns]
    rows, spreads = information.times(unit_vectors(order, width)), penalty[others] ** -0.5
    square, random = rows[:, order] + np.diag(penalty[order]), rows[:, others] * spreads
    if len(apart):
        norms = np.sqrt(np.square(information.norms()) + penalty)[apart]
        cross = rows[:, apart] / norms
        of_others = information.times(unit_vectors(others, width))[:, apart] * spreads[:, None] / norms
        lower = np.linalg.cholesky(np.eye(len(others)) + of_others @ of_others.T)
        square, random = square - cross @ cross.T, np.linalg.solve(lower, random.T - of_others @ cross.T).T
    return np.asarray(np.linalg.cholesky(square + random @ random.T)[-len(columns) :, -len(columns) :].T)


def _tested(df: float, statistic: float, p_value: float, residual_df: float) -> SmoothTest:
    return SmoothTest(df, statistic if np.isinf(residual_df) else statistic / df, p_value)


def _tail(statistic: float, weights: Floats, residual_df: float) -> float:
    if not 0 < statistic < np.inf:
        return float(np.exp(-statistic))
    largest, df = weights.max(), np.ones(len(weights))
    if np.isinf(residual_df):
        return weighted_chi_squared_tail(statistic / largest, weights / largest, df)
    whole = max(round(residual_df), 1)
    return weighted_chi_squared_tail(0.0, np.r_[weights, -statistic / whole] / largest, np.r_[df, whole])


def weighted_chi_squared_tail(x: float, weights: Floats, df: Floats) -> float:
    """P(Σ wᵢ χ²ᵢ > x), where the largest weight is 1. Far tails keep their digits.

    With the cumulant generating function K, it is ∫ exp(K(s) − sx) / s ds / 2πi up any path that crosses (0, ½). The
    path is two rays from the integrand's saddle point.
    """

    def log_integrand(s: Floats) -> Floats:
        return np.asarray(-np.log1p(-2 * np.multiply.outer(s, weights)) @ df / 2 - s * x - np.log(s))

    def slope(logit: float) -> float:
        s = scipy.special.expit(logit) / 2
        return float(weights / (1 - 2 * s * weights) @ df - x - 1 / s)

    low, high = -40.0, 30.0
    if slope(high) <= 0:
        return 0.0
    saddle = scipy.special.expit(scipy.optimize.brentq(slope, low, high, xtol=1e-4)) / 2
    width = (2 * np.square(weights / (1 - 2 * saddle * weights)) @ df + saddle**-2) ** -0.5
    lean = min(_MOST_LEAN, _LEAN_FOR_ONE / float(np.sqrt(df @ (weights > 0))))
    ray, nodes, total = 1j * np.exp(-1j * lean), np.arange(_FIRST_NODE, _LAST_NODE, _STEP * lean), 0.0
    for u in np.split(nodes, range(_NODES_AT_ONCE, len(nodes), _NODES_AT_ONCE)):
        offsets = ray * width * np.exp(u - np.exp(-u))
        terms = np.exp(log_integrand(saddle + offsets)) * offsets * (1 + np.exp(-u))
        total += terms.imag.sum()
        if u[-1] > 0 and abs(terms[-1]) <= EPS * abs(total):
            break
    return float(np.clip(total * _STEP * lean / np.pi, 0, 1))
