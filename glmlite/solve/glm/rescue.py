"""The maximum-likelihood estimate where R's iterations do not find it: Newton's method, unclamped.

An estimate on a boundary is reached along a path of smooth problems, whose minima lie inside and tend to it as their
relaxation t falls to zero. There are three relaxations:

- A response at a bound of the mean is shrunk towards the overall mean: y + t (ȳ − y).
- Where the deviance is finite on the boundary whatever the response, it gains the logarithmic barrier
  −2τ Σ mᵢ log |ηᵢ − boundary|, with mᵢ the row's weight and τ = t × an average row's deviance.
- A bounded distribution's link has its kinks rounded off, over t × the distribution's interquartile range.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Extent
from glmlite.families import DistributionLink, Working
from glmlite.families.links import WHOLE_LINE
from glmlite.solve.cholesky import InverseGram, invert, invert_by_qr, weighted_gram
from glmlite.solve.glm.check import relative_change
from glmlite.solve.glm.irls import Iterate
from glmlite.solve.glm.problem import Point, Problem, Sums, predictor, summed_working, working
from glmlite.solve.glm.valid_start import no_valid_coefficients, valid_start
from glmlite.solve.newton import Budget, Evaluation, Minimum, Objective, descend

RELAXATIONS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
"""Each stage's t. One stage's minimum is a good start for the next, and the last is closer than R's tolerance."""
# A step that changes a mean by a few times at most cannot leap from its response onto a flat tail.
_FIRST_RADIUS = 2.0
# A step that predicts a drop of this many times the whole deviance comes from a useless quadratic model.
_MOST_PROMISED = 10.0
# A row that only the relaxation holds off a boundary comes 10 to 100 times as near in each stage. Others stay put.
_NEARER = 3.0
# A row keeps this share of its expected information, so that the curvature has the design's own rank.
_LEAST_CURVATURE = 1e-12
# The descent stops on the next step's drop, where R stops on the last one's, so it needs about the square of R's
# tolerance to match R's digits. There is a floor, since rounding would keep it from ever meeting a smaller one.
_TIGHTENING, _LEAST_EPSILON = 1e-7, 1e-20
# The shares of the way back to valid coefficients that are tried in turn. The least that will do costs least deviance.
_RETREATS = (0.0, 1e-8, 1e-6, 1e-4, 1e-2, 0.1, 0.5)


@dataclass(frozen=True, eq=False)
class Deviance:
    """A GLM's deviance as an objective, with the observed information: scoring can crawl or circle."""

    problem: Problem
    view: View
    barrier: float = 0.0

    def __call__(self, coefficients: Floats, curvature: bool, /) -> Evaluation | None:
        if not (curvature or self.barrier):
            point = self.problem.evaluate(coefficients, gram=False)
            return Evaluation(point.deviance, point.score, None) if point else None
        family, boundaries, barrier = self.problem.family, self.boundaries, self.barrier

        def visit(block: Block) -> Sums:
            eta = predictor(family, block, coefficients)
            extent = Extent.of(eta)
            if not extent.within(family.eta_range):
                return Sums(np.inf, extent)
            deviance, score, weight = summed_working(family, block, eta, extent, False)
            observed = family.observed_weight(eta, score, weight)
            for boundary in boundaries:
                terms = barrier_terms(barrier * block.total_weights, eta - boundary)
                deviance, score, observed = (
                    deviance + terms.deviance.sum(),
                    score + terms.score,
                    observed + terms.weight,
                )
            design = block.design
            return Sums(deviance, extent, design.crossprod(score), design.gram(observed, signed=True), observed.sum())

        point = self.problem.point(coefficients, False, self.problem.rows.reduce(visit))
        if point is None or (gram := point.gram) is None:
            return None

        def inverse() -> InverseGram:
            newton = invert(gram.restrict(self.view)) or self._positive_inverse(coefficients, secant=False)
            if is_plausible(newton, point.score, point.deviance):
                return newton
            return self._positive_inverse(coefficients, secant=True)

        return Evaluation(point.deviance, point.score, inverse, gram)

    @property
    def boundaries(self) -> list[float]:
        return self.problem.barrier_boundaries if self.barrier else []

    def _positive_inverse(self, coefficients: Floats, *, secant: bool) -> InverseGram:
        rows, weigh = self.problem.rows, self.positive_weights(coefficients, secant=secant)
        gram = weighted_gram(self.problem.layout, rows, weigh)[0].restrict(self.view)
        return invert(gram) or invert_by_qr(gram, rows, weigh)

    def positive_weights(self, coefficients: Floats, *, secant: bool) -> Callable[[Block], Floats]:
        """Where the deviance is not convex, or nearly flat, give every row a positive curvature.

        With `secant`, that is at least the curvature of the parabola that has the row's slope and falls to zero.
        """
        family, boundaries, barrier = self.problem.family, self.boundaries, self.barrier

        def weigh(block: Block) -> Floats:
            eta = predictor(family, block, coefficients)
            deviance, score, weight = working(family, block, eta, Extent.of(eta), False)
            least = np.maximum(
                _LEAST_CURVATURE * weight, finite_or_zero(score / deviance * score) * (deviance > 0) * secant
            )
            barrier_weights = sum(
                barrier_terms(barrier * block.total_weights, eta - boundary).weight for boundary in boundaries
            )
            return np.maximum(np.abs(family.observed_weight(eta, score, weight) + barrier_weights), least)

        return weigh


