"""A GLM's estimate in a few passes over all the rows, from its estimate in a weighted sample of them.

A pass at β₀ gives the deviance D, the score s and the observed information H. With the sample's own Dₛ, sₛ and Hₛ
there, the next point is β₀ + d at the minimum of

    Dₛ(β₀ + d) − 2 (s − sₛ)'d + d'(H − Hₛ) d.

That has the exact first two derivatives, as Newton's model does, and takes the higher ones from the sample. A rare
level, which is in the sample whole, is thus fitted however far it moves. The passes end once Newton's step is short,
both in standard errors and in the sample's rows. That step is taken without a pass.

Only a concave likelihood is fitted so. A direction that is aliased or separating in all the rows is one or the other
in the sample too. So the sample's directions are all that there are, provided that they hold in every row, which the
first pass checks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlite.arrays import TINY, Floats
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.rows import Block, Extent
from glmlite.families import Family
from glmlite.solve.cholesky import STEP_INFLATION, InverseGram, invert
from glmlite.solve.glm.check import information_change, relative_change
from glmlite.solve.glm.driver import GLMOptimum, solve
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Point, Problem, Sums, Totals, predictor, sides, summed_working
from glmlite.solve.glm.rescue import Deviance
from glmlite.solve.newton import DEVIANCE_NOISE, R_EPSILON, Budget, Control, Evaluation, descend
from glmlite.solve.solution import Solution

# The last step has at most so many standard errors, and changes a row's weight by at most this share. Their product
# bounds the standard errors that are left, and the share bounds the error of whatever the last pass summed.
_LAST_ERRORS, _LAST_CHANGE = 0.1, 5e-4
# A row outside the sample is taken to move by at most so many times the most that one in it does.
_UNSAMPLED_MOVE = 10
# Each step should gain digits, so a fit that needs more passes is not one that the sample can steer.
_MOST_PASSES = 8
# The sample's own estimate is far from that of all the rows, so it needs few digits.
_SAMPLE_CONTROL = Control(epsilon=1e-6)
# The search along the sample ends when this share of the first step's drop is left, or after so many steps.
_STEERED, _MOST_STEPS = 1e-8, 50


class PassSums(NamedTuple):
    """What a pass returns. The information in `sums` is the observed one."""

    sums: Sums
    expected: GramSums | None = None
    pearson: float | None = None
    exceptions: int = 0
    """The rows in which the sample's aliasing or separation does not hold."""
    finite: Totals | None = None
    """Those of the rows that are not separated, if some are."""


@dataclass(frozen=True, eq=False)
class RefinedOptimum(GLMOptimum):
    """An estimate whose last pass gave Pearson's statistic too."""

    pearson: float

    def pearson_as_in_r(self) -> float:
        return self.pearson


