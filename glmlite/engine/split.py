"""Rows of a matrix whose entries in a large factor's columns are sparse, and whose other columns are dense.

A cluster's sum of scores is such a row, and so is a row's gradient under several linear predictors. Unlike a row of a
`Design`, it may have entries for several levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.design import Design, short_ranges, weighted_square
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View


@dataclass(frozen=True, eq=False)
class SplitRows:
    """`dense` has the columns `rest`, as columns × rows. `sparse` has those `apart`, as rows × columns, if any are."""

    rest: Ints
    dense: Floats
    apart: Ints
    sparse: Any

    @classmethod
    def whole(cls, dense: Floats) -> Self:
        """With no columns apart."""
        columns = np.arange(len(dense))
        return cls(columns, dense, columns[:0], None)

    @classmethod
    def beside(cls, dense: Floats, sparse: Any) -> Self:
        """With the dense columns first."""
        count = 0 if sparse is None else sparse.shape[1]
        return cls(np.arange(len(dense)), dense, len(dense) + np.arange(count), sparse)

    @classmethod
    def of(cls, design: Design) -> Self:
        """A design's own rows."""
        layout = design.layout
        dense = design.times(unit_vectors(layout.rest, layout.width)) if design.codes else design.dense
        return cls(layout.rest, dense, layout.apart, design.entries_apart())

    @classmethod
    def of_sums(cls, design: Design, values: Floats, groups: Ints, count: int) -> Self:
        """X'v within each of `count` groups of a design's rows."""
        layout = design.layout
        dense, sparse = np.empty((len(layout.rest), count)), None
        for columns, sums in design.sums_by(values, groups, count):
            if columns is layout.apart:
                sparse = sums
            else:
                dense[layout.rest.searchsorted(columns)] = (sums if isinstance(sums, np.ndarray) else sums.toarray()).T
        return cls(layout.rest, dense, layout.apart, sparse)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The rows of several, which have the same columns."""
        sparse = scipy.sparse.vstack([own.sparse for own in parts], format="csr") if len(parts[0].apart) else None
        return replace(parts[0], dense=np.hstack([own.dense for own in parts]), sparse=sparse)

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    @property
    def width(self) -> int:
        return len(self.rest) + len(self.apart)

    def times(self, vectors: Floats) -> Floats:
        """As `Design.times`."""
        if self.sparse is None:
            return np.asarray(np.dot(vectors, self.dense))
        return np.asarray(np.dot(vectors[..., self.rest], self.dense) + (self.sparse @ vectors[..., self.apart].T).T)

    def crossprod(self, values: Floats) -> Floats:
        """X'v."""
        sums = np.empty(self.width)
        sums[self.rest] = np.dot(self.dense, values)
        if self.sparse is not None:
            sums[self.apart] = self.sparse.T @ values
        return sums

    def gram(self, weights: Floats) -> Gram:
        """X'WX, for weights that are not negative."""
        square = weighted_square(self.dense, weights)
        if self.sparse is None:
            return Gram.whole(square)
        weighted = scaled_rows(self.sparse, weights).T
        block, view = (weighted @ self.sparse).tocsr(), View(self.width, np.arange(self.width))
        return Gram.with_block(view, self.rest, square, self.apart, block, (weighted @ self.dense.T).T)

    def take(self, rows: Any) -> Self:
        """Some of the rows."""
        return replace(self, dense=self.dense[:, rows], sparse=None if self.sparse is None else self.sparse[rows])

    def scaled(self, factors: Floats) -> Self:
        """With each row times a factor."""
        sparse = None if self.sparse is None else scaled_rows(self.sparse, factors)
        return replace(self, dense=self.dense * factors, sparse=sparse)

    def summed(self, groups: Ints, count: int) -> Self:
        """The sum of the rows in each of `count` groups."""
        members = scipy.sparse.csc_array((np.ones(len(self)), groups, np.arange(len(self) + 1)), (count, len(self)))
        sparse = None if self.sparse is None else (members @ self.sparse).tocsr()
        return replace(self, dense=(members @ self.dense.T).T, sparse=sparse)

    def only(self, columns: Ints) -> Any:
        """A sparse matrix of the whole width, with the entries of some columns and of all that are apart."""
        is_wanted = np.isin(self.rest, columns)
        own = placed(scipy.sparse.csr_array(self.dense[is_wanted].T), self.rest[is_wanted], self.width)
        return own if self.sparse is None else own + placed(self.sparse, self.apart, self.width)

    def to_array(self) -> Floats:
        """In full, rows × columns."""
        whole = np.empty((len(self), self.width))
        whole[:, self.rest] = self.dense.T
        if self.sparse is not None:
            whole[:, self.apart] = self.sparse.toarray()
        return whole

    def slices(self, vectors: int) -> list[slice]:
        """As `Design.slices`."""
        return short_ranges(len(self), vectors)


def unit_vectors(columns: Ints, width: int) -> Floats:
    """Some rows of the identity."""
    vectors = np.zeros((len(columns), width))
    vectors[np.arange(len(columns)), columns] = 1.0
    return vectors


def one_in_each_row(entries: Floats, columns: Ints, width: int) -> Any:
    """A sparse matrix with a row for each entry."""
    return scipy.sparse.csr_array((entries, columns, np.arange(len(columns) + 1)), (len(columns), width))


def scaled_rows(matrix: Any, factors: Floats) -> Any:
    """A sparse matrix with each row times a factor."""
    own = matrix.tocsr()
    return scipy.sparse.csr_array((own.data * factors.repeat(np.diff(own.indptr)), own.indices, own.indptr), own.shape)


def placed(matrix: Any, columns: Ints, width: int) -> Any:
    """A sparse matrix as some columns of a wider one."""
    own = matrix.tocsr()
    return scipy.sparse.csr_array((own.data, columns[own.indices], own.indptr), (own.shape[0], width))
