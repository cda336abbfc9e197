"""How large a formula and its design may be."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MOST_NESTING = 200
MOST_TERMS = 20_000
MOST_COLUMNS = 100_000

# A level of nesting takes a call for each precedence of operator in it, and a few more.
_CALLS = 20 * MOST_NESTING
_LOCK = threading.Lock()


@contextmanager
def room_to_nest() -> Iterator[None]:
    """Lend Python's recursion limit what the deepest formula needs, however deep the caller already is."""
    with _LOCK:
        sys.setrecursionlimit(sys.getrecursionlimit() + _CALLS)
    try:
        yield
    finally:
        with _LOCK:
            sys.setrecursionlimit(sys.getrecursionlimit() - _CALLS)
