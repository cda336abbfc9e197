"""A covariance matrix kept in factored form: V = diag(d) + R' diag(c) R.

The root R is (k, p), its scales c are (k,), and d is (p,). A combination g'β has the variance Σ dⱼ gⱼ² + Σ cᵢ (Rg)ᵢ²,
so standard errors, predictions and Wald's tests need no (p, p) array.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.machine import require_memory
from glmlite.errors import warn

# An unknown part below this share of a variance is rounding.
_ROUNDING = 1e-9
# An eigenvalue below this share of the largest is what rounding leaves of zero.
_ZERO_EIGENVALUE = 1e-12
# With a unit diagonal, rounding leaves no smaller eigenvalue any digit, so that is the least that is inverted.
_LEAST_EIGENVALUE = 1e-15

NO_VARIANCE = (
    "The robust covariance rests on residuals, and has none to show the variance of what is fitted exactly: the only "
    "row of a level, rows that are all alike, or a whole cluster that has coefficients of its own."
)


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(`diagonal`) + `root`' diag(`scales`) `root`.

    The diagonal part belongs to the largest factor, so a model with thousands of levels has a root of only
    a few rows. Variances taken from a root lose half as many digits as those taken from the full matrix.

    A scale of NaN is an unknown variance. It spreads only to the combinations in which its row has a part.
    Such rows also hold the noise of a sandwich, so that a variance which is only noise is NaN.
    """

    root: Floats
    scales: Floats
    diagonal: Floats

    def __post_init__(self) -> None:
        # The order in memory decides the order of sums, which must be the same in a loaded model.
        object.__setattr__(self, "root", np.ascontiguousarray(self.root))

    def with_unknown(self, part: "Covariance") -> "Covariance":
        """Add a part of which only the directions and the rough size are known."""
        kept = part.scales > _ZERO_EIGENVALUE * part.scales.max()
        root = part.root[kept] * np.sqrt(part.scales[kept])[:, None]
        return replace(self, root=np.vstack([self.root, root]), scales=np.r_[self.scales, np.full(len(root), np.nan)])

    def with_noise(self, noise: "Covariance") -> "Covariance":
        """Make unknown the variance of every combination to which `noise` gives a greater one."""
        root = noise.root * np.sqrt(_ROUNDING * np.abs(noise.scales))[:, None]
        return replace(self, root=np.vstack([self.root, root]), scales=np.r_[self.scales, np.full(len(root), np.nan)])

    def scaled(self, factor: float) -> "Covariance":
        return replace(self, scales=self.scales * factor, diagonal=self.diagonal * factor)

    def variances(self) -> Floats:
        return self.diagonal + self.of_halves(self.root)

    def matrix(self) -> Floats:
        """The full matrix."""
        root, diagonal = self.root, self.diagonal
        require_memory(
            3 * len(diagonal) ** 2,
            f"The covariance matrix of {len(diagonal):,} coefficients",
            "Use the standard errors in .bse, or fit fewer levels.",
        )
        products = (root.T * np.where(np.isnan(self.scales), 0.0, self.scales)) @ root + np.diag(diagonal)
        is_unknown = np.isnan(self.of_halves(root))
        products[is_unknown] = products[:, is_unknown] = np.nan
        return products

    def times(self, vectors: Floats) -> Floats:
        """The product with a vector, or with each row of a matrix."""
        return vectors * self.diagonal + (vectors @ self.root.T * self.scales) @ self.root

    def of_columns(self, columns: Ints) -> "Covariance":
        """The covariance of some of the coefficients."""
        return Covariance(self.root[:, columns], self.scales, self.diagonal[columns])

    def of_combinations(self, gradients: Floats) -> "Covariance":
        """The covariance of the linear combinations in the rows of `gradients`."""
        apart = np.flatnonzero(gradients.any(axis=0) & (self.diagonal != 0))
        root = np.vstack([self.root @ gradients.T, gradients[:, apart].T])
        return Covariance(root, np.r_[self.scales, self.diagonal[apart]], np.zeros(len(gradients)))

    def of_each(self, gradients: Floats) -> Floats:
        """The variance of the linear combination in each row of `gradients`, with a warning if one has none."""
        half = self.root @ gradients.T
        variances = self.of_halves(half) + np.square(gradients) @ self.diagonal
        self.note_unknown(variances[np.isfinite(half).all(axis=0)])
        return variances

    def note_unknown(self, errors: Floats) -> None:
        """Say why some finite estimates have no standard error or variance, if a sandwich is the cause."""
        if (errors >= 0).all():
            return
        if (self.scales > 0).any() and np.isnan(self.scales).any():
            warn(f"Some standard errors are NaN. {NO_VARIANCE}")
        elif (self.scales < 0).any():
            warn("Some standard errors are NaN: clustering in several ways gives them a negative variance.")

    def distance(self, values: Floats) -> float:
        """Wald's statistic v'V⁻¹v; NaN unless every combination has a known, positive variance.

        No matrix of the columns of the diagonal part is formed. With H the root times the roots of the scales, the
        statistic is the least |u|² + Σ (vⱼ − hⱼ'u)² / dⱼ over the u for which vⱼ = hⱼ'u wherever dⱼ is zero.
        """
        is_unknown, is_apart = np.isnan(self.scales), self.diagonal > 0
        if not len(values):
            return 0.0
        if not np.isfinite(values).all() or not (self.variances() > 0).all():
            return np.nan
        require_memory(4 * self.root.size, f"A joint test of {len(values):,} coefficients", "Test fewer at once.")
        sizes = np.where(is_unknown, 1 / _ROUNDING, np.abs(self.scales))
        half = self.root * np.sqrt(sizes)[:, None]
        statistic = 0.0
        if is_apart.any():
            # Only a model's own covariance has a diagonal part, and its scales are all positive.
            errors = np.sqrt(self.diagonal[is_apart])
            apart, own = half[:, is_apart] / errors, values[is_apart] / errors
            units, triangle = np.linalg.qr(np.vstack([apart.T, np.eye(len(half))]))
            explained = own @ units[: len(own)]
            statistic = float(np.square(np.r_[own, np.zeros(len(half))] - units @ explained).sum())
            half = np.linalg.solve(triangle.T, half[:, ~is_apart])
            values = values[~is_apart] - explained @ half
        return statistic + _signed_distance(half, np.sign(self.scales), values)

    def of_rows(self, design: Design) -> Floats:
        """The variance of Xβ in each row of a design."""
        parts = [self.of_halves(design.take(rows).times(self.root)) for rows in design.slices(len(self.root))]
        variances = np.concatenate(parts)
        if self.diagonal.any():
            # A row has at most one entry among the diagonal columns.
            variances += np.square(design.times(np.sqrt(self.diagonal)))
        return variances

    def of_halves(self, half: Floats) -> Floats:
        """The root's part of each variance, from its product with each combination, in columns."""
        squares, is_unknown = np.square(half), np.isnan(self.scales)
        if not is_unknown.any():
            return self.scales @ squares
        known = self.scales[~is_unknown] @ squares[~is_unknown]
        return np.where(squares[is_unknown].sum(axis=0) > _ROUNDING * np.abs(known), np.nan, known)


