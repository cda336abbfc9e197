"""A sandwich B M B from its meat, with no variance where there is only noise.

The bread B inverts the information H, and the meat M is the sum of ss' over the scores s of the rows or clusters. At
the exact estimate these add up to zero, so G clusters give a rank of at most G − 1, and a row or cluster that has a
coefficient of its own has no score along it. What is computed there is noise: the part of the scores that one more
Newton step would remove, and rounding. Where M is nearly singular, the meat of that noise is measured too, and a
variance that does not exceed it is unknown.

With a large factor, a score has a dense part t, which is what the factor leaves of the other columns, and a sparse part
a for its levels. Then Bs = P't + T'a, for a dense P and a sparse T, and

    B M B = P' Σtt' P + T' Σaa' T + Σⱼ (Pⱼkⱼ' + kⱼPⱼ'),    kⱼ = T' Σ tⱼa.

Each term of the last sum is half the difference of two squares, of εPⱼ ± kⱼ / ε. So the dense root has three rows for
each dense column, and Σaa' stays sparse.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import Layout, View
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import merge_all
from glmlite.engine.split import SplitRows
from glmlite.solve.cholesky import InverseGram, residual_vectors
from glmlite.solve.covariance import Covariance
from glmlite.solve.spectra import diagonal_norms, scaled_spectrum, sparse_root

# The meat loses about as many digits as the variance inflation has. Past this, it is summed in whitened axes.
_MOST_INFLATION = 1e6
# In whitened axes, a row whose dense part has less than this share of its square lies within its levels.
_WITHIN_LEVELS = 1e-12
# Rounding grows with the root of a sum's length, and blocks keep that below this.
_LONGEST_SUM = 2**16
# Scores that are sorted by sign build up a large partial sum, whose rounding stays.
_CANCELLATION = 1e-8
# An axis is known to this share, times the root of the variance inflation.
_AXES_ROUNDING = 100 * EPS
# The differences of squares that join t and a round by so many times as much as the sums do.
_DIFFERENCE_ROUNDING = 10
# The noise is measured unless the meat exceeds a bound on it by this factor, in every direction.
_CLEAR_MARGIN = 1e4
# A score that a Newton step would remove whole must be found short of what it removes, although neither is exact.
STEP_ALLOWANCE = 1.05


class ScoreAxes(NamedTuple):
    """Vectors over the whole design: dense ones, and sparse ones for the levels of a large factor, if it has one."""

    dense: Floats
    levels: Any

    @classmethod
    def whitening(cls, inverse: InverseGram) -> Self:
        """Those along which the information is the identity."""
        return cls(inverse.dense_axes(), inverse.level_axes())

    def along(self, rows: Design | SplitRows) -> SplitRows:
        """Each row's t and a."""
        if self.levels is None:
            return SplitRows.whole(rows.times(self.dense))
        split = SplitRows.of(rows) if isinstance(rows, Design) else rows
        return SplitRows.beside(split.times(self.dense), split.only(self.levels.indices) @ self.levels.T)

    def spanned(self, rows: SplitRows) -> Covariance:
        """The sum of vv' over the combinations v of these axes that some rows give."""
        if self.levels is None:
            return Covariance(rows.dense.T @ self.dense, np.ones(len(rows)), np.zeros(self.dense.shape[1]))
        is_within = np.square(rows.dense).sum(axis=0) <= _WITHIN_LEVELS * (rows.sparse * rows.sparse).sum(axis=1)
        within, others = (rows.take(np.flatnonzero(own)) for own in (is_within, ~is_within))
        root = others.dense.T @ self.dense + (others.sparse @ self.levels).toarray()
        own = Covariance.of_sparse(within.sparse @ self.levels, np.ones(len(within)))
        return replace(own, root=root, scales=np.ones(len(root)))


