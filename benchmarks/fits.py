"""The time from a frame and a formula to standard errors, for glmlite and its peers."""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import psutil

from benchmarks.measure import fresh_process, has_r, median_seconds, peak_megabytes, print_table, run_r, write_for_r
from benchmarks.peers import CONTESTANTS, Answer
from benchmarks.workloads import Workload

PEERS = ("glum", "scikit-learn", "statsmodels", "R", "fixest")
# About how many copies of the full dummy matrix these hold at once.
_DENSE_COPIES = {"statsmodels": 12, "R": 8}
# The peers stop earlier than R does, each by its own rule.
_AGREEMENT = 5e-3
_TURNS = 21


class Timing(NamedTuple):
    """One contestant on one workload."""

    seconds: float
    megabytes: float
    answer: Answer


class _Contestant:
    """One package in a process of its own, where no other's threads, caches or memory are."""

    _loaded: ClassVar[list[Callable[[], Callable[[], Answer]]]] = []

    def __init__(self, name: str, workload: Workload, file: Path, processes: ExitStack) -> None:
        self.process = processes.enter_context(fresh_process())
        self.megabytes, self.answer = self.process.submit(self._load, name, workload, file).result()
        self.times: list[float] = []

    @classmethod
    def _load(cls, name: str, workload: Workload, file: Path) -> tuple[float, Answer]:
        """A small fit pays for the imports, and a whole one shows the memory."""
        warnings.simplefilter("ignore")
        warm_up = Workload(3000, 2, (3, 40), workload.family, workload.link)
        CONTESTANTS[name](warm_up, warm_up.frame())
        cls._loaded.append(partial(CONTESTANTS[name], workload, pd.read_pickle(file)))
        answers = []
        return peak_megabytes(lambda: answers.append(cls._loaded[0]())), answers[0]()

    @classmethod
    def _time(cls) -> float:
        seconds, _ = median_seconds(cls._loaded[0], least=1, seconds=0.6)
        # Let this package's BLAS threads stop spinning before the next one's turn.
        time.sleep(0.2)
        return seconds

    def take_turn(self) -> None:
        if sum(self.times) < 6:
            self.times.append(self.process.submit(self._time).result())


def _time_in_python(names: list[str], workload: Workload, file: Path) -> dict[str, Timing]:
    """The packages take turns, so that a machine whose speed drifts treats them alike."""
    with ExitStack() as processes:
        contestants = {name: _Contestant(name, workload, file, processes) for name in names}
        for _ in range(_TURNS):
            for contestant in contestants.values():
                contestant.take_turn()
    return {name: Timing(median(each.times), each.megabytes, each.answer) for name, each in contestants.items()}


def _time_in_r(name: str, workload: Workload, folder: Path) -> Timing:
    formula, absorbs = workload.formula, name == "fixest" and bool(workload.factors) and not workload.interactions
    if absorbs:
        formula = f"y ~ {' + '.join(workload.numbers) or 1} | {' + '.join(workload.factors)}"
    found = run_r(
        "fits.R", "glm" if name == "R" else name, folder, formula, workload.family, workload.link or "default"
    )
    return Timing(
        found["seconds"],
        found["megabytes"],
        Answer(np.array(found["fitted"]), None if absorbs else np.array(found["errors"])),
    )


def _reason_to_skip(name: str, workload: Workload) -> str | None:
    if 8 * workload.rows * workload.columns * _DENSE_COPIES.get(name, 0) > psutil.virtual_memory().available:
        return "too large"
    if name in ("R", "fixest") and not has_r(*([name] if name == "fixest" else [])):
        return "not installed"
    return "no probit" if workload.link == "probit" and name in ("glum", "scikit-learn") else None


def _check(name: str, theirs: Answer, ours: Answer) -> None:
    """Stop if a peer fitted another model. Packages order their coefficients differently."""
    np.testing.assert_allclose(theirs.fitted, ours.fitted, _AGREEMENT, err_msg=f"{name}'s fitted values")
    if theirs.errors is not None:
        expected = np.sort(ours.errors)
        # glum multiplies its covariance by n / (n - p).
        found = np.sort(theirs.errors) / (np.median(theirs.errors) / np.median(expected) if name == "glum" else 1)
        np.testing.assert_allclose(found, expected, _AGREEMENT, err_msg=f"{name}'s standard errors")


def _contest(workload: Workload, peers: Sequence[str]) -> dict[str, Timing | str]:
    skipped = {name: reason for name in peers if (reason := _reason_to_skip(name, workload))}
    names = ["glmlite", *(name for name in peers if name not in skipped)]
    with tempfile.TemporaryDirectory() as folder:
        frame = workload.frame()
        frame.to_pickle(pickled := Path(folder) / "frame.pickle")
        write_for_r(frame, Path(folder))
        timings = _time_in_python([name for name in names if name in CONTESTANTS], workload, pickled)
        for name in names:
            if name not in CONTESTANTS:
                timings[name] = _time_in_r(name, workload, Path(folder))
    for name in names[1:]:
        _check(name, timings[name].answer, timings["glmlite"].answer)
    return {name: (timings | skipped)[name] for name in ("glmlite", *peers)}


def run(workloads: dict[str, Workload], peers: Sequence[str]) -> None:
    """Print times and peak memory. The ratio is to the faster of glum and scikit-learn, or else the fastest peer."""
    times, memory = [], []
    for label, workload in workloads.items():
        print(f"timing {label}", file=sys.stderr)
        results = _contest(workload, peers)
        seconds = {name: result.seconds for name, result in results.items() if isinstance(result, Timing)}
        ours = seconds.pop("glmlite")
        rivals = [seconds[name] for name in ("glum", "scikit-learn") if name in seconds] or list(seconds.values())
        cells = {
            name: result if isinstance(result, str) else f"{result.seconds:.3g}" for name, result in results.items()
        }
        times.append({"workload": label, **cells, "ratio": f"{min(rivals) / ours:.1f}" if rivals else ""})
        memory.append(
            {"workload": label}
            | {name: f"{result.megabytes:,.0f}" for name, result in results.items() if isinstance(result, Timing)}
        )
    print_table("Seconds from frame and formula to standard errors (the answers agree)", times)
    print_table("Peak memory beyond the frame, MB", memory)
