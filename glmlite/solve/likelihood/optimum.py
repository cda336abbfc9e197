"""Refits of a model of several outcomes."""

from functools import partial

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.engine.rows import Block
from glmlite.solve.bread import Bread, Meat
from glmlite.solve.covariance import Covariance, diagonal_norms, inverse_root
from glmlite.solve.likelihood.driver import Maximum, maximise
from glmlite.solve.likelihood.problem import LikelihoodProblem
from glmlite.solve.newton import Control, Objective
from glmlite.solve.refit import Refit, Refits
from glmlite.solve.sandwich import STEP_ALLOWANCE, GroupScores, cluster_meat, small_sample_factor


class LikelihoodRefits(Refits):
    """`problem` has every row, and no limit."""

    def __init__(self, problem: LikelihoodProblem, maximum: Maximum) -> None:
        super().__init__(maximum.solution, maximum.inverse, maximum.spread, 1.0)
        self.problem = problem

    def _objective(self, view: View) -> Objective:
        return self.problem.in_the_limit(self.solution.recession).objective(view)

    @property
    def is_concave(self) -> bool:
        return self.problem.likelihood.is_concave

    def _warm(self, held: Ints, moved: Floats, near: Floats | None) -> Refit | None:
        """The covariance's root gives a first guess even where the information is too ill-conditioned to."""
        solution, layout = self.solution, self.solution.layout
        if near is None and len(held) and not solution.infinite[held].any():
            root = self.inverse.covariance().root
            effects = layout.uncentred(root)[:, held].T
            change = layout.uncentred(moved - solution.coefficients)[held]
            norms = diagonal_norms(effects @ effects.T)
            shares = np.linalg.lstsq(effects / norms[:, None], change / norms, rcond=None)[0]
            near = solution.coefficients + shares @ root
        return super()._warm(held, moved, near)

    def _from_scratch(self, view: View, origin: Floats) -> Refit:
        # A shape that is left out is at its neutral value, which is not zero.
        auxiliary = self.problem.likelihood.auxiliary
        origin = origin.copy()
        origin[auxiliary] = np.where(origin[auxiliary] == 0, 1.0, origin[auxiliary])
        found = maximise(self.problem, Control(), view, origin).solution
        return Refit(found.deviance, found.rank, found.coefficients, found.recession, found.converged)

    def without(self, columns: Ints) -> Refit:
        """With fewer terms a shape may no longer be identified, which only a whole fit notices."""
        if len(columns) and len(self.problem.likelihood.auxiliary):
            return self._from_scratch(self.view_without(columns), np.zeros(self.solution.layout.width))
        return super().without(columns)

    def score_statistic(self, smaller: Refit, dropped: Ints) -> float:
        problem = self.problem.in_the_limit(smaller.recession)
        view = self.view_without(dropped)
        score = problem.evaluate(smaller.coefficients, False).score
        if score is None:
            return np.nan
        information = problem.expected_information(smaller.coefficients, view.expand(np.eye(len(view))))
        # Measured again along rounder axes, only a direction that truly has no information is left out.
        axes = view.expand(inverse_root(information))
        information = problem.expected_information(smaller.coefficients, axes)
        own = axes @ score
        return float(own @ np.linalg.pinv(information, 1e-9, hermitian=True) @ own)


def likelihood_covariance(
    problem: LikelihoodProblem, maximum: Maximum, cov_type: str, ways: int, observations: float
) -> tuple[Covariance, list[int]]:
    """As `robust_covariance`, for HC0 and HC1 only."""
    solution, bread = maximum.solution, Bread(maximum.inverse)
    likelihood = problem.in_the_limit(solution.recession).likelihood

    def scores(block: Block, groups: Ints, count: int) -> Floats:
        return likelihood.crossprod(
            block, likelihood.derivatives(block, solution.coefficients).gradient, (groups, count)
        )

    def removed(step: Floats, block: Block, groups: Ints, count: int) -> Floats:
        """What a Newton step takes from the scores."""
        bent = likelihood.derivatives(block, solution.coefficients).hessian_times(
            likelihood.predictors(block, step[None])
        )
        return likelihood.crossprod(block, bent[0], (groups, count))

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
