"""A covariance matrix kept in factored form: V = diag(d) + R' diag(c) R + S' diag(e) S.

The root R is (k, p), its scales c are (k,), and d is (p,). A combination g'β has the variance Σ dⱼ gⱼ² + Σ cᵢ (Rg)ᵢ²,
so standard errors, predictions and Wald's tests need no (p, p) array. S is a second root, which is sparse. Like d, it
has entries only in the columns of the largest factor.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.machine import require_memory
from glmlite.engine.split import one_in_each_row, scaled_rows
from glmlite.errors import warn

ROUNDING = 1e-9
"""An unknown part below this share of a variance is rounding."""
# A sparse row with more entries, such as a cluster that crosses the factor, would link its levels in one large block.
_WIDE = 32

NO_VARIANCE = (
    "The robust covariance rests on residuals, and has none to show the variance of what is fitted exactly: the only "
    "row of a level, rows that are all alike, or a whole cluster that has coefficients of its own."
)


@dataclass(frozen=True, eq=False)
class Covariance:
    """diag(`diagonal`) + `root`' diag(`scales`) `root` + `sparse`' diag(`sparse_scales`) `sparse`.

    The diagonal and the sparse root belong to the largest factor, so a model with thousands of levels has a dense root
    of only a few rows. Variances taken from a root lose half as many digits as those taken from the full matrix.

    A scale of NaN is an unknown variance. It spreads only to the combinations in which its row has a part.
    Such rows also hold the noise of a sandwich, so that a variance which is only noise is NaN.
    """

    root: Floats
    scales: Floats
    diagonal: Floats
    sparse: Any = None
    """Only a sandwich has one, or a model in which a level has several coefficients."""
    sparse_scales: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        # The order in memory decides the order of sums, which must be the same in a loaded model.
        object.__setattr__(self, "root", np.ascontiguousarray(self.root))

    @classmethod
    def of_sparse(cls, rows: Any, scales: Floats) -> Self:
        """That of a sparse root. Its known rows that have one entry go to the diagonal."""
        rows, width = rows.tocsr(), rows.shape[1]
        counts = np.diff(rows.indptr)
        is_single = (counts == 1) & ~np.isnan(scales)
        firsts, others = rows.indptr[:-1][is_single], np.flatnonzero((counts > 0) & ~is_single)
        diagonal = np.bincount(rows.indices[firsts], scales[is_single] * np.square(rows.data[firsts]), width)
        sparse = rows[others] if len(others) else None
        return cls(np.empty((0, width)), np.empty(0), diagonal.astype(float), sparse, scales[others])

    def __add__(self, other: "Covariance") -> "Covariance":
        roots = [own.sparse for own in (self, other) if own.sparse is not None]
        return Covariance(
            np.vstack([self.root, other.root]),
            np.r_[self.scales, other.scales],
            self.diagonal + other.diagonal,
            scipy.sparse.vstack(roots, format="csr") if roots else None,
            np.r_[self.sparse_scales, other.sparse_scales],
        )

    def scaled(self, factor: float) -> "Covariance":
        own = (self.scales * factor, self.diagonal * factor, self.sparse, self.sparse_scales * factor)
        return Covariance(self.root, *own)

    def unsigned(self) -> "Covariance":
        """What is known, with every part added."""
        scales, sparse_scales = (np.nan_to_num(np.abs(own)) for own in (self.scales, self.sparse_scales))
        return Covariance(self.root, scales, np.abs(self.diagonal), self.sparse, sparse_scales)

    def with_unknown(self, part: "Covariance") -> "Covariance":
        """Add a part of which only the directions and the rough size are known."""
        root = part.root * np.sqrt(np.abs(part.scales))[:, None]
        unknown = Covariance(root, np.full(len(root), np.nan), np.zeros(len(self.diagonal)))
        if len(part.levels):
            rows, scales = part.of_levels()
            unknown += Covariance.of_sparse(scaled_rows(rows, np.sqrt(np.abs(scales))), np.full(len(scales), np.nan))
        return self + unknown

    def with_noise(self, noise: "Covariance") -> "Covariance":
        """Make unknown the variance of every combination to which `noise` gives a greater one."""
        return self.with_unknown(noise.scaled(ROUNDING))

    @property
    def levels(self) -> Ints:
        """The columns in which the diagonal or the sparse root has an entry."""
        is_used = self.diagonal != 0
        if self.sparse is not None:
            is_used[self.sparse.indices] = True
        return np.flatnonzero(is_used)

    def of_levels(self) -> tuple[Any, Floats]:
        """The diagonal and the sparse root as one sparse root, and its scales."""
        columns = np.flatnonzero(self.diagonal)
        rows = one_in_each_row(np.ones(len(columns)), columns, len(self.diagonal))
        if self.sparse is not None:
            rows = scipy.sparse.vstack([rows, self.sparse], format="csr")
        return rows, np.r_[self.diagonal[columns], self.sparse_scales]

    def with_wide_rows_dense(self) -> "Covariance":
        """With the sparse rows that would link many levels in the dense root, if they are fewer than the columns."""
        if (sparse := self.sparse) is None:
            return self
        is_wide, scales = np.diff(sparse.indptr) > _WIDE, self.sparse_scales
        if not 0 < np.count_nonzero(is_wide) < sparse.shape[1]:
            return self
        wide, narrow = np.flatnonzero(is_wide), np.flatnonzero(~is_wide)
        root = np.vstack([self.root, sparse[wide].toarray()])
        own = (sparse[narrow] if len(narrow) else None, scales[narrow])
        return Covariance(root, np.r_[self.scales, scales[wide]], self.diagonal, *own)

    def root_and_diagonal(self) -> tuple[Floats, Floats]:
        """For a reader that knows no sparse root, as it meets only a model's own covariance of one linear predictor."""
        assert self.sparse is None
        return self.root, self.diagonal

    def variances(self) -> Floats:
        return _known_or_nan(self._dense_parts(self.root) + self._of_each_level())

    def matrix(self) -> Floats:
        """The full matrix."""
        root, diagonal = self.root, self.diagonal
        require_memory(
            3 * len(diagonal) ** 2,
            f"The covariance matrix of {len(diagonal):,} coefficients",
            "Use the standard errors in .bse, or fit fewer levels.",
        )
        products = (root.T * np.where(np.isnan(self.scales), 0.0, self.scales)) @ root + np.diag(diagonal)
        if self.sparse is not None:
            known = np.flatnonzero(~np.isnan(self.sparse_scales))
            products += (scaled_rows(self.sparse[known], self.sparse_scales[known]).T @ self.sparse[known]).toarray()
        is_unknown = np.isnan(self.variances())
        products[is_unknown] = products[:, is_unknown] = np.nan
        return products

    def times(self, vectors: Floats) -> Floats:
        """The product with a vector, or with each row of a matrix."""
        product = vectors * self.diagonal + (vectors @ self.root.T * self.scales) @ self.root
        if self.sparse is not None:
            product += (self.sparse.T @ (scaled_rows(self.sparse, self.sparse_scales) @ vectors.T)).T
        return np.asarray(product)

    def of_columns(self, columns: Ints) -> "Covariance":
        """The covariance of some of the coefficients."""
        own = Covariance(self.root[:, columns], self.scales, self.diagonal[columns])
        return own if self.sparse is None else own + Covariance.of_sparse(self.sparse[:, columns], self.sparse_scales)

    def of_combinations(self, gradients: Any) -> "Covariance":
        """The covariance of the linear combinations in the rows of `gradients`. Dense ones give only a dense root."""
        own = Covariance((gradients @ self.root.T).T, self.scales, np.zeros(gradients.shape[0]))
        if not len(self.levels):
            return own
        rows, scales = self.of_levels()
        half = rows @ gradients.T
        if not isinstance(half, np.ndarray):
            return own + Covariance.of_sparse(half, scales)
        return own + Covariance(half[half.any(axis=1)], scales[half.any(axis=1)], own.diagonal)

    def of_each(self, gradients: Any) -> Floats:
        """The variance of the linear combination in each row of `gradients`, with a warning if one has none."""
        half = self.root @ gradients.T
        variances = self.of_halves(half, gradients)
        self.note_unknown(variances[np.isfinite(half).all(axis=0)])
        return variances

    def of_halves(self, half: Floats, gradients: Any) -> Floats:
        """As `of_each`, from the dense root's product with each. `gradients` need only have the `levels`."""
        parts = self._dense_parts(half)
        if self.diagonal.any():
            parts[0] += (gradients * gradients) @ self.diagonal
        if self.sparse is not None:
            half = self.sparse @ gradients.T
            parts += ((half * half).T @ _known_and_unknown(self.sparse_scales).T).T
        return _known_or_nan(parts)

    def of_rows(self, design: Design) -> Floats:
        """The variance of Xβ in each row of a design, which has at most one entry among the `levels`."""
        halves = (design.take(rows).times(self.root) for rows in design.slices(len(self.root)))
        parts = np.hstack(list(map(self._dense_parts, halves)))
        if self.sparse is None and (self.diagonal >= 0).all():
            parts[0] += np.square(design.times(np.sqrt(self.diagonal))) if self.diagonal.any() else 0.0
        else:
            own = self._of_each_level()
            parts += design.times(own) * design.times(own.any(axis=0).astype(float))
        return _known_or_nan(parts)

    def note_unknown(self, variances: Floats) -> None:
        """Say why some finite estimates have no standard error, if a sandwich is the cause."""
        scales = np.r_[self.scales, self.sparse_scales]
        if np.isnan(variances).any() and np.isnan(scales).any() and (scales > 0).any():
            warn(f"Some standard errors are NaN. {NO_VARIANCE}")
        elif (variances < 0).any():
            warn("Some standard errors are NaN: clustering in several ways gives them a negative variance.")

    def _dense_parts(self, half: Floats) -> Floats:
        """The known and the unknown part of each variance, from the dense root's product with each combination."""
        squares, is_unknown = np.square(half), np.isnan(self.scales)
        if not is_unknown.any():
            return np.array([self.scales @ squares, np.zeros(half.shape[1])])
        return np.array([self.scales[~is_unknown] @ squares[~is_unknown], squares[is_unknown].sum(axis=0)])

    def _of_each_level(self) -> Floats:
        """The same for each coefficient, from the diagonal and the sparse root."""
        parts = np.array([self.diagonal, np.zeros(len(self.diagonal))])
        if self.sparse is not None:
            parts += ((self.sparse * self.sparse).T @ _known_and_unknown(self.sparse_scales).T).T
        return parts


def _known_and_unknown(scales: Floats) -> Floats:
    return np.array([np.nan_to_num(scales), np.isnan(scales)])


def _known_or_nan(parts: Floats) -> Floats:
    known, unknown = parts
    return np.where(unknown > ROUNDING * np.abs(known), np.nan, known)
