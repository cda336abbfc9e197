"""How the statistics of two blocks become those of both."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from glmlite.arrays import Floats

Item = TypeVar("Item")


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
