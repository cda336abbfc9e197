"""Separation: directions of recession, along which a likelihood rises for ever.

Each linear predictor, or margin between two outcomes, is a'β for a row a of some design. A candidate row has a side
σ = ±1, towards which its outcome grows likelier without limit. The others are held. A direction of recession d has

    a'd = 0 in every held row,    σ a'd ≥ 0 in every candidate,    σ a'd > 0 in at least one.

The first puts d in the held rows' null space: d = N'u, with N (k, p). The linear program then maximises Σ σ a'd over
−1 ≤ u ≤ 1, subject to the second. Its maximum is positive if and only if there is such a direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout, View
from glmlite.engine.rows import Extent, Rows
from glmlite.engine.split import SplitRows
from glmlite.solve.cholesky import weighted_gram
from glmlite.solve.linear_program import Cuts, LinearProgram, most_violated
from glmlite.solve.rank import Basis, find_basis
from glmlite.solve.solution import Directions

# A hint may move a row the wrong way by only this share of the usual tolerance. Beside one group that has run very
# far, another's finite coefficients would otherwise pass for rounding.
_HINT_TOLERANCE = 1e-4
# Some row must move by this many tolerances, so that rounding alone never passes for separation.
_CLEAR_MARGIN = 100
# In columns of unit size, a smaller maximum is taken for zero, since the solver's own tolerance can give as much.
_ZERO_MAXIMUM = 1e-7


@dataclass(frozen=True, eq=False)
class Constraints:
    """A block of constraints on a direction, one in each row of `design`."""

    design: Design | SplitRows
    sides: Floats
    """For a candidate, +1 or −1: the way in which it may diverge. Otherwise 0."""
    held: Floats
    """1 for a row that must not move."""


@dataclass(frozen=True, eq=False)
class Search:
    """The search for a direction of recession in a view's columns."""

    constraints: Rows[Constraints]
    layout: Layout
    view: View
    rms: Floats

    def find(self, hints: Sequence[Floats], *, thorough: bool) -> Directions | None:
        """A direction of recession. Diverging iterations point along one, so `hints` are tried first.

        A hint that works proves separation. Only the linear program, run if `thorough`, can rule it out.
        """
        gram, total = weighted_gram(self.layout, self.constraints, lambda block: block.held)
        basis = find_basis(gram.restrict(self.view), total, self.layout, self.constraints, lambda block: block.held)
        if basis.null is None:
            return None
        for hint in hints:
            if directions := self._separating(basis.along_null(hint), _HINT_TOLERANCE):
                return directions
        return self._separating(self._widest_direction(basis), 1.0) if thorough else None

    def _separating(self, direction: Floats, slack: float) -> Directions | None:
        directions = Directions.of(direction, self.rms, self.layout)
        moves = self.constraints.reduce(lambda block: Extent.of(block.sides * block.design.times(direction)))
        return (
            directions
            if moves.low >= -slack * directions.tolerances[0] and moves.high > _CLEAR_MARGIN * directions.tolerances[0]
            else None
        )

    def _widest_direction(self, basis: Basis) -> Floats:
        """A direction that moves every candidate that can be moved, as a sum of the program's solutions."""
        null = basis.null.multiply(1 / (abs(basis.null) @ self.rms)[:, None]).tocsr()

        def violated(shares: Floats) -> Cuts:
            direction = null.T @ shares

            def worst(block: Constraints) -> Cuts:
                moves = block.sides * block.design.times(direction)
                rows = most_violated(moves)
                normals = (null @ block.design.take(rows).to_array().T * block.sides[rows]).T
                return Cuts(normals, np.zeros(len(rows)), moves[rows])

            return self.constraints.reduce(worst)

        program = LinearProgram([(-1.0, 1.0)] * null.shape[0], violated)
        total = np.zeros(self.layout.width)
        for _ in range(null.shape[0]):
            gains = null @ self._sum_of_unmoved(total)
            shares = program.maximise(gains / (np.abs(gains).max() or 1.0))
            if shares is None or gains @ shares < _ZERO_MAXIMUM:
                break
            total = total + null.T @ shares
        return total

    def _sum_of_unmoved(self, direction: Floats) -> Floats:
        directions = Directions.of(direction, self.rms, self.layout)
        return self.constraints.reduce(
            lambda block: block.design.crossprod(block.sides * (directions.signs(block.design) == 0))
        )


def whole_recession(
    recession: Directions | None, remaining: Basis, rms: Floats, layout: Layout
) -> tuple[Directions | None, Floats]:
    """All the directions in which an estimate diverges, and +1, −1 or 0 for what they do to the user's coefficients.

    `recession` has those that were found, and `remaining` is the basis of the rows that these do not move.
    """
    if recession is None:
        return None, np.zeros(layout.width)
    # The remaining rows' null space is free to diverge too, in either direction.
    if undetermined := remaining.null_space(rms, layout):
        recession = recession.then(undetermined)
    return recession, signs_of_coefficients(recession, rms, layout)


def signs_of_coefficients(directions: Directions, rms: Floats, layout: Layout) -> Floats:
    """+1, −1 or 0 for what the first direction that moves each of the user's coefficients does to it."""
    effects = layout.uncentred(directions.vectors) * rms
    # An intercept is an extrapolation to zero, which magnifies rounding.
    effects[:, layout.intercepts] /= 1 + np.abs(layout.intercept_shifts / rms) @ directions.vectors.any(axis=0)
    return directions.first_signs(effects)
