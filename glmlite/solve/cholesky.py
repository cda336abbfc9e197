"""Solving with X'WX: by Cholesky when that is accurate, otherwise by QR of the rows themselves.

A `Gram` has a diagonal block D, (m,), beside the square A, (r, r), of the other columns and their cross-products B,
(r, m). With the coupling C = B D⁻¹, the Schur complement is S = A − C B' = L L', and X'WX (u, v) = (a, b) has

    u = L⁻ᵀ L⁻¹ (a − C b),    v = D⁻¹ b − C' u.

Column j has the variance inflation Aⱼⱼ (S⁻¹)ⱼⱼ. Where one is too large, L' is found instead as the R of a QR
factorisation of W^½ (X_A − X_D C'), which does not square the condition number.

Where D has a small block for each level, these are inverted one by one, as D⁻¹ = T'T.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy

from glmlite.arrays import EPS, TINY, Floats
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram, GramSums, sparse_diagonal
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Rows, Triangle, merge_all
from glmlite.engine.split import SplitRows, placed
from glmlite.solve.covariance import Covariance
from glmlite.solve.spectra import diagonal_norms, inverse_root, sparse_inverse_root

MOST_VARIANCE_INFLATION = 1e7
"""Cholesky's relative error is about this times machine epsilon, which leaves standard errors nine digits."""
STEP_INFLATION = 1e12
"""Up to this variance inflation, Cholesky's inverse keeps the four digits or so that a step needs."""
# A leverage's error is taken as this many times the inverse's, as a margin, but within a range: it is never exact, and
# a row that is further from 1 has a residual of its own.
_LEVERAGE_MARGIN, _LEVERAGE_ROUNDING = 200, (1e-10, 1e-4)


class HasDesign(Protocol):
    """A block with rows of a design."""

    @property
    def design(self) -> Design | SplitRows: ...


Item = TypeVar("Item", bound=HasDesign)


@dataclass(slots=True, eq=False)
class InverseGram:
    """The inverse of a `Gram`, with its diagonal block eliminated.

    `coupling` is C, (r, m), and `root` is L⁻¹, (r, r). `block_root` is T, unless D's own diagonal serves.
    """

    gram: Gram
    coupling: Floats
    root: Floats
    block_root: Any = None

    def solve(self, score: Floats) -> Floats:
        """The step for a score. Both are vectors over the whole design."""
        gram = self.gram
        return gram.view.expand(self.solve_in_view(gram.view.restrict(score)))

    def solve_in_view(self, scores: Floats) -> Floats:
        """The solution for a vector over the view's columns, or for each row of a matrix."""
        gram = self.gram
        if not len(gram.apart):
            return np.asarray(scores.dot(self.root.T).dot(self.root))
        apart = scores[..., gram.apart]
        rest = (scores[..., gram.rest] - apart @ self.coupling.T) @ self.root.T @ self.root
        steps = np.empty_like(scores)
        steps[..., gram.rest] = rest
        steps[..., gram.apart] = _over_block(apart, gram, self.block_root) - rest @ self.coupling
        return steps

    def log_determinant(self) -> float:
        """Of the matrix that this inverts, whose D must be diagonal."""
        assert self.block_root is None
        return float(np.log(self.gram.diagonal).sum() - 2 * np.log(np.abs(self.root.diagonal())).sum())

    @property
    def inflation(self) -> float:
        """The greatest variance inflation of a column that is not apart."""
        return float((np.square(self.root).sum(axis=0) * self.gram.square.diagonal()).max(initial=1.0))

    def leverage_rounding(self) -> float:
        """How far rounding may leave a leverage of 1 from 1."""
        inflation = self.inflation
        # Past Cholesky's limit the inverse comes from QR, which loses half as many digits.
        loss = max(min(inflation, MOST_VARIANCE_INFLATION), np.sqrt(inflation))
        return float(np.clip(_LEVERAGE_MARGIN * EPS * loss, *_LEVERAGE_ROUNDING))

    def covariance(self) -> Covariance:
        """The inverse itself, over the whole design."""
        gram = self.gram
        root, diagonal = self.dense_axes(), np.zeros(gram.view.width)
        if self.block_root is not None:
            return Covariance(root, np.ones(len(root)), diagonal, self.level_axes(), np.ones(len(gram.apart)))
        diagonal[gram.view.columns[gram.apart]] = 1 / gram.diagonal
        return Covariance(root, np.ones(len(root)), diagonal)

    def dense_axes(self) -> Floats:
        """Vectors over the whole design along which, with the `level_axes`, the information is the identity."""
        return self.gram.view.expand(residual_vectors(self.gram, self.coupling, self.root))

    def level_axes(self) -> Any:
        """T over the whole design, as a sparse matrix; None if no column is apart."""
        gram = self.gram
        if not len(gram.apart):
            return None
        root = sparse_diagonal(gram.diagonal**-0.5) if self.block_root is None else self.block_root
        return placed(root, gram.view.columns[gram.apart], gram.view.width)


