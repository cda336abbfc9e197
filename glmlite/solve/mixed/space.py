"""The parameters of a mixed model as one vector, and the directions in which a search moves them.

The vector holds the fixed effects, every entry of each term's block of the loading Λ, and the family's own parameter.
The likelihood depends on a block only through ΛΛ'. So it has no bounds, and a variance of zero is an ordinary minimum.

A block has more entries than its covariance. With Λ = U L V', a `Chart` moves only the lower triangle of L. Its axes
U are the principal ones, so that L is diagonal and any zeros come last, where they leave no direction flat.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.solve.densities import Own


class Chart(NamedTuple):
    """Coordinates around a point."""

    directions: Floats
    """Coordinates × parameters."""
    values: Floats
    """The point's own."""
    scales: Floats
    """A large change in each; infinite for a fixed effect."""
    is_root: Bools
    """Which are standard deviations, or the like, whose sign does not matter."""

    @property
    def sizes(self) -> Floats:
        """What a change in each is to be compared with."""
        return np.where(self.is_root, np.abs(self.values), self.scales)

    def coordinates(self, move: Floats) -> Floats:
        """Those of a change in the parameters."""
        return np.asarray(np.linalg.solve(self.directions @ self.directions.T, self.directions @ move))

    def after(self, direction: Floats) -> "Chart":
        """With a new first coordinate, which is like a fixed effect."""
        first = (direction, 0.0, np.inf, False)
        return Chart._make(np.concatenate([[own], member]) for own, member in zip(first, self, strict=True))

    def without(self, positions: list[int]) -> "Chart":
        return Chart._make(np.delete(member, positions, axis=0) for member in self)


@dataclass(frozen=True, eq=False)
class Space:
    """The layout of the vector. The columns of Z have unit size, so that a block is in units of η."""

    fixed: int
    terms: tuple[slice, ...]
    """Each term's place in the loading."""
    own: Own
    unit: float
    """A standard deviation of η that is neither small nor large."""
    levels: int = 0
    """How many of the fixed effects, the first ones, are a large factor's. A chart has no coordinates for these."""

    @cached_property
    def places(self) -> tuple[Ints, Ints]:
        """The row and the column in Λ of each of its entries."""
        cells = [
            (a, b) for term in self.terms for a in range(term.start, term.stop) for b in range(term.start, term.stop)
        ]
        rows, columns = np.array(cells).T
        return rows, columns

    @cached_property
    def roots(self) -> list[Ints]:
        """The positions in the vector of each term's block; and then of the shape's t, which is a root too."""
        widths = [term.stop - term.start for term in self.terms] + [1] * (self.own == "shape")
        starts = self.fixed + np.cumsum([0, *np.square(widths)])
        return [start + np.arange(k * k).reshape(k, k) for start, k in zip(starts, widths, strict=False)]

    @cached_property
    def size(self) -> int:
        return self.fixed + len(self.places[0]) + bool(self.own)

    @cached_property
    def width(self) -> int:
        return int(max(term.stop for term in self.terms))

    @property
    def shape_unit(self) -> float:
        """As `unit`, for the negative binomial's t, which is a coefficient of variation under any link."""
        return min(self.unit, 1.0)

    @cached_property
    def _units(self) -> list[float]:
        return [self.unit] * len(self.terms) + [self.shape_unit]

    def split(self, vector: Floats) -> tuple[Floats, Floats, float]:
        """The fixed effects, Λ and the family's own parameter, which is zero if it has none."""
        loading = np.zeros((self.width, self.width))
        loading[self.places] = vector[self.fixed : self.size - bool(self.own)]
        return vector[: self.fixed], loading, float(vector[-1]) if self.own else 0.0

    def joined(self, fixed: Floats, loading: Floats, own: float) -> Floats:
        """The inverse of `split`."""
        return np.concatenate([fixed, loading[self.places], [own] if self.own else []])

    def entries(self) -> Floats:
        """The change in Λ for a unit of each of its entries."""
        rows, columns = self.places
        units = np.zeros((len(rows), self.width, self.width))
        units[np.arange(len(rows)), rows, columns] = 1.0
        return units

    def chart(self, vector: Floats, axes: Mapping[int, Floats] | None = None) -> Chart:
        """A coordinate for each free parameter, in the vector's order. Some terms may be given their `axes` U."""
        dense = self.fixed - self.levels
        directions, values = [np.eye(dense, self.size, self.levels)], [vector[self.levels : self.fixed]]
        scales, is_root = [np.inf] * dense, [False] * dense
        for term, positions in enumerate(self.roots):
            left, lower, right = triangular(vector[positions], (axes or {}).get(term))
            cells = [(a, b) for a in range(len(lower)) for b in range(a + 1)]
            rows, columns = np.array(cells).T
            own = np.zeros((len(cells), self.size))
            own[:, positions] = left.T[rows, :, None] * right.T[columns, None, :]
            directions.append(own)
            values.append(lower[rows, columns])
            scales += [max(self._units[term], np.abs(lower).max())] * len(cells)
            is_root += [a == b for a, b in cells]
        if self.own == "dispersion":
            directions.append(np.eye(1, self.size, self.size - 1))
            values.append(vector[-1:])
            scales.append(1.0)
            is_root.append(False)
        return Chart(np.vstack(directions), np.concatenate(values), np.array(scales), np.array(is_root))

    def coordinate(self, term: int) -> int:
        """The position in a chart of a term's first entry of L. The others follow, row by row."""
        return self.fixed - self.levels + sum(len(block) * (len(block) + 1) // 2 for block in self.roots[:term])

    def bending(self, vector: Floats, gradient: Floats) -> Floats:
        """The positive part of what Σ = ΛΛ' adds to the Hessian, for the parameters after the levels.

        Near a variance of zero there is nothing else.
        """
        added = np.zeros((self.size - self.levels,) * 2)
        for places in self.roots:
            root, slopes, positions = vector[places], gradient[places], places - self.levels
            if len(root) == 1:
                added[positions, positions] = max(slopes[0, 0] / root[0, 0], 0.0) if root[0, 0] else 0.0
                continue
            in_covariance = slopes @ np.linalg.pinv(root)
            values, axes = np.linalg.eigh((in_covariance + in_covariance.T) / 2)
            own = slice(positions[0, 0], positions[-1, -1] + 1)
            added[own, own] = np.kron(axes * values.clip(0) @ axes.T, np.eye(len(root)))
        return added

    def with_spreads(self, vector: Floats, least: float = 0.0, *, signed: bool = True) -> Floats:
        """The vector with each principal standard deviation at least so many units.

        Unless `signed`, each block is the symmetric root of its covariance, so that two vectors can be compared.
        """
        changed = vector.copy()
        for positions, unit in zip(self.roots, self._units, strict=False):
            left, lower, right = triangular(vector[positions])
            changed[positions] = left * lower.diagonal().clip(least * unit) @ (right if signed else left).T
        return changed


def triangular(root: Floats, axes: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """U, L and V of a block, where L has no negative diagonal entry. Without `axes`, U are the principal ones."""
    if len(root) == 1 and axes is None:
        return np.ones((1, 1)), np.abs(root), np.copysign(1.0, root)
    if axes is None:
        left, spreads, right = np.linalg.svd(root)
        return left, np.diag(spreads), right.T
    right, upper = np.linalg.qr(root.T @ axes)
    signs = np.copysign(1.0, upper.diagonal())
    return axes, upper.T * signs, right * signs
