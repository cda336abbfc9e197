"""Proximal Newton's method for one fit, as it follows its minimum from one penalty to the next.

Each step minimises a quadratic model of the deviance with the exact penalty, and is halved until it lowers the true
objective. Its size is √(d'Hd / D₀), for the null deviance D₀: about the change in η, in the response's own units.

Three things save passes over the rows:

- H is kept while it predicts the change in the score well. The share by which it misses is the rate at which errors
  shrink, so a step whose size times that rate is negligible is taken without being evaluated.
- The first step to a new penalty, the leap, allows for what H missed in the last leap, and starts from its signs.
- H covers a working set: the columns that are active, and those nearest to it. No fit ends before a pass has shown that
  no other column would enter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmlite.arrays import EPS, TINY, Floats
from glmlite.engine.rows import MemoryRows
from glmlite.solve.regularized.curvature import Curvature, Formed, Unformed, is_cheaper_unformed
from glmlite.solve.regularized.passes import Answer, Fitting, Request, Scores, Stage
from glmlite.solve.regularized.quadratic import Step, Strengths, best_step
from glmlite.solve.regularized.working_set import WorkingSet

# The error that may be left at a point of the path, at the one that is reported, and in a fit that only gives a loss.
_ON_THE_WAY, _FINAL, _IN_A_FOLD = 3e-7, 1e-9, 1e-5
# With fewer entries in the design, that last allowance would save no time to speak of.
_LARGE = 1_000_000
# The rate is measured along one step, so it is not trusted to be lower.
_LEAST_RATE = 0.01
# A new H repays its cost above this rate, and at every step where its sum takes only so many multiplications.
_STALE, _CHEAP = 0.3, 500_000
# A pass gives all the scores if the step after it is expected within so many times the tolerance of being the last.
_NEARLY_LAST = 3
_SHORT = 1e-5
# η is known to so many roundings of its terms, which matters where these are far larger than its spread.
_ROUNDINGS = 4
_MOST_STEPS, _MOST_HALVINGS = 500, 60


class _Leap(NamedTuple):
    """Where one started, and the change in the score that H missed, which grows with H's age in leaps."""

    start: Floats
    missed_for_age: Floats


