"""Run ours and a peer in turn, on the same checkpoint, dtype and threads."""

import json
import platform
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import import_module

import numpy as np
import torch

from benchmarks.peers.measure import Setup, bandwidth
from benchmarks.peers.side import Outcome, SideError, run_side

# Each is a module here, with PEER, CASES (the default first), TARGETS, `prepare`, and
# either `ours` and `peer`, which each get a process, or `both`.
ROWS = ("mimi", "personaplex", "voxtral", "voxcpm2", "cosyvoice3", "whisper", "whisper_file")


@dataclass(frozen=True)
class Summary:
    median_seconds: float
    p99_seconds: float
    repeats: int
    peak_bytes: int | None
    error_rate: float | None
    note: str

    @classmethod
    def of(cls, outcome: Outcome, figure: str) -> "Summary":
        timing = outcome.timings[figure]
        median, p99 = np.percentile(timing.seconds, [50, 99]).tolist()
        return cls(median, p99, len(timing.seconds), outcome.peak_bytes, timing.error_rate, timing.note)

    def __str__(self) -> str:
        errors = "" if self.error_rate is None else f", word error rate {self.error_rate:.1%}"
        peak = "" if self.peak_bytes is None else f", peak {self.peak_bytes / 1e9:5.2f} GB"
        return (
            f"median {1000 * self.median_seconds:9,.1f} ms, p99 {1000 * self.p99_seconds:9,.1f} ms, "
            f"n {self.repeats:3}{peak}{errors}" + (f"  ({self.note})" if self.note else "")
        )


@dataclass(frozen=True)
class Result:
    row: str
    figure: str
    case: str
    against: str
    ours: Summary
    peer: Summary
    floor_seconds: float | None
    target: float | None

    @property
    def ratio(self) -> float:
        return self.peer.median_seconds / self.ours.median_seconds

    @property
    def met(self) -> bool | None:
        as_accurate = (self.ours.error_rate or 0) <= (self.peer.error_rate or 0)
        return None if self.target is None else self.ratio >= self.target and as_accurate

    def __str__(self) -> str:
        verdict = "met" if self.met else "MISSED"
        target = "no target" if self.target is None else f"target {self.target}x: {verdict}"
        floor = f"; bandwidth floor {1000 * self.floor_seconds:,.1f} ms" if self.floor_seconds else ""
        return (
            f"{self.row} ({self.case}), {self.figure}: {self.ratio:,.2f}x ({target}){floor}\n"
            f"  ours {self.ours}\n  peer {self.peer}"
        )


def compare(name: str, case: str | None, dtype: str, bytes_per_second: float) -> Iterator[Result]:
    row = import_module(f"benchmarks.peers.{name}")
    case = case if case in row.CASES else row.CASES[0]
    setup = Setup(row.prepare(case), case, dtype)
    runs = ["both"] if hasattr(row, "both") else ["ours", "peer"]
    ours, peer = (outcome for side in runs for outcome in run_side(name, side, setup))
    for figure, target in row.TARGETS.items():
        bytes_read = ours.timings[figure].bytes_read
        floor = bytes_read and bytes_read / bytes_per_second
        sides = Summary.of(ours, figure), Summary.of(peer, figure)
        yield Result(name, figure, case, row.PEER, *sides, floor, target)


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--case", choices=("tiny", "wide", "published"), help="for the rows that have it")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--json", action="store_true", help="print JSON; the table then goes to stderr")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row named {min(unknown)}")

    table = sys.stderr if arguments.json else sys.stdout
    machine = {
        "processor": platform.machine(),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "dtype": arguments.dtype,
        "gigabytes_per_second": round(bandwidth(torch.device("cpu")) / 1e9, 1),
    }
    print(", ".join(f"{key.replace('_', ' ')} {value}" for key, value in machine.items()), file=table)
    results, failed = [], False
    for name in arguments.rows or ROWS:
        started = time.monotonic()
        try:
            found = list(
                compare(name, arguments.case, arguments.dtype, 1e9 * machine["gigabytes_per_second"])
            )
        except SideError as error:
            print(error, file=sys.stderr)
            failed = True
            continue
        heading = f"\n== {name} against {found[0].against} [{time.monotonic() - started:.0f} s]"
        print(heading, *found, sep="\n", file=table, flush=True)
        results += [asdict(result) | {"ratio": result.ratio, "met": result.met} for result in found]
    if arguments.json:
        print(json.dumps(machine | {"results": results}, indent=2))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
