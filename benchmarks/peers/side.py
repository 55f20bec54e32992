"""Our side of a row, the peer's, or both together, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import psutil
import torch

from benchmarks.peers.environment import peer_packages
from benchmarks.peers.measure import Setup, Timing, Timings

POLL_SECONDS = 0.1


class SideError(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    timings: Timings
    peak_bytes: int | None  # resident; None if both sides shared the process


def run_side(row: str, side: Literal["ours", "peer", "both"], setup: Setup) -> list[Outcome]:
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads()), "HF_HUB_OFFLINE": "1"}
    if side != "ours":
        environment["PYTHONPATH"] = str(peer_packages())
    with TemporaryDirectory() as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log")
        command = [sys.executable, "-m", __name__, row, side, setup.folder, setup.case, setup.dtype, result]
        with log.open("wb") as output:
            process = psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        peak = 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(POLL_SECONDS)
        if process.returncode:
            said = log.read_text(errors="replace")[-3000:]
            raise SideError(f"{row} ({side}) stopped with code {process.returncode}:\n{said}")
        sides = json.loads(result.read_text())
    return [
        Outcome(
            {figure: Timing(**fields) for figure, fields in timings.items()}, None if side == "both" else peak
        )
        for timings in sides
    ]


def main(row: str, side: str, folder: str, case: str, dtype: str, result: str) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    measured = getattr(import_module(f"benchmarks.peers.{row}"), side)(Setup(Path(folder), case, dtype))
    Path(result).write_text(json.dumps(measured if side == "both" else [measured], default=asdict))


if __name__ == "__main__":
    main(*sys.argv[1:])