def is_plausible(inverse: InverseGram, score: Floats, deviance: float) -> bool:
    """Whether a step promises no more than the deviance can give. On straight tails there is next to no curvature."""
    return bool(inverse.solve(score) @ score <= _MOST_PROMISED * abs(deviance))


def barrier_terms(strengths: Floats, gaps: Floats) -> Working:
    """What the barrier adds to each row, from its τm and its η less the boundary's."""
    return Working(-2 * strengths * np.log(np.abs(gaps)), strengths / gaps, strengths / np.square(gaps))


def rescue(problem: Problem, view: View, rms: Floats, budget: Budget, reached: Point | None) -> Iterate:
    """Descend from a constant mean, or from where R's loop got to if that is better and cannot be a flat tail."""
    start = valid_start(problem, view, rms)
    is_safe = not budget.left or (problem.family.is_concave and not has_edges(problem))
    if is_safe and reached and reached.coefficients is not None:
        at_start, there = (problem.evaluate(each, gram=False) for each in (start, reached.coefficients))
        if at_start and there and there.deviance < at_start.deviance:
            start = reached.coefficients
    return climb(problem, view, start, budget)


def climb(problem: Problem, view: View, start: Floats, budget: Budget, first_stage: int = 0) -> Iterate:
    """The peak above valid coefficients. From a later stage, the climb keeps nearer to them."""
    point, converged, boundary = ascend(problem, view, start, budget, first_stage, lambda deviance: deviance)
    return Iterate(point, point, problem.inverse(point, view), converged, boundary=boundary)


def ascend(
    problem: Problem,
    view: View,
    start: Floats,
    budget: Budget,
    first_stage: int,
    objective_of: Callable[[Deviance], Objective],
) -> tuple[Point, bool, bool]:
    """As `climb`, for an objective around each stage's deviance: the end, if it converged, and if on a boundary."""
    epsilon = max(_TIGHTENING * budget.epsilon, _LEAST_EPSILON)
    radius = np.inf if problem.family.is_concave else _FIRST_RADIUS

    def negligible(drop: float, deviance: float) -> bool:
        return problem.negligible(drop, abs(deviance), epsilon)

    found: Minimum | None = None
    coefficients = before = start
    for stage in stages(problem, view, start, first_stage):
        before = coefficients
        length = partial(relative_change, problem.with_family(stage.problem.family))
        if found := descend(objective_of(stage), before, budget, negligible, norm=length, radius=radius):
            coefficients = _made_valid(problem, found.coefficients, start)
    point = problem.evaluate(coefficients, gram=True)
    if point is None:
        raise no_valid_coefficients(problem.family)
    at_boundaries, left_over = _nearing_boundaries(problem, before, coefficients) if problem.boundaries else (0, 0.0)
    point = replace(point, deviance=max(point.deviance - left_over, 0.0))
    return point, bool(found and found.converged), at_boundaries > 0


def _made_valid(problem: Problem, coefficients: Floats, inside: Floats) -> Floats:
    """Move towards valid coefficients no further than needed. A softened link allows what the true one rules out."""
    if not _has_kinks(problem):
        return coefficients
    for share in _RETREATS:
        moved = coefficients + share * (inside - coefficients)
        if problem.evaluate(moved, gram=False):
            return moved
    return inside


def _has_kinks(problem: Problem) -> bool:
    link = problem.family.link
    return isinstance(link, DistributionLink) and link.support != WHOLE_LINE


