"""The elastic net on a GLM's rows: its path, the paths without each fold, and the fit at one penalty.

The unpenalised columns are first fitted as a plain GLM. That finds valid coefficients to start from, and decides which
of these columns are aliased and which rows they separate. No penalised coefficient can be either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlite.arrays import EPS, TINY, Bools, Floats
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import MemoryRows, blocks_in
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.glm.driver import REFIT_CONTROL, solve
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.rescue import stages
from glmlite.solve.newton import Budget
from glmlite.solve.regularized.descent import Descent
from glmlite.solve.regularized.held_out import Losses, held_out_losses
from glmlite.solve.regularized.optimum import NetOptimum
from glmlite.solve.regularized.passes import Fitting, Stage, together
from glmlite.solve.regularized.path import Path, Penalties, approach, follow
from glmlite.solve.regularized.quadratic import Strengths
from glmlite.solve.regularized.scaling import Scaling
from glmlite.solve.regularized.twins import Twins
from glmlite.solve.regularized.working_set import WorkingSet
from glmlite.solve.solution import Directions, Solution

# A path takes a hundred passes or more, so rows from elsewhere are read once and kept if they are so few numbers.
_WORTH_KEEPING = 2**23
# What a row holds beside its design: a response, weights, trials, an offset and a fold.
_BESIDE = 6

_NO_COLUMNS, _EMPTY = np.empty(0, dtype=np.intp), np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Settings:
    """What is penalised, and how."""

    l1_ratio: float
    standardize: bool
    is_penalised: Bools
    grid: Floats | None
    """Falling penalties, in place of glmnet's."""
    factors: Sequence[Sequence[int]]
    """The first column and the end of each factor that has a column for every level, beside an intercept."""

    @property
    def is_reference(self) -> Bools:
        """The first levels of the unpenalised factors, which are held at zero since the intercept stands for them."""
        firsts = [start for start, end in self.factors if not self.is_penalised[start:end].any()]
        return np.isin(np.arange(len(self.is_penalised)), firsts)


@dataclass(frozen=True, eq=False)
class Unpenalised:
    """The plain GLM of some columns, in the whole design's coefficients."""

    solution: Solution
    is_estimated: Bools
    """The columns that the rows which are not separated determine."""

    @classmethod
    def of(cls, problem: Problem, is_free: Bools) -> "Unpenalised":
        working, width = WorkingSet.of(problem.layout, is_free), problem.layout.width
        dense = len(working.dense)
        require_memory(6 * dense**2, f"A fit of {dense:,} columns with no penalty", "Penalise more of them.")
        rows = problem.rows.map(lambda block: replace(block, design=working.design(block.design)))
        narrow = Problem(rows, working.layout, problem.family).knowing(problem.totals)
        optimum = solve(
            narrow, Budget(REFIT_CONTROL), View.of(working.layout, np.flatnonzero(is_free[working.columns]))
        )
        own = optimum.solution

        def spread(directions: Directions | None) -> Directions | None:
            return directions and replace(directions, vectors=working.spread(directions.vectors, width))

        solution = replace(
            own,
            layout=problem.layout,
            coefficients=working.spread(own.coefficients, width),
            aliased=is_free & working.spread(own.aliased, width),
            infinite=working.spread(own.infinite, width),
            null_space=spread(own.null_space),
            recession=spread(own.recession),
        )
        return cls(solution, np.isin(np.arange(width), working.columns[optimum.inverse.gram.view.columns]))


def gathered(problem: Problem) -> Problem:
    """The problem with its rows in memory, if they are elsewhere and are few."""
    size = problem.totals.stored * (len(problem.layout.dense) + len(problem.layout.groups) + _BESIDE)
    if isinstance(problem.rows, MemoryRows) or size > _WORTH_KEEPING:
        return problem
    return problem.on(MemoryRows(blocks_in(problem.rows)))


