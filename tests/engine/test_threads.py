"""Threads, memory, interruption and progress."""

import _thread
import io
import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import glmlite as gl
from glmlite.engine import machine, progress
from glmlite.engine.threads import computing, map_in_order


def simulated(rows, numbers, levels=40, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    frame["g"] = pd.Categorical(rng.integers(levels, size=rows))
    return frame.assign(y=rng.binomial(1, 1 / (1 + np.exp(0.5 - frame["x0"]))))


LARGE = simulated(150_000, 4)


def fit_large(threads=None):
    model = gl.fit("y ~ .", LARGE, "binomial", control=gl.Control(threads=threads))
    return np.r_[model.params, model.bse, model.deviance, model.llf].tolist()


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_results_do_not_depend_on_the_threads():
    with threadpool_limits(1):
        alone = fit_large(1)
    assert alone == fit_large(2) == fit_large(5)


def test_fits_in_several_threads_agree_and_restore_blas():
    expected = fit_large()
    with threadpool_limits(2):
        before = blas_threads()
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(fit_large, [2] * 4)) == [expected] * 4
        with pytest.raises(gl.GlmliteError):
            gl.fit("y ~ absent", LARGE)
        assert blas_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_fits():
    expected = fit_large(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_large, [2]).get(60) == expected


def test_the_pool_follows_the_allowance(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "cpu.max").write_text("max 100000")
    assert machine.cpu_allowance() == 16
    (tmp_path / "cpu.max").write_text("250000 100000")
    assert machine.cpu_allowance() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert machine.cpu_allowance() == 2


@pytest.mark.parametrize("spare", [0, 1])
def test_a_fit_makes_do_with_the_threads_that_it_can_start(monkeypatch, spare):
    expected, start, allowed = fit_large(4), threading.Thread.start, iter(range(spare))

    def start_if_allowed(thread):
        if next(allowed, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
    assert fit_large(4) == expected


AFTER_THE_MAIN_THREAD = """
import threading
import numpy as np
import glmlite as gl

def job():
    threading.main_thread().join()
    data = {"x": np.sin(np.arange(150_000)), "y": np.arange(150_000) % 3}
    print(len({gl.fit("y ~ x", data, "poisson", control=gl.Control(threads=n)).deviance for n in (2, 1)}))

threading.Thread(target=job).start()
"""


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    run = subprocess.run([sys.executable, "-c", AFTER_THE_MAIN_THREAD], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("1\n", "")


def fake_psutil(address_space=None):
    """A machine of 8 GB. psutil has resource limits on Linux, but not on Windows or macOS."""
    psutil = SimpleNamespace(virtual_memory=lambda: SimpleNamespace(total=8 * 2**30))
    if address_space:
        psutil.RLIMIT_AS, psutil.RLIM_INFINITY = 9, -1
        psutil.Process = lambda: SimpleNamespace(
            rlimit=lambda _: (address_space, -1), memory_info=lambda: SimpleNamespace(vms=2**30)
        )
    return psutil


@pytest.mark.parametrize(
    ("platform", "psutil", "container", "gigabytes"),
    [
        ("win32", fake_psutil(), None, 8),
        ("darwin", fake_psutil(), None, 8),
        ("linux", fake_psutil(-1), "max", 8),
        ("linux", fake_psutil(-1), str(2 * 2**30), 2),
        ("linux", fake_psutil(4 * 2**30), None, 3),
        ("emscripten", None, None, 4),
    ],
)
def test_the_memory_limit_on_each_platform(monkeypatch, tmp_path, platform, psutil, container, gigabytes):
    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setitem(sys.modules, "psutil", psutil)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    if container:
        (tmp_path / "memory.max").write_text(container)
    machine.require_memory(gigabytes * 2**27, "This", "")
    with pytest.raises(gl.LimitError, match=f"may use {gigabytes}.0 GB"):
        machine.require_memory(gigabytes * 2**27 + 1, "This", "")


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_leaves_the_other_blocks_and_no_thread(interruptible):
    visited, running = [], set(threading.enumerate())

    def work(item):
        visited.append(item)
        if item == 3:
            _thread.interrupt_main()
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt), computing("Working", threads=3):
        list(map_in_order(work, range(1000)))
    assert len(visited) < 500
    assert set(threading.enumerate()) <= running


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    fit_large()
    assert ("Fitting" in stream.getvalue()) if is_terminal else not stream.getvalue()


def closed_stream():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize(
    "stream",
    [
        None,
        object(),
        closed_stream(),
        SimpleNamespace(isatty=lambda: True, write=closed_stream().write),
        SimpleNamespace(isatty=lambda: True, write=io.BytesIO().write),
    ],
)
def test_a_fit_does_not_depend_on_its_progress_line(monkeypatch, stream):
    expected = fit_large()
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream)
    assert fit_large() == expected


def test_the_progress_line_fits_the_terminal_and_covers_the_last(monkeypatch):
    written = []
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(isatty=lambda: True, write=written.append, flush=lambda: None))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 1, 62, 62.01, 63]).__next__))
    monkeypatch.setenv("COLUMNS", "31")
    with progress.task("Fitting"):
        for number in 1, 2, 3:
            progress.iteration(number, 1.5)
        for _ in progress.counted("a", "term"):
            progress.pulse()
    assert written == ["\rFitting [01:02, iteration 2, d", "\rFitting [01:03, term 1 of 1]  ", f"\r{' ' * 30}\r"]


def test_prediction_builds_no_dummy_matrix():
    frame = simulated(100_000, 1, levels=500)
    model = gl.fit("y ~ .", frame, "binomial")
    tracemalloc.start()
    model.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(frame) * 20
