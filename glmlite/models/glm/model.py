"""How a GLM is fitted: with one family, by maximum likelihood, by Firth's method or under priors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.errors import GlmliteError, listing
from glmlite.families import Binomial, Poisson, as_family
from glmlite.fitting.family_model import FamilyModel, power_needed
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.formula.roles import Roles
from glmlite.models.glm.result import GLMFit, solver_of
from glmlite.models.glm.survey import SurveyFit
from glmlite.refusals import require_choice
from glmlite.solve.glm.driver import GLMOptimum, Solver
from glmlite.solve.glm.problem import Problem
from glmlite.solve.newton import Budget

if TYPE_CHECKING:
    from glmlite.models.glm.priors import GivenPrior, PlacedPriors

# Zeros and ones that overlap at all have a dispersion far above this.
_VANISHING = 1e-3


@dataclass(frozen=True, eq=False)
class GLM(FamilyModel):
    """The settings of a generalised linear model."""

    method: str = "ml"
    start: Any = None
    prior: "GivenPrior | None" = None
    constants: frozenset[str] = frozenset()
    """A given matrix's columns of ones, any of which serves as an intercept."""

    changeable = ("family", "link", "method", "prior")
    arguments = (*FamilyModel.arguments, "survey")
    has_leverage = True

    @classmethod
    def of(cls, family: Any, link: Any, method: str, start: Any = None, prior: Any = None) -> Self:
        """From the user's arguments."""
        return cls(as_family(family, link), link is not None, method, start, _given(prior))

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("method", self.method, ["ml", "firth"])
        if self.method == "firth" and not isinstance(self.family, Binomial | Poisson):
            raise GlmliteError(
                f"method='firth' is for the binomial and Poisson families, not {self.family.name}. Set family=."
            )
        if self.method == "firth" and self.prior:
            raise GlmliteError(
                "method='firth' is a prior of its own, Jeffreys', so it cannot go with prior=. "
                "Pass method='ml' to use yours, or prior=None for Firth's."
            )
        if self.prior and self.estimates_power:
            raise power_needed("A fit with prior=")

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        prior = _given(changes["prior"]) if "prior" in changes else self.prior and self.prior.inherited()
        # Starting values suit the first formula only.
        return super().changed(changes) | {"start": None, "prior": prior}

    @property
    def starts_from_sample(self) -> bool:
        is_plain = self.method == "ml" and not (self.prior or self.estimates_theta or self.estimates_power)
        return is_plain and self.family.is_concave

    def fit(self, frame: ModelFrame) -> GLMFit:
        specification, response = frame.specification, frame.response
        if frame.schema.roles.survey:
            self._require_plain(frame.schema.roles)
            return SurveyFit.fitted_to(self, frame, self._centred_start(frame.layout, specification.names))
        if (sample := frame.take_sample()) and (fitted := self._from_sample(frame, sample)):
            return fitted
        problem = frame.glm_problem(self.family)
        notices = response.notices(frame.responses)
        placed = self.prior.placed(specification, self.constants) if self.prior else None
        optimum, figures, of_solver = self._solve(problem, specification.names, solver_of(self.method, placed))
        return self._fitted(frame, optimum, figures, [*notices, *of_solver], placed)

    def _from_sample(self, frame: ModelFrame, sample: Rows[Block]) -> GLMFit | None:
        from glmlite.models.glm.few_passes import fit_from_sample

        start = self._centred_start(frame.layout, frame.specification.names)
        if (found := fit_from_sample(frame, sample, self.family, self.control, start)) is None:
            return None
        fitted = self._fitted(frame, found.optimum, found.figures, found.notices, None)
        if found.null:
            fitted.knowing_null(*found.null)
        return fitted

    def _fitted(
        self,
        frame: ModelFrame,
        optimum: GLMOptimum,
        figures: dict[str, float],
        notices: list[str],
        placed: "PlacedPriors | None",
    ) -> GLMFit:
        specification, family = frame.specification, optimum.problem.family
        return GLMFit.of(
            self,
            frame,
            optimum,
            notices=[*notices, *self._notices(optimum)],
            dispersion=None if family.fixed_dispersion else optimum.dispersion(),
            figures=figures,
            response=frame.response,
            family=family,
            method=self.method,
            placed_priors=placed,
            has_intercept=specification.intercept or not self.constants.isdisjoint(specification.names),
        )

    def _require_plain(self, roles: Roles) -> None:
        """Refuse what a survey cannot go with."""
        conflicts = {
            "cov_type=, as the design gives the covariance. Leave it out": self.cov_type,
            "cluster=. Name the clusters in gl.Survey(cluster=)": self.is_clustered,
            "freq_weights=. Give the sampling weights as gl.Survey(weights=)": roles.freq_weights,
            "a prior or Firth's method, which need a likelihood. Leave that out": self.prior or self.method != "ml",
            "an estimated theta or power, which needs a likelihood. Give its value, or use family='quasipoisson'": (
                self.estimates_theta or self.estimates_power
            ),
        }
        if conflict := next((text for text, is_given in conflicts.items() if is_given), None):
            raise GlmliteError(f"survey= cannot go with {conflict}.")

    def _centred_start(self, layout: Layout, names: tuple[str, ...]) -> Floats | None:
        return None if self.start is None else layout.centred(_start(self.start, names))

    def _solve(
        self, problem: Problem, names: tuple[str, ...], solver: Solver
    ) -> tuple[GLMOptimum, dict[str, float], list[str]]:
        """The optimum, the first of the fit's `figures`, and the notices that only the search can give."""
        start = self._centred_start(problem.layout, names)
        if self.estimates_theta:
            from glmlite.solve.glm.theta import solve_with_theta

            optimum, error = solve_with_theta(problem, self.control, start, solver)
            return optimum, {"theta_se": error}, []
        if self.estimates_power:
            from glmlite.models.glm.power import power_notices
            from glmlite.solve.glm.power import solve_with_power

            found = solve_with_power(problem, self.control, start)
            return found.optimum, {"power_se": found.error}, list(power_notices(found))
        return solver(problem, Budget(self.control), start=start), {}, []

    def _notices(self, optimum: GLMOptimum) -> Iterator[str]:
        yield from self.notices_of(optimum)
        if optimum.solution.penalty and _is_all_but_separated(optimum):
            yield (
                "The terms separate the outcomes, so the dispersion falls towards zero, and the prior's hold with it. "
                "Use family='binomial'."
            )


