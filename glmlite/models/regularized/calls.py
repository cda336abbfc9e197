"""Fitting the lasso, ridge or elastic net to a formula."""

from collections.abc import Mapping, Sequence
from typing import Any

from glmlite.families import Family, Link, as_family
from glmlite.models.regularized.model import RegularizedModel
from glmlite.models.regularized.result import RegularizedResult
from glmlite.refusals import knows_habits
from glmlite.solve.newton import Control


@knows_habits
def fit_regularized(
    formula: str,
    data: Any = None,
    family: str | Family | type[Family] = "gaussian",
    penalty: float | str = "1se",
    l1_ratio: float = 1,
    folds: Any = 10,
    unpenalized: str | Sequence[str] = (),
    standardize: bool = True,
    rng: Any = 0,
    *,
    grid: Any = None,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    control: Control | None = None,
    engine: str = "R",
) -> RegularizedResult:
    """Fit a generalised linear model under the lasso, ridge or elastic net, as ``glmnet`` and ``cv.glmnet`` do.

    Parameters
    ----------
    formula, data, family
        As for `fit`. Each level of a factor has a column, unless `contrasts` or ``C()`` gives it another coding.
    penalty : float, "1se" or "min", default "1se"
        glmnet's λ. ``"min"`` has the least loss in cross-validation, and ``"1se"`` is the largest within a standard
        error of that. A number needs no cross-validation.
    l1_ratio : float, default 1
        glmnet's α: 1 for the lasso, 0 for a ridge, and the elastic net between them.
    folds : int, str or array_like, default 10
        How many random folds, or each row's label as a column, an expression or an array.
    unpenalized : str or list of str, optional
        Terms or coefficients that are not shrunk. The intercept never is.
    standardize : bool, default True
        Penalise each coefficient per standard deviation of its column. They are reported in the data's units anyway.
    rng : int or numpy.random.Generator, default 0
        For the random folds.
    grid : array_like, optional
        The penalties of the path and of cross-validation, in place of glmnet's.
    link, weights, freq_weights, offset, exposure, subset, contrasts, missing, engine
        As for `fit`.
    control : Control, optional
        Its ``maxit`` caps the steps at each penalty. Every fit is converged further than ``epsilon`` would ask.

    Returns
    -------
    RegularizedResult

    Examples
    --------
    >>> model = gl.fit_regularized("low ~ age + lwt + smoke + ftv", gl.datasets.birthwt(), "binomial", penalty=0.04)
    >>> model.params.round(3).to_dict()
    {'(Intercept)': -0.023, 'age': -0.006, 'lwt': -0.006, 'smoke': 0.31, 'ftv': 0.0}
    """
    settings = {"penalty": penalty, "l1_ratio": l1_ratio, "folds": folds, "unpenalized": unpenalized}
    model = RegularizedModel.of(as_family(family, link), link, **settings, standardize=standardize, rng=rng, grid=grid)
    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "exposure": exposure, "subset": subset}
    result: RegularizedResult = model.fit_data(
        formula, data, contrasts=contrasts, missing=missing, control=control, engine=engine, folds=folds, **given
    )
    return result
