"""A GLM's residuals for a block, from its solution alone."""

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.rows import Block
from glmlite.families import Family
from glmlite.models.glm_predictions import linear_predictor
from glmlite.solve.solution import Solution

# A separated row's working residual is a limit, which an η this large comes close to.
_NEARLY_INFINITE = 30


def residuals(kind: str, family: Family, solution: Solution, block: Block) -> Floats:
    """One observation's residual in each row: "response", "deviance", "pearson" or "working"."""
    eta = linear_predictor(solution, block)
    mu = family.link.inverse(eta)
    if kind == "response":
        return block.y - mu
    finite_eta = np.where(np.isinf(eta), np.sign(eta) * _NEARLY_INFINITE, eta)
    deviance, score, weight = family.working_in_tails(block.y, np.ones(len(block)), finite_eta)
    if kind == "working":
        return np.divide(score, weight, out=np.zeros_like(score), where=weight != 0)
    if kind == "deviance":
        squares = np.maximum(deviance, 0)
    else:
        squares = np.where(weight > 0, score * score / weight, np.square(block.y - mu) / family.variance(mu))
    is_zero = (block.weights == 0) | (block.y == mu)
    return np.where(is_zero, 0.0, np.sign(block.y - mu) * np.sqrt(block.weights * squares))
