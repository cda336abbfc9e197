"""A covariance matrix kept in factored form."""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.machine import require_memory
from glmlite.design.matrix import Design
from glmlite.solve.symmetric import scaled_spectrum

# An unknown part below this share of a variance is rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(`diagonal`) + `root`' diag(`scales`) `root`.

    The diagonal part belongs to the largest factor, so a model with thousands of levels has a root of only
    a few rows. Variances taken from a root lose half as many digits as those taken from the full matrix.

    A scale of NaN is an unknown variance. It spreads only to the combinations in which its row has a part.
    """

    root: Floats
    scales: Floats
    diagonal: Floats

    def __post_init__(self) -> None:
        # The order in memory decides the order of sums, which must be the same in a loaded model.
        object.__setattr__(self, "root", np.ascontiguousarray(self.root))

    @classmethod
    def sandwich(cls, bread: "Covariance", meat: Floats) -> "Covariance":
        """Bread · meat · bread. The meat of many-way clusters need not be positive definite."""
        norms, values, vectors = scaled_spectrum(meat)
        return cls(bread.times(vectors * norms), values, np.zeros(len(meat)))

    def with_unknown(self, part: "Covariance") -> "Covariance":
        """Add a part of which only the directions and the rough size are known."""
        kept = part.scales > 1e-12 * part.scales.max()
        root = part.root[kept] * np.sqrt(part.scales[kept])[:, None]
        return replace(self, root=np.vstack([self.root, root]), scales=np.r_[self.scales, np.full(len(root), np.nan)])

    def scaled(self, factor: float) -> "Covariance":
        return replace(self, scales=self.scales * factor, diagonal=self.diagonal * factor)

    def variances(self) -> Floats:
        return self.diagonal + self._squares(self.root)

    def matrix(self, columns: Ints | None = None) -> Floats:
        """The full matrix, or its part for some columns."""
        root = self.root if columns is None else self.root[:, columns]
        diagonal = self.diagonal if columns is None else self.diagonal[columns]
        require_memory(
            3 * len(diagonal) ** 2,
            f"The covariance matrix of {len(diagonal):,} coefficients",
            "Use the standard errors in .bse, or fit fewer levels.",
        )
        return self._products(root) + np.diag(diagonal)

    def times(self, vectors: Floats) -> Floats:
        """The product with a vector, or with each row of a matrix."""
        return vectors * self.diagonal + (vectors @ self.root.T * self.scales) @ self.root

    def between(self, gradients: Floats) -> Floats:
        """The covariance matrix of the linear combinations in the rows of `gradients`."""
        return self._products(self.root @ gradients.T) + (gradients * self.diagonal) @ gradients.T

    def of_each(self, gradients: Floats) -> Floats:
        """The diagonal of `between`."""
        return self._squares(self.root @ gradients.T) + np.square(gradients) @ self.diagonal

    def of_rows(self, design: Design) -> Floats:
        """The variance of Xβ in each row of a design."""
        parts = [self._squares(design.take(rows).times(self.root)) for rows in design.slices(len(self.root))]
        variances = np.concatenate(parts)
        if self.diagonal.any():
            # A row has at most one entry among the diagonal columns.
            variances += np.square(design.times(np.sqrt(self.diagonal)))
        return variances

    def _squares(self, half: Floats) -> Floats:
        """The root's part of each variance, from its product with each combination, in columns."""
        squares, is_unknown = np.square(half), np.isnan(self.scales)
        if not is_unknown.any():
            return self.scales @ squares
        known = self.scales[~is_unknown] @ squares[~is_unknown]
        return np.where(squares[is_unknown].sum(axis=0) > _ROUNDING * known, np.nan, known)

    def _products(self, half: Floats) -> Floats:
        """As `_squares`, with the covariances."""
        products = (half.T * np.where(np.isnan(self.scales), 0.0, self.scales)) @ half
        is_unknown = np.isnan(self._squares(half))
        products[is_unknown] = products[:, is_unknown] = np.nan
        return products
