"""The Hessian among a large factor's levels, from far fewer gradients than there are levels.

Two levels meet only in the groups that are crossed with the factor. So the Hessian is K = diag(δ) + L, where L is zero
between any two directions that are clear of a few known ones, the orthonormal rows of U. With P = I − U'U,

    P K z = P (δ ∘ z)    for each z = Pz,        L = U'Y + Y'U − U'Y U'U,    Y = U K − U diag(δ).

So a few such z give δ, and a gradient along each row of U gives L. With no crossed groups, one z gives K exactly.
A level that lies largely within U, as those of a small group do, would leave δ undetermined. So it joins U whole.

Otherwise what is left out is of the second order in the variance of a crossed group's effect given its rows: the
positive eigenvalues of L, and what several factors or quadrature add to it beyond U.
"""

from collections.abc import Callable

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.solve.covariance import Covariance

# Each entry of δ then has this many equations.
_PROBES = 3
# Unit directions that differ by less than this are one, and so small an eigenvalue of L is rounding.
_SAME, _NO_CURVATURE = 1e-7, 1e-7
# The equations for δ are diagonally dominant while each level has less than half of itself within U.
_MOST_LEVERAGE = 0.45
_TOLERANCE = 1e-10


def inverse_among_levels(times: Callable[[Floats], Floats], variances: Floats, coupled: Floats) -> Covariance | None:
    """K⁻¹; None unless K is positive definite.

    `times` multiplies each row by K, `variances` are roughly 1/δ, and the moves in the rows of `coupled` span U.
    """
    spreads = np.sqrt(variances)
    units, whole = _basis(coupled / spreads)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES if len(units) else 1, len(spreads)))
    probes = _clear_of(units, signs)
    products = times(np.vstack([units, probes]) * spreads) * spreads
    if not np.isfinite(products).all():
        return None
    diagonal = _diagonal(units, probes, products[len(units) :])
    # For a level within U, any δ will do that leaves L negative.
    diagonal[whole] = 1 + 2 * np.abs(products[: len(whole), whole]).sum(axis=1)
    if not diagonal.min() > 0:
        return None
    rest = products[: len(units)] - units * diagonal
    axes, triangle = np.linalg.qr((np.vstack([units, rest - rest @ units.T @ units / 2]) / np.sqrt(diagonal)).T)
    half = triangle[:, : len(units)] @ triangle[:, len(units) :].T
    values, vectors = np.linalg.eigh(half + half.T)
    if not (values > -1).all():
        return None
    kept, spreads = values < -_NO_CURVATURE, spreads / np.sqrt(diagonal)
    root = (axes @ vectors[:, kept] * np.sqrt(-values[kept] / (1 + values[kept]))).T * spreads
    return Covariance(root, np.ones(len(root)), np.square(spreads))


def _basis(rows: Floats) -> tuple[Floats, Ints]:
    """U, and the levels whose own directions are its first rows."""
    rows = rows[rows.any(axis=1)]
    rows, is_whole = rows / np.linalg.norm(rows, axis=1, keepdims=True), np.zeros(rows.shape[1], dtype=bool)
    while True:
        _, sizes, units = np.linalg.svd(rows * ~is_whole, full_matrices=False)
        units = units[sizes > _SAME] * ~is_whole
        if not (is_within := np.square(units).sum(axis=0) > _MOST_LEVERAGE).any():
            whole = np.flatnonzero(is_whole)
            return np.vstack([whole[:, None] == np.arange(len(is_whole)), units]), whole
        is_whole |= is_within


def _clear_of(units: Floats, rows: Floats) -> Floats:
    return np.asarray(rows - rows @ units.T @ units)


def _diagonal(units: Floats, probes: Floats, products: Floats) -> Floats:
    """δ, by least squares."""
    operator = scipy.sparse.linalg.LinearOperator(
        (probes.size, probes.shape[1]),
        matvec=lambda own: _clear_of(units, probes * own).ravel(),
        rmatvec=lambda own: (probes * _clear_of(units, own.reshape(probes.shape))).sum(axis=0),
        dtype=float,
    )
    excess = _clear_of(units, products - probes).ravel()
    return np.asarray(1 + scipy.sparse.linalg.lsqr(operator, excess, atol=_TOLERANCE, btol=_TOLERANCE)[0])
