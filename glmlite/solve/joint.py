"""Many coefficients at once: Wald's statistic, with no matrix of the levels of the largest factor.

Let V = N + R' diag(c) R, where N is the diagonal and the sparse part, and R has k rows. In axes in which N is the
identity, V is the identity too, except within the k directions that R has there. So V has the same tests and the same
correlations between terms as a small dense matrix. If V is positive, at most k of N's eigenvalues are not, and so the k
least are kept as they are.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats
from glmlite.engine.machine import require_memory
from glmlite.engine.split import placed, scaled_rows
from glmlite.solve.covariance import ROUNDING, Covariance
from glmlite.solve.spectra import block_spectrum, sparse_root

# A sparse row with more entries, such as a cluster that crosses the factor, would link its levels in one large block.
_WIDE = 32


class Reduced(NamedTuple):
    """A covariance with a dense root alone. Its columns are those outside the `levels`, and then axes among these."""

    covariance: Covariance
    split: Callable[[Floats], tuple[Floats, float]]
    """Gives values in those columns, and the sum of squares of what is independent of them."""


def distance(covariance: Covariance, values: Floats) -> float:
    """Wald's statistic v'V⁻¹v; NaN unless every combination has a known, positive variance."""
    if not len(values):
        return 0.0
    if not np.isfinite(values).all() or not (covariance.variances() > 0).all():
        return np.nan
    require_memory(4 * covariance.root.size, f"A joint test of {len(values):,} coefficients", "Test fewer at once.")
    has_unknown = np.isnan(covariance.scales).any() or np.isnan(covariance.sparse_scales).any()
    if has_unknown and np.isnan(_distance(unknown_as(covariance, -1 / ROUNDING), values)):
        return np.nan
    return _distance(unknown_as(covariance, 0.0), values)


def unknown_as(covariance: Covariance, scale: float) -> Covariance:
    """With a scale for each unknown row. Rows of scale zero are left out."""
    scales, sparse_scales = (np.nan_to_num(own, nan=scale) for own in (covariance.scales, covariance.sparse_scales))
    dense = Covariance(covariance.root[scales != 0], scales[scales != 0], covariance.diagonal)
    if not len(kept := np.flatnonzero(sparse_scales)):
        return dense
    return dense + Covariance.of_sparse(covariance.sparse[kept], sparse_scales[kept])


def reduced(covariance: Covariance) -> Reduced | None:
    """For a covariance of which all is known; None if it is plainly not positive."""
    levels, width = covariance.levels, len(covariance.diagonal)
    if not len(levels):
        return Reduced(covariance, lambda values: (values, 0.0))
    if sum(np.count_nonzero(own > 0) for own in (covariance.scales, covariance.of_levels()[1])) < width:
        return None
    norms = np.sqrt(covariance.unsigned().variances()[levels])
    narrow = _with_wide_rows_dense(covariance)
    (rows, scales), root = narrow.of_levels(), narrow.root
    sizes, axes = block_spectrum(scaled_rows(rows[:, levels], scales).T @ rows[:, levels], norms)
    weak, strong = np.split(np.argsort(sizes), [len(root)])
    if (sizes[strong] <= 0).any():
        return None
    others, errors = np.delete(np.arange(width), levels), np.sqrt(sizes[strong])
    turned = axes @ (root[:, levels] / norms).T
    units, triangle = np.linalg.qr(turned[strong] / errors[:, None])
    own = np.hstack([root[:, others], turned[weak].T, triangle.T])
    added = np.eye(own.shape[1] - len(others), own.shape[1], len(others))

    def split(values: Floats) -> tuple[Floats, float]:
        along = axes @ (values[levels] / norms)
        within = along[strong] / errors @ units
        left = along[strong] / errors - units @ within
        return np.r_[values[others], along[weak], within], float(left @ left)

    scales = np.r_[narrow.scales, sizes[weak], np.ones(len(triangle))]
    return Reduced(Covariance(np.vstack([own, added]), scales, np.zeros(own.shape[1])), split)


def without_scores(covariance: Covariance) -> Covariance:
    """The same covariance, with eigenvectors in place of a sparse root whose rows are the scores of clusters."""
    if covariance.sparse is None:
        return covariance
    result, width = replace(covariance, sparse=None, sparse_scales=np.empty(0)), len(covariance.diagonal)
    is_unknown = np.isnan(covariance.sparse_scales)
    for kept, join in ((~is_unknown, Covariance.__add__), (is_unknown, Covariance.with_unknown)):
        if kept.any():
            rows, scales = covariance.sparse[np.flatnonzero(kept)], np.nan_to_num(covariance.sparse_scales[kept], nan=1)
            own = _with_wide_rows_dense(Covariance.of_sparse(rows, scales))
            units, triangle = np.linalg.qr(own.root.T)
            sizes, axes = np.linalg.eigh(triangle * own.scales @ triangle.T)
            turned = Covariance((units @ axes).T, sizes, own.diagonal)
            if own.sparse is not None:
                levels = np.unique(own.sparse.indices)
                rows = own.sparse[:, levels]
                norms = np.sqrt((rows * rows).T @ np.abs(own.sparse_scales))
                rows, scales = sparse_root(scaled_rows(rows, own.sparse_scales).T @ rows, np.where(norms, norms, 1.0))
                rows, is_full = placed(rows, levels, width), 2 * rows.nnz > len(levels) * width
                turned += (
                    Covariance(rows.toarray(), scales, np.zeros(width))
                    if is_full
                    else Covariance.of_sparse(rows, scales)
                )
            result = join(result, turned)
    return result


def _with_wide_rows_dense(covariance: Covariance) -> Covariance:
    if (sparse := covariance.sparse) is None:
        return covariance
    is_wide, scales = np.diff(sparse.indptr) > _WIDE, covariance.sparse_scales
    if not 0 < np.count_nonzero(is_wide) < sparse.shape[1]:
        return covariance
    wide, narrow = np.flatnonzero(is_wide), np.flatnonzero(~is_wide)
    root = np.vstack([covariance.root, sparse[wide].toarray()])
    own = (sparse[narrow] if len(narrow) else None, scales[narrow])
    return Covariance(root, np.r_[covariance.scales, scales[wide]], covariance.diagonal, *own)


def _distance(covariance: Covariance, values: Floats) -> float:
    if (small := reduced(covariance)) is None:
        return np.nan
    (values, left), scales = small.split(values), small.covariance.scales
    half, signs = small.covariance.root * np.sqrt(np.abs(scales))[:, None], np.sign(scales)
    if len(half) < len(values):
        return np.nan
    # In orthonormal axes, collinear columns cost half as many digits.
    units, triangle = np.linalg.qr(half)
    if not (np.abs(triangle.diagonal()) > len(half) * EPS * np.linalg.norm(half, axis=0)).all():
        return np.nan
    values = scipy.linalg.solve_triangular(triangle, values, trans="T")
    if (signs >= 0).all():
        return left + float(values @ values)
    signed = units.T * signs @ units
    return left + float(values @ np.linalg.solve(signed, values)) if np.linalg.eigvalsh(signed)[0] > 0 else np.nan
