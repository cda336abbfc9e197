"""HC2 and HC3 for clusters, whose residuals the fit has drawn in by the cluster's block of the hat matrix.

Let Z be a cluster's rows in axes in which the information is the identity, W their working weights and r their working
residuals. Its block is H = ZZ'W, and the correction is f(H) = (I − H)^(−k/2), with k = 1 for HC2 and 2 for HC3. With
A = Z'WZ and g(λ) = (f(λ) − 1) / λ, f(H) = I + Z g(A) Z'W. So H is never formed, and the cluster's score is

    Z'W f(H) r = Z'Wr + Z'WZ g(A) Z'Wr        (Bell and McCaffrey, 2002; for HC3, a step of the jackknife),
    Z' f(H) Wr = Z'Wr + Z'Z g(A) Z'W²r        (``vcovCL``).

The two agree where the weights are equal within a cluster, and are close where these are alike. With skewed counts the
second can make a standard error ten times too large, so it is given only where it is near the first.

Of a large factor's columns, a cluster's Z has only those of the levels that occur in it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats, Ints
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block, merge_all
from glmlite.engine.runs import Runs
from glmlite.engine.split import SplitRows
from glmlite.solve.bread import ScoreAxes
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.optimum import Optimum
from glmlite.solve.sandwich import cells_of, cluster_sandwich

NEAR = 1.25
"""vcovCL's standard errors are given if each is within this factor of Bell and McCaffrey's."""
# So many entries of the clusters' Z are decomposed at once.
_ENTRIES_AT_ONCE = 2**21


class Corrected(NamedTuple):
    """The covariance, each way's number of clusters, and whether it is vcovCL's."""

    covariance: Covariance
    counts: list[int]
    is_as_in_r: bool


def corrected_sandwich(optimum: Optimum, ways: int, power: int) -> Corrected:
    """The sandwich of clusters in so many ways, for the power k."""
    scores, own = optimum.scores, optimum.hat_inverse.covariance()
    assert isinstance(scores, GLMScores)
    axes = ScoreAxes.whitening(optimum.hat_inverse)
    corrections: dict[Sequence[int], _Correction] = {}

    def correction(chosen: Sequence[int]) -> _Correction:
        if chosen not in corrections:
            corrections[chosen] = _Correction.of(optimum, scores, axes, chosen, power)
        return corrections[chosen]

    def sandwich(*, as_in_r: bool) -> tuple[Covariance, list[int]]:
        return cluster_sandwich(
            optimum, ways, lambda chosen: partial(correction(chosen).sums, as_in_r), is_adjusted=False
        )

    exact, counts = sandwich(as_in_r=False)
    if len(unseen := SplitRows.stacked([each.unseen for each in corrections.values()])):
        # vcovCL divides by zero here.
        ratios = np.abs(exact.variances() / own.variances())
        typical = np.median(ratios[ratios > 0]) if (ratios > 0).any() else 1.0
        return Corrected(exact.with_unknown(axes.spanned(unseen).scaled(typical)), counts, True)
    theirs = sandwich(as_in_r=True)[0]
    one, other = (optimum.solution.uncentred(each).variances() for each in (exact, theirs))
    is_near = not (np.abs(np.log(other / one)) > 2 * np.log(NEAR)).any()
    return Corrected(theirs if is_near else exact, counts, is_near)


@dataclass(frozen=True, eq=False)
class _Roots:
    """For each cluster and level, rows with the cross-products of √W (Z, r, Wr). Many are replaced by a triangle.

    A part has each row's cluster, its level, and the row: Z's dense columns, its level's own, and the two others.
    """

    parts: list[tuple[Any, Ints, Floats]]

    def __add__(self, other: "_Roots") -> "_Roots":
        joined = _Roots(self.parts + other.parts)
        sizes = [len(part[0]) for part in joined.parts]
        return joined.shortened() if sum(sizes) > 2 * max(sizes) else joined

    def shortened(self) -> "_Roots":
        """In one part, in order of the clusters and levels, with no more rows for any than Z has columns there."""
        ids, levels, rows = (np.concatenate(each) for each in zip(*self.parts, strict=True))
        require_memory(3 * rows.size, f"HC2 or HC3 for {rows.shape[1]:,} coefficients", "Use HC1.")
        order, width = np.lexsort((levels, ids)), rows.shape[1] - 2
        ids, levels, rows = ids[order], levels[order], rows[order]
        runs = Runs.of(ids, levels)
        for _, members in runs.by_size():
            if members.shape[1] > width:
                rows[members[:, :width]] = np.asarray(np.linalg.qr(rows[members], mode="r"))[:, :width]
        is_kept = runs.places < width
        return _Roots([(ids[is_kept], levels[is_kept], rows[is_kept])])


def _own_levels(rows: SplitRows) -> tuple[Ints, Floats]:
    """The level of each row's one sparse entry, and that entry. Both are zero where it has none."""
    levels, entries = np.zeros(len(rows), dtype=np.intp), np.zeros(len(rows))
    if rows.sparse is not None:
        own = rows.sparse.tocoo()
        levels[own.row], entries[own.row] = own.col, own.data
    return levels, entries


