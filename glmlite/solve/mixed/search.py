"""The minimum of a mixed model's criterion f, which is minus its log-likelihood, from an analytic gradient g.

Steps are Newton's, with the average information for the Hessian while they change the variances much, and with its
BFGS updates from then on. A step's size √(g'H⁻¹g) is in standard errors. The true Hessian takes one more gradient for
each parameter. It is found where progress is slow, and at the end, where it gives the covariance and a last step.

A variance of zero is always stationary, and a step that lands there stays. So a long step may take only a share of a
standard deviation away, and a stationary point is left along any negative curvature.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.engine import progress
from glmlite.engine.threads import map_in_order
from glmlite.solve.covariance import Covariance
from glmlite.solve.mixed.cholesky import Cholesky, Elimination
from glmlite.solve.mixed.curvature import FLAT, Curvature
from glmlite.solve.mixed.design import Blocks
from glmlite.solve.mixed.level_hessian import inverse_among_levels
from glmlite.solve.mixed.space import Chart, Space
from glmlite.solve.newton import Budget

Goal = Literal["value", "place", "covariance"]
"""What a descent is for: the least value; a point from which one step finds it; or that, and the Hessian too."""

ROUGH = 0.3
"""The accuracy of a first point, in standard errors."""
# That of a point at which the Hessian is found, and of the last.
_EXACT, _LAST = 1e-5, 1e-7
DIFFERENCE = 3e-5
"""In standard errors, the step at which rounding and truncation each leave the Hessian five digits or more."""
# For an exact criterion: the share of the usual tolerance, and the step of central differences.
_FINER, _CENTRAL_DIFFERENCE = 0.003, 3e-4
# No longer step is the last, and after one of some times this, the next point may be where the Hessian is found.
_NEARLY_LAST = 0.05
# A gradient need only be good to this share of the step that led to it.
_ACCURACY = 0.02
# A step of over so many standard errors is long, and leaves each standard deviation at least this share.
_LONG, _LEAST_SHARE = 0.5, 0.4
# No step changes a parameter by more than so many of its scales.
_LONGEST = 2.0
# After a variance parameter changes by this share, or after so many updates, the curvature is out of date.
_STALE, _MOST_UPDATES = 0.3, 10
# A descent of more steps than this goes on with true Hessians.
_SLOW = 25
# Where rounding hides any further gain, a step of this size is close enough.
_UNRESOLVED = 1e-2
# Armijo's constant.
_ARMIJO = 1e-4
# A descent that has cut its steps so often is caught at an edge or a jump of the criterion.
_MOST_SETBACKS = 150
# Enough for the worst of small data sets several times over.
_MOST_STEPS = 150
# With fewer rows, a gradient spends most of its time holding the interpreter's lock.
_ROWS_FOR_THREADS = 20_000


@dataclass(slots=True, eq=False)
class Point:
    """A criterion's value and gradient."""

    vector: Floats
    value: float
    gradient: Floats
    rounding: float
    """How far the value may be out."""
    accuracy: float
    """How far the gradient may be out, in standard errors."""
    state: Any
    """What the criterion found on the way."""


class Findings(NamedTuple):
    """What is reported of a minimum, besides its parameters."""

    u: Floats
    gram: Blocks
    """Z'WZ."""
    cholesky: Cholesky
    covariance: Covariance
    """That of the fixed effects, which are its first columns."""
    joint: Floats
    """What goes with each row of its root, as a change in all the parameters."""
    variance_slopes: Floats | None = None
    level_slopes: Floats | None = None


class Information(NamedTuple):
    """A stand-in for the Hessian, with a large factor's levels eliminated."""

    matrix: Floats
    """Among the other parameters, as the levels follow them."""
    levels: Covariance | None = None
    """Its inverse among the levels."""
    following: Floats | None = None
    """The levels' change for a unit of each other parameter."""


