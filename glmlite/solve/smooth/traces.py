"""Traces of products with H⁻¹ = V = D + R'R, where the diagonal D belongs to a large factor. V is never formed.

For matrices A and B whose blocks among that factor's columns are diagonal,

    tr VAVB = tr DADB + 2 tr RADBR' + tr (RAR')(RBR').

For diagonal ones that is a'(V ∘ V)b, where ∘ multiplies entry by entry.
"""

from collections.abc import Iterable

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.gram import Gram
from glmlite.solve.covariance import Covariance


def times_squares(inverse: Covariance, vectors: Floats) -> Floats:
    """The product of each row with V ∘ V."""
    is_apart = inverse.diagonal > 0
    squares = np.square(inverse.root[:, ~is_apart].T @ inverse.root)
    products = vectors[:, ~is_apart] @ squares
    if is_apart.any():
        root, diagonal, own = inverse.root[:, is_apart], inverse.diagonal[is_apart], vectors[:, is_apart]
        products[:, ~is_apart] += own @ squares[:, is_apart].T
        products[:, is_apart] += own * diagonal * (diagonal + 2 * np.square(root).sum(axis=0))
        for at in np.flatnonzero(own.any(axis=1)):
            products[at, is_apart] += (root * own[at] @ root.T @ root * root).sum(axis=0)
    return products


def traces_with(inverse: Covariance, grams: Iterable[Gram]) -> tuple[Floats, Floats]:
    """For some matrices, tr VAVB of each pair, and the diagonal of each VAV."""
    root, whitened, diagonals = inverse.root, [], []
    for gram in grams:
        half, apart = gram.times(root), gram.apart
        inner, own = half @ root.T, inverse.diagonal[apart]
        whitened.append(np.concatenate([inner, half[:, apart] * np.sqrt(2 * own), own * gram.diagonal], axis=None))
        diagonal = ((inner @ root + 2 * half * inverse.diagonal) * root).sum(axis=0)
        diagonal[apart] += np.square(own) * gram.diagonal
        diagonals.append(diagonal)
    stacked = np.array(whitened)
    return stacked @ stacked.T, np.array(diagonals)
