"""Fitting a generalised linear model to a formula or a matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.data.table import Table, unused_name
from glmlite.data.text import name_label
from glmlite.data.values import Matrix
from glmlite.engine.machine import require_memory
from glmlite.engine.threads import computing
from glmlite.errors import DataError, DataWarning, GlmliteError, listing, require_choice, warn
from glmlite.families import Binomial, Family, Link, NegativeBinomial, Poisson, as_family
from glmlite.fitting.blocks import Preparation
from glmlite.fitting.fitted import Description
from glmlite.fitting.model import Fitter, checked_control
from glmlite.fitting.partitioned import observe
from glmlite.fitting.response import Response
from glmlite.fitting.result import announced
from glmlite.fitting.robust import cluster_roles, describe_covariance, require_cov_type
from glmlite.formula.binding import Binding, Roles, bind_roles, caller_names
from glmlite.formula.given_matrix import MATRIX, given_response, matrix_table, matrix_terms
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.sample import Sample
from glmlite.formula.schema import Options, learn
from glmlite.models.glm.result import GLMResult, GLMTraining, problem_of
from glmlite.report import NamedFrame
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.driver import Fit, solve
from glmlite.solve.glm.firth import solve_penalised
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.theta import solve_with_theta
from glmlite.solve.newton import Budget, Control
from glmlite.solve.sandwich import robust_covariance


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
        schema = learn(formula, binding, roles, options)
        specification, source = schema.specification, binding.sample.source
        response = Response.of(schema, self.family, source.head)
        builder = DesignBuilder.plan(specification, schema.count)
        observations = observe(source, schema, Preparation(builder, response, roles), self.control.threads)
        problem = problem_of(observations, builder.layout, self.family)
        if not (count := float(problem.totals.observations)):
            raise DataError("No rows are left: every row has a weight of zero, or no trials.")
        notices = [*schema.notices, *response.notices(observations.responses)]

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
            rows_missing=schema.dropped,
            rows_separated=count - fitted.problem.totals.observations if solution.recession else 0,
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
        covariance, clusters = robust_covariance(fitted, self.cov_type, len(roles.clusters), count)
        return covariance, describe_covariance(self.cov_type, roles.clusters, clusters)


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


def fit(
    formula: str,
    data: Any,
    family: str | Family | type[Family] = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    start: Any = None,
    method: str = "ml",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> GLMResult:
    """Fit a generalised linear model, as R's ``glm`` does.

    Parameters
    ----------
    formula : str
        An R formula, such as ``"low ~ age + factor(race)"``. A name is a column, or else a variable or
        function of the caller.
    data : data frame
        pandas, Polars, Arrow, a dict of columns, or Dask. It is never changed.
    family : str or Family, default "gaussian"
        R's name in any letter case, with ``"negative.binomial"`` for ``MASS::glm.nb``.
    link : str or Link, optional
        Replaces the family's link.
    weights : str or array_like, optional
        R's prior weights; for a binomial proportion, the trials. Like the next three and `cluster`, it is an
        R expression over the data, an array, or a Series aligned on its index.
    freq_weights : str or array_like, optional
        The fit is as if each row were repeated this often.
    offset : str or array_like, optional
        Added to the linear predictor, besides any ``offset()`` in the formula.
    subset : str or array_like, optional
        True for the rows to use.
    contrasts : dict, optional
        For a factor as the formula writes it, a name such as ``"contr.sum"``, or a matrix.
    missing : {"drop", "raise"}, default "drop"
        What to do about rows with a missing value.
    start : array_like, optional
        Starting coefficients. No fit needs them.
    method : {"ml", "firth"}, default "ml"
        ``"firth"`` penalises a binomial or Poisson likelihood by Jeffreys' prior, which keeps estimates finite.
    cov_type : {"HC0", "HC1", "HC2", "HC3"}, optional
        A robust covariance, as ``sandwich::vcovHC``.
    cluster : str, array_like or list of these, optional
        Groups for a clustered covariance, as ``sandwich::vcovCL``.
    control : Control, optional

    Returns
    -------
    GLMResult

    Raises
    ------
    GlmliteError
        For bad input. The message names the column, value or term at fault.
    """
    fitter = GLMFitter.of(family, link, method, start, cov_type, cluster, control)
    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "subset": subset}
    model: GLMResult = fitter.fit_data(formula, data, contrasts, missing, cluster, **given)
    return announced(model)


def fit_matrix(
    X: Any,
    y: Any,
    family: str | Family | type[Family] = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    missing: str = "drop",
    start: Any = None,
    method: str = "ml",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> GLMResult:
    """Fit a generalised linear model to a design matrix.

    Parameters
    ----------
    X : array_like or data frame
        Numbers, with a column of ones if an intercept is wanted. The names of a frame, and the names and terms
        of patsy's and formulaic's matrices, are kept.
    y : array_like
        The response. A binomial one may have two columns, successes and failures.
    family, link, weights, freq_weights, offset, subset, missing, start, method, cov_type, cluster, control
        As for `fit`, with arrays in place of expressions.

    Returns
    -------
    GLMResult
        Its `predict` takes a matrix.
    """
    fitter = GLMFitter.of(family, link, method, start, cov_type, cluster, control)
    for given in (weights, freq_weights, offset, subset, cluster):
        if isinstance(given, str):
            raise DataError(f"fit_matrix has no data in which to look up {given!r}. Pass the values as an array.")
    with computing("Fitting", fitter.control.threads):
        table = matrix_table(X)
        matrix = table.extras[MATRIX]
        assert isinstance(matrix, Matrix)
        y = given_response(y)
        if not isinstance(getattr(X, "index", None), pd.Index) and isinstance(y, pd.Series) and len(y) == len(table):
            # X has no labels, so its rows take those of y.
            table = Table(pd.DataFrame(index=y.index), table.extras)
        terms, intercept = matrix_terms(X, table)
        response = name_label(unused_name("y", {*terms, *matrix.suffixes}))
        binding = Binding(Sample(table), {})
        roles = bind_roles(
            binding,
            weights=weights,
            freq_weights=freq_weights,
            offset=offset,
            subset=subset,
            clusters=cluster_roles(cluster),
        )
        options = Options({}, missing, {response: binding.array(y, "y"), **terms}, intercept or "")
        formula = f"{response} ~ {' + '.join(['1' if intercept else '0', *terms])}"
        constants = frozenset(() if intercept else compress(matrix.suffixes, (matrix.columns == 1).all(axis=1)))
        fitter = replace(fitter, matrix_names=matrix.suffixes, constants=constants, is_clustered=bool(roles.clusters))
        model = fitter.fit(formula, binding, roles, options)
    return announced(model)


def model_matrix(formula: str, data: Any, contrasts: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Build the design matrix of a formula, as R's ``model.matrix`` does.

    Parameters
    ----------
    formula : str
        It may be one-sided, as in ``"~ x + g"``.
    data : data frame
    contrasts : dict, optional
        As for `fit`.

    Returns
    -------
    pandas.DataFrame
        With R's column names, and the data's index for the rows that have no missing value.
    """
    table = Table.of(data)
    with np.errstate(all="ignore"):
        options = Options({} if contrasts is None else contrasts)
        schema = learn(formula, Binding(Sample(table), caller_names()), Roles(), options)
        specification = schema.specification
        rows = slice(None) if schema.rows is None else schema.rows
        require_memory(
            2 * schema.count * specification.width,
            f"A matrix of {specification.width:,} columns",
            "gl.fit does not need to build it.",
        )
        readings = {variable: variable.read(table, schema.rows) for variable in specification.variables}
        design = DesignBuilder.plan(specification, schema.count, centred=False).build(readings, rows, schema.count)
    for notice in dict.fromkeys(schema.notices):
        warn(notice, DataWarning)
    return NamedFrame(design.to_array(), table.index[rows], list(specification.names), copy=False)
