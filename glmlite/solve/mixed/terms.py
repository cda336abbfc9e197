"""Random-effects terms as the solver takes them: with orthonormal columns, and gathered into factors.

A term's columns z become T'z, of mean square 1, so that no predictor needs rescaling. Its effects in the user's units
are then T b, and their covariance has the root TΛ. A column that the earlier ones explain has a row of zeros in T.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats, is_constant
from glmlite.engine.design import RandomRows
from glmlite.solve.mixed.design import Blocks, Factor, RandomDesign, elimination_order

# As for the fixed effects, a column is aliased if the earlier ones leave less than this share of its norm.
_ALIASED = 1e-11
# A new row may leave the span of the fit's by this share of the columns' sizes, which is their rounding.
_ESTIMABLE = 1e-9


@dataclass(frozen=True, eq=False)
class RandomTerms:
    """The design of some terms, and the way back to each."""

    design: RandomDesign
    factors: tuple[int, ...]
    """Each term's."""
    places: tuple[slice, ...]
    """Each term's in the loading."""
    transforms: tuple[Floats, ...]
    """T for each term, as its columns × those that are not aliased."""
    null_spaces: tuple[Floats, ...]
    """For each term, a row for each aliased column, whose last entry is at that column. Its product with a row of
    the term is above 1 only if that row is not estimable."""

    @classmethod
    def of(cls, terms: Sequence[RandomRows], counts: Sequence[int]) -> "RandomTerms":
        """From each term's rows and number of groups."""
        columns, transforms, null_spaces = zip(*(_orthonormal(term.columns) for term in terms), strict=True)
        sharing: dict[int, list[int]] = {}
        for at, term in enumerate(terms):
            alike = (
                own for own in sharing if counts[own] == counts[at] and np.array_equal(terms[own].codes, term.codes)
            )
            sharing.setdefault(next(alike, at), []).append(at)
        members = list(sharing.values())
        factors = [
            Factor(
                terms[first].codes, counts[first], np.vstack([columns[at] for at in own]) if own[1:] else columns[first]
            )
            for first, own in sharing.items()
        ]
        chain, crossed = elimination_order(factors)
        factor_of, places, start = [0] * len(terms), [slice(0)] * len(terms), 0
        for position, factor in enumerate(chain + crossed):
            for at in members[factor]:
                factor_of[at], places[at] = position, slice(start, start := start + len(columns[at]))
        design = RandomDesign(tuple(factors[at] for at in chain + crossed), len(chain))
        return cls(design, tuple(factor_of), tuple(places), transforms, null_spaces)

    def within_factor(self, term: int) -> slice:
        """A term's columns among its factor's."""
        first = self.design.columns[self.factors[term]].start
        return slice(self.places[term].start - first, self.places[term].stop - first)

    def effects(self, standard: Floats) -> tuple[Floats, ...]:
        """A vector of effects as each term's, columns × groups, in the user's units."""
        design = self.design
        return tuple(
            transform @ standard[design.effects[f]].reshape(-1, design.factors[f].groups)[self.within_factor(term)]
            for term, (f, transform) in enumerate(zip(self.factors, self.transforms, strict=True))
        )

    def conditional_errors(self, loading: Floats, inverse: Blocks) -> tuple[Floats, ...]:
        """As `effects`, for their conditional standard deviations."""
        spreads = self.design.between(loading, {(f, g): block for (f, g), block in inverse.items() if f == g})
        return tuple(
            np.sqrt(np.einsum("ia,abe,ib->ie", transform, self.own_blocks(term, spreads), transform).clip(0))
            for term, transform in enumerate(self.transforms)
        )

    def own_blocks(self, term: int, blocks: Blocks) -> Floats:
        """A term's block for each of its groups."""
        own = self.within_factor(term)
        return blocks[self.factors[term], self.factors[term]][own, own]


def _orthonormal(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns of unit mean square and no correlation, T, and the null space. By Gram-Schmidt, twice for each."""
    width, count = columns.shape
    if width == 1 and is_constant(columns[0], 1):
        return columns, np.ones((1, 1)), np.empty((0, 1))
    units, transform, rank = np.empty((width, count)), np.zeros((width, width)), 0
    sizes, null = np.sqrt(np.square(columns).mean(axis=1)), []
    for column, combination in zip(columns, np.eye(width), strict=True):
        left = column
        for _ in range(2):
            shares = units[:rank] @ left / count
            left, combination = left - shares @ units[:rank], combination - transform[:, :rank] @ shares
        if (norm := np.linalg.norm(left)) > _ALIASED * np.linalg.norm(column):
            units[rank], transform[:, rank] = left * np.sqrt(count) / norm, combination * np.sqrt(count) / norm
            rank += 1
        else:
            null.append(combination / (_ESTIMABLE * np.abs(combination) @ sizes or _ESTIMABLE))
    return units[:rank], transform[:, :rank], np.reshape(null, (len(null), width))
