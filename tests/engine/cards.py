"""Pretended cards, with the figures that their drivers give."""

from functools import cache
from types import SimpleNamespace

import torch

from speech.engine import hardware

# Compute capability, GB of memory, its clock in MHz and its bus in bits.
CARDS = {
    "GTX 1080 Ti": ((6, 1), 11.7, 5505, 352),
    "T4": ((7, 5), 15.6, 5001, 256),
    "RTX 2060": ((7, 5), 6.2, 7001, 192),
    "RTX 3060": ((8, 6), 12.6, 7501, 192),
    "RTX 3070": ((8, 6), 8.3, 7001, 256),
    "RTX 4090": ((8, 9), 25.3, 10501, 384),
    "RTX 5090": ((12, 0), 33.7, 14001, 512),
    "L4": ((8, 9), 23.7, 6251, 192),
    "A2": ((8, 6), 15.7, 6251, 128),
    "H100": ((9, 0), 85.0, 2619, 5120),
    "Radeon 7900 XTX": ((11, 0), 25.7, 1249, 384),
    "Radeon 6800": ((10, 3), 17.1, 1000, 256),
}
MEASURED = {"Radeon 7900 XTX": 850e9, "Radeon 6800": 460e9, "MPS": 180e9}
BUILT = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120", "gfx1030", "gfx1100"]


def pretend(monkeypatch, *names, compiler=True):
    """Gives each device's free bytes, by torch's name, for the test to change."""
    cards = [_properties(name) for name in names if name != "MPS"]
    free = {f"cuda:{index}": card.total_memory - 5 * 10**8 for index, card in enumerate(cards)}
    for name, value in {
        "is_available": lambda: bool(cards),
        "device_count": lambda: len(cards),
        "get_device_properties": cards.__getitem__,
        "get_device_capability": lambda device: CARDS[names[device.index]][0],
        "get_arch_list": lambda: BUILT,
        "mem_get_info": lambda device: (free[str(device)], None),
        "memory_reserved": lambda device: 0,
        "memory_allocated": lambda device: 0,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.version, "hip", "7.0" if "Radeon" in "".join(names) else None)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "MPS" in names)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 22 * 10**9)
    monkeypatch.setattr(hardware, "_measure_bandwidth", lambda device: MEASURED[names[0]])
    monkeypatch.setattr(
        "speech.layers.kernel_choice.missing_build_tool", lambda: None if compiler else "no gcc"
    )
    for name in ("cards", "find"):
        monkeypatch.setattr(hardware, name, cache(getattr(hardware, name).__wrapped__))
    return free


def _properties(name):
    (major, minor), gigabytes, megahertz, bits = CARDS[name]
    return SimpleNamespace(
        name=name,
        major=major,
        minor=minor,
        gcnArchName=f"gfx{major}{minor}0:xnack-",
        is_integrated=0,
        total_memory=int(gigabytes * 10**9),
        memory_clock_rate=megahertz * 1000,
        memory_bus_width=bits,
    )
