"""A `Likelihood` on row blocks: its passes, its rank, and the search for separation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Extent, Rows, merge_all
from glmlite.solve.cholesky import STEP_INFLATION, InverseGram, eliminate, invert, invert_as_positive, weighted_gram
from glmlite.solve.likelihood.base import Likelihood, RowDerivatives
from glmlite.solve.newton import Budget, Evaluation, Minimum, Objective, descend
from glmlite.solve.rank import Basis, find_basis
from glmlite.solve.separation import Constraints, Search
from glmlite.solve.solution import Directions
from glmlite.solve.spectra import diagonal_norms, inverse_root, scaled_spectrum

T = TypeVar("T")
Sides = Callable[[Block], Any]
"""For each margin: +1 or −1 if it may run off that way, 0 if it is held, and NaN if it is free."""

DIVERGING = 0.01
"""Near a finite estimate Newton's step is far shorter than this share of a unit; on the way to infinity, far longer."""
# A block's deviance above this comes from an outcome of probability zero, whose logarithm is cut off at −1e300.
_IMPOSSIBLE = 1e290


class Derivatives(NamedTuple):
    """What one pass returns. An invalid block gives an infinite deviance and nothing else."""

    deviance: float
    score: Floats | None = None
    information: Gram | None = None


@dataclass(frozen=True, eq=False)
class Parts(Rows[Any]):
    """Short pieces of blocks, changed as they are visited and never kept."""

    rows: Rows[Block]
    likelihood: Likelihood
    change: Callable[[Block], Any]

    def reduce(self, statistic: Callable[[Any], T]) -> T:
        likelihood, change = self.likelihood, self.change
        return self.rows.reduce(lambda block: merge_all(statistic(change(part)) for part in likelihood.parts(block)))

    def map(self, change: Callable[[Any], T]) -> Rows[T]:
        first = self.change
        return replace(self, change=lambda part: change(first(part)))