@dataclass(frozen=True, eq=False)
class Squares:
    """A sum of ss' in the axes of a `Bread`: Σtt', Σta' and Σaa'."""

    square: Floats
    cross: Floats
    levels: Covariance
    sizes: Floats
    """For each dense axis, its sum if nothing had cancelled. Rounding is a share of this."""

    def __add__(self, other: "Squares") -> "Squares":
        own = (self.square + other.square, self.cross + other.cross, self.levels + other.levels)
        return Squares(*own, self.sizes + other.sizes)

    def scaled(self, factor: float) -> "Squares":
        return Squares(factor * self.square, factor * self.cross, self.levels.scaled(factor), abs(factor) * self.sizes)

    def all_sizes(self) -> Floats:
        """Those of the dense axes, and then of the levels."""
        return np.concatenate([self.sizes, self.levels.unsigned().variances()])


class Meat(NamedTuple):
    """The sum of ss' over the units, which are rows or clusters."""

    added: Squares
    subtracted: Squares | None
    """What clustering in several ways, or a survey's strata, take from it."""
    total: Floats
    """The sum of the scores, over the design's own columns."""
    units: float

    @property
    def signed(self) -> Squares:
        return self.added if self.subtracted is None else self.added + self.subtracted.scaled(-1.0)

    @property
    def unsigned(self) -> Squares:
        """The meat with every part added."""
        return self.added if self.subtracted is None else self.added + self.subtracted


