"""The random effects' design Z, and the sums Z'WZ wherever they are not zero.

Terms with the same groups make one factor, of k columns and m groups. A vector of effects holds each factor's as
(k, m), one factor after another, and several vectors stand side by side. With the loading Λ, (K, K), which has a block
for each term, the effects are b = Λu in each group, and u is standard normal.

Z'WZ has a (k, k') block for each pair of groups that share a row. For two factors these are stored as one
(k, k', entries) array. The factors come in the order of their elimination: first a chain, in which each is nested in
the next, and then those that are crossed with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats, Ints

Blocks = dict[tuple[int, int], Floats]
"""A symmetric matrix of effects × effects where Z'WZ is not zero, by pairs of factors f ≤ g."""

# Pairs of groups are looked up in a table of all of them, if it has at most this many cells for each row.
_CELLS_FOR_A_ROW = 16
# A product with a dense matrix of so many entries takes less time than the call of a sparse one.
_SMALL = 2**15


class Factor(NamedTuple):
    """The terms that have the same groups."""

    codes: Ints
    groups: int
    """How many there are. Some may have no rows."""
    columns: Floats
    """Columns × rows."""

    @property
    def size(self) -> int:
        return self.groups * len(self.columns)


class Pairs(NamedTuple):
    """The pairs of groups of two factors that share a row, sorted by the first."""

    first: Ints
    second: Ints
    of_row: Ints


def parents(inner: Ints, groups: int, outer: Ints) -> Ints | None:
    """From each row's two groups, the outer one that holds each of the inner `groups`; None unless they are nested."""
    found = np.zeros(groups, dtype=np.intp)
    found[inner] = outer
    return found if np.array_equal(found[inner], outer) else None


def elimination_order(factors: Sequence[Factor]) -> tuple[list[int], list[int]]:
    """The chain of nested factors with the most effects, and the other factors."""
    by_groups = sorted(range(len(factors)), key=lambda at: -factors[at].groups)
    chains: dict[int, list[int]] = {}

    def effects(chain: list[int]) -> int:
        return sum(factors[at].size for at in chain)

    for at in reversed(by_groups):
        holding = (
            chain for outer, chain in chains.items() if parents(*factors[at][:2], factors[outer].codes) is not None
        )
        chains[at] = [at, *max(holding, key=effects, default=[])]
    chain = max(chains.values(), key=effects)
    return chain, [at for at in by_groups if at not in chain]


