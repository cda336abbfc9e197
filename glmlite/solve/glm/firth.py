"""Firth's method: the likelihood times Jeffreys' prior, the root of the information's determinant.

The penalty on the deviance is −log det X'WX. With the leverages h = diag(W X (X'WX)⁻¹ X'), its score is

    X' [h (μ″/μ′ − μ′ V′/(2V))],

which under the logit link is X'[h (½ − μ)]. The standard errors are those of X'WX alone, at the penalised estimate.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Extent, Rows
from glmlite.errors import DataError
from glmlite.families import Family, Poisson, Sqrt
from glmlite.solve.glm.driver import solve
from glmlite.solve.glm.peaks import other_peaks
from glmlite.solve.glm.penalised import PenalisedOptimum, solve_penalised
from glmlite.solve.glm.problem import Problem, predictor, working
from glmlite.solve.glm.rescue import Deviance
from glmlite.solve.glm.shortcuts import QuickPasses
from glmlite.solve.newton import Budget, Control, descend
from glmlite.solve.penalty import Penalty
from glmlite.solve.starts import MOST_CLIMBS, SAMPLE_SIZES, sample_of

# Only a descent into the prior's pole, at the edge of a bounded link, brings a row relatively this near to it.
_AT_EDGE = 1e-11
# A row that would add less than this share to the determinant, at an ordinary mean, makes no peak of its own.
_OUTLYING = 0.5
# A start needs only a few digits, in its own deviance or in that of a fit which merely points to another peak.
_START_CONTROL, _START_DROP = Control(epsilon=1e-4), 0.01
# With this many times less of the prior, such a fit is steep enough for outlying rows to lose their weight.
_WEAKER = 20
# Such a fit need only head towards its peak.
_WEAKER_CONTROL = Control(maxit=10)


def solve_firth(problem: Problem, budget: Budget, start: Floats | None = None) -> PenalisedOptimum:
    """Maximise the likelihood under Jeffreys' prior."""
    family = problem.family
    if isinstance(family, Poisson) and isinstance(family.link, Sqrt):
        # The information is the same at every η, so the maximum-likelihood estimate is Firth's too.
        plain = solve(problem, budget, start=start)
        solution = replace(plain.solution, penalty=-plain.inverse.log_determinant())
        prior = Jeffreys(problem, plain.inverse.gram.view)
        return PenalisedOptimum(solution, plain.inverse, plain.rms, problem, plain.state, prior)
    _, basis, rms = QuickPasses(problem).start(View.of(problem.layout), None)
    if start is None or not problem.evaluate(start, gram=False):
        start = solve(_shrunk(problem, len(basis.view)), Budget(_START_CONTROL), basis.view).solution.coefficients
    if (optimum := solve_penalised(problem, Jeffreys(problem, basis.view), budget, basis, rms, start)) is None:
        raise _no_maximum(family)
    return optimum


@dataclass(frozen=True, eq=False)
class Jeffreys(Penalty):
    """The prior of the model that has the `estimated` columns, whichever of these are free."""

    problem: Problem
    estimated: View

    @property
    def is_convex(self) -> bool:
        return False

    def evaluate(self, coefficients: Floats, information: Gram) -> tuple[float, Floats]:
        family = self.problem.family
        inverse = self.problem.inverted(information.restrict(self.estimated), coefficients)
        covariance = inverse.covariance()
        edges = [edge for edge in family.eta_edges if np.isfinite(edge)]

        def of_block(block: Block) -> tuple[Floats, Extent, tuple[Extent, ...]]:
            eta = predictor(family, block, coefficients)
            extent = Extent.of(eta)
            leverages = working(family, block, eta, extent, False).weight * covariance.of_rows(block.design)
            slopes = family.link.log_slope_derivative(eta) - family.log_variance_derivative(eta) / 2
            gaps = tuple(Extent.of(np.abs(eta - edge)) for edge in edges)
            return block.design.crossprod(finite_or_zero(leverages * slopes)), extent, gaps

        score, extent, gaps = self.problem.rows.reduce(of_block)
        if any(gap.low < _AT_EDGE * max(abs(extent.low), abs(extent.high)) for gap in gaps):
            raise _no_maximum(family)
        return -inverse.log_determinant(), score

    def add_to(self, information: Gram, coefficients: Floats) -> Gram:
        """Nothing: the prior's curvature does not grow with the rows, and secant corrections make up for it."""
        return information

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, problem=self.problem.on(rows))

    def other_starts(self, view: View, rms: Floats, origin: Floats) -> list[Floats]:
        """The prior adds peaks to the likelihood's own."""
        problem, rank = self.problem, len(self.estimated)
        starts = _neighbours(problem, rank, view, origin)
        return starts if problem.family.is_concave else starts + other_peaks(_shrunk(problem, rank), view, rms, origin)


def _neighbours(problem: Problem, rank: int, view: View, origin: Floats) -> list[Floats]:
    """Starts for the peaks at which an outlying row has gained or lost its weight, and with it its share of X'WX."""
    if not (len(view) and (point := problem.evaluate(origin, gram=True))):
        return []
    family, covariance = problem.family, problem.inverse(point, view).covariance()
    mean = np.array([problem.ordinary_mean])
    middle = family.link.link(mean)
    weight = family.working_in_tails(mean, np.ones(1), middle).weight
    starts: list[tuple[float, Floats]] = []
    for block in sample_of(problem.rows, problem.totals.stored, SAMPLE_SIZES[0]):
        variances = covariance.of_rows(block.design)
        gains = block.weights * weight * variances
        rows = np.argsort(-gains)[: min(MOST_CLIMBS, np.count_nonzero(gains > _OUTLYING))]
        shifts = covariance.times(block.design.take(rows).to_array()) / variances[rows, None]
        starts += zip(gains[rows], origin + (middle - block.predictor(origin)[rows, None]) * shifts, strict=True)
    if not starts:
        return []
    weaker = Deviance(_shrunk(problem, rank / _WEAKER), view)
    steeper = descend(weaker, origin, Budget(_WEAKER_CONTROL), lambda drop, _: drop < _START_DROP)
    chosen = [start for _, start in sorted(starts, key=lambda pair: -pair[0])[:MOST_CLIMBS]]
    return [*chosen, origin + 2 * view.expand(origin[view.columns]), *([steeper.coefficients] if steeper else [])]


def _shrunk(problem: Problem, rank: float) -> Problem:
    """The data as the penalty would shift them if every row had the same leverage. Its estimate is finite."""
    leverage = rank / problem.totals.observations
    added_weight = leverage if problem.family.takes_trials else 0.0

    def shrink(block: Block) -> Block:
        weights = np.where(block.weights > 0, block.weights, 1.0)
        return replace(block, y=(weights * block.y + leverage / 2) / (weights + added_weight))

    return replace(problem, rows=problem.rows.map(shrink))


def _no_maximum(family: Family) -> DataError:
    return DataError(
        f"Jeffreys' prior draws a fitted mean to the edge of the {family.link.name} link's range, so for "
        f"these data the penalised likelihood has no maximum. Use the {family.default_link} link, or method='ml'."
    )
