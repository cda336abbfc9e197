"""The distinct values of a smooth's variables, and mgcv's choice among them where they are too many."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, Self

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.text import number_label

MOST_POINTS = 2000
"""A thin plate is built on at most so many distinct points."""
MOST_GATHERED = 100_000
"""From partitions, at most so many distinct points are gathered."""
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Distinct:
    """Sorted values, or pairs as complex numbers. Past the `most`, a sample that no order of the rows would change."""

    values: Any
    most: float

    @classmethod
    def of(cls, points: Floats, most: float) -> Self:
        """From variables × rows."""
        return cls._thinned(points[0] if len(points) == 1 else points[0] + 1j * points[1], most)

    @classmethod
    def _thinned(cls, values: Any, most: float) -> Self:
        values = np.unique(values) + 0.0
        if len(values) <= most:
            return cls(values, most)
        keys = np.zeros(len(values), np.uint64)
        for bits in values.view(np.uint64).reshape(len(values), -1).T:
            keys = (keys ^ bits ^ (bits >> np.uint64(32))) * _SCRAMBLER
        keys[[0, -1]] = 0
        return cls(values[np.sort(np.argpartition(keys, int(most))[: int(most)])], most)

    def __add__(self, other: Self) -> Self:
        return self._thinned(np.r_[self.values, other.values], self.most)

    @property
    def points(self) -> Floats:
        """Variables × points."""
        return np.array([self.values.real, self.values.imag]) if np.iscomplexobj(self.values) else self.values[None]


def thinned(points: Floats, centre: Floats) -> Floats:
    """The points that mgcv draws. It draws pairs from their order as text, once they are centred."""
    if (count := points.shape[1]) <= MOST_POINTS:
        return points
    if len(points) == 2:
        points = points[:, np.lexsort([_ranks_as_text(own) for own in (points - centre[:, None])[::-1]])]
    return points[:, _drawn(count)]


def _ranks_as_text(values: Floats) -> Ints:
    distinct, positions = np.unique(values, return_inverse=True)
    return np.unique(list(map(number_label, distinct.tolist())), return_inverse=True)[1][positions]


@lru_cache(maxsize=8)
def _drawn(count: int) -> Ints:
    """The positions that R gives for ``set.seed(1); sample(count, 2000)``."""
    state = list(accumulate(range(675), lambda x, _: (69069 * x + 1) % 2**32, initial=1))[52:]
    twister = np.random.MT19937()
    twister.state = {"bit_generator": "MT19937", "state": {"key": np.array(state, np.uint32), "pos": 624}}
    # Under half of the draws are rejected, and each takes at most three pieces of 16 bits.
    pieces = iter((twister.random_raw(12 * MOST_POINTS) >> 16).tolist())
    moved: dict[int, int] = {}
    drawn = []
    for left in range(count, count - MOST_POINTS, -1):
        bits, at = (left - 1).bit_length(), left
        while at >= left:
            at = next(pieces)
            for _ in range(bits // 16):
                at = at << 16 | next(pieces)
            at &= (1 << bits) - 1
        drawn.append(moved.get(at, at))
        moved[at] = moved.get(left - 1, left - 1)
    return np.array(drawn)
