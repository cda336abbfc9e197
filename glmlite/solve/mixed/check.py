"""The check of Laplace's approximation by quadrature.

With one scalar term, the gradient under quadrature shows how far that would move each estimate. If this may be over
half a standard error, the fit goes on with enough nodes that half as many change nothing that matters.

With more, the move can only be gauged. Each principal column of Z is taken as a scalar term of its own, with all other
effects held at their modes, and what quadrature adds to its gradient is summed over the columns.
"""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.solve.covariance import Covariance
from glmlite.solve.mixed.cholesky import Elimination
from glmlite.solve.mixed.design import Factor, RandomDesign
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.peaks import LARGE, SMALL, highest, near_zero, nearest
from glmlite.solve.mixed.problem import Setting
from glmlite.solve.mixed.quadrature import Quadrature
from glmlite.solve.mixed.search import ROUGH, Descent, Minimum, Point
from glmlite.solve.mixed.space import triangular
from glmlite.solve.mixed.terms import RandomTerms
from glmlite.solve.newton import Budget

# Laplace's approximation does not do if it moves an estimate by more standard errors than this.
_FAR_OFF = 0.5
# A move is predicted by one step with an approximate Hessian, which is trusted to rule that out only below this.
_CLEARLY_NEAR = 0.3
# Each rule is checked against the one before it.
_NODES = (5, 9, 17, 33, 65, 129, 257, 513, 1025, 2049)
# Those after the first so many are for vast variances, and are tried only up to this many values of η.
_USUAL_RULES, _MOST_WORK = 6, 5e7
# A few nodes understate a large error by up to two thirds, so any that is not clearly small is gauged with more.
_GAUGE_NODES = (5, 25)
# Two rules agree if they move the estimate by less than so many standard errors, and the log-likelihood by less than
# so much, or so much for each group.
_SAME_ESTIMATE, _SAME_VALUE, _SAME_FOR_A_GROUP = 0.02, 0.002, 5e-5
# Nodes that suffice for one standard deviation are checked again when it has grown by these factors: before a
# descent goes on, and after it has ended.
_GROWTH, _SLIGHT_GROWTH = 1.5, 1.05
# Beyond so many units, a standard deviation under Laplace's approximation is no guide to the true one.
_TRUSTED = 5.0


@dataclass(frozen=True, eq=False)
class Peak:
    """A minimum of a criterion."""

    minimum: Minimum
    nodes: int = 1
    laplace_error: float = 0.0
    """As in `VarianceComponents`."""
    is_settled: bool = True
    """False if the most nodes were still too few."""


def by_quadrature(setting: Setting, laplace: Laplace, found: Minimum, nodes: int, budget: Budget) -> Peak | None:
    """With a given number of nodes, from Laplace's estimate."""
    criterion = Quadrature.of(laplace, nodes)
    first = _first_node_point(setting, criterion, found.point)
    if not first:
        return None
    return Peak(highest(setting, criterion, nearest(criterion, first, budget, "covariance"), budget), nodes)


def checked(setting: Setting, laplace: Laplace, found: Minimum, budget: Budget) -> Peak:
    """Laplace's estimate if it is close to the true one, and else that."""
    fewest = Quadrature.of(laplace, _NODES[0])
    if first := _first_node_point(setting, fewest, found.point):
        covariance = found.curvature.covariance()
        is_near = setting.axes.in_errors(covariance.times(first.gradient), covariance) < _CLEARLY_NEAR
        is_guide = first.state is found.point.state and found.converged and not near_zero(found)[1].any()
        if not (is_near and is_guide):
            exact = _settled(fewest, first, found, budget)
            there, here = (laplace.space.with_spreads(own.point.vector, signed=False) for own in (exact.minimum, found))
            error = setting.axes.in_errors(there - here, exact.minimum.curvature.covariance())
            # An edge that cuts the integrand off keeps any rule from settling its last digits.
            is_judged = exact.is_settled or np.isfinite(laplace.density.family.eta_edges).any()
            if error > _FAR_OFF or not (found.converged and is_judged):
                return replace(exact, laplace_error=error)
    return Peak(Descent(laplace, budget).certified(found))


def gauged(setting: Setting, laplace: Laplace, terms: RandomTerms, found: Minimum) -> Peak:
    """Laplace's estimate, with roughly how far it is from the true one."""
    covariance = found.curvature.covariance()
    for nodes in _GAUGE_NODES:
        error = setting.axes.in_errors(covariance.times(_added_by_quadrature(laplace, terms, found, nodes)), covariance)
        if error < _CLEARLY_NEAR:
            break
    return Peak(found, laplace_error=error)


