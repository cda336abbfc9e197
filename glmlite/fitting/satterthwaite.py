"""Degrees of freedom of an estimate's own: 2v² / Var(v), for its estimated variance v.

An estimate with the gradient g has v = h'h + Σ dⱼ gⱼ², where h = Rg and the covariance is diag(d) + R'R. A standard
error along an axis of the variance parameters changes that by h'Sh + 2 h'Ṙg + Σ ḋⱼ gⱼ². The last two terms belong to
the levels of a factor that is eliminated, and are zero in every other column.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.design import Design
from glmlite.solve.covariance import Covariance


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Each member has an entry for each axis. Centring changes none, so they serve either kind of coefficient."""

    slopes: Floats
    """S."""
    level_slopes: Floats | None
    """Ṙ, with ḋ as one more row."""

    def of_coefficients(self, covariance: Covariance) -> Floats:
        return self._df(*covariance.root_and_diagonal(), self.level_slopes)

    def of_each(self, covariance: Covariance, gradients: Any, halves: Floats | None = None) -> Floats:
        """For each row of `gradients`. With their `halves` h, in columns, only their levels are read."""
        halves, squares = covariance.root @ gradients.T if halves is None else halves, (gradients * gradients).T
        own = self.level_slopes
        moved = None if own is None else np.hstack([own[:, :-1] @ gradients.T, own[:, -1:] @ squares])
        return self._df(halves, covariance.diagonal @ squares, moved)

    def of_rows(self, covariance: Covariance, design: Design) -> Floats:
        """For Xβ in each row of a design."""

        def of_part(part: Design) -> Floats:
            halves = part.times(covariance.root)
            if (own := self.level_slopes) is None:
                return self._df(halves, 0.0, None)
            squares = part.squared()
            moved = np.array([np.vstack([part.times(each[:-1]), squares.times(each[-1:])]) for each in own])
            return self._df(halves, squares.times(covariance.diagonal), moved)

        slices = design.slices(len(covariance.root) * (len(self.slopes) + 1))
        return np.concatenate([of_part(design.take(rows)) for rows in slices])

    def of_principal_axes(self, covariance: Covariance, gradients: Floats) -> Floats:
        """For the uncorrelated combinations along the eigenvectors of some estimates' covariance."""
        apart = np.flatnonzero(gradients.any(axis=0) & (covariance.diagonal > 0))
        spreads = np.sqrt(covariance.diagonal[apart, None])
        root = np.vstack([covariance.root @ gradients.T, spreads * gradients.T[apart]])
        halves, of_levels = np.vsplit(np.linalg.svd(root, full_matrices=False)[0], [len(covariance.root)])
        axes = np.zeros((halves.shape[1], gradients.shape[1]))
        axes[:, apart] = (of_levels / spreads).T
        return self.of_each(covariance, axes, halves)

    def _df(self, halves: Floats, of_levels: Floats | float, moved: Floats | None) -> Floats:
        changes = np.einsum("ij,aij->aj", halves, self.slopes @ halves)
        if moved is not None:
            changes += 2 * np.einsum("ij,aij->aj", halves, moved[:, :-1]) + moved[:, -1]
        variances = np.square(halves).sum(axis=0) + of_levels
        with np.errstate(all="ignore"):
            return np.where(variances == 0, np.inf, 2 / np.square(changes / variances).sum(axis=0))