@dataclass(frozen=True, eq=False)
class _Correction:
    """That for the cells of some ways of clustering. It holds no rows."""

    working: Callable[[Block], tuple[Floats, Floats]]
    axes: ScoreAxes
    ways: Sequence[int]
    ids: Any
    pairs: Ints
    """Each pair of a cluster and a level in it, as level + design's width × the cluster's position."""
    shifts: Floats
    """g(A) Z'Wr and g(A) Z'W²r, as 2 × clusters × dense axes."""
    level_shifts: Floats
    """The same for each of the `pairs`."""
    unseen: SplitRows
    """The directions of leverage 1, which one cluster alone decides, so that it has no residual along them."""

    @classmethod
    def of(cls, optimum: Optimum, scores: GLMScores, axes: ScoreAxes, ways: Sequence[int], power: int) -> "_Correction":
        count, width = axes.dense.shape
        ((ids, levels, rows),) = optimum.rows.reduce(partial(_roots, scores, axes, ways)).shortened().parts
        clusters, pairs = Runs.of(ids), Runs.of(ids, levels)
        places = pairs.owners - pairs.owners[clusters.starts][clusters.owners]
        shifts, level_shifts = np.empty((2, len(clusters.starts), count)), np.empty((2, len(pairs.starts)))
        rounding, unseen = optimum.hat_inverse.leverage_rounding(), []
        for chosen, members in _batches(clusters, count):
            at, each = places[members], np.arange(len(members))[:, None]
            size = count + at.max() + 1
            require_memory(6 * members.size * size, f"HC2 or HC3 with {size:,} columns in a cluster", "Use HC1.")
            z = np.zeros((*members.shape, size))
            z[..., :count] = rows[members, :count]
            z[each, np.arange(members.shape[1]), count + at] = rows[members, count]
            own, vectors, is_whole = _shifts(z, rows[members, count + 1 :], power, rounding)
            shifts[:, chosen], level_shifts[:, pairs.owners[members]] = own[..., :count], own[:, each, count + at]
            own_levels = np.zeros((len(members), size - count), dtype=np.intp)
            own_levels[each, at] = levels[members]
            unseen.append(_spread(vectors[is_whole], own_levels[is_whole.nonzero()[0]], axes))
        keys = (levels + width * clusters.owners)[pairs.starts]
        return cls(
            scores.working, axes, ways, ids[clusters.starts], keys, shifts, level_shifts, SplitRows.stacked(unseen)
        )

    def sums(self, as_in_r: bool, block: Block, groups: Ints, count: int) -> SplitRows:
        """The corrected scores of a block's rows, within groups."""
        (weights, residuals), design, which = self.working(block), block.design, int(as_in_r)
        clusters = self.ids.searchsorted(cells_of(block, self.ways)).clip(max=len(self.ids) - 1)
        moves = np.empty(len(block))
        for part in design.slices(len(self.axes.dense)):
            levels, entries = _own_levels(z := self.axes.along(design.take(part)))
            pairs = self.pairs.searchsorted(levels + design.layout.width * clusters[part]).clip(max=len(self.pairs) - 1)
            moves[part] = np.einsum("kn,nk->n", z.dense, self.shifts[which, clusters[part]])
            moves[part] += entries * self.level_shifts[which, pairs]
        carriers = block.freq_weights * (weights > 0) if as_in_r else weights
        return SplitRows.of_sums(design, weights * residuals + carriers * moves, groups, count)


def _roots(scores: GLMScores, axes: ScoreAxes, ways: Sequence[int], block: Block) -> _Roots:
    (weights, residuals), ids, design = scores.working(block), cells_of(block, ways), block.design
    each = np.divide(weights, block.freq_weights, out=np.zeros(len(block)), where=weights > 0)

    def of_rows(at: Ints) -> _Roots:
        levels, entries = _own_levels(z := axes.along(design.take(at)))
        rows = np.vstack([z.dense, entries, residuals[at], each[at] * residuals[at]]) * np.sqrt(weights[at])
        return _Roots([(ids[at], levels, rows.T)])

    kept = (np.arange(len(block))[part][block.weights[part] > 0] for part in design.slices(len(axes.dense)))
    return merge_all(map(of_rows, kept)).shortened()


def _batches(clusters: Runs, dense: int) -> Iterator[tuple[Ints, Ints]]:
    """As `Runs.by_size`, a few clusters at a time."""
    for chosen, members in clusters.by_size():
        count = min(1 + members.size * (dense + members.shape[1]) // _ENTRIES_AT_ONCE, len(chosen))
        yield from zip(np.array_split(chosen, count), np.array_split(members, count), strict=True)


def _shifts(z: Floats, sides: Floats, power: int, rounding: float) -> tuple[Floats, Floats, Bools]:
    """g(A) Z'v for each cluster and each of its `sides` v; A's eigenvectors; and which of them have the leverage 1."""
    left, singular, vectors = np.linalg.svd(z, full_matrices=False)
    is_whole = singular**2 > 1 - rounding
    # g(λ), with no cancellation near λ = 0.
    room = np.sqrt(np.where(is_whole, np.inf, 1 - singular**2))
    factors = 1 / room**2 if power == 2 else 1 / (room * (1 + room))
    along = sides.transpose(0, 2, 1) @ left * (singular * factors)[:, None]
    return (along @ vectors).transpose(1, 0, 2), vectors, is_whole


def _spread(vectors: Floats, levels: Ints, axes: ScoreAxes) -> SplitRows:
    """Vectors over the dense axes and a cluster's own `levels`, as rows over all the axes."""
    dense, own = np.hsplit(vectors, [len(axes.dense)])
    if axes.levels is None:
        return SplitRows.whole(dense.T)
    places = (np.arange(len(own)).repeat(own.shape[1]), levels.ravel())
    return SplitRows.beside(dense.T, scipy.sparse.csr_array((own.ravel(), places), (len(own), axes.levels.shape[0])))
