"""glmlite against itself: its floor, its growth with the rows, separation, prediction and import."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import in_fresh_process, median_seconds, peak_megabytes, print_table
from benchmarks.workloads import WORKLOADS, Workload
from glmlite.engine.threads import computing


def _fit_seconds(workload: Workload, frame: pd.DataFrame) -> tuple[float, gl.GLMResult]:
    return median_seconds(lambda: gl.fit(workload.formula, frame, workload.family))


def _floor(label: str) -> dict[str, str]:
    """The products that R's iterations need, X'X, Xβ and X'v for each, on the fit's own blocks and threads."""
    workload = WORKLOADS[label]
    seconds, model = _fit_seconds(workload, workload.frame())
    rows = model._state.frame.rows
    vector = np.ones(workload.columns)
    with computing("Multiplying"):
        gram, _ = median_seconds(lambda: rows.reduce(lambda block: np.dot(block.design.dense, block.design.dense.T)))
        pair, _ = median_seconds(lambda: rows.reduce(lambda block: block.design.crossprod(block.design.times(vector))))
    bare = model.iterations * (gram + pair)
    return {
        "workload": label,
        "fit": f"{seconds:.3g}",
        "bare products": f"{bare:.3g}",
        "ratio": f"{seconds / bare:.1f}",
    }


def _growth(label: str) -> dict[str, str]:
    """The two sizes take turns, so that a machine whose speed drifts treats them alike."""
    small, large = (replace(WORKLOADS[label], rows=WORKLOADS[label].rows * fifths // 5) for fifths in (2, 20))
    fits = [partial(gl.fit, workload.formula, workload.frame(), workload.family) for workload in (small, large)]
    few, many = np.median([[median_seconds(fit, seconds=1)[0] for fit in fits] for _ in range(7)], axis=0)
    return {
        "workload": label,
        "rows": f"{small.rows:,}",
        "seconds": f"{few:.3g}",
        "ten times the rows": f"{many:.3g}",
        "ratio": f"{many / few:.1f}",
    }


def _separation(level: str) -> dict[str, str]:
    import warnings

    warnings.simplefilter("ignore", gl.SeparationWarning)
    workload = Workload(1_000_000, 5, (50,), "binomial")
    frame = workload.frame()
    ordinary, _ = _fit_seconds(workload, frame)
    seconds, model = _fit_seconds(workload, frame.assign(y=frame["y"] * (frame["f0"] != level)))
    assert model.separation
    return {
        "empty level": level,
        "ordinary": f"{ordinary:.3g}",
        "separated": f"{seconds:.3g}",
        "ratio": f"{seconds / ordinary:.1f}",
    }


def _prediction() -> dict[str, str]:
    workload = WORKLOADS["levels"]
    model = gl.fit(workload.formula, replace(workload, rows=200_000).frame(), workload.family)
    frame = replace(workload, rows=1_000_000).frame()
    megabytes = peak_megabytes(lambda: model.predict(frame))
    return {"seconds": f"{median_seconds(lambda: model.predict(frame))[0]:.3g}", "peak MB": f"{megabytes:.0f}"}


def _import_seconds() -> float:
    code = "import time, pandas; t = time.perf_counter(); import glmlite; print(time.perf_counter() - t)"
    # An installed package has its bytecode, so let the first run write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    runs = [subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(7)]
    return float(np.median(list(map(float, runs))))


def run() -> None:
    """Print each table."""
    print_table(
        "Seconds, against the bare matrix products", [in_fresh_process(_floor, label) for label in ("dense", "wide")]
    )
    print_table("Growth with the rows", [in_fresh_process(_growth, label) for label in WORKLOADS if label != "small"])
    print_table(
        "Seconds for a million rows with one level empty",
        [in_fresh_process(_separation, level) for level in ("L0000", "L0049")],
    )
    print_table("Predicting a million rows of `levels`", [in_fresh_process(_prediction)])
    print(f"\nimport glmlite, after pandas: {_import_seconds():.2f} s")
