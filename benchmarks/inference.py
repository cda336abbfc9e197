"""The time of profile intervals, term deletions and stepwise selection, for glmlite and R."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import has_r, print_table, run_r, write_for_r
from benchmarks.workloads import Workload

TASKS: dict[str, Callable[[gl.GLMResult], Any]] = {
    "conf_int": lambda model: model.conf_int().to_numpy(),
    "drop1": lambda model: gl.drop1(model, test="Chisq")["LRT"].to_numpy()[1:],
    "step": lambda model: gl.step(model).path["Step"].tolist(),
}
_REPEATS = 5


def _problem(rows: int) -> tuple[str, pd.DataFrame]:
    """A logistic model of 20 terms. Six are noise, which gives `step` something to drop."""
    workload = Workload(rows, 12, (3, 5), "binomial")
    noise = {f"z{j}": column for j, column in enumerate(np.random.default_rng(1).standard_normal((6, rows)))}
    return " + ".join([workload.formula, *noise]), workload.frame().assign(**noise)


def _time(task: str, formula: str, frame: pd.DataFrame) -> tuple[float, Any]:
    """Each repeat gets a new model, so that none finds what an earlier one cached."""
    times = []
    for _ in range(_REPEATS):
        model = gl.fit(formula, frame, "binomial")
        started = time.perf_counter()
        answer = TASKS[task](model)
        times.append(time.perf_counter() - started)
    return median(times), answer


def _check(task: str, ours: Any, theirs: Any) -> None:
    if task == "conf_int":
        # R interpolates its bounds.
        np.testing.assert_allclose((ours - theirs) / np.diff(ours), 0, atol=1e-4, err_msg="R's intervals")
    elif task == "drop1":
        np.testing.assert_allclose(ours, theirs, 1e-6, 1e-4, err_msg="R's likelihood ratios")
    else:
        np.testing.assert_equal(ours, theirs, err_msg="R's path")


def run(rows: int = 100_000, *, with_r: bool = True) -> None:
    """Print the times, which leave out the first fit. At the full size R takes minutes."""
    formula, frame = _problem(rows)
    ours = {task: _time(task, formula, frame) for task in TASKS}
    table = {task: {"task": task, "glmlite": f"{seconds:.3g}"} for task, (seconds, _) in ours.items()}
    title = f"Seconds after a logistic fit to {rows:,} rows and 20 terms"
    if with_r and has_r():
        print("timing R", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            write_for_r(frame, Path(folder))
            theirs = run_r("inference.R", folder, formula)
        for task, (seconds, answer) in ours.items():
            _check(task, answer, theirs[task]["answer"])
            table[task] |= {"R": f"{theirs[task]['seconds']:.3g}", "ratio": f"{theirs[task]['seconds'] / seconds:.0f}"}
        title += " (the answers agree)"
    print_table(title, list(table.values()))
