"""A fitted generalised linear model: what the user reads, and the state behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from glmlite.fitting.deviance_fit import DevianceFit, DevianceResult
from glmlite.report import glm_footer, theta_footer
from glmlite.solve.glm.driver import Solver, solve

if TYPE_CHECKING:
    from glmlite.models.glm.priors import PlacedPriors
    from glmlite.saving.formulas import Plain, Reader, Writer
    from glmlite.solve.prior import Prior


@dataclass(frozen=True, eq=False, repr=False)
class GLMResult(DevianceResult):
    """A fitted generalised linear model, as `fit` and `fit_matrix` return it."""

    _state: "GLMFit"

    @property
    def method(self) -> str:
        """How it was fitted: ``"firth"``, or else ``"ml"``, with or without a prior."""
        return self._state.method


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(DevianceFit):
    """It is fitted by maximum likelihood, by Firth's method or under priors."""

    method: str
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
            **super().to_plain(writer),
            "method": self.method,
            **({"priors": self.placed_priors.to_plain()} if self.placed_priors else {}),
        }

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        priors = _priors_from(saved["priors"]) if "priors" in saved else None
        return {**super().fields_from(saved, reader), "method": saved["method"], "placed_priors": priors}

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
    def _null_solver(self) -> Solver:
        """The null model keeps the intercept's prior."""
        return solver_of(self.method, self.placed_priors.of_null_model() if self.placed_priors else None)

    @property
    def assumptions(self) -> tuple[object, ...]:
        return *super().assumptions, *[self.method] * (self.method != "ml")

    @property
    def assumptions_in_words(self) -> str:
        method = ", Firth's method" if self.method == "firth" else ", with a prior" * bool(self.placed_priors)
        return super().assumptions_in_words + method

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
