"""The same model again, on the same blocks, with some coefficients held fixed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.errors import ConvergenceWarning, DataError, warn
from glmlite.solve.cholesky import InverseGram, invert
from glmlite.solve.newton import Budget, Control, Objective, descend
from glmlite.solve.solution import Directions, Solution

_WARM_ITERATIONS = 60
# What a refit's deviance may be out by, as a share of the dispersion or of itself, and what rounding alone leaves.
_TOLERANCE, _ROUNDING = 1e-7, 1e-13


@dataclass(frozen=True, eq=False)
class Refit:
    """The least deviance, with Firth's penalty if any, and the centred coefficients that give it."""

    deviance: float
    rank: int
    coefficients: Floats
    recession: Directions | None = None
    converged: bool = True

    def relied_on(self) -> "Refit":
        """The refit, with a warning if it is unfinished."""
        if not self.converged:
            warn("A refit did not converge, so its deviance may be too high. Try a simpler model.", ConvergenceWarning)
        return self


class Refits(ABC):
    """Refits of one model. Each starts where the quadratic around the estimate says that it will end."""

    def __init__(self, solution: Solution, inverse: InverseGram, spread: Floats, dispersion: float) -> None:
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

    @property
    @abstractmethod
    def is_concave(self) -> bool:
        """Whether the likelihood has one peak, so that any descent finds it."""

    def _highest(self, warm: Refit, view: View, origin: Floats) -> Refit:
        """The end of a warm descent, or of a whole fit with its search for peaks if that is better."""
        whole = self._from_scratch(view, origin)
        return whole if whole.deviance < warm.deviance else warm

    @abstractmethod
    def score_statistic(self, smaller: Refit, dropped: Ints) -> float:
        """Rao's statistic, at dispersion 1, for a sub-model against the model without `dropped`."""

    @cached_property
    def full(self) -> Refit:
        """The model itself."""
        solution = self.solution
        return Refit(solution.deviance + solution.penalty, solution.rank, solution.coefficients, solution.recession)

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
        warm = None if solution.null_space else self._warm(columns, self._moved(columns, -user[columns]), None)
        try:
            return self._finished(warm, columns, np.zeros(layout.width), search=True).relied_on()
        except DataError:
            # The other columns give no valid means, as when none is left under the inverse link.
            return Refit(np.inf, solution.rank - int(np.sum(~solution.aliased[columns])), np.zeros(layout.width))

    def holding(self, column: int, value: float, near: Floats | None = None, *, search: bool = True) -> Refit:
        """Hold one of the user's coefficients at a value, starting from `near` if given.

        Without `search`, the peak nearest to the start will do.
        """
        solution, layout = self.solution, self.solution.layout
        columns = np.array([column])
        change = value - layout.uncentred(solution.coefficients)[columns]
        origin = layout.centred(np.where(np.arange(layout.width) == column, value, 0.0))
        aliased = np.flatnonzero(solution.aliased)
        try:
            warm = self._warm(columns, self._moved(columns, change), near)
            return self._finished(warm, np.r_[columns, aliased], origin, search=search)
        except DataError:
            # No valid means have this coefficient.
            return Refit(np.inf, solution.rank - 1, origin)

    def view_without(self, columns: Ints) -> View:
        layout = self.solution.layout
        return View.of(layout, np.setdiff1d(np.arange(layout.width), columns))

    def _finished(self, warm: Refit | None, left_out: Ints, origin: Floats, *, search: bool) -> Refit:
        if warm is None:
            return self._from_scratch(self.view_without(left_out), origin)
        return self._highest(warm, self.view_without(left_out), origin) if search and not self.is_concave else warm

    def _negligible(self, drop: float, deviance: float) -> bool:
        return bool(drop <= _TOLERANCE * np.fmin(self.dispersion, abs(deviance)) + _ROUNDING * abs(deviance))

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
        start, budget = moved if near is None else near, Budget(Control(maxit=_WARM_ITERATIONS))
        found = descend(self._objective(view), start, budget, self._negligible, secant=True, inverse=inverse)
        # A descent that stalls, as against a wall, is left to a whole fit.
        if not (found and self._negligible(abs(found.drop), found.evaluation.deviance)):
            return None
        rank = solution.rank - len(held)
        return Refit(found.evaluation.deviance - found.drop, rank, found.coefficients + found.step, solution.recession)
