"""A progress line for long work, shown in a terminal or a notebook and never in a pipe."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

DELAY_SECONDS = 2.0


class _Task:
    """The outermost long computation in this thread. Its line appears only once it has proved slow."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.status = ""
        self.counting = False
        self.started = time.monotonic()
        self.bar: Any = None

    def pulse(self) -> None:
        if self.bar is None:
            if time.monotonic() - self.started < DELAY_SECONDS or not _is_watched():
                return
            from tqdm import tqdm

            # A notebook shows stderr in red, as if something had gone wrong.
            stream = sys.stdout if _in_notebook() else sys.stderr
            self.bar = tqdm(
                desc=self.label, bar_format="{desc} [{elapsed}{postfix}]", leave=False, miniters=0, file=stream
            )
            self.bar.start_t -= time.monotonic() - self.started
        self.bar.set_postfix_str(self.status, refresh=False)
        self.bar.update(0)


_current: ContextVar[_Task | None] = ContextVar("glmlite_task", default=None)


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _is_watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def task(label: str) -> Iterator[None]:
    """Show progress under `label`."""
    own = _Task(label)
    token = _current.set(own)
    try:
        yield
    finally:
        _current.reset(token)
        if own.bar is not None:
            own.bar.close()


def pulse() -> None:
    """Note that work goes on."""
    if running := _current.get():
        running.pulse()


def iteration(number: int, deviance: float) -> None:
    """Show an iteration, unless the task is counting larger steps."""
    if running := _current.get():
        if not running.counting:
            running.status = f"iteration {number}, deviance {deviance:.8g}"
        running.pulse()


def counted(items: Sequence[Item], noun: str) -> Iterator[Item]:
    """Yield the items, showing how many are done."""
    running = _current.get()
    if running is None or running.counting:
        yield from items
        return
    running.counting = True
    try:
        for done, item in enumerate(items):
            running.status = f"{noun} {done + 1} of {len(items)}"
            yield item
    finally:
        running.counting = False
