"""Blocks of observations, and the one operation on them: compute a statistic of each, and merge these."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, is_constant, taken
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.threads import map_in_order

Item = TypeVar("Item")
Item_co = TypeVar("Item_co", covariant=True)
T = TypeVar("T")

# A block should stay in the cache, yet be long enough that threads seldom wait for the interpreter's lock.
_BLOCK_ENTRIES = 2**19
_FEWEST_ROWS, _MOST_ROWS = 2**12, 2**16
# A row's work apart from the design, on its response, weights and mean, counts as this many more columns.
_ROW_OVERHEAD = 8
# A block must do more work than it takes to merge its sums, so these hold at most so many numbers to a dense entry.
_SUMS_PER_ENTRY = 4

_NO_ROWS = np.empty(0, dtype=np.intp)


def merge(left: Any, right: Any) -> Any:
    """Add two statistics. Tuples merge member by member, lists join, and None stands for nothing."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        members = map(merge, left, right)
        return tuple(members) if type(left) is tuple else type(left)(*members)
    return left + right


def merge_all(statistics: Iterable[Item]) -> Item:
    """Merge from left to right."""
    return reduce(merge, statistics)


@dataclass(slots=True)
class Extent:
    """The least and the greatest of some numbers. A NaN among them spreads to both."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> "Extent":
        if not len(values):
            return cls(np.inf, -np.inf)
        return cls(float(np.minimum.reduce(values)), float(np.maximum.reduce(values)))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(float(np.minimum(self.low, other.low)), float(np.maximum(self.high, other.high)))

    def within(self, bounds: tuple[float, float]) -> bool:
        return bounds[0] < self.low and self.high < bounds[1]


@dataclass(slots=True)
class First(Generic[Item]):
    """The value from the first block that has one."""

    value: Item

    def __add__(self, other: "First[Item]") -> "First[Item]":
        return self


@dataclass(frozen=True, eq=False)
class Triangle:
    """The R of a QR factorisation. That of two blocks together is the R of their two Rs stacked."""

    r: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Triangle":
        width = rows.shape[1]
        square = np.zeros((width, width))
        if rows.size:
            square[: len(rows)] = np.linalg.qr(rows, mode="r")
        return cls(square)

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle.of(np.vstack([self.r, other.r]))


@dataclass(frozen=True, eq=False)
class Block:
    """Some observations with their rows of the design.

    A row stands for `freq_weights` identical observations, each with its prior weight in `weights`. Rows whose
    `total_weights`, the product of the two, is zero are `absent` from the fit.
    """

    design: Design
    y: Floats
    weights: Floats
    freq_weights: Floats
    trials: Floats
    offset: Floats
    clusters: tuple[Any, ...] = ()
    total_weights: Floats = field(init=False)
    absent: Ints = field(init=False)

    def __post_init__(self) -> None:
        total_weights = self.weights if is_constant(self.freq_weights, 1) else self.weights * self.freq_weights
        absent = _NO_ROWS if is_constant(total_weights, 1) else np.flatnonzero(total_weights == 0)
        object.__setattr__(self, "total_weights", total_weights)
        object.__setattr__(self, "absent", absent)

    def __len__(self) -> int:
        return len(self.design)

    @cached_property
    def has_binary_response(self) -> bool:
        return bool(np.count_nonzero(self.y == 1) == np.count_nonzero(self.y))

    @property
    def is_binary(self) -> bool:
        """Whether every row is one trial, with the outcome 0 or 1."""
        return is_constant(self.total_weights, 1) and self.has_binary_response

    def predictor(self, coefficients: Floats) -> Floats:
        """η = Xβ + offset."""
        eta = self.design.times(coefficients)
        if not is_constant(self.offset, 0):
            eta += self.offset
        return eta

    def take(self, rows: Ints | slice) -> "Block":
        """Some of the rows."""
        columns = (self.y, self.weights, self.freq_weights, self.trials, self.offset)
        y, weights, freq_weights, trials, offset = (taken(column, rows) for column in columns)
        clusters = tuple(ids[rows] for ids in self.clusters)
        return Block(self.design.take(rows), y, weights, freq_weights, trials, offset, clusters)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """One block of the rows of several, which have no random effects. It has no clusters."""
        designs = [block.design for block in blocks]
        codes = tuple(map(np.concatenate, zip(*(own.codes for own in designs), strict=True)))
        by_group = zip(*(own.scales for own in designs), strict=True)
        scales = tuple(None if each[0] is None else np.concatenate(each) for each in by_group)
        design = Design(designs[0].layout, np.hstack([own.dense for own in designs]), codes, scales)
        columns = zip(*((b.y, b.weights, b.freq_weights, b.trials, b.offset) for b in blocks), strict=True)
        y, weights, freq_weights, trials, offset = map(np.hstack, columns)
        return cls(design, y, weights, freq_weights, trials, offset)

    def without(self, rows: Bools) -> "Block":
        """The block with these rows absent."""
        return replace(self, freq_weights=np.where(rows, 0.0, self.freq_weights)) if rows.any() else self


class Rows(Protocol[Item_co]):
    """Data in blocks, wherever these are kept."""

    def reduce(self, statistic: Callable[[Item_co], T]) -> T:
        """Compute small statistics of each block and merge them, in a fixed order."""

    def map(self, change: Callable[[Item_co], T]) -> "Rows[T]":
        """Derive other blocks from these."""


@dataclass(frozen=True, eq=False)
class MemoryRows(Rows[Item]):
    """Blocks in memory, visited by a pool of threads."""

    blocks: Sequence[Item]

    def reduce(self, statistic: Callable[[Item], T]) -> T:
        if len(self.blocks) == 1:
            return statistic(self.blocks[0])
        return merge_all(map_in_order(statistic, self.blocks))

    def map(self, change: Callable[[Item], T]) -> Rows[T]:
        return MemoryRows(list(map_in_order(change, self.blocks)))


def blocks_in(rows: Rows[Item]) -> list[Item]:
    """All the blocks, in order, which brings any that are elsewhere into memory."""
    return rows.reduce(lambda block: [block])


def block_ranges(rows: int, layout: Layout) -> list[slice]:
    """Cut rows into blocks. The cuts depend on the design alone, so that results repeat on any machine."""
    dense = len(layout.dense)
    fits_cache = min(max(_BLOCK_ENTRIES // max(dense, 1), _FEWEST_ROWS), _MOST_ROWS)
    size = max(fits_cache, layout.gram_cells // (_SUMS_PER_ENTRY * (dense + 1)))
    is_worth_sharing = rows * (dense + _ROW_OVERHEAD) > _BLOCK_ENTRIES
    count = max(math.ceil(rows / size), 2 if is_worth_sharing else 1)
    if count > 1:
        # Two threads then finish together.
        count += count % 2
    cuts = [rows * index // count for index in range(count + 1)]
    return [slice(*ends) for ends in pairwise(cuts)]
