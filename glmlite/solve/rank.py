"""The rank of a design: which columns are independent, decided from left to right as in R.

Column j is aliased if its residual on the earlier independent columns has a norm below 1e-11 ‖xⱼ‖. The coefficients
of that regression give a vector v of the null space, Xv = 0, with vⱼ = 1. There are three ways, each tried only if the
one before leaves a doubt:

1. Cholesky's factorisation of X'WX is well conditioned, so no column is aliased.
2. The eigenvectors of X'WX suggest the null space, and one pass confirms that Xv = 0.
3. Gram-Schmidt, on the R of a QR factorisation of the rows, applies the rule itself.

Intercepts and cut-points count as the leftmost columns, so that it is terms that are aliased.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats, Ints
from glmlite.engine.gram import Gram, sparse_diagonal
from glmlite.engine.layout import Layout, View
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Rows
from glmlite.engine.split import one_in_each_row, placed
from glmlite.solve.cholesky import InverseGram, Item, eliminate, invert, residual_vectors, schur_triangle, weighted_gram
from glmlite.solve.solution import Directions
from glmlite.solve.spectra import blocks_of, sparse_inverse_root

# R's tolerance: a column is aliased if what the earlier ones leave of it is below this share of its norm.
_TOLERANCE = 1e-11
# Where large columns cancel, their own rounding can leave this share of their norms.
_CANCELLATION = 4 * EPS
# With singular values this many times the tolerance, no column can be near it.
_CLEAR_MARGIN = 100
# A residual above this share of its column cannot be the rounding of a cancellation, and needs no null vector to tell.
_CLEAR_RESIDUAL = 1e-3
# For each column, the eigenvalue that rounding can give to a singular X'WX with a unit diagonal.
_ZERO_EIGENVALUE = 1e-12
# An eigenvector has about half the digits, so an entry below this share of its largest is taken for zero.
_ZERO_ENTRY = 1e-7
# A null vector's term below this share of all its terms is rounding, and is dropped to keep the vector sparse.
_ZERO_TERM = 1e-12
# What a column's centre counts for in its size, beside its root mean square, as in the tolerances of `Directions`.
_CENTRE_SHARE = 1e-4


@dataclass(slots=True, eq=False)
class Basis:
    """The independent columns of a view, and how each `dependent` one is made from earlier ones."""

    view: View
    dependent: Ints
    null: Any = None
    """Sparse, with a row for each dependent column: a vector of the null space that is 1 at that column."""
    inverse: InverseGram | None = None
    """That of the Gram matrix from which the basis was found, if Cholesky could give it."""

    @classmethod
    def whole(cls, view: View, inverse: InverseGram | None = None) -> "Basis":
        """That of a view whose columns are all independent."""
        return cls(view, view.columns[:0], None, inverse)

    def along_null(self, coefficients: Floats) -> Floats:
        """The vector of the null space that agrees with `coefficients` on the dependent columns."""
        if self.null is None:
            return np.zeros_like(coefficients)
        return np.asarray(self.null.T @ coefficients[self.dependent])

    def null_space(self, rms: Floats, layout: Layout) -> Directions | None:
        """Two random vectors of the null space: a row orthogonal to both is, almost surely, orthogonal to it all."""
        if self.null is None:
            return None
        sizes = abs(self.null) @ (rms + _CENTRE_SHARE * np.abs(layout.centre))
        mixtures = np.random.default_rng(0).uniform(0.5, 1.5, (2, len(sizes))) / sizes
        return Directions.of((self.null.T @ mixtures.T).T, rms, layout)


def find_basis(gram: Gram, total: float, layout: Layout, rows: Rows[Item], present: Callable[[Item], Floats]) -> Basis:
    """Find the independent columns of `gram`'s view.

    `gram` may have any positive weights, which sum to `total`, on the rows for which `present` is 1.
    X'WX resolves collinearity only to 1e-8, so it suggests the dependent columns, and the rows decide.
    """
    view = gram.view
    norms = gram.norms()
    sizes = _uncentred_sizes(norms, total, layout, view)
    # A constant column is zero once centred, up to the rounding of its mean.
    is_nonzero = norms > _TOLERANCE * sizes
    if is_nonzero.all() and (inverse := invert(gram)):
        return Basis.whole(view, inverse)
    # An empty column is its own null direction.
    empty = view.columns[~is_nonzero]
    units = one_in_each_row(np.ones(len(empty)), empty, view.width)
    nonzero = gram.restrict(view.only(np.flatnonzero(is_nonzero)))
    if nonzero.off_diagonal is not None:
        tied, within = _dependent_within_levels(nonzero)
        empty, units = np.r_[empty, tied], scipy.sparse.vstack([units, within])
        is_nonzero &= np.isin(view.columns, tied, invert=True)
        nonzero = gram.restrict(view.only(np.flatnonzero(is_nonzero)))
    dependent, null, inverse = _dependent_among(nonzero, sizes[is_nonzero] / np.sqrt(total), layout, rows, present)
    kept = nonzero.view.only(np.delete(np.arange(len(nonzero.view)), dependent))
    if len(kept) == len(view):
        return Basis.whole(view)
    null[np.abs(null) * sizes[is_nonzero] < _ZERO_TERM * (np.abs(null) @ norms[is_nonzero])[:, None]] = 0.0
    stacked = scipy.sparse.vstack([units, scipy.sparse.csr_array(nonzero.view.expand(null))], format="csr")
    return Basis(kept, np.r_[empty, nonzero.view.columns[dependent]], stacked, inverse)


def _dependent_within_levels(gram: Gram) -> tuple[Ints, Any]:
    """The design's columns that the earlier ones of their own level explain, and their sparse null directions.

    X'WX decides alone here. A level's columns are one column of the design times the margins' 0 or ±1, so they are
    either dependent exactly or far from it.
    """
    block, is_dependent = gram.block(), np.zeros(len(gram.apart), dtype=bool)
    for members, blocks in blocks_of(block, np.sqrt(gram.diagonal)):
        for at, own in enumerate(members.T):
            pivots = blocks[:, at, at]
            is_dependent[own] = pivots < _ZERO_EIGENVALUE * members.shape[1]
            pivots = np.where(is_dependent[own], np.inf, pivots)
            blocks -= blocks[:, :, at, None] * blocks[:, None, at] / pivots[:, None, None]
    dependent, kept = np.flatnonzero(is_dependent), np.flatnonzero(~is_dependent)
    root, columns, width = sparse_inverse_root(block[kept][:, kept])[0], gram.view.columns[gram.apart], gram.view.width
    explained = placed(block[dependent][:, kept] @ root.T @ root, columns[kept], width)
    return columns[dependent], one_in_each_row(np.ones(len(dependent)), columns[dependent], width) - explained


def _uncentred_sizes(norms: Floats, total: float, layout: Layout, view: View) -> Floats:
    """About the uncentred columns' norms, to which R's tolerance applies. With intercepts held, `norms` are these."""
    return np.asarray(norms + np.sqrt(total) * np.abs(layout.centre[view.columns]) * (view.held_intercepts is None))


def _dependent_among(
    gram: Gram, sizes: Floats, layout: Layout, rows: Rows[Item], present: Callable[[Item], Floats]
) -> tuple[Ints, Floats, InverseGram | None]:
    """As `_suggest`, by the cheapest way that is sure. No column is empty, and `sizes` are root mean squares."""
    view = gram.view
    if inverse := invert(gram):
        return view.columns[:0], np.empty((0, len(view))), inverse
    order = np.argsort(np.isin(view.columns, layout.intercepts, invert=True), kind="stable")
    if suggested := _suggest(gram, order):
        dependent, null, _ = suggested
        if _are_null_on_rows(dependent, null, sizes, view, rows, present):
            return suggested
    return *_decide_by_qr(view, order, layout, rows, present), None


def _suggest(gram: Gram, order: Ints) -> tuple[Ints, Floats, InverseGram] | None:
    """Dependent columns, their null directions, and the inverse for the others, if that is well conditioned."""
    norms = gram.norms()
    coupling, schur = eliminate(gram)
    values, vectors = np.linalg.eigh(schur / np.outer(norms[gram.rest], norms[gram.rest]))
    singular = vectors.T[values < _ZERO_EIGENVALUE * len(values)] / norms[gram.rest]
    dependent = np.sort(order[_last_entries((residual_vectors(gram, coupling, singular) * norms)[:, order])])
    kept = np.delete(np.arange(len(norms)), dependent)
    inverse = invert(gram.restrict(gram.view.only(kept))) if len(dependent) else None
    if inverse is None:
        return None
    null = np.zeros((len(dependent), len(norms)))
    null[np.arange(len(dependent)), dependent] = 1.0
    places = np.argsort(order)
    null[:, kept] = -inverse.solve_in_view(gram.times(null)[:, kept]) * (places[kept] < places[dependent, None])
    return dependent, null, inverse


def _last_entries(vectors: Floats) -> Ints:
    """The positions at which vectors in the span of these can have their last nonzero entry."""
    found = []
    while len(vectors):
        vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True)
        last = np.flatnonzero((np.abs(vectors) > _ZERO_ENTRY).any(axis=0))[-1]
        pivot = int(np.abs(vectors[:, last]).argmax())
        others = np.delete(vectors, pivot, axis=0)
        vectors = others - np.outer(others[:, last] / vectors[pivot, last], vectors[pivot])
        found.append(last)
    return np.array(sorted(found), dtype=np.intp)


def _are_null_on_rows(
    dependent: Ints,
    null: Floats,
    sizes: Floats,
    view: View,
    rows: Rows[Item],
    present: Callable[[Item], Floats],
) -> bool:
    """Whether the null directions leave next to nothing in the rows. `sizes` are root mean squares."""
    directions = view.expand(null)

    def residual_squares(block: Item) -> tuple[Any, float]:
        design = block.design
        weights = present(block)
        parts = design.slices(len(directions))
        return sum(np.square(design.take(part).times(directions)) @ weights[part] for part in parts), weights.sum()

    squares, count = rows.reduce(residual_squares)
    allowed = np.maximum(_TOLERANCE * sizes[dependent], _CANCELLATION * (np.abs(null) @ sizes))
    return bool((np.sqrt(squares / count) <= allowed).all())


def _decide_by_qr(
    view: View, order: Ints, layout: Layout, rows: Rows[Item], present: Callable[[Item], Floats]
) -> tuple[Ints, Floats]:
    """Dependent columns and their null directions, from a QR factor of the unweighted rows."""
    gram, count = weighted_gram(layout, rows, present)
    gram = gram.restrict(view)
    coupling = eliminate(gram)[0]
    r = schur_triangle(gram, coupling, rows, present)
    sizes = _uncentred_sizes(gram.norms(), count, layout, view)
    if np.linalg.svd(r / sizes[gram.rest], compute_uv=False).min(initial=np.inf) > _CLEAR_MARGIN * _TOLERANCE:
        return view.columns[:0], np.empty((0, len(view)))
    width = len(view)
    require_memory(4 * width**2, f"Finding the aliased among {width:,} columns", "Remove the redundant terms.")
    # Columns with the same inner products as the design's.
    columns = np.zeros((width, width))
    count, root = len(gram.apart), sparse_diagonal(gram.diagonal**-0.5)
    root = root if gram.off_diagonal is None else sparse_inverse_root(gram.block())[0]
    columns[gram.apart, :count] = (gram.block() @ root.T).toarray()
    columns[gram.rest] = np.hstack([(root @ gram.cross.T).T, r.T])
    dependent, null = _left_to_right(columns[order], sizes[order])
    return order[dependent], null[:, np.argsort(order)]


def _left_to_right(columns: Floats, sizes: Floats) -> tuple[Ints, Floats]:
    """Gram-Schmidt, twice for each column, passing over those that the earlier ones explain."""
    width = len(columns)
    units, triangle = np.zeros((width, width)), np.zeros((width, width))
    kept: list[int] = []
    dependent, null = [], []
    for position, column in enumerate(columns):
        rank = len(kept)
        shares = np.zeros(rank)
        left = column
        for _ in range(2):
            more = units[:rank] @ left
            shares = shares + more
            left = left - more @ units[:rank]
        remainder = np.linalg.norm(left)
        if remainder < _CLEAR_RESIDUAL * sizes[position]:
            direction = np.zeros(width)
            direction[position] = 1.0
            direction[kept] = -scipy.linalg.solve_triangular(triangle[:rank, :rank], shares) if rank else 0.0
            if remainder <= max(_TOLERANCE * sizes[position], _CANCELLATION * (np.abs(direction) @ sizes)):
                dependent.append(position)
                null.append(direction)
                continue
        units[rank] = left / remainder
        triangle[:rank, rank] = shares
        triangle[rank, rank] = remainder
        kept.append(position)
    return np.array(dependent, dtype=np.intp), np.reshape(null, (len(null), width))
