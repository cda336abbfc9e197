"""A smooth fit's effective degrees of freedom, in mgcv's three senses.

With H = X'WX + S, the matrix F = H⁻¹X'WX = I − H⁻¹S gives the estimates' means from the true coefficients.

    edf         diag F
    for tests   diag(2F − FF), which allows for the bias of smoothing
    for AIC     tr(V X'WX) / φ, with a covariance V that allows for the error in ρ, and at most the sum for tests

That V adds two terms to φH⁻¹ (Wood, Pya and Säfken 2016, JASA 111, 1548). One is from the coefficients' slopes in ρ.
The other is from those of R⁻¹, where H = R'R is Cholesky's factorisation in mgcv's coefficients: with Aⱼ = R⁻ᵀSⱼR⁻¹,
∂R⁻¹/∂ρⱼ = −R⁻¹Uⱼ, where Uⱼ is the upper triangle of Aⱼ with half its diagonal.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.solve.smooth.driver import SmoothOptimum

# The second term has this precision added to that of each ρ, which would otherwise be zero on a tail.
_PRIOR_PRECISION = 0.1
# A smaller eigenvalue of the criterion's Hessian belongs to a tail, and is mostly rounding.
_LEAST_CURVATURE = 1e-6


class Freedom(NamedTuple):
    """The first two are for each coefficient."""

    effective: Floats
    for_tests: Floats
    for_aic: float


def freedom_of(optimum: SmoothOptimum, smooths: Sequence[tuple[Ints, Floats | None]]) -> Freedom:
    """`smooths` has each one's columns, which are the last of the design, and what gives mgcv's coefficients."""
    columns = np.concatenate([np.empty(0, np.intp), *(own for own, _ in smooths)])
    covariance, smoothness = optimum.covariance().of_columns(columns), optimum.smoothness
    root = np.vstack([covariance.root, np.diag(np.sqrt(covariance.diagonal))])
    shrunk = root.T @ root * optimum.priors.precision[columns]
    effective, for_tests = np.tile(~optimum.solution.aliased, (2, 1)).astype(float)
    effective[columns] -= shrunk.diagonal()
    for_tests[columns] -= (shrunk * shrunk.T).sum(axis=1)
    curvatures, axes = np.linalg.eigh(smoothness.hessian)
    moves = axes.T[curvatures > _LEAST_CURVATURE] @ smoothness.slopes
    assert optimum.state.point.gram
    gains = (optimum.state.point.gram.times(moves) * moves).sum(axis=1) / curvatures[curvatures > _LEAST_CURVATURE]
    extra = gains.sum() / optimum.own_dispersion if gains.any() else 0.0
    if len(penalties := smoothness.penalties.diagonals[:, columns]) and len(axes):
        changes = scipy.linalg.block_diag(*(np.eye(len(own)) if each is None else each for own, each in smooths))
        spreads = axes[: len(penalties)] / np.sqrt(curvatures.clip(0) + _PRIOR_PRECISION)
        extra += _of_factor(scipy.linalg.rq(changes @ root.T, mode="economic")[1] @ root, penalties, spreads)
    return Freedom(effective, for_tests, float(np.fmin(effective.sum() + extra, for_tests.sum())))


def _of_factor(root: Floats, penalties: Floats, spreads: Floats) -> float:
    """Σ Cov(ρⱼ, ρₖ) tr Uⱼ'(I − Σ A)Uₖ, from R⁻ᵀ in our coefficients and a root of that covariance."""
    information = np.eye(len(root)) - (root * penalties.sum(axis=0)) @ root.T
    total = 0.0
    for penalty in spreads.T @ penalties:
        upper = np.triu((root * penalty) @ root.T)
        upper[np.diag_indices_from(upper)] /= 2
        total += float(np.vdot(upper, information @ upper))
    return total
