"""The same model again, on the same blocks, with some coefficients held fixed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.view import View
from glmlite.errors import DataError
from glmlite.solve.control import Budget, Control
from glmlite.solve.inverse import Inverse, invert
from glmlite.solve.newton import Objective, descend
from glmlite.solve.probe import Probe
from glmlite.solve.solution import Solution

_WARM_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class Refit:
    """The least deviance, with Firth's penalty if any, and the centred coefficients that give it."""

    deviance: float
    rank: int
    coefficients: Floats
    limit: Probe | None = None


class Refits(ABC):
    """Refits of one model. Each starts where the quadratic around the estimate says that it will end."""

    def __init__(self, solution: Solution, inverse: Inverse, spread: Floats, dispersion: float) -> None:
        self.solution = solution
        self.inverse = inverse
        self.spread = spread
        self.dispersion = dispersion

    @abstractmethod
    def _objective(self, view: View) -> Objective:
        """The deviance of the rows that are not separated."""

    @abstractmethod
    def _from_scratch(self, view: View, origin: Floats) -> Refit:
        """A whole fit of the view's columns on top of `origin`, with rank, separation and all."""

    @abstractmethod
    def score_statistic(self, smaller: Refit, dropped: Ints) -> float:
        """Rao's statistic, at dispersion 1, for a sub-model against the model without `dropped`."""

    @cached_property
    def full(self) -> Refit:
        """The model itself."""
        solution = self.solution
        return Refit(solution.deviance + solution.penalty, solution.rank, solution.coefficients, solution.limit)

    @cached_property
    def minimum(self) -> float:
        """The model's deviance, less what its own tolerance left."""
        polished = self._warm(np.empty(0, dtype=np.intp), self.solution.coefficients, None)
        return min(polished.deviance, self.full.deviance) if polished else self.full.deviance

    def without(self, columns: Ints) -> Refit:
        """Leave columns out. Others that were aliased with them come back."""
        solution, layout = self.solution, self.solution.layout
        if not len(columns):
            return self.full
        user = layout.uncentred(solution.coefficients)
        warm = None if solution.null else self._warm(columns, self._moved(columns, -user[columns]), None)
        try:
            return warm or self._from_scratch(self.view_without(columns), np.zeros(layout.width))
        except DataError:
            # The other columns give no valid means, as when none is left under the inverse link.
            return Refit(np.inf, solution.rank - int(np.sum(~solution.aliased[columns])), np.zeros(layout.width))

    def holding(self, column: int, value: float, near: Floats | None = None) -> Refit:
        """Hold one of the user's coefficients at a value, starting from `near` if given."""
        solution, layout = self.solution, self.solution.layout
        columns = np.array([column])
        change = value - layout.uncentred(solution.coefficients)[columns]
        origin = layout.centred(np.where(np.arange(layout.width) == column, value, 0.0))
        aliased = np.flatnonzero(solution.aliased)
        try:
            warm = self._warm(columns, self._moved(columns, change), near)
            return warm or self._from_scratch(self.view_without(np.r_[columns, aliased]), origin)
        except DataError:
            # No valid means have this coefficient.
            return Refit(np.inf, solution.rank - 1, origin)

    def view_without(self, columns: Ints) -> View:
        layout = self.solution.layout
        return View.of(layout, np.setdiff1d(np.arange(layout.width), columns))

    def _moved(self, columns: Ints, changes: Floats) -> Floats:
        shift = np.zeros(self.solution.layout.width)
        shift[columns] = changes
        return self.solution.coefficients + self.solution.layout.centred(shift)

    def _warm(self, held: Ints, moved: Floats, near: Floats | None) -> Refit | None:
        """Descend with the model's own information matrix; None where that does not apply, or fails."""
        solution, gram = self.solution, self.inverse.gram
        if solution.infinite[held].any() or solution.boundary:
            return None
        view = View.of(solution.layout, np.setdiff1d(gram.view.columns, held), held)
        inverse = invert(gram.restrict(view))
        if near is None and inverse:
            pull = np.zeros(len(moved))
            pull[gram.view.columns] = gram.times((solution.coefficients - moved)[None, gram.view.columns])[0]
            near = moved + inverse.solve(pull)
        tolerance = 1e-7 * np.nan_to_num(self.dispersion, nan=1.0)
        found = descend(
            self._objective(view),
            moved if near is None else near,
            Budget(Control(maxit=_WARM_ITERATIONS)),
            lambda drop, deviance: drop <= tolerance + 1e-13 * abs(deviance),
            secant=True,
            inverse=inverse,
        )
        if not (found and found.converged):
            return None
        rank = solution.rank - len(held)
        return Refit(found.slope.deviance - found.drop, rank, found.coefficients + found.step, solution.limit)
