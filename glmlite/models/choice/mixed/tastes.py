"""The distribution of the tastes, and its parameters.

A person has the standard normal z, (d,), and the index μ + Lz. A normal taste is its index, and a lognormal one is
± exp(index). L is lower triangular, or diagonal for independent tastes. The parameters θ are the design's coefficients,
with μ in the tastes' places, and then the entries of L, row by row.

Each parameter moves one coefficient, at a rate that is 1, an entry of z, or either times a lognormal taste. So a sum
over draws of its derivative needs only those few `multipliers`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlite.arrays import Bools, Floats, Ints

DISTRIBUTIONS = {0.0: "normal", 1.0: "positive lognormal", -1.0: "negative lognormal"}
"""By a taste's sign."""


@dataclass(frozen=True, eq=False)
class Tastes:
    """Which of a design's `width` coefficients are random, and how."""

    width: int
    columns: Ints
    signs: Floats
    """0 for a normal taste, and the sign of a lognormal one."""
    correlated: bool

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """The row and the column of each of L's entries."""
        rows, columns = (np.tril_indices if self.correlated else np.diag_indices)(len(self.columns))
        return rows, columns

    @property
    def size(self) -> int:
        return self.width + len(self.cells[0])

    @property
    def diagonal(self) -> Ints:
        """The positions in θ of L's diagonal."""
        return self.width + np.flatnonzero(np.equal(*self.cells))

    @cached_property
    def moved(self) -> Ints:
        """The coefficient that each parameter moves."""
        return np.concatenate([np.arange(self.width), self.columns[self.cells[0]]])

    @cached_property
    def axes(self) -> Ints:
        """The entry of z that each parameter multiplies, counted from 1; 0 for none."""
        return np.pad(self.cells[1] + 1, (self.width, 0))

    @cached_property
    def exponents(self) -> Ints:
        """The lognormal taste in whose exponent each parameter is, counted from 1; 0 for none."""
        by_column = np.zeros(self.width, dtype=np.intp)
        by_column[self.columns] = (np.arange(len(self.columns)) + 1) * (self.signs != 0)
        return by_column[self.moved]

    @cached_property
    def _kinds(self) -> tuple[Ints, Ints]:
        return np.unique(np.array([self.exponents, self.axes]), axis=1, return_inverse=True)

    @property
    def multiplier_of(self) -> Ints:
        """Each parameter's position among the `multipliers`."""
        return self._kinds[1].ravel()

    def without(self, columns: Ints) -> "Tastes":
        is_kept = np.isin(self.columns, columns, invert=True)
        return replace(self, columns=self.columns[is_kept], signs=self.signs[is_kept])

    def root(self, theta: Floats) -> Floats:
        """L."""
        root = np.zeros((len(self.columns),) * 2)
        root[self.cells] = theta[self.width :]
        return root

    def fixed(self, theta: Floats) -> Floats:
        """The coefficients, with zeros for the tastes."""
        fixed = theta[: self.width].copy()
        fixed[self.columns] = 0.0
        return fixed

    def at(self, theta: Floats, z: Floats) -> Floats:
        """The tastes for some z, each as (..., d, draws)."""
        values = self.root(theta) @ z if self.correlated else theta[self.width :, None] * z
        values += theta[self.columns, None]
        for taste in np.flatnonzero(self.signs):
            values[..., taste, :] = self.signs[taste] * np.exp(values[..., taste, :])
        return np.asarray(values)

    def multipliers(self, z: Floats, values: Floats) -> Floats:
        """For some z and the tastes there, the distinct rates at which parameters move coefficients."""
        kinds = self._kinds[0].T
        rates = np.empty((*z.shape[:-2], len(kinds), z.shape[-1]))
        for at, (exponent, axis) in enumerate(kinds):
            rates[..., at, :] = z[..., axis - 1, :] if axis else 1.0
            if exponent:
                rates[..., at, :] *= values[..., exponent - 1, :]
        return rates

    def flips(self, theta: Floats) -> Bools:
        """The entries of z whose sign must change for L's diagonal to be positive, which changes no distribution."""
        return theta[self.diagonal] < 0

    def signs_to_flip(self, theta: Floats) -> Floats:
        """What each parameter is then multiplied by."""
        return np.where(np.r_[False, self.flips(theta)][self.axes], -1.0, 1.0)

    def means(self, theta: Floats) -> Floats:
        """The coefficients, with each taste at its mean."""
        means, index = theta[: self.width].copy(), theta[self.columns]
        with np.errstate(over="ignore", invalid="ignore"):
            lognormal = self.signs * np.exp(index + np.square(self.root(theta)).sum(axis=1) / 2)
        means[self.columns] = np.where(self.signs == 0, index, lognormal)
        return means
