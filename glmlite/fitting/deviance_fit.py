"""A fit that minimises one family's deviance, with a penalty or without: its likelihood and its null model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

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
from glmlite.solve.glm.driver import REFIT_CONTROL, GLMOptimum, Solver, solve
from glmlite.solve.glm.tweedie_likelihood import Peak, TweedieLikelihood
from glmlite.solve.newton import Budget

if TYPE_CHECKING:
    from glmlite.saving.formulas import Plain, Reader, Writer

# Each block's tally has an entry for every count up to the largest, and should be no longer than the block.
_MOST_TALLIED = 2**16

NO_LIKELIHOOD = {"llf": np.nan, "llnull": np.nan}
"""The figures with which a kind that has none starts."""


@dataclass(frozen=True, eq=False, repr=False)
class DevianceResult(FamilyResult):
    """What a user reads from such a fit."""

    _state: "DevianceFit"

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
class DevianceFit(HasLeverage, IsBinary):
    """Its deviance is measured from the saturated model, and its `family` has θ or the power filled in."""

    has_intercept: bool

    needs_likelihood = False

    @staticmethod
    def applies_to(fitted: Any) -> bool:
        """Unlike `IsBinary`, it holds for every family."""
        return True

    def to_plain(self, writer: "Writer") -> "Plain":
        family, response = writer.family(self.family), writer.variable(self.response.variable)
        return {"family": family, "response": response, "has_intercept": self.has_intercept}

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        family = reader.family(saved["family"])
        response = FamilyResponse(reader.variables[saved["response"]], family)
        return {"family": family, "response": response, "has_intercept": saved["has_intercept"]}

    @property
    def optimum(self) -> GLMOptimum:
        return cast(GLMOptimum, super().optimum)

    @property
    def working(self) -> Callable[[Block], tuple[Floats, Floats]]:
        return self.optimum.scores.working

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
        return solve

    def knowing_null(self, null: NullModel, deviance: float) -> None:
        """Spare the passes that would fit the null model."""
        vars(self)["_null"] = null, deviance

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
        own, given = TweedieLikelihood(power, total), self._likelihood_dispersion if name == "llf" else None
        peak = Peak(own.at(np.log(given))[0], given) if given and len(total.nodes.u) else own.highest()
        if name == "llf":
            self.figures[LIKELIHOOD_DISPERSION] = peak.dispersion
        return peak.log_likelihood

    @property
    def _likelihood_dispersion(self) -> float | None:
        """That at which `llf` is taken, where the fit has estimated one of its own for it."""
        return None

    def _scale_at(self, deviance: float) -> float:
        totals = self.optimum.problem.totals
        return float(self.family.likelihood_scale(deviance, totals.observations, totals.weight))

    def _summand(self, name: str) -> Callable[[Block], Any]:
        """What gives a block's part of a figure. It holds no rows."""
        family, solution, totals = self.family, self.solution, self.optimum.problem.totals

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
                return partial(
                    log_likelihood, family, solution, self._likelihood_dispersion or self._scale_at(solution.deviance)
                )
            case "llnull":
                return partial(self._null[0].log_likelihood, self._scale_at(self._null[1]))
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
        """They are the same for every kind, so a GLM may be nested in a model with smooths."""
        return "deviance", (type(self.family), self.link) if self.estimates.has_fitted_auxiliary else self.family

    @property
    def assumptions_in_words(self) -> str:
        estimated = "Tweedie with an estimated power" if self.power else "negative binomial"
        return f"{estimated if self.estimates.has_fitted_auxiliary else self.family.description}, {self.link.name} link"
