"""The whole fit of a model of several outcomes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError
from glmlite.solve.covariance import diagonal_norms, inverse_root
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.likelihood.scores import LikelihoodScores
from glmlite.solve.newton import Budget, Control, Minimum, Objective, descend
from glmlite.solve.optimum import Optimum, Refit
from glmlite.solve.rank import Basis
from glmlite.solve.separation import whole_recession
from glmlite.solve.solution import Solution
from glmlite.solve.starts import SAME_PEAK, SAMPLING_ERROR, best_distinct

_MOST_ITERATIONS = 300
# In the search for other peaks: how many starts descend, and for how long.
_DESCENTS, _TRIAL_ITERATIONS = 16, 40
# In units of the forms. Further out the probabilities are flat, and Newton's steps lose their way.
_SAFE_SHIFT = 4.0
COLLAPSED = 1e-4
"""A shape below this is on its way to zero."""
# Along axes in which the information is about 1, a direction with less than this has none.
_NO_INFORMATION = 1e-9


@dataclass(frozen=True, eq=False)
class LikelihoodOptimum(Optimum):
    """A likelihood's maximum, finite or not. Its information is the observed one."""

    problem: LikelihoodProblem
    """Not yet in the limit."""
    total: float

    @property
    def rows(self) -> Rows[Block]:
        return self.problem.rows

    @property
    def scores(self) -> LikelihoodScores:
        solution = self.solution
        return LikelihoodScores(self.problem.in_the_limit(solution.recession).likelihood, solution.coefficients)

    @property
    def nobs(self) -> float:
        return self.total

    def count_separated(self) -> float:
        limiting = self.scores.likelihood
        return self.rows.reduce(lambda block: float(limiting.observations(block)[limiting.separated(block)].sum()))

    @property
    def separated_flags(self) -> Callable[[Block], Floats]:
        limiting = self.scores.likelihood
        return lambda block: limiting.separated(block).astype(float)

    @property
    def is_concave(self) -> bool:
        return self.problem.likelihood.is_concave

    @property
    def auxiliary(self) -> Ints:
        return self.problem.likelihood.auxiliary

    def objective(self, view: View) -> Objective:
        return self.problem.in_the_limit(self.solution.recession).objective(view)

    def refit(self, view: View, origin: Floats) -> Refit:
        # An auxiliary parameter that is left out is at its neutral value, which is 1.
        origin = origin.copy()
        origin[self.auxiliary] = np.where(origin[self.auxiliary] == 0, 1.0, origin[self.auxiliary])
        found = maximise(self.problem, Control(), view, origin).solution
        return Refit(found.deviance, found.rank, found.coefficients, found.recession, found.converged)

    def warm_start(self, held: Ints, moved: Floats) -> Floats | None:
        """The covariance's root gives one even where the information is too ill conditioned to."""
        layout, estimate = self.solution.layout, self.solution.coefficients
        root = self.inverse.covariance().root
        effects = layout.uncentred(root)[:, held].T
        change = layout.uncentred(moved - estimate)[held]
        norms = diagonal_norms(effects @ effects.T)
        shares = np.linalg.lstsq(effects / norms[:, None], change / norms, rcond=None)[0]
        return np.asarray(estimate + shares @ root)

    def score_statistic(self, smaller: Refit, view: View) -> float:
        problem = self.problem.in_the_limit(smaller.recession)
        score = problem.evaluate(smaller.coefficients, False).score
        if score is None:
            return np.nan
        information = problem.expected_information(smaller.coefficients, view.expand(np.eye(len(view))))
        # Measured again along rounder axes, only a direction that truly has no information is left out.
        axes = view.expand(inverse_root(information))
        information = problem.expected_information(smaller.coefficients, axes)
        own = axes @ score
        return float(own @ np.linalg.pinv(information, _NO_INFORMATION, hermitian=True) @ own)

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, problem=replace(self.problem, rows=rows))


