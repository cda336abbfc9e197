"""Symmetric matrices that may be singular or indefinite, scaled so that no column's units matter."""

import numpy as np

from glmlite.arrays import Floats


def diagonal_norms(matrix: Floats) -> Floats:
    """The roots of the diagonal's sizes, with 1 for 0."""
    norms = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(norms == 0, 1.0, norms)


def scaled_spectrum(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The `diagonal_norms`, and the eigenvalues and eigenvectors, in rows, of the matrix divided by these."""
    norms = diagonal_norms(matrix)
    values, vectors = np.linalg.eigh(matrix / np.outer(norms, norms))
    return norms, values, vectors.T


def inverse_root(matrix: Floats) -> Floats:
    """R such that R'R inverts the matrix, once its eigenvalues are made positive."""
    norms, values, vectors = scaled_spectrum(matrix)
    return np.asarray(vectors / norms / np.sqrt(np.maximum(np.abs(values), 1e-15))[:, None])
