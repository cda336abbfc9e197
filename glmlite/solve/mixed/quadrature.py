"""Adaptive Gauss-Hermite quadrature, for one scalar term. Each group's effect is integrated out on its own.

With a group's mode û, s = H^(−½), and the nodes zₖ and weights ωₖ of the standard normal, its likelihood is

    s Σₖ ωₖ exp(½ zₖ² − φ(û + s zₖ)),    φ(u) = Σρ + ½ u².

One node is Laplace's approximation, and the gradient is found as that one's is. With the posterior weights πₖ of the
terms in the sum, the direct derivatives are averages over π, that in û is Σ πₖ φ′ₖ, and the part of log H is multiplied
by 1 − s Σ πₖ zₖ φ′ₖ. As the nodes grow in number, the last two tend to zero.

Where the integrands are nearly normal, the Hessian is Louis's: the mean over π of φ's Hessian, less the variance of
φ's gradient.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import TINY, Floats, Ints, finite_or_zero, is_constant, taken
from glmlite.engine.design import weighted_products
from glmlite.engine.rows import merge_all
from glmlite.engine.threads import map_in_order
from glmlite.solve.densities import Density, Losses
from glmlite.solve.mixed.design import Factor
from glmlite.solve.mixed.laplace import Direct, Laplace, Mode
from glmlite.solve.mixed.search import DIFFERENCE, Point

# A thread takes groups of about so many rows, and their nodes up to so many values of η. More would leave the cache,
# and with fewer the threads would wait for the interpreter's lock.
_SLAB, _BATCH = 16_000, 2**18


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """The nodes z, and log ω + ½ z², as columns. Weights underflow from about 38 standard deviations out."""
    nodes, weights = scipy.special.roots_hermitenorm(count)
    nodes, weights = nodes[weights > TINY], weights[weights > TINY]
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


class _Nodes(NamedTuple):
    """Some nodes of each group of a slab, with one in each row of the arrays."""

    z: Floats
    u: Floats
    eta: Floats
    losses: Losses
    masses: Floats
    """π exp(φ(û)), but for its sum. Beside the mode's term no other can overflow, so that needs no second pass."""


