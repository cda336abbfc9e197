"""Adaptive Gauss-Hermite quadrature, for one scalar term. Each group's effect is integrated out on its own.

With a group's mode û, s = H^(−½), and the nodes zₖ and weights ωₖ of the standard normal, its likelihood is

    s Σₖ ωₖ exp(½ zₖ² − φ(û + s zₖ)),    φ(u) = Σρ + ½ u².

One node is Laplace's approximation, and the gradient is found as that one's is. With the posterior weights πₖ of the
terms in the sum, the direct derivatives are averages over π, that in û is Σ πₖ φ′ₖ, and the part of log H is multiplied
by 1 − s Σ πₖ zₖ φ′ₖ. As the nodes grow in number, the last two tend to zero.

Where the integrands are nearly normal, the Hessian is Louis's: the mean over π of φ's Hessian, less the variance of
φ's gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy

from glmlite.arrays import TINY, Floats, finite_or_zero, is_constant
from glmlite.engine.design import weighted_products
from glmlite.engine.rows import merge_all
from glmlite.engine.threads import map_in_order
from glmlite.solve.mixed.densities import Losses
from glmlite.solve.mixed.laplace import Direct, Laplace, Mode
from glmlite.solve.mixed.search import DIFFERENCE, Point

T = TypeVar("T")

# Nodes are taken together up to so many values of η, which spares a small problem a loop.
_BATCH = 2**16


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """The nodes z, and log ω + ½ z², as columns. Weights underflow from about 38 standard deviations out."""
    nodes, weights = scipy.special.roots_hermitenorm(count)
    nodes, weights = nodes[weights > TINY], weights[weights > TINY]
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


class _Nodes(NamedTuple):
    """Some nodes of every group, with one in each row of the arrays."""

    z: Floats
    u: Floats
    eta: Floats
    losses: Losses
    masses: Floats
    """π, but for its sum. Beside the mode's term no other can overflow, so that needs no second pass."""


