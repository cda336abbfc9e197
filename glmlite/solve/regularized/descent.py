"""Proximal Newton's method for one fit, as it follows its minimum from one penalty to the next.

Each step minimises a quadratic model of the deviance with the exact penalty, and is halved until it lowers the true
objective. Its size is √(d'Hd / D₀), for the null deviance D₀: about the change in η, in the response's own units.

Three things save passes over the rows:

- H is kept while it predicts the change in the score well. The share by which it misses is the `rate` at which errors
  shrink, so a step whose size times that rate is negligible is taken without being evaluated.
- The first step to a new penalty allows for what H missed on the way to the last one.
- H covers a working set: the columns that are active, and those nearest to it. No fit ends before a pass has shown that
  no other column would enter.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import TINY, Floats
from glmlite.engine.rows import MemoryRows
from glmlite.solve.regularized.curvature import Curvature, Formed, Unformed, is_cheaper_unformed
from glmlite.solve.regularized.passes import Answer, Fitting, Request, Stage
from glmlite.solve.regularized.quadratic import Step, Strengths, best_step
from glmlite.solve.regularized.working_set import WorkingSet

# The error that may be left at a point of the path, and at the one that is reported. A fold's fits only give a loss.
_ON_THE_WAY, _FINAL, _IN_A_FOLD = 3e-7, 1e-9, 3e-6
# The rate is measured along one step, so it is not trusted to be lower.
_LEAST_RATE = 0.01
# A new H repays its cost above this rate, and at every step where its sum takes only so many multiplications.
_STALE, _CHEAP = 0.2, 500_000
# Below this size, the change in deviance may be lost in its rounding, and that is taken from the scores.
_SHORT = 1e-5
_MOST_STEPS, _MOST_HALVINGS = 500, 60


@dataclass(eq=False)
class Descent:
    """A fit to the rows outside a fold, or to all. It starts from valid coefficients."""

    stages: Sequence[Stage]
    fold: int | None
    coefficients: Floats
    rows: int
    null_deviance: float
    most_steps: int | None = None

    def __post_init__(self) -> None:
        self.deviance, self.steps = np.inf, 0
        self.score = np.zeros(len(self.coefficients))
        """Outside the working set, it is that of the last pass that gave all the scores."""
        self._stage: Stage | None = None
        self._rate, self._age = 1.0, 0
        self._missed: Floats | None = None
        self._curvature: Curvature
        self._working: WorkingSet

    def move_to(self, coefficients: Floats) -> None:
        """Start again from other valid coefficients."""
        self.coefficients, self._stage, self._missed = coefficients, None, None

    def settle(self, strengths: Strengths, *, final: bool = False) -> Fitting[bool]:
        """Go to the minimum under a penalty, and say whether it was reached."""
        is_exact = final or len(self.stages) > 1
        tolerance = _FINAL if final else _ON_THE_WAY if self.fold is None else _IN_A_FOLD
        converged = False
        for stage in self.stages:
            is_new = stage is not self._stage
            if is_new:
                self._stage = stage
                if not (yield from self._renew(strengths)):
                    return False
            converged = yield from self._descend(strengths, tolerance, is_exact=is_exact, is_evaluated=is_new)
        return converged

    def _descend(self, strengths: Strengths, tolerance: float, *, is_exact: bool, is_evaluated: bool) -> Fitting[bool]:
        is_checked, last_size = is_evaluated, np.inf
        for _ in range(self.most_steps or _MOST_STEPS):
            if is_checked and self._lacks_a_column(strengths):
                yield from self._renew(strengths)
            columns = self._working.columns
            own, score = strengths.only(columns), self.score[columns]
            is_leap = not (is_evaluated or is_exact)
            expected = (
                score + (self._age + 0.5) * self._missed[columns] if is_leap and self._missed is not None else score
            )
            step = best_step(self._curvature, self.coefficients[columns], expected, own)
            size = self._size(step, own)
            rate = 1.0 if is_exact else max(self._rate, _LEAST_RATE)
            # A short step that is no shorter than the last one is rounding.
            is_last = size * rate <= tolerance or last_size <= size <= _ON_THE_WAY
            if is_last and is_checked:
                # Near a boundary, even the shortest step may be invalid.
                if len(self.stages) == 1:
                    self._take(step, self.deviance - (2 * score - step.taken).dot(step.change))
                    self.score[columns] = score - step.taken
                return True
            is_checked = self._working.is_whole or size * rate**2 <= 10 * tolerance or size <= _ON_THE_WAY
            renew = is_exact or self._is_stale(is_leap=is_leap)
            if not (yield from self._try(step, size, strengths, all_scores=is_checked, renew=renew, is_leap=is_leap)):
                if expected is score:
                    return size <= _SHORT
                self._missed = None
            is_evaluated, last_size = True, np.inf if is_leap else size
        return False

    def _try(
        self, step: Step, size: float, strengths: Strengths, *, all_scores: bool, renew: bool, is_leap: bool
    ) -> Fitting[bool]:
        """Take a step, or as much of it as lowers the objective."""
        columns = self._working.columns
        own, start, score = strengths.only(columns), self.coefficients[columns], self.score[columns]
        for halvings in range(_MOST_HALVINGS):
            moved = self.coefficients.copy()
            moved[columns] += step.change
            renew = renew or halvings > 0
            working = self._working_set(moved, strengths) if renew else self._working
            answer = yield self._request(moved, working, all_scores=all_scores, renew=renew)
            after = np.where(np.isnan(answer.score[columns]), score - step.taken, answer.score[columns])
            is_valid, is_short = answer.deviance < np.inf, size <= _SHORT
            drop = (score + after).dot(step.change) if is_short else self.deviance - answer.deviance
            if is_valid and (drop / 2 >= own.rise(start, step.change) or size <= _FINAL):
                self._learn(step, after - (score - step.taken), is_leap=is_leap)
                self._take(step, answer.deviance)
                self._hold(answer, working)
                return True
            step, size = step.scaled(0.5), size / 2
        return False

    def _take(self, step: Step, deviance: float) -> None:
        self.coefficients = self.coefficients.copy()
        self.coefficients[self._working.columns] += step.change
        self.deviance = deviance
        self.steps += 1

    def _learn(self, step: Step, missed: Floats, *, is_leap: bool) -> None:
        """From the change in the score that H missed. That grows with H's age, which is counted in penalties."""
        units = 1 / (self._curvature.diagonal + TINY)
        self._rate = min(float(np.sqrt(units.dot(missed**2) / (units.dot(step.taken**2) + TINY))), 1.0)
        if is_leap:
            self._missed = np.zeros(len(self.coefficients))
            self._missed[self._working.columns] = missed / (self._age + 0.5) * (self._rate < 0.5)
            self._age += 1

    def _is_stale(self, *, is_leap: bool) -> bool:
        assert self._stage
        if isinstance(self._curvature, Unformed) or self.rows * len(self._working.columns) ** 2 <= _CHEAP:
            return True
        return self._rate > _STALE and (is_leap or self._age > 0 or self._rate > 2 * _STALE)

    def _renew(self, strengths: Strengths) -> Fitting[bool]:
        """Evaluate everything where the fit is, and say whether that is valid."""
        working = self._working_set(self.coefficients, strengths)
        answer = yield self._request(self.coefficients, working, all_scores=True, renew=True)
        if answer.deviance == np.inf:
            self._stage = None
            return False
        self.deviance = answer.deviance
        self._hold(answer, working)
        return True

    def _request(self, coefficients: Floats, working: WorkingSet, *, all_scores: bool, renew: bool) -> Request:
        assert self._stage
        is_unformed = (
            renew and isinstance(self._stage.rows, MemoryRows) and is_cheaper_unformed(working.layout, self.rows)
        )
        kind = Unformed if is_unformed else Formed if renew else None
        return Request(self._stage, self.fold, coefficients, working, all_scores, kind)

    def _hold(self, answer: Answer, working: WorkingSet) -> None:
        self.score = np.where(np.isnan(answer.score), self.score, answer.score)
        if answer.curvature:
            self._curvature, self._working, self._age = answer.curvature, working, 0

    def _size(self, step: Step, strengths: Strengths) -> float:
        return float(np.sqrt(abs((step.taken + strengths.ridge * step.change).dot(step.change)) / self.null_deviance))

    def _lacks_a_column(self, strengths: Strengths) -> bool:
        if self._working.is_whole:
            return False
        would_enter = strengths.is_passed_by(self.score)
        would_enter[self._working.columns] = False
        return bool(would_enter.any())

    def _working_set(self, coefficients: Floats, strengths: Strengths) -> WorkingSet:
        return WorkingSet.nearest(self.stages[0].layout, coefficients, self.score, strengths.lasso)
