"""Rows that belong together, such as a chooser's or a cluster's, as runs of adjacent rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints


class Runs(NamedTuple):
    """Runs of adjacent rows: where each starts, and the run of each row."""

    starts: Ints
    owners: Ints

    @classmethod
    def of(cls, *keys: Any) -> "Runs":
        """A run ends where any key changes."""
        is_first = np.ones(len(keys[0]), dtype=bool)
        is_first[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
        return cls(np.flatnonzero(is_first), np.cumsum(is_first) - 1)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.owners))

    @property
    def places(self) -> Ints:
        """Each row's position in its run."""
        return np.arange(len(self.owners)) - self.starts[self.owners]

    def sums(self, values: Floats) -> Floats:
        """That of each run, along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def each(self, operation: np.ufunc, values: Floats) -> Floats:
        """For each row, a reduction of its run."""
        return np.asarray(operation.reduceat(values, self.starts, axis=-1).take(self.owners, axis=-1))

    def total(self, values: Floats) -> Floats:
        return self.each(np.add, values)

    def first(self, values: Floats) -> Floats:
        return values.take(self.starts[self.owners], axis=-1)

    def by_size(self) -> Iterator[tuple[Ints, Ints]]:
        """For each size, the runs that have it, and their rows as runs × size."""
        sizes = self.sizes
        order = np.argsort(sizes, kind="stable")
        for runs in np.split(order, Runs.of(sizes[order]).starts[1:]) if len(order) else ():
            yield runs, self.starts[runs, None] + np.arange(sizes[runs[0]])

    def cut(self, rows: int, *keys: Any) -> list[slice]:
        """Ranges of whole runs with about so many rows, in each of which the runs' `keys` are the same."""
        firsts = self.starts[Runs.of(self.starts // max(rows, 1), *keys).starts]
        return [slice(*ends) for ends in pairwise([*firsts.tolist(), len(self.owners)])]