def maximise(
    problem: LikelihoodProblem, control: Control, view: View | None = None, origin: Floats | None = None
) -> LikelihoodOptimum:
    """Find the estimate of the view's coefficients, finite or not, with the others at their values in `origin`."""
    return _Ascent(problem, control, View.of(problem.likelihood.layout) if view is None else view, origin).run()


class _Ascent:
    """One fit. Rank and separation are settled with the shapes held, and these are freed last.

    `problem` is the one in hand: it gains a limit as separation is found, and may have only a share of the offset.
    """

    def __init__(self, problem: LikelihoodProblem, control: Control, view: View, origin: Floats | None) -> None:
        likelihood = problem.likelihood
        self.problem = problem
        self.view = view
        self.origin = origin
        self.budget = Budget(control, _MOST_ITERATIONS)
        self.damping: Floats | float = 0.0
        self.total = float(problem.rows.reduce(lambda block: likelihood.observations(block).sum()))
        if not self.total:
            raise DataError("No rows are left: every row's counts are zero.")

    def run(self) -> LikelihoodOptimum:
        whole = self.problem
        auxiliary = whole.likelihood.auxiliary
        neutral, start = self._starts()
        largest_shift = whole.largest_shift(start - neutral) / _SAFE_SHIFT
        if largest_shift > 1:
            # Neither rank nor separation depends on an offset or on held values, so they are settled without these.
            self.problem = whole.with_offset_times(0.0)
            neutral, start = self._starts()
            move = start - neutral
            move[auxiliary] = 0.0
            start = start - move
        information = self._information(neutral)
        rms = diagonal_norms(information / self.total)
        independent = self.problem.basis(_without(self.view, auxiliary), information, self.total)
        basis, found = self._follow_separation(independent, neutral, start, rms)
        if largest_shift > 1:
            # A refit needs no covariance, and rounding must not send it far along directions that are flat.
            self.damping = 0.0 if self.origin is None else 1e-10 * information
            found = self._by_continuation(whole, basis.view, start, move, 1 / largest_shift)
        if found.converged:
            found = self._descend(basis.view, _stepped(found), final=True)
        identified = self._identified_auxiliary(basis.view, found.coefficients)
        if len(identified):
            found = self._free_auxiliary(basis.view, identified, found.coefficients)
        free = _with(self.view, basis.view, identified)
        if (found.converged or self.budget.left or not self.budget.capped) and not whole.likelihood.is_concave:
            found = self._highest(free, found)
        return self._optimum(found, independent, basis, identified, rms)

    def _starts(self) -> tuple[Floats, Floats]:
        """Coefficients at which no term has an effect, and the same with those outside the view at their values."""
        likelihood = self.problem.likelihood
        neutral = likelihood.start(self.problem.rows)
        if self.origin is None:
            return neutral, neutral
        held = np.flatnonzero(self.view.left_out())
        return neutral, likelihood.start_holding(neutral, held, self.origin[held])

    def _follow_separation(
        self, independent: Basis, neutral: Floats, start: Floats, rms: Floats
    ) -> tuple[Basis, Minimum]:
        """Descend, and go to the limit along each separating direction, until what remains has a finite estimate."""
        basis = independent
        while True:
            found = self._descend(basis.view, start, final=False)
            if not (self.budget.left and len(basis.view) and self.problem.diverges(found.step)):
                return basis, found
            direction = self.problem.find_separation(basis.view, rms, found.step, found.coefficients)
            if direction is None:
                return basis, found
            recession = self.problem.likelihood.recession
            self.problem = self.problem.in_the_limit(recession.then(direction) if recession else direction)
            basis = self.problem.basis(independent.view, self._information(neutral), self.total)

    def _by_continuation(
        self, whole: LikelihoodProblem, view: View, base: Floats, move: Floats, share: float
    ) -> Minimum:
        """Follow the maximum from `base`, as the offset and the held coefficients' `move` grow to their full size."""
        whole = whole.in_the_limit(self.problem.likelihood.recession)
        last = self._descend(view, base, final=False).coefficients
        reached = 0.0
        while reached < 1:
            self.problem = whole.with_offset_times(share)
            # The last stage's trend is the closer guess, but it strays where the deviance is flat.
            guesses = [last + (share - reached) * move]
            if reached:
                guesses.append(base + (last - base) * share / reached)
            deviances = [self.problem.evaluate(guess, False).deviance for guess in guesses]
            if np.isinf(min(deviances)) and share - reached > 1e-3 * share:
                share = (reached + share) / 2
                continue
            found = self._descend(view, guesses[np.argmin(deviances)], final=False).coefficients
            move = (found - last) / (share - reached)
            last = found
            reached = share
            share = min(3 * share, 1.0)
        self.problem = whole
        return self._descend(view, last, final=False)

    def _identified_auxiliary(self, linear: View, coefficients: Floats) -> Ints:
        """The view's shapes that do something which the other coefficients cannot."""
        auxiliary = self.view.columns[np.isin(self.view.columns, self.problem.likelihood.auxiliary)]
        if not len(auxiliary):
            return auxiliary
        information = self._information(coefficients)
        others = linear.columns
        norms = diagonal_norms(information)[others, None]
        square = information[np.ix_(others, others)] / norms / norms.T
        cross = information[np.ix_(others, auxiliary)] / norms
        own = information[auxiliary, auxiliary]
        unexplained = own - (np.linalg.lstsq(square, cross, rcond=None)[0] * cross).sum(axis=0)
        return np.asarray(auxiliary[np.abs(unexplained) > 1e-6 * np.abs(own) + 1e-12 * self.total])

    def _free_auxiliary(self, linear: View, auxiliary: Ints, start: Floats) -> Minimum:
        """Descend with the shapes free too."""
        view = _with(self.view, linear, auxiliary)
        found = self._descend(view, start, final=True)
        collapsed = auxiliary[np.abs(found.coefficients[auxiliary]) < COLLAPSED]
        if found.converged or not len(collapsed):
            return found
        # Steps jam against a shape of zero. The others then find their place while that one is lowered by stages.
        others = _without(view, collapsed)
        start = start.copy()
        for value in (0.1, 0.01, 1e-3, COLLAPSED / 2):
            start[collapsed] = value
            start = self._descend(others, start, final=False).coefficients
        return min(found, self._descend(view, start, final=True), key=lambda end: end.evaluation.deviance)

    def _highest(self, view: View, found: Minimum) -> Minimum:
        """Only the climb that ends highest counts against the budget."""
        before = best = self.budget
        for start in _other_peaks(self.problem, view, found.coefficients, found.evaluation.deviance):
            self.budget = copy.copy(before)
            self.budget.cap += 0 if before.capped else before.used
            end = self._descend(view, start, final=True)
            if end.evaluation.deviance < found.evaluation.deviance * (1 - SAME_PEAK):
                found, best = end, self.budget
        self.budget = best
        return found

    def _optimum(
        self, found: Minimum, independent: Basis, remaining: Basis, auxiliary: Ints, rms: Floats
    ) -> LikelihoodOptimum:
        likelihood = self.problem.likelihood
        layout = likelihood.layout
        recession, infinite = whole_recession(likelihood.recession, remaining, rms, layout)
        aliased = independent.view.left_out()
        aliased[auxiliary] = False
        solution = Solution(
            layout,
            found.coefficients + found.step * found.converged,
            aliased=aliased,
            infinite=infinite,
            null_space=independent.null_space(rms, layout),
            recession=recession,
            deviance=found.evaluation.deviance + 0.0,  # A perfect fit's is −0.
            iterations=self.budget.used,
            converged=found.converged,
        )
        assert found.evaluation.inverse
        return LikelihoodOptimum(solution, found.evaluation.inverse(), rms, self.problem.in_the_limit(None), self.total)

    def _information(self, coefficients: Floats) -> Floats:
        deviance, _, information = self.problem.evaluate(coefficients, True)
        if information is None or not np.isfinite(deviance):
            raise _no_valid_start()
        return information

    def _descend(self, view: View, start: Floats, *, final: bool) -> Minimum:
        """A descent that is not `final` stops while a drift to infinity is still well above rounding."""
        epsilon = self.budget.epsilon
        floor = 1e-3 * self.total

        def negligible(drop: float, deviance: float) -> bool:
            tolerance = min(epsilon * (deviance + floor), 10 * epsilon + 1e-13 * deviance)
            return drop <= tolerance * (1e-5 if final else 1)

        gives_errors = final and not np.any(self.damping)
        objective = self.problem.objective(view, 1e7 if gives_errors else 1e12, self.damping)
        found = descend(objective, start, self.budget, negligible)
        if found is None:
            raise _no_valid_start()
        return found


