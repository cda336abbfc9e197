"""Fits to Parquet files that are larger than the memory allowed, and the same fit in dask-glm."""

import pickle
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import glmlite as gl
from benchmarks.measure import in_fresh_process, print_table
from glmlite.engine.threads import thread_count


class Kind(NamedTuple):
    """What makes some files hard to sample."""

    intercept: float = -0.5
    sorted_by: str | None = None
    rows_of_last_level: int | None = None
    """If they are given, they are all in the first file."""


NUMBERS = [f"x{j}" for j in range(16)]
LEVELS = [f"L{i:02d}" for i in range(20)]
FORMULA = f"y ~ {' + '.join(NUMBERS)} + group"
ROWS_IN_A_FILE = 250_000
BYTES_IN_A_ROW = 8 * len(NUMBERS) + 8 + 1
MEMORY_ALLOWED = 2e9
SAMPLED_SHARE = 1 / 16
"""What each of many partitions hands on to be thinned."""
SOLVERS = ("newton",)
"""The fastest of dask-glm's that reach the estimate. `run` takes the others too: admm, its default, and lbfgs."""
TURNS = 3
KINDS = {
    "plain": Kind(),
    "rare event": Kind(intercept=-7.5),
    "rare event, sorted by it": Kind(intercept=-7.5, sorted_by="y"),
    "sorted by the factor": Kind(sorted_by="group"),
    "a level of 40 rows": Kind(rows_of_last_level=40),
}
AGREEMENT = 0.01
"""Coefficients are the same if they are within this share of a standard error."""


