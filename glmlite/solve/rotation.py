"""A sandwich in a form that may leave the process.

The rows of its sparse root S are the clusters' scores in each level, and one that has a single row there is that row's
residual. So S' diag(e) S is factored again, by its eigenvectors, which depend on nothing but the matrix itself.
"""

from dataclasses import replace

import numpy as np

from glmlite.engine.split import placed, scaled_rows
from glmlite.solve.covariance import Covariance
from glmlite.solve.spectra import sparse_root


def without_scores(covariance: Covariance) -> Covariance:
    """The same covariance, with eigenvectors in place of its sparse root."""
    if covariance.sparse is None:
        return covariance
    result, scales = replace(covariance, sparse=None, sparse_scales=np.empty(0)), covariance.sparse_scales
    if len(known := np.flatnonzero(~np.isnan(scales))):
        result += _rotated(Covariance.of_sparse(covariance.sparse[known], scales[known]))
    if len(unknown := np.flatnonzero(np.isnan(scales))):
        result = result.with_unknown(_rotated(Covariance.of_sparse(covariance.sparse[unknown], np.ones(len(unknown)))))
    return result


def _rotated(covariance: Covariance) -> Covariance:
    """A few wide rows are turned among themselves, and the others block by block."""
    own = covariance.with_wide_rows_dense()
    units, triangle = np.linalg.qr(own.root.T)
    sizes, axes = np.linalg.eigh(triangle * own.scales @ triangle.T)
    dense = Covariance((units @ axes).T, sizes, own.diagonal)
    return dense if own.sparse is None else dense + _by_blocks(own)


def _by_blocks(covariance: Covariance) -> Covariance:
    levels, width, scales = np.unique(covariance.sparse.indices), len(covariance.diagonal), covariance.sparse_scales
    rows = covariance.sparse[:, levels]
    norms = np.sqrt((rows * rows).T @ np.abs(scales))
    vectors, sizes = sparse_root(scaled_rows(rows, scales).T @ rows, np.where(norms > 0, norms, 1.0))
    vectors = placed(vectors, levels, width)
    if 2 * vectors.nnz > len(levels) * width:
        return Covariance(vectors.toarray(), sizes, np.zeros(width))
    return Covariance.of_sparse(vectors, sizes)
