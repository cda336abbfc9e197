"""Timing and peak memory, each contestant in a fresh process."""

import json
import multiprocessing
import os
import platform
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import psutil


def median_seconds(call: Callable[[], Any], *, least: int = 3, seconds: float = 4.0) -> tuple[float, Any]:
    """The median time of calls repeated for some `seconds`, and the last result. A slow call is timed once."""
    times: list[float] = []
    while sum(times) < seconds or (len(times) < least and times[0] < 10):
        result = None
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return statistics.median(times), result


def peak_megabytes(call: Callable[[], Any]) -> float:
    """How far a call raises the resident memory, from Linux's high-water mark; NaN elsewhere."""
    if platform.system() != "Linux":
        return float("nan")
    Path("/proc/self/clear_refs").write_text("5")
    before = psutil.Process().memory_info().rss
    call()
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return (1024 * int(peak[1]) - before) / 1e6


def fresh_process() -> ProcessPoolExecutor:
    """A new interpreter to call functions in."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function where no earlier work's threads, caches or memory are."""
    with fresh_process() as process:
        return process.submit(function, *arguments).result()


def has_r(*packages: str) -> bool:
    """Whether R is installed, with jsonlite and these packages."""
    loads = "; ".join(f"library({name})" for name in ("jsonlite", *packages))
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(["Rscript", "-e", loads], capture_output=True).returncode
    )


def write_for_r(frame: pd.DataFrame, folder: Path) -> None:
    """Write a frame for read_frame.R. A CSV file would take R longer to read than to fit."""
    factors = {name: column.astype("category").cat for name, column in frame.items() if column.dtype.kind not in "fi"}
    levels = {name: list(factors[name].categories) if name in factors else [] for name in frame}
    (folder / "columns.json").write_text(json.dumps(levels))
    with (folder / "columns.bin").open("wb") as file:
        for name, column in frame.items():
            (factors[name].codes if name in factors else column).to_numpy(float).tofile(file)


def run_r(script: str, *arguments: object) -> dict[str, Any]:
    """Run one of this folder's R scripts, which prints JSON."""
    command = ["Rscript", script, *map(str, arguments)]
    return json.loads(
        subprocess.run(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True, text=True).stdout
    )


def hardware() -> str:
    """The machine and the BLAS kernel, in a line."""
    import numpy
    from threadpoolctl import threadpool_info

    kernels = {
        f"{info['internal_api']} ({info.get('architecture')})"
        for info in threadpool_info()
        if info["user_api"] == "blas"
    }
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GB, Python {platform.python_version()}, "
        f"numpy {numpy.__version__}, pandas {pd.__version__}, {', '.join(sorted(kernels))}"
    )


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    """Print rows as a Markdown table."""
    table = pd.DataFrame(rows).fillna("")
    print(f"\n{title}\n")
    for cells in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print("| " + " | ".join(cells) + " |", flush=True)