def _simulated(rows: int, kind: Kind) -> Iterator[pd.DataFrame]:
    """Each file's rows: correlated numbers on several scales, a factor with uneven levels, and a logistic response."""
    rng = np.random.default_rng(1981)
    slopes, effects = rng.normal(0, 0.7 / np.sqrt(len(NUMBERS)), len(NUMBERS)), rng.normal(0, 0.3, len(LEVELS))
    shares = 1 / np.sqrt(np.arange(1, len(LEVELS) + 1))
    shares[-1] *= kind.rows_of_last_level is None
    for number in range(rows // ROWS_IN_A_FILE):
        x = 0.5 * rng.standard_normal(ROWS_IN_A_FILE) + rng.standard_normal((len(NUMBERS), ROWS_IN_A_FILE))
        codes = rng.choice(len(LEVELS), ROWS_IN_A_FILE, p=shares / shares.sum())
        if kind.rows_of_last_level and not number:
            codes[: kind.rows_of_last_level] = len(LEVELS) - 1
        frame = pd.DataFrame({name: x[j] * 10.0 ** (j % 3) + j for j, name in enumerate(NUMBERS)})
        frame["group"] = pd.Categorical.from_codes(codes, LEVELS)
        frame["y"] = rng.binomial(1, expit(slopes @ x + effects[codes] + kind.intercept))
        yield frame


def _write(folder: Path, rows: int, kind: Kind) -> None:
    frames = _simulated(rows, kind)
    if kind.sorted_by:
        whole = pd.concat(frames).sort_values(kind.sorted_by, kind="stable")
        frames = (whole[start : start + ROWS_IN_A_FILE] for start in range(0, rows, ROWS_IN_A_FILE))
    for number, frame in enumerate(frames):
        frame.to_parquet(folder / f"{number:05d}.parquet", index=False)


def _files(folder: Path, rows: int) -> list[Path]:
    return sorted(folder.glob("*.parquet"))[: rows // ROWS_IN_A_FILE]


def _peak_bytes() -> float:
    """The most resident memory that this process has had, from Linux's high-water mark; NaN elsewhere."""
    status = Path("/proc/self/status")
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) if status.exists() else float("nan")


def _ours(files: list[Path], persisted: bool = False) -> dict[str, Any]:
    import dask.dataframe as dd
    from dask.callbacks import Callback

    passes, sizes = [], [0]

    def measure(key: Any, result: Any, *_: Any) -> None:
        # The first pass merges the sample, and the others only sums.
        if "merge-glmlite" in str(key) and len(passes) > 1:
            sizes.append(len(pickle.dumps(result)))

    dd.read_parquet(files[:1]).compute()  # Imports are not timed.
    str(gl.fit(FORMULA, dd.from_pandas(next(_simulated(ROWS_IN_A_FILE, Kind())), 1), "binomial").summary())
    started = time.perf_counter()
    frame = dd.read_parquet(files)
    frame = frame.persist() if persisted else frame
    with Callback(start=lambda _: passes.append(None), posttask=measure):
        model = gl.fit(FORMULA, frame, "binomial")
        str(model.summary())
    seconds = time.perf_counter() - started
    assert model.converged and model.nobs == len(files) * ROWS_IN_A_FILE
    return {
        "seconds": seconds,
        "passes": len(passes),
        "statistics": max(sizes),
        "peak": _peak_bytes(),
        "threads": thread_count(),
        "params": model.params.to_numpy(),
        "errors": model.bse.to_numpy(),
    }


def _in_memory(files: list[Path]) -> dict[str, Any]:
    model = gl.fit(FORMULA, pd.concat(map(pd.read_parquet, files), ignore_index=True), "binomial")
    return {"params": model.params.to_numpy(), "errors": model.bse.to_numpy()}


def _design(partition: pd.DataFrame) -> np.ndarray:
    """The matrix that dask-glm needs, with the intercept first."""
    codes = partition["group"].cat.codes.to_numpy()
    return np.c_[np.ones(len(codes)), partition[NUMBERS].to_numpy(), codes[:, None] == np.arange(1, len(LEVELS))]


def _theirs(files: list[Path], solver: str, persisted: bool, patience: float) -> dict[str, Any] | None:
    """With no penalty, and otherwise its defaults; None if it takes too long. It is told the files' lengths."""
    import dask
    import dask.array as da
    import dask.dataframe as dd
    from dask.callbacks import Callback
    from dask_glm.estimators import LogisticRegression

    warnings.simplefilter("ignore")
    dd.read_parquet(files[:1]).compute()  # Imports are not timed.
    started = time.perf_counter()
    pieces, width = dd.read_parquet(files).to_delayed(), len(NUMBERS) + len(LEVELS)
    x = da.concatenate([da.from_delayed(dask.delayed(_design)(p), (ROWS_IN_A_FILE, width), float) for p in pieces])
    y = da.concatenate([da.from_delayed(p["y"].to_numpy(float), (ROWS_IN_A_FILE,), float) for p in pieces])
    x, y = dask.persist(x, y) if persisted else (x, y)

    def give_up(*_: Any) -> None:
        if time.perf_counter() - started > patience:
            raise TimeoutError

    try:
        with Callback(start=give_up):
            params = np.asarray(LogisticRegression(solver=solver, lamduh=0.0, fit_intercept=False).fit(x, y).coef_)
    except TimeoutError:
        return None
    return {"seconds": time.perf_counter() - started, "peak": _peak_bytes(), "params": params}


def _growth(folder: Path, rows: int, fit: dict[str, Any]) -> dict[str, str]:
    return {
        "rows": f"{rows:,}",
        "GB on disk": f"{sum(file.stat().st_size for file in _files(folder, rows)) / 1e9:.2f}",
        "GB as a frame": f"{rows * BYTES_IN_A_ROW / 1e9:.2f}",
        "seconds": f"{fit['seconds']:.1f}",
        "reads": f"{fit['passes']}",
        "seconds a read": f"{fit['seconds'] / fit['passes']:.2f}",
        "kB of statistics": f"{fit['statistics'] / 1e3:.1f}",
        "peak MB": f"{fit['peak'] / 1e6:.0f}",
    }


def _gap(fit: dict[str, Any], ours: dict[str, Any]) -> float:
    return np.abs((fit["params"] - ours["params"]) / ours["errors"]).max()


def _take_turns(files: list[Path], solvers: Sequence[str], persisted: bool, patience: float) -> dict[str, Any]:
    """Each one's fit, with its median time. A solver that is too slow, or that disagrees, runs only once."""

    def once(solver: str) -> dict[str, Any] | None:
        if solver == "glmlite":
            return in_fresh_process(_ours, files, persisted)
        return in_fresh_process(_theirs, files, solver, persisted, patience)

    fits = {solver: once(solver) for solver in ("glmlite", *solvers)}
    times = {solver: [fit["seconds"]] for solver, fit in fits.items() if fit and _gap(fit, fits["glmlite"]) < AGREEMENT}
    for _ in range(TURNS - 1):
        for solver, own in times.items():
            own.append(fit["seconds"] if (fit := once(solver)) else patience)
    return fits | {solver: fits[solver] | {"seconds": median(own)} for solver, own in times.items()}


def _compare(files: list[Path], solvers: Sequence[str], persisted: bool, patience: float) -> None:
    fits = _take_turns(files, solvers, persisted, patience)
    ours, table, agreeing = fits["glmlite"], [], {}
    for solver, fit in fits.items():
        label = solver + " (default)" * (solver == "admm")
        if fit is None:
            table.append(
                {"solver": label, "seconds": f"> {patience:g}", "ratio": f"> {patience / ours['seconds']:.0f}"}
            )
            continue
        gap, ratio = _gap(fit, ours), fit["seconds"] / ours["seconds"]
        if fit is not ours and gap < AGREEMENT:
            agreeing[solver] = ratio
        table.append(
            {
                "solver": label,
                "seconds": f"{fit['seconds']:.1f}",
                "ratio": f"{ratio:.1f}",
                "peak MB": f"{fit['peak'] / 1e6:.0f}",
                "largest gap, in standard errors": f"{gap:.1g}",
            }
        )
    where = "read once and persisted in memory" if persisted else "read from Parquet in each pass"
    print_table(f"Against dask-glm: {len(files) * ROWS_IN_A_FILE:,} rows, {where}", table)
    if agreeing:
        fastest = min(agreeing, key=agreeing.__getitem__)
        print(f"\nIts fastest solver with the same coefficients is {fastest}: {agreeing[fastest]:.1f} times our time.")
    else:
        print("\nNone of these solvers reaches the same coefficients in time.")


def _of_kind(name: str, rows: int, patience: float) -> dict[str, str]:
    """One turn each. The distances are from the estimate in memory, in its standard errors."""
    with tempfile.TemporaryDirectory(prefix="glmlite-scale-") as folder:
        _write(Path(folder), rows, KINDS[name])
        files = _files(Path(folder), rows)
        exact, ours = _in_memory(files), in_fresh_process(_ours, files)
        theirs = in_fresh_process(_theirs, files, "newton", False, patience)
    return {
        "files": name,
        "reads": f"{ours['passes']}",
        "distance": f"{_gap(ours, exact):.0e}",
        "seconds": f"{ours['seconds']:.2f}",
        "newton": f"{theirs['seconds']:.1f}" if theirs else f"> {patience:g}",
        "its distance": f"{_gap(theirs, exact):.0e}" if theirs else "",
        "ratio": f"{theirs['seconds'] / ours['seconds']:.1f}" if theirs else f"> {patience / ours['seconds']:.0f}",
    }


def _estimate(rows: int, fit: dict[str, Any]) -> str:
    """Each worker reads its share at the measured rate. One scheduler hands out every task, and is not overlapped."""
    billion, workers, seconds_a_task, bytes_a_second = 1e9, 100, 1e-3, 1e8
    files = billion / ROWS_IN_A_FILE
    work = fit["seconds"] / fit["passes"] * billion / rows / workers
    scheduling = files * (2 + 1 / 7) * seconds_a_task
    moving = files * fit["statistics"] / bytes_a_second
    sampling = SAMPLED_SHARE * billion * BYTES_IN_A_ROW / workers / bytes_a_second
    return (
        f"An estimate, not a measurement: a billion rows on {workers} such machines ({fit['threads']} "
        f"threads each) take {fit['passes']} passes of {work:.1f} s of work, {scheduling:.1f} s of scheduling at "
        f"{1e3 * seconds_a_task:g} ms a task, and {moving:.1f} s to move the statistics at {bytes_a_second / 1e6:g} "
        f"MB/s, with {sampling:.1f} s for each to hand on its sample: about "
        f"{fit['passes'] * (work + scheduling + moving) + sampling:.0f} s, if the storage keeps up."
    )


def run(
    sizes: Sequence[int] = (5_000_000, 50_000_000),
    compared: Sequence[int] = (1_000_000, 5_000_000),
    solvers: Sequence[str] = SOLVERS,
    patience: float = 30,
) -> None:
    """Print each table: fits of `sizes` rows, and of `compared` rows in `solvers` that each get `patience` seconds.

    The least of the `compared` sizes is also persisted, and fitted to each kind of files.
    """
    most = max(*sizes, *compared)
    if any(rows % ROWS_IN_A_FILE or rows < 2 * ROWS_IN_A_FILE for rows in (*sizes, *compared)):
        raise SystemExit(f"Each size must be a multiple of {ROWS_IN_A_FILE:,} rows, and at least two files.")
    needed, free = 1.3 * most * BYTES_IN_A_ROW, shutil.disk_usage(tempfile.gettempdir()).free
    if needed > free:
        raise SystemExit(f"This needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free. Set TMPDIR.")
    with tempfile.TemporaryDirectory(prefix="glmlite-scale-") as name:
        folder = Path(name)
        in_fresh_process(_write, folder, most, Kind())
        fits = {rows: in_fresh_process(_ours, _files(folder, rows)) for rows in sizes}
        print_table(
            f"A logistic fit of {len(NUMBERS) + len(LEVELS)} coefficients to simulated Parquet files",
            [_growth(folder, rows, fit) for rows, fit in fits.items()],
        )
        if any(fit["peak"] > MEMORY_ALLOWED for fit in fits.values()):
            raise SystemExit(f"The process used more than the {MEMORY_ALLOWED / 1e9:g} GB allowed.")
        print(f"\n{_estimate(max(sizes), fits[max(sizes)])}")
        for rows in compared:
            _compare(_files(folder, rows), solvers, False, patience)
        _compare(_files(folder, min(compared)), solvers, True, patience)
    print_table(
        f"A fit and its summary, on {min(compared):,} rows, against the fit in memory and dask-glm's newton",
        [_of_kind(name, min(compared), patience) for name in KINDS],
    )
