"""How a GLM is fitted: with one family, by maximum likelihood or by Firth's method."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.data.table import Source
from glmlite.errors import GlmliteError, listing
from glmlite.families import Binomial, CLogLog, Family, Link, Log, NegativeBinomial, Poisson, as_family
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.model import Model
from glmlite.formula.schema import Schema
from glmlite.models.glm.result import GLMFit, solver_of
from glmlite.refusals import require_choice
from glmlite.solve.glm.driver import FAR_PAST, GLMOptimum
from glmlite.solve.glm.problem import Problem
from glmlite.solve.newton import Budget


@dataclass(frozen=True, eq=False)
class GLM(Model):
    """The settings of a generalised linear model."""

    family: Family
    method: str = "ml"
    start: Any = None
    is_link_given: bool = False
    """Whether the link came in an argument of its own, and so stays when only the family's name changes."""
    constants: frozenset[str] = frozenset()
    """A given matrix's columns of ones, any of which serves as an intercept."""

    changeable = ("family", "link", "method")
    arguments = (*Model.arguments, "weights", "offset", "exposure")
    has_leverage = True

    @classmethod
    def of(cls, family: Any, link: Any, method: str, start: Any = None) -> Self:
        """From the user's arguments."""
        return cls(as_family(family, link), method, start, link is not None)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("method", self.method, ["ml", "firth"])
        if self.method == "firth" and not isinstance(self.family, Binomial | Poisson):
            raise GlmliteError(
                f"method='firth' is for the binomial and Poisson families, not {self.family.name}. Set family=."
            )

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        asked, link = changes.get("family", self.family), changes.get("link")
        if link is None and self.is_link_given and (asked is self.family or _takes_link(asked, self.family.link)):
            link = self.family.link
        family, method = as_family(asked, link), changes.get("method", self.method)
        # Starting values suit the first formula only.
        return {"family": family, "method": method, "is_link_given": link is not None, "start": None}

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        if schema.roles.exposure and not isinstance(self.family.link, Log | CLogLog):
            raise GlmliteError(
                f"exposure= multiplies a rate, so it needs the log link, or cloglog for a hazard, not the "
                f"{self.family.link.name} link. Set link='log', or pass offset=. For a proportion's trials, "
                "pass weights=."
            )
        return FamilyResponse.of(schema, self.family, source.head)

    def fit(self, frame: ModelFrame) -> GLMFit:
        specification, response = frame.specification, frame.response
        problem = frame.glm_problem(self.family)
        notices = response.notices(frame.responses)
        optimum, figures = self._solve(problem, specification.names)
        family = optimum.problem.family
        return GLMFit.of(
            self,
            frame,
            optimum,
            notices=[*notices, *self._notices(optimum)],
            dispersion=None if family.fixed_dispersion else _dispersion(optimum),
            figures=figures,
            response=response,
            family=family,
            method=self.method,
            has_intercept=specification.intercept or not self.constants.isdisjoint(specification.names),
        )

    @property
    def _estimates_theta(self) -> bool:
        return isinstance(self.family, NegativeBinomial) and self.family.theta is None

    def _solve(self, problem: Problem, names: tuple[str, ...]) -> tuple[GLMOptimum, dict[str, float]]:
        """The optimum, and the first of the fit's `figures`."""
        start = None if self.start is None else problem.layout.centred(_start(self.start, names))
        if self._estimates_theta:
            from glmlite.solve.glm.theta import solve_with_theta

            optimum, error = solve_with_theta(problem, self.control, start)
            return optimum, {"theta_se": error}
        return solver_of(self.method)(problem, Budget(self.control), start=start), {}

    def _notices(self, optimum: GLMOptimum) -> Iterator[str]:
        theta = getattr(optimum.problem.family, "theta", None)
        if self._estimates_theta and optimum.solution.converged and theta == np.inf:
            yield "The counts vary no more than Poisson counts would, so theta is infinite. Use family='poisson'."
        if optimum.has_runaway_means:
            yield (
                f"The likelihood is highest where some fitted means are over {FAR_PAST} times the largest response: it "
                "gives up on those rows to fit the others. Do not predict from it; prefer family='Gamma' with "
                "link='log'."
            )


def _dispersion(optimum: GLMOptimum) -> float:
    """Pearson's statistic over the residual degrees of freedom."""
    # Under a steep variance, Pearson's residuals of rows that are given up on vanish. Their deviances do not.
    squares = max(optimum.pearson_as_in_r(), optimum.solution.deviance * optimum.has_runaway_means)
    residual_df = optimum.nobs - optimum.solution.rank
    return squares / residual_df if residual_df > 0 else np.nan


def _takes_link(family: Any, link: Link) -> bool:
    """Whether a family is only named, and so states no link of its own, and can have this one's means."""
    is_only_named = isinstance(family, type) or (isinstance(family, str) and "(" not in family)
    return is_only_named and (link.mean_range != (0, 1) or as_family(family).takes_trials)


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
