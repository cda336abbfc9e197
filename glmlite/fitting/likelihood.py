"""A family's log-likelihood, and its null model: the intercept, if there is one, and the offset.

Where the dispersion is estimated, each model's likelihood is taken at its own, as R's ``logLik`` takes it. A
Tweedie's is taken at the dispersion that maximises it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Extent, MemoryRows, Rows
from glmlite.families import Family, Tweedie
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.solve.glm.driver import Solver, solve
from glmlite.solve.glm.problem import Problem, working_at
from glmlite.solve.glm.tweedie_likelihood import TweedieSums
from glmlite.solve.newton import DEFAULT_CONTROL
from glmlite.solve.solution import Solution

LIKELIHOOD_DISPERSION = "likelihood_dispersion"
"""The figure that comes with a Tweedie's `llf`: the dispersion at which it is taken."""


def log_likelihood(family: Family, solution: Solution, scale: float, block: Block) -> float:
    """A block's part, at the dispersion `scale`."""
    eta = linear_predictor(solution, block)
    if family.fixed_dispersion and not Extent.of(eta[block.total_weights > 0]).within(family.link.plain_range):
        # μ has rounded to its bound, so go down from the saturated model by the deviance, which has not.
        deviance = working_at(family, block.without(np.isinf(eta)), solution.coefficients).deviance.sum()
        return _summed_density(family, block, block.y, scale) - float(deviance) / 2
    return _summed_density(family, block, family.link.inverse(eta), scale)


def _summed_density(family: Family, block: Block, mu: Floats, scale: float) -> float:
    if scale == 0:
        return np.inf
    kept = block.total_weights > 0
    densities = family.log_density(block.y[kept], mu[kept], block.weights[kept], block.trials[kept], scale)
    return float((block.freq_weights[kept] * densities).sum())


def fitted_means(family: Family, solution: Solution, block: Block) -> Floats:
    """μ in each row."""
    return family.link.inverse(linear_predictor(solution, block))


def power_with_density(family: Family) -> float | None:
    """The power, if the family is a Tweedie with a likelihood."""
    return family.power if isinstance(family, Tweedie) and family.likelihood_parameters else None


def tweedie_sums(power: float, means: Callable[[Block], Floats], block: Block) -> TweedieSums:
    """A block's part, for every dispersion."""
    return TweedieSums.of(power, block, means(block))


@dataclass(frozen=True, eq=False)
class NullModel:
    """It has one `mean` for every row or, where that is None, the offset plus an `intercept` as η."""

    family: Family
    mean: float | None = None
    intercept: float = 0.0

    def means(self, block: Block) -> Floats:
        if self.mean is None:
            return self.family.link.inverse(block.offset + self.intercept)
        return np.full(len(block), self.mean)

    def deviance(self, block: Block) -> float:
        mu = self.means(block)
        unit_deviances = np.where(block.y == mu, 0.0, self.family.unit_deviance(block.y, mu))
        return float((block.total_weights * unit_deviances)[block.total_weights > 0].sum())

    def log_likelihood(self, scale: float, block: Block) -> float:
        return _summed_density(self.family, block, self.means(block), scale)


def null_problem(responses: Rows[Block], family: Family, *, intercept: bool) -> Problem:
    """The rows with a column of ones for their design, or with none."""
    width = int(intercept)
    layout = Layout.all_dense(np.zeros(width), intercept)
    rows = responses.map(lambda block: replace(block, design=Design(layout, np.ones((width, len(block))))))
    return Problem(rows, layout, family)


def with_own_theta(null: Problem, solver: Solver = solve) -> float:
    """The greatest log-likelihood of a negative binomial null model, over its θ too."""
    from glmlite.solve.glm.theta import solve_with_theta

    optimum = solve_with_theta(null, DEFAULT_CONTROL, None, solver)[0]
    family, solution = optimum.problem.family, optimum.solution
    return null.rows.reduce(lambda block: log_likelihood(family, solution, 1.0, block))


def with_own_power(null: Problem) -> float:
    """The greatest log-likelihood of a Tweedie null model, over its power too."""
    from glmlite.solve.glm.power import solve_with_power

    return solve_with_power(null, DEFAULT_CONTROL, None).log_likelihood


class Tally(NamedTuple):
    """The weight of the rows with each count from 0 up, which is all that a null model without an offset needs."""

    weights: Floats
    fractions: int
    """How many responses are not whole, and so have no place in it."""

    @classmethod
    def of(cls, most: int, block: Block) -> "Tally":
        kept = block.total_weights > 0
        y = block.y[kept]
        weights = np.bincount(y.astype(np.intp), block.total_weights[kept], most + 1)
        return cls(weights.astype(float), int(np.count_nonzero(y % 1)))

    def rows(self) -> Rows[Block]:
        y = np.flatnonzero(self.weights)
        ones, design = np.ones(len(y)), Design(Layout.all_dense(np.zeros(0), False), np.empty((0, len(y))))
        return MemoryRows([Block(design, y.astype(float), ones, self.weights[y], ones, np.zeros(len(y)))])
