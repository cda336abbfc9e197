"""Robust covariances for models of several outcomes."""

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.rows import Block
from glmlite.solve.covariance import Covariance
from glmlite.solve.likelihood_problem import LikelihoodProblem
from glmlite.solve.maximum_likelihood import Maximum
from glmlite.solve.sandwich import cluster_meat, small_sample_factor


def likelihood_covariance(
    problem: LikelihoodProblem, maximum: Maximum, cov_type: str, ways: int, observations: float
) -> tuple[Covariance, list[int]]:
    """As `robust_covariance`, for HC0 and HC1 only."""
    solution = maximum.solution
    likelihood = problem.in_the_limit(solution.limit).likelihood

    def scores(block: Block, groups: Ints, count: int) -> Floats:
        return likelihood.pull(block, likelihood.local(block, solution.coefficients).gradient, (groups, count))

    def squares(block: Block) -> Floats:
        units, repeats = likelihood.units(block)
        each = scores(block, units, len(repeats))
        return np.asarray(each.T / repeats @ each)

    meat, counts = cluster_meat(problem.rows, scores, ways) if ways else (problem.parts.reduce(squares), [])
    factor = small_sample_factor(cov_type, ways, observations, solution.rank)
    return Covariance.sandwich(maximum.inverse.covariance(), meat).scaled(factor), counts
