"""The part of a Cholesky factor that joins a factor of the chain to the crossed factors: a sparse matrix F.

Two products are needed: F'F, and FC for a dense C, but only where F has entries. With mⱼ entries in row j they take
Σ mⱼ² operations. Where F is fairly full, BLAS does the whole products sooner.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints

# BLAS does about this many operations in the time that one pair of entries takes.
_BLAS_ADVANTAGE = 200
# Work on so many numbers at once stays near the cache, and bounds the memory.
_PIECE = 2**19


class Border:
    """Where F has its entries. The products take their values, in the order in which these places are given."""

    def __init__(self, rows: Ints, columns: Ints, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._order: Ints | slice = slice(None) if (np.diff(rows) >= 0).all() else np.argsort(rows, kind="stable")
        self._rows, self._columns = rows[self._order], columns[self._order]
        self._counts = np.bincount(rows, minlength=shape[0])
        self._starts = np.r_[0, np.cumsum(self._counts)]
        self._is_full = _BLAS_ADVANTAGE * np.square(self._counts, dtype=float).sum() > shape[0] * shape[1] ** 2

    def subtract_square(self, values: Floats, target: Floats) -> None:
        """Take F'F from a square matrix."""
        values = values[self._order]
        if self._is_full:
            for _, _, dense in self._dense_pieces(values):
                target -= np.dot(dense.T, dense)
        else:
            matrix = scipy.sparse.csr_array((values, self._columns, self._starts), self._shape)
            target -= (matrix.T.tocsr() @ matrix).toarray()

    def times(self, values: Floats, square: Floats) -> Floats:
        """FC at the entries of F."""
        values, in_order, product = values[self._order], np.empty(len(values)), np.empty(len(values))
        if self._is_full:
            for entries, places, dense in self._dense_pieces(values):
                in_order[entries] = np.dot(dense, square).ravel()[places]
        else:
            for positions in self._rows_of_one_length:
                columns = self._columns[positions]
                needed = square.ravel().take(columns[:, :, None] * len(square) + columns[:, None, :])
                in_order[positions] = np.einsum("rab,rb->ra", needed, values[positions])
        product[self._order] = in_order
        return product

    def _dense_pieces(self, values: Floats) -> Iterator[tuple[slice, Ints, Floats]]:
        for count, entries, places in self._pieces:
            dense = np.zeros(count * self._shape[1])
            dense[places] = values[entries]
            yield entries, places, dense.reshape(count, -1)

    @cached_property
    def _pieces(self) -> list[tuple[int, slice, Ints]]:
        """Ranges of rows: how many, their entries, and the places of these in a dense array."""
        count, width = self._shape
        # A piece of fewer rows than columns would spend its time on the square.
        step = max(_PIECE // width, width)
        pieces: list[tuple[int, slice, Ints]] = []
        for first in range(0, count, step):
            end = min(first + step, count)
            entries = slice(self._starts[first], self._starts[end])
            pieces.append((end - first, entries, (self._rows[entries] - first) * width + self._columns[entries]))
        return pieces

    @cached_property
    def _rows_of_one_length(self) -> list[Ints]:
        """The positions of the entries, as arrays of rows × entries."""
        arrays = []
        for length in np.unique(self._counts[self._counts > 0]):
            positions = self._starts[:-1][self._counts == length, None] + np.arange(length)
            step = max(_PIECE // length**2, 1)
            arrays += [positions[first : first + step] for first in range(0, len(positions), step)]
        return arrays