@dataclass(frozen=True, eq=False)
class Quadrature(Laplace):
    """The criterion with several nodes for each group."""

    nodes: int
    is_nearly_normal: bool = False
    """Whether so few nodes are known to be enough that these are enough for second derivatives too."""

    @classmethod
    def of(cls, laplace: Laplace, nodes: int, *, is_nearly_normal: bool = False) -> "Quadrature":
        own = (laplace.space, laplace.columns, laplace.offset, laplace.density, laplace.elimination)
        return cls(*own, nodes, is_nearly_normal)

    @cached_property
    def _batch(self) -> int:
        return min(max(_BATCH // max(len(self.offset), 1), 1), len(_rule(self.nodes)[0]))

    @cached_property
    def _membership(self) -> Any:
        """The sparse matrix that sums a batch of nodes' rows by node and group."""
        codes, groups, _ = self.design.factors[0]
        stacked = (codes + groups * np.arange(self._batch)[:, None]).ravel()
        entries = (np.ones(len(stacked)), stacked, np.arange(len(stacked) + 1))
        return scipy.sparse.csc_array(entries, (self._batch * groups, len(stacked)))

    def _by_group(self, values: Floats) -> Floats:
        """Nodes × rows as nodes × groups."""
        if (count := len(values)) < self._batch:
            values = np.vstack([values, np.zeros((self._batch - count, values.shape[1]))])
        return np.asarray((self._membership @ values.ravel()).reshape(self._batch, -1)[:count])

    def _summed(self, mode: Mode, least: Floats, statistic: Callable[[_Nodes], T]) -> T:
        """Over the nodes. `least` is φ at the mode."""
        (codes, _, (column,)), spread = self.design.factors[0], mode.cholesky.roots[0][0, 0]
        nodes, log_weights = _rule(self.nodes)
        reach = (mode.loading[0, 0] * spread)[codes] * column

        def of_batch(start: int) -> T:
            z, logs = nodes[start : start + self._batch], log_weights[start : start + self._batch]
            u, eta = mode.trial.u + z * spread, z * reach
            eta += mode.trial.eta
            losses = self.density.at(eta, mode.own)
            exponents = logs + least - self._by_group(losses.loss) - u * u / 2
            if not np.isfinite(exponents.sum()):
                # Where η is not valid there is no mass.
                losses = losses._replace(first=finite_or_zero(losses.first), second=finite_or_zero(losses.second))
            return statistic(_Nodes(z, u, eta, losses, finite_or_zero(np.exp(exponents))))

        return merge_all(map_in_order(of_batch, range(0, len(nodes), self._batch)))

    def _at_mode(self, mode: Mode) -> Floats:
        return np.asarray(self._by_group(mode.trial.losses.loss[None])[0] + mode.trial.u**2 / 2)

    def _times_column(self, values: Floats) -> Floats:
        (column,) = self.design.factors[0].columns
        return values if is_constant(column, 1) else values * column

    def direct(self, mode: Mode) -> Direct:
        codes, least = self.design.factors[0].codes, self._at_mode(mode)

        def sums(nodes: _Nodes) -> tuple[Floats, Floats]:
            z, u, eta, losses, masses = nodes
            summed, in_own = self._by_group(self._times_column(losses.first)), np.zeros_like(u)
            if self.space.own:
                in_own = finite_or_zero(self._by_group(self.density.in_own(eta, mode.own, losses)[0]))
            in_u = mode.loading[0, 0] * summed + u
            of_groups = (masses * np.array([np.ones_like(u), summed * u, in_own, in_u, z * in_u])).sum(axis=1)
            return np.einsum("kn,kn->n", masses.take(codes, axis=1), losses.first), of_groups

        first, (total, *others) = self._summed(mode, least, sums)
        in_loading, own, slope, stretch = others / total
        share = 1 - mode.cholesky.roots[0][0, 0] * stretch
        value = (least - np.log(total)).sum()
        return Direct(value, first / total[codes], np.full((1, 1), in_loading.sum()), own.sum(), slope, share)

    def hessian(self, point: Point, axes: Floats) -> Floats:
        if not self.is_nearly_normal:
            return super().hessian(point, axes)
        matrix = np.zeros((self.space.size,) * 2)
        known = slice(self.space.fixed + 1)
        matrix[known, known] = self._by_louis(point.state)
        if self.space.own:
            step = np.eye(self.space.size)[-1] * DIFFERENCE * abs(axes[-1, -1])
            gradient = self.gradient_beside(point, step)
            matrix[-1] = matrix[:, -1] = np.nan if gradient is None else (gradient - point.gradient) / step[-1]
        return np.asarray(axes @ matrix @ axes.T)

    def _by_louis(self, mode: Mode) -> Floats:
        """The Hessian in β and λ, which multiply the columns of X and zu."""
        codes, least, columns = self.design.factors[0].codes, self._at_mode(mode), self.columns
        total = self._summed(mode, least, lambda nodes: nodes.masses.sum(axis=0))

        def sums(nodes: _Nodes) -> tuple[Floats, Floats, float, Floats, Floats]:
            _, u, _, losses, masses = nodes
            shares = masses / total
            scores = np.array(
                [
                    *(self._by_group(losses.first * column) for column in columns),
                    self._by_group(self._times_column(losses.first)) * u,
                ]
            )
            weights, stacked = shares.take(codes, axis=1) * losses.second, scores.reshape(len(scores), -1)
            effects = self._times_column(u.take(codes, axis=1))
            crossed = weights * effects
            of_scores = (scores * shares).sum(axis=1), np.dot(stacked * shares.ravel(), stacked.T)
            return weights.sum(axis=0), crossed.sum(axis=0), float(np.vdot(crossed, effects)), *of_scores

        weights, crossed, square, means, products = self._summed(mode, least, sums)
        cross = np.dot(columns, crossed)
        mean = np.block([[weighted_products(columns, weights), cross[:, None]], [cross, square]])
        return np.asarray(mean - products + np.dot(means, means.T))
