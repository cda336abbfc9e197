"""The same model again, on the same blocks, with some coefficients held fixed.

With the information I at the estimate β̂, and the held coefficients moved by d, the deviance's quadratic model is least
where the free ones move by −I_ff⁻¹ I_fh d. A refit starts there, and descends with I_ff as its Hessian.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.errors import DataError
from glmlite.solve.cholesky import invert
from glmlite.solve.newton import Budget, Control, descend
from glmlite.solve.optimum import Optimum, Refit, ends_a_refit

# A warm descent that takes longer than this is left to a whole fit.
_WARM_ITERATIONS = 60


class Refits:
    """The sub-models of one optimum."""

    def __init__(self, optimum: Optimum, dispersion: float) -> None:
        self.optimum = optimum
        self.solution = optimum.solution
        self.dispersion = dispersion

    @cached_property
    def full(self) -> Refit:
        """The model itself."""
        solution = self.solution
        own = Refit(solution.deviance + solution.penalty, solution.rank, solution.coefficients, solution.recession)
        return replace(own, penalty=solution.penalty, shrinkage=solution.shrinkage)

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
        if len(self.optimum.auxiliary):
            # With fewer terms an auxiliary parameter may no longer be identified, which only a whole fit notices.
            return self.optimum.refit(self._view_without(columns), np.zeros(layout.width))
        user = layout.uncentred(solution.coefficients)
        warm = None if solution.null_space else self._warm(columns, self._moved(columns, -user[columns]), None)
        try:
            found = self._finished(warm, columns, np.zeros(layout.width), search=True).relied_on()
            return self.optimum.with_penalty(found, self._view_without(columns))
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

    def score_statistic(self, smaller: Refit, dropped: Ints) -> float:
        """Rao's statistic, at dispersion 1, for a sub-model against the model without `dropped`."""
        return self.optimum.score_statistic(smaller, self._view_without(dropped))

    def _view_without(self, columns: Ints) -> View:
        layout = self.solution.layout
        return View.of(layout, np.setdiff1d(np.arange(layout.width), columns))

    def _finished(self, warm: Refit | None, left_out: Ints, origin: Floats, *, search: bool) -> Refit:
        optimum = self.optimum
        if warm is None:
            return (optimum.refit if search else optimum.refit_nearby)(self._view_without(left_out), origin)
        if search and not optimum.is_concave:
            return optimum.highest(warm, self._view_without(left_out), origin)
        return warm

    def _negligible(self, drop: float, deviance: float) -> bool:
        return ends_a_refit(drop, deviance, self.dispersion)

    def _moved(self, columns: Ints, changes: Floats) -> Floats:
        shift = np.zeros(self.solution.layout.width)
        shift[columns] = changes
        return self.solution.coefficients + self.solution.layout.centred(shift)

    def _warm(self, held: Ints, moved: Floats, near: Floats | None) -> Refit | None:
        """Descend with the model's own information matrix; None where that does not apply, or fails."""
        solution, gram = self.solution, self.optimum.inverse.gram
        if solution.infinite[held].any() or solution.boundary:
            return None
        view = View.of(solution.layout, np.setdiff1d(gram.view.columns, held), held)
        if (objective := self.optimum.objective(view)) is None:
            return None
        inverse = invert(gram.restrict(view))
        if near is None and len(held):
            near = self.optimum.warm_start(held, moved)
        if near is None and inverse:
            score = np.zeros(len(moved))
            score[gram.view.columns] = gram.times((solution.coefficients - moved)[None, gram.view.columns])[0]
            near = moved + inverse.solve(score)
        start, budget = moved if near is None else near, Budget(Control(maxit=_WARM_ITERATIONS))
        found = descend(objective, start, budget, self._negligible, secant=True, inverse=inverse)
        # A descent that stalls, as at a boundary, is left to a whole fit.
        if not (found and self._negligible(abs(found.drop), found.evaluation.deviance)):
            return None
        rank = solution.rank - len(held)
        return Refit(found.evaluation.deviance - found.drop, rank, found.coefficients + found.step, solution.recession)
