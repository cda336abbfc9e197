"""The time to bootstrap a logistic model's coefficients, for glmlite and for R's boot with glm."""

import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import has_r, median_seconds, print_table, run_r, write_for_r
from benchmarks.workloads import Workload

_SEED = 1
# So many of glmlite's draws are fitted again by R.
_REFITS = 5
# Two sets of n draws have interquartile ranges whose log ratio varies by about 1.65 / √n. This allows four times that.
_SPREAD_TOLERANCE = 6.6


def _problems(rows: int) -> dict[str, tuple[str, pd.DataFrame, int]]:
    births, large = gl.datasets.birthwt(), Workload(rows, 10, (5,), "binomial")
    return {
        "`birthwt`, three predictors": ("low ~ age + lwt + smoke", births, 1000),
        "`birthwt`, all predictors": ("low ~ age + lwt + factor(race) + smoke + ptl + ht + ui + ftv", births, 1000),
        f"{rows:,} rows, 10 numbers and a factor": (large.formula, large.frame(), 200),
    }


def _samples(model: gl.GLMResult) -> list[list[int]]:
    """The rows of the first few draws."""
    fits: list[gl.GLMResult] = []
    gl.bootstrap(model, _REFITS, statistic=lambda fit: fits.append(fit) or 0, rng=_SEED)
    return [model.fittedvalues.index.get_indexer(fit.fittedvalues.index).tolist() for fit in fits[1:]]


def _in_r(model: gl.GLMResult, frame: pd.DataFrame, draws: int) -> dict[str, Any]:
    print("timing R", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        write_for_r(frame, Path(folder))
        Path(folder, "samples.json").write_text(json.dumps(_samples(model)))
        return run_r("resampling.R", folder, model.formula, draws)


def _check(ours: gl.Bootstrap, theirs: dict[str, Any]) -> None:
    """R gives a separated draw large finite coefficients, so spreads are compared by quartiles."""
    draws, errors = ours.draws.to_numpy(), ours.table["std_error"].to_numpy()
    gaps = ((draws[:_REFITS] - theirs["refits"]) / errors)[~ours.troubles["separated"][:_REFITS]]
    np.testing.assert_allclose(gaps, 0, atol=1e-4, err_msg="R's fits to the same draws")
    own, others = (np.ptp(np.percentile(each, [25, 75], axis=0), axis=0) for each in (draws, theirs["draws"]))
    np.testing.assert_allclose(
        np.log(own / others), 0, atol=_SPREAD_TOLERANCE / len(draws) ** 0.5, err_msg="R's spread"
    )


def _row(formula: str, frame: pd.DataFrame, draws: int, with_r: bool) -> dict[str, str]:
    model = gl.fit(formula, frame, "binomial")
    seconds, ours = median_seconds(lambda: gl.bootstrap(model, draws, rng=_SEED), seconds=2)
    row = {"Draws": f"{draws:,}", "glmlite": f"{seconds:.3g}"}
    if not with_r:
        return row
    theirs = _in_r(model, frame, draws)
    _check(ours, theirs)
    return row | {"R": f"{theirs['seconds']:.3g}", "Ratio": f"{theirs['seconds'] / seconds:.0f}"}


def run(rows: int = 100_000, *, with_r: bool = True) -> None:
    """Print the times, which leave out the first fit. At the full size R takes minutes."""
    with_r = with_r and has_r("boot")
    # Separated draws are expected.
    with warnings.catch_warnings(action="ignore", category=gl.GlmliteWarning):
        table = [{"Model": label} | _row(*problem, with_r) for label, problem in _problems(rows).items()]
    print_table("Seconds to bootstrap the coefficients" + " (the answers agree)" * with_r, table)
