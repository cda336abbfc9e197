"""A GLM under any penalty, by Fisher scoring with L-BFGS corrections.

It minimises D(β) + P(β), with the step (X'WX + ½ ∇²P)⁻¹ (X'Wr − ½ ∇P), as far as the penalty gives its curvature.
Refits keep the whole model's penalty, without which the likelihood ratios would not be χ².
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError
from glmlite.solve.glm.driver import GLMOptimum
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Problem
from glmlite.solve.newton import Budget, Control, Minimum, descend
from glmlite.solve.optimum import Refit, ends_a_refit
from glmlite.solve.penalty import Penalised, Penalty
from glmlite.solve.rank import Basis
from glmlite.solve.solution import Solution
from glmlite.solve.starts import SAME_PEAK

# Secant steps converge only linearly, so the drop is held to about the square of `Control.epsilon`, down to a floor.
_TIGHTENING, _LEAST_EPSILON = 1e-8, 1e-20
# A refit from afar is finished within about 3e-5 standard errors, the root of this drop in deviance.
_LAST_DROP = 1e-9


@dataclass(frozen=True, eq=False)
class PenalisedOptimum(GLMOptimum):
    """The mode of a GLM's penalised likelihood."""

    penalty: Penalty

    @property
    def is_concave(self) -> bool:
        return super().is_concave and self.penalty.is_convex

    def on(self, rows: Rows[Block]) -> Self:
        return replace(super().on(rows), penalty=self.penalty.on(rows))

    def objective(self, view: View) -> Penalised:
        return Penalised(self.problem.scoring_objective(view), view, self.penalty)

    def _estimated(self, view: View) -> View:
        return View.of(self.solution.layout, np.intersect1d(view.columns, self.inverse.gram.view.columns))

    def refit(self, view: View, origin: Floats) -> Refit:
        view = self._estimated(view)
        found = descend(
            self.objective(view), origin, Budget(Control()), lambda drop, _: drop <= _LAST_DROP, secant=True
        )
        if found is None:
            return Refit(np.inf, len(view), origin)
        first = Refit(found.evaluation.deviance, len(view), found.coefficients, None, found.converged)
        return self.highest(first, view, origin)

    def deviance_with_only(self, view: View) -> float:
        point = self.problem.evaluate(self.refit(view, np.zeros(view.width)).coefficients, gram=False)
        return point.deviance if point else np.inf

    def highest(self, warm: Refit, view: View, origin: Floats) -> Refit:
        """A whole fit would search around its first peak in the same way."""
        peak = _higher_peak(self.objective(view), self.rms, warm.coefficients, warm.deviance, ends_a_refit)
        return replace(warm, deviance=peak.evaluation.deviance, coefficients=peak.coefficients) if peak else warm

    def score_statistic(self, smaller: Refit, view: View) -> float:
        here = self.objective(self._estimated(view))(smaller.coefficients, True)
        return float(here.inverse().solve(here.score) @ here.score) if here and here.inverse else np.nan


def solve_penalised(
    problem: Problem, penalty: Penalty, budget: Budget, basis: Basis, rms: Floats, start: Floats
) -> PenalisedOptimum | None:
    """Maximise the penalised likelihood over the columns of a basis; None if the start is invalid."""
    layout, view = problem.layout, basis.view
    epsilon = max(_TIGHTENING * budget.epsilon, _LEAST_EPSILON)

    def negligible(drop: float, deviance: float) -> bool:
        return drop <= epsilon * (abs(deviance) + 1)

    objective = Penalised(problem.scoring_objective(view), view, penalty)
    found = descend(objective, start - basis.along_null(start), budget, negligible, secant=True)
    if found and found.converged:
        found = _higher_peak(objective, rms, found.coefficients, found.evaluation.deviance, negligible) or found
    if found is None or (point := problem.evaluate(found.coefficients, gram=True)) is None:
        return None
    solution = Solution(
        layout,
        found.coefficients,
        aliased=view.left_out(),
        infinite=np.zeros(layout.width),
        null_space=basis.null_space(rms, layout),
        recession=None,
        deviance=point.deviance,
        iterations=budget.used,
        converged=found.converged,
        penalty=found.evaluation.deviance - point.deviance,
    )
    assert found.evaluation.inverse
    state = Iterate(point, point, found.evaluation.inverse(), found.converged)
    return PenalisedOptimum(solution, state.inverse, rms, problem, state, penalty)


def _higher_peak(
    objective: Penalised, rms: Floats, origin: Floats, deviance: float, negligible: Callable[[float, float], bool]
) -> Minimum | None:
    """The highest peak found, if it is above the one at `origin`."""
    best = None
    for start in objective.penalty.other_starts(objective.view, rms, origin):
        try:
            found = descend(objective, start, Budget(Control()), negligible, secant=True)
        except DataError:
            # A prior's pole is no peak.
            continue
        if found and found.converged and found.evaluation.deviance < deviance - SAME_PEAK * abs(deviance):
            best, deviance = found, found.evaluation.deviance
    return best
