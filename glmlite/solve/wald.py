"""Many coefficients at once: Wald's statistic, with no matrix of the levels of the largest factor.

Let V = N + R' diag(c) R, where N is the diagonal and the sparse part, and R has k rows. In axes in which N is the
identity, V is the identity too, except within the k directions that R has there. So V has the same tests and the same
correlations between terms as a small dense matrix. If V is positive, at most k of N's eigenvalues are not, and so the k
least are kept as they are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats
from glmlite.engine.machine import require_memory
from glmlite.engine.split import scaled_rows
from glmlite.solve.covariance import ROUNDING, Covariance
from glmlite.solve.spectra import block_spectrum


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
    narrow = covariance.with_wide_rows_dense()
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
