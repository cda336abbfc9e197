"""A smooth's columns as combinations of its margins' own, under its constraints, with every penalty diagonal.

mgcv's coefficients β are not these, γ, but span the same functions under the same penalties. Each margin is turned to
the axes of its penalty, so the penalties of a tensor product, S₁ ⊗ I and I ⊗ S₂, are diagonal too. A constraint Cγ = 0
is solved for columns that have no penalty, which keeps them so. The solver then sees only normal priors, and the
straight part of a smooth is a column like any other, which may be aliased or infinite.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Roughness:
    """A margin's columns, as `combinations` of its basis's, with the root and the null space of their penalty."""

    combinations: Floats
    root: Floats
    flat: Floats
    """The constant and the straight lines, as columns of coefficients."""

    def in_terms_of(self, change: Floats) -> Self:
        """For the columns times an invertible matrix."""
        flat = np.asarray(np.linalg.solve(change, self.flat), float)
        return type(self)(self.combinations @ change, self.root @ change, flat)

    def centred(self, sums: Floats) -> Self:
        """Under the constraint of summing to zero, given the sums of the basis's columns."""
        own = sums @ self.combinations
        axes = _complement(own[:, None])
        lines = self.flat @ _complement((own @ self.flat)[:, None])
        return type(self)(self.combinations @ axes, self.root @ axes, axes.T @ lines)

    def axes(self) -> tuple[Floats, Floats]:
        """Orthonormal ones, the flat ones last, and the penalty along each as a share of the largest."""
        rough = _complement(self.flat)
        _, sizes, turn = np.linalg.svd(self.root @ rough, full_matrices=False)
        rough = rough @ turn.T
        # A mixture of the entries gives a sign that rounding cannot change, as it could that of a symmetric pair.
        rough *= np.where(np.sqrt(np.arange(1, len(rough) + 1)) @ rough < 0, -1, 1)
        flat, triangle = np.linalg.qr(self.flat)
        axes = np.c_[rough, flat * np.sign(triangle.diagonal())]
        return axes, np.pad(np.square(sizes / sizes[0]), (0, flat.shape[1]))


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A whole smooth's columns."""

    combinations: Floats
    """Of the products of its bases' columns."""
    penalties: Floats
    """Each one's diagonal, penalties × columns."""
    to_mgcv: Floats
    """β from γ."""

    @classmethod
    def of(cls, margins: Sequence[Roughness], are_fixed: Sequence[bool]) -> Self:
        axes, diagonals = zip(*(margin.axes() for margin in margins), strict=True)
        combinations = _kronecker([margin.combinations @ own for margin, own in zip(margins, axes, strict=True)])
        penalties = [
            _kronecker([own if other == at else np.ones_like(own) for other, own in enumerate(diagonals)])
            for at, is_fixed in enumerate(are_fixed)
            if not is_fixed
        ]
        return cls(combinations, np.reshape(penalties, (len(penalties), combinations.shape[1])), _kronecker(axes))

    @property
    def log_volume(self) -> float:
        """That of the unpenalised coefficients' unit cube among mgcv's. Its REML criterion is less by this."""
        flat = self.to_mgcv[:, ~self.penalties.any(axis=0)]
        return float(np.linalg.slogdet(flat.T @ flat)[1] / 2)

    def centred(self, sums: Floats) -> Self:
        """As `Roughness.centred`."""
        own = sums @ self.combinations
        found = self._constrained(own[None])
        return replace(found, to_mgcv=_complement(self.to_mgcv @ own[:, None]).T @ found.to_mgcv)

    def without(self, dropped: Ints) -> Self:
        """With some of mgcv's coefficients held at zero."""
        found = self._constrained(self.to_mgcv[dropped])
        return replace(found, to_mgcv=np.delete(found.to_mgcv, dropped, axis=0))

    def _constrained(self, constraints: Floats) -> Self:
        flat, width = np.flatnonzero(~self.penalties.any(axis=0)), constraints.shape[1]
        solved = flat[scipy.linalg.qr(constraints[:, flat], mode="r", pivoting=True)[1][: len(constraints)]]
        kept = np.delete(np.arange(width), solved)
        change = np.eye(width)[:, kept]
        change[solved] = -np.linalg.solve(constraints[:, solved], constraints[:, kept])
        return type(self)(self.combinations @ change, self.penalties[:, kept], self.to_mgcv @ change)

    def penalty_rows(self, size: float) -> Floats:
        """A root of the penalties' sum in mgcv's coefficients, with each scaled to entries of a mean `size`."""
        inverse = np.linalg.inv(self.to_mgcv)
        matrices = (np.abs((inverse.T * own) @ inverse) for own in self.penalties)
        means = np.array([own[np.ix_(used := own.any(axis=0), used)].mean() for own in matrices])
        return np.asarray(np.sqrt(size / means @ self.penalties)[:, None] * inverse)


def _kronecker(factors: Iterable[Floats]) -> Floats:
    return reduce(lambda slow, fast: np.asarray(np.kron(slow, fast), float), factors)


def _complement(vectors: Floats) -> Floats:
    """Orthonormal columns that are orthogonal to some others."""
    return np.linalg.qr(vectors, mode="complete")[0][:, vectors.shape[1] :]
