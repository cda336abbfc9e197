"""The threads that visit blocks."""

import concurrent.futures
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from glmlite.engine import progress
from glmlite.engine.blas import single_threaded_blas
from glmlite.engine.machine import cpu_allowance

Item = TypeVar("Item")
T = TypeVar("T")

# Just under 32 MiB, the largest allocation whose release raises glibc's threshold for mapping memory afresh.
_SCRATCH_ENTRIES = 4_000_000


class _Pool:
    """The helper threads of one computation. They start when first needed and end with it, so no fork inherits them."""

    def __init__(self, threads: int | None) -> None:
        self.requested = threads

    @cached_property
    def size(self) -> int:
        return self.requested or cpu_allowance()

    @cached_property
    def helpers(self) -> Executor:
        # This is imported only now, because Python refuses to once the main thread has ended.
        return concurrent.futures.ThreadPoolExecutor(self.size - 1, "glmlite")

    def submit(self, job: Callable[[], None], most: int) -> list[Future[None]]:
        """Give a job to at most so many helpers. Where Python gives no more threads, the pool keeps those it has."""
        futures: list[Future[None]] = []
        try:
            for _ in range(min(self.size - 1, most)):
                futures.append(self.helpers.submit(job))
        except RuntimeError:
            self.size = len(futures) + 1
        return futures

    def shutdown(self) -> None:
        if "helpers" in vars(self):
            self.helpers.shutdown()


_pool: ContextVar[_Pool | None] = ContextVar("glmlite_pool", default=None)


@contextmanager
def computing(label: str, threads: int | None = None) -> Iterator[None]:
    """The setting of every public computation: threads, repeatable sums, no numpy warnings, progress if it is long.

    Inside another computation it changes nothing. Outside any, blocks are visited by the calling thread alone.
    """
    if _pool.get():
        yield
        return
    _keep_scratch_memory()
    pool = _Pool(threads)
    token = _pool.set(pool)
    try:
        with single_threaded_blas(), np.errstate(all="ignore"), progress.task(label):
            yield
    finally:
        _pool.reset(token)
        pool.shutdown()


def thread_count() -> int:
    """How many threads the current computation may use."""
    return (_pool.get() or _Pool(None)).size


def as_worker(work: Callable[[Item], T], item: Item) -> T:
    """Do one piece of a computation whose threads and progress are another scheduler's business."""

    def alone() -> T:
        with single_threaded_blas(), np.errstate(all="ignore"):
            return work(item)

    _keep_scratch_memory()
    return Context().run(alone)


@cache
def _keep_scratch_memory() -> None:
    """Free one large, untouched array. glibc then keeps smaller ones for reuse, instead of faulting each in anew."""
    np.empty(_SCRATCH_ENTRIES)


def map_in_order(work: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
    """Apply `work` to each item, on the computation's threads, and yield the results in the items' order."""
    pool = _pool.get()
    if pool and len(items) > 1 and pool.size > 1:
        yield from _share(work, items, pool)
        return
    for item in items:
        yield work(item)
        progress.pulse()


def _share(work: Callable[[Item], T], items: Sequence[Item], pool: _Pool) -> Iterator[T]:
    """The caller works too, and merges between its own items, so few results wait in memory."""
    results = {position: Future[T]() for position in range(len(items))}
    pending = iter(range(len(items)))

    def take_one() -> bool:
        if (position := next(pending, None)) is None:
            return False
        try:
            results[position].set_result(work(items[position]))
        except Exception as error:
            results[position].set_exception(error)
        return True

    def take_all() -> None:
        with single_threaded_blas(), np.errstate(all="ignore"):
            while take_one():
                pass

    futures = pool.submit(take_all, len(items) - 1)
    try:
        for position in range(len(items)):
            while not results[position].done() and take_one():
                progress.pulse()
            yield results[position].result()
            del results[position]
    finally:
        # After an error or Ctrl-C, each helper finishes only the item that it has.
        deque(pending, maxlen=0)
        wait([future for future in futures if not future.cancel()])
