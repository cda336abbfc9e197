"""A large fixed factor as one more factor of the random effects' design, but with no prior.

With its columns F, the matrix H gains the rows [F'WA  F'WF]. The factors that are nested in it are eliminated first,
which leaves its block a diagonal D. The q other effects come after it, with the Schur complement S = LL', so

    (F'V⁻¹F)⁻¹ = D⁻¹ + R'R,    R = L⁻¹B'D⁻¹,

where B, (levels, q), is what is left of their cross-products. No matrix of levels × levels is formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.solve.covariance import Covariance
from glmlite.solve.mixed.cholesky import Cholesky, Elimination
from glmlite.solve.mixed.design import Factor, RandomDesign, elimination_order, parents


class Nesting(NamedTuple):
    """The positions of some random factors: a chain that is nested in the fixed factor, and the others."""

    chain: list[int]
    crossed: list[int]

    @classmethod
    def of(cls, factors: Sequence[Factor], codes: Ints) -> "Nesting":
        inner = [at for at, own in enumerate(factors) if parents(own.codes, own.groups, codes) is not None]
        chain = [inner[at] for at in elimination_order([factors[at] for at in inner])[0]] if inner else []
        return cls(chain, [at for at in range(len(factors)) if at not in chain])


@dataclass(frozen=True, eq=False)
class Joint:
    """The random effects with any such factor among them. Without one, they are as they were."""

    elimination: Elimination
    random: Ints | slice
    """Where the random effects are, in their own order."""
    places: Ints | slice
    """Where their columns are in the loading."""

    @classmethod
    def plain(cls, elimination: Elimination) -> "Joint":
        return cls(elimination, slice(None), slice(None))

    @classmethod
    def of(cls, design: RandomDesign, levels: Factor, nesting: Nesting) -> "Joint":
        order, factors = [*nesting.chain, len(design.factors), *nesting.crossed], (*design.factors, levels)
        joint = RandomDesign(tuple(factors[at] for at in order), len(nesting.chain) + 1, has_levels=True)
        positions = np.argsort(order)[:-1]
        random, places = (np.r_[tuple(own[at] for at in positions)] for own in (joint.effects, joint.columns))
        return cls(Elimination(joint), random, places)

    @cached_property
    def design(self) -> RandomDesign:
        return self.elimination.design

    @cached_property
    def factor(self) -> Factor | None:
        return self.design.factors[self.design.chained - 1] if self.design.has_levels else None

    @cached_property
    def levels(self) -> slice:
        """Where its coefficients are."""
        return self.design.effects[self.design.chained - 1] if self.design.has_levels else slice(0)

    @cached_property
    def count(self) -> int:
        return self.factor.groups if self.factor else 0

    def loading(self, loading: Floats) -> Floats:
        """Λ, with a 1 for the levels."""
        if isinstance(self.places, slice):
            return loading
        whole = np.eye(len(loading) + 1)
        whole[np.ix_(self.places, self.places)] = loading
        return whole

    def covariance(self, cholesky: Cholesky) -> Covariance:
        """(F'V⁻¹F)⁻¹."""
        spreads, root = cholesky.roots[-1][0, 0], np.empty((0, self.count))
        if self.elimination.crossed:
            root = scipy.linalg.solve_triangular(cholesky.dense, cholesky.couplings[-1][1].toarray(), lower=True)
        return Covariance(root * spreads, np.ones(len(root)), np.square(spreads))

    def crossed_squares(self, weights: Floats) -> Floats:
        """F'(w zₐ z_b), in rows, for each pair of columns in each group of the crossed factors."""
        assert self.factor
        codes, count, (entries,) = self.factor
        sums: list[Floats] = [np.empty(0)]
        for own in self.design.factors[self.design.chained :]:
            cells = own.codes.astype(np.intp) * count + codes
            for a, b in zip(*np.tril_indices(len(own.columns)), strict=True):
                products = weights * entries * own.columns[a] * own.columns[b]
                sums.append(np.asarray(np.bincount(cells, products, own.groups * count), dtype=float))
        return np.concatenate(sums).reshape(-1, count)


@dataclass(frozen=True, eq=False)
class Columns:
    """X. The coefficients of the levels, if there are any, come before those of the dense columns."""

    dense: Floats
    """Columns × rows."""
    joint: Joint

    def __len__(self) -> int:
        return self.joint.count + len(self.dense)

    def times(self, coefficients: Floats) -> Floats:
        """Xβ."""
        if not (factor := self.joint.factor):
            return np.asarray(np.dot(coefficients, self.dense))
        return np.asarray(np.dot(coefficients[factor.groups :], self.dense) + self.of_levels(coefficients))

    def sums(self, values: Floats) -> Floats:
        """X'v."""
        sums = np.dot(self.dense, values)
        return np.concatenate([self.by_level(values), sums]) if self.joint.factor else np.asarray(sums)

    def of_levels(self, coefficients: Floats) -> Floats:
        """The levels' part of Xβ."""
        assert self.joint.factor
        codes, _, (entries,) = self.joint.factor
        return np.asarray(coefficients.take(codes) * entries)

    def by_level(self, values: Floats) -> Floats:
        """F'v."""
        assert self.joint.factor
        codes, count, (entries,) = self.joint.factor
        return np.asarray(np.bincount(codes, values * entries, count), dtype=float)

    def least_squares(self, values: Floats) -> Floats:
        """The β for which Xβ is closest to some values."""
        if not (factor := self.joint.factor):
            return _least_squares(self.dense, values)
        both = np.vstack([self.dense, values])
        means = np.array([self.by_level(own) for own in both]) / self.by_level(factor.columns[0])
        means = np.nan_to_num(means)
        both -= [self.of_levels(own) for own in means]
        dense = _least_squares(both[:-1], both[-1])
        return np.concatenate([means[-1] - dense @ means[:-1], dense])


def _least_squares(columns: Floats, values: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(columns @ columns.T, columns @ values, rcond=None)[0])
