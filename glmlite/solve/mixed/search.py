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
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine import progress
from glmlite.solve.covariance import inverse_root
from glmlite.solve.mixed.space import Chart, Space
from glmlite.solve.newton import Budget

EXACT = 1e-7
"""The accuracy of a final point's gradient, in standard errors."""
# In standard errors: rounding and truncation each leave the Hessian five digits or more.
_DIFFERENCE = 3e-5
# A gradient need only be good to this share of the step that led to it.
_ACCURACY = 0.02
# Beside the average information, a curvature below the first is none, and below the second it gives no longer step.
_FLAT, _LEAST_CURVATURE = 1e-4, 1e-7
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
# Armijo's constant, the halvings that a line search may take, and the least curvature that Powell's damping keeps.
_ARMIJO, _HALVINGS, _DAMPING = 1e-4, 30, 0.2
# Enough for the worst of small data sets several times over.
MOST_STEPS = 300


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


class Criterion(ABC):
    """Minus a log-likelihood, over a `Space`."""

    space: Space

    @abstractmethod
    def at(self, vector: Floats, near: Point | None, accuracy: float) -> Point | None:
        """Evaluate to an accuracy, with the help of a point nearby; None where the parameters are not valid."""

    @abstractmethod
    def information(self, point: Point) -> Floats:
        """A cheap stand-in for the Hessian, with no negative curvature."""

    def gradient_beside(self, point: Point, step: Floats) -> Floats | None:
        """The gradient a very short step from a point whose `information` has been found."""
        there = self.at(point.vector + step, point, 0.0)
        return there.gradient if there else None

    def hessian(self, point: Point, axes: Floats) -> Floats | None:
        """The Hessian along some axes, each about a standard error long."""
        changes = []
        for axis in axes:
            if (gradient := self.gradient_beside(point, _DIFFERENCE * axis)) is None:
                return None
            changes.append(axes @ (gradient - point.gradient) / _DIFFERENCE)
            progress.pulse()
        return np.asarray(np.array(changes) + np.transpose(changes)) / 2