class _Slab(NamedTuple):
    """Some whole groups, none of them empty, with their rows in the groups' order."""

    groups: Ints
    rows: Ints
    starts: Ints
    sizes: Ints
    column: Floats
    density: Density

    def by_group(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.starts, axis=-1))

    def products_by_group(self, values: Floats, matrix: Floats) -> Floats:
        """Nodes × rows times rows × columns within each group, as nodes × groups × columns."""
        nodes, rows = values.shape
        ends = np.append(self.starts + rows * np.arange(nodes)[:, None], values.size)
        stacked = scipy.sparse.csr_array((values.ravel(), np.tile(np.arange(rows), nodes), ends), (len(ends) - 1, rows))
        return np.asarray(stacked @ matrix).reshape(nodes, len(self.groups), -1)

    def by_row(self, values: Floats) -> Floats:
        return np.repeat(values, self.sizes, axis=-1)

    def times_column(self, values: Floats) -> Floats:
        return values if is_constant(self.column, 1) else values * self.column

    def at_mode(self, mode: Mode) -> Floats:
        """φ(û)."""
        return np.asarray(self.by_group(mode.trial.losses.loss[self.rows]) + mode.trial.u[self.groups] ** 2 / 2)

    def batches(self, mode: Mode, least: Floats, count: int) -> Iterator[_Nodes]:
        """The nodes of a rule. `least` is φ(û)."""
        (nodes, log_weights), batch = _rule(count), max(_BATCH // len(self.rows), 1)
        spread, centre = mode.cholesky.roots[0][0, 0, self.groups], mode.trial.eta[self.rows]
        reach = self.times_column(self.by_row(mode.loading[0, 0] * spread))
        for start in range(0, len(nodes), batch):
            z, logs = nodes[start : start + batch], log_weights[start : start + batch]
            u, eta = mode.trial.u[self.groups] + z * spread, z * reach
            eta += centre
            losses = self.density.at(eta, mode.own)
            exponents = logs + least - self.by_group(losses.loss) - u * u / 2
            if not np.isfinite(exponents.sum()):
                # Where η is not valid there is no mass.
                losses = losses._replace(first=finite_or_zero(losses.first), second=finite_or_zero(losses.second))
            yield _Nodes(z, u, eta, losses, finite_or_zero(np.exp(exponents)))


def _slabs(factor: Factor, density: Density) -> Iterator[_Slab]:
    codes, count, (column,) = factor
    # The conversion is a counting sort.
    membership = scipy.sparse.csc_array((column, codes, np.arange(len(codes) + 1)), (count, len(codes))).tocsr()
    groups = np.flatnonzero(np.diff(membership.indptr))
    edges = np.append(membership.indptr[groups], len(codes))
    for first, last in pairwise([*np.flatnonzero(np.diff(edges[:-1] // _SLAB, prepend=-1)), len(groups)]):
        own = edges[first : last + 1]
        rows = membership.indices[own[0] : own[-1]].astype(np.intp)
        of_rows = replace(density, rows=density.rows.take(rows))
        yield _Slab(groups[first:last], rows, own[:-1] - own[0], np.diff(own), taken(column, rows), of_rows)


@dataclass(frozen=True, eq=False)
class Quadrature(Laplace):
    """The criterion with several nodes for each group."""

    slabs: tuple[_Slab, ...]
    nodes: int
    is_nearly_normal: bool = False
    """Whether so few nodes are known to be enough that these are enough for second derivatives too."""

    @classmethod
    def of(cls, laplace: Laplace, nodes: int) -> "Quadrature":
        own = (laplace.space, laplace.columns, laplace.offset, laplace.density, laplace.elimination)
        return cls(*own, tuple(_slabs(laplace.design.factors[0], laplace.density)), nodes)

    def with_nodes(self, nodes: int, *, is_nearly_normal: bool = False) -> "Quadrature":
        return replace(self, nodes=nodes, is_nearly_normal=is_nearly_normal)

    def direct(self, mode: Mode) -> Direct:
        first, of_groups = np.empty(len(self.offset)), np.zeros((5, self.design.size))

        def of_slab(slab: _Slab) -> tuple[Floats, Floats]:
            def sums(nodes: _Nodes) -> tuple[Floats, Floats]:
                z, u, eta, losses, masses = nodes
                summed, in_own = slab.by_group(slab.times_column(losses.first)), np.zeros_like(u)
                if self.space.own:
                    in_own = finite_or_zero(slab.by_group(slab.density.in_own(eta, mode.own, losses)[0]))
                in_u = mode.loading[0, 0] * summed + u
                own = np.einsum("kg,jkg->jg", masses, np.array([np.ones_like(u), summed * u, in_own, in_u, z * in_u]))
                return np.einsum("kn,kn->n", slab.by_row(masses), losses.first), own

            least = slab.at_mode(mode)
            of_rows, (total, *others) = merge_all(map(sums, slab.batches(mode, least, self.nodes)))
            return of_rows / slab.by_row(total), np.array([least - np.log(total), *(others / total)])

        for slab, found in zip(self.slabs, map_in_order(of_slab, self.slabs), strict=True):
            first[slab.rows], of_groups[:, slab.groups] = found
        value, in_loading, own, slope, stretch = of_groups
        share = 1 - mode.cholesky.roots[0][0, 0] * stretch
        return Direct(value.sum(), first, np.full((1, 1), in_loading.sum()), own.sum(), slope, share)

    def hessian(self, point: Point, axes: Floats) -> Floats:
        if not self.is_nearly_normal:
            return super().hessian(point, axes)
        matrix = np.zeros((self.space.size,) * 2)
        known = slice(self.space.fixed + 1)
        matrix[known, known] = sum(map_in_order(partial(self._by_louis, point.state), self.slabs))
        if self.space.own:
            step = np.eye(self.space.size)[-1] * DIFFERENCE * abs(axes[-1, -1])
            gradient = self.gradient_beside(point, step)
            matrix[-1] = matrix[:, -1] = np.nan if gradient is None else (gradient - point.gradient) / step[-1]
        return np.asarray(axes @ matrix @ axes.T)

    def _by_louis(self, mode: Mode, slab: _Slab) -> Floats:
        """A slab's part of the Hessian in β and λ, which multiply the columns of X and zu."""
        batches = list(slab.batches(mode, slab.at_mode(mode), self.nodes))
        total, columns = sum(nodes.masses.sum(axis=0) for nodes in batches), self.columns.dense.take(slab.rows, axis=1)
        both = np.column_stack([*columns, slab.column])

        def sums(nodes: _Nodes) -> tuple[Floats, Floats, float, Floats, Floats]:
            _, u, _, losses, masses = nodes
            shares, scores = masses / total, slab.products_by_group(losses.first, both)
            scores[:, :, -1] *= u
            weights, effects = slab.by_row(shares) * losses.second, slab.times_column(slab.by_row(u))
            crossed, weighted = weights * effects, scores * shares[:, :, None]
            of_scores = weighted.sum(axis=0), np.tensordot(weighted, scores, ((0, 1), (0, 1)))
            return weights.sum(axis=0), crossed.sum(axis=0), float(np.vdot(crossed, effects)), *of_scores

        weights, crossed, square, means, products = merge_all(map(sums, batches))
        cross = np.dot(columns, crossed)
        mean = np.block([[weighted_products(columns, weights), cross[:, None]], [cross, square]])
        return np.asarray(mean - products + np.dot(means.T, means))
