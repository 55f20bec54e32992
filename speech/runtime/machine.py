"""The memory and cores that this process may use: the machine's, within its container's limits."""

import math
import os
import re
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def memory() -> tuple[int, int]:
    """Bytes that are free, and bytes in all. The page cache counts as free."""
    host = psutil.virtual_memory()
    limit = _read("memory.max", "memory/memory.limit_in_bytes").strip()
    total = min(host.total, int(limit)) if limit.isdecimal() else host.total
    used = re.search(r"^(?:anon|total_rss) (\d+)", _read("memory.stat", "memory/memory.stat"), re.MULTILINE)
    return max(0, min(host.available, total - (int(used[1]) if used else 0))), total


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = re.match(r"(\d+)\s+(\d+)", _read("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
    return min(count, math.ceil(int(quota[1]) / int(quota[2]))) if quota else count


def _read(*names: str) -> str:
    """Those of the files that exist: cgroup v2 has the first, and v1 the others."""
    return "".join((CGROUP / name).read_text("ascii") for name in names if os.access(CGROUP / name, os.R_OK))
