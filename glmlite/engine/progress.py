"""A progress line for long work, shown in a terminal or a notebook and never in a pipe."""

import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TextIO, TypeVar

Item = TypeVar("Item")

# Work that ends sooner shows nothing, since nobody has yet wondered whether it goes on.
DELAY_SECONDS = 2.0
# Often enough to look continuous, and seldom enough not to flood a notebook.
_REDRAW_SECONDS = 0.1


class _Task:
    """The outermost long computation in this thread. Its line appears only once it has proved slow."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.status = ""
        self.counting = False
        self.started = time.monotonic()
        self.due = self.started + DELAY_SECONDS
        self.width = 0

    def pulse(self) -> None:
        if (now := time.monotonic()) < self.due:
            return
        self.due = now + _REDRAW_SECONDS
        minutes, seconds = divmod(int(now - self.started), 60)
        line = f"{self.label} [{minutes:02}:{seconds:02}{self.status and ', '}{self.status}]"
        # A line that wraps could not be written over.
        line = line[: shutil.get_terminal_size().columns - 1].ljust(self.width)
        self.width = len(line)
        _show(f"\r{line}")

    def erase(self) -> None:
        if self.width:
            _show(f"\r{' ' * self.width}\r")


_current: ContextVar[_Task | None] = ContextVar("glmlite_task", default=None)


def _watched_stream() -> TextIO | None:
    if type(sys.stderr).__module__.startswith("ipykernel"):
        # A notebook shows stderr in red, as if something had gone wrong.
        return sys.stdout
    return sys.stderr if sys.stderr.isatty() else None


def _show(text: str) -> None:
    # The stream may be closed, absent or any object at all, and no result may depend on it.
    with suppress(Exception):
        if stream := _watched_stream():
            stream.write(text)
            stream.flush()


@contextmanager
def task(label: str) -> Iterator[None]:
    """Show progress under `label`."""
    own = _Task(label)
    token = _current.set(own)
    try:
        yield
    finally:
        _current.reset(token)
        own.erase()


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
