"""A fitted generalised linear model: what the user reads, and the state behind it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Extent
from glmlite.errors import require_choice
from glmlite.families import Family, Gaussian, NegativeBinomial
from glmlite.fitting.capabilities import HasLeverage, IsBinary
from glmlite.fitting.estimates import Auxiliary
from glmlite.fitting.fitted import SCALES
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.result import Result
from glmlite.report import glm_footer, theta_footer
from glmlite.solve.glm.driver import REFIT_CONTROL, GLMOptimum, solve
from glmlite.solve.glm.problem import Problem, working_at
from glmlite.solve.newton import Budget

if TYPE_CHECKING:
    from glmlite.saving.formulas import Plain, Reader, Writer


@dataclass(frozen=True, eq=False, repr=False)
class GLMResult(Result):
    """A fitted generalised linear model, as `fit` and `fit_matrix` return it."""

    _state: "GLMFit"

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self._state.family

    @property
    def method(self) -> str:
        """How it was fitted: ``"ml"`` or ``"firth"``."""
        return self._state.method

    @property
    def theta(self) -> float:
        """The negative binomial's shape."""
        if (theta := self._state.theta) is None:
            raise AttributeError("Only a negative binomial fit has a theta.")
        return theta.value

    @property
    def linear_predictor(self) -> Any:
        """η for each row that was used, with the offset."""
        return self._state.predict(None, "link")

    @property
    def resid_deviance(self) -> Any:
        """The signed root of each row's part of the deviance."""
        return self._state.residuals("deviance")

    @property
    def resid_pearson(self) -> Any:
        """The difference y − μ over its standard deviation at dispersion 1."""
        return self._state.residuals("pearson")

    @property
    def resid_response(self) -> Any:
        """The difference y − μ."""
        return self._state.residuals("response")

    @property
    def resid_working(self) -> Any:
        """The difference y − μ on the link's scale."""
        return self._state.residuals("working")

    def predict_interval(self, data: Any = None, *, type: str = "response", level: float = 0.95) -> Any:
        """Predict each row's mean, with a confidence interval formed on the link scale.

        Parameters
        ----------
        data : data frame, optional
            As for `predict`.
        type : {"response", "link"}, default "response"
        level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            The columns ``fit``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> model = gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial")
        >>> model.predict_interval({"lwt": [100]}).iloc[0].round(3).to_dict()
        {'fit': 0.4, 'se': 0.053, 'lower': 0.302, 'upper': 0.506}
        """
        require_choice("type", type, SCALES)
        return self._state.predict_interval(data, type, level)


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(HasLeverage, IsBinary):
    """Its deviance is measured from the saturated model, and its `family` has θ filled in."""

    method: str
    has_intercept: bool

    kind = "glm"
    title = "Generalised linear model"
    result = GLMResult
    penalty_name = "Firth's penalty"
    separation_advice = (
        "For finite estimates, merge rare levels, or use method='firth' with the binomial or Poisson family."
    )

    def to_plain(self, writer: "Writer") -> "Plain":
        return {
            "family": writer.family(self.family),
            "response": writer.variable(self.response.variable),
            "method": self.method,
            "has_intercept": self.has_intercept,
        }

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        family = reader.family(saved["family"])
        response = FamilyResponse(reader.variables[saved["response"]], family)
        return {
            "family": family,
            "response": response,
            "method": saved["method"],
            "has_intercept": saved["has_intercept"],
        }

    @property
    def optimum(self) -> GLMOptimum:
        return cast(GLMOptimum, super().optimum)

    @property
    def working(self) -> Callable[[Block], tuple[Floats, Floats]]:
        return self.optimum.scores.working

    @property
    def theta(self) -> Auxiliary | None:
        if not isinstance(self.family, NegativeBinomial) or self.family.theta is None:
            return None
        return Auxiliary("theta", self.family.theta, self.figures.get("theta_se"))

    @property
    def auxiliary(self) -> tuple[Auxiliary, ...]:
        return (theta,) if (theta := self.theta) else ()

    def candidates(self, formula: str) -> Self:
        """θ stays as it is, so that deviances are on one scale."""
        return self.refit(formula, {"cov_type": None, "family": self.family})

    @property
    def n_parameters(self) -> int:
        return self.solution.rank + self.family.likelihood_parameters

    def scaled_deviance(self, deviances: Floats) -> Floats:
        if isinstance(self.family, Gaussian):
            return self.nobs * np.log(deviances)
        return super().scaled_deviance(deviances)

    @property
    def df_null(self) -> float:
        return self.nobs - self.has_intercept

    @property
    def null_deviance(self) -> float:
        return self.figure("null_deviance", self._null_deviance)

    def _null_deviance(self) -> float:
        """From the responses alone. Without an offset or a penalty, the null model's mean is theirs."""
        if not self.has_intercept:
            return self._deviance_at(None)
        totals, is_firth = self.optimum.problem.totals, self.method == "firth"
        if self.specification.offsets or is_firth:
            layout = Layout.all_dense(np.zeros(1), intercept=True)
            rows = self.frame.responses.map(
                lambda block: replace(block, design=Design(layout, np.ones((1, len(block)))))
            )
            solver = solver_of(self.method)
            return solver(Problem(rows, layout, self.family).knowing(totals), Budget(REFIT_CONTROL)).solution.deviance
        return 0.0 if totals.y.low == totals.y.high else self._deviance_at(totals.weighted_y / totals.weight)

    def _deviance_at(self, mean: float | None) -> float:
        """With one mean for every row or, for None, with the offset as η."""
        family = self.family

        def deviance(block: Block) -> float:
            mu = family.link.inverse(np.array(block.offset)) if mean is None else np.full(len(block), mean)
            unit_deviances = np.where(block.y == mu, 0.0, family.unit_deviance(block.y, mu))
            return float((block.total_weights * unit_deviances)[block.total_weights > 0].sum())

        return self.frame.responses.reduce(deviance)

    @property
    def llf(self) -> float:
        return self.figure("llf", self._log_likelihood)

    def _log_likelihood(self) -> float:
        family, solution, totals = self.family, self.solution, self.optimum.problem.totals
        scale = np.float64(family.likelihood_scale(solution.deviance, totals.observations, totals.weight))
        if scale == 0:
            return np.inf

        def total(block: Block) -> float:
            kept = block.total_weights > 0
            eta = linear_predictor(solution, block)
            mu = family.link.inverse(eta)
            shortfall = 0.0
            if family.fixed_dispersion and not Extent.of(eta[kept]).within(family.link.plain_range):
                # μ has rounded to its bound, so go down from the saturated model by the deviance, which has not.
                mu = block.y
                shortfall = working_at(family, block.without(np.isinf(eta)), solution.coefficients).deviance.sum() / 2
            densities = family.log_density(
                block.y[kept], mu[kept], block.weights[kept], block.trials[kept], float(scale)
            )
            return float((block.freq_weights[kept] * densities).sum() - shortfall)

        return self.frame.rows.reduce(total)

    def has_binary_response(self) -> bool:
        extent = self.optimum.problem.totals.y
        if not {extent.low, extent.high} <= {0, 1}:
            return False
        return not self.frame.responses.reduce(
            lambda block: int(np.count_nonzero(block.y * (1 - block.y) * block.total_weights))
        )

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.kind, self.method, self.link if self.estimates.has_fitted_auxiliary else self.family

    @property
    def assumptions_in_words(self) -> str:
        name = "negative binomial" if self.estimates.has_fitted_auxiliary else self.family.description
        method = ", Firth's method" if self.method == "firth" else ""
        return f"{name}, {self.link.name} link{method}"

    def header(self) -> list[tuple[str, str]]:
        header = [("Family", f"{self.family.description}, {self.link.name} link")]
        if self.family.takes_trials and self.response.event:
            header.append(("Event", self.response.event))
        if self.method == "firth":
            header.append(("Method", "Firth's penalised likelihood"))
        return header

    def footer(self) -> tuple[str, ...]:
        footer = glm_footer(
            family=self.family.name,
            dispersion=self.dispersion,
            null_deviance=self.null_deviance,
            df_null=self.df_null,
            deviance=self.deviance,
            df_resid=self.df_resid,
            rows_missing=self.description.rows_missing,
            aic=self.aic,
            iterations=self.solution.iterations,
        )
        if (theta := self.theta) and theta.error is not None:
            footer += theta_footer(theta.value, theta.error, self.llf)
        return footer


def solver_of(method: str) -> Callable[..., GLMOptimum]:
    """The solver of a `method`, which takes a problem, a budget and perhaps a start."""
    if method == "ml":
        return solve
    from glmlite.solve.glm.firth import solve_firth

    return solve_firth