class Descent:
    """A fit to the rows outside a fold, or to all. It starts from valid coefficients."""

    def __init__(
        self, stages: Sequence[Stage], fold: int | None, start: Floats, null_deviance: float, most_steps: int | None
    ) -> None:
        self.coefficients, self.deviance, self.null_deviance, self.steps = start, np.inf, null_deviance, 0
        self.score = np.zeros(len(start))
        """Outside the working set, it is that of the last pass that gave all the scores."""
        self._stages, self._fold, self._most_steps = stages, fold, most_steps or _MOST_STEPS
        self._stage, self._is_started = stages[0], False
        self._rate, self._age, self._rounding = 1.0, 0, 0.0
        self._leap: _Leap | None = None
        self._curvature: Curvature
        self._working: WorkingSet

    def settle(self, strengths: Strengths, *, final: bool = False) -> Fitting[bool]:
        """Go to the minimum under a penalty, and say whether it was reached."""
        is_rough = self._fold is not None and self._stage.count * len(self.coefficients) > _LARGE
        tolerance = _FINAL if final else _IN_A_FOLD if is_rough else _ON_THE_WAY
        is_exact, converged = final or len(self._stages) > 1, False
        for stage in self._stages:
            is_new, self._stage = stage is not self._stage or not self._is_started, stage
            if is_new and not (yield from self._renew(strengths)):
                return False
            converged = yield from self._descend(strengths, tolerance, is_exact=is_exact, is_evaluated=is_new)
        return converged

    def _descend(self, strengths: Strengths, tolerance: float, *, is_exact: bool, is_evaluated: bool) -> Fitting[bool]:
        """An exact descent renews H at every step, and counts on no rate."""
        has_all_scores, is_leap, last_size = is_evaluated, not (is_evaluated or is_exact), np.inf
        for _ in range(self._most_steps):
            if has_all_scores and self._lacks_a_column(strengths):
                yield from self._renew(strengths)
            step, size = self._step(strengths, self._leap if is_leap else None)
            rate = 1.0 if is_exact else max(self._rate, _LEAST_RATE)
            # A short step that is no shorter than the last one is rounding.
            is_last = size * rate <= max(tolerance, self._rounding) or last_size <= size <= _ON_THE_WAY
            if is_last and has_all_scores:
                self._finish(step)
                return True
            has_all_scores = is_last or self._working.is_whole or size * rate**2 <= _NEARLY_LAST * tolerance
            scores = Scores.NONE if not has_all_scores else Scores.EXACT if is_exact else Scores.ROUGH
            renew = is_exact or self._is_stale(is_leap=is_leap)
            if not (yield from self._try(step, size, strengths, scores, renew=renew, is_leap=is_leap)):
                if not is_leap:
                    return size <= self._short
                has_all_scores, self._leap = False, None
            is_leap, last_size = False, np.inf if is_leap else size
        return False

    def _step(self, strengths: Strengths, last: _Leap | None) -> tuple[Step, float]:
        """With its size."""
        columns = self._working.columns
        own, at, score, guess = strengths.only(columns), self.coefficients[columns], self.score[columns], None
        if last:
            score, guess = score + (self._age + 0.5) * last.missed_for_age[columns], at - last.start[columns]
        step = best_step(self._curvature, at, score, own, guess)
        return step, float(np.sqrt(abs((step.taken + own.ridge * step.change).dot(step.change)) / self.null_deviance))

    def _finish(self, step: Step) -> None:
        """Take the last step on the model's word, but not near a boundary, where even the shortest may be invalid."""
        if len(self._stages) == 1:
            columns = self._working.columns
            self.deviance -= (2 * self.score[columns] - step.taken).dot(step.change)
            self.coefficients = self._moved(step)
            self.score[columns] -= step.taken

    def _try(
        self, step: Step, size: float, strengths: Strengths, scores: Scores, *, renew: bool, is_leap: bool
    ) -> Fitting[bool]:
        """Take a step, or as much of it as lowers the objective."""
        columns = self._working.columns
        own, start, score = strengths.only(columns), self.coefficients[columns], self.score[columns]
        for _ in range(_MOST_HALVINGS):
            request = self._request(self._moved(step), strengths, scores, renew=renew)
            answer = yield request
            # A column that a new working set has dropped gets no score.
            after = np.where(np.isnan(answer.score[columns]), score - step.taken, answer.score[columns])
            drop = (score + after).dot(step.change) if size <= self._short else self.deviance - answer.deviance
            if answer.deviance < np.inf and (drop / 2 >= own.rise(start, step.change) or size <= _FINAL):
                self._learn(step, after - (score - step.taken), is_leap=is_leap)
                self._hold(request, answer)
                self.steps += 1
                return True
            step, size, renew = step.scaled(0.5), size / 2, True
        return False

    def _moved(self, step: Step) -> Floats:
        moved = self.coefficients.copy()
        moved[self._working.columns] += step.change
        return moved

    def _learn(self, step: Step, missed: Floats, *, is_leap: bool) -> None:
        """From the change in the score that H missed."""
        units = 1 / (self._curvature.diagonal + TINY)
        self._rate = min(float(np.sqrt(units.dot(missed**2) / (units.dot(step.taken**2) + TINY))), 1.0)
        if is_leap:
            for_age = self._working.spread(missed / (self._age + 0.5), len(self.coefficients))
            self._leap = _Leap(self.coefficients, for_age) if self._rate < 2 * _STALE else None
            self._age += 1

    def _is_stale(self, *, is_leap: bool) -> bool:
        if not self._curvature.is_worth_keeping or self._stage.count * len(self._working.columns) ** 2 <= _CHEAP:
            return True
        # Just after a renewal, the rate is still that of the H before.
        return self._rate > (_STALE if is_leap or self._age else 2 * _STALE)

    def _renew(self, strengths: Strengths) -> Fitting[bool]:
        """Evaluate everything where the fit is, and say whether that is valid."""
        request = self._request(self.coefficients, strengths, Scores.EXACT, renew=True)
        answer = yield request
        self._is_started = answer.deviance < np.inf
        if self._is_started:
            self._hold(request, answer)
        return self._is_started

    def _request(self, coefficients: Floats, strengths: Strengths, scores: Scores, *, renew: bool) -> Request:
        stage = self._stage
        if not renew:
            return Request(stage, self._fold, coefficients, self._working, scores, None)
        working = WorkingSet.nearest(stage.layout, coefficients, self.score, strengths.lasso)
        is_unformed = isinstance(stage.rows, MemoryRows) and is_cheaper_unformed(working.layout, stage.count)
        return Request(stage, self._fold, coefficients, working, scores, Unformed if is_unformed else Formed)

    def _hold(self, request: Request, answer: Answer) -> None:
        self.coefficients, self.deviance = request.coefficients, answer.deviance
        self.score = np.where(np.isnan(answer.score), self.score, answer.score)
        if answer.curvature:
            self._curvature, self._working, self._age = answer.curvature, request.working, 0
            squares = self._curvature.diagonal @ np.square(self.coefficients[self._working.columns])
            self._rounding = _ROUNDINGS * EPS * float(np.sqrt(squares / self.null_deviance))

    @property
    def _short(self) -> float:
        """The size below which the change in deviance may be lost in its rounding, and is taken from the scores."""
        return max(_SHORT, float(np.sqrt(self._rounding)))

    def _lacks_a_column(self, strengths: Strengths) -> bool:
        if self._working.is_whole:
            return False
        would_enter = strengths.is_passed_by(self.score)
        would_enter[self._working.columns] = False
        return bool(would_enter.any())
