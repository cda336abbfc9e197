"""The stages of Newton's method that take a `Likelihood` to its maximum.

Each is a descent of the deviance with the observed information. Where one diverges, a direction of recession is
found, and the descent goes on in the limit along it. A large offset, or held coefficients that are far from zero, would
start it where the probabilities are flat. These are brought in by continuation: the maximum is followed as they grow
from a share t of their size to the whole.
"""

import copy

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.errors import DataError
from glmlite.solve.cholesky import MOST_VARIANCE_INFLATION, STEP_INFLATION
from glmlite.solve.likelihood.peaks import other_peaks
from glmlite.solve.likelihood.problem import LikelihoodProblem, root_mean_squares, view_without
from glmlite.solve.newton import DEVIANCE_NOISE, Budget, Control, Minimum
from glmlite.solve.rank import Basis
from glmlite.solve.spectra import diagonal_norms
from glmlite.solve.starts import SAME_PEAK

# Without a user's cap. All the stages share it, and one that diverges takes some tens.
_MOST_ITERATIONS = 300
# In units of the linear predictors. Further out the probabilities are flat, and Newton's steps lose their way.
_SAFE_SHIFT = 4.0
# Continuation multiplies t by the first, and bisects a stage whose start is invalid down to the second share of t.
_GROWTH, _SHORTEST_STAGE = 3, 1e-3
# This share of the information at the start is too little to slow a step, except along a direction that is flat.
_DAMPING = 1e-10
# An auxiliary parameter is identified if its Schur complement in the information exceeds rounding: the first share of
# its own information, plus the second for each observation.
_IDENTIFIED, _LEAST_INFORMATION = 1e-6, 1e-12
# The values through which a collapsing auxiliary parameter is lowered, each near enough to start the next.
_LOWERINGS = (0.1, 0.01, 1e-3)
# For each observation, what the tolerance adds to the deviance, which tends to zero under complete separation.
_DEVIANCE_FLOOR = 1e-3
# However large the deviance, the last drop is at most this many ε: its root is the step in standard errors.
_MOST_EPSILONS = 10
# The final descent's tolerance is this share of the others', at the cost of about one more of Newton's steps.
_FINAL_TIGHTENING = 1e-5
# A step below this share of the coefficients is well within the range of the quadratic model.
_SHORT_STEP = 1e-3
COLLAPSED = 1e-4
"""An auxiliary parameter below this, whose neutral value is 1, is on its way to zero."""