class ElasticNet:
    """A problem under some settings. If it has `folds`, each block's rows are in order of theirs."""

    def __init__(self, problem: Problem, settings: Settings, folds: int = 0, most_steps: int | None = None) -> None:
        problem, layout = gathered(problem), problem.layout
        self.problem, self.settings, self.folds, self.most_steps = problem, settings, folds, most_steps
        self.scaling = Scaling.of(problem, folds)
        spread = self.scaling.outside(None)
        self._is_intercept = np.arange(layout.width) < layout.intercept
        # With no spread to be scaled by, a constant has no penalty, and so takes the place of a missing intercept.
        stands_in = (spread.deviations == 0) & ~spread.is_zero & (settings.standardize and not layout.intercept)
        self._is_free = ~settings.is_penalised | stands_in
        self.unpenalised = Unpenalised.of(problem, self._is_free & ~settings.is_reference)
        recession = self.unpenalised.solution.recession
        self.finite = problem.without_separated(recession) if recession else problem

    @cached_property
    def null(self) -> Solution:
        """The fit of the intercept and the offset. If that has no valid means, that of the unpenalised columns."""
        layout = self.problem.layout
        is_valid = layout.intercept or self.problem.evaluate(np.zeros(layout.width), gram=False)
        if (self._is_free == self._is_intercept).all() or not is_valid:
            return self.unpenalised.solution
        return Unpenalised.of(self.problem, self._is_intercept).solution

    @cached_property
    def is_settled(self) -> bool:
        """Whether the unpenalised columns leave nothing for the others to do."""
        if not self.finite.totals.observations or (self._penalties(None, 1.0).is_left_out | self._is_free).all():
            return True
        return self.finite.negligible(self.unpenalised.solution.deviance, 0.0, EPS)

    def path(self) -> Path:
        if self.is_settled:
            grid = self.settings.grid
            plain = self.unpenalised.solution
            return Path.of(
                [(each, plain.coefficients, plain.deviance, True) for each in ([0.0] if grid is None else grid)]
            )
        return together([self._path(None)])[0]

    def cross_validated(self) -> tuple[Path, Losses]:
        """The path, and its losses in the folds."""
        path, *others = together([self._path(fold) for fold in (None, *range(self.folds))])
        return path, held_out_losses(self.finite, others, path.penalties)

    def optimum(self, penalty: float, near: Floats | None = None) -> NetOptimum:
        """The fit at one penalty, to full precision, from coefficients near it or from the start."""
        solution, width = self.unpenalised.solution, self.problem.layout.width
        ridge = np.zeros(width)
        if not self.is_settled:
            descent, penalties = (
                self._descent(None, near if near is None else self._twins.gathered(near)),
                self._penalties(None, self.null.deviance),
            )
            if near is None:
                together([approach(descent, penalties, self.problem.family, penalty)])
            (converged,) = together([descent.settle(penalties.at(penalty), final=True)])
            deviance, ridge = descent.deviance + self.finite.separated.deviance, penalties.at(penalty).ridge
            solution = replace(
                solution, coefficients=self._twins.shared(descent.coefficients), deviance=deviance, boundary=False
            )
            solution = replace(solution, iterations=descent.steps, converged=converged)
        nothing = Gram(View(width, _NO_COLUMNS), _NO_COLUMNS, _EMPTY, _NO_COLUMNS, np.empty(0), _EMPTY)
        inverse, rms = InverseGram(nothing, _EMPTY, _EMPTY), self.scaling.outside(None).deviations
        return NetOptimum(solution, inverse, rms, self.problem, self.null, ridge)

    def optimum_on(self, path: Path, at: int) -> NetOptimum:
        """A point of a path, to full precision."""
        return self.optimum(
            np.inf if self.settings.grid is None and not at else path.penalties[at], path.coefficients[at]
        )

    def _path(self, fold: int | None) -> Fitting[Path]:
        # The whole's unpenalised coefficients know a fold's rows, and some might never move from there.
        descent = self._descent(fold, None if fold is None else self.null.coefficients)
        if fold is not None:
            is_held = (self.null.coefficients == 0) & ~self._is_intercept
            yield from descent.settle(Strengths.holding(is_held), final=True)
            descent.null_deviance = descent.deviance + TINY
        penalties = self._penalties(fold, descent.null_deviance)
        path = yield from follow(descent, penalties, self.problem.family, self.settings.grid)
        return path if fold is not None else replace(path, coefficients=self._twins.shared(path.coefficients))

    @cached_property
    def _stages(self) -> list[Stage]:
        start = self.unpenalised.solution.coefficients
        return list(map(Stage.of, stages(self.finite, View.of(self.finite.layout), start)))

    def _descent(self, fold: int | None, start: Floats | None) -> Descent:
        start = self.unpenalised.solution.coefficients if start is None else start
        return Descent(self._stages, fold, start, self.null.deviance, self.most_steps)

    def _penalties(self, fold: int | None, null_deviance: float) -> Penalties:
        settings, layout, spread = self.settings, self.problem.layout, self.scaling.outside(fold)
        columns = layout.width - layout.intercept
        scales = spread.deviations if settings.standardize else np.ones(layout.width)
        lasso = spread.weight * columns / (settings.is_penalised.sum() or 1) * scales * ~self._is_free
        unit = np.sqrt(null_deviance / spread.weight) if self.problem.family.is_least_squares else 1.0
        is_idle = (spread.deviations == 0) & ~self._is_intercept if layout.intercept else spread.is_zero
        is_left_out = is_idle | self._twins.is_later | (self._is_free & ~self.unpenalised.is_estimated)
        return Penalties(settings.l1_ratio, lasso, lasso * scales / unit, is_left_out, spread.observations < columns)

    @cached_property
    def _twins(self) -> Twins:
        """Any ridge makes them share by itself."""
        deviations = self.scaling.outside(None).deviations * ~self._is_free * (self.settings.l1_ratio == 1)
        scales = deviations if self.settings.standardize else np.sign(deviations)
        return Twins.among(self.scaling, scales, has_intercept=self.problem.layout.intercept)