def _signed_distance(half: Floats, signs: Floats, values: Floats) -> float:
    """v'(H' diag(signs) H)⁻¹v, where the rows whose sign is NaN are what the others must outweigh."""
    if not len(values):
        return 0.0
    if len(half) < len(values):
        return np.nan
    # In orthonormal axes, collinear columns cost half as many digits.
    units, triangle = np.linalg.qr(half)
    if not (np.abs(triangle.diagonal()) > len(half) * EPS * np.linalg.norm(half, axis=0)).all():
        return np.nan
    values = scipy.linalg.solve_triangular(triangle, values, trans="T")
    if (signs > 0).all():
        return float(values @ values)
    if np.linalg.eigvalsh(units.T * np.nan_to_num(signs, nan=-1.0) @ units)[0] <= 0:
        return np.nan
    return float(values @ np.linalg.solve(units.T * np.nan_to_num(signs) @ units, values))


def diagonal_norms(matrix: Floats) -> Floats:
    """The roots of the diagonal's sizes, with 1 for 0."""
    norms = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(norms == 0, 1.0, norms)


def scaled_spectrum(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The `diagonal_norms`, and the eigenvalues and eigenvectors, in rows, of the matrix divided by these."""
    norms = diagonal_norms(matrix)
    values, vectors = np.linalg.eigh(matrix / np.outer(norms, norms))
    return norms, values, vectors.T


def inverse_root(matrix: Floats) -> Floats:
    """R such that R'R inverts the matrix, once its eigenvalues are made positive."""
    norms, values, vectors = scaled_spectrum(matrix)
    return np.asarray(vectors / norms / np.sqrt(np.maximum(np.abs(values), _LEAST_EIGENVALUE))[:, None])
