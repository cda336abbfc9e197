"""Each package's way from a frame and a formula to standard errors.

A contestant returns a function that gives its answer, so that reading the answer is not timed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.workloads import Workload

CHECKED_ROWS = 200


class Answer(NamedTuple):
    """The fitted means of the first rows, and the standard errors, if the package has any."""

    fitted: np.ndarray
    errors: np.ndarray | None


def glmlite(workload: Workload, frame: pd.DataFrame) -> Callable[[], Answer]:
    """With default settings."""
    import glmlite as gl

    model = gl.fit(workload.formula, frame, workload.family, link=workload.link)
    errors = model.bse
    return lambda: Answer(model.predict(frame.head(CHECKED_ROWS)).to_numpy(), errors.to_numpy())


def statsmodels(workload: Workload, frame: pd.DataFrame) -> Callable[[], Answer]:
    """Through its formula interface."""
    from statsmodels.formula.api import glm
    from statsmodels.genmod import families

    link = {"probit": families.links.Probit(), "log": families.links.Log(), None: None}[workload.link]
    model = glm(workload.formula, frame, family=getattr(families, workload.family.title())(link)).fit()
    errors = model.bse
    return lambda: Answer(model.fittedvalues.to_numpy()[:CHECKED_ROWS], errors.to_numpy())


def glum(workload: Workload, frame: pd.DataFrame) -> Callable[[], Answer]:
    """Through its formula interface, with no penalty."""
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=workload.family.lower(), link=workload.link or "auto", formula=workload.formula, alpha=0, drop_first=True
    )
    model.fit(frame)
    dispersion = None if workload.family == "Gamma" else 1
    errors = model.std_errors(frame, frame["y"], dispersion=dispersion, robust=False, expected_information=True)
    return lambda: Answer(model.predict(frame.head(CHECKED_ROWS)), errors)


def sklearn(workload: Workload, frame: pd.DataFrame) -> Callable[[], Answer]:
    """newton-cholesky with no penalty. It has no formulas and no standard errors, and is charged for neither."""
    from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor

    matrix = _design(workload, frame)
    if workload.family == "binomial":
        classifier = LogisticRegression(C=np.inf, solver="newton-cholesky").fit(matrix, frame["y"])
        return lambda: Answer(classifier.predict_proba(matrix[:CHECKED_ROWS])[:, 1], None)
    kind = PoissonRegressor if workload.family == "poisson" else GammaRegressor
    regressor = kind(alpha=0, solver="newton-cholesky").fit(matrix, frame["y"])
    return lambda: Answer(regressor.predict(matrix[:CHECKED_ROWS]), None)


def _design(workload: Workload, frame: pd.DataFrame) -> object:
    """Dense where most entries are nonzero or the columns are few, and otherwise sparse: the faster for it."""
    if workload.columns - workload.numeric <= 40 and not workload.interactions:
        return pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(float)
    codes = {name: frame[name].astype("category").cat.codes.to_numpy(np.int32) for name in workload.factors}
    widths = dict(zip(workload.factors, np.array(workload.levels) - 1, strict=True))

    def indicators(column: np.ndarray, width: int, values: np.ndarray) -> scipy.sparse.csr_array:
        rows = np.flatnonzero(column >= 0)
        return scipy.sparse.csr_array((values[rows], (rows, column[rows])), (len(frame), width))

    ones = np.ones(len(frame))
    parts = [scipy.sparse.csr_array(frame[workload.numbers].to_numpy())]
    parts += [indicators(codes[name] - 1, widths[name], ones) for name in workload.factors]
    for first, second in workload.interactions:
        if first in codes:
            cells = np.where(
                codes[first] * codes[second] > 0, (codes[first] - 1) * widths[second] + codes[second] - 1, -1
            )
            parts.append(indicators(cells, widths[first] * widths[second], ones))
        else:
            parts.append(indicators(codes[second] - 1, widths[second], frame[first].to_numpy()))
    return scipy.sparse.hstack(parts, format="csr")


CONTESTANTS = {"glmlite": glmlite, "glum": glum, "scikit-learn": sklearn, "statsmodels": statsmodels}
