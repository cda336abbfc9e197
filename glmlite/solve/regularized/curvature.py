"""The curvature H = X'WX of a working set of columns, and solves with its active part plus a ridge, H + diag(r).

A column for every level, or more columns than rows, makes H singular. So each diagonal entry gains a tiny share of
itself. That changes no fixed point, since the score stays exact: it only makes the step along a flat direction long
but finite, and the first coefficient to reach zero then ends that step.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy

from glmlite.arrays import TINY, Bools, Floats
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import Layout
from glmlite.errors import DataError

# The shares that are tried in turn. Rounding in X'WX is ordinarily far below the first.
_DAMPINGS = (1e-11, 1e-8, 1e-5, 1e-2)
# Conjugate gradients stop at this share of the first residual. The next pass over the rows mends what is left.
_RESIDUAL, _MOST_PRODUCTS = 2e-3, 200
# A solve by conjugate gradients takes about as long as this many multiplications in a factorisation, for each entry
# of the design. A code counts as several entries.
_COST_OF_AN_ENTRY, _ENTRIES_IN_A_CODE = 600, 4


class Curvature(ABC):
    """X'WX over a working set. Vectors have an entry for each of its columns."""

    is_worth_keeping: ClassVar[bool]
    """Whether a new one costs much more than the pass that gives its weights."""

    @staticmethod
    @abstractmethod
    def of_block(design: Design, weights: Floats) -> Any:
        """A block's part, which merges with the others'."""

    @abstractmethod
    def __init__(self, layout: Layout, merged: Any, /) -> None: ...

    @property
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @abstractmethod
    def times(self, vector: Floats) -> Floats: ...

    @abstractmethod
    def solve(self, active: Bools, ridge: Floats, score: Floats) -> Floats:
        """The step of the active columns, with zeros for the others."""


def is_cheaper_unformed(layout: Layout, rows: int) -> bool:
    """Whether products with the rows would solve sooner than a factorisation, as for a ridge with many columns."""
    apart = 0 if layout.diagonal_group is None else len(layout.groups[layout.diagonal_group].columns)
    rest = layout.width - apart
    entries = rows * (len(layout.dense) + _ENTRIES_IN_A_CODE * len(layout.groups))
    return rest**2 * (rest / 3 + apart) > _COST_OF_AN_ENTRY * entries


class Formed(Curvature):
    """Solves by Cholesky, after eliminating the largest factor's diagonal block. The last factor is kept."""

    is_worth_keeping = True

    @staticmethod
    def of_block(design: Design, weights: Floats) -> GramSums:
        return design.gram(weights)

    def __init__(self, layout: Layout, sums: GramSums, /) -> None:
        self._gram = Gram.assemble(layout, sums)
        self._factored: bytes | None = None

    @cached_property
    def diagonal(self) -> Floats:
        return np.square(self._gram.norms())

    def times(self, vector: Floats) -> Floats:
        gram = self._gram
        return np.asarray(gram.times(vector[None])[0] if len(gram.apart) else np.dot(gram.square, vector))

    def solve(self, active: Bools, ridge: Floats, score: Floats) -> Floats:
        if (key := active.tobytes() + ridge.tobytes()) != self._factored:
            self._factor(active, ridge)
            self._factored = key
        step, rest, apart = np.zeros(len(score)), self._rest, self._apart
        own = score[rest]
        if len(apart):
            scaled = score[apart] / self._roots
            own = own - np.dot(self._coupling, scaled)
        if len(rest):
            solve = scipy.linalg.blas.dtrsv
            step[rest] = own = solve(self._triangle, solve(self._triangle, own, lower=True), lower=True, trans=1)
        if len(apart):
            step[apart] = (scaled - np.dot(own, self._coupling)) / self._roots
        return step

    def _factor(self, active: Bools, ridge: Floats) -> None:
        gram = self._gram
        in_rest, in_apart = active[gram.rest].nonzero()[0], active[gram.apart].nonzero()[0]
        self._rest, self._apart = gram.rest[in_rest], gram.apart[in_apart]
        for damping in _DAMPINGS:
            added = ridge + damping * self.diagonal + TINY
            square = gram.square.take(in_rest, 0).take(in_rest, 1)
            square.flat[:: len(square) + 1] += added[self._rest]
            if len(in_apart):
                self._roots = np.sqrt((self.diagonal + added)[self._apart])
                self._coupling = gram.cross.take(in_rest, 0).take(in_apart, 1) / self._roots
                square -= np.dot(self._coupling, self._coupling.T)
            self._triangle, failed = scipy.linalg.lapack.dpotrf(square.T, lower=True, clean=False, overwrite_a=True)
            if not failed:
                return
        raise DataError("The squares of some columns, or their weights, are too large to add up. Rescale them.")


class Unformed(Curvature):
    """Solves by conjugate gradients, from blocks of rows in memory and their weights."""

    is_worth_keeping = False

    @staticmethod
    def of_block(design: Design, weights: Floats) -> list[tuple[Design, Floats]]:
        return [(design, weights)]

    def __init__(self, layout: Layout, blocks: Sequence[tuple[Design, Floats]], /) -> None:
        self._blocks = blocks

    @cached_property
    def diagonal(self) -> Floats:
        return np.asarray(sum(design.squared().crossprod(weights) for design, weights in self._blocks))

    def times(self, vector: Floats) -> Floats:
        return np.asarray(sum(design.crossprod(weights * design.times(vector)) for design, weights in self._blocks))

    def solve(self, active: Bools, ridge: Floats, score: Floats) -> Floats:
        added = ridge + _DAMPINGS[1] * self.diagonal + TINY
        # In these units the matrix has ones on its diagonal, and nothing for the columns that are not active.
        units = active / np.sqrt(self.diagonal + added)

        def times(scaled: Floats) -> Floats:
            return np.asarray(units * (self.times(units * scaled) + added * units * scaled))

        matrix = scipy.sparse.linalg.LinearOperator((len(score),) * 2, times, dtype=float)
        return np.asarray(
            units * scipy.sparse.linalg.cg(matrix, units * score, rtol=_RESIDUAL, maxiter=_MOST_PRODUCTS)[0]
        )
