"""What an engine takes from its process, and from its container."""

import gc
import threading
from types import SimpleNamespace

import pytest

from speech import Antiphon
from speech.cli.main import main
from speech.models.catalogue import CATALOGUE
from speech.runtime import heap, machine
from tests.support import stand_ins


def test_only_a_server_changes_malloc_and_the_collector(monkeypatch):
    calls = []
    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    monkeypatch.delenv("MALLOC_ARENA_MAX", raising=False)
    monkeypatch.setattr(heap, "claimed", False)
    monkeypatch.setattr(
        heap, "_glibc", lambda name, *_: calls.append((name, threading.current_thread().name))
    )
    for name in ("freeze", "unfreeze"):
        monkeypatch.setattr(gc, name, lambda name=name: calls.append((name, "")))

    async def load(context):
        async with context.borrow("echo"):
            pass

    with Antiphon() as app:
        app._engine.run(load).result()
    assert [name for name, _ in calls] == ["malloc_trim"] and calls[0][1] != "antiphon-engine"
    assert main(lambda engine, *_: engine.run(load).result(), ["serve"]) == 0
    assert {"mallopt", "freeze"} < {name for name, _ in calls}


@pytest.mark.parametrize(
    ("files", "memory", "cores"),
    [
        ({}, (60, 100), 16),
        ({"memory.max": "max", "memory.stat": "anon 10", "cpu.max": "max 100000"}, (60, 100), 16),
        ({"memory.max": "40", "memory.stat": "anon 10\nfile 25", "cpu.max": "150000 100000"}, (30, 40), 2),
        (
            {
                "memory/memory.limit_in_bytes": "40",
                "memory/memory.stat": "rss 5\ntotal_rss 10",
                "cpu/cpu.cfs_quota_us": "400000",
                "cpu/cpu.cfs_period_us": "100000",
            },
            (30, 40),
            4,
        ),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, (60, 100), 16),
    ],
)
def test_memory_and_cores_keep_to_a_containers_limits(monkeypatch, tmp_path, files, memory, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=60, total=100))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    assert (machine.memory(), machine.cores()) == (memory, cores)