class Refinement:
    """Newton's method, whose caller makes the passes, and so can sum other things in them.

    While it `is_going`, the caller gives `take` the total of its `statistic`. It ends with an `optimum`, or gives up.
    """

    def __init__(self, sampled: GLMOptimum, control: Control) -> None:
        self.sampled = sampled
        self.coefficients = sampled.solution.coefficients
        self.deviance = sampled.solution.deviance
        """As it is predicted at the coefficients."""
        self.drop = np.inf
        """That of the step after the last pass."""
        self.passes = 0
        self.is_going = True
        self.optimum: RefinedOptimum | None = None
        self._view = sampled.inverse.gram.view
        self._most_passes = min(control.maxit or _MOST_PASSES, _MOST_PASSES)
        self._tightening = math.sqrt(min(control.epsilon / R_EPSILON, 1.0))
        self._last_deviance = np.inf

    @classmethod
    def of(cls, sample: Problem, control: Control, start: Floats | None = None) -> "Refinement | None":
        """None unless the sample has an estimate that Newton's method can follow."""
        if not (sample.family.is_concave and sample.totals.observations):
            return None
        sampled = solve(sample, Budget(_SAMPLE_CONTROL), start=start)
        is_inside = sampled.solution.converged and not sampled.solution.boundary
        return cls(sampled, control) if is_inside and sampled.finite.totals.observations else None

    @property
    def may_end(self) -> bool:
        """Whether the next pass can be the last."""
        return self.passes > 0 or not len(self._view)

    @property
    def solution(self) -> Solution:
        """The point of the next pass."""
        return replace(self.sampled.solution, coefficients=self.coefficients)

    def statistic(self) -> Callable[[Block], PassSums]:
        """What the next pass sums. It holds no rows."""
        return partial(_sums, self.sampled.problem.family, self.solution, self.may_end)

    def take(self, problem: Problem, total: PassSums) -> None:
        """Go on from a pass over the rows of the whole problem."""
        may_end, self.is_going = self.may_end, False
        self.passes += 1
        point = problem.point(self.coefficients, False, total.sums)
        if not (point and point.gram and point.deviance <= self._last_deviance * (1 + DEVIANCE_NOISE)):
            return
        if total.exceptions or (total.finite and problem.has_responses_beyond):
            return
        if (inverse := invert(point.gram.restrict(self._view), STEP_INFLATION)) is None:
            return
        step = inverse.solve(point.score)
        self.drop, self._last_deviance = float(step @ point.score), point.deviance
        if may_end and self._is_short(point, step):
            self.optimum = self._ended(problem, point, step, total)
        elif self.passes < self._most_passes:
            self.coefficients, self.deviance = self._steered(point, inverse, step)
            self.is_going = True

    def _is_short(self, point: Point, step: Floats) -> bool:
        sample, family = self.sampled.finite, self.sampled.problem.family
        dispersion = 1.0 if family.fixed_dispersion else point.deviance / sample.totals.observations
        if not self.drop <= (_LAST_ERRORS * self._tightening) ** 2 * dispersion:
            return False
        reach = _UNSAMPLED_MOVE * sample.rows.reduce(lambda block: Extent.of(np.abs(block.design.times(step)))).high
        is_inside = Extent(point.eta.low - reach, point.eta.high + reach).within(family.eta_range)
        changes = (measure(sample, self.coefficients, step) for measure in (relative_change, information_change))
        return is_inside and all(change <= _LAST_CHANGE * self._tightening for change in changes)

    def _steered(self, point: Point, inverse: InverseGram, step: Floats) -> tuple[Floats, float]:
        """The minimum of the corrected sample, and the deviance there; Newton's own if it has none nearby."""
        origin, view, exact = self.coefficients, self._view, point.gram
        newton = origin + step, point.deviance - self.drop
        own = Deviance(self.sampled.finite, view)
        here = None if self.sampled.problem.family.is_least_squares else own(origin, True)
        if not (here and here.gram and exact):
            return newton
        excess, slope, level = exact + here.gram.scaled(-1.0), point.score - here.score, point.deviance - here.deviance

        def corrected(coefficients: Floats, curvature: bool) -> Evaluation | None:
            if (there := own(coefficients, curvature)) is None:
                return None
            bend = excess.times((move := coefficients - origin)[None])[0]
            deviance, score = there.deviance + level + (bend - 2 * slope) @ move, there.score + slope - bend
            if there.gram is None:
                return Evaluation(deviance, score, None)
            # Far from the pass, the correction may outweigh the sample's own curvature.
            fresh = invert((there.gram + excess).restrict(view), STEP_INFLATION)
            return Evaluation(deviance, score, lambda: fresh) if fresh else None

        budget, least = Budget(Control(), _MOST_STEPS), _STEERED * self.drop
        found = descend(corrected, origin, budget, lambda drop, _: drop <= least, secant=True, inverse=inverse)
        if not (found and found.converged):
            return newton
        return found.coefficients + found.step, found.evaluation.deviance - found.drop

    def _ended(self, problem: Problem, point: Point, step: Floats, total: PassSums) -> RefinedOptimum:
        finite = problem
        if total.finite and (recession := self.sampled.solution.recession):
            finite = problem.without_separated(recession).knowing(total.finite)
        expected = Gram.assemble(problem.layout, total.expected) if total.expected else point.gram
        assert expected and total.pearson is not None
        inverse = finite.inverted(expected.restrict(self._view), self.coefficients)
        estimate = self.coefficients + step
        end = Point(estimate, False, point.deviance - self.drop, point.eta, np.zeros_like(step), None, 0.0)
        solution = replace(self.sampled.solution, coefficients=estimate, deviance=end.deviance, iterations=self.passes)
        state = Iterate(end, end, inverse, converged=True)
        optimum = RefinedOptimum(solution, inverse, self.sampled.rms, problem, state, total.pearson)
        return optimum.knowing(finite)


def _sums(family: Family, at: Solution, may_end: bool, block: Block) -> PassSums:
    is_exception = at.null_space.signs(block.design) != 0 if at.null_space else False
    whole, finite = block, None
    if at.recession:
        signs = at.recession.signs(block.design)
        is_exception |= (signs != 0) & (signs != sides(family, block))
        block = block.without(signs != 0)
        finite = Totals.of(block)
    exceptions = int(np.count_nonzero(is_exception & (whole.total_weights > 0)))
    return _derivatives(family, at.coefficients, may_end, block)._replace(exceptions=exceptions, finite=finite)


def _derivatives(family: Family, coefficients: Floats, may_end: bool, block: Block) -> PassSums:
    eta, design = predictor(family, block, coefficients), block.design
    extent = Extent.of(eta)
    if not extent.within(family.eta_range):
        return PassSums(Sums(np.inf, extent))
    deviance, score, weight = summed_working(family, block, eta, extent, False)
    is_canonical = family.gentle_weights or family.is_least_squares
    observed = weight if is_canonical else family.observed_weight(eta, score, weight)
    gram = design.gram(observed, signed=not is_canonical)
    sums = Sums(deviance, extent, design.crossprod(score), gram, observed.sum())
    if not may_end:
        return PassSums(sums)
    # A row without weight has no score either.
    pearson = float(np.dot(score / (weight + TINY), score))
    return PassSums(sums, None if is_canonical else design.gram(weight), pearson)
