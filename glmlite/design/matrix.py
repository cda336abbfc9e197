"""One block of a design's rows, and its products."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.design.gram import Gram, GramSums
from glmlite.design.layout import Layout
from glmlite.design.square import weighted_square

# So few dense columns are worth keeping a second time, stored rows × columns.
_THIN = 12


@dataclass(frozen=True, eq=False)
class Design:
    """Rows of a design: the dense columns, stored columns × rows, and each group's codes and multiplier.

    Products use `np.dot`, since `@` keeps the interpreter's lock when its result is small.
    """

    layout: Layout
    dense: Floats
    codes: tuple[Ints, ...] = ()
    scales: tuple[Floats | None, ...] = ()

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

    def pull(self, values: Floats) -> Floats:
        """X'v."""
        if not self.codes:
            return np.asarray(np.dot(self.dense, values))
        sums = np.empty(self.layout.width)
        sums[self.layout.dense] = np.dot(self.dense, values)
        for group, codes, scale in zip(self.layout.groups, self.codes, self.scales, strict=True):
            by_cell = np.bincount(codes, values if scale is None else values * scale, group.cells)
            sums[group.columns] = group.coding_transposed @ by_cell
        return sums

    def pull_by(self, values: Floats, groups: Ints, count: int) -> Floats:
        """X'v within each of `count` groups of rows, groups × columns."""
        sums = np.empty((count, self.layout.width))
        for column, entries in zip(self.layout.dense, self.dense, strict=True):
            sums[:, column] = np.bincount(groups, entries * values, count)
        for group, codes, scale in zip(self.layout.groups, self.codes, self.scales, strict=True):
            by_cell = scipy.sparse.csr_array((_scaled(values, scale), (groups, codes)), (count, group.cells))
            sums[:, group.columns] = (by_cell @ group.coding).toarray()
        return sums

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
            members = scipy.sparse.csc_array((_scaled(weights, scale), codes, _steps(rows)), (group.cells, rows))
            cross = (members @ by_row).T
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

    def square(self, weights: Floats, *, signed: bool = False) -> Floats:
        """The block's X'WX in full."""
        return Gram.assemble(self.layout, self.gram(weights, signed=signed)).to_array()

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.dense.T)

    def take(self, rows: Ints | slice) -> "Design":
        """Some of the rows."""
        scales = tuple(None if scale is None else scale[rows] for scale in self.scales)
        return Design(self.layout, self.dense[:, rows], tuple(codes[rows] for codes in self.codes), scales)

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
        step = max(64, 2**21 // max(vectors, 1))
        return [slice(start, start + step) for start in range(0, max(len(self), 1), step)]


@lru_cache(maxsize=4)
def _steps(rows: int) -> Ints:
    """Where each row's entry starts, in a sparse matrix with one entry for each row."""
    return np.arange(rows + 1)


def _scaled(values: Floats, *scales: Floats | None) -> Floats:
    for scale in scales:
        if scale is not None:
            values = values * scale
    return values
