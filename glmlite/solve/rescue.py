"""The maximum-likelihood estimate where R's iterations do not find it."""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.design.merge import Extent
from glmlite.design.rows import Block
from glmlite.design.view import View
from glmlite.families import DistributionLink, Family
from glmlite.families.links import WHOLE_LINE
from glmlite.families.softened import Softened
from glmlite.solve.control import Budget
from glmlite.solve.inverse import Inverse, invert, invert_by_qr, weighted_gram
from glmlite.solve.irls import Iterate
from glmlite.solve.newton import Slope, descend
from glmlite.solve.problem import Problem, Sums, predictor, summed_working, working
from glmlite.solve.valid_start import no_valid_coefficients, valid_start

_RELAXATIONS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)


@dataclass(frozen=True, eq=False)
class Deviance:
    """A GLM's deviance as an objective, with the observed information: scoring can crawl or circle."""

    problem: Problem
    view: View

    def __call__(self, coefficients: Floats, curvature: bool, /) -> Slope | None:
        if not curvature:
            point = self.problem.evaluate(coefficients, gram=False)
            return Slope(point.deviance, point.score, None) if point else None
        family = self.problem.family

        def visit(block: Block) -> Sums:
            eta = predictor(family, block, coefficients)
            extent = Extent.of(eta)
            if not extent.within(family.eta_range):
                return Sums(np.inf, extent)
            deviance, score, weight = summed_working(family, block, eta, extent, False)
            observed = _observed(family, eta, score, weight)
            design = block.design
            return Sums(deviance, extent, design.pull(score), design.gram(observed, signed=True), observed.sum())

        point = self.problem.point(coefficients, False, self.problem.rows.reduce(visit))
        if point is None or (gram := point.gram) is None:
            return None

        def inverse() -> Inverse:
            return invert(gram.restrict(self.view)) or self._positive_inverse(coefficients)

        return Slope(point.deviance, point.score, inverse)

    def _positive_inverse(self, coefficients: Floats) -> Inverse:
        """Where the deviance is not convex, or nearly flat, give every row a positive curvature."""
        family, rows = self.problem.family, self.problem.rows

        def weigh(block: Block) -> Floats:
            eta = predictor(family, block, coefficients)
            _, score, weight = working(family, block, eta, Extent.of(eta), False)
            return np.maximum(np.abs(_observed(family, eta, score, weight)), 1e-12 * weight)

        gram = weighted_gram(self.problem.layout, rows, weigh)[0].restrict(self.view)
        return invert(gram) or invert_by_qr(gram, rows, weigh)


def _observed(family: Family, eta: Floats, score: Floats, weight: Floats) -> Floats:
    """Each row's observed information about η, from the expected in `weight`."""
    return weight - finite_or_zero(score * (family.link.bend(eta) - family.variance_bend(eta)))


def rescue(problem: Problem, view: View, spread: Floats, budget: Budget, reached: Iterate | None) -> Iterate:
    """Descend, unclamped, from a constant mean, or from where R's loop got to if that is better."""
    stages = _stages(problem)
    coefficients = inside = valid_start(problem, view, spread)
    if reached and len(stages) == 1:
        start = problem.evaluate(coefficients, gram=False)
        if start and reached.point.deviance < start.deviance:
            coefficients = reached.coefficients
    epsilon = max(1e-7 * budget.epsilon, 1e-20)

    def negligible(drop: float, deviance: float) -> bool:
        return problem.negligible(drop, deviance, epsilon)

    for stage in stages:
        if found := descend(Deviance(stage, view), coefficients, budget, negligible):
            coefficients = _made_valid(problem, found.coefficients, inside)
    point = problem.evaluate(coefficients, gram=True)
    if point is None:
        raise no_valid_coefficients(problem.family)
    converged = bool(found and found.converged)
    boundary = _is_on_boundary(problem, coefficients)
    return Iterate(point, point, problem.inverse(point, view), converged, boundary=boundary)


def _made_valid(problem: Problem, coefficients: Floats, inside: Floats) -> Floats:
    """Move towards valid coefficients no further than needed. A softened link allows what the true one rules out."""
    for share in (0.0, 1e-8, 1e-6, 1e-4, 1e-2, 0.1, 0.5):
        moved = coefficients + share * (inside - coefficients)
        if problem.evaluate(moved, gram=False):
            return moved
    return inside


def _stages(problem: Problem) -> list[Problem]:
    """Smooth problems with their minima inside, whose minima tend to this problem's."""
    link = problem.family.link
    if isinstance(link, DistributionLink) and link.support != WHOLE_LINE:
        return [replace(problem, family=problem.family.with_link(Softened(link, width))) for width in _RELAXATIONS[:-1]]
    if bounds := problem.reachable_bounds():
        return [_pulled_inward(problem, bounds, share) for share in _RELAXATIONS]
    return [problem]


def _pulled_inward(problem: Problem, bounds: list[float], share: float) -> Problem:
    mean = problem.ordinary_mean

    def pull(block: Block) -> Block:
        return replace(block, y=np.where(np.isin(block.y, bounds), block.y + share * (mean - block.y), block.y))

    return replace(problem, rows=problem.rows.map(pull))


def _is_on_boundary(problem: Problem, coefficients: Floats) -> bool:
    family, mean = problem.family, problem.ordinary_mean
    bounds = problem.reachable_bounds()

    def count(block: Block) -> int:
        mu = family.link.inverse(predictor(family, block, coefficients))
        return sum(int(np.count_nonzero(np.abs(mu - bound) < 1e-6 * abs(mean - bound))) for bound in bounds)

    return bool(bounds) and problem.rows.reduce(count) > 0
