"""A smooth fit's effective degrees of freedom, in mgcv's three senses.

With H = X'WX + S, the matrix F = H⁻¹X'WX = I − H⁻¹S gives the estimates' means from the true coefficients.

    edf         diag F
    for tests   diag(2F − FF), which allows for the bias of smoothing
    for AIC     tr(V X'WX) / φ, with a covariance V that allows for the error in ρ, and at most the sum for tests

That V adds two terms to φH⁻¹ (Wood, Pya and Säfken 2016, JASA 111, 1548). One is from the coefficients' slopes in ρ.
The other is from those of R⁻¹, where H = R'R is Cholesky's factorisation in mgcv's coefficients: with Aⱼ = R⁻ᵀSⱼR⁻¹,
∂R⁻¹/∂ρⱼ = −R⁻¹Uⱼ, where Uⱼ is the upper triangle of Aⱼ with half its diagonal.
"""

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.solve.smooth.driver import SmoothOptimum
from glmlite.solve.smooth.traces import times_squares

# The second term has this precision added to that of each ρ, which would otherwise be zero on a tail.
_PRIOR_PRECISION = 0.1
# A smaller eigenvalue of the criterion's Hessian belongs to a tail, and is mostly rounding.
_LEAST_CURVATURE = 1e-6


def degrees_of_freedom(optimum: SmoothOptimum) -> Floats:
    """Each coefficient's edf, and below that its degrees of freedom for tests."""
    columns = np.flatnonzero(optimum.priors.precision)
    inverse, penalty = optimum.covariance().of_columns(columns), optimum.priors.precision[columns]
    found = np.tile(~optimum.solution.aliased, (2, 1)).astype(float)
    found[:, columns] -= penalty * [inverse.variances(), times_squares(inverse, penalty[None])[0]]
    return found.clip(0)


def added_for_aic(optimum: SmoothOptimum, to_mgcv: Floats) -> float:
    """What the two terms add to the edf. `to_mgcv` is for all the smooths, whose columns are the design's last."""
    hessian, slopes = optimum.curvature()
    curvatures, axes = np.linalg.eigh(hessian)
    moves = axes.T[curvatures > _LEAST_CURVATURE] @ slopes
    assert optimum.state.point.gram
    gains = (optimum.state.point.gram.times(moves) * moves).sum(axis=1) / curvatures[curvatures > _LEAST_CURVATURE]
    added = float(gains.sum() / optimum.own_dispersion) if gains.any() else 0.0
    columns = np.arange(len(optimum.rms) - len(to_mgcv), len(optimum.rms))
    if not (len(penalties := optimum.smoothness.penalties.diagonals[:, columns]) and len(axes)):
        return added
    covariance = optimum.covariance().of_columns(columns)
    root, diagonal = covariance.root_and_diagonal()
    root = np.vstack([root, np.diag(np.sqrt(diagonal))[diagonal > 0]])
    spreads = axes[: len(penalties)] / np.sqrt(curvatures.clip(0) + _PRIOR_PRECISION)
    return added + _of_factor(scipy.linalg.rq(to_mgcv @ root.T, mode="economic")[1] @ root, penalties, spreads)


def _of_factor(root: Floats, penalties: Floats, spreads: Floats) -> float:
    """Σ Cov(ρⱼ, ρₖ) tr Uⱼ'(I − Σ A)Uₖ, from R⁻ᵀ in our coefficients and a root of that covariance."""
    information = np.eye(len(root)) - (root * penalties.sum(axis=0)) @ root.T
    total = 0.0
    for penalty in spreads.T @ penalties:
        upper = np.triu((root * penalty) @ root.T)
        upper[np.diag_indices_from(upper)] /= 2
        total += float(np.vdot(upper, information @ upper))
    return total
