"""The highest peak of a mixed model's likelihood, and the check of Laplace's approximation by quadrature.

A variance that the data determine well has one peak. Where one is only a few standard errors from zero there may be
another, so the search starts again from small and from large variances.

With one scalar term, the gradient under quadrature shows how far that would move each estimate. If this may be over
half a standard error, the fit goes on with more and more nodes, until twice as many change nothing that matters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.problem import Setting
from glmlite.solve.mixed.quadrature import Quadrature
from glmlite.solve.mixed.search import Criterion, Descent, Minimum, Point
from glmlite.solve.newton import Budget

FAR_OFF = 0.5
"""Laplace's approximation does not do if it moves an estimate by more standard errors than this."""
# A move is predicted by one Newton step, which is trusted to rule that out only if it is below this.
_CLEARLY_NEAR = 0.35
# The last are about the most whose weights do not underflow.
_NODES = (5, 9, 17, 33, 65, 129, 255, 351)
# More nodes change nothing that matters if they move the log-likelihood, and the estimate in standard errors, by less.
_SETTLED = 0.01
# A standard deviation within so many standard errors of zero is weak, unless these are below this share of a unit.
_WEAK, _SHARP = 4.0, 0.01
# The standard deviations of the other starts, in units.
_SMALL, _LARGE = 0.1, 3.0
_ROUGH = 0.3


@dataclass(frozen=True, eq=False)
class Peak:
    """A minimum of a criterion."""

    criterion: Criterion
    minimum: Minimum
    nodes: int = 1
    laplace_error: float = 0.0
    """Where the fit went on to quadrature, the most standard errors by which that moved an estimate."""
    is_settled: bool = True
    """False if the most nodes were still too few."""


def highest(setting: Setting, criterion: Criterion, first: Point, budget: Budget, *, certify: bool) -> Minimum:
    """From a first point and, if its peak is a weak one, from others. To `certify` is to find the Hessian."""
    descent = Descent(criterion, budget)
    best = descent.run(first, certify=certify)
    errors, is_near_zero = _near_zero(best)
    if not certify and is_near_zero.any():
        best = descent.run(best.point)
    if best.converged and not (is_near_zero & (errors > _SHARP * criterion.space.unit)).any():
        return best
    for vector in _other_starts(setting):
        if budget.left > 0 and (point := criterion.at(vector, None, _ROUGH)):
            other = descent.run(point, certify=False)
            if (
                other.point.value < best.point.value - budget.epsilon
                and (other := descent.run(other.point)).converged >= best.converged
            ):
                best = other
    return best


def _near_zero(minimum: Minimum) -> tuple[Floats, Bools]:
    """The standard error of each standard deviation, and whether that is within a few of them of zero."""
    chart = minimum.curvature.chart
    errors = np.sqrt(np.abs(np.linalg.inv(minimum.curvature.matrix).diagonal()))[chart.is_root]
    return errors, ~(np.abs(chart.values[chart.is_root]) > _WEAK * errors)


def _other_starts(setting: Setting) -> Iterator[Floats]:
    space = setting.criterion.space
    small, large = np.full(space.width, _SMALL * space.unit), np.full(space.width, _LARGE * space.unit)
    yield setting.start(small)
    yield setting.start(large)
    for term in space.terms if len(space.terms) > 1 else ():
        alone = small.copy()
        alone[term] = space.unit
        yield setting.start(alone)


def by_quadrature(setting: Setting, laplace: Laplace, found: Minimum, nodes: int, budget: Budget) -> Peak | None:
    """With a given number of nodes, from Laplace's estimate."""
    criterion = Quadrature.of(laplace, nodes)
    first = criterion.point(found.point.vector, found.point.state)
    return Peak(criterion, highest(setting, criterion, first, budget, certify=True), nodes) if first else None


def checked(setting: Setting, laplace: Laplace, found: Minimum, reported: Floats, budget: Budget) -> Peak:
    """Laplace's estimate if it is close to the true one, and else that. `reported` gives the user's from a vector."""
    own = Peak(laplace, found)
    if not (first := Quadrature.of(laplace, _NODES[0]).point(found.point.vector, found.point.state)):
        return own
    root = found.curvature.root()
    is_near = _in_errors(root.T @ root @ first.gradient, reported, root) < _CLEARLY_NEAR
    if found.converged and is_near and not _near_zero(found)[1].any():
        return own
    exact = _settled(laplace, first, found, budget)
    move = exact.minimum.point.vector - found.point.vector
    for positions in laplace.space.roots:
        move[positions] = np.abs(exact.minimum.point.vector[positions]) - np.abs(found.point.vector[positions])
    error = max(_in_errors(move, reported, own_root) for own_root in (root, exact.minimum.curvature.root()))
    if found.converged and exact.is_settled and error <= FAR_OFF:
        return own
    return replace(exact, laplace_error=error)


def _in_errors(move: Floats, reported: Floats, root: Floats) -> float:
    """The most standard errors by which a move changes an estimate."""
    errors = np.linalg.norm(reported @ root.T, axis=1)
    return float(np.max(np.abs(reported @ move) / errors, initial=0.0, where=errors > 0))


def _settled(laplace: Laplace, point: Point, minimum: Minimum, budget: Budget) -> Peak:
    """With as many nodes as are needed. `point` is under the fewest, at the `minimum` under Laplace's approximation."""
    is_settled = False
    for nodes, more in pairwise(_NODES):
        descent = Descent(criterion := Quadrature.of(laplace, nodes), budget)
        minimum = descent.run(point, minimum.curvature, certify=False)
        if not (finer := Quadrature.of(laplace, more).point(minimum.point.vector, minimum.point.state)):
            break
        changes = np.r_[finer.value - minimum.point.value, np.linalg.norm(minimum.curvature.root() @ finer.gradient)]
        if is_settled := bool(np.abs(changes).max() < _SETTLED):
            break
        point = finer
    return Peak(criterion, descent.run(minimum.point), nodes, is_settled=is_settled)
