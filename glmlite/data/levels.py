"""The levels of a factor, gathered over tables."""

from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from glmlite.arrays import Ints
from glmlite.data.values import Factor, Kind, in_order, is_number_label, require_few_levels
from glmlite.errors import DataError
from glmlite.limits import MOST_COLUMNS


@dataclass(frozen=True)
class Levels:
    """The levels that a factor declares, and those that occur."""

    name: str
    declared: tuple[str, ...]
    used: frozenset[str]
    kind: Kind
    ordered: bool
    left_out: tuple[str, ...] = ()
    """Text that is only in rows which are not used. It may be why a column of numbers was read as text."""
    orders: "_Orders | None" = None
    """What the categories of several partitions say of their order."""

    @classmethod
    def of(cls, name: str, factor: Factor, rows: Ints | None = None) -> "Levels":
        used = factor.used(rows)
        require_few_levels(name, int(np.count_nonzero(used)))
        labels = tuple(compress(factor.levels, used))
        declared = labels if factor.kind in ("text", "number") else factor.levels
        left_out = tuple(compress(factor.levels, ~used)) if factor.kind == "text" else ()
        return cls(name, declared, frozenset(labels), factor.kind, factor.ordered, left_out)

    def __add__(self, other: "Levels") -> "Levels":
        if not self.declared or not other.declared:
            return self if self.declared else other
        if self.ordered and self.kind == "given" and self.declared != other.declared:
            raise DataError(
                f"The partitions give {self.name} different ordered categories. State them once, with "
                ".astype(pd.CategoricalDtype([...], ordered=True))."
            )
        declared = tuple(dict.fromkeys(self.declared + other.declared))
        used = self.used | other.used
        require_few_levels(self.name, len(used))
        kind = self.kind if self.kind == other.kind else "text"
        orders = None
        if kind == "given":
            orders = (self.orders or _Orders.of(self.declared)) + (other.orders or _Orders.of(other.declared))
            declared = orders.common(declared)
        elif kind == "number":
            # The integer 100000 and the float 1e+05 are one level.
            floats = {float(label) for label in declared if "e" in label}
            declared = tuple(label for label in declared if "e" in label or float(label) not in floats)
            used = frozenset(declared)
        left_out = tuple(dict.fromkeys(self.left_out + other.left_out))[:MOST_COLUMNS]
        return Levels(self.name, declared, used, kind, self.ordered, left_out, orders)

    def all(self) -> tuple[str, ...]:
        return in_order(self.declared, self.kind)

    def occurring(self) -> tuple[str, ...]:
        return in_order((level for level in self.declared if level in self.used), self.kind)


@dataclass(frozen=True)
class _Orders:
    """The longest of some lists of categories, and the pairs that are neighbours in any of them."""

    longest: tuple[str, ...]
    neighbours: frozenset[tuple[str, str]]

    @classmethod
    def of(cls, categories: tuple[str, ...]) -> "_Orders":
        return cls(categories, frozenset(pairwise(categories)))

    def __add__(self, other: "_Orders") -> "_Orders":
        return _Orders(max(self.longest, other.longest, key=len), self.neighbours | other.neighbours)

    def common(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """The order of a list that has all the labels, unless another contradicts it; else as pandas sorts them."""
        ranks = {label: rank for rank, label in enumerate(self.longest)}
        if len(ranks) == len(labels) and all(ranks[first] < ranks[second] for first, second in self.neighbours):
            return self.longest
        if all(map(is_number_label, labels)):
            return tuple(sorted(labels, key=lambda label: (float(label), label)))
        return tuple(sorted(labels))
