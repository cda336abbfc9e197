"""The multistart search for a GLM's highest peak, where its likelihood need not be concave.

Many starts descend at once, as stacked arrays, on a sample of the rows. A point u, (axes,), stands for the coefficients
β₀ + u A, with the axes A, (axes, p), chosen so that M = A X', (axes, rows), is orthonormal. Then η = η₀ + u M, and
Newton's step is |M W M'|⁻¹ M s, from the rows' scores s and observed information W, with each eigenvalue made positive.
The best ends are then climbed on all the rows. Where the starts end at many different peaks, there are further rounds.
"""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmlite.arrays import TINY, Floats, Ints
from glmlite.engine.layout import View
from glmlite.engine.rows import Extent
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.rescue import RELAXATIONS, barrier_terms, climb, relaxed
from glmlite.solve.newton import Budget
from glmlite.solve.starts import (
    MOST_CLIMBS,
    SAME_PEAK,
    SAMPLE_SIZES,
    SAMPLING_ERROR,
    TRIAL_TIGHTENING,
    best_distinct,
    fits_to_a_few,
    orthonormal,
    sample_of,
    weighted_squares,
)

# Each step of each start solves an eigenproblem of this size at most.
_MOST_AXES = 40
# A round's starts × rows × (axes + a row's other work) is kept near this, between the two counts of starts.
_EFFORT, _ROW_OVERHEAD, _FEWEST_STARTS, _MOST_STARTS = 1_500_000, 10, 24, 600
# Evaluating a start costs far less than descending from it, so more are drawn than are used.
_DRAWN_PER_START = 4
# The most by which a start is steepened, and by which a neighbour overshoots. The factors are log-uniform from 1.
_STEEPEST, _OVERSHOOT = 100, 10
# The search ends once this share of a round's starts has reached the best peak, or after so many further rounds.
_COMMON, _MOST_ROUNDS = 0.1, 8
# Where no row has the first share of the deviance or of leverage, the fewest starts will do if the second agree.
_OUTLYING, _AGREEING = 0.15, 0.6
# Ends that are counted as being at the best peak need not have quite converged.
_AT_BEST = 100 * SAME_PEAK
# After each of the culls the worse half of the starts is given up, so the last iterations cost little.
_ITERATIONS, _CULLS = 60, (8, 14, 22)
# A step's length is cut by this factor after a failure, and regains it after a success.
_BACKTRACK = 4
# A slope that keeps this share of itself after a step, as on the side of an exponential, calls for a longer one.
_STILL_STEEP = 0.3
# A start beyond a boundary is drawn back to this share of the way there, since on it the deviance may be infinite.
_FRACTION_TO_BOUNDARY = 0.99
# Deleting a row moves it by 1 / (1 − h), which is capped for a leverage h near 1.
_LEAST_ROOM = 1e-3
# An eigenvalue below this share of the largest is rounding.
_ZERO_EIGENVALUE = 1e-14
# A row's terms above this count as infinite, so that their sums and products cannot overflow.
_HUGE = 1e250


def higher_peak(
    problem: Problem, view: View, rms: Floats, coefficients: Floats, deviance: float, budget: Budget
) -> Iterate | None:
    """The highest peak found, if it is above the given one. Only the climb to it counts against the budget."""
    best, spent = None, budget.used
    for size in SAMPLE_SIZES if len(view) else ():
        starts = _Multistart.of(problem, view, rms, coefficients, deviance, size).promising()
        for start in (start for start in starts if problem.evaluate(start, gram=False)):
            own = copy.copy(budget)
            found = climb(problem, view, start, own, first_stage=1)
            if not problem.negligible(deviance - found.point.deviance, deviance, SAME_PEAK):
                best, coefficients, deviance, spent = found, found.coefficients, found.point.deviance, own.used
        if not starts or problem.totals.stored <= size:
            break
    budget.used = spent
    return best


