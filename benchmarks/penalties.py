"""The elastic net's path and its cross-validation, for glmlite, glmnet and glum, on the same columns and folds.

The peers are given a ready matrix. glmlite is given the frame and a formula, and for numbers, the ready matrix too.
"""

import sys
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import has_r, in_fresh_process, median_seconds, print_table, run_r, write_for_r
from benchmarks.penalty_workloads import WORKLOADS, Workload

# The peers stop earlier than glmlite does. In standardised coefficients, and as a share of the held-out loss.
_SAME_SLOPE, _SAME_LOSS = 0.05, 0.005
# Above every grid, so that a fit is the path and nothing more.
_NO_PENALTY_IS_LARGER = 1e9


def _fit(workload: Workload, matrix: Any, penalty: float | str) -> gl.RegularizedResult:
    frame = workload.frame
    factors = frame.select_dtypes("category").columns
    if matrix is not None:
        formula, data = "y ~ matrix", frame[["y", "fold"]]
    else:
        formula, data = "y ~ . - fold" + " - exposure + offset(log(exposure))" * ("exposure" in frame), frame
    contrasts = dict.fromkeys(factors, "contr.treatment")
    return gl.fit_regularized(formula, data, workload.family, penalty, workload.l1_ratio, "fold", contrasts=contrasts)


def _time_glmlite(name: str, from_matrix: bool) -> dict[str, Any]:
    _fit(WORKLOADS["small"](), None, "1se")
    workload = WORKLOADS[name]()
    matrix = workload.frame[workload.predictors].to_numpy() if from_matrix else None
    path, _ = median_seconds(lambda: _fit(workload, matrix, _NO_PENALTY_IS_LARGER).penalty_path)
    cv, model = median_seconds(partial(_fit, workload, matrix, "1se"))
    slopes, losses = model.penalty_path.iloc[:, 1:], model.cv["loss"]
    found = {"path": path, "cv": cv, "penalties": slopes.index.to_numpy(), "slopes": slopes.to_numpy()}
    return found | {"losses": losses.to_numpy(), "deviations": _design(workload)[1]}


def _design(workload: Workload) -> tuple[Any, np.ndarray]:
    """The matrix, sparse for factors, and its columns' standard deviations."""
    predictors = workload.frame[workload.predictors]
    if predictors.select_dtypes("category").empty:
        return predictors.to_numpy(), predictors.std(ddof=0).to_numpy()
    matrix = pd.get_dummies(predictors, drop_first=True, sparse=True, dtype=float).sparse.to_coo().tocsc()
    shares = np.ravel(matrix.mean(axis=0))
    return matrix, np.sqrt(shares * (1 - shares))


def _time_glmnet(name: str) -> dict[str, Any]:
    workload = WORKLOADS[name]()
    with tempfile.TemporaryDirectory() as folder:
        write_for_r(workload.frame, Path(folder))
        return run_r("penalties.R", folder, workload.family, workload.l1_ratio)


def _time_glum(name: str, penalties: np.ndarray) -> dict[str, Any]:
    from glum import GeneralizedLinearRegressor

    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]()
    frame, (matrix, deviations) = workload.frame, _design(workload)
    settings = {"family": workload.family, "l1_ratio": workload.l1_ratio, "P1": deviations, "P2": deviations**2}
    model = GeneralizedLinearRegressor(alpha=list(penalties), alpha_search=True, **settings)
    offset = np.log(frame["exposure"]) if "exposure" in frame else None
    seconds, model = median_seconds(lambda: model.fit(matrix, frame["y"], offset=offset))
    return {"path": seconds, "penalties": penalties, "slopes": model.coef_path_}


def _distance(peer: str, theirs: dict[str, Any], ours: dict[str, Any]) -> float:
    """The largest difference in a standardised coefficient, once the answers are seen to agree."""
    # Where a path ends depends on how far it was converged.
    both = slice(min(len(theirs["penalties"]), len(ours["penalties"])))
    np.testing.assert_allclose(theirs["penalties"][both], ours["penalties"][both], 1e-6, err_msg=peer)
    if "losses" in theirs:
        np.testing.assert_allclose(theirs["losses"][both], ours["losses"][both], _SAME_LOSS, err_msg=peer)
    differences = (np.array(theirs["slopes"][both]) - ours["slopes"][both]) * ours["deviations"]
    np.testing.assert_allclose(differences, 0, atol=_SAME_SLOPE, err_msg=peer)
    return float(np.abs(differences).max())


def _contest(name: str) -> list[dict[str, str]]:
    print(f"timing {name}", file=sys.stderr)
    ours = in_fresh_process(_time_glmlite, name, False)
    peers = {"glmnet": _time_glmnet(name)} if has_r("glmnet") else {}
    peers |= {"glum": in_fresh_process(_time_glum, name, ours["penalties"])} if find_spec("glum") else {}
    runs = {name: ours}
    if name.startswith("wide"):
        runs[f"{name}, as a matrix"] = in_fresh_process(_time_glmlite, name, True)
    rows = []
    for label, own in runs.items():
        row = {"Workload": label}
        for task, title in (("path", "Path"), ("cv", "CV")):
            row[f"{title}: glmlite"] = f"{own[task]:.3g}"
            times = {peer: theirs[task] for peer, theirs in peers.items() if task in theirs}
            row |= {f"{title}: {peer}": f"{time:.3g} ({time / own[task]:.2f})" for peer, time in times.items()}
        rows.append(
            row | {f"{peer} is off by": f"{_distance(peer, theirs, own):.0e}" for peer, theirs in peers.items()}
        )
    return rows


def run() -> None:
    """Print the times, with their ratios to glmlite's in brackets. It takes some minutes."""
    print_table("Seconds (the answers agree)", [row for name in WORKLOADS for row in _contest(name)])
