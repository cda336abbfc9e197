"""The hold on BLAS's threads, for limits that are a thread's own and for those that are the process's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import LibController, threadpool_info, threadpool_limits

from glmlite.engine import blas
from glmlite.engine.threads import as_worker, computing, map_in_order


class Library(LibController):
    """A BLAS of eight threads, which keeps its limit in `store`."""

    user_api = internal_api = "blas"

    def __init__(self, store):
        self.store = store

    def get_version(self):
        return None

    def get_num_threads(self):
        return getattr(self.store, "limit", 8)

    def set_num_threads(self, limit):
        self.store.limit = limit


@pytest.fixture
def libraries(monkeypatch):
    """One like MKL, and one like OpenBLAS on pthreads."""
    both = [Library(threading.local()), Library(SimpleNamespace())]
    monkeypatch.setattr(blas, "_libraries", lambda: both)
    return both


def limits(libraries):
    return [library.num_threads for library in libraries]


def overlapping(read, prepare=lambda: None):
    """What two threads read as the first and then the second ends its computation. Both stay alive."""
    first, second = computing("First"), computing("Second")
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        other.submit(prepare).result()
        seen = []
        for thread, step in [
            (one, first.__enter__),
            (other, second.__enter__),
            (one, lambda: first.__exit__(None, None, None)),
            (other, lambda: second.__exit__(None, None, None)),
        ]:
            thread.submit(step).result()
            seen.append((one.submit(read).result(), other.submit(read).result()))
    return seen[1:]


@pytest.mark.parametrize("own", [1, 3, 8])
def test_overlapping_computations_hold_and_restore_both_kinds(libraries, own):
    both, second, neither = overlapping(lambda: limits(libraries), lambda: libraries[0].set_num_threads(own))
    assert both == ([1, 1], [1, 1])
    assert second == ([8, 1], [1, 1])
    assert neither == ([8, 8], [own, 8])


def test_overlapping_computations_hold_and_restore_the_real_blas(monkeypatch):
    # So that the scope of each limit is asked for here, while this thread owns the limit.
    monkeypatch.setattr(blas.single_threaded_blas, "_is_shared", {})

    def read():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2), ThreadPoolExecutor(1) as fresh:
        before = fresh.submit(read).result()
        both, second, neither = overlapping(read)
    assert both[0] | both[1] | second[1] <= {1}
    assert neither == (before, before)


def test_helpers_are_held(libraries):
    together = threading.Barrier(3)

    def work(_):
        together.wait(60)
        return limits(libraries)

    with computing("Working", threads=3):
        assert list(map_in_order(work, range(3))) == [[1, 1]] * 3
    assert limits(libraries) == [8, 8]


def test_another_schedulers_worker_is_held_and_restored(libraries):
    with ThreadPoolExecutor(1) as worker, computing("Working"):
        assert worker.submit(as_worker, limits, libraries).result() == [1, 1]
        assert worker.submit(limits, libraries).result() == [8, 1]
        assert as_worker(limits, libraries) == limits(libraries) == [1, 1]
    assert limits(libraries) == [8, 8]


def test_the_hold_needs_no_thread_and_ends_with_an_error(libraries, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(ValueError, match=r"\[1, 1\]"), computing("Working"):
        raise ValueError(limits(libraries))
    assert limits(libraries) == [8, 8]