@dataclass(frozen=True, eq=False)
class Curvature:
    """A positive definite matrix over a chart's coordinates. That from a true Hessian keeps its spectrum too."""

    chart: Chart
    matrix: Floats
    values: Floats | None = None
    """The Hessian's eigenvalues, relative to the average information."""
    axes: Floats | None = None
    """Its eigenvectors, in rows, as changes in the coordinates."""

    def root(self) -> Floats:
        """R, for which R'R is the parameters' covariance. Directions in which the criterion is flat are left out."""
        if self.values is None or self.axes is None:
            return inverse_root(self.matrix) @ self.chart.directions
        is_curved = self.values > _FLAT
        return np.asarray(self.axes[is_curved] / np.sqrt(self.values[is_curved, None]) @ self.chart.directions)

    def flat(self) -> Floats:
        """Those directions."""
        if self.values is None or self.axes is None:
            return self.chart.directions[:0]
        return np.asarray(self.axes[self.values <= _FLAT] @ self.chart.directions)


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

    def run(self, point: Point, curvature: Curvature | None = None, *, certify: bool = True) -> Minimum:
        """Descend, perhaps with the `curvature` of a point nearby. To `certify` the end is to find its Hessian."""
        curvature = self.approximate(point) if curvature is None else _moved_to(curvature, point)
        tolerance, updates, steps = np.sqrt(self.budget.epsilon), 0, 0
        while True:
            chart = curvature.chart
            slopes = chart.directions @ point.gradient
            step = np.asarray(-np.linalg.solve(curvature.matrix, slopes))
            size = float(np.sqrt(abs(slopes @ step)))
            is_true, is_short = curvature.values is not None, size < tolerance
            if is_short and not certify and point.accuracy < tolerance:
                return Minimum(point, curvature, True)
            if is_short and is_true:
                if not (there := self._along_negative_curvature(point, curvature)):
                    last = self.criterion.at(point.vector + step @ chart.directions, point, EXACT)
                    return Minimum(last or point, curvature, True)
            elif self.budget.left <= 0 or steps >= MOST_STEPS:
                return Minimum(*self._with_hessian(point), False)
            elif is_short or not (there := self._along(point, chart, _limited(chart, step, size, slopes), size)):
                if is_true:
                    return Minimum(point, curvature, size < _UNRESOLVED)
                point, curvature = self._with_hessian(point)
                if curvature.values is None:
                    return Minimum(point, curvature, False)
                updates = 0
                continue
            steps, updates, self.budget.used = steps + 1, updates + 1, self.budget.used + 1
            progress.iteration(self.budget.used, 2 * there.value)
            taken: Any = np.linalg.solve(
                chart.directions @ chart.directions.T, chart.directions @ (there.vector - point.vector)
            )
            change, point = chart.directions @ there.gradient - slopes, there
            if updates > _MOST_UPDATES or steps > _SLOW:
                (point, curvature), updates = self._with_hessian(point), 0
            elif is_short or (size > _LONG and _is_stale(chart, taken)):
                curvature, updates = self.approximate(point), 0
            else:
                curvature = _updated(curvature, taken, change)

    def approximate(self, point: Point) -> Curvature:
        chart, criterion = self.chart_at(point.vector), self.criterion
        whole = criterion.information(point) + criterion.space.bending(point.vector, point.gradient)
        # No variance parameter is given a standard error above its scale.
        matrix = chart.directions @ whole @ chart.directions.T + np.diag(chart.scales**-2.0)
        return Curvature(chart, matrix if _is_positive_definite(matrix) else _made_positive(matrix))

    def _with_hessian(self, point: Point) -> tuple[Point, Curvature]:
        """The point made exact, and its true curvature if there are valid points all around it."""
        if point.accuracy > 10 * EXACT:
            point = self.criterion.at(point.vector, point, EXACT) or point
        rough = self.approximate(point)
        lower = np.linalg.cholesky(rough.matrix)
        axes = np.linalg.inv(lower)
        hessian = self.criterion.hessian(point, axes @ rough.chart.directions)
        if hessian is None or not np.isfinite(hessian).all():
            return point, rough
        values, vectors = np.linalg.eigh(hessian.reshape(lower.shape))
        half = lower @ vectors * np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))
        return point, Curvature(rough.chart, half @ half.T, values, vectors.T @ axes)

    def _along(self, point: Point, chart: Chart, step: Floats, size: float) -> Point | None:
        """The first point along a step, as it is halved, that is lower."""
        move = step @ chart.directions
        accuracy = max(_ACCURACY * size, EXACT)
        for _ in range(_HALVINGS):
            slope = float(move @ point.gradient)
            if there := self.criterion.at(point.vector + move, point, accuracy):
                if there.value < point.value + _ARMIJO * slope:
                    return there
                # Within rounding, a slope that has shrunk is the only sign of progress.
                is_level = there.value <= point.value + point.rounding + there.rounding
                if is_level and abs(move @ there.gradient) < -0.9 * slope:
                    return there
                if -slope < point.rounding:
                    break
            move, accuracy = move / 2, max(accuracy / 2, EXACT)
        return None

    def _along_negative_curvature(self, point: Point, curvature: Curvature) -> Point | None:
        """A point that is clearly lower than a saddle."""
        assert curvature.values is not None and curvature.axes is not None
        if not curvature.values.min(initial=0.0) < -_FLAT or self.budget.left <= 0:
            return None
        move = curvature.axes[0] @ curvature.chart.directions
        move *= -np.copysign(1.0, move @ point.gradient)
        for length in 0.5 ** np.arange(8):
            there = self.criterion.at(point.vector + length * move, point, EXACT)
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


def _is_stale(chart: Chart, taken: Floats) -> bool:
    sizes = np.where(chart.is_root, np.abs(chart.values), chart.scales)
    return bool((np.abs(taken) > _STALE * sizes).any())


def _updated(curvature: Curvature, taken: Floats, change: Floats) -> Curvature:
    """By BFGS, with Powell's damping, which keeps the matrix positive definite."""
    expected = curvature.matrix @ taken
    predicted, found = taken @ expected, taken @ change
    if found < _DAMPING * predicted:
        share = (1 - _DAMPING) * predicted / (predicted - found)
        change, found = share * change + (1 - share) * expected, _DAMPING * predicted
    matrix = curvature.matrix + np.outer(change, change / found) - np.outer(expected, expected / predicted)
    chart = curvature.chart._replace(values=curvature.chart.values + taken)
    return Curvature(chart, matrix if np.isfinite(matrix).all() else curvature.matrix)


def _moved_to(curvature: Curvature, point: Point) -> Curvature:
    """The curvature of another criterion at the same parameters, as an approximation."""
    return replace(curvature, values=None, axes=None)


def _is_positive_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _made_positive(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix))
    sizes = np.abs(values)
    return np.asarray(vectors * np.maximum(sizes, 1e-12 * (sizes.max() or 1.0)) @ vectors.T)
