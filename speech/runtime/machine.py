"""The memory, cores and speed that this process may use: the machine's, within its container's limits."""

import math
import os
import re
import timeit
from functools import cache
from pathlib import Path

import numpy as np

CGROUP = Path("/sys/fs/cgroup")
REFERENCE_FLOPS = 95e9  # of the core on which the catalogue's costs were measured
MAX_THREADS = 4  # of one call into a light model's runtime. Memory limits the speed beyond that
THREAD_EXPONENT = 0.7  # twice the threads give 1.6 times the speed
MATRIX = 64  # BLAS multiplies matrices this small on one thread


def memory() -> tuple[int, int]:
    """Bytes that are free, and bytes in all. The page cache counts as free."""
    import psutil  # here, since the networks import the catalogue, and it this module

    host = psutil.virtual_memory()
    limit = _read("memory.max", "memory/memory.limit_in_bytes").strip()
    total = min(host.total, int(limit)) if limit.isdecimal() else host.total
    used = re.search(r"^(?:anon|total_rss) (\d+)", _read("memory.stat", "memory/memory.stat"), re.MULTILINE)
    free = min(host.available, total - (int(used[1]) if used else 0))
    if psutil.LINUX and (most := (process := psutil.Process()).rlimit(psutil.RLIMIT_DATA)[0]) > 0:
        free, total = min(free, most - process.memory_info().data), min(total, most)  # `ulimit -d`
    return max(0, free), total


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = re.match(r"(\d+)\s+(\d+)", _read("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
    return min(count, math.ceil(int(quota[1]) / int(quota[2]))) if quota else count


def speed() -> float:
    """Of a light model here, as a multiple of its speed on one reference core."""
    return _core_flops() / REFERENCE_FLOPS * min(cores(), MAX_THREADS) ** THREAD_EXPONENT


@cache
def _core_flops() -> float:
    """The best of several tries, which other programs disturb the least."""
    matrices = np.ones((MATRIX, MATRIX, MATRIX), np.float32)
    return 2 * MATRIX**4 / min(timeit.repeat(lambda: matrices @ matrices, number=1, repeat=20))


def _read(*names: str) -> str:
    """Those of the files that exist: cgroup v2 has the first, and v1 the others."""
    return "".join((CGROUP / name).read_text("ascii") for name in names if os.access(CGROUP / name, os.R_OK))
