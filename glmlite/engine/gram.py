"""The Gram matrix X'WX, with the diagonal block of the largest factor kept apart.

No row is in two levels of a factor, so the block of its m indicator columns is diagonal. With the r others first,

    X'WX = | A   B |    A is `square`, (r, r); B is `cross`, (r, m); D is `diagonal`, (m,).
           | B'  D |

A solver then factorises only the Schur complement A − B D⁻¹ B', and no (m, m) array is formed. With several linear
predictors a level has a coefficient in each, and D has a small block for each level.
The blocks' other entries are the `off_diagonal`.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import Layout, View

_NO_COLUMNS = np.empty(0, dtype=np.intp)


class GramSums(NamedTuple):
    """Weighted sums over rows, by cell, before any contrasts. They add across blocks."""

    dense: Floats
    """Dense columns × dense columns."""
    crosses: tuple[Floats, ...]
    """For each group, dense columns × cells."""
    diagonals: tuple[Floats, ...]
    """For each group, one sum for each cell."""
    pairs: tuple[Floats, ...]
    """For each pair of groups, cells × cells, flattened."""


@dataclass(slots=True, eq=False)
class Gram:
    """X'WX of a view. `rest` and `apart` are the positions, in the view, of the columns of A and of D."""

    view: View
    rest: Ints
    square: Floats
    apart: Ints
    diagonal: Floats
    cross: Floats
    off_diagonal: Any = None
    """D less its diagonal, as a sparse matrix; None if that is zero."""

    @classmethod
    def with_block(cls, view: View, rest: Ints, square: Floats, apart: Ints, block: Any, cross: Floats) -> "Gram":
        """From D as a sparse matrix."""
        diagonal = block.diagonal()
        off_diagonal = (block - sparse_diagonal(diagonal)).tocsr()
        return cls(view, rest, square, apart, diagonal, cross, off_diagonal if off_diagonal.nnz else None)

    @classmethod
    def whole(cls, square: Floats) -> "Gram":
        """A matrix with no diagonal block."""
        columns = np.arange(len(square))
        return cls(View(len(square), columns), columns, square, _NO_COLUMNS, np.empty(0), square[:, :0])

    @classmethod
    def assemble(cls, layout: Layout, sums: "GramSums | Gram") -> "Gram":
        """Turn the sums by cell into the matrix of all the layout's columns, unless they are that already."""
        if isinstance(sums, Gram):
            return sums
        if not layout.groups:
            return cls.whole(sums.dense)
        groups, rest, apart = layout.groups, layout.rest, layout.apart
        square = np.empty((len(rest), len(rest)))
        cross = np.empty((len(rest), len(apart)))
        diagonal = np.empty(0)

        def place(rows: Ints, columns: Ints, values: Floats) -> None:
            if rows is apart:
                rows, columns, values = columns, rows, values.T
            rows = rest.searchsorted(rows)
            if columns is apart:
                cross[rows] = values
            else:
                columns = rest.searchsorted(columns)
                square[rows[:, None], columns] = values
                square[columns[:, None], rows] = values.T

        place(layout.dense, layout.dense, sums.dense)
        for group, by_dense, by_cell in zip(groups, sums.crosses, sums.diagonals, strict=True):
            to_columns = group.coding_transposed
            place(group.columns, layout.dense, to_columns @ by_dense.T)
            if group.columns is apart:
                diagonal = to_columns.power(2) @ by_cell
            else:
                place(group.columns, group.columns, (to_columns.multiply(by_cell) @ group.coding).toarray())
        for (first, second), table in zip(combinations(groups, 2), sums.pairs, strict=True):
            half = first.coding_transposed @ table.reshape(first.cells, second.cells)
            place(second.columns, first.columns, second.coding_transposed @ half.T)
        return cls(View.of(layout), rest, square, apart, diagonal, cross)

    def restrict(self, view: View) -> "Gram":
        """The matrix of a view within this one."""
        if len(view) == len(self.view):
            return self
        wanted = np.zeros(view.width, dtype=bool)
        wanted[view.columns] = True
        own = self.view.columns
        in_rest, in_apart = wanted[own[self.rest]], wanted[own[self.apart]]
        rest = view.columns.searchsorted(own[self.rest[in_rest]])
        apart = view.columns.searchsorted(own[self.apart[in_apart]])
        square = self.square[in_rest][:, in_rest]
        cross = self.cross[in_rest][:, in_apart]
        if view.held_intercepts is not None and self.view.held_intercepts is None:
            # Centred column j becomes xⱼ + Σₖ shifts[j, k] × the column of held intercept k.
            intercepts = own[self.rest].searchsorted(view.held_intercepts[0])
            shifts = view.held_intercepts[1][:, rest].T
            by_intercepts = self.square[intercepts]
            with_rest = by_intercepts[:, in_rest]
            square = square + shifts @ (with_rest + by_intercepts[:, intercepts] @ shifts.T) + with_rest.T @ shifts.T
            cross = cross + shifts @ self.cross[intercepts][:, in_apart]
        off_diagonal = None if self.off_diagonal is None or not len(apart) else self.off_diagonal[in_apart][:, in_apart]
        return Gram(view, rest, square, apart, self.diagonal[in_apart], cross, off_diagonal)

    def __add__(self, other: "Gram") -> "Gram":
        mine, theirs = self.off_diagonal, other.off_diagonal
        off_diagonal = theirs if mine is None else mine if theirs is None else mine + theirs
        square, diagonal, cross = self.square + other.square, self.diagonal + other.diagonal, self.cross + other.cross
        return Gram(self.view, self.rest, square, self.apart, diagonal, cross, off_diagonal)

    def scaled(self, factor: float) -> "Gram":
        """The matrix times a number."""
        square, diagonal, cross = (factor * own for own in (self.square, self.diagonal, self.cross))
        off_diagonal = None if self.off_diagonal is None else factor * self.off_diagonal
        return replace(self, square=square, diagonal=diagonal, cross=cross, off_diagonal=off_diagonal)

    def block(self) -> Any:
        """D, as a sparse matrix."""
        return (
            sparse_diagonal(self.diagonal)
            if self.off_diagonal is None
            else sparse_diagonal(self.diagonal) + self.off_diagonal
        )

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.square.sum() + self.diagonal.sum()))

    def norms(self) -> Floats:
        """The weighted norm of each of the view's columns."""
        squares = np.empty(len(self.view))
        squares[self.rest] = self.square.diagonal()
        squares[self.apart] = self.diagonal
        return np.sqrt(np.abs(squares))

    def to_array(self) -> Floats:
        """The whole matrix."""
        return self.times(np.eye(len(self.view))) if len(self.apart) else self.square

    def times(self, vectors: Floats) -> Floats:
        """The product with each row of `vectors`."""
        rest, apart = vectors[:, self.rest], vectors[:, self.apart]
        product = np.empty_like(vectors)
        product[:, self.rest] = rest @ self.square + apart @ self.cross.T
        product[:, self.apart] = rest @ self.cross + apart * self.diagonal
        if self.off_diagonal is not None:
            product[:, self.apart] += (self.off_diagonal @ apart.T).T
        return product


def sparse_diagonal(entries: Floats) -> Any:
    """A sparse matrix with these on its diagonal."""
    return scipy.sparse.diags_array(entries, offsets=0, format="csr")
