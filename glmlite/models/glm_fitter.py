"""From a formula and its data to a fitted GLM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import DataError, GlmliteError, listing, require_choice
from glmlite.families import Binomial, Family, Link, NegativeBinomial, Poisson, as_family
from glmlite.formula.binding import Binding
from glmlite.formula.building import Builder
from glmlite.formula.learning import Options, learn
from glmlite.formula.roles import Roles
from glmlite.models.fitted import Description
from glmlite.models.glm_result import GLMResult
from glmlite.models.glm_training import GLMTraining, problem_of
from glmlite.models.partitioned import observe
from glmlite.models.preparation import Preparation
from glmlite.models.response import Response
from glmlite.models.robust import describe_covariance, require_cov_type
from glmlite.models.training import Fitter, checked_control
from glmlite.solve.control import Budget, Control
from glmlite.solve.covariance import Covariance
from glmlite.solve.firth import solve_penalised
from glmlite.solve.glm import Fit, solve
from glmlite.solve.problem import Problem
from glmlite.solve.sandwich import robust_covariance
from glmlite.solve.theta import solve_with_theta


@dataclass(frozen=True, eq=False)
class GLMFitter(Fitter):
    """Fits formulas with one family and method."""

    family: Family
    method: str
    start: Any = None
    is_link_given: bool = False
    """Whether the link came in an argument of its own, and so stays when only the family's name changes."""
    matrix_names: tuple[str, ...] | None = None
    constants: frozenset[str] = frozenset()
    """A given matrix's columns of ones, any of which serves as an intercept."""

    @classmethod
    def of(
        cls,
        family: Any,
        link: Any,
        method: str,
        start: Any,
        cov_type: str | None,
        cluster: Any,
        control: Control | None,
    ) -> Self:
        """From the user's arguments."""
        cov_type = require_cov_type(cov_type, cluster)
        return cls(cov_type, checked_control(control), as_family(family, link), method, start, link is not None)

    def __post_init__(self) -> None:
        require_choice("method", self.method, ["ml", "firth"])
        if self.method == "firth" and not isinstance(self.family, Binomial | Poisson):
            raise GlmliteError(
                f"method='firth' is for the binomial and Poisson families, not {self.family.name}. Set family=."
            )

    def changed(self, **changes: Any) -> Self:
        asked, link = changes.pop("family", self.family), changes.pop("link", None)
        if link is None and self.is_link_given and (asked is self.family or _takes_link(asked, self.family.link)):
            link = self.family.link
        family = as_family(asked, link)
        method = changes.pop("method", self.method)
        return replace(super().changed(**changes), family=family, method=method, is_link_given=link is not None)

    def fit(self, formula: str, binding: Binding, roles: Roles, options: Options) -> GLMResult:
        learned = learn(formula, binding, roles, options)
        specification, source = learned.specification, binding.sample.source
        response = Response.of(learned, self.family, source.head)
        builder = Builder.plan(specification, learned.count)
        observations = observe(source, learned, Preparation(builder, response, roles), self.control.threads)
        problem = problem_of(observations, builder.layout, self.family)
        if not (count := float(problem.totals.observations)):
            raise DataError("No rows are left: every row has a weight of zero, or no trials.")
        notices = [*learned.notices, *response.notices(observations.responses)]

        fitted, figures = self._solve(problem, specification.names)
        family, solution = fitted.problem.family, fitted.solution
        if self._estimates_theta and solution.converged and getattr(family, "theta", None) == np.inf:
            notices.append(
                "The counts vary no more than Poisson counts would, so theta is infinite. Use family='poisson'."
            )
        if has_runaway_means := fitted.has_runaway_means:
            notices.append(
                "The likelihood is highest where some fitted means are over 100 times the largest response: it gives "
                "up on those rows to fit the others. Do not predict from it; prefer family='Gamma' with link='log'."
            )
        if not family.fixed_dispersion:
            # Under a steep variance, Pearson's residuals of rows that are given up on vanish. Their deviances do not.
            squares = max(fitted.pearson_statistic(), solution.deviance * has_runaway_means)
            residual_df = count - solution.rank
            figures["dispersion"] = squares / residual_df if residual_df > 0 else np.nan
        covariance, robust = self._covariance(fitted, roles, count, figures.get("dispersion", 1.0))

        description = Description(
            formula=formula,
            response=response.variable.label,
            parts=(specification,),
            roles=roles.for_scoring(),
            observations=count,
            rows_missing=learned.dropped,
            rows_separated=count - fitted.problem.totals.observations if solution.limit else 0,
            robust=robust,
            notices=tuple(dict.fromkeys(notices)),
            matrix_names=self.matrix_names,
        )
        has_intercept = specification.intercept or not self.constants.isdisjoint(specification.names)
        # Starting values suit this formula only.
        refitter = self if self.start is None else replace(self, start=None)
        training = GLMTraining(
            observations, refitter, family, fitted.without_rows(), has_intercept, self.method == "firth"
        )
        if not observations.rows_held:
            training.knowing(problem.totals)
        return GLMResult(
            description, solution, covariance, figures, training, family, self.method, response, has_intercept
        )

    @property
    def _estimates_theta(self) -> bool:
        return isinstance(self.family, NegativeBinomial) and self.family.theta is None

    def _solve(self, problem: Problem, names: tuple[str, ...]) -> tuple[Fit, dict[str, float]]:
        """The fit, and the first of its `figures`."""
        start = None if self.start is None else problem.layout.centred(_start(self.start, names))
        if self._estimates_theta:
            fitted, error = solve_with_theta(problem, self.control, start)
            return fitted, {"theta_se": error}
        solver = solve_penalised if self.method == "firth" else solve
        return solver(problem, Budget(self.control), start=start), {}

    def _covariance(self, fitted: Fit, roles: Roles, count: float, dispersion: float) -> tuple[Covariance, str | None]:
        """The covariance and, if it is a robust one, its description."""
        if not self.cov_type:
            return fitted.state.inverse.covariance().scaled(dispersion), None
        covariance, clusters = robust_covariance(fitted, self.cov_type, len(roles.groups), count)
        return covariance, describe_covariance(self.cov_type, roles.groups, clusters)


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
