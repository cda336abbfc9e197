"""A fitted generalised linear model: what the user reads, and the state behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.rows import Block, Rows
from glmlite.families import Gaussian
from glmlite.fitting.capabilities import HasLeverage, IsBinary
from glmlite.fitting.family_result import FamilyResult
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.likelihood import (
    LIKELIHOOD_DISPERSION,
    NullModel,
    Tally,
    fitted_means,
    log_likelihood,
    null_problem,
    power_with_density,
    tweedie_sums,
    with_own_power,
    with_own_theta,
)
from glmlite.fitting.predictions.mean import residuals
from glmlite.fitting.terms import COLUMN_SUMS, column_sums, require_saved
from glmlite.report import glm_footer, theta_footer
from glmlite.solve.glm.driver import REFIT_CONTROL, GLMOptimum, Solver, solve
from glmlite.solve.glm.tweedie_likelihood import TweedieLikelihood
from glmlite.solve.newton import Budget

if TYPE_CHECKING:
    from glmlite.models.glm.priors import PlacedPriors
    from glmlite.saving.formulas import Plain, Reader, Writer
    from glmlite.solve.prior import Prior

# Each block's tally has an entry for every count up to the largest, and should be no longer than the block.
_MOST_TALLIED = 2**16


@dataclass(frozen=True, eq=False, repr=False)
class GLMResult(FamilyResult):
    """A fitted generalised linear model, as `fit` and `fit_matrix` return it."""

    _state: "GLMFit"

    @property
    def method(self) -> str:
        """How it was fitted: ``"firth"``, or else ``"ml"``, with or without a prior."""
        return self._state.method

    @property
    def power_se(self) -> float:
        """The standard error of a Tweedie's estimated power, which is ``family.power``; NaN at a limit."""
        if (power := self._state.power) is None or power.error is None:
            raise AttributeError("Only a fit with gl.Tweedie(power=None) has a power_se.")
        return power.error

    @property
    def resid_partial(self) -> Any:
        """A column for each term: its part of η, as in ``predict(type="terms")``, plus the working residual."""
        fitted = self._state
        parts, working = fitted.contributions(), partial(residuals, "working", fitted.family, fitted.solution)
        return fitted.by_term(lambda block: parts(block) + working(block))


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(HasLeverage, IsBinary):
    """Its deviance is measured from the saturated model, and its `family` has θ or the power filled in."""

    method: str
    has_intercept: bool
    placed_priors: "PlacedPriors | None" = None

    kind = "glm"
    title = "Generalised linear model"
    result = GLMResult
    separation_advice = (
        "For finite estimates, merge rare levels, give these coefficients a prior=, or use method='firth' with the "
        "binomial or Poisson family."
    )

    def to_plain(self, writer: "Writer") -> "Plain":
        return {
            "family": writer.family(self.family),
            "response": writer.variable(self.response.variable),
            "method": self.method,
            "has_intercept": self.has_intercept,
            **({"priors": self.placed_priors.to_plain()} if self.placed_priors else {}),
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
            "placed_priors": _priors_from(saved["priors"]) if "priors" in saved else None,
        }

    @property
    def optimum(self) -> GLMOptimum:
        return cast(GLMOptimum, super().optimum)

    @property
    def working(self) -> Callable[[Block], tuple[Floats, Floats]]:
        return self.optimum.scores.working

    def candidates(self, formula: str) -> Self:
        """θ or the power stays, and so does the dispersion that weighs a prior, so that deviances are on one scale."""
        changes: dict[str, Any] = {"cov_type": None, "family": self.family}
        if (given := getattr(self.training.model, "prior", None)) and self.dispersion > 0:
            changes["prior"] = replace(given.inherited(), dispersion=self.dispersion)
        return self.refit(formula, changes)

    @property
    def named_in(self) -> dict[str, set[str]]:
        return {"prior": {own.name for own in self.placed_priors.each if own.name} if self.placed_priors else set()}

    @property
    def n_parameters(self) -> float:
        has_own_power = self.power is not None and self.power.error is not None
        return self.solution.df + self.family.likelihood_parameters + has_own_power

    def scaled_deviance(self, deviances: Floats) -> Floats:
        if isinstance(self.family, Gaussian):
            return self.nobs * np.log(deviances)
        return super().scaled_deviance(deviances)

    def aic_deviance(self, deviances: Floats) -> Floats:
        if power_with_density(self.family) is None:
            return super().aic_deviance(deviances)
        own = self._tweedie_likelihood
        return np.array([-2 * own.with_deviance(deviance).highest().log_likelihood for deviance in deviances])

    @cached_property
    def _tweedie_likelihood(self) -> TweedieLikelihood:
        return TweedieLikelihood(self.family.options()["power"], self.frame.rows.reduce(self._summand("llf")))

    @property
    def df_null(self) -> float:
        return self.nobs - self.has_intercept

    @property
    def null_deviance(self) -> float:
        return self.figure("null_deviance", lambda: self._null[1])

    @property
    def _null_solver(self) -> Solver:
        """The null model keeps the intercept's prior."""
        return solver_of(self.method, self.placed_priors.of_null_model() if self.placed_priors else None)

    @cached_property
    def _null(self) -> tuple[NullModel, float]:
        """With its deviance, from the responses alone. Without an offset or a penalty, its mean is theirs."""
        family, totals, responses = self.family, self.optimum.problem.totals, self.frame.responses
        if not self.has_intercept:
            return (null := NullModel(family)), responses.reduce(null.deviance)
        if self.specification.offsets or self._null_solver is not solve:
            problem = null_problem(responses, family, intercept=True).knowing(totals)
            solution = self._null_solver(problem, Budget(REFIT_CONTROL)).solution
            return NullModel(family, intercept=solution.estimates[0]), solution.deviance
        if totals.y.low == totals.y.high:
            return NullModel(family, totals.y.low), 0.0
        return (null := NullModel(family, totals.weighted_y / totals.weight)), responses.reduce(null.deviance)

    @property
    def llf(self) -> float:
        return self.summed("llf")

    @property
    def llnull(self) -> float:
        """As `llf` of the null model fitted on its own, which estimates its own θ or power if this one did."""
        if not self.estimates.has_fitted_auxiliary:
            # A file of format 1 lacks the figure. With nothing else to estimate, the deviances give it.
            is_lacking = self.kept is None and "llnull" not in self.figures
            return super().llnull if is_lacking and self.fixed_dispersion else self.summed("llnull")
        require_saved(self, "llnull", "llnull", "Fit the model again, read its llnull, and save it again.")
        return self.figure("llnull", lambda: self._null_on_its_own(self.frame.responses))

    def _null_on_its_own(self, responses: Rows[Block]) -> float:
        null = null_problem(responses, self.family, intercept=self.has_intercept)
        return with_own_power(null) if self.power else with_own_theta(null, self._null_solver)

    def summed(self, name: str) -> float:
        """One of the `figures` that are sums over the rows."""
        require_saved(self, name, name)
        return self.figure(name, lambda: self._finished(name, self.frame.rows.reduce(self._summand(name))))

    def _finished(self, name: str, total: Any) -> Any:
        """A figure from the total of its `_summand`, which for a Tweedie's likelihood is yet to be maximised."""
        if name not in ("llf", "llnull") or (power := power_with_density(self.family)) is None:
            return total
        peak = TweedieLikelihood(power, total).highest()
        if name == "llf":
            self.figures[LIKELIHOOD_DISPERSION] = peak.dispersion
        return peak.log_likelihood

    def _summand(self, name: str) -> Callable[[Block], Any]:
        """What gives a block's part of a figure. It holds no rows."""
        family, solution, totals = self.family, self.solution, self.optimum.problem.totals

        def scale(deviance: float) -> float:
            return float(family.likelihood_scale(deviance, totals.observations, totals.weight))

        def squares(block: Block) -> float:
            each = block.freq_weights * residuals("pearson", family, solution, block) ** 2
            return float(each[block.total_weights > 0].sum())

        power = power_with_density(family)
        match name:
            case "llf" if power is not None:
                return partial(tweedie_sums, power, partial(fitted_means, family, solution))
            case "llnull" if power is not None:
                return partial(tweedie_sums, power, self._null[0].means)
            case "llf":
                return partial(log_likelihood, family, solution, scale(solution.deviance))
            case "llnull":
                return partial(self._null[0].log_likelihood, scale(self._null[1]))
            case "tally":
                return partial(Tally.of, int(totals.y.high))
        return {"pearson_chi2": squares, COLUMN_SUMS: column_sums}[name]

    def pearson_statistic(self) -> float:
        return self.summed("pearson_chi2")

    def all_figures(self) -> dict[str, float]:
        if self.kept:
            with self.computing("Computing"):
                self._sum_together()
        return super().all_figures()

    def _sum_together(self) -> None:
        """Find the sums that are not known yet in one pass, which is all that a Dask frame can spare."""
        names = ["llf", "pearson_chi2", *[COLUMN_SUMS] * self.specification.intercept]
        if not self.estimates.has_fitted_auxiliary:
            names.append("llnull")
        elif self.holds_rows:
            _ = self.llnull
        elif self.theta and "llf" not in self.figures and not self.specification.offsets:
            # The null model's θ would take tens of passes. If no tally can replace them, it waits to be asked for.
            names += ["tally"] * (self.optimum.problem.totals.y.high < _MOST_TALLIED)
        if summands := {name: self._summand(name) for name in names if name not in self.figures}:
            sums = self.frame.rows.reduce(lambda block: tuple(each(block) for each in summands.values()))
            found = {name: self._finished(name, total) for name, total in zip(summands, sums, strict=True)}
            if (tally := found.pop("tally", None)) and not tally.fractions:
                found["llnull"] = self._null_on_its_own(tally.rows())
            self.figures.update(found)

    def has_binary_response(self) -> bool:
        extent = self.optimum.problem.totals.y
        return {extent.low, extent.high} <= {0, 1} and super().has_binary_response()

    @property
    def assumptions(self) -> tuple[object, ...]:
        is_estimated = self.estimates.has_fitted_auxiliary
        return self.kind, self.method, (type(self.family), self.link) if is_estimated else self.family

    @property
    def assumptions_in_words(self) -> str:
        estimated = "Tweedie with an estimated power" if self.power else "negative binomial"
        name = estimated if self.estimates.has_fitted_auxiliary else self.family.description
        method = ", Firth's method" if self.method == "firth" else ", with a prior" * bool(self.placed_priors)
        return f"{name}, {self.link.name} link{method}"

    @property
    def penalty_name(self) -> str:
        return f"the prior {self.placed_priors}" if self.placed_priors else "Firth's penalty"

    @property
    def priors(self) -> Sequence["Prior | None"]:
        return self.placed_priors.by_coefficient(self.specification.width) if self.placed_priors else super().priors

    def remarks(self) -> tuple[str, ...]:
        if self.fixed_dispersion or not self.placed_priors or self.nobs > self.solution.rank:
            return super().remarks()
        return (*super().remarks(), "The coefficients could fit every row, so the dispersion rests on the prior.")

    def header(self) -> list[tuple[str, str]]:
        header = super().header()
        if self.method == "firth":
            header.append(("Method", "Firth's penalised likelihood"))
        if self.placed_priors:
            header += [("Method", "Posterior mode"), ("Prior", str(self.placed_priors))]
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
        for name, value, error in self.auxiliary:
            if error is not None:
                footer += theta_footer(value, error, self.llf, name.capitalize())
        return footer


def _priors_from(saved: list["Plain"]) -> "PlacedPriors":
    from glmlite.models.glm.priors import PlacedPriors

    return PlacedPriors.from_plain(saved)


def solver_of(method: str, priors: "PlacedPriors | None") -> Solver:
    """The solver of a `method`, or of the priors if there are any."""
    if priors:
        return priors.solve
    if method == "ml":
        return solve
    from glmlite.solve.glm.firth import solve_firth

    return solve_firth
