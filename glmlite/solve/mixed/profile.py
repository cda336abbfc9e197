"""Profile-likelihood intervals for the standard deviations and correlations of random effects, and for φ or θ.

Each is held by a linear constraint. A term's covariance has the root T U L, with L lower-triangular and any axes U. If
the first axes follow rows i and j of T, these rows of the root are

    (a L₁₁, 0, …)    and    (b L₁₁ + c L₂₁, c L₂₂, 0, …).

So effect i has the standard deviation |a L₁₁|, and its correlation with effect j is ρ where the second row is a
multiple of (ρ, √(1 − ρ²)).
"""

from collections.abc import Callable

import numpy as np

from glmlite.arrays import Floats
from glmlite.solve.mixed.driver import MixedOptimum
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.search import ROUGH, Descent
from glmlite.solve.mixed.space import Chart, triangular
from glmlite.solve.newton import DEFAULT_CONTROL, Budget
from glmlite.solve.optimum import Refit
from glmlite.solve.profile import crossing

# A bound is infinite if it is further than so many scales from the estimate.
_FURTHEST = 1e4
# A residual variance whose logarithm can fall by this much has no lower bound but zero.
_NO_DISPERSION = 25.0
# The first stride for a correlation, which is profiled as the cosine of an angle.
_ANGLE_STRIDE = 0.3
# With b/c above this, as for the slope of a timestamp, the columns themselves fix seven digits of the correlation.
_COLLINEAR = 1e4
# A refit whose likelihood root is this close to the quantile decides a bound, and so must have converged.
_DECISIVE = 0.5


