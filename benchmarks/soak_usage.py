"""What the two soaks share: the watched app, and the table of what it holds as time passes."""

import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from speech.audio.clip import Clip
from speech.audio.pcm import from_int16
from speech.server.api.synthesis import PCM_RATE
from tests.server.api.conftest import Server
from tests.support.browser import RunningApp, running_app

ROUNDS = 6  # after one of warming up, which is a third as long
DELAY = "Delay, ms"
DRIFT_TARGET_MS = 100
ASKER = "en_US-john-medium"
QUESTIONS = (
    "What is the capital of France?",
    "Tell me one thing about the moon.",
    "How many legs does a spider have?",
    "What should I cook for dinner tonight?",
)


def round_ends(description: str | None) -> list[float]:
    """In seconds from the start, by the command line."""
    parser = ArgumentParser(description=description)
    parser.add_argument("--minutes", type=float, default=1, help="a full soak takes 30 (default: 1)")
    third = parser.parse_args().minutes * 60 / (3 * ROUNDS + 1)
    return [third * (1 + 3 * number) for number in range(ROUNDS + 1)]


def spoken(server: Server, text: str) -> Clip:
    response = server.speak(input=text, voice=ASKER, response_format="pcm", seed=0)
    return Clip(from_int16(response.raise_for_status().content), PCM_RATE)


class Watch:
    def __init__(self, app: RunningApp, temporary: Path) -> None:
        self.app = app
        self._temporary = temporary
        self._process = psutil.Process(app.process.pid)
        self._readings: list[dict[str, float]] = []
        self._started = time.monotonic()

    def _temporary_files(self) -> list[Path]:
        return [path for path in self._temporary.rglob("*") if path.is_file()]

    def read(self, others: dict[str, float]) -> None:
        process = self._process
        reading = {
            "Minute": (time.monotonic() - self._started) / 60,
            "Processor time, s": sum(process.cpu_times()[:2]),
            "Memory, MiB": process.memory_info().rss / 2**20,
            "Threads": process.num_threads(),
            "Open files": process.num_handles() if psutil.WINDOWS else process.num_fds(),
            "Temporary files": len(self._temporary_files()),
        }
        self._readings.append(reading | others)

    def report(self) -> None:
        print("The app, after warming up and after each round (target: flat from memory down)")
        for name in self._readings[0]:
            print(f"  {name:<24}" + "".join(f"{reading[name]:>7.0f}" for reading in self._readings))
        first, last = self._readings[0][DELAY], self._readings[-1][DELAY]
        print(f"Delay: {first:.0f} ms at the start, {last:.0f} ms at the end", end=" ")
        print(f"(target: within {DRIFT_TARGET_MS} ms)")
        print(f"Temporary files left: {[path.name for path in self._temporary_files()]}")


@contextmanager
def watched_app(*flags: str) -> Iterator[Watch]:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as temporary:
        environment = dict.fromkeys(("TMPDIR", "GRADIO_TEMP_DIR"), temporary)
        with running_app(home, *flags, environment=environment) as app:
            yield Watch(app, Path(temporary))