class Ascent:
    """The state of one fit of a view's coefficients, with the others at their values in `origin`.

    `problem` is the one in hand: it gains a limit as separation is found, and may have only a share of the offset.
    """

    def __init__(self, problem: LikelihoodProblem, control: Control, view: View, origin: Floats | None) -> None:
        likelihood = problem.likelihood
        self.problem = problem
        self.view = view
        self.origin = origin
        self.budget = Budget(control, _MOST_ITERATIONS)
        self.damping: Gram | None = None
        self.finite_end = np.zeros(view.width)
        """Where the steps ended before any limit was taken."""
        self.total = float(problem.rows.reduce(lambda block: likelihood.observations(block).sum()))
        if not self.total:
            raise DataError("No rows are left: every row's counts are zero.")

    def with_auxiliary_held(self) -> tuple[Minimum, Basis, Basis, Floats]:
        """The maximum, the independent columns, those that stay so under separation, and the columns' scales."""
        whole = self.problem
        auxiliary = whole.likelihood.auxiliary
        neutral, start = self._starts()
        excess = whole.largest_shift(start - neutral) / _SAFE_SHIFT
        if excess > 1:
            # Neither rank nor separation depends on an offset or on held values, so they are settled without these.
            self.problem = whole.with_offset_times(0.0)
            neutral, start = self._starts()
            move = start - neutral
            move[auxiliary] = 0.0
            start = start - move
        information = self._information(neutral)
        rms = root_mean_squares(information, self.total)
        independent = self.problem.basis(view_without(self.view, auxiliary), information, self.total)
        basis, found = self.follow_separation(independent, neutral, start, rms)
        if excess > 1:
            # A refit needs no covariance, and rounding must not send it far along directions that are flat.
            self.damping = None if self.origin is None else information.scaled(_DAMPING)
            found = self._by_continuation(whole, basis.view, start, move, 1 / excess)
        return self.polished(basis.view, found), independent, basis, rms

    def polished(self, view: View, found: Minimum) -> Minimum:
        """The end of the final descent, from that of one which left room to see divergence."""
        return self._descend(view, _stepped(found), final=True) if found.converged else found

    def view_of(self, linear: View, auxiliary: Ints) -> View:
        """That of some linear coefficients and some auxiliary parameters together."""
        return self.view.only(np.flatnonzero(np.isin(self.view.columns, np.r_[linear.columns, auxiliary])))

    def identified_auxiliary(self, linear: View, coefficients: Floats) -> Ints:
        """The view's auxiliary parameters whose information the `linear` coefficients do not explain."""
        auxiliary = self.view.columns[np.isin(self.view.columns, self.problem.likelihood.auxiliary)]
        if not len(auxiliary):
            return auxiliary
        information = self._information(coefficients).to_array()
        others = linear.columns
        norms = diagonal_norms(information)[others, None]
        square = information[np.ix_(others, others)] / norms / norms.T
        cross = information[np.ix_(others, auxiliary)] / norms
        own = information[auxiliary, auxiliary]
        unexplained = own - (np.linalg.lstsq(square, cross, rcond=None)[0] * cross).sum(axis=0)
        return np.asarray(auxiliary[np.abs(unexplained) > _IDENTIFIED * np.abs(own) + _LEAST_INFORMATION * self.total])

    def with_auxiliary_free(self, view: View, auxiliary: Ints, start: Floats) -> Minimum:
        """The maximum over a view that has auxiliary parameters."""
        found = self._descend(view, start, final=True)
        collapsed = auxiliary[np.abs(found.coefficients[auxiliary]) < COLLAPSED]
        if found.converged or not len(collapsed):
            return found
        # Steps stall at the boundary of zero, so the others are fitted while that parameter is lowered by stages.
        others = view_without(view, collapsed)
        start = start.copy()
        for value in (*_LOWERINGS, COLLAPSED / 2):
            start[collapsed] = value
            start = self._descend(others, start, final=False).coefficients
        return min(found, self._descend(view, start, final=True), key=lambda end: end.evaluation.deviance)

    def highest(self, view: View, found: Minimum) -> Minimum:
        """The highest of a peak and the others that are found. Only the climb to it counts against the budget."""
        before = best = self.budget
        for start in other_peaks(self.problem, view, found.coefficients, found.evaluation.deviance):
            self.budget = copy.copy(before)
            self.budget.cap += 0 if before.capped else before.used
            end = self._descend(view, start, final=True)
            if end.evaluation.deviance < found.evaluation.deviance * (1 - SAME_PEAK):
                found, best = end, self.budget
        self.budget = best
        return found

    def _starts(self) -> tuple[Floats, Floats]:
        """Coefficients at which no term has an effect, and the same with those outside the view at their values."""
        likelihood = self.problem.likelihood
        neutral = likelihood.start(self.problem.rows)
        if self.origin is None:
            return neutral, neutral
        held = np.flatnonzero(self.view.left_out())
        return neutral, likelihood.start_holding(neutral, held, self.origin[held])

    def follow_separation(
        self, independent: Basis, neutral: Floats, start: Floats, rms: Floats
    ) -> tuple[Basis, Minimum]:
        """Descend, and go to the limit along each direction of recession, until what remains has a finite estimate."""
        basis, weight = independent, self.total * self.problem.likelihood.unit_weight
        while True:
            found = self._descend(basis.view, start, final=False)
            if basis is independent:
                self.finite_end = found.coefficients
            if not (self.budget.left and len(basis.view) and self.problem.diverges(found.step)):
                return basis, found
            direction = self.problem.find_separation(basis.view, rms, found.step, found.coefficients)
            if direction is None:
                return basis, found
            self.problem = self.problem.going_on(direction)
            basis = self.problem.basis(independent.view, self._information(neutral), weight)
            if self.problem.likelihood.has_plateaus:
                # The limit is the highest only near where it was met.
                start = found.coefficients - basis.along_null(found.coefficients)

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
            if np.isinf(min(deviances)) and share - reached > _SHORTEST_STAGE * share:
                share = (reached + share) / 2
                continue
            found = self._descend(view, guesses[np.argmin(deviances)], final=False).coefficients
            move = (found - last) / (share - reached)
            last = found
            reached = share
            share = min(_GROWTH * share, 1.0)
        self.problem = whole
        return self._descend(view, last, final=False)

    def _information(self, coefficients: Floats) -> Gram:
        if (information := self.problem.rank_information(coefficients)) is None:
            raise _no_valid_start()
        return information

    def _descend(self, view: View, start: Floats, *, final: bool) -> Minimum:
        """A descent that is not `final` stops while divergence is still well above rounding."""
        epsilon = self.budget.epsilon
        floor, unit = _DEVIANCE_FLOOR * self.total, self.problem.likelihood.unit_weight

        def negligible(drop: float, deviance: float) -> bool:
            size = abs(deviance) / unit
            tolerance = min(epsilon * (size + floor), _MOST_EPSILONS * epsilon + DEVIANCE_NOISE * size)
            return drop / unit <= tolerance * (_FINAL_TIGHTENING if final else 1)

        gives_errors = final and self.damping is None
        objective = self.problem.objective(
            view, MOST_VARIANCE_INFLATION if gives_errors else STEP_INFLATION, self.damping
        )
        found = self.problem.descend(objective, start, self.budget, negligible)
        if found is None:
            raise _no_valid_start()
        return found


def _stepped(found: Minimum) -> Floats:
    """A short last step needs no line search, and so no pass of its own."""
    is_short = np.abs(found.step).max(initial=0.0) < _SHORT_STEP * np.abs(found.coefficients).max(initial=0.0)
    return np.asarray(found.coefficients + found.step * is_short)


def _no_valid_start() -> DataError:
    return DataError(
        "Some outcome that occurred has no probability at the start. Check the offset, or use another link."
    )
