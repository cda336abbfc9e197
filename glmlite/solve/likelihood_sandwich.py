"""Robust covariances for models of several outcomes."""

from functools import partial

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.rows import Block
from glmlite.solve.bread import Bread, Meat
from glmlite.solve.covariance import Covariance
from glmlite.solve.likelihood_problem import LikelihoodProblem
from glmlite.solve.maximum_likelihood import Maximum
from glmlite.solve.sandwich import STEP_ALLOWANCE, GroupScores, cluster_meat, small_sample_factor


def likelihood_covariance(
    problem: LikelihoodProblem, maximum: Maximum, cov_type: str, ways: int, observations: float
) -> tuple[Covariance, list[int]]:
    """As `robust_covariance`, for HC0 and HC1 only."""
    solution, bread = maximum.solution, Bread(maximum.inverse)
    likelihood = problem.in_the_limit(solution.limit).likelihood

    def scores(block: Block, groups: Ints, count: int) -> Floats:
        return likelihood.pull(block, likelihood.local(block, solution.coefficients).gradient, (groups, count))

    def removed(step: Floats, block: Block, groups: Ints, count: int) -> Floats:
        """What a Newton step takes from the scores."""
        bent = likelihood.local(block, solution.coefficients).bend(likelihood.forms(block, step[None]))
        return likelihood.pull(block, bent[0], (groups, count))

    def unit_meat(of_groups: GroupScores) -> Meat:
        def squares(block: Block) -> Meat:
            units, repeats = likelihood.units(block)
            each = of_groups(block, units, len(repeats))
            return Meat(bread.square(each / np.sqrt(repeats)[:, None]), 0.0, each.sum(axis=0), len(repeats))

        return problem.parts.reduce(squares)

    def noise_of(step: Floats) -> Floats:
        if not ways:
            return STEP_ALLOWANCE**2 * unit_meat(partial(removed, step)).matrix
        left = cluster_meat(problem.rows, bread, partial(removed, step), ways)[0]
        return STEP_ALLOWANCE**2 * left.unsigned + bread.cancellation**2 * unit_meat(scores).matrix

    meat, counts = cluster_meat(problem.rows, bread, scores, ways) if ways else (unit_meat(scores), [])
    factor = small_sample_factor(cov_type, ways, observations, solution.rank)
    return bread.sandwich(meat, noise_of).scaled(factor), counts
