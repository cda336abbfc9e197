"""The BLAS in use: its kernels, and a hold on its threads, which would compete with ours and reorder sums."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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


def _disown(library: Any) -> None:
    """From threadpoolctl 3.8, the thread that sets OpenBLAS's limit owns it, and others are ignored until this."""
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread(force=True)


def _set_limits(limits: dict[Any, int]) -> None:
    for library, threads in limits.items():
        _disown(library)
        library.set_num_threads(threads)
        _disown(library)


class BlasHold:
    """Holds each BLAS to one thread, in the threads that compute.

    A limit that is a thread's own, as in MKL and OpenBLAS on OpenMP, is lowered and restored by each holder. One that
    is the process's, as in OpenBLAS on pthreads, is lowered by the first holder and restored by the last.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._process_limits: dict[Any, int] = {}
        self._is_shared: dict[Any, bool] = {}

    @contextmanager
    def __call__(self) -> Iterator[None]:
        own_limits: dict[Any, int] = {}
        try:
            with self._lock:
                self._holders += 1
                for library in _libraries():
                    if (threads := library.num_threads or 1) > 1:
                        (self._process_limits if self._shares_limit(library) else own_limits)[library] = threads
                        _set_limits({library: 1})
            yield
        finally:
            with self._lock:
                _set_limits(own_limits)
                self._holders = max(self._holders - 1, 0)
                if not self._holders:
                    self._restore_process()

    def _shares_limit(self, library: Any) -> bool:
        """Whether the limit is the process's. To restore it as a thread's own leaves either kind as it was found."""
        if library not in self._is_shared:
            _disown(library)
            try:
                self._is_shared[library] = library.info(debugging_info=True)["thread_limit_scope"] == "process"
            except RuntimeError:  # threadpoolctl needs another thread to find out, and Python may give none.
                return False
        return self._is_shared[library]

    def _restore_process(self) -> None:
        _set_limits(self._process_limits)
        self._process_limits.clear()

    def forget_holders(self) -> None:
        """Start afresh in a forked child, where the threads that held BLAS do not exist."""
        self._restore_process()
        self._lock = threading.Lock()
        self._holders = 0


single_threaded_blas = BlasHold()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.forget_holders)