class VarianceProfiles:
    """The intervals of one fit by maximum likelihood, out to where the likelihood root reaches a `quantile`."""

    def __init__(self, optimum: MixedOptimum, quantile: float) -> None:
        self._optimum, self._quantile = optimum, quantile
        _, self._criterion, self._start = optimum.resumed(optimum.glm, np.zeros(optimum.solution.layout.width))
        self._space = self._criterion.space
        self._estimate = np.r_[self._start.vector[: self._space.fixed], optimum.resume.vector]
        self._root = Descent(self._criterion, Budget(DEFAULT_CONTROL)).approximate(self._start).covariance().root

    def standard_deviation(self, term: int, row: int) -> tuple[float, float]:
        """Of one of a term's effects."""
        along = self._optimum.problem.terms.transforms[term][row]
        if not along.any():
            return np.nan, np.nan
        lower, upper = self._of_root(term, np.linalg.qr(along[:, None], "complete")[0])
        return lower * float(np.linalg.norm(along)), upper * float(np.linalg.norm(along))

    def own(self) -> tuple[float, float]:
        """Of the root of the dispersion, or of θ."""
        space, last = self._space, -1
        if space.own == "shape":
            upper, lower = np.array(self._of_root(len(space.terms), np.ones((1, 1)))) ** -2.0
            return lower, upper
        chart, estimate = space.chart(self._start.vector), self._estimate[last]
        root = self._holding(chart, last)
        stride = self._stride(chart.directions[last])
        logs = [
            crossing(root, estimate, 0.0, side * stride, self._quantile, _NO_DISPERSION, may_level_off=True)
            for side in (-1, 1)
        ]
        lower, upper = np.exp(np.array(logs) / 2)
        return lower, upper

    def correlation(self, term: int, first: int, second: int) -> tuple[float, float]:
        """Between two of a term's effects. If either variance may be zero, so that may be anything."""
        lowest = [self.standard_deviation(term, row)[0] for row in (first, second)]
        if not np.min(lowest) > 0:
            return (np.nan, np.nan) if np.isnan(lowest).any() else (-1.0, 1.0)
        space, rows = self._space, self._optimum.problem.terms.transforms[term][[first, second]]
        axes, triangle = np.linalg.qr(rows.T, "complete")
        axes[:, :2] *= np.sign(triangle.diagonal())
        slant = rows[1] @ axes[:, 0] / (rows[1] @ axes[:, 1])
        _, l21, l22 = own = triangular(self._estimate[space.roots[term]], axes)[1][[0, 1, 1], [0, 0, 1]]
        estimate = float(np.arctan2(l22, slant * own[0] + l21))
        if abs(slant) > _COLLINEAR:
            return np.cos(estimate), np.cos(estimate)
        chart, at = space.chart(self._start.vector, {term: axes}), space.coordinate(term)
        start, directions = chart.values[at : at + 3], chart.directions[at : at + 3]
        sizes = np.array([start[0], np.hypot(slant * start[0] + start[1], start[2])])

        def root(angle: float) -> float:
            plane = np.array([[1, -slant, 0], [0, np.cos(angle), np.sin(angle)]])
            norms, held = np.linalg.norm(plane, axis=1), chart.without([at + 1])
            held.directions[at : at + 2], held.values[at : at + 2] = plane / norms[:, None] @ directions, norms * sizes
            held.scales[at : at + 2] *= norms[0]
            level, values = self._level(held, self._start.vector + (sizes @ plane - start) @ directions)
            # With a sign changed it is the opposite correlation, reached through a variance of zero.
            return level if values[at] * values[at + 1] > 0 else np.inf

        stride = _ANGLE_STRIDE / max(abs(slant), 1.0)
        lower, upper = (np.cos(self._towards(root, estimate, end, stride)) for end in (np.pi, 0.0))
        return lower, upper

    def _of_root(self, term: int, axes: Floats) -> tuple[float, float]:
        """Of the first entry of a term's L."""
        space = self._space
        chart, at = space.chart(self._start.vector, {term: axes}), space.coordinate(term)
        estimate = triangular(self._estimate[space.roots[term]], axes)[1][0, 0]
        root, stride = self._holding(chart, at), self._stride(chart.directions[at])
        upper = crossing(root, estimate, 0.0, stride, self._quantile, _FURTHEST * chart.scales[at], may_level_off=True)
        return self._towards(root, estimate, 0.0, stride), upper

    def _stride(self, direction: Floats) -> float:
        return self._quantile * float(np.linalg.norm(self._root @ direction))

    def _towards(self, root: Callable[[float], float], estimate: float, end: float, stride: float) -> float:
        """The bound between the estimate and an end of its range."""
        if root(end) <= self._quantile:
            return end
        low, high = sorted((estimate, end))
        stride = np.copysign(min(stride, (high - low) / 2), end - estimate)
        return float(
            crossing(lambda value: root(np.clip(value, low, high)), estimate, 0.0, stride, self._quantile, np.inf)
        )

    def _holding(self, chart: Chart, at: int) -> Callable[[float], float]:
        """The likelihood root, as a function of one coordinate."""
        held, start = chart.without([at]), self._start.vector
        return lambda value: self._level(held, start + (value - chart.values[at]) * chart.directions[at])[0]

    def _level(self, chart: Chart, start: Floats) -> tuple[float, Floats]:
        """The likelihood root at the least value that a chart reaches from a start, and the coordinates there."""
        criterion = self._criterion
        if isinstance(criterion, Laplace):
            first = criterion.from_guesses(start, [self._start.state.trial.u, np.zeros(criterion.design.size)], ROUGH)
        else:
            first = criterion.at(start, None, ROUGH)
        if first is None:
            return np.inf, chart.values

        def chart_at(vector: Floats) -> Chart:
            return chart._replace(values=chart.values + chart.coordinates(vector - start))

        found = Descent(criterion, Budget(DEFAULT_CONTROL), chart_at).run(first, "covariance")
        level = float(np.sqrt(max(2 * found.point.value - self._optimum.solution.deviance, 0.0)))
        if abs(level - self._quantile) < _DECISIVE:
            Refit(2 * found.point.value, 0, found.point.vector, converged=found.converged).relied_on()
        return level, chart_at(found.point.vector).values
