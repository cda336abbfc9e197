"""The processors and memory that this process may use."""

import math
import os
import sys
from pathlib import Path

from glmlite.errors import LimitError

_CGROUP = Path("/sys/fs/cgroup")
# All that a browser's Python can address. It has no psutil.
_WEBASSEMBLY_BYTES = 2**32
# Any process can hold 128 MB, so smaller work is spared the import of psutil and the reading of limits.
_ALWAYS_AVAILABLE_BYTES = 2**27


def _cgroup_numbers(*files: str) -> list[int]:
    """The positive numbers in a container's control files. No limit is written as "max" or -1."""
    paths = [_CGROUP / name for name in files]
    words = [word for path in paths if os.access(path, os.R_OK) for word in path.read_text().split()]
    return [int(word) for word in words if word.isdigit()]


def cpu_allowance() -> int:
    """The least of the CPU affinity, a container's quota, and ``OMP_NUM_THREADS``, which joblib sets."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quota = _cgroup_numbers("cpu.max") or _cgroup_numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if len(quota) == 2:
        limits.append(math.ceil(quota[0] / quota[1]))
    if (requested := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        limits.append(int(requested))
    return max(min(limits), 1)


def memory_allowance() -> float:
    """The least of the physical memory, a container's limit and the address space left, in bytes."""
    if sys.platform == "emscripten":
        return _WEBASSEMBLY_BYTES
    import psutil

    limits: list[float] = [psutil.virtual_memory().total]
    limits += _cgroup_numbers("memory.max", "memory/memory.limit_in_bytes")
    # Windows has no limit on address space, and macOS does not enforce its own.
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
    return min(limits)


def require_memory(numbers: float, what: str, way_out: str) -> None:
    """Refuse work that needs more `numbers` at once than the process can hold."""
    needed = 8 * numbers
    if needed > _ALWAYS_AVAILABLE_BYTES and needed > (allowed := memory_allowance()):
        raise LimitError(
            f"{what} needs about {needed / 2**30:,.1f} GB of memory, "
            f"and this process may use {allowed / 2**30:,.1f} GB. {way_out}"
        )