class Bread:
    """An inverse information, and the axes in which its meat is summed.

    The dense ones are what the large factor leaves of the other columns or, if those are nearly collinear, axes in
    which the information is the identity.
    """

    def __init__(self, inverse: InverseGram) -> None:
        gram, view, count = inverse.gram, inverse.gram.view, len(inverse.root)
        require_memory(
            10 * count * view.width, f"A robust covariance of {view.width:,} coefficients", "Fit fewer levels."
        )
        self.inverse = inverse
        self.cancellation = float(_CANCELLATION + 10 * EPS * np.sqrt(_LONGEST_SUM * inverse.inflation))
        """A cluster's sum below this share of its rows' scores is what rounding leaves of their cancelling."""
        self._is_whitened = inverse.inflation > _MOST_INFLATION
        self._information = np.eye(count) if self._is_whitened else gram.square
        self._axes = self._back = ScoreAxes.whitening(inverse)
        if not self._is_whitened:
            self._axes = self._axes._replace(dense=view.expand(residual_vectors(gram, inverse.coupling, np.eye(count))))
            self._back = self._back._replace(dense=inverse.root.T @ self._back.dense)

    def square(self, scores: SplitRows) -> Squares:
        """The sum of ss' over the rows of `scores`."""
        own = self._axes.along(scores)
        square = own.dense @ own.dense.T
        if own.sparse is None:
            return Squares(square, square[:, :0], _of_levels(np.empty(0)), square.diagonal())
        levels = Covariance.of_sparse(own.sparse, np.ones(len(own)))
        return Squares(square, (own.sparse.T @ own.dense.T).T, levels, square.diagonal())

    def row_sums(self, rows: Design | SplitRows, weights: Floats) -> GramSums | Gram:
        """A block's sums towards X'WX, for `assembled`. No row may have entries for two levels."""
        if not self._is_whitened:
            return rows.gram(weights)
        parts = rows.slices(len(self._information))
        return merge_all(self._axes.along(rows.take(part)).gram(weights[part]) for part in parts)

    def assembled(self, layout: Layout, sums: GramSums | Gram) -> Squares:
        """X'WX in these axes."""
        gram = Gram.assemble(layout, sums)
        sizes = gram.square.diagonal()
        if not self._is_whitened:
            dense, levels = self._axes
            sizes, half = np.square(dense) @ np.square(gram.norms()), gram.times(dense)
            whole, gram = gram, Gram.whole(half @ dense.T)
            if levels is not None:
                own = levels[:, whole.apart]
                apart, block = len(half) + np.arange(own.shape[0]), own @ whole.block() @ own.T
                view = View.of(layout)
                gram = Gram.with_block(view, gram.rest, gram.square, apart, block, (levels @ half.T).T)
        if gram.off_diagonal is None:
            return Squares(gram.square, gram.cross, _of_levels(gram.diagonal), sizes)
        rows, scales = sparse_root(gram.block(), diagonal_norms(gram.block()))
        return Squares(gram.square, gram.cross, Covariance.of_sparse(rows, scales), sizes)

    def around(self, meat: Squares, sizes: Floats | None = None) -> Covariance:
        """B M B for a meat that has no noise to speak of. It is factored in units in which `sizes` are 1."""
        sizes = meat.sizes if sizes is None else sizes
        norms, scales, vectors = scaled_spectrum(meat.square, np.sqrt(np.where(sizes > 0, sizes, 1.0)))
        dense, levels = self._back
        own = Covariance(vectors * norms @ dense, scales, np.zeros(dense.shape[1]))
        if levels is None:
            return own
        rows, level_scales = meat.levels.of_levels()
        crossed = np.flatnonzero(meat.cross.any(axis=1))
        one, other = (dense * norms[:, None])[crossed], (levels.T @ (meat.cross.T / norms)).T[crossed]
        between = Covariance(np.vstack([one + other, one - other]), np.repeat([0.5, -0.5], len(one)), own.diagonal)
        return own + between + Covariance.of_sparse(rows @ levels, level_scales)

    def sandwich(self, meat: Meat, noise_of: Callable[[Floats], Squares]) -> Covariance:
        """B M B. `noise_of` gives the meat of the noise, from the Newton step that is left."""
        signed, count = meat.signed, len(self._information)
        norms, scales, vectors = scaled_spectrum(signed.square, np.sqrt(np.where(signed.sizes > 0, signed.sizes, 1.0)))
        # The errors of the sums and of the eigenvalues, as a share of the sizes.
        rounding = 2 * EPS * (np.abs(scales).max(initial=0.0) + np.sqrt(min(meat.units, _LONGEST_SUM)))
        step = self.inverse.solve(meat.total)
        if self._axes.levels is None and np.abs(scales).min(initial=np.inf) > _CLEAR_MARGIN * rounding:
            # Along c the step's noise is at most (c'Hc)(step'H step), and c'Hc / c'Mc at most the trace of HM⁻¹.
            duals = vectors / norms
            trace = (duals @ self._information * duals).sum(axis=1) @ (1 / np.abs(scales))
            if _CLEAR_MARGIN * (meat.total @ step) * trace < 1:
                return Covariance(vectors * norms @ self._back.dense, scales, np.zeros(len(step)))
        noise = noise_of(step)
        sizes = signed.all_sizes() + noise.all_sizes()
        # An axis along which all is exactly zero still needs a size, which must be too small to matter to the others.
        information = np.r_[self._information.diagonal(), np.ones(len(sizes) - count)]
        ratios = (sizes / information)[sizes > 0] if sizes.any() else np.ones(1)
        sizes = np.where(sizes > 0, sizes, EPS * information * ratios.min())
        # The axes' own rounding lets a little of the greatest variance into every combination.
        leak = _AXES_ROUNDING**2 * self.inverse.inflation * ratios.max() * information
        rounding *= 1 if self._axes.levels is None else _DIFFERENCE_ROUNDING
        dense, of_levels = np.split(rounding * sizes + leak, [count])
        noise += Squares(np.diag(dense), np.zeros_like(noise.cross), _of_levels(of_levels), dense)
        return self.around(signed, sizes[:count]).with_noise(self._above(noise))

    def _above(self, meat: Squares) -> Covariance:
        """B M B or a little more, as a sum of squares, for a positive meat. What t explains of a is counted twice."""
        norms, scales, vectors = scaled_spectrum(meat.square, np.sqrt(meat.sizes))
        (dense, levels), scales = self._back, np.abs(scales)
        root = vectors * norms @ dense
        if levels is None:
            return Covariance(root, scales, np.zeros(dense.shape[1]))
        explained = vectors / norms @ meat.cross / scales.clip(EPS)[:, None]
        rows, level_scales = meat.levels.of_levels()
        own = Covariance.of_sparse(rows @ levels, level_scales)
        return replace(own, root=root + (levels.T @ explained.T).T, scales=scales)


def _of_levels(diagonal: Floats) -> Covariance:
    return Covariance(np.empty((0, len(diagonal))), np.empty(0), diagonal)
