"""The BLAS in use: its kernels, and a hold on its threads, which would compete with ours and reorder sums."""

import os
import threading
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 - scipy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def has_small_kernels() -> bool:
    """Whether small products have kernels of their own, as in OpenBLAS on processors with AVX-512."""
    kernels = {getattr(library, "architecture", None) for library in _libraries()}
    return bool(kernels) and kernels <= {"SkylakeX", "Cooperlake", "SapphireRapids"}


class BlasHold:
    """BLAS's thread count is the whole process's, so the first holder lowers it and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._before = [(library, library.num_threads) for library in _libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            if self._holders == 1:
                self._restore()
            self._holders = max(self._holders - 1, 0)

    def _restore(self) -> None:
        for library, threads in self._before:
            library.set_num_threads(threads)

    def forget_holders(self) -> None:
        """Start afresh in a forked child, where the threads that held BLAS do not exist."""
        if self._holders:
            self._restore()
        self._lock = threading.Lock()
        self._holders = 0


single_threaded_blas = BlasHold()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.forget_holders)
