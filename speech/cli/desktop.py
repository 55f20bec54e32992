"""The microphone and speakers on the command line: their flags, and the level meter."""

import shutil
import sys
import textwrap
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from speech.audio import devices
from speech.audio.pcm import level_db
from speech.engine import Stream
from speech.events import Pcm
from speech.text.subtitles import columns

BAR_CELLS = 12
FLOOR_DB = -60.0
REDRAWS_PER_SECOND = 10


def add_device_arguments(parser: ArgumentParser, *kinds: devices.Kind) -> None:
    group = parser.add_argument_group("sound devices (`doctor` lists them)")
    for kind in kinds:
        group.add_argument(f"--{kind}-device", metavar="DEVICE", help="its number, or a part of its name")


class Meter:
    """The microphone's level on a terminal's last line. Results are written through it, to stay above it."""

    def __init__(self) -> None:
        self._peak_db = FLOOR_DB
        self._shown = False
        self._unfinished = ""  # a line of the results, which stands beside the bar until it is whole

    @contextmanager
    def listening(self, stream: Stream, sample_rate: int, device: str | None, hint: str) -> Iterator[None]:
        """Feed a stream from the microphone. It ends if the device goes away."""

        def send(pcm: Pcm) -> None:
            self._peak_db = max(self._peak_db, level_db(pcm))
            stream.send(pcm)

        with devices.microphone(send, stream.end, sample_rate, device):
            print(hint, file=sys.stderr)
            self._shown = sys.stderr.isatty() and sys.stdout.isatty()
            try:
                with Live(
                    console=Console(stderr=True, force_terminal=sys.stderr.isatty(), soft_wrap=True),
                    get_renderable=self._line,
                    refresh_per_second=REDRAWS_PER_SECOND,
                    transient=True,
                    redirect_stdout=self._shown,
                ):
                    yield
            finally:
                self._shown, rest, self._unfinished = False, self._unfinished, ""
                self.write(rest)

    def write(self, text: str) -> None:
        if self._shown:
            text, self._unfinished = _whole_lines(self._unfinished + text)
        print(text, end="", flush=True)

    def _line(self) -> Text:
        peak_db, self._peak_db = self._peak_db, FLOOR_DB
        cells = round(BAR_CELLS * (1 - min(peak_db, 0) / FLOOR_DB))
        return Text(f"[{'#' * cells:<{BAR_CELLS}}] {self._unfinished}")


def _whole_lines(text: str) -> tuple[str, str]:
    """The lines that are complete, and a rest that fits beside the bar."""
    complete, newline, rest = text.rpartition("\n")
    room = shutil.get_terminal_size().columns - BAR_CELLS - 4
    *full, rest = textwrap.wrap(rest, max(room if columns(rest) == len(rest) else room // 2, 1)) or [""]
    return complete + newline + "".join(f"{line}\n" for line in full), rest