class Criterion(ABC):
    """Minus a log-likelihood, over a `Space`."""

    space: Space
    elimination: Elimination
    is_exact: ClassVar[bool] = False
    """Whether its gradient is cheap and has nearly every digit, so that its minimum and Hessian can have more."""

    @property
    def is_worth_threads(self) -> bool:
        return len(self.elimination.design.factors[0].codes) > _ROWS_FOR_THREADS

    @abstractmethod
    def at(self, vector: Floats, near: Point | None, accuracy: float) -> Point | None:
        """Evaluate to an accuracy, with the help of a point nearby; None where the parameters are not valid."""

    @abstractmethod
    def information(self, point: Point) -> Information:
        """A cheap stand-in for the Hessian, with no negative curvature."""

    @abstractmethod
    def findings(self, point: Point, covariance: Covariance) -> Findings:
        """At a minimum, where the parameters have this covariance."""

    def coupled(self, point: Point, levels: Covariance) -> Floats:
        """The moves of the levels along which their Hessian is not diagonal, given the inverse of their information."""
        return levels.root

    def gradient_beside(self, point: Point, step: Floats) -> Floats | None:
        """The gradient a very short step from a point whose `information` has been found."""
        there = self.at(point.vector + step, point, 0.0)
        return there.gradient if there else None

    def difference(self, point: Point) -> float:
        """The step of a forward difference, in standard errors."""
        return DIFFERENCE

    def hessian(self, point: Point, axes: Floats) -> Floats:
        """The Hessian along some axes, each about a standard error long; NaN at the edge of what is valid."""
        changes = self.changes(point, axes) @ axes.T
        return np.asarray((changes + changes.T) / 2)

    def changes(self, point: Point, axes: Floats) -> Floats:
        """The product of each such axis with the Hessian."""
        length = _CENTRAL_DIFFERENCE if self.is_exact else self.difference(point)
        steps = (np.vstack([axes, -axes]) if self.is_exact else axes) * length
        beside = partial(self.gradient_beside, point)
        gradients = np.empty_like(steps)
        for at, gradient in enumerate(
            map_in_order(beside, list(steps)) if self.is_worth_threads else map(beside, steps)
        ):
            gradients[at] = np.nan if gradient is None else gradient
        if self.is_exact:
            return np.asarray((gradients[: len(axes)] - gradients[len(axes) :]) / (2 * length))
        return np.asarray((gradients - point.gradient) / length)


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a descent ended."""

    point: Point
    curvature: Curvature
    converged: bool


class Descent:
    """A search from one point, in the coordinates that `chart_at` gives for a vector."""

    def __init__(self, criterion: Criterion, budget: Budget, chart_at: Callable[[Floats], Chart] | None = None) -> None:
        self.criterion = criterion
        self.budget = budget
        self.chart_at = chart_at or criterion.space.chart
        self._setbacks = 0

    def run(
        self,
        point: Point,
        goal: Goal,
        known: Curvature | None = None,
        *,
        widest: float = np.inf,
        most_steps: int = _MOST_STEPS,
    ) -> Minimum:
        """Descend, perhaps from a curvature that is `known` there. It gives up where a term is wider than `widest`."""
        curvature = known or self.approximate(point)
        updates = steps = self._setbacks = 0
        while True:
            curvature = curvature.spanning(point.gradient)
            chart, is_true = curvature.chart, curvature.values is not None
            slopes = chart.directions @ point.gradient
            in_errors = curvature.half @ slopes
            step, size = -in_errors @ curvature.half, float(np.sqrt(in_errors @ in_errors))
            is_end = self._is_end(chart, step, size, goal)
            if is_end and is_true:
                if not (there := self._along_negative_curvature(point, curvature)):
                    last = self.criterion.at(point.vector + step @ chart.directions, point, _LAST)
                    return Minimum(last or point, curvature, True)
            elif is_end and goal != "covariance" and point.accuracy <= _EXACT:
                return Minimum(point, curvature, True)
            elif self.budget.left <= 0 or steps >= most_steps or self._is_wider(point, widest):
                return Minimum(*((point, curvature) if is_true else self._with_hessian(point)), False)
            elif is_end or not (there := self._along(point, chart, _limited(chart, step, size, slopes), size)):
                if is_true:
                    return Minimum(point, curvature, size < _UNRESOLVED)
                (point, curvature), updates = self._with_hessian(point), 0
                if curvature.values is None:
                    return Minimum(point, curvature, False)
                continue
            steps, updates, self.budget.used = steps + 1, updates + 1, self.budget.used + 1
            progress.iteration(self.budget.used, 2 * there.value)
            before, point = point, there
            taken = chart.coordinates(point.vector - before.vector)
            if updates > _MOST_UPDATES or steps > _SLOW:
                (point, curvature), updates = self._with_hessian(point), 0
            elif is_end or (size > _LONG and (np.abs(taken) > _STALE * chart.sizes).any()):
                curvature, updates = self.approximate(point), 0
            else:
                curvature = curvature.spanning(point.gradient)
                change = curvature.chart.directions @ (point.gradient - before.gradient)
                curvature = curvature.updated(np.concatenate([np.zeros(len(change) - len(taken)), taken]), change)

    def certified(self, minimum: Minimum) -> Minimum:
        """With its true Hessian, which shows whether it is a saddle."""
        if minimum.curvature.values is not None or not minimum.converged:
            return minimum
        return self.from_hessian(minimum.point)

    def from_hessian(self, point: Point) -> Minimum:
        """Descend from a point that is near the end."""
        point, curvature = self._with_hessian(point)
        return self.run(point, "covariance", curvature)

    def _is_wider(self, point: Point, widest: float) -> bool:
        return widest < np.inf and bool(np.abs(self.criterion.space.split(point.vector)[1]).max() >= widest)

    def _is_end(self, chart: Chart, step: Floats, size: float, goal: Goal) -> bool:
        """With much data, a step of some hundredths of a standard error changes no Hessian, and so can be the last."""
        tolerance = np.sqrt(self.budget.epsilon) * (_FINER if self.criterion.is_exact and goal != "value" else 1)
        if size < tolerance or goal == "value" or size > _NEARLY_LAST:
            return bool(size < tolerance)
        return bool((np.abs(step) < tolerance * np.minimum(chart.sizes, self.criterion.space.unit)).all())

    def approximate(self, point: Point) -> Curvature:
        chart, criterion = self.chart_at(point.vector), self.criterion
        own, levels, following = criterion.information(point)
        directions = chart.directions[:, criterion.space.levels :]
        whole = own + criterion.space.bending(point.vector, point.gradient)
        # No variance parameter is given a standard error above its scale.
        matrix = directions @ whole @ directions.T + np.diag(chart.scales**-2.0)
        if following is not None:
            chart = chart._replace(directions=np.hstack([directions @ following, directions]))
        return Curvature.of(chart, matrix, levels)

    def _with_hessian(self, point: Point) -> tuple[Point, Curvature]:
        """The point made exact, and its true curvature if there are valid points all around it."""
        if point.accuracy > _EXACT:
            point = self.criterion.at(point.vector, point, _EXACT) or point
        rough = self.approximate(point)
        axes = rough.half @ rough.chart.directions
        found = (
            self._beside_levels(point, rough, axes) if rough.levels else (rough, self.criterion.hessian(point, axes))
        )
        if not (found and (np.abs(found[1]) < 1 / EPS).all()):
            return point, rough
        return point, found[0].with_hessian(found[1])

    def _beside_levels(self, point: Point, rough: Curvature, axes: Floats) -> tuple[Curvature, Floats] | None:
        """A curvature whose levels follow as they truly do, and the Hessian along its axes; None at their saddle."""
        assert rough.levels
        criterion, count = self.criterion, self.criterion.space.levels

        def padded(moves: Floats) -> Floats:
            return np.pad(moves, ((0, 0), (0, len(point.vector) - count)))

        def times(moves: Floats) -> Floats:
            return criterion.changes(point, padded(moves))[:, :count]

        if not (levels := inverse_among_levels(times, rough.levels.diagonal, criterion.coupled(point, rough.levels))):
            return None
        changes = criterion.changes(point, axes)
        further = padded(-levels.times(changes[:, :count]))
        hessian = changes @ (axes + further).T
        chart = rough.chart._replace(directions=rough.chart.directions + rough.matrix @ rough.half.T @ further)
        return replace(rough, chart=chart, levels=levels), (hessian + hessian.T) / 2

    def _along(self, point: Point, chart: Chart, step: Floats, size: float) -> Point | None:
        """The first point along a step, as it is halved, that is lower."""
        move = step @ chart.directions
        accuracy = _ACCURACY * size if size > 10 * _NEARLY_LAST else _EXACT
        while self._setbacks < _MOST_SETBACKS:
            slope = float(move @ point.gradient)
            if there := self.criterion.at(point.vector + move, point, accuracy):
                if there.value < point.value + _ARMIJO * slope:
                    return there
                # Within rounding, a slope that has shrunk is the only sign of progress.
                is_level = there.value <= point.value + point.rounding + there.rounding
                if is_level and abs(move @ there.gradient) < -0.9 * slope:
                    return there
                if not -slope > point.rounding:
                    break
            # A point that is not valid has cost a whole failed search for the mode, and is far from one that is.
            cut, self._setbacks = (2, self._setbacks + 1) if there else (8, self._setbacks + 5)
            move, accuracy = move / cut, max(accuracy / cut, _EXACT)
        return None

    def _along_negative_curvature(self, point: Point, curvature: Curvature) -> Point | None:
        """A point that is clearly lower than a saddle."""
        assert curvature.values is not None and curvature.axes is not None
        if not curvature.values.min(initial=0.0) < -FLAT or self.budget.left <= 0:
            return None
        move = curvature.axes[0] @ curvature.chart.directions
        move *= -np.copysign(1.0, move @ point.gradient)
        for length in 0.5 ** np.arange(8):
            there = self.criterion.at(point.vector + length * move, point, _EXACT)
            if there and there.value < point.value - point.rounding - self.budget.epsilon:
                return there
        return None


def _limited(chart: Chart, step: Floats, size: float, slopes: Floats) -> Floats:
    """A step within its limits: each coordinate cut to its own, if that still descends well, or else all alike."""
    most = _LONGEST * chart.scales
    least = np.where(chart.is_root & (size > _LONG), -(1 - _LEAST_SHARE) * np.abs(chart.values), -most)
    signs = np.where(chart.is_root, np.copysign(1.0, chart.values), 1.0)
    clipped = signs * (signs * step).clip(least, most)
    if (is_cut := clipped != step).any():
        shortened = step * (clipped[is_cut] / step[is_cut]).min()
        return np.asarray(clipped if slopes @ clipped < slopes @ shortened else shortened)
    return step