def _other_peaks(problem: LikelihoodProblem, view: View, origin: Floats, deviance: float) -> list[Floats]:
    """Coefficients near peaks that may be higher than the one at `origin`, and that differ from it only in the view."""
    likelihood = problem.likelihood
    rows, starts = likelihood.other_starts(problem.rows)
    sample = replace(problem, rows=rows)
    starts = np.unique(origin + view.expand((starts - origin)[:, view.columns]), axis=0)
    deviances_there = np.array([sample.evaluate(start, False).deviance for start in starts])
    valid = np.argsort(deviances_there)[: np.count_nonzero(np.isfinite(deviances_there))]
    # The best starts tend to share a peak, so some are taken from all along the ranking.
    ranks = np.unique(np.geomspace(1, len(valid), _DESCENTS).astype(int) - 1) if len(valid) > _DESCENTS else slice(None)
    stages = (
        [_without(view, likelihood.auxiliary), view] if np.isin(likelihood.auxiliary, view.columns).any() else [view]
    )

    def end(start: Floats, stages: list[View]) -> tuple[Floats, float]:
        """Where a descent ends, and the deviance there, which is infinite if it is neither a peak nor below ours."""
        height = np.inf
        for stage in stages:
            budget = Budget(Control(), _TRIAL_ITERATIONS)
            if found := descend(
                sample.objective(stage), start, budget, lambda drop, _: drop < SAME_PEAK * deviance / 100
            ):
                start = found.coefficients
                height = found.evaluation.deviance if found.converged or found.evaluation.deviance < here else np.inf
        return start, height

    here = sample.evaluate(origin, False).deviance
    ends = [end(start, stages) for start in starts[valid[ranks]]]
    is_whole = np.isclose(here, deviance, SAME_PEAK, 0)
    own, sampling_error = (deviance, 0.0) if is_whole else (end(origin, [view])[1], SAMPLING_ERROR * deviance)
    chosen = best_distinct(np.array([height for _, height in ends]), own, own + sampling_error, SAME_PEAK * deviance)
    return [ends[start][0] for start in chosen if np.isfinite(problem.evaluate(ends[start][0], False).deviance)]


def _with(whole: View, view: View, columns: Ints) -> View:
    return whole.only(np.flatnonzero(np.isin(whole.columns, np.r_[view.columns, columns])))


def _without(view: View, columns: Ints) -> View:
    return view.only(np.flatnonzero(np.isin(view.columns, columns, invert=True)))


def _stepped(found: Minimum) -> Floats:
    """A short last step needs no line search, and so no pass of its own."""
    is_short = np.abs(found.step).max(initial=0.0) < 1e-3 * np.abs(found.coefficients).max(initial=0.0)
    return np.asarray(found.coefficients + found.step * is_short)


def _no_valid_start() -> DataError:
    return DataError(
        "Some outcome that occurred has no probability at the start. Check the offset, or use another link."
    )
