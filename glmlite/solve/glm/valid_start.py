"""Coefficients at which every row's mean is valid, from which a rescue can start.

A constant η at the response's mean will do, or else the least-squares fit to one. Failing both, a linear program
maximises t subject to low + t ≤ ηᵢ ≤ high − t in every row, where (low, high) is the range of η.
"""

import numpy as np

from glmlite.arrays import Floats, is_constant
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import View
from glmlite.engine.rows import Block
from glmlite.errors import DataError
from glmlite.families import DistributionLink, Family
from glmlite.solve.cholesky import invert, invert_by_qr
from glmlite.solve.glm.problem import Problem, present
from glmlite.solve.linear_program import Cuts, LinearProgram, most_violated

# The cost of a coefficient's size beside the gain of t: enough to break ties, and too little to matter otherwise.
_L1_COST = 1e-6


def valid_start(problem: Problem, view: View, rms: Floats) -> Floats:
    """Coefficients at which every mean is valid, and as near to constant as least squares makes them."""
    rows, layout = problem.rows, problem.layout
    target = float(problem.family.link.link(np.array([problem.ordinary_mean]))[0])
    coefficients = np.zeros(layout.width)
    if (
        layout.intercept
        and view.held_intercepts is None
        and rows.reduce(lambda block: int(not is_constant(block.offset, 0))) == 0
    ):
        coefficients[0] = target
        return coefficients

    def normal_equations(block: Block) -> tuple[GramSums, Floats]:
        kept = present(block)
        return block.design.gram(kept), block.design.crossprod(kept * (target - block.offset))

    sums, score = rows.reduce(normal_equations)
    gram = Gram.assemble(layout, sums).restrict(view)
    coefficients = (invert(gram) or invert_by_qr(gram, rows, present)).solve(score)
    if problem.evaluate(coefficients, gram=False):
        return coefficients
    inside = _furthest_inside(problem, view, rms, target)
    if inside is None or not problem.evaluate(inside, gram=False):
        raise no_valid_coefficients(problem.family)
    return inside


def _furthest_inside(problem: Problem, view: View, rms: Floats, target: float) -> Floats | None:
    """Maximise the least distance from any η to the ends of its range, up to the distance of `target`."""
    ends = problem.family.eta_edges
    may_pass = isinstance(problem.family.link, DistributionLink)
    boundaries = [(side, end) for side, end in zip((1.0, -1.0), ends, strict=True) if np.isfinite(end)]
    if not boundaries:
        return None
    unit = min(abs(target - end) for _, end in boundaries)
    sizes = rms[view.columns]
    directions = view.expand(np.diag(1 / sizes))

    # Each coefficient is a difference of two positive parts, so that a small cost keeps it near zero.
    def coefficients_of(point: Floats) -> Floats:
        return unit * (point[: len(sizes)] - point[len(sizes) : -1]) @ directions

    def violated(point: Floats) -> Cuts:
        coefficients = coefficients_of(point)

        def worst(block: Block, side: float, end: float) -> Cuts:
            slack = (side * (block.predictor(coefficients) - end) / unit - point[-1]) * present(block)
            if may_pass:
                # Beyond the support the probability is 0 or 1, which suits a row with that response.
                slack[block.y == float(side < 0)] = 0.0
            rows = most_violated(slack)
            normals = side * block.design.take(rows).times(directions).T
            constants = side * (block.offset[rows] - end) / unit
            return Cuts(np.c_[normals, -normals, -np.ones(len(rows))], constants, slack[rows])

        return problem.rows.reduce(lambda block: worst(block, *boundaries[0]) + worst(block, *boundaries[-1]))

    program = LinearProgram([(0.0, np.inf)] * (2 * len(sizes)) + [(-np.inf, 1.0)], violated)
    point = program.maximise(np.r_[np.full(2 * len(sizes), -_L1_COST), 1.0])
    return None if point is None else coefficients_of(point)


def no_valid_coefficients(family: Family) -> DataError:
    """The error for a model whose means cannot all be valid."""
    low, high = family.means
    return DataError(
        f"No coefficients give every row a mean between {low:g} and {high:g} under the {family.link.name} "
        "link. Add an intercept, check that the offset is on the link's scale, or use another link."
    )
