"""A `Distributional` likelihood on row blocks: its start, its steps and its limits.

Separation makes every row likelier. These likelihoods also have plateaus, such as no excess zeros or no extra spread,
on which some rows are less likely than nearby, and yet the sum is highest. Newton's method walks out onto one by about
a unit at each step. The margins that it is moving give a direction, and the limit along that is taken if it is no
lower than where the steps ended.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Extent, Rows
from glmlite.solve.cholesky import invert_as_positive
from glmlite.solve.distributional.likelihood import Distributional
from glmlite.solve.likelihood.problem import DIVERGING, LikelihoodProblem, Sides
from glmlite.solve.newton import Budget, Minimum, Objective, descend
from glmlite.solve.solution import Directions

# A first step moves no linear predictor by more than the first, plus the second share of its size. A longer one could
# leap onto a plateau, where nothing would bring it back.
_LONGEST_MOVE, _SHARE_OF_SIZE = 3.0, 0.5
# A row whose log density is this close to that in a limit is on the plateau.
_ON_THE_PLATEAU = 1e-4
# A limit's deviance may be higher by the first, plus the second share, through the rounding of large counts' terms.
_NO_LOWER, _ROUNDING = 1e-6, 1e-9
# With more coefficients a linear program over them all is slow, so the margins that the step moves are tried first.
_MOST_UNKNOWNS = 100


@dataclass(frozen=True, eq=False)
class DistributionalProblem(LikelihoodProblem):
    """Rows to be fitted, with their density."""

    likelihood: Distributional

    @classmethod
    def of(cls, rows: Rows[Block], likelihood: Distributional) -> Self:
        """With the rows' mean weight."""
        weights = likelihood.density.weights
        total, count = rows.reduce(lambda block: (float(weights(block).sum()), len(block) - len(block.absent)))
        return cls(rows, replace(likelihood, mean_weight=total / max(count, 1)))

    def rank_information(self, neutral: Floats) -> Gram:
        """The information itself will not do, as it can be indefinite."""
        return self.rows.reduce(self.likelihood.square_of_margins)

    def expected_information(self, coefficients: Floats) -> Gram:
        return self.rows.reduce(partial(self.likelihood.expected_square, coefficients=coefficients))

    def expected_along(self, coefficients: Floats, axes: Floats) -> Floats:
        return self.expected_information(coefficients).times(axes) @ axes.T

    def start(self, view: View, square: Gram, origin: Floats) -> Floats:
        """Least squares of the density's guesses, over a view and on top of `origin`."""
        likelihood, density = self.likelihood, self.likelihood.density

        def score(block: Block) -> Floats:
            gaps = density.margins @ (density.guess(block) - likelihood.eta(block, origin))
            weighted = np.where(likelihood.informing(block), gaps * density.weights(block), 0.0)
            return np.asarray(likelihood.crossprod(block, density.margins.T @ weighted)[0])

        return np.asarray(origin + invert_as_positive(square.restrict(view)).solve(self.rows.reduce(score)))

    def descend(
        self, objective: Objective, start: Floats, budget: Budget, negligible: Callable[[float, float], bool]
    ) -> Minimum | None:
        if self.likelihood.is_concave:
            return descend(objective, start, budget, negligible)
        return descend(objective, start, budget, negligible, norm=self._length, radius=1.0, longest_last=np.inf)

    def _length(self, coefficients: Floats, step: Floats) -> float:
        likelihood = self.likelihood

        def longest(block: Block) -> Extent:
            sizes, moves = np.abs(likelihood.margins(block, np.array([coefficients, step])))
            return Extent.of((moves * likelihood.informing(block) / (_LONGEST_MOVE + _SHARE_OF_SIZE * sizes)).ravel())

        return self.rows.reduce(longest).high

    def find_separation(self, view: View, rms: Floats, step: Floats, coefficients: Floats) -> Directions | None:
        """The plainest limit comes first. Separation is taken as widely as it goes, so no sign is left to the steps."""
        deviance = self.evaluate(coefficients, False).deviance
        ceiling = deviance + _NO_LOWER * self.likelihood.unit_weight + _ROUNDING * abs(deviance)

        def no_lower(directions: Iterable[Directions | None]) -> Directions | None:
            limits = filter(None, directions)
            return next(
                (own for own in limits if self.going_on(own).evaluate(coefficients, False).deviance <= ceiling), None
            )

        def widest(sides_of: Sides) -> Directions | None:
            return self.search(sides_of, view, rms).find([], thorough=True)

        is_wide = len(view) > _MOST_UNKNOWNS
        return (
            no_lower(self._of_intercepts(view, rms))
            or widest(self.sides_moved_by(step) if is_wide else self.likelihood.sides)
            or no_lower(self._towards_plateaus(view, rms, step, coefficients))
            or (widest(self.likelihood.sides) if is_wide else None)
        )

    def _of_intercepts(self, view: View, rms: Floats) -> Iterator[Directions]:
        """Each linear predictor's own limits, which hold for any new row too."""
        layout = self.likelihood.layout
        for intercept, side in product(np.intersect1d(layout.intercepts, view.columns)[::-1], (1.0, -1.0)):
            yield Directions.of(side * (np.arange(layout.width) == intercept), rms, layout)

    def _towards_plateaus(
        self, view: View, rms: Floats, step: Floats, coefficients: Floats
    ) -> Iterator[Directions | None]:
        """Along the step; and, as that is only noise where it is flat enough, wherever the rows have gone."""
        likelihood = self.likelihood
        if not likelihood.has_plateaus:
            return

        def moved(part: Block) -> Floats:
            moves = likelihood.margins(part, step)
            return np.asarray(np.sign(moves) * (np.abs(moves) > DIVERGING))

        yield self.search(moved, view, rms).find([step], thorough=False)
        yield self.search(partial(_near_limits, likelihood, coefficients), view, rms).find([], thorough=True)


def _near_limits(likelihood: Distributional, coefficients: Floats, block: Block) -> Floats:
    """The side on which each linear predictor is as good as at its limit. Other margins are free."""
    density, eta = likelihood.density, likelihood.eta(block, coefficients)
    here = density.log_density(block, eta).value
    sides = np.full((len(density.margins), len(block)), np.nan)
    for at, own in enumerate(eta):
        is_own = np.arange(len(eta))[:, None] == at
        low, high = (
            np.abs(density.log_density(block, np.where(is_own, end, eta)).value - here) < _ON_THE_PLATEAU
            for end in (-np.inf, np.inf)
        )
        sides[at] = np.where(low & high, np.sign(own), 1.0 * high - low)
    return sides
