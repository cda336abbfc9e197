"""A fitted generalised linear model."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Extent
from glmlite.errors import GlmliteError, plural, require_choice, type_name, warn
from glmlite.families import Family, Gaussian, Identity, NegativeBinomial
from glmlite.fitting.blocks import PerRow
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.frame import Observations
from glmlite.fitting.mean import glm_predictor, linear_predictor, on_response_scale, residuals
from glmlite.fitting.model import Fitter, Training
from glmlite.fitting.predict import Predictor, scored_values
from glmlite.fitting.response import Response
from glmlite.fitting.result import SCALES, Result
from glmlite.report import glm_footer, theta_footer
from glmlite.solve.glm.driver import Fit, solve, without_separated
from glmlite.solve.glm.firth import solve_penalised
from glmlite.solve.glm.optimum import FirthRefits, GLMRefits
from glmlite.solve.glm.problem import Problem, Totals, working_at
from glmlite.solve.newton import Budget, Control
from glmlite.solve.refit import Refits


def problem_of(observations: Observations, layout: Layout, family: Family) -> Problem:
    """The problem of fitting all the observations."""
    return Problem(observations.rows, layout, family).knowing(observations.responses.reduce(Totals.of))


@dataclass(frozen=True, eq=False)
class GLMTraining(Training):
    """A GLM's observations, and the state in which its fit ended."""

    family: Family
    """With θ filled in, for the negative binomial."""
    ended: Fit
    """Without its rows, which `fit` puts back."""
    has_intercept: bool
    is_firth: bool

    @cached_property
    def problem(self) -> Problem:
        """With every row, separated or not."""
        return problem_of(self.observations, self.ended.solution.layout, self.family)

    def knowing(self, totals: Totals) -> None:
        """Spare `problem` the pass that would find its totals."""
        vars(self)["problem"] = Problem(self.observations.rows, self.ended.solution.layout, self.family).knowing(totals)

    @cached_property
    def fit(self) -> Fit:
        limit = self.ended.solution.recession
        return replace(self.ended, problem=without_separated(self.problem, limit) if limit else self.problem)

    def __reduce__(self) -> tuple[Any, ...]:
        return GLMTraining, tuple(getattr(self, own.name) for own in fields(self))

    def null_deviance(self) -> float:
        """That of the model with only the intercept, if there is one, and the offset."""
        problem, family = self.problem, self.family
        if not self.has_intercept:
            return self._deviance_at(None)
        layout = Layout.all_dense(np.zeros(1), intercept=True)
        if self.observations.schema.specification.offsets or self.is_firth:
            rows = self.observations.responses.map(
                lambda block: replace(block, design=Design(layout, np.ones((1, len(block)))))
            )
            null_problem = Problem(rows, layout, family).knowing(problem.totals)
            solver = solve_penalised if self.is_firth else solve
            return solver(null_problem, Budget(Control(epsilon=1e-10))).solution.deviance
        totals = problem.totals
        return 0.0 if totals.y.low == totals.y.high else self._deviance_at(totals.weighted_y / totals.weight)

    def _deviance_at(self, mean: float | None) -> float:
        """With one mean for every row or, for None, with the offset as η."""
        family = self.family

        def deviance(block: Block) -> float:
            mu = family.link.inverse(np.array(block.offset)) if mean is None else np.full(len(block), mean)
            unit_deviances = np.where(block.y == mu, 0.0, family.unit_deviance(block.y, mu))
            return float((block.total_weights * unit_deviances)[block.total_weights > 0].sum())

        return self.observations.responses.reduce(deviance)

    def log_likelihood(self) -> float:
        family, totals, solution = self.family, self.problem.totals, self.ended.solution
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

        return self.problem.rows.reduce(total)

    def pearson_statistic(self) -> float:
        """The sum of the squared Pearson residuals."""
        family, solution = self.family, self.ended.solution

        def squares(block: Block) -> float:
            return float(
                (block.freq_weights * residuals("pearson", family, solution, block) ** 2)[block.total_weights > 0].sum()
            )

        return self.problem.rows.reduce(squares)

    def is_binary(self) -> bool:
        """Whether every response is 0 or 1."""
        extent = self.problem.totals.y
        if not {extent.low, extent.high} <= {0, 1}:
            return False
        return not self.observations.responses.reduce(
            lambda block: int(np.count_nonzero(block.y * (1 - block.y) * block.total_weights))
        )


