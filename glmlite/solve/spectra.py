"""Eigenvalues of symmetric matrices, in units that keep their digits, and block by block where they are sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import sparse_diagonal
from glmlite.engine.machine import require_memory
from glmlite.engine.runs import Runs
from glmlite.engine.split import scaled_rows

# With a unit diagonal, rounding leaves no smaller eigenvalue any digit, so that is the least that is inverted.
_LEAST_EIGENVALUE = 1e-15


def diagonal_norms(matrix: Any) -> Floats:
    """The roots of the diagonal's sizes, with 1 for 0."""
    norms = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(norms == 0, 1.0, norms)


def scaled_spectrum(matrix: Floats, norms: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """The `diagonal_norms` or others, and the eigenvalues and eigenvectors, in rows, of the matrix divided by these."""
    norms = diagonal_norms(matrix) if norms is None else norms
    values, vectors = np.linalg.eigh(matrix / np.outer(norms, norms))
    return norms, values, vectors.T


def inverse_root(matrix: Floats, norms: Floats | None = None) -> Floats:
    """R such that R'R inverts the matrix, once its eigenvalues in units of `norms` are made positive."""
    norms, values, vectors = scaled_spectrum(matrix, norms)
    return np.asarray(vectors / norms / _positive_roots(values)[:, None])


def sparse_inverse_root(matrix: Any) -> tuple[Any, Floats]:
    """As `inverse_root`, for a sparse matrix; and the eigenvalues of `scaled_spectrum`, with their signs."""
    norms = diagonal_norms(matrix)
    values, vectors = block_spectrum(matrix, norms)
    return scaled_rows(vectors @ sparse_diagonal(1 / norms), 1 / _positive_roots(values)), values


def sparse_root(matrix: Any, norms: Floats) -> tuple[Any, Floats]:
    """Sparse rows a and scales that give the matrix as Σ scale · aa', found in units of `norms`."""
    values, vectors = block_spectrum(matrix, norms)
    return vectors @ sparse_diagonal(norms), values


def block_spectrum(matrix: Any, norms: Floats) -> tuple[Floats, Any]:
    """The eigenvalues of a sparse matrix over `norms` on both sides, and its eigenvectors as sparse rows."""
    values, entries, rows, columns = np.empty(len(norms)), [], [], []
    for members, blocks in blocks_of(matrix, norms):
        values[members], vectors = np.linalg.eigh(blocks)
        entries.append(vectors.ravel())
        rows.append(np.broadcast_to(members[:, None, :], vectors.shape).ravel())
        columns.append(np.broadcast_to(members[:, :, None], vectors.shape).ravel())
    places = (np.concatenate(rows), np.concatenate(columns))
    return values, scipy.sparse.csr_array((np.concatenate(entries), places), matrix.shape)


def blocks_of(matrix: Any, norms: Floats) -> Iterator[tuple[Ints, Floats]]:
    """The diagonal blocks into which a sparse matrix falls, over `norms` on both sides.

    For each size, it gives their columns in order, (blocks, size), and their entries, (blocks, size, size).
    """
    own = matrix.tocoo()
    labels = scipy.sparse.csgraph.connected_components(_pattern(own), directed=False)[1]
    order = np.argsort(labels, kind="stable")
    runs, scaled = Runs.of(labels[order]), own.data / norms[own.row] / norms[own.col]
    places, sizes = np.empty_like(order), runs.sizes[labels[own.row]]
    places[order] = runs.places
    for chosen, members in runs.by_size():
        count, size = members.shape
        require_memory(8 * count * size**2, f"A block of {size:,} levels that are linked", "Fit fewer levels.")
        blocks, at = np.zeros((count, size, size)), sizes == size
        blocks[chosen.searchsorted(labels[own.row[at]]), places[own.row[at]], places[own.col[at]]] = scaled[at]
        yield order[members], blocks


def _pattern(matrix: Any) -> Any:
    """SciPy's graphs take only short indices."""
    places = (matrix.row.astype(np.int32), matrix.col.astype(np.int32))
    return scipy.sparse.csr_array((np.ones(matrix.nnz), places), matrix.shape)


def _positive_roots(values: Floats) -> Floats:
    return np.sqrt(np.maximum(np.abs(values), _LEAST_EIGENVALUE))
