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


class _Crew:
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

    def enlist(self, job: Callable[[], None], most: int) -> list[Future[None]]:
        """Give a job to at most so many helpers. Where Python gives no more threads, the crew is those it has."""
        helping: list[Future[None]] = []
        try:
            for _ in range(min(self.size - 1, most)):
                helping.append(self.helpers.submit(job))
        except RuntimeError:
            self.size = len(helping) + 1
        return helping

    def dismiss(self) -> None:
        if "helpers" in vars(self):
            self.helpers.shutdown()


_crew: ContextVar[_Crew | None] = ContextVar("glmlite_crew", default=None)


@contextmanager
def computing(label: str, threads: int | None = None) -> Iterator[None]:
    """The setting of every public computation: threads, repeatable sums, no numpy warnings, progress if it is long.

    Inside another computation it changes nothing. Outside any, blocks are visited by the calling thread alone.
    """
    if _crew.get():
        yield
        return
    _keep_scratch_memory()
    crew = _Crew(threads)
    token = _crew.set(crew)
    try:
        with single_threaded_blas(), np.errstate(all="ignore"), progress.task(label):
            yield
    finally:
        _crew.reset(token)
        crew.dismiss()


def thread_count() -> int:
    """How many threads the current computation may use."""
    return (_crew.get() or _Crew(None)).size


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
    np.empty(4_000_000)


def map_in_order(work: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
    """Apply `work` to each item, on the computation's threads, and yield the results in the items' order."""
    crew = _crew.get()
    if crew and len(items) > 1 and crew.size > 1:
        yield from _share(work, items, crew)
        return
    for item in items:
        yield work(item)
        progress.pulse()


def _share(work: Callable[[Item], T], items: Sequence[Item], crew: _Crew) -> Iterator[T]:
    """The caller works too, and merges between its own items, so few results wait in memory."""
    results = {position: Future[T]() for position in range(len(items))}
    tickets = iter(range(len(items)))

    def take_one() -> bool:
        if (position := next(tickets, None)) is None:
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

    helping = crew.enlist(take_all, len(items) - 1)
    try:
        for position in range(len(items)):
            while not results[position].done() and take_one():
                progress.pulse()
            yield results[position].result()
            del results[position]
    finally:
        # After an error or Ctrl-C, each helper finishes only the item that it has.
        deque(tickets, maxlen=0)
        wait([helper for helper in helping if not helper.cancel()])