@dataclass(frozen=True, eq=False)
class LikelihoodProblem:
    """Rows to be fitted, with their likelihood."""

    rows: Rows[Block]
    likelihood: Likelihood

    @property
    def parts(self) -> Rows[Block]:
        return Parts(self.rows, self.likelihood, lambda part: part)

    def in_the_limit(self, recession: Directions | None) -> Self:
        return replace(self, likelihood=replace(self.likelihood, recession=recession))

    def with_offset_times(self, share: float) -> "LikelihoodProblem":
        return replace(self, rows=self.rows.map(lambda block: replace(block, offset=share * block.offset)))

    def largest_shift(self, move: Floats) -> float:
        """In units, the most that the offset or a move of the coefficients adds to a margin."""
        likelihood = self.likelihood

        def sizes(block: Block) -> Extent:
            moves = np.abs(likelihood.margins(block, move)).max(axis=0) if move.any() else 0.0
            return Extent.of(np.abs(block.offset) + moves)

        return self.rows.reduce(sizes).high / likelihood.unit

    def rank_information(self, neutral: Floats) -> Gram | None:
        """Σ w aa' over the rows a of the margins, for any positive weights; None if the coefficients are invalid."""
        deviance, _, information = self.evaluate(neutral, True)
        return information if np.isfinite(deviance) else None

    def expected_information(self, coefficients: Floats) -> Gram:
        """Fisher's information."""
        return self._expected(coefficients, self.likelihood.information)

    def expected_along(self, coefficients: Floats, axes: Floats) -> Floats:
        """The same, with each of `axes` as an axis."""
        return self._expected(coefficients, partial(self.likelihood.information_along, vectors=axes))

    def _expected(self, coefficients: Floats, statistic: Callable[[Block, RowDerivatives], T]) -> T:
        likelihood = self.likelihood

        def of_part(part: Block) -> T:
            blocks = likelihood.expected(part, coefficients)
            return merge_all(statistic(block, likelihood.derivatives(block, coefficients)) for block in blocks)

        return self.parts.reduce(of_part)

    def evaluate(self, coefficients: Floats, curvature: bool) -> Derivatives:
        likelihood = self.likelihood

        def visit(block: Block) -> Derivatives:
            derivatives = likelihood.derivatives(block, coefficients)
            if not derivatives.deviance < _IMPOSSIBLE:
                return Derivatives(np.inf)
            score = likelihood.crossprod(block, derivatives.gradient)[0]
            information = likelihood.information(block, derivatives) if curvature else None
            return Derivatives(derivatives.deviance, score, information)

        return self.rows.reduce(visit)

    def objective(self, view: View, most_inflation: float = STEP_INFLATION, damping: Gram | None = None) -> Objective:
        """The deviance over a view. Steps need fewer digits of the inverse than standard errors do."""

        def evaluation(coefficients: Floats, curvature: bool) -> Evaluation | None:
            deviance, score, information = self.evaluate(coefficients, curvature)
            if score is None or not np.isfinite(deviance + score.sum()):
                return None
            if information is None:
                return Evaluation(deviance, score, None)
            if not information.is_finite:
                return None
            whole = information if damping is None else information + damping
            gram = whole.restrict(view)
            found: InverseGram | None = None

            def inverse() -> InverseGram:
                nonlocal found
                found = found or invert(gram, most_inflation) or self._invert(gram, coefficients, most_inflation)
                return found

            return Evaluation(deviance, score, inverse, whole)

        return evaluation

    def descend(
        self, objective: Objective, start: Floats, budget: Budget, negligible: Callable[[float, float], bool]
    ) -> Minimum | None:
        """Newton's method on one of its objectives."""
        return descend(objective, start, budget, negligible)

    def _invert(self, gram: Gram, coefficients: Floats, most_inflation: float) -> InverseGram:
        """Count all the curvature as positive. If need be, measure it again along axes that nearly whiten it."""
        likelihood = self.likelihood
        inverse = invert_as_positive(gram)
        schur = eliminate(gram, inverse.block_root)[1]
        if np.abs(scaled_spectrum(schur, diagonal_norms(gram.square))[1]).min(initial=1.0) * most_inflation > 1:
            return inverse
        axes = inverse.dense_axes()
        again = self.parts.reduce(
            lambda part: likelihood.information_along(part, likelihood.derivatives(part, coefficients), axes)
        )
        return replace(inverse, root=inverse_root(again) @ inverse.root)

    def _margins(self, sides_of: Sides) -> Rows[Constraints]:
        """The margins that are still informing, as constraints on the coefficients."""
        likelihood = self.likelihood

        def constraints(part: Block) -> Constraints:
            margins = likelihood.placement(part.design).rows(part.design, partial(likelihood.margins, part))
            informing = np.broadcast_to(likelihood.informing(part), (len(margins) // max(len(part), 1), len(part)))
            sides = np.where(informing, sides_of(part), np.nan).ravel()
            return Constraints(margins, np.nan_to_num(sides), (sides == 0).astype(float))

        return self.parts.map(constraints)

    def basis(self, view: View, information: Gram, total: float) -> Basis:
        """The independent columns."""
        layout, margins = self.likelihood.layout, self._margins(lambda _: 0.0)
        if (view.held_intercepts is not None or self.likelihood.recession) and len(view):
            # A column can cancel against a held intercept, or in a limit, and leave only rounding in the information.
            information, total = weighted_gram(layout, margins, lambda block: block.held)
        found = find_basis(information.restrict(view), total, layout, margins, lambda block: block.held)
        return replace(found, inverse=None)

    def diverges(self, step: Floats) -> bool:
        """Whether a step is as long as those on the way to infinity are."""
        likelihood = self.likelihood

        def moves(block: Block) -> Extent:
            return Extent.of(np.abs(likelihood.margins(block, step) * likelihood.informing(block)).ravel())

        return self.rows.reduce(moves).high > DIVERGING * likelihood.unit

    def find_separation(self, view: View, rms: Floats, step: Floats, coefficients: Floats) -> Directions | None:
        """A direction of recession: among the margins that a step moves, or failing that among all."""
        searches = (self.search(sides_of, view, rms) for sides_of in (self.sides_moved_by(step), self.likelihood.sides))
        return next(filter(None, (search.find([step, coefficients], thorough=True) for search in searches)), None)

    def sides_moved_by(self, step: Floats) -> Sides:
        """The likelihood's sides where a step moves a margin towards them. All other margins are held."""
        likelihood = self.likelihood

        def moved(part: Block) -> Floats:
            sides = likelihood.sides(part)
            return sides * (sides * likelihood.margins(part, step) > DIVERGING * likelihood.unit)

        return moved

    def search(self, sides_of: Sides, view: View, rms: Floats) -> Search:
        """That for a direction which moves the margins only towards some sides."""
        return Search(self._margins(sides_of), self.likelihood.layout, view, rms)

    def going_on(self, direction: Directions) -> Self:
        """The problem in the limit along one more direction."""
        recession = self.likelihood.recession
        return self.in_the_limit(recession.then(direction) if recession else direction)


def view_without(view: View, columns: Ints) -> View:
    """The view, less any of these columns that it has."""
    return view.only(np.flatnonzero(np.isin(view.columns, columns, invert=True)))


def root_mean_squares(information: Gram, total: float) -> Floats:
    """The scale of each column, from weights that sum to `total`; 1 for an empty one."""
    norms = information.norms() / np.sqrt(total)
    return np.where(norms == 0, 1.0, norms)