@dataclass(frozen=True, eq=False, repr=False)
class GLMResult(Result):
    """A fitted generalised linear model, as `fit` and `fit_matrix` return it.

    Attributes
    ----------
    family : Family
        The family, with its link.
    method : {"ml", "firth"}
    """

    family: Family
    method: str
    response: Response
    has_intercept: bool

    title: ClassVar[str] = "Generalised linear model"
    _separation_does: ClassVar[str] = "gives a perfect prediction"
    _separation_advice: ClassVar[str] = (
        "For finite estimates, merge rare levels, or use method='firth' with the binomial or Poisson family."
    )

    @property
    def training(self) -> GLMTraining:
        training = super().training
        assert isinstance(training, GLMTraining)
        return training

    @cached_property
    def refits(self) -> Refits:
        kind = FirthRefits if self.method == "firth" else GLMRefits
        return kind(self.training.problem, self.training.fit, self.dispersion)

    def predictor(self, scale: str) -> Predictor:
        require_choice("type", scale, SCALES)
        link = self.family.link if scale == "response" else Identity()
        return glm_predictor(self.description.specification, self.solution, link)

    def _candidate_fitter(self) -> Fitter:
        """θ stays as it is, so that deviances are on one scale."""
        return super()._candidate_fitter().changed(family=self.family)

    @property
    def kind(self) -> str:
        name = "negative binomial" if self.theta_is_estimated else self.family.description
        method = ", Firth's method" if self.method == "firth" else ""
        return f"{name}, {self.family.link.name} link{method}"

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.title, self.method, self.family.link if self.theta_is_estimated else self.family

    @property
    def fixed_dispersion(self) -> bool:
        return self.family.fixed_dispersion

    def scaled_deviance(self, deviances: Floats) -> Floats:
        if isinstance(self.family, Gaussian):
            return self.nobs * np.log(deviances)
        return super().scaled_deviance(deviances)

    @cached_property
    def estimates(self) -> Estimates:
        specification, solution = self.description.specification, self.solution
        df = np.inf if self.family.fixed_dispersion or self.description.robust else self.df_resid
        covariance = solution.uncentred(self.covariance)
        return Estimates(specification.names, solution.estimates, covariance, df, specification.term_columns())

    @property
    def theta(self) -> float:
        """The negative binomial's shape."""
        if not isinstance(self.family, NegativeBinomial) or self.family.theta is None:
            raise AttributeError("Only a negative binomial fit has a theta.")
        return self.family.theta

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return self._figure("null_deviance", lambda: self.training.null_deviance())

    @property
    def df_null(self) -> float:
        """The degrees of freedom of the null deviance."""
        return self.nobs - self.has_intercept

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a family that has none."""
        return self._figure("llf", lambda: self.training.log_likelihood())

    @property
    def n_parameters(self) -> int:
        """How many parameters AIC and BIC count."""
        return self.solution.rank + self.family.likelihood_parameters

    def observed(self, work: PerRow, data: Any, function: str) -> Floats:
        """Compute something for each row of the fit, or for each complete row of new data with a response."""
        if data is None:
            return self.observations.in_memory(function).values(work)
        description = self.description
        return scored_values(
            data, description.specification, description.matrix_names, self.response, description.roles, work
        )

    def _predicted(self, scale: str, data: Any = None) -> Any:
        require_choice("type", scale, SCALES)
        solution, link = self.solution, self.family.link

        def work(block: Block) -> Floats:
            eta = linear_predictor(solution, block)
            return eta if scale == "link" else link.inverse(eta)

        return self.per_row(work, "fit", data)

    @property
    def fittedvalues(self) -> Any:
        """The fitted mean of each row that was used."""
        return self._predicted("response")

    @property
    def linear_predictor(self) -> Any:
        """η for each row that was used, with the offset."""
        return self._predicted("link")

    def _residuals(self, kind: str) -> Any:
        family, solution = self.family, self.solution
        return self.per_row(lambda block: residuals(kind, family, solution, block), f"resid_{kind}")

    @property
    def resid_deviance(self) -> Any:
        """The signed root of each row's part of the deviance."""
        return self._residuals("deviance")

    @property
    def resid_pearson(self) -> Any:
        """The difference y − μ over its standard deviation at dispersion 1."""
        return self._residuals("pearson")

    @property
    def resid_response(self) -> Any:
        """The difference y − μ."""
        return self._residuals("response")

    @property
    def resid_working(self) -> Any:
        """The difference y − μ on the link's scale."""
        return self._residuals("working")

    def predict(self, data: Any = None, *, type: str = "response") -> Any:
        """Predict each row, offsets included.

        Parameters
        ----------
        data : data frame, optional
            New rows, or a matrix for a model from `fit_matrix`. The default is the rows of the fit.
        type : {"response", "link"}, default "response"

        Returns
        -------
        pandas.Series
            One value for each row given. NaN where an input is missing or the prediction is not estimable.
        """
        predicted = self._predicted(type, data)
        if type == "response":
            self._note_impossible(predicted)
        return predicted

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
        """
        require_choice("type", type, SCALES)
        solution, covariance, family = self.solution, self.covariance, self.family
        critical = self.estimates.critical_value(level)

        def work(block: Block) -> Floats:
            eta = linear_predictor(solution, block)
            errors = np.where(np.isfinite(eta), np.sqrt(covariance.of_rows(block.design)), np.nan)
            if type == "link":
                return np.array([eta, errors, eta - critical * errors, eta + critical * errors])
            return np.array(on_response_scale(family, eta, errors, critical))

        table = self.per_row(work, ["fit", "se", "lower", "upper"], data)
        if self.description.robust and not hasattr(table, "dask"):
            covariance.note_unknown(table["se"].to_numpy()[np.isfinite(table["fit"].to_numpy())])
        if type == "response":
            self._note_impossible(table["fit"])
        return table

    @property
    def is_linear_probability(self) -> bool:
        """Whether this is least squares on a response of zeros and ones."""
        is_linear = isinstance(self.family, Gaussian) and isinstance(self.family.link, Identity)
        return is_linear and bool(self._figure("binary", lambda: self.training.is_binary()))

    def all_figures(self) -> dict[str, float]:
        return {**super().all_figures(), "binary": float(self.is_linear_probability)}

    def _note_impossible(self, predicted: Any) -> None:
        """Warn of predicted probabilities outside [0, 1], unless they are still to be computed."""
        if hasattr(predicted, "dask") or self.family.link.mean_range == (0, 1):
            return
        outside = int(np.count_nonzero(np.abs(predicted.to_numpy() - 0.5) > 0.5 + 1e-9))
        if outside and (self.family.takes_trials or self.is_linear_probability):
            warn(
                f"The predicted probability is outside [0, 1] in {plural(outside, 'row')}: the "
                f"{self.family.link.name} link does not keep it inside. Use family='binomial' with the logit or "
                "probit link for predictions that far out."
            )

    def _separated_rows(self) -> Any:
        limit = self.solution.recession
        assert limit
        flags = self.per_row(lambda block: np.abs(limit.signs(block.design)) * (block.total_weights > 0), "separated")
        return flags[flags > 0].index

    def _header(self) -> list[tuple[str, str]]:
        header = [("Family", f"{self.family.description}, {self.family.link.name} link")]
        if self.family.takes_trials and self.response.event:
            header.append(("Event", self.response.event))
        if self.method == "firth":
            header.append(("Method", "Firth's penalised likelihood"))
        return header

    def _footer(self) -> tuple[str, ...]:
        footer = glm_footer(
            family=self.family.name,
            dispersion=self.dispersion,
            null_deviance=self.null_deviance,
            df_null=self.df_null,
            deviance=self.deviance,
            df_resid=self.df_resid,
            rows_missing=self.description.rows_missing,
            aic=self.aic,
            iterations=self.iterations,
        )
        if self.theta_is_estimated:
            footer += theta_footer(self.theta, self.figures["theta_se"], self.llf)
        return footer


def require_glm(model: object, function: str) -> None:
    """Refuse anything but a fitted GLM."""
    if not isinstance(model, GLMResult):
        raise GlmliteError(f"{function} needs a model from gl.fit or gl.fit_matrix, not {type_name(model)}.")