FamilyModel.plain = GLM


def _given(prior: Any) -> "GivenPrior | None":
    if prior is None:
        return None
    from glmlite.models.glm.priors import GivenPrior

    return GivenPrior.of(prior)


def _is_all_but_separated(optimum: GLMOptimum) -> bool:
    """Whether proportions that reach both 0 and 1 have next to no dispersion."""
    family, y = optimum.problem.family, optimum.problem.totals.y
    is_free = family.takes_trials and not family.fixed_dispersion
    return is_free and (y.low, y.high) == (0, 1) and optimum.dispersion() < _VANISHING


def _start(start: Any, names: tuple[str, ...]) -> Floats:
    if isinstance(start, pd.Series) and tuple(start.index) == names:
        start = start.to_numpy()
    if isinstance(start, pd.Series | Mapping) and set(start.keys()) == set(names):
        start = [start[name] for name in names]
    try:
        values = np.asarray(start, dtype=float).ravel()
    except (TypeError, ValueError):
        raise GlmliteError(f"start must hold a number for each of {listing(names, quote=False)}.") from None
    if len(values) != len(names):
        raise GlmliteError(
            f"start has {len(values)} values, but there are {len(names)} coefficients: {listing(names, quote=False)}."
        )
    # An earlier fit's coefficients may be aliased or infinite.
    return np.where(np.isfinite(values), values, 0.0)
