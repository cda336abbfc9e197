"""One block of a design's rows, and its products Xβ, X'v and X'WX.

X has n rows and p columns, of which the d dense ones are stored as a (d, n) array. A group's columns are S Z C,
which is never formed: Z is the (n, cells) indicator matrix of its codes, C its (cells, columns) coding, and S an
optional diagonal of multipliers. So its part of Xβ is a look-up in Cβ, and its part of X'v is C' times sums by cell.
Both take O(n) work, however many levels there are.

A mixed model's rows also have a part in Zb for each random-effects term, which is no part of X or of these products.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints, is_constant
from glmlite.engine.blas import has_small_kernels
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import Layout
from glmlite.engine.threads import map_in_order

# Up to this many dense columns, a cached copy stored rows × columns takes little memory.
_THIN = 12

# A strip of so many columns and rows stays within the million multiplications of what OpenBLAS calls a small product.
_NARROW, _STRIP = 32, 512
# With fewer rows, one product is already short.
_FEWEST_FOR_STRIPS = 4 * _STRIP

# A slice's products take 16 MB, unless that would leave it so few rows that the loop over slices dominates.
_SLICE_ENTRIES, _FEWEST_SLICE_ROWS = 2**21, 64
# So many rows of some tens of columns stay near the cache.
_ROWS_AT_ONCE = 2**15

UNKNOWN_EFFECT, NO_EFFECT = -2, -1
"""The codes of rows whose group has no estimated effect, and is given NaN or zero."""


class RandomRows(NamedTuple):
    """Some rows of a random-effects term: each row's group, and what multiplies that group's effects."""

    codes: Ints
    columns: Floats
    """Columns × rows."""

    def times(self, effects: Floats) -> Floats:
        """Zb, from effects as columns × groups."""
        padded = np.hstack([effects, np.tile([np.nan, 0.0], (len(effects), 1))])
        return np.asarray(np.einsum("ij,ij->j", self.columns, padded[:, self.codes]))


@dataclass(frozen=True, eq=False)
class Design:
    """Rows of a design: the dense columns, stored columns × rows, and each group's codes and multiplier.

    Products use `np.dot`, since `@` keeps the interpreter's lock when its result is small.
    """

    layout: Layout
    dense: Floats
    codes: tuple[Ints, ...] = ()
    scales: tuple[Floats | None, ...] = ()
    random: tuple[RandomRows, ...] = ()

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    def times(self, coefficients: Floats) -> Floats:
        """Xβ. Several vectors, one in each row, give a row of products for each."""
        if not self.codes:
            return np.asarray(np.dot(coefficients, self.dense))
        product = np.dot(coefficients[..., self.layout.dense], self.dense)
        for group, codes, scale in zip(self.layout.groups, self.codes, self.scales, strict=True):
            effects = (group.coding @ coefficients[..., group.columns].T).T.take(codes, axis=-1, mode="wrap")
            product += effects if scale is None else effects * scale
        return np.asarray(product)

    def crossprod(self, values: Floats) -> Floats:
        """X'v. Several vectors, one in each row, give a row of sums for each."""
        if not self.codes:
            return np.asarray(np.dot(self.dense, values.T).T)
        if values.ndim > 1:
            sums = (self.layout.cells_to_columns @ (self._by_cell @ values.T)).T
            sums[:, self.layout.dense] = np.dot(values, self.dense.T)
            return np.asarray(sums)
        sums = np.empty(self.layout.width)
        sums[self.layout.dense] = np.dot(self.dense, values)
        for group, codes, scale in zip(self.layout.groups, self.codes, self.scales, strict=True):
            by_cell = np.bincount(codes, values if scale is None else values * scale, group.cells)
            sums[group.columns] = group.coding_transposed @ by_cell
        return sums

    def crossprod_by(self, values: Floats, groups: Ints, count: int) -> Floats:
        """X'v within each of `count` groups of rows, groups × columns."""
        whole = np.empty((count, self.layout.width))
        for columns, sums in self.sums_by(values, groups, count):
            whole[:, columns] = sums if isinstance(sums, np.ndarray) else sums.toarray()
        return whole

    def sums_by(self, values: Floats, groups: Ints, count: int) -> Iterator[tuple[Ints, Any]]:
        """The parts of `crossprod_by`, each with its columns. Those of codes are sparse."""
        for column, entries in zip(self.layout.dense[:, None], self.dense, strict=True):
            yield column, np.bincount(groups, entries * values, count)[:, None]
        for group, codes, scale in zip(self.layout.groups, self.codes, self.scales, strict=True):
            by_cell = scipy.sparse.csr_array((_scaled(values, scale), (groups, codes)), (count, group.cells))
            yield group.columns, by_cell @ group.coding

    def entries_apart(self) -> Any:
        """The layout's columns that are `apart`, as a sparse matrix; None if it has none."""
        if (at := self.layout.diagonal_group) is None:
            return None
        group, scale = self.layout.groups[at], self.scales[at]
        entries = (np.ones(len(self)) if scale is None else scale, self.codes[at], np.arange(len(self) + 1))
        return scipy.sparse.csr_array(entries, (len(self), group.cells)) @ group.coding

    def gram(self, weights: Floats, *, signed: bool = False, rough: bool = False) -> GramSums:
        """The block's sums towards X'WX. `signed` and `rough` are as in `weighted_square`."""
        square = weighted_square(self.dense, weights, signed=signed, rough=rough)
        if not self.codes:
            return GramSums(square, (), (), ())
        parts = list(zip(self.layout.groups, self.codes, self.scales, strict=True))
        by_row = self._by_row if len(self.dense) <= _THIN else np.ascontiguousarray(self.dense.T)
        crosses: list[Any] = []
        diagonals: list[Any] = []
        pairs: list[Any] = []
        rows = len(self)
        for group, codes, scale in parts:
            # One sparse product sums every dense column by cell, where bincount would need a pass for each.
            entries = (_scaled(weights, scale), codes, _column_pointers(rows))
            cross = (scipy.sparse.csc_array(entries, (group.cells, rows)) @ by_row).T
            crosses.append(cross)
            if self.layout.intercept and scale is None:
                diagonals.append(cross[0])
            else:
                diagonals.append(np.bincount(codes, _scaled(weights, scale, scale), group.cells))
        for (first, codes, scale), (second, other_codes, other_scale) in combinations(parts, 2):
            cells = codes * second.cells
            cells += other_codes
            pairs.append(np.bincount(cells, _scaled(weights, scale, other_scale), first.cells * second.cells))
        return GramSums(square, tuple(crosses), tuple(diagonals), tuple(pairs))

    def own_gram(self, weights: Floats, *, signed: bool = False) -> Gram:
        """The block's X'WX."""
        return Gram.assemble(self.layout, self.gram(weights, signed=signed))

    def square(self, weights: Floats, *, signed: bool = False) -> Floats:
        """That in full."""
        return self.own_gram(weights, signed=signed).to_array()

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.dense.T)

    @cached_property
    def _by_cell(self) -> Any:
        """Z'S for all the groups, cells × rows. One product sums several vectors, and lets other threads run."""
        starts = np.cumsum([0, *(group.cells for group in self.layout.groups)])
        cells = (np.stack(self.codes, axis=1) + starts[:-1]).astype(np.int32)
        entries = np.stack([np.ones(len(self)) if scale is None else scale for scale in self.scales], axis=1)
        pointers = np.arange(0, cells.size + 1, len(self.codes), dtype=np.int32)
        return scipy.sparse.csc_array((entries.ravel(), cells.ravel(), pointers), (starts[-1], len(self)))

    def squared(self) -> "Design":
        """The design with each entry squared."""
        groups = tuple(replace(group, coding=group.coding.power(2)) for group in self.layout.groups)
        scales = tuple(None if scale is None else np.square(scale) for scale in self.scales)
        return Design(replace(self.layout, groups=groups), np.square(self.dense), self.codes, scales)

    def take(self, rows: Ints | slice) -> "Design":
        """Some of the rows."""
        scales = tuple(None if scale is None else scale[rows] for scale in self.scales)
        random = tuple(RandomRows(codes[rows], columns[:, rows]) for codes, columns in self.random)
        # Indexing would leave the rows, not the columns, together in memory.
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return Design(self.layout, dense, tuple(codes[rows] for codes in self.codes), scales, random)

    def to_array(self) -> Floats:
        """The stored design in full, rows × columns."""
        whole = np.empty((len(self), self.layout.width))
        whole[:, self.layout.dense] = self.dense.T
        for group, codes, scale in zip(self.layout.groups, self.codes, self.scales, strict=True):
            entries = group.coding[codes].toarray()
            whole[:, group.columns] = entries if scale is None else entries * scale[:, None]
        return whole

    def slices(self, vectors: int) -> list[slice]:
        """Ranges of rows, short enough that products with so many `vectors` stay small."""
        return short_ranges(len(self), vectors)


