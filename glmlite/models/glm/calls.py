"""Fitting a generalised linear model to a formula or a matrix."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import pandas as pd

from glmlite.data.table import Table, unused_name
from glmlite.data.text import name_label
from glmlite.data.values import Matrix
from glmlite.engine.threads import computing
from glmlite.errors import DataError
from glmlite.families import Family, Link
from glmlite.fitting.frames.clusters import clusters_in
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.given_matrix import MATRIX, given_response, matrix_table, matrix_terms
from glmlite.formula.roles import bind_roles
from glmlite.formula.schema import FitCall, Options
from glmlite.models.glm.model import GLM
from glmlite.models.glm.result import GLMResult
from glmlite.refusals import knows_habits
from glmlite.solve.newton import Control

if TYPE_CHECKING:
    from glmlite.fitting.survey import Survey


@knows_habits
def fit(
    formula: str,
    data: Any = None,
    family: str | Family | type[Family] = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    start: Any = None,
    method: str = "ml",
    prior: Any = None,
    cov_type: str | None = None,
    cluster: Any = None,
    survey: "Survey | None" = None,
    control: Control | None = None,
    engine: str = "R",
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
        R's prior weights; for a binomial proportion, the trials. Like the next four and `cluster`, it is an
        R expression over the data, an array, or a Series aligned on its index.
    freq_weights : str or array_like, optional
        The fit is as if each row were repeated this often.
    offset : str or array_like, optional
        Added to the linear predictor, besides any ``offset()`` in the formula.
    exposure : str or array_like, optional
        Each row's time or size at risk, whose log is one more offset. It needs the log or the cloglog link.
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
    prior : scipy distribution or dict, optional
        A normal, t or Cauchy prior, such as ``scipy.stats.norm(0, 2.5)``, for each coefficient but the intercept; or
        a dict of these by term or coefficient. The estimate is the posterior mode, with errors from its curvature.
    cov_type : {"HC0", "HC1", "HC2", "HC3"}, optional
        A robust covariance, as ``sandwich::vcovHC``.
    cluster : str, array_like or list of these, optional
        Groups for a clustered covariance, as ``sandwich::vcovCL``. With few groups, add ``cov_type="HC3"``.
    survey : Survey, optional
        The design by which the rows were sampled, as in ``survey::svyglm``. It weights the fit, and gives its
        covariance and degrees of freedom. Rows that `subset` or a missing value leaves out stay in the design.
    control : Control, optional
    engine : {"R", "patsy", "formulaic"}, default "R"
        What reads the formula. The last two give their own syntax, Python's expressions and their own names for the
        coefficients, as in statsmodels.

    Returns
    -------
    GLMResult

    Raises
    ------
    GlmliteError
        For bad input. The message names the column, value or term at fault.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + factor(race)", gl.datasets.birthwt(), "binomial")
    >>> model.params.round(3).to_dict()
    {'(Intercept)': 0.806, 'lwt': -0.015, 'factor(race)2': 1.081, 'factor(race)3': 0.481}
    >>> from scipy import stats
    >>> gl.update(model, prior={"factor(race)": stats.norm(0, 0.5)}).params.round(3).to_dict()
    {'(Intercept)': 0.874, 'lwt': -0.014, 'factor(race)2': 0.527, 'factor(race)3': 0.248}
    """
    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "exposure": exposure, "subset": subset}
    result: GLMResult = GLM.of(family, link, method, start, prior).fit_data(
        formula,
        data,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
        engine=engine,
        survey=survey,
        **given,
    )
    return result


@knows_habits
def fit_matrix(
    X: Any,
    y: Any,
    family: str | Family | type[Family] = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    missing: str = "drop",
    start: Any = None,
    method: str = "ml",
    prior: Any = None,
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
    family, link, missing, start, method, prior, cov_type, control
        As for `fit`. A column of ones is the intercept, and has a prior only if it is named.
    weights, freq_weights, offset, exposure, subset, cluster
        As for `fit`, with arrays in place of expressions.

    Returns
    -------
    GLMResult
        Its `predict` takes a matrix.

    Examples
    --------
    >>> X = pd.DataFrame({"one": 1, "x": [1, 2, 3, 4]})
    >>> gl.fit_matrix(X, [2, 3, 6, 7], "poisson").params.round(3).to_dict()
    {'one': 0.348, 'x': 0.42}
    """
    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "exposure": exposure, "subset": subset}
    for each in (*given.values(), cluster):
        if isinstance(each, str):
            raise DataError(f"fit_matrix has no data in which to look up {each!r}. Pass the values as an array.")
    clusters = clusters_in(cluster)
    model = GLM.of(family, link, method, start, prior).with_settings(cov_type, control, is_clustered=bool(clusters))
    with computing("Fitting", model.control.threads):
        table = matrix_table(X)
        matrix = table.extras[MATRIX]
        assert isinstance(matrix, Matrix)
        y = given_response(y)
        if not isinstance(getattr(X, "index", None), pd.Index) and isinstance(y, pd.Series) and len(y) == len(table):
            # X has no labels, so its rows take those of y.
            table = Table(pd.DataFrame(index=y.index), table.extras)
        terms, intercept = matrix_terms(X, table)
        response = name_label(unused_name("y", {*terms, *matrix.suffixes}))
        binding = RepeatableBinding(table, {})
        roles = bind_roles(binding, **given, clusters=clusters)
        options = Options({}, missing, {response: binding.array(y, "y"), **terms}, intercept or "", matrix.suffixes)
        formula = f"{response} ~ {' + '.join(['1' if intercept else '0', *terms])}"
        constants = frozenset(() if intercept else compress(matrix.suffixes, (matrix.columns == 1).all(axis=1)))
        fitted = replace(model, constants=constants).fit(model.frame(FitCall(formula, binding, roles, options)))
    result: GLMResult = fitted.announced()
    return result
