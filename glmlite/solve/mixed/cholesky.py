"""H = I + Λ'Z'WZΛ, factored: its log-determinant, its solutions, and its inverse C wherever H is not zero.

A factor of the chain has a block-diagonal part D, as no row is in two of its groups. With all later factors as E,

    H = | D   B |,    R D R' = I,    F = R B,    S = E − F'F.
        | B'  E |

The next factor holds this one's groups whole, so its part of S is block-diagonal too, and the step repeats. What is
left for the crossed factors is factored as a dense matrix. Then backwards, from C₂₂ = S⁻¹,

    Y = F C₂₂,    C₁₂ = −R'Y,    C₁₁ = R'(I + Y F')R,

which needs C₂₂ only where S is not zero (Takahashi's equations).
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.solve.mixed.border import Border
from glmlite.solve.mixed.design import Blocks, RandomDesign


class Elimination:
    """What the factorisation needs to know of a design, whatever the weights and the loading."""

    def __init__(self, design: RandomDesign) -> None:
        self.design = design
        count, pairs, effects = len(design.factors), design.pairs, design.effects
        self.chain, self.crossed = range(design.chained), range(design.chained, count)
        self.dense_start = effects[design.chained - 1].stop
        self.dense_size = design.size - self.dense_start
        self.places = {key: self._places(*key) for key in pairs if key[0] < key[1] or key[0] in self.crossed}
        self.updates: list[list[tuple[int, int, Ints]]] = [[] for _ in self.chain]
        """For each f of the chain: a later g of it, an h ≥ g, and the pair of (g, h) that each pair of (f, h) is in."""
        self.couplings: list[tuple[Any, Any]] = []
        """The places of each F, and of its transpose, among the later effects."""
        self.borders: list[Border] = []
        for f in self.chain[: count - 1]:
            for g, h in (key for key in pairs if f < key[0] < design.chained):
                within = np.zeros(len(pairs[f, h].first), dtype=np.intp)
                within[pairs[f, h].of_row] = pairs[g, h].of_row
                self.updates[f].append((g, h, within))
            own = effects[f]
            rows, columns = np.hstack([self.places[f, g] for g in range(f + 1, count)]) - [[own.start], [own.stop]]
            shape = (own.stop - own.start, design.size - own.stop)
            coupling = scipy.sparse.coo_array((np.zeros(len(rows)), (rows, columns)), shape)
            self.couplings.append((coupling, coupling.T))
            if self.crossed:
                rows, columns = np.hstack([self.places[f, g] for g in self.crossed])
                self.borders.append(Border(rows - own.start, columns - self.dense_start, (shape[0], self.dense_size)))

    def _places(self, f: int, g: int) -> Ints:
        """The row and the column in H of each number of a pair of factors' blocks."""
        design = self.design
        rows, columns = (
            design.effects[at].start + factor.groups * np.arange(len(factor.columns))[:, None] + groups
            for at, groups in zip((f, g), design.pairs[f, g], strict=False)
            for factor in [design.factors[at]]
        )
        return np.reshape(np.broadcast_arrays(rows[:, None], columns[None]), (2, -1))

    def factored(self, gram: Blocks, loading: Floats) -> "Cholesky | None":
        """None unless H is positive definite."""
        design, pairs, count = self.design, self.design.pairs, len(self.design.factors)
        blocks = design.between(loading.T, gram)
        dense = np.zeros((self.dense_size,) * 2)
        for f, g in (key for key in blocks if key[0] in self.crossed):
            rows, columns = self.places[f, g] - self.dense_start
            dense[rows, columns] = blocks[f, g].ravel()
        roots, coupled, log_determinant = [], {}, 0.0
        for f in self.chain:
            root, logs = _inverse_roots(blocks[f, f], 0 if design.has_levels and f == self.chain[-1] else 1)
            roots.append(root)
            log_determinant += logs
            for g in range(f + 1, count):
                coupled[f, g] = _times(root.take(pairs[f, g].first, axis=2), blocks[f, g])
            for g, h, within in self.updates[f]:
                products = _times(_turned(coupled[f, g]).take(pairs[f, h].first, axis=2), coupled[f, h])
                blocks[g, h] -= _summed(products, within, blocks[g, h].shape[2])
            if self.crossed:
                self.borders[f].subtract_square(_joined(coupled, f, self.crossed), dense)
        if self.crossed:
            dense.ravel()[:: len(dense) + 1] += 1
            # Only the upper triangle is whole. To LAPACK, whose arrays are transposed, it is the lower.
            dense, failed = scipy.linalg.lapack.dpotrf(dense.T, lower=True, overwrite_a=True)
            log_determinant += np.nan if failed else 2 * np.log(dense.diagonal()).sum()
        if not np.isfinite(log_determinant):
            return None
        couplings = [
            tuple(_with_values(places, values) for places in own)
            for f, own in enumerate(self.couplings)
            for values in [_joined(coupled, f, range(f + 1, count))]
        ]
        return Cholesky(self, float(log_determinant), roots, coupled, couplings, dense)


