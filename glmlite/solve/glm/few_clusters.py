"""HC2 and HC3 for clusters, whose residuals the fit has drawn in by the cluster's block of the hat matrix.

Let Z be a cluster's rows in axes in which the information is the identity, W their working weights and r their working
residuals. Its block is H = ZZ'W, and the correction is f(H) = (I − H)^(−k/2), with k = 1 for HC2 and 2 for HC3. With
A = Z'WZ and g(λ) = (f(λ) − 1) / λ, f(H) = I + Z g(A) Z'W. So H is never formed, and the cluster's score is

    Z'W f(H) r = Z'Wr + Z'WZ g(A) Z'Wr        (Bell and McCaffrey, 2002; for HC3, a step of the jackknife),
    Z' f(H) Wr = Z'Wr + Z'Z g(A) Z'W²r        (``vcovCL``).

The two agree where the weights are equal within a cluster, and are close where these are alike. With skewed counts the
second can make a standard error ten times too large, so it is given only where it is near the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block, merge_all
from glmlite.engine.runs import Runs
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.optimum import Optimum
from glmlite.solve.sandwich import cells_of, cluster_sandwich, sums_by_cluster

NEAR = 1.25
"""vcovCL's standard errors are given if each is within this factor of Bell and McCaffrey's."""


class Corrected(NamedTuple):
    """The covariance, each way's number of clusters, and whether it is vcovCL's."""

    covariance: Covariance
    counts: list[int]
    is_as_in_r: bool


def corrected_sandwich(optimum: Optimum, ways: int, power: int) -> Corrected:
    """The sandwich of clusters in so many ways, for the power k."""
    scores, own = optimum.scores, optimum.hat_inverse.covariance()
    assert isinstance(scores, GLMScores)
    width, apart = len(own.diagonal), np.flatnonzero(own.diagonal)
    require_memory(8 * width**2, f"HC2 or HC3 for {width:,} coefficients", "Use HC1, or fit fewer levels.")
    axes = np.vstack([own.root, np.sqrt(own.diagonal) * (apart[:, None] == np.arange(width))])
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
    if len(unseen := np.vstack([each.unseen for each in corrections.values()]) @ axes):
        # vcovCL divides by zero here.
        typical = np.nanmedian(np.abs(exact.variances() / own.variances())) if len(axes) else 1.0
        scales = np.full(len(unseen), typical if typical > 0 else 1.0)
        return Corrected(exact.with_unknown(Covariance(unseen, scales, np.zeros(width))), counts, True)
    theirs = sandwich(as_in_r=True)[0]
    one, other = (optimum.solution.uncentred(each).variances() for each in (exact, theirs))
    is_near = not (np.abs(np.log(other / one)) > 2 * np.log(NEAR)).any()
    return Corrected(theirs if is_near else exact, counts, is_near)


@dataclass(frozen=True, eq=False)
class _Roots:
    """For each cluster, rows whose cross-product is its A. A long cluster's are replaced by a triangle."""

    parts: list[tuple[Any, Floats]]

    def __add__(self, other: "_Roots") -> "_Roots":
        joined = _Roots(self.parts + other.parts)
        sizes = [len(ids) for ids, _ in joined.parts]
        return joined.shortened() if sum(sizes) > 2 * max(sizes) else joined

    def shortened(self) -> "_Roots":
        """In one part, in order of the ids, with no more rows for a cluster than there are columns."""
        ids, rows = (np.concatenate(each) for each in zip(*self.parts, strict=True))
        require_memory(3 * rows.size, f"HC2 or HC3 for {rows.shape[1]:,} coefficients", "Use HC1.")
        order, width = np.argsort(ids, kind="stable"), rows.shape[1]
        ids, rows, runs = ids[order], rows[order], Runs.of(ids[order])
        for _, members in runs.by_size():
            if members.shape[1] > width > 0:
                rows[members[:, :width]] = np.linalg.qr(rows[members], mode="r")
        is_kept = runs.places < max(width, 1)
        return _Roots([(ids[is_kept], rows[is_kept])])


@dataclass(frozen=True, eq=False)
class _Correction:
    """That for the cells of some ways of clustering. It holds no rows."""

    working: Callable[[Block], tuple[Floats, Floats]]
    axes: Floats
    ways: Sequence[int]
    ids: Any
    shifts: Floats
    """g(A) Z'Wr and g(A) Z'W²r, as 2 × clusters × axes."""
    unseen: Floats
    """The directions of leverage 1, which one cluster alone decides, so that it has no residual along them."""

    @classmethod
    def of(cls, optimum: Optimum, scores: GLMScores, axes: Floats, ways: Sequence[int], power: int) -> "_Correction":
        def roots(block: Block) -> _Roots:
            rooted, ids, design = np.sqrt(scores.working(block)[0]), cells_of(block, ways), block.design
            kept = (np.arange(len(block))[part][block.weights[part] > 0] for part in design.slices(len(axes)))
            return merge_all(
                _Roots([(ids[at], (design.take(at).times(axes) * rooted[at]).T)]) for at in kept
            ).shortened()

        def both(block: Block, groups: Ints, count: int) -> Floats:
            weights, residuals = scores.working(block)
            each = np.divide(weights, block.freq_weights, out=np.zeros(len(block)), where=weights > 0)
            sums = (block.design.crossprod_by(own * weights * residuals, groups, count) for own in (1, each))
            return np.hstack([own @ axes.T for own in sums])

        ids, sums = sums_by_cluster(optimum.rows, both, ways)
        ((owners, rows),) = optimum.rows.reduce(roots).shortened().parts
        shifts, unseen = np.stack(np.hsplit(sums, 2)), [rows[:0]]
        rounding = optimum.hat_inverse.leverage_rounding()
        for clusters, members in Runs.of(owners).by_size():
            _, singular, vectors = np.linalg.svd(rows[members], full_matrices=False)
            is_whole = singular**2 > 1 - rounding
            # g(λ), with no cancellation near λ = 0.
            room = np.sqrt(np.where(is_whole, np.inf, 1 - singular**2))
            factors = 1 / room**2 if power == 2 else 1 / (room * (1 + room))
            along = np.einsum("cmk,tck->tcm", vectors, shifts[:, clusters]) * factors
            shifts[:, clusters] = np.einsum("tcm,cmk->tck", along, vectors)
            unseen.append(vectors[is_whole])
        return cls(scores.working, axes, ways, ids, shifts, np.vstack(unseen))

    def sums(self, as_in_r: bool, block: Block, groups: Ints, count: int) -> Floats:
        """The corrected scores of a block's rows, within groups."""
        (weights, residuals), design = self.working(block), block.design
        clusters = self.ids.searchsorted(cells_of(block, self.ways)).clip(max=len(self.ids) - 1)
        moves = np.concatenate(
            [
                np.einsum("kn,nk->n", design.take(part).times(self.axes), self.shifts[int(as_in_r), clusters[part]])
                for part in design.slices(len(self.axes))
            ]
        )
        carriers = block.freq_weights * (weights > 0) if as_in_r else weights
        return design.crossprod_by(weights * residuals + carriers * moves, groups, count)