@dataclass(frozen=True, eq=False)
class RandomDesign:
    """Z. The first `chained` factors are each nested in the next."""

    factors: tuple[Factor, ...]
    chained: int
    has_levels: bool = False
    """Whether the last of these is a fixed factor, whose effects have no prior."""

    def take(self, rows: Bools) -> "RandomDesign":
        """Some rows, with the same effects."""
        factors = (Factor(codes[rows], count, columns[:, rows]) for codes, count, columns in self.factors)
        return RandomDesign(tuple(factors), self.chained, self.has_levels)

    @cached_property
    def effects(self) -> list[slice]:
        """Each factor's place in a vector of effects."""
        return _slices([factor.size for factor in self.factors])

    @cached_property
    def columns(self) -> list[slice]:
        """Each factor's place in the loading."""
        return _slices([len(factor.columns) for factor in self.factors])

    @property
    def size(self) -> int:
        return int(self.effects[-1].stop)

    @cached_property
    def pairs(self) -> dict[tuple[int, int], Pairs]:
        """For each two factors f ≤ g. Within the chain there is one pair for each group of f."""
        return {(f, g): self._pairs(f, g) for f, g in combinations_with_replacement(range(len(self.factors)), 2)}

    def _pairs(self, f: int, g: int) -> Pairs:
        one, other = self.factors[f], self.factors[g]
        if f == g or g < self.chained:
            groups = np.arange(one.groups)
            holding = groups if f == g else parents(one.codes, one.groups, other.codes)
            assert holding is not None
            return Pairs(groups, holding, one.codes)
        keys, cells = one.codes.astype(np.int64) * other.groups + other.codes, one.groups * other.groups
        if cells > _CELLS_FOR_A_ROW * len(keys):
            distinct, of_row = np.unique(keys, return_inverse=True)
        else:
            occurs = np.zeros(cells, dtype=bool)
            occurs[keys] = True
            distinct, of_row = np.flatnonzero(occurs), np.cumsum(occurs)[keys] - 1
        return Pairs(*np.divmod(distinct, other.groups), of_row)

    @cached_property
    def _transposed(self) -> Any:
        """Z'."""
        entries = [
            (place.start + at * factor.groups + factor.codes, column)
            for factor, place in zip(self.factors, self.effects, strict=True)
            for at, column in enumerate(factor.columns)
        ]
        return _by_rows(entries, self.size)

    @cached_property
    def _matrix(self) -> Any:
        return self._transposed.T

    def times(self, effects: Floats) -> Floats:
        """Zb."""
        return np.asarray(self._matrix @ effects)

    def sums(self, values: Floats) -> Floats:
        """Z'v."""
        return np.asarray(self._transposed @ values)

    def cross_products(self, weights: Floats) -> Any:
        """Z'WZ as one matrix."""
        transposed = scipy.sparse.csr_array(self._transposed)
        return scipy.sparse.csr_array(transposed.multiply(weights) @ transposed.T)

    def loaded(self, loading: Floats, effects: Floats) -> Floats:
        """The product of a (K, K) matrix, such as Λ, with the effects of each group."""
        if len(loading) == 1:
            return np.asarray(loading[0, 0] * effects)
        product = np.empty_like(effects, order="C")
        for own, place in zip(self.columns, self.effects, strict=True):
            width = own.stop - own.start
            np.dot(loading[own, own], effects[place].reshape(width, -1), out=product[place].reshape(width, -1))
        return product

    def outer(self, left: Floats, right: Floats) -> Floats:
        """The sum of lr' over the groups, and over vectors that stand side by side: the gradient in Λ of l'Λr."""
        sums = np.zeros((self.columns[-1].stop,) * 2)
        for own, place in zip(self.columns, self.effects, strict=True):
            width = own.stop - own.start
            sums[own, own] = np.dot(left[place].reshape(width, -1), right[place].reshape(width, -1).T)
        return sums

    @cached_property
    def _products(self) -> tuple[Any, Any, dict[tuple[int, int], tuple[slice, Ints]]]:
        """The matrix that takes w to Z'WZ's distinct entries, its transpose, and where each block's are."""
        entries, start = [], 0
        places: dict[tuple[int, int], tuple[slice, Ints]] = {}
        for (f, g), pairs in self.pairs.items():
            left, right, count = self.factors[f].columns, self.factors[g].columns, len(pairs.first)
            cells = [(a, b) for a in range(len(left)) for b in range(len(right)) if f < g or a <= b]
            entries += [(start + at * count + pairs.of_row, left[a] * right[b]) for at, (a, b) in enumerate(cells)]
            positions = np.empty((len(left), len(right)), dtype=np.intp)
            for at, (a, b) in enumerate(cells):
                positions[a, b] = positions[(b, a) if f == g else (a, b)] = at
            places[f, g] = slice(start, start := start + len(cells) * count), positions
        matrix = _by_rows(entries, start)
        return matrix, matrix.T, places

    def gram(self, weights: Floats) -> Blocks:
        """Z'WZ."""
        matrix, _, places = self._products
        sums = matrix @ weights
        return {key: sums[own].reshape(at[-1, -1] + 1, -1)[at] for key, (own, at) in places.items()}

    def quadratic_forms(self, blocks: Blocks) -> Floats:
        """The value z'Bz in each row."""
        _, transposed, places = self._products
        entries = np.zeros(transposed.shape[1])
        for (f, g), (own, positions) in places.items():
            distinct = entries[own].reshape(positions[-1, -1] + 1, -1)
            for at, values in zip(positions, blocks[f, g], strict=True):
                distinct[at] += values if f == g else 2 * values
        return np.asarray(transposed @ entries)

    def between(self, loading: Floats, blocks: Blocks) -> Blocks:
        """LBL', for a (K, K) matrix L."""
        own = [loading[columns, columns] for columns in self.columns]
        return {(f, g): _from_left(own[f], _from_right(block, own[g])) for (f, g), block in blocks.items()}

    def trace_slopes(self, gram: Blocks, loading: Floats, inverse: Blocks) -> Floats:
        """The gradient in Λ of ½ log |I + Λ'Z'WZΛ|, from that matrix's inverse."""
        slopes = np.zeros_like(loading)
        for (f, g), block in inverse.items():
            one, other, sums = self.columns[f], self.columns[g], gram[f, g]
            half = _from_right(block, loading[other, other])
            slopes[one, one] += np.dot(sums.reshape(len(sums), -1), half.reshape(len(half), -1).T)
            if f < g:
                slopes[other, other] += np.einsum("abe,ace->bc", sums, _from_left(loading[one, one], block))
        return slopes


def _from_left(matrix: Floats, blocks: Floats) -> Floats:
    """M B, for each block."""
    if len(matrix) == 1:
        return np.asarray(matrix[0, 0] * blocks)
    return np.asarray(np.dot(matrix, blocks.reshape(len(blocks), -1)).reshape(blocks.shape))


def _from_right(blocks: Floats, matrix: Floats) -> Floats:
    """B M', for each block."""
    return np.asarray(matrix[0, 0] * blocks if len(matrix) == 1 else matrix @ blocks)


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _by_rows(entries: Sequence[tuple[Ints, Floats]], size: int) -> Any:
    """A matrix with a column for each row of the data, which has one of each of the (positions, values)."""
    rows, count = len(entries[0][0]), len(entries)
    index = np.int32 if max(rows * count, size) < 2**31 else np.int64
    positions, values = np.empty((rows, count), dtype=index), np.empty((rows, count))
    for at, (own_positions, own_values) in enumerate(entries):
        positions[:, at], values[:, at] = own_positions, own_values
    if rows * size <= _SMALL:
        dense = np.zeros((rows, size))
        dense[np.arange(rows)[:, None], positions] = values
        return dense.T
    starts = np.arange(0, rows * count + 1, count, dtype=index)
    return scipy.sparse.csc_array((values.ravel(), positions.ravel(), starts), (size, rows))