def weighted_gram(layout: Layout, rows: Rows[Item], weigh: Callable[[Item], Floats]) -> tuple[Gram, float]:
    """X'WX for the weights that `weigh` gives each block, and the sum of these."""

    def sums_of(block: Item) -> tuple[GramSums | Gram, float]:
        weights = weigh(block)
        return block.design.gram(weights), weights.sum()

    sums, total = rows.reduce(sums_of)
    return Gram.assemble(layout, sums), total


def eliminate(gram: Gram, block_root: Any = None) -> tuple[Floats, Floats]:
    """The other columns' regression on the diagonal block, and the Schur complement."""
    if not len(gram.apart):
        return gram.cross, gram.square
    if block_root is None and gram.off_diagonal is not None:
        block_root = sparse_inverse_root(gram.block())[0]
    coupling = _over_block(gram.cross, gram, block_root)
    return coupling, gram.square - coupling @ gram.cross.T


def _over_block(vectors: Floats, gram: Gram, block_root: Any) -> Floats:
    """The product with D⁻¹, along the last axis."""
    return np.asarray(vectors / gram.diagonal if block_root is None else (block_root.T @ (block_root @ vectors.T)).T)


def residual_vectors(gram: Gram, coupling: Floats, combinations: Floats) -> Floats:
    """Combinations of the other columns, less their regression on the diagonal block, over the view."""
    if not len(gram.apart):
        return combinations
    vectors = np.empty((len(combinations), len(gram.view)))
    vectors[:, gram.rest] = combinations
    vectors[:, gram.apart] = -combinations @ coupling
    return vectors


def invert(gram: Gram, most_inflation: float = MOST_VARIANCE_INFLATION) -> InverseGram | None:
    """Invert by Cholesky; None unless the matrix is positive definite and well conditioned."""
    if len(gram.apart) and not gram.diagonal.min() > 0:
        return None
    block_root = None
    if gram.off_diagonal is not None:
        block_root, values = sparse_inverse_root(gram.block())
        if not values.min() > 1 / most_inflation:
            return None
    coupling, schur = eliminate(gram, block_root)
    if not len(schur):
        return InverseGram(gram, coupling, schur, block_root)
    lapack = scipy.linalg.lapack
    factor, failed = lapack.dpotrf(schur, lower=True)
    if failed:
        return None
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    inflation = np.add.reduce(root * root) * gram.square.diagonal()
    return InverseGram(gram, coupling, root, block_root) if np.maximum.reduce(inflation) < most_inflation else None


def invert_as_positive(gram: Gram) -> InverseGram:
    """Invert any symmetric matrix, with the eigenvalues of D and then of the Schur complement made positive."""
    if not len(gram.apart):
        return InverseGram(gram, gram.cross, inverse_root(gram.square))
    block_root = sparse_inverse_root(gram.block())[0]
    coupling, schur = eliminate(gram, block_root)
    return InverseGram(gram, coupling, inverse_root(schur, diagonal_norms(gram.square)), block_root)


def invert_by_qr(
    gram: Gram, rows: Rows[Item], weigh: Callable[[Item], Floats], further: Callable[[Floats], Floats] | None = None
) -> InverseGram:
    """Invert from the rows, which keeps twice the digits. `weigh` gives the weights that made `gram`.

    Where it holds `further` weighted rows, such as priors, that gives their products with a stack of coefficients.
    """
    assert gram.off_diagonal is None
    # A direction whose weights have all underflowed gets a long, finite step.
    floor = TINY + EPS**2 * gram.norms().max() ** 2 * (gram.diagonal <= 0)
    gram = Gram(gram.view, gram.rest, gram.square, gram.apart, np.maximum(gram.diagonal, floor), gram.cross)
    coupling = gram.cross / gram.diagonal
    if not len(gram.rest):
        return InverseGram(gram, coupling, gram.square)
    r = schur_triangle(gram, coupling, rows, weigh)
    if further:
        vectors = gram.view.expand(residual_vectors(gram, coupling, np.eye(len(gram.rest))))
        stacked = np.vstack([r, further(vectors)])
        # Householder's method keeps the digits of small rows only if the large ones come first.
        r = Triangle.of(stacked[np.argsort(-np.abs(stacked).max(axis=1))]).r
    norms = np.sqrt(gram.square.diagonal())
    least = EPS * np.where(norms > 0, norms, max(norms.max(), 1.0))
    np.fill_diagonal(r, np.where(np.abs(r.diagonal()) > least, r.diagonal(), least))
    return InverseGram(gram, coupling, scipy.linalg.lapack.dtrtri(r.T, lower=True)[0])


def schur_triangle(gram: Gram, coupling: Floats, rows: Rows[Item], weigh: Callable[[Item], Floats]) -> Floats:
    """The upper Cholesky factor of the Schur complement, by QR of each block."""
    vectors = gram.view.expand(residual_vectors(gram, coupling, np.eye(len(gram.rest))))

    def triangle(block: Item) -> Triangle:
        design = block.design
        roots = np.sqrt(weigh(block))
        return merge_all(
            Triangle.of((design.take(part).times(vectors) * roots[part]).T) for part in design.slices(len(vectors))
        )

    return rows.reduce(triangle).r