def other_peaks(problem: Problem, view: View, rms: Floats, coefficients: Floats) -> list[Floats]:
    """Coefficients near the best few peaks, however high: starts for an objective that is only like this deviance."""
    if not (len(view) and (point := problem.evaluate(coefficients, gram=False))):
        return []
    multistart = _Multistart.of(problem, view, rms, coefficients, point.deviance, SAMPLE_SIZES[0])
    points, deviances = multistart.explore()
    return list(
        coefficients + points[best_distinct(deviances, -np.inf, np.inf, SAME_PEAK * point.deviance)] @ multistart.axes
    )


@dataclass(frozen=True, eq=False)
class _Multistart:
    """A sample's deviance around some coefficients. Points are starts × axes, and η is starts × rows."""

    problem: Problem
    origin: Floats
    axes: Floats
    """Axes × coefficients: the directions in which points lie from the origin."""
    moves: Floats
    """Axes × rows, orthonormal: what each axis does to η."""
    eta: Floats
    y: Floats
    total_weights: Floats
    trials: Floats
    barrier: float
    is_whole: bool
    """Whether nothing was left out, so that the deviances are the problem's own."""

    @classmethod
    def of(cls, problem: Problem, view: View, rms: Floats, origin: Floats, deviance: float, size: int) -> "_Multistart":
        smooth = relaxed(problem, view, RELAXATIONS[1], deviance)
        blocks = sample_of(smooth.problem.rows, problem.totals.stored, size)
        axes, moves = orthonormal(_directions(problem, view, rms, origin), blocks)
        columns = zip(
            *((block.predictor(origin), block.y, block.total_weights, block.trials) for block in blocks), strict=True
        )
        eta, y, total_weights, trials = map(np.concatenate, columns)
        is_whole = len(y) == problem.totals.stored and len(view) <= _MOST_AXES and not problem.boundaries
        return cls(smooth.problem, origin, axes, moves, eta, y, total_weights, trials, smooth.barrier, is_whole)

    @cached_property
    def at_origin(self) -> float:
        """The sample's deviance; infinite if there are no axes, or if rounding has put the origin past a boundary."""
        return float(self._evaluate(np.zeros((1, len(self.axes))))[0][0]) if len(self.axes) else np.inf

    def promising(self) -> list[Floats]:
        """Coefficients near the best peaks other than the origin's own."""
        own = self.at_origin
        points, deviances = self.explore()
        sampling_error = 0.0 if self.is_whole else SAMPLING_ERROR * abs(own)
        if deviances[0] > own - sampling_error:
            # This is the origin's peak, as the sample sees it.
            own = deviances[0]
        chosen = best_distinct(
            deviances, own, own + sampling_error, SAME_PEAK * (abs(own) + self.problem.deviance_floor)
        )
        return list(self.origin + points[chosen] @ self.axes)

    def explore(self) -> tuple[Floats, Floats]:
        """Where the starts end, the origin's first, and the deviances there.

        A peak that few starts reach suggests others that none has, so the rounds go on until the best is common,
        and no neighbour of it is better.
        """
        width, rows = self.moves.shape
        if np.isinf(self.at_origin):
            return np.zeros((1, width)), np.array([np.inf])
        rng = np.random.default_rng(0)
        count = min(max(_EFFORT // (rows * (width + _ROW_OVERHEAD)), _FEWEST_STARTS), _MOST_STARTS)
        has_no_outliers = self._has_no_outliers()
        points, deviances = self._descend(self._starts(rng, _FEWEST_STARTS if has_no_outliers else count))

        def at_best() -> int:
            return int(np.count_nonzero(np.isclose(deviances, deviances.min(), _AT_BEST, 0)))

        if has_no_outliers and at_best() >= _AGREEING * len(points):
            return points, deviances
        is_common = not has_no_outliers and at_best() >= _COMMON * count
        for _ in range(_MOST_ROUNDS):
            best = deviances.argmin()
            starts = self._neighbours(points[best], rng, min(count, 2 * rows))
            ends, at_ends = self._descend(starts if is_common else np.vstack([starts, self._starts(rng, count)[2:]]))
            points, deviances = np.vstack([points, ends]), np.r_[deviances, at_ends]
            is_common = at_best() >= _COMMON * count + len(starts)
            if is_common and np.isclose(deviances[best], deviances.min(), SAME_PEAK, 0):
                break
        return points, deviances

    def _neighbours(self, point: Floats, rng: np.random.Generator, count: int) -> Floats:
        """Starts that differ from a peak in one row: one that fits badly is fitted, or one with leverage deleted."""
        family, eta = self.problem.family, self.eta + point @ self.moves
        deviances = family.working_in_tails(self.y, self.total_weights, eta).deviance
        _, (scores,), (observed,) = self._evaluate(point[None])
        information = np.abs(observed)
        # Each row's own direction: the move that shifts its η by 1 and costs the other rows least.
        shifts = np.linalg.pinv(weighted_squares(self.moves, information[None])[0], _ZERO_EIGENVALUE, True) @ self.moves
        variances = (shifts * self.moves).sum(axis=0)
        keys = rng.exponential(size=(2, len(eta)))
        ill_fitted = np.argsort(keys[0] / np.square(deviances))[: count // 2]
        influential = np.argsort(keys[1] / np.square(variances * information))[: count // 2]
        room = np.maximum(1 - (variances * information)[influential], _LEAST_ROOM)
        changes = np.r_[
            (self._targets(rng, 1)[0] + self.eta - eta)[ill_fitted] / variances[ill_fitted],
            -scores[influential] / room * _OVERSHOOT ** rng.random(len(influential)),
        ]
        starts = point + np.nan_to_num(changes[:, None] * shifts.T[np.r_[ill_fitted, influential]])
        return self._made_valid(starts, point)

    def _targets(self, rng: np.random.Generator, count: int) -> Floats:
        """For each of some starts, the move in η that would fit each row."""
        family = self.problem.family
        # More trials bring a proportion's target nearer to 0 or 1, which makes the start steeper.
        means = family.start(np.tile(self.y, (count, 1)), self.trials * _STEEPEST ** rng.random((count, 1)))
        targets = family.link.link(means.ravel()).reshape(means.shape)
        return np.where(np.isfinite(targets), targets, self._constant) - self.eta

    @property
    def _constant(self) -> Floats:
        return self.problem.family.link.link(np.array([self.problem.ordinary_mean]))

    def _has_no_outliers(self) -> bool:
        """Whether no row has much of the deviance at the origin, or much leverage."""
        deviances = np.abs(self.problem.family.working_in_tails(self.y, self.total_weights, self.eta).deviance)
        return bool(max(deviances.max() / deviances.sum(), np.square(self.moves).sum(axis=0).max()) < _OUTLYING)

    def _starts(self, rng: np.random.Generator, count: int) -> Floats:
        """The origin, a constant mean, and fits on the link's scale to a few rows each: the best of many, and others.

        Some fits are also steepened and then shifted until all the rows lie on one side, as they do at a peak
        that treats most of them as outliers.
        """
        drawn = _DRAWN_PER_START * count
        targets = self._targets(rng, drawn)
        fits = fits_to_a_few(self.moves, self.y, targets, rng)
        steep = fits[:count] * _STEEPEST ** rng.random((count, 1))
        gaps = targets[:count] - steep @ self.moves
        shifted = (steep + np.outer(end, self.moves.sum(axis=1)) for end in (gaps.min(axis=1), gaps.max(axis=1)))
        origin, flat = np.zeros(len(self.moves)), self.moves @ (self._constant - self.eta)
        inside = flat if Extent.of(self.eta + flat @ self.moves).within(self.problem.family.eta_range) else origin
        points = np.vstack([origin, inside, self._made_valid(np.vstack([fits, *shifted]), inside)])
        deviances = self._evaluate(points)[0]
        best_fits, best_shifted = (
            first + deviances[first:last].argsort()[: count // 3] for first, last in ((2, 2 + drawn), (2 + drawn, None))
        )
        return points[np.union1d(np.arange(2 + count // 3), [best_fits, best_shifted])]

    def _made_valid(self, points: Floats, inside: Floats) -> Floats:
        """Draw each point back towards a valid one, until its η is within range."""
        low, high = self.problem.family.eta_range
        eta, changes = self.eta + inside @ self.moves, (points - inside) @ self.moves
        room = (np.where(changes < 0, eta - low, high - eta) / np.abs(changes)).min(axis=1, keepdims=True)
        return np.asarray(inside + np.where(room > 1, 1.0, _FRACTION_TO_BOUNDARY * room) * (points - inside))

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Each point's deviance, infinite if it is invalid, and each row's score and observed information there."""
        family, count = self.problem.family, len(points)
        eta, total_weights = (self.eta + points @ self.moves).ravel(), np.tile(self.total_weights, count)
        deviance, score, weight = family.working_in_tails(np.tile(self.y, count), total_weights, eta)
        observed = family.observed_weight(eta, score, weight)
        for boundary in self.problem.barrier_boundaries:
            terms = barrier_terms(self.barrier * total_weights, eta - boundary)
            deviance, score, observed = deviance + terms.deviance, score + terms.score, observed + terms.weight
        low, high = family.eta_range
        is_valid = (low < eta) & (eta < high) & (np.abs(deviance + score + observed) < _HUGE)
        deviance, score, observed = (
            np.where(is_valid, values, otherwise).reshape(count, -1)
            for values, otherwise in ((deviance, np.inf), (score, 0.0), (observed, 1.0))
        )
        return deviance.sum(axis=1), score, observed

    def _steps(self, scores: Floats, observed: Floats) -> Floats:
        """Newton's steps, with the curvature counted as positive along each of its eigenvectors."""
        values, vectors = np.linalg.eigh(weighted_squares(self.moves, observed))
        values = np.maximum(np.abs(values), _ZERO_EIGENVALUE * np.abs(values).max(axis=1, keepdims=True) + TINY)
        along = (scores[:, None, :] @ vectors)[:, 0] / values
        return np.asarray((vectors @ along[..., None])[..., 0])

    def _descend(self, points: Floats) -> tuple[Floats, Floats]:
        """Where the starts end, and the deviances there; infinite for those that are given up.

        Each has a step length of its own, in place of a line search.
        """
        deviances, row_scores, observed = self._evaluate(points)
        scores = row_scores @ self.moves.T
        steps, lengths = self._steps(scores, observed), np.ones(len(points))
        active: Ints = np.flatnonzero(np.isfinite(deviances))
        for iteration in range(_ITERATIONS):
            drops = (steps * scores).sum(axis=1)
            active = active[(drops * lengths)[active] > SAME_PEAK / TRIAL_TIGHTENING * np.abs(deviances[active])]
            if iteration in _CULLS and len(active) > MOST_CLIMBS:
                is_kept = (deviances[active] <= np.median(deviances[active])) | (active == 0)
                deviances[active[~is_kept]], active = np.inf, active[is_kept]
            if not len(active):
                break
            tried = points[active] + lengths[active, None] * steps[active]
            there, row_scores, observed = self._evaluate(tried)
            is_lower = there < deviances[active]
            moved = active[is_lower]
            lengths[active[~is_lower]] /= _BACKTRACK
            points[moved], deviances[moved] = tried[is_lower], there[is_lower]
            scores[moved] = row_scores[is_lower] @ self.moves.T
            is_steep = (steps[moved] * scores[moved]).sum(axis=1) > _STILL_STEEP * drops[moved]
            lengths[moved] = np.where(is_steep, 2 * lengths[moved], np.minimum(_BACKTRACK * lengths[moved], 1.0))
            steps[moved] = self._steps(scores[moved], observed[is_lower])
        return points, deviances


def _directions(problem: Problem, view: View, rms: Floats, origin: Floats) -> Floats:
    """The view's columns. Of a wide one, the first dense columns, and all of them together as the origin has them."""
    is_dense = np.isin(view.columns, problem.layout.dense)
    positions = np.argsort(~is_dense, kind="stable")[:_MOST_AXES]
    directions = np.zeros((len(positions), len(view)))
    directions[np.arange(len(positions)), positions] = 1 / rms[view.columns[positions]]
    if len(positions) < len(view):
        own = origin[view.columns]
        directions[-1] = own / (np.abs(own) @ rms[view.columns] or 1.0)
    return view.expand(directions)
