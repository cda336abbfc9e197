"""Where the coefficients of several linear predictors lie, and their information from products of one design.

Predictors j and l, with the columns Xⱼ and Xₗ of the design, have a block Xⱼ'WXₗ. Each that has the design's largest
factor has a slot: a coefficient for each level. No row has two levels, so a slot meets another only within a level.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout, View
from glmlite.engine.split import SplitRows, unit_vectors

NO_COEFFICIENT = -1


class Placement:
    """`places` has, for each linear predictor, the coefficient of each of the design's columns, or `NO_COEFFICIENT`."""

    def __init__(self, design: Layout, width: int, places: Sequence[Ints]) -> None:
        has_slot = [bool(len(design.apart) and (own[design.apart] >= 0).all()) for own in places]
        self.width = width
        self.slots = [own[design.apart] for own, has in zip(places, has_slot, strict=True) if has]
        self.apart = np.concatenate([design.apart[:0], *self.slots])
        self.rest = np.delete(np.arange(width), self.apart)
        self._design, self._levels = design, len(design.apart)
        # For each predictor: which of the design's other columns it has, where these are in `rest`, and its slot.
        self._own = [np.flatnonzero(own[design.rest] >= 0) for own in places]
        self._at = [self.rest.searchsorted(own[design.rest[at]]) for own, at in zip(places, self._own, strict=True)]
        starts = (np.cumsum(has_slot) - 1) * self._levels
        self._spans = [slice(at, at + self._levels) if has else None for at, has in zip(starts, has_slot, strict=True)]

    def joined(self, products: Mapping[tuple[int, int], Gram | Floats]) -> Gram:
        """The matrix of all the coefficients, from X'WX for each pair of predictors in one order.

        Where the second has only the design's first column, X'w will do.
        """
        square, cross = np.zeros((len(self.rest),) * 2), np.zeros((len(self.rest), len(self.apart)))
        diagonal, off_diagonal = np.zeros(len(self.apart)), []
        for (one, other), product in products.items():
            if isinstance(product, Gram):
                own, crossed = product.square, product.cross
            else:
                own, crossed = product[self._design.rest, None], product[None, self._design.apart]
            own = own.take(self._own[one], 0).take(self._own[other], 1)
            square[self._at[one][:, None], self._at[other]] = own
            square[self._at[other][:, None], self._at[one]] = own.T
            first, second = self._spans[one], self._spans[other]
            if first:
                cross[self._at[other], first] = crossed[self._own[other]]
            if second:
                cross[self._at[one], second] = crossed[self._own[one]]
            if first and second and isinstance(product, Gram):
                if one == other:
                    diagonal[first] = product.diagonal
                else:
                    off_diagonal.append((product.diagonal, np.r_[first], np.r_[second]))
        view = View(self.width, np.arange(self.width))
        return Gram(view, self.rest, square, self.apart, diagonal, cross, _symmetric(off_diagonal, len(self.apart)))

    def rows(self, design: Design, linear: Callable[[Floats], Floats]) -> SplitRows:
        """The matrix of a linear function, whose values for a stack of vectors are (vectors, k, rows).

        Its rows are the k values in turn, each for all the design's rows. A row's must depend on no other level.
        """
        vectors = unit_vectors(np.r_[self.rest, [own[0] for own in self.slots]].astype(np.intp), self.width)
        for vector, slot in zip(vectors[len(self.rest) :], self.slots, strict=True):
            vector[slot] = 1.0
        values = linear(vectors)
        dense, of_slots = np.split(values.reshape(len(vectors), int(np.prod(values.shape[1:]))), [len(self.rest)])
        if not self.slots:
            return SplitRows.whole(dense)
        entries, levels = design.entries_apart().tocoo(), np.zeros(len(design), dtype=np.intp)
        levels[entries.row] = entries.col
        slots, rows = of_slots.nonzero()
        places = (rows, slots * self._levels + levels[rows % len(design)])
        sparse = scipy.sparse.csr_array((of_slots[slots, rows], places), (dense.shape[1], len(self.apart)))
        return SplitRows(self.rest, dense, self.apart, sparse)


def _symmetric(pairs: list[tuple[Floats, Ints, Ints]], size: int) -> Any:
    """A sparse matrix from the entries on one side of its diagonal, each with its row and column; None for none."""
    if not pairs:
        return None
    entries, rows, columns = map(np.concatenate, zip(*pairs, strict=True))
    return scipy.sparse.csr_array((np.r_[entries, entries], (np.r_[rows, columns], np.r_[columns, rows])), (size, size))
