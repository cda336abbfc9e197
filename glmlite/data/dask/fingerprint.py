"""Whether two passes over a Dask frame read the same rows.

Each column is taken as numbers u, and a pass adds up uu' over the rows, with a leading 1. These sums do not depend on
the rows' order or on where partitions are cut, and they show values that moved between rows. Passes over different
columns are compared on those that they share. A hash would differ for a column that is computed anew with other
rounding, as one that holds a group's mean may be.

A checksum is one combination of these sums, Σ (a'u)², which takes no matrix. A pass over known columns finds only that,
unless it differs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Dates, Factor, Value, numbers
from glmlite.errors import PartitionError, listing

# Well above the rounding of sums taken in another order, and below any change that could show in a figure.
_TOLERANCE = 1e-11
# A checksum dilutes a change in one sum, so it must agree more closely before the sums are left unexamined.
_CHECKSUM_TOLERANCE = 1e-13
# So many numbers stay in the cache.
_ENTRIES_AT_ONCE = 2**17
# However wide the table, a block is long enough to repay the calls that it takes.
_FEWEST_ROWS_AT_ONCE = 1024


def label_numbers(labels: Sequence[str]) -> Floats:
    """A number in [0, 1] for each label, which is the same in any process."""
    return pd.util.hash_array(np.array(labels, dtype=object), categorize=False) / 2.0**64


def as_numbers(value: Value) -> Floats:
    """Any column as numbers, with NaN where it is missing."""
    if isinstance(value, Factor):
        return np.asarray(np.r_[label_numbers(value.levels), np.nan][value.codes])
    return value.seconds if isinstance(value, Dates) else numbers(value, "")


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The cross-product matrix of a constant and some columns, and how many values of each are not finite."""

    names: tuple[str, ...]
    products: Floats
    non_finite: Ints

    @classmethod
    def of(cls, table: Table, names: tuple[str, ...]) -> "Fingerprint":
        columns = [as_numbers(table.column(name)) for name in names]
        width = len(names) + 1
        products, non_finite = np.zeros((width, width)), np.zeros(width, dtype=np.intp)
        size = max(_ENTRIES_AT_ONCE // width, _FEWEST_ROWS_AT_ONCE)
        part = np.empty((width, 0))
        for start in range(0, len(table), size):
            if (count := min(size, len(table) - start)) != part.shape[1]:
                part = np.ones((width, count))
            for row, column in zip(part[1:], columns, strict=True):
                row[:] = column[start : start + size]
            # Until a column is known to have gaps, its sum of squares shows them, which saves a search.
            own = None if non_finite.any() else np.dot(part, part.T)
            if own is None or not np.isfinite(own.trace()):
                is_non_finite = ~np.isfinite(part)
                non_finite += np.count_nonzero(is_non_finite, axis=1)
                part[is_non_finite] = 0
                own = np.dot(part, part.T)
            products += own
        return cls(names, products, non_finite)

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.names, self.products + other.products, self.non_finite + other.non_finite)

    @property
    def rows(self) -> int:
        return int(self.products[0, 0])

    def only(self, names: Sequence[str]) -> "Fingerprint":
        """That of those of the `names` which it covers, in their order."""
        positions = {name: at for at, name in enumerate(self.names, 1)}
        shared = tuple(name for name in names if name in positions)
        at = [0, *map(positions.__getitem__, shared)]
        return Fingerprint(shared, self.products[np.ix_(at, at)], self.non_finite[at])

    def require_same(self, later: "Fingerprint | None") -> None:
        """Refuse a later pass that read other rows, or none."""
        self._require_rows(later.rows if later else 0)
        assert later
        then = self.only(later.names)
        now = later.only(then.names)
        sizes = np.sqrt(then.products.diagonal())
        differs = np.abs(now.products - then.products) > _TOLERANCE * np.outer(sizes, sizes)
        has_other_values = (differs[0] | differs.diagonal() | (now.non_finite != then.non_finite))[1:]
        if has_other_values.any():
            raise _changed(f"has other values in {listing(np.array(then.names)[has_other_values])} than it had before")
        if differs.any():
            moved = np.array(then.names)[differs.any(axis=0)[1:]]
            raise _changed(f"pairs the values of {listing(moved)} in other ways than it did before")

    def _require_rows(self, rows: int) -> None:
        if rows != self.rows:
            raise _changed(f"had {self.rows:,} rows in one pass and {rows:,} in another")

    def has_checksum(self, found: Floats, scales: Floats) -> bool:
        """Whether a later pass's leaves no doubt that the rows are the same. Another count of them is refused."""
        self._require_rows(int(found[0]))
        own, size = self.checksum(scales), np.square(scales @ np.sqrt(self.products.diagonal()))
        return bool(found[1] == own[1] and abs(found[2] - own[2]) <= _CHECKSUM_TOLERANCE * size)

    def scales(self) -> Floats:
        """Uneven weights that give every column about the same part in a `checksum`."""
        sizes = np.sqrt(self.products.diagonal())
        return np.asarray((2 + np.cos(np.arange(len(sizes)))) / np.where(sizes > 0, sizes, 1))

    def checksum(self, scales: Floats) -> Floats:
        """Three numbers that sum it up, and that add over tables as it does."""
        return np.array([self.rows, self.non_finite @ np.arange(len(self.non_finite)), scales @ self.products @ scales])


def checksum_of(table: Table, names: tuple[str, ...], scales: Floats) -> Floats:
    """That of the table's fingerprint."""
    combined, non_finite = np.full(len(table), scales[0]), 0
    for at, name in enumerate(names if len(table) else (), 1):
        column = as_numbers(table.column(name))
        if not np.isfinite(column.sum()):
            is_finite = np.isfinite(column)
            non_finite += at * (len(column) - int(np.count_nonzero(is_finite)))
            column = np.where(is_finite, column, 0.0)
        combined = scipy.linalg.blas.daxpy(column, combined, a=scales[at])
    return np.array([len(table), non_finite, np.square(combined, out=combined).sum()])


@dataclass(frozen=True, eq=False)
class Checksums:
    """The `checksum` of each partition, against which one can be checked without the others."""

    names: tuple[str, ...]
    scales: Floats
    each: Floats

    def require_known(self, table: Table) -> None:
        """Refuse a table that is not a partition, or several neighbours, which Dask may read as one."""
        own = checksum_of(table, self.names, self.scales)
        sums = np.cumsum([np.zeros(3), *self.each], axis=0)
        ends = sums[:, 0].searchsorted(sums[:, 0] + own[0], "right") - 1
        runs = (sums[ends] - sums)[ends > np.arange(len(sums))]
        if (np.abs(runs - own) > [0, 0, _TOLERANCE * sums[-1, 2]]).any(axis=1).all():
            raise _changed("has other rows in a partition than it had before")


def _changed(how: str) -> PartitionError:
    return PartitionError(
        f"The Dask frame {how}. Its files have changed, or a step that makes it is random. Restore the files, or read "
        "them anew and fit again; write a random frame to Parquet, or call .persist(), first."
    )
