"""A covariance matrix kept in factored form."""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.machine import require_memory
from glmlite.design.matrix import Design
from glmlite.solve.symmetric import scaled_spectrum


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(`diagonal`) + `root`' diag(`scales`) `root`.

    The diagonal part belongs to the largest factor, so a model with thousands of levels has a root of only
    a few rows. Variances taken from a root lose half as many digits as those taken from the full matrix.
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

    def scaled(self, factor: float) -> "Covariance":
        return replace(self, scales=self.scales * factor, diagonal=self.diagonal * factor)

    def variances(self) -> Floats:
        return self.diagonal + self.scales @ np.square(self.root)

    def matrix(self, columns: Ints | None = None) -> Floats:
        """The full matrix, or its part for some columns."""
        root = self.root if columns is None else self.root[:, columns]
        diagonal = self.diagonal if columns is None else self.diagonal[columns]
        require_memory(
            3 * len(diagonal) ** 2,
            f"The covariance matrix of {len(diagonal):,} coefficients",
            "Use the standard errors in .bse, or fit fewer levels.",
        )
        return (root.T * self.scales) @ root + np.diag(diagonal)

    def times(self, vectors: Floats) -> Floats:
        """The product with a vector, or with each row of a matrix."""
        return vectors * self.diagonal + (vectors @ self.root.T * self.scales) @ self.root

    def between(self, gradients: Floats) -> Floats:
        """The covariance matrix of the linear combinations in the rows of `gradients`."""
        half = gradients @ self.root.T
        return (half * self.scales) @ half.T + (gradients * self.diagonal) @ gradients.T

    def of_each(self, gradients: Floats) -> Floats:
        """The diagonal of `between`."""
        return np.square(gradients @ self.root.T) @ self.scales + np.square(gradients) @ self.diagonal

    def of_rows(self, design: Design) -> Floats:
        """The variance of Xβ in each row of a design."""
        parts = [self.scales @ np.square(design.take(rows).times(self.root)) for rows in design.slices(len(self.root))]
        variances = np.concatenate(parts)
        if self.diagonal.any():
            # A row has at most one entry among the diagonal columns.
            variances += np.square(design.times(np.sqrt(self.diagonal)))
        return variances
