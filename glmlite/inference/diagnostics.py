"""Leverage and influence. No n × n matrix is formed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.machine import require_memory
from glmlite.design.rows import Block
from glmlite.models.glm_result import GLMResult, require_glm
from glmlite.models.residuals import residuals
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm import LastSolve
from glmlite.solve.solution import Solution

_MEASURES = ("hat", "cooks_distance", "rstandard", "rstudent")


@dataclass(frozen=True, eq=False)
class _Deletion:
    """One-step approximations to leaving out one observation of each row."""

    solution: Solution
    last_solve: LastSolve
    unscaled: Covariance
    dispersion: float
    residual_df: float
    rounding: float

    @classmethod
    def of(cls, model: GLMResult) -> "_Deletion":
        ended = model.training.ended
        unscaled, rounding = ended.state.inverse.covariance(), ended.state.inverse.leverage_rounding()
        return cls(model.solution, ended.last_solve, unscaled, model.dispersion, model.df_resid, rounding)

    def _parts(self, block: Block) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Working weights, leverages, 1 less these, deviance residuals, and the residual spread without the row."""
        solution = self.solution
        present = block.without(solution.limit.signs(block.design) != 0) if solution.limit else block
        weights = self.last_solve(present)[0] / block.counts
        hat = weights * self.unscaled.of_rows(block.design)
        hat[hat > 1 - self.rounding] = 1.0
        room = np.where(hat < 1, 1 - hat, np.nan)
        errors = residuals("deviance", self.last_solve.family, solution, block)
        spread = np.sqrt((solution.deviance - errors**2 / room) / (self.residual_df - 1))
        return weights, hat, room, errors, spread

    def measures(self, block: Block) -> Floats:
        family = self.last_solve.family
        _, hat, room, errors, spread = self._parts(block)
        pearson = residuals("pearson", family, self.solution, block)
        cooks = np.square(pearson / room) * hat / (self.dispersion * self.solution.rank)
        standardised = errors / np.sqrt(self.dispersion * room)
        studentised = np.sign(errors) * np.sqrt(errors**2 + hat * pearson**2 / room)
        if family.name not in ("binomial", "poisson"):
            studentised /= spread
        return np.array([hat, cooks, standardised, studentised])

    def changes(self, block: Block) -> Floats:
        weights, _, room, errors, spread = self._parts(block)
        solution = self.solution
        shifts = solution.layout.uncentred(self.unscaled.times(block.design.to_array()))
        variances = solution.uncentred(self.unscaled).variances()
        scales = np.where(np.isfinite(solution.estimates), np.sqrt(variances), np.nan)
        return np.asarray((shifts / scales).T * (np.sqrt(weights) * errors / (room * spread)))


def influence(model: GLMResult) -> Any:
    """Measure how much each row moves the fit.

    Parameters
    ----------
    model : GLMResult

    Returns
    -------
    pandas.DataFrame
        R's ``hatvalues``, ``cooks.distance``, ``rstandard`` and ``rstudent``, as the columns ``hat``,
        ``cooks_distance``, ``rstandard`` and ``rstudent``. With frequency weights they are those of one repeat.
        Separated rows and rows of weight zero have no influence; a row of leverage 1 gives NaN.
    """
    require_glm(model, "influence")
    return model.per_row(_Deletion.of(model).measures, _MEASURES)


def dfbetas(model: GLMResult) -> Any:
    """Measure how much each row moves each coefficient, in standard errors, as R's ``dfbetas`` does.

    Parameters
    ----------
    model : GLMResult

    Returns
    -------
    pandas.DataFrame
        A column for each coefficient; NaN for those that are aliased or infinite.
    """
    require_glm(model, "dfbetas")
    names = model.estimates.names
    require_memory(
        3 * model.observations.rows_held * len(names), f"dfbetas for {len(names):,} coefficients", "Use gl.influence."
    )
    return model.per_row(_Deletion.of(model).changes, names)