def short_ranges(rows: int, vectors: int) -> list[slice]:
    """As `Design.slices`, for so many rows."""
    step = max(_FEWEST_SLICE_ROWS, _SLICE_ENTRIES // max(vectors, 1))
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


@lru_cache(maxsize=4)
def _column_pointers(rows: int) -> Ints:
    """The `indptr` of a sparse cells × rows matrix with one entry in each column."""
    return np.arange(rows + 1)


def _scaled(values: Floats, *scales: Floats | None) -> Floats:
    for scale in scales:
        if scale is not None:
            values = values * scale
    return values


def weighted_square(columns: Floats, weights: Floats, *, signed: bool = False, rough: bool = False) -> Floats:
    """X'WX, from X as columns × rows. Weights may be negative only if `signed`.

    A `rough` matrix is formed in single precision, which takes about half the time.
    """
    width, rows = columns.shape
    precision = np.float32 if rough else np.float64
    if width <= _NARROW and rows >= _FEWEST_FOR_STRIPS and has_small_kernels():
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
    """(W^½ X)'(W^½ X), a symmetric product of which BLAS computes only half."""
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


def weighted_products(columns: Floats, weights: Floats) -> Floats:
    """X'WX for weights of either sign, a block of rows at a time, which needs no second copy of X."""
    parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, max(len(weights), 1), _ROWS_AT_ONCE)]
    return np.asarray(
        sum(map_in_order(lambda part: weighted_square(columns[:, part], weights[part], signed=True), parts))
    )
