"""Adaptive Gauss-Hermite quadrature, for one scalar term. Each group's effect is integrated out on its own.

With a group's mode û, s = H^(−½), and the nodes zₖ and weights ωₖ of the standard normal, its likelihood is

    s Σₖ ωₖ exp(½ zₖ² − φ(û + s zₖ)),    φ(u) = Σρ + ½ u².

One node is Laplace's approximation, and the gradient is found as that one's is. With the posterior weights πₖ of the
terms in the sum, the direct derivatives are averages over π, that in û is Σ πₖ φ′ₖ, and the part of log H is multiplied
by 1 − s Σ πₖ zₖ φ′ₖ. As the nodes grow in number, the last two tend to zero.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from glmlite.arrays import Floats, finite_or_zero, is_constant
from glmlite.solve.mixed.laplace import Direct, Laplace, Mode

# Nodes are taken together up to so many values of η, which spares a small problem a loop.
_BATCH = 2**16


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """The nodes z, and log ω + ½ z²."""
    nodes, weights = scipy.special.roots_hermitenorm(count)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


@dataclass(frozen=True, eq=False)
class Quadrature(Laplace):
    """The criterion with several nodes for each group."""

    nodes: int

    @classmethod
    def of(cls, laplace: Laplace, nodes: int) -> "Quadrature":
        return cls(laplace.space, laplace.columns, laplace.offset, laplace.density, laplace.elimination, nodes)

    def direct(self, mode: Mode) -> Direct:
        (codes, count, (column,)), trial = self.design.factors[0], mode.trial
        spread, loading = mode.cholesky.roots[0][0, 0], mode.loading[0, 0]
        nodes, log_weights = _rule(self.nodes)
        reach = loading * spread[codes] * column
        batch = max(_BATCH // max(len(codes), 1), 1)
        stacked = (codes + count * np.arange(min(batch, self.nodes))[:, None]).ravel()

        def by_group(values: Floats) -> Floats:
            sums = np.bincount(stacked[: values.size], values.ravel(), len(values) * count)
            return np.asarray(sums, dtype=float).reshape(-1, count)

        # Beside the mode's term no other can overflow, so the sums need no second pass.
        least = by_group(trial.losses.loss[None])[0] + trial.u**2 / 2
        first, sums = np.zeros(len(codes)), np.zeros((5, count))
        for start in range(0, self.nodes, batch):
            z = nodes[start : start + batch, None]
            u, eta = trial.u + z * spread, trial.eta + z * reach
            losses = self.density.at(eta, mode.own)
            masses = finite_or_zero(
                np.exp(log_weights[start : start + batch, None] + least - by_group(losses.loss) - u * u / 2)
            )
            slopes = losses.first if np.isfinite(losses.first.sum()) else finite_or_zero(losses.first)
            first += np.einsum("kn,kn->n", masses.take(codes, axis=1), slopes)
            summed = by_group(slopes if is_constant(column, 1) else slopes * column)
            in_u = loading * summed + u
            in_own = by_group(self.density.in_own(eta, mode.own, losses)[0]) if self.space.own else np.zeros_like(u)
            sums += finite_or_zero(masses * np.array([np.ones_like(u), summed * u, in_own, in_u, z * in_u])).sum(axis=1)
        in_loading, own, slope, stretch = sums[1:] / sums[0]
        value = (least - np.log(sums[0])).sum()
        return Direct(
            value, first / sums[0][codes], in_loading.sum(keepdims=True)[None], own.sum(), slope, 1 - spread * stretch
        )