def has_edges(problem: Problem) -> bool:
    """Whether the estimate may lie on a boundary or a kink."""
    return _has_kinks(problem) or bool(problem.boundaries)


def stages(problem: Problem, view: View, start: Floats, first: int = 0) -> list[Deviance]:
    """The objectives whose minima lead to the estimate: the deviance itself, unless the link has edges."""
    if isinstance(link := problem.family.link, DistributionLink) and _has_kinks(problem):
        softened = (problem.family.with_link(Softened(link, width)) for width in RELAXATIONS[first:-1])
        return [Deviance(problem.with_family(family), view) for family in softened]
    point = problem.evaluate(start, gram=False) if problem.barrier_boundaries else None
    shares = RELAXATIONS[first:] if problem.boundaries else (0.0,)
    return [relaxed(problem, view, share, point.deviance if point else 0.0) for share in shares]


def relaxed(problem: Problem, view: View, share: float, deviance: float) -> Deviance:
    """The objective whose minima keep off the boundaries by a relaxation. `deviance` gives the barrier its scale."""
    bounds, mean = problem.reachable_bounds(), problem.ordinary_mean

    def shrink(block: Block) -> Block:
        return replace(block, y=np.where(np.isin(block.y, bounds), block.y + share * (mean - block.y), block.y))

    smooth = problem.with_family(problem.family.for_descent)
    if bounds:
        smooth = replace(smooth, rows=problem.rows.map(shrink)).knowing(problem.totals)
    barrier = share * (deviance + problem.deviance_floor) / problem.totals.weight if problem.barrier_boundaries else 0.0
    return Deviance(smooth, view, barrier)


def _nearing_boundaries(problem: Problem, before: Floats, after: Floats) -> tuple[int, float]:
    """How many rows came much nearer to a boundary in the last stage, and the deviance of those with a response there.

    That deviance is zero in the limit, but as a Tweedie's μ^(2 − p) it is slow to fall.
    """
    family, boundaries, bounds = problem.family, problem.boundaries, problem.reachable_bounds()

    def sums(block: Block) -> tuple[int, float]:
        was, now = (predictor(family, block, coefficients) for coefficients in (before, after))
        is_nearing = np.any(
            [np.abs(was - boundary) > _NEARER * np.abs(now - boundary) for boundary in boundaries], axis=0
        )
        deviances = family.working_in_tails(block.y, block.total_weights, now).deviance
        return int(np.count_nonzero(is_nearing)), float(deviances[is_nearing & np.isin(block.y, bounds)].sum())

    return problem.rows.reduce(sums)


class Softened(DistributionLink):
    """A bounded distribution's link with the kinks at the ends of its support rounded off.

    The likelihood has a kink wherever a row meets an end, and its maximum often sits on one. Newton's
    method reaches it through a sequence of smaller `width`s.
    """

    plain_range = (0.0, 0.0)

    def __init__(self, sharp: DistributionLink, width: float) -> None:
        quartiles = sharp.link(np.array([0.25, 0.75]))
        self._sharp = sharp
        self._width = width * float(quartiles[1] - quartiles[0])

    @property
    def distribution(self) -> Any:
        return self._sharp.distribution

    def _soft_clip(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """η moved inside the support, the log of that map's slope, and the derivative of that log."""
        low, high = self._sharp.support
        above, below = (eta - low) / self._width, (high - eta) / self._width
        inside = np.clip(eta, low, high)
        inside += self._width * (np.log1p(np.exp(-np.abs(above))) - np.log1p(np.exp(-np.abs(below))))
        log_slope = -np.logaddexp(0, -above) - np.logaddexp(0, -below)
        return inside, log_slope, (scipy.special.expit(-above) - scipy.special.expit(-below)) / self._width

    def link(self, mu: Floats) -> Floats:
        return self._sharp.link(mu)

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        inside, log_slope, _ = self._soft_clip(eta)
        log_mu, log_complement, log_density = self._sharp.log_probability(inside)
        return log_mu, log_complement, log_density + log_slope

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        log_mu, log_complement, log_density = self.log_probability(eta)
        return np.exp(log_mu), np.exp(log_complement), np.exp(log_density)

    def log_slope_derivative(self, eta: Floats) -> Floats:
        inside, log_slope, own_derivative = self._soft_clip(eta)
        return self._sharp.log_slope_derivative(inside) * np.exp(log_slope) + own_derivative
