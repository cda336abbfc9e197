"""Firth's method: the likelihood times Jeffreys' prior, the root of the information's determinant."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Extent
from glmlite.errors import DataError
from glmlite.families import Family, Poisson, Sqrt
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.glm.driver import Fit, first_point, solve
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.peaks import other_peaks
from glmlite.solve.glm.problem import Problem, predictor, working
from glmlite.solve.glm.rescue import Deviance
from glmlite.solve.newton import Budget, Control, Evaluation, Minimum, descend
from glmlite.solve.solution import Solution
from glmlite.solve.starts import MOST_CLIMBS, SAME_PEAK, SAMPLE_SIZES, sample_of

# Only a descent into the prior's pole, at the edge of a bounded link, brings a row relatively this near to it.
_AT_EDGE = 1e-11
# A row that would add less than this share to the determinant, at an ordinary mean, makes no peak of its own.
_OUTLYING = 0.5


@dataclass(frozen=True, eq=False)
class PenalisedDeviance:
    """The deviance less log det X'WX. The penalty is always that of `full`, whichever columns are `free`."""

    problem: Problem
    full: View
    free: View

    def __call__(self, coefficients: Floats, curvature: bool, /) -> Evaluation | None:
        problem, family = self.problem, self.problem.family
        point = problem.evaluate(coefficients, gram=True)
        if point is None:
            return None
        inverse = problem.inverse(point, self.full)
        covariance = inverse.covariance()
        edges = [edge for edge in family.eta_edges if np.isfinite(edge)]
        reach = _AT_EDGE * max(abs(point.eta.low), abs(point.eta.high))

        def penalty_score(block: Block) -> tuple[Floats, int]:
            eta = predictor(family, block, coefficients)
            leverage = working(family, block, eta, Extent.of(eta), False).weight * covariance.of_rows(block.design)
            slopes = finite_or_zero(
                leverage * (family.link.log_slope_derivative(eta) - family.log_variance_derivative(eta) / 2)
            )
            return block.design.crossprod(slopes), sum(
                int(np.count_nonzero(np.abs(eta - edge) < reach)) for edge in edges
            )

        def free_inverse() -> InverseGram:
            return inverse if self.free is self.full else problem.inverse(point, self.free)

        score, rows_at_edge = problem.rows.reduce(penalty_score)
        if rows_at_edge:
            raise _no_maximum(family)
        return Evaluation(point.deviance - inverse.log_determinant(), point.score + score, free_inverse)


def solve_penalised(problem: Problem, budget: Budget, view: View | None = None, start: Floats | None = None) -> Fit:
    """Maximise the penalised likelihood."""
    layout, family = problem.layout, problem.family
    if isinstance(family, Poisson) and isinstance(family.link, Sqrt):
        return _with_constant_penalty(solve(problem, budget, view, start))
    _, basis, spread = first_point(problem, View.of(layout) if view is None else view, None)
    view = basis.view
    if start is None or not problem.evaluate(start, gram=False):
        start = solve(_shrunk(problem, len(view)), Budget(Control(epsilon=1e-4)), view).solution.coefficients
    epsilon = max(1e-8 * budget.epsilon, 1e-20)

    def negligible(drop: float, deviance: float) -> bool:
        return drop <= epsilon * (abs(deviance) + 1)

    objective = PenalisedDeviance(problem, view, view)
    found = descend(objective, start - basis.along_null(start), budget, negligible, secant=True)
    if found and found.converged:
        found = (
            higher_penalised_peak(objective, spread, found.coefficients, found.evaluation.deviance, negligible) or found
        )
    point = problem.evaluate(found.coefficients, gram=True) if found else None
    if found is None or point is None:
        raise _no_maximum(family)
    solution = Solution(
        layout,
        found.coefficients,
        aliased=view.left_out(),
        infinite=np.zeros(layout.width),
        null_space=basis.null_space(spread, layout),
        recession=None,
        deviance=point.deviance,
        iterations=budget.used,
        converged=found.converged,
        penalty=found.evaluation.deviance - point.deviance,
    )
    return Fit(solution, problem, Iterate(point, point, problem.inverse(point, view), found.converged), spread)


def higher_penalised_peak(
    objective: PenalisedDeviance,
    spread: Floats,
    origin: Floats,
    deviance: float,
    negligible: Callable[[float, float], bool],
) -> Minimum | None:
    """The highest peak found, if it is above the one at `origin`. The prior adds peaks to the likelihood's own."""
    problem, best = objective.problem, None
    starts = _neighbours(objective, origin)
    if not problem.family.is_concave:
        starts += other_peaks(_shrunk(problem, len(objective.full)), objective.free, spread, origin)
    for start in starts:
        try:
            found = descend(objective, start, Budget(Control()), negligible, secant=True)
        except DataError:
            # The prior's pole at an edge is no peak.
            continue
        if found and found.converged and found.evaluation.deviance < deviance - SAME_PEAK * abs(deviance):
            best, deviance = found, found.evaluation.deviance
    return best


def _neighbours(objective: PenalisedDeviance, origin: Floats) -> list[Floats]:
    """Starts for the peaks at which an outlying row has gained or lost its weight, and with it its share of X'WX."""
    problem, view = objective.problem, objective.free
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
    # With less of the prior, a fit is steeper, and its outlying rows have lost their weight.
    weaker = Deviance(_shrunk(problem, len(objective.full) / 20), view)
    steeper = descend(weaker, origin, Budget(Control(maxit=10)), lambda drop, _: drop < 0.01)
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


def _with_constant_penalty(fit: Fit) -> Fit:
    """Where the information is the same at every η, the maximum-likelihood estimate is Firth's too."""
    return replace(fit, solution=replace(fit.solution, penalty=-fit.state.inverse.log_determinant()))


def _no_maximum(family: Family) -> DataError:
    return DataError(
        f"Jeffreys' prior draws a fitted mean to the edge of the {family.link.name} link's range, so for "
        f"these data the penalised likelihood has no maximum. Use the {family.default_link} link, or method='ml'."
    )