def _added_by_quadrature(laplace: Laplace, terms: RandomTerms, found: Minimum, nodes: int) -> Floats:
    """To the gradient, summed over the principal columns."""
    space, design, vector, mode = laplace.space, laplace.design, found.point.vector, found.point.state
    scalar, added = replace(space, terms=(slice(0, 1),)), np.zeros(space.size)
    coefficients, _, own = space.split(vector)
    offset = mode.trial.eta - laplace.columns.times(coefficients)
    for term, (f, positions) in enumerate(zip(terms.factors, space.roots, strict=False)):
        (codes, groups, columns), within = design.factors[f], terms.within_factor(term)
        left, lower, right = triangular(vector[positions])
        modes = right.T @ mode.trial.u[design.effects[f]].reshape(-1, groups)[within]
        for at, (column, spread, u) in enumerate(zip(left.T @ columns[within], lower.diagonal(), modes, strict=True)):
            alone = Elimination(RandomDesign((Factor(codes, groups, column[None]),), 1))
            criterion = replace(laplace, space=scalar, offset=offset - spread * column * u[codes], elimination=alone)
            point = criterion.from_guesses(scalar.joined(coefficients, np.full((1, 1), spread), own), [u], ROUGH)
            if point and (finer := Quadrature.of(criterion, nodes).point(point.vector, point.state)):
                of_fixed, of_spread, of_own = scalar.split(finer.gradient - point.gradient)
                added += space.joined(of_fixed, np.zeros((space.width,) * 2), of_own)
                added[positions] += of_spread * np.outer(left[:, at], right[:, at])
    return added


def _first_node_point(setting: Setting, criterion: Quadrature, point: Point) -> Point | None:
    """Laplace's estimate under quadrature, with η scaled down if its variance is vast."""
    spread = abs(point.vector[criterion.space.fixed]) / criterion.space.unit
    if spread > _TRUSTED and criterion.density.family.takes_trials:
        return criterion.at(setting.scaled(point.vector, LARGE / spread), None, ROUGH)
    return criterion.point(point.vector, point.state)


def _settled(quadrature: Quadrature, point: Point, minimum: Minimum, budget: Budget) -> Peak:
    """With as many nodes as are needed. `point` is under the fewest, at or near Laplace's `minimum`.

    Too few nodes can draw the variance far off. So they are chosen first, and the descent stays near that variance.
    """
    at, rows = quadrature.space.fixed, len(quadrature.offset)
    rules = tuple(nodes for rung, nodes in enumerate(_NODES) if rung < _USUAL_RULES or nodes * rows <= _MOST_WORK)
    while True:
        point, rules, is_settled = _enough_nodes(quadrature, point, rules, minimum.curvature.covariance())
        spread = max(abs(point.vector[at]), SMALL * quadrature.space.unit)
        criterion = quadrature.with_nodes(rules[1], is_nearly_normal=is_settled and rules[0] == _NODES[0])
        widest = spread * (_GROWTH if is_settled else _GROWTH**2)
        is_close = criterion.is_nearly_normal and point.state is minimum.point.state
        known = replace(minimum.curvature, values=None, axes=None) if is_close else None
        minimum = Descent(criterion, budget).run(point, "covariance", known, widest=widest)
        point = minimum.point
        has_grown = is_settled and abs(point.vector[at]) > _SLIGHT_GROWTH * spread and budget.left > 0
        if not (coarser := has_grown and quadrature.with_nodes(rules[0]).point(point.vector, point.state)):
            return Peak(minimum, rules[1], is_settled=is_settled)
        point = coarser


def _enough_nodes(
    quadrature: Quadrature, point: Point, rules: tuple[int, ...], covariance: Covariance
) -> tuple[Point, tuple[int, ...], bool]:
    """Go on from a point under the first of some rules, until two in a row agree or only two are left.

    Gives the point under the second of them, the rules from the first on, and whether they agree.
    """
    tolerance = max(_SAME_VALUE, _SAME_FOR_A_GROUP * quadrature.design.size)
    while True:
        finer = quadrature.with_nodes(rules[1]).point(point.vector, point.state)
        assert finer, "The mode is one of the nodes, so a valid point is valid under every rule."
        move = np.sqrt((change := finer.gradient - point.gradient) @ covariance.times(change))
        is_settled = abs(finer.value - point.value) < tolerance and bool(move < _SAME_ESTIMATE)
        if is_settled or len(rules) == 2:
            return finer, rules, is_settled
        point, rules = finer, rules[1:]
