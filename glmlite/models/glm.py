"""Fitting a generalised linear model to a formula or a matrix."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import pandas as pd

from glmlite.design.pool import computing
from glmlite.errors import DataError
from glmlite.families import Family, Link
from glmlite.formula.binding import Binding
from glmlite.formula.given_matrix import MATRIX, given_response, matrix_table, matrix_terms
from glmlite.formula.labels import name_label
from glmlite.formula.learning import Options
from glmlite.formula.roles import bind_roles
from glmlite.formula.sample import Sample
from glmlite.formula.table import Table, unused_name
from glmlite.formula.values import Matrix
from glmlite.models.glm_fitter import GLMFitter
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import announced
from glmlite.models.robust import cluster_roles
from glmlite.solve.control import Control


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
            groups=cluster_roles(cluster),
        )
        options = Options({}, missing, {response: binding.array(y, "y"), **terms}, intercept or "")
        formula = f"{response} ~ {' + '.join(['1' if intercept else '0', *terms])}"
        constants = frozenset(() if intercept else compress(matrix.suffixes, (matrix.columns == 1).all(axis=1)))
        fitter = replace(fitter, matrix_names=matrix.suffixes, constants=constants, is_clustered=bool(roles.groups))
        model = fitter.fit(formula, binding, roles, options)
    return announced(model)
