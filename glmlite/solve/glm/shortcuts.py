"""Less work for the same IRLS iterations.

A step d from the score s predicts a drop in deviance of d's, which tells in advance whether the loop will end. So:

- X'WX is not formed at the last point, where no solve follows, nor again if the working weights are constant.
- Where X'WX takes most of a pass, it is formed in single precision for all solves but the last. The score is always
  exact, so the iterations have the same fixed point.
- The last point gets no pass at all if the quadratic model gives its deviance to within rounding.
"""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Extent
from glmlite.solve.cholesky import InverseGram, invert
from glmlite.solve.glm.irls import Iterate, Passes, Start
from glmlite.solve.glm.problem import R_DEVIANCE_FLOOR, Point
from glmlite.solve.rank import Basis

# From so many dense columns, and so many products in X'WX, single precision saves time.
_COSTLY_WIDTH, _COSTLY_PRODUCTS = 16, 5e7
# The most variance inflation at which a single-precision inverse still gives good steps.
_ROUGH_INFLATION = 300.0
# The squares of norms outside this range come near the ends of single precision's, and lose digits.
_ROUGH_NORMS = (1e-10, 1e15)
# A column that varies by less than this share of its mean is within 100 times of being aliased with the intercept.
_NEARLY_CONSTANT = 1e-9
# A predicted drop is trusted to miss the loop's tolerance if it is this many times as large: from a rough inverse,
# and from one step earlier.
_ROUGH_MARGIN, _EARLIER_MARGIN = 2, 3
# A step that moves no η further than this cannot be one towards separation, which moves some η by about 1.
_SHORT_MOVE = 0.01
# A pass would itself round the deviance by about this share.
_ROUNDING = 1e-14


@dataclass(slots=True, eq=False)
class _RoughPoint(Point):
    """A point that has, in place of X'WX, its inverse from single precision."""

    inverse: InverseGram


class QuickPasses(Passes):
    """Passes that leave out what the loop will not use."""

    def start(self, view: View, coefficients: Floats | None) -> Start:
        if coefficients is not None or not self._is_costly(view):
            return super().start(view, coefficients)
        point = self._evaluate_roughly(None)
        if not isinstance(point, _RoughPoint):
            return self._start_at(point, view)
        # Only a well conditioned design has a rough inverse, so every column is independent.
        return Start(point, Basis.whole(view, point.inverse), point.inverse.gram.norms() / np.sqrt(point.weight))

    def inverse(self, point: Point, last: InverseGram) -> InverseGram:
        family = self.problem.family
        if family.constant_weights and point.eta.within(family.link.plain_range):
            return last
        # The last solve gives the standard errors, so it is never rough.
        if isinstance(point, _RoughPoint):
            drop = point.inverse.solve(point.score) @ point.score
            if drop > _ROUGH_MARGIN * self._tolerance(point):
                return point.inverse
        return super().inverse(point, last)

    def advance(self, point: Point, view: View, step: Floats, halvings: int) -> Point | None:
        drop = np.inf if point.coefficients is None else float(step @ point.score)
        tolerance = self._tolerance(point)
        is_last = drop < tolerance
        # A predicted point's score is taken as zero, which holds only for the columns that the step was solved for.
        if is_last and not halvings and len(view) == view.width and (predicted := self._predicted(point, step, drop)):
            return predicted
        coefficients = point.moved(step / 2**halvings)
        # Newton's method squares the relative drop, which tells whether the next solve can be the last.
        if isinstance(point, _RoughPoint) and drop**2 > _EARLIER_MARGIN * tolerance * point.deviance:
            return self._evaluate_roughly(coefficients)
        needs_gram = not (is_last or self.problem.family.constant_weights)
        return self.problem.evaluate(coefficients, gram=needs_gram, clamp=True)

    def finish(self, last: Iterate) -> Iterate:
        point = last.weighted_at
        if isinstance(point, _RoughPoint) and last.inverse is point.inverse:
            return replace(last, inverse=super().inverse(point, last.inverse))
        return last

    def _tolerance(self, point: Point) -> float:
        """The drop in deviance below which the loop ends."""
        return self.epsilon * (point.deviance + R_DEVIANCE_FLOOR)

    def _is_costly(self, view: View) -> bool:
        """Whether X'WX takes most of a pass, and is formed anew in each."""
        problem, width = self.problem, len(self.problem.layout.dense)
        is_large = width >= _COSTLY_WIDTH and problem.totals.stored * width**2 >= _COSTLY_PRODUCTS
        return is_large and len(view) == view.width and not problem.family.constant_weights

    def _evaluate_roughly(self, coefficients: Floats | None) -> Point | None:
        """A rough point if the design is conditioned well enough for one, and otherwise an exact one."""
        problem = self.problem
        point = problem.evaluate(coefficients, gram=True, clamp=True, rough=True)
        if point and point.gram:
            norms = point.gram.norms()
            varies = (norms > _NEARLY_CONSTANT * np.sqrt(point.weight) * np.abs(problem.layout.centre)).all()
            if Extent.of(norms).within(_ROUGH_NORMS) and varies and (inverse := invert(point.gram, _ROUGH_INFLATION)):
                return _RoughPoint(
                    coefficients, True, point.deviance, point.eta, point.score, None, point.weight, inverse
                )
        return problem.evaluate(coefficients, gram=True, clamp=True) if point else None

    def _predicted(self, point: Point, step: Floats, drop: float) -> Point | None:
        """Where a last step ends, without a pass, if the deviance there is known to within rounding.

        The drop is Σ w Δη² over the rows, so the least weight bounds each row's move in η. Over so short a move,
        gentle weights keep the deviance within drop × move of its quadratic model.
        """
        family, eta = self.problem.family, point.eta
        if not family.gentle_weights:
            return None
        variances = family.variance(family.link.inverse(np.array([eta.low, eta.high])))
        move = float(np.sqrt(np.divide(drop, self.problem.totals.weights.low * variances.min())))
        reached = Extent(eta.low - move, eta.high + move)
        if move < _SHORT_MOVE and drop * move < _ROUNDING * point.deviance and reached.within(family.link.plain_range):
            return Point(point.moved(step), True, point.deviance - drop, reached, np.zeros_like(step), None, 0.0)
        return None
