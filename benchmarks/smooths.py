"""Four smooths of a simulated binary response, for glmlite and for mgcv's gam and discretised bam."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import has_r, in_fresh_process, median_seconds, peak_megabytes, print_table, run_r, write_for_r

_FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
_BAMS = ("bam", "bam, 2 threads")
# gam would take several minutes and gigabytes on a million rows.
_PEERS = {5_000: ("gam", *_BAMS), 100_000: ("gam", *_BAMS), 1_000_000: _BAMS}
_COMPARED_ROWS = 1000
# In standard errors of a prediction. gam stops early, and bam rounds the covariates and has another criterion.
_SAME = {"gam": 0.02, "bam": 0.5}


def workload(rows: int) -> pd.DataFrame:
    """A hump, a convex rise, two bumps and a column of noise."""
    random = np.random.RandomState(1)
    x0, x1, x2, _ = (x := random.uniform(size=(rows, 4))).T
    bumps = 2 * np.exp(-60 * (x2 - 0.25) ** 2) + np.exp(-25 * (x2 - 0.7) ** 2)
    eta = np.sin(np.pi * x0) + 2 * x1**3 + bumps - 2
    y = random.uniform(size=rows) < 1 / (1 + np.exp(-eta))
    return pd.DataFrame(x, columns=["x0", "x1", "x2", "x3"]).assign(y=y.astype(float))


def _time_glmlite(rows: int) -> dict[str, Any]:
    gl.fit_smooth(_FORMULA, workload(200), "binomial")
    fit = partial(gl.fit_smooth, _FORMULA, frame := workload(rows), "binomial")

    def whole() -> tuple[Any, float]:
        model = fit()
        return model.summary(), model.aic

    megabytes, (with_summary, _) = peak_megabytes(whole), median_seconds(whole)
    seconds, model = median_seconds(fit)
    predicted = model.predict_interval(frame.head(_COMPARED_ROWS), type="link")
    return {"seconds": seconds, "with summary": with_summary, "megabytes": megabytes, "predicted": predicted}


def _contest(rows: int) -> dict[str, str]:
    print(f"timing {rows:,} rows", file=sys.stderr)
    ours = in_fresh_process(_time_glmlite, rows)
    row = {
        "Rows": f"{rows:,}",
        "glmlite": f"{ours['seconds']:.3g}",
        "With summary and AIC": f"{ours['with summary']:.3g}",
    }
    row["MB"] = f"{ours['megabytes']:.0f}"
    with tempfile.TemporaryDirectory() as folder:
        write_for_r(workload(rows), Path(folder))
        for peer in _PEERS[rows] if has_r("mgcv") else ():
            theirs, predicted = run_r("smooths.R", folder, _FORMULA, peer, _COMPARED_ROWS), ours["predicted"]
            distance = np.abs((theirs["link"] - predicted["fit"]) / predicted["se"]).max()
            np.testing.assert_array_less(distance, _SAME[name := peer.partition(",")[0]], peer)
            row[peer] = f"{theirs['seconds']:.3g} ({theirs['seconds'] / ours['seconds']:.1f})"
            row[f"{name} is off by"] = f"{distance:.1g}"
    return row


def run() -> None:
    """Print the times, with their ratios to glmlite's in brackets. It takes a few minutes."""
    print_table("Seconds (the answers agree)", list(map(_contest, _PEERS)))