@dataclass(slots=True, eq=False)
class Cholesky:
    """The factors of one H."""

    elimination: Elimination
    log_determinant: float
    roots: list[Floats]
    """R for each factor of the chain."""
    coupled: Blocks
    """F."""
    couplings: list[tuple[Any, ...]]
    """Each F again, and its transpose, as sparse matrices."""
    dense: Floats

    def solve(self, right: Floats) -> Floats:
        """H⁻¹b, for a vector of effects or several side by side."""
        plan, solution = self.elimination, np.array(right, order="C")
        steps = list(enumerate(zip(self.roots, plan.design.effects, strict=False)))
        for f, (root, own) in steps:
            solution[own] = _applied(root, solution[own])
            if f < len(self.couplings):
                solution[own.stop :] -= self.couplings[f][1] @ solution[own]
        if plan.crossed:
            crossed = slice(plan.dense_start, None)
            solution[crossed] = scipy.linalg.lapack.dpotrs(self.dense, solution[crossed], lower=True)[0]
        for f, (root, own) in reversed(steps):
            if f < len(self.couplings):
                solution[own] -= self.couplings[f][0] @ solution[own.stop :]
            solution[own] = _applied(_turned(root), solution[own])
        return solution

    def inverse(self) -> Blocks:
        """C, wherever H is not zero."""
        plan, design = self.elimination, self.elimination.design
        inverse: Blocks = {}
        dense = self.dense
        if plan.crossed:
            dense = scipy.linalg.lapack.dpotri(dense, lower=True)[0].T
            dense += np.triu(dense, 1).T
            for f, g in (key for key in design.pairs if key[0] in plan.crossed):
                shape = (len(design.factors[f].columns), len(design.factors[g].columns), -1)
                inverse[f, g] = dense[tuple(plan.places[f, g] - plan.dense_start)].reshape(shape)
        for f in reversed(plan.chain):
            root = self.roots[f]
            middle = root
            for g, product in self._times_inverse(f, inverse, dense).items():
                groups = design.pairs[f, g].first
                inverse[f, g] = -_times(_turned(root).take(groups, axis=2), product)
                middle = middle + _times(
                    _summed(_times(product, _turned(self.coupled[f, g])), groups, root.shape[2]), root
                )
            inverse[f, f] = _times(_turned(root), middle)
        return inverse

    def _times_inverse(self, f: int, inverse: Blocks, dense: Floats) -> dict[int, Floats]:
        """Y, for each later factor."""
        plan, coupled = self.elimination, self.coupled
        products = {g: np.zeros_like(coupled[f, g]) for g in plan.chain[f + 1 :]}
        if plan.crossed:
            values = plan.borders[f].times(_joined(coupled, f, plan.crossed), dense)
            ends = np.cumsum([coupled[f, g].size for g in plan.crossed])
            for g, own in zip(plan.crossed, np.split(values, ends[:-1]), strict=True):
                products[g] = own.reshape(coupled[f, g].shape)
        for g, h, within in plan.updates[f]:
            shared, groups = inverse[g, h].take(within, axis=2), plan.design.pairs[f, h].first
            products[h] += _times(coupled[f, g].take(groups, axis=2), shared)
            if g < h:
                products[g] += _summed(_times(coupled[f, h], _turned(shared)), groups, products[g].shape[2])
        return products


def _inverse_roots(blocks: Floats, prior: int) -> tuple[Floats, float]:
    """For each block B, the lower-triangular R with R (B + prior I) R' = I; and the summed log-determinants, or NaN."""
    if len(blocks) == 1:
        pivots = blocks + prior
        return 1 / np.sqrt(pivots), np.log(pivots).sum()
    left, roots, logs = blocks.copy(), np.zeros_like(blocks), 0.0
    for at in range(len(blocks)):
        pivots = left[at, at] + prior
        logs += np.log(pivots).sum()
        roots[at, at] = 1
        shares = left[at + 1 :, at, None] / pivots
        left[at + 1 :, at + 1 :] -= shares * left[at, at + 1 :]
        roots[at + 1 :] -= shares * roots[at]
        roots[at] /= np.sqrt(pivots)
    return roots, logs


def _times(left: Floats, right: Floats) -> Floats:
    """The product of each pair of blocks."""
    return np.asarray(left * right if len(right) == 1 else np.einsum("abe,bce->ace", left, right))


def _turned(blocks: Floats) -> Floats:
    return blocks.transpose(1, 0, 2)


def _applied(blocks: Floats, effects: Floats) -> Floats:
    """Each group's block times its effects."""
    if len(blocks) == 1:
        return np.asarray((blocks[0, 0] * effects.T).T)
    by_group = effects.reshape(len(blocks), blocks.shape[2], -1)
    return np.asarray(np.einsum("abe,bem->aem", blocks, by_group).reshape(effects.shape))


def _summed(blocks: Floats, targets: Ints, count: int) -> Floats:
    """The sum of the blocks that have each target."""
    return np.array([[np.bincount(targets, entries, count) for entries in row] for row in blocks], dtype=float)


def _joined(coupled: Blocks, f: int, later: range) -> Floats:
    return np.concatenate([coupled[f, g].ravel() for g in later])


def _with_values(places: Any, values: Floats) -> Any:
    """A sparse matrix with other values, without the checks of a new one."""
    matrix = copy.copy(places)
    matrix.data = values
    return matrix
