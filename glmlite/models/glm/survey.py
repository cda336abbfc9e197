"""A generalised linear model of a survey, as ``survey::svyglm``.

The estimate solves the score equations with each row counted by its sampling weight, so it estimates the fit to the
whole population. The weighted sum is no likelihood of the sample.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.errors import plural
from glmlite.fitting.deviance_fit import NO_LIKELIHOOD
from glmlite.fitting.family_model import FamilyModel
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.predictions.mean import residuals
from glmlite.fitting.robust import SurveyDesign
from glmlite.models.glm.result import GLMFit
from glmlite.report.format import format_number
from glmlite.report.printout import missingness_lines
from glmlite.solve.glm.driver import solve
from glmlite.solve.newton import Budget


@dataclass(frozen=True, eq=False, repr=False)
class SurveyFit(GLMFit):
    """Its blocks have the sampling weights, over their mean, as frequency weights."""

    kind = "survey"
    title = "Survey-weighted model"
    has_likelihood = False
    separation_advice = "For finite estimates, merge rare levels, or drop the term."

    @classmethod
    def fitted_to(cls, model: FamilyModel, frame: ModelFrame, start: Floats | None) -> Self:
        problem, response = frame.glm_problem(model.family), frame.response
        if model.family.takes_trials and len(response.variable.suffixes) < 2:
            # R starts as if the weights were trials, and its last digits depend on the start.
            problem = problem.on(problem.rows.map(lambda block: replace(block, trials=block.total_weights)))
        optimum = solve(problem, Budget(model.control), start=start)
        fitted = cls.of(
            model,
            frame,
            optimum,
            notices=list(model.notices_of(optimum)),
            figures=NO_LIKELIHOOD,
            response=response,
            family=model.family,
            method="ml",
            has_intercept=frame.specification.intercept,
        )
        rows = problem.totals.stored
        counted = replace(fitted.description, observations=rows, rows_separated=rows - optimum.finite.totals.stored)
        return replace(fitted, description=counted)

    @property
    def df_resid(self) -> float:
        return cast(SurveyDesign, self.description.covariance_type).residual_df

    @property
    def df_null(self) -> float:
        return self.df_resid + self.solution.rank - self.has_intercept

    @property
    def dispersion(self) -> float:
        """The population's variance of the Pearson residuals. No standard error rests on it."""
        return self.figure("dispersion", self._variance_of_residuals)

    def _variance_of_residuals(self) -> float:
        pearson = partial(residuals, "pearson", self.family, self.solution)

        def moments(block: Block) -> Floats:
            is_present = block.total_weights > 0
            return np.asarray(np.vander(pearson(block)[is_present], 3).T @ block.freq_weights[is_present])

        squares, total, weight = self.frame.rows.reduce(moments)
        return float(np.divide((squares - total**2 / weight) * self.nobs, weight * (self.nobs - 1)))

    def all_figures(self) -> dict[str, float]:
        _ = self.dispersion
        return super().all_figures()

    @property
    def assumptions(self) -> tuple[object, ...]:
        return *super().assumptions, self.kind

    @property
    def assumptions_in_words(self) -> str:
        return f"{super().assumptions_in_words}, of a survey"

    def measures_in_brief(self) -> list[tuple[str, str]]:
        return [("Rows", f"{self.nobs:,}, with {plural(self.df_resid, 'degree')} of freedom")]

    def footer(self) -> tuple[str, ...]:
        return (
            f"(Dispersion parameter for {self.family.name} family taken to be {format_number(self.dispersion)})",
            "",
            f"Tests have {plural(self.df_resid, 'degree')} of freedom, from the design",
            *missingness_lines(self.description.rows_missing),
            "",
            f"Number of Fisher Scoring iterations: {self.solution.iterations}",
        )
