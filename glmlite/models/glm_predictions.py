"""A GLM's predictions for a block, from its solution alone."""

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.rows import Block
from glmlite.families import Family, Link, Power
from glmlite.models.predictor import Predicted
from glmlite.solve.solution import Solution


def linear_predictor(solution: Solution, block: Block) -> Floats:
    """η in each row: ±∞ under separation, and NaN where it is not estimable."""
    return solution.linear(block.design) + block.offset


def predicted_sums(solution: Solution, link: Link, block: Block) -> Predicted:
    """The summed mean and its gradient."""
    eta = linear_predictor(solution, block)
    mu, slope = link.mean(eta)
    gradient = block.design.pull(block.counts * np.where(np.isinf(eta), 0.0, slope))
    return Predicted(block.counts.sum(), np.array([(block.counts * mu).sum()]), gradient[None])


def on_response_scale(family: Family, eta: Floats, errors: Floats, critical: float) -> list[Floats]:
    """The mean, its standard error and its interval's ends, from η and its standard error."""
    link = family.link
    ends = np.array([eta - critical * errors, eta + critical * errors])
    if isinstance(link, Power):
        # Past zero a power turns back, so an interval that reaches zero ends there.
        ends = np.where(ends * np.sign(eta) < 0, np.copysign(0.0, eta), ends)
    mu, slope = link.mean(eta)
    return [mu, errors * np.abs(slope), *np.sort([link.inverse(end) for end in ends], axis=0)]
