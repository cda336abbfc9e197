"""X'WX of dense columns, by whichever product BLAS does fastest."""

from typing import Any

import numpy as np

from glmlite.arrays import Floats, is_constant
from glmlite.design.blas import has_small_kernels

# So many columns and rows stay within the million multiplications that OpenBLAS counts as a small product.
_NARROW, _STRIP = 32, 512


def weighted_square(columns: Floats, weights: Floats, *, signed: bool = False, rough: bool = False) -> Floats:
    """X'WX, from X as columns × rows. Weights may be negative only if `signed`.

    A `rough` matrix is formed in single precision, which takes about half the time.
    """
    width, rows = columns.shape
    precision = np.float32 if rough else np.float64
    if width <= _NARROW and rows >= 4 * _STRIP and has_small_kernels():
        return _by_strips(columns.astype(precision, copy=False), weights.astype(precision, copy=False))
    if signed and weights.min(initial=0.0) < 0:
        return np.asarray(np.dot(columns * weights, columns.T))
    if not rough and is_constant(weights, 1):
        return np.asarray(np.dot(columns, columns.T))
    return _by_roots(columns, weights, precision)


def _by_strips(columns: Any, weights: Any) -> Floats:
    """A sum of small products, which skip the repacking that takes most of the time of one long, narrow product."""
    width, rows = columns.shape
    weighted = columns * weights
    count = rows // _STRIP
    whole = count * _STRIP
    left, right = (part[:, :whole].reshape(width, count, _STRIP) for part in (columns, weighted))
    square = np.matmul(left.transpose(1, 0, 2), right.transpose(1, 2, 0)).sum(axis=0, dtype=float)
    square += np.dot(columns[:, whole:], weighted[:, whole:].T)
    return np.asarray((square + square.T) / 2)


def _by_roots(columns: Floats, weights: Floats, precision: type[np.floating[Any]]) -> Floats:
    """The product of one matrix with its own transpose, of which BLAS computes only half."""
    width, rows = columns.shape
    # BLAS works in tiles of four, and takes longer over a partial tile than over a whole one.
    padded = width + 1 if width % 4 == 3 else width
    rooted = np.empty((padded, rows), precision)
    rooted[width:] = 0.0
    if precision is np.float64:
        np.multiply(columns, np.sqrt(weights), out=rooted[:width])
    else:
        rooted[:width] = columns
        rooted *= np.sqrt(weights.astype(precision))
    return np.asarray(np.dot(rooted, rooted.T)[:width, :width], dtype=float)
