"""Predictions and residuals of a model whose mean follows one linear predictor: μ = g⁻¹(η), with η = Xβ + offset.

The summed mean has the gradient X'μ′. With a dot for the slope in a column of the data, its own slope is Σ μ′η̇, whose
gradient is Ẋ'μ′ + X'(μ″η̇).
"""

from functools import partial

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.rows import Block
from glmlite.families import Family, Link, Power
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted, Predictor, RowPredictor
from glmlite.formula.specification import Specification
from glmlite.solve.solution import Solution

# A separated row's working residual is a limit, which an η this large comes close to.
_NEARLY_INFINITE = 30


def linear_predictor(solution: Solution, block: Block) -> Floats:
    """η in each row: ±∞ under separation, and NaN where it is not estimable."""
    return solution.linear(block.design) + block.offset


def mean_predictor(specification: Specification, solution: Solution, link: Link) -> Predictor:
    """The predictor of the mean that a link gives."""
    return RowPredictor(specification, partial(_predicted_sums, solution, link), partial(_slope_sums, solution, link))


def _predicted_sums(solution: Solution, link: Link, block: Block) -> Predicted:
    """The summed mean and its gradient."""
    eta = linear_predictor(solution, block)
    mu, slope = link.mean(eta)
    gradient = block.design.crossprod(block.freq_weights * np.where(np.isinf(eta), 0.0, slope))
    return Predicted(block.freq_weights.sum(), np.array([(block.freq_weights * mu).sum()]), gradient[None])


def _slope_sums(solution: Solution, link: Link, block: Block, slopes: DesignSlopes) -> Predicted:
    """The summed slope of the mean, and its gradient."""
    eta = linear_predictor(solution, block)
    mu, slope = link.mean(eta)
    # A mean that separation has put at its limit stays there.
    is_settled = np.isinf(eta) & np.isfinite(mu)
    weights = block.freq_weights * np.where(is_settled, 0.0, slope)
    of_eta = slopes.at_estimate(solution, slopes.design.times) + solution.random_part(slopes.design) + slopes.offset
    rises = np.where(is_settled, 0.0, weights * of_eta)
    gradient = slopes.design.crossprod(weights) + block.design.crossprod(
        rises * finite_or_zero(link.log_slope_derivative(eta))
    )
    return Predicted(block.freq_weights.sum(), np.array([rises.sum()]), gradient[None])


def on_response_scale(link: Link, eta: Floats, errors: Floats, critical: Floats | float) -> list[Floats]:
    """The mean, its standard error and its interval's ends, from η and its standard error."""
    ends = np.array([eta - critical * errors, eta + critical * errors])
    if isinstance(link, Power):
        # Past zero a power turns back, so an interval that reaches zero ends there.
        ends = np.where(ends * np.sign(eta) < 0, np.copysign(0.0, eta), ends)
    mu, slope = link.mean(eta)
    return [mu, errors * np.abs(slope), *np.sort([link.inverse(end) for end in ends], axis=0)]


def bounds_of_mean(link: Link, means: Floats, errors: Floats, critical: Floats | float) -> list[Floats]:
    """From the standard errors of the means themselves. They are formed on the link scale, to keep within its range."""
    eta = link.link(means)
    bounds = on_response_scale(link, eta, errors / np.abs(link.mean(eta)[1]), critical)[2:]
    # A probability may have been rounded to 0 or 1.
    return [np.where(np.isinf(eta) & np.isfinite(errors), means, bound) for bound in bounds]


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
