"""The memory of this process after 6 and after 60 minutes of one stream. Takes several minutes."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks.transcription import english_clips
from speech.audio.clip import Clip
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Pcm, Words
from speech.models import catalogue
from tests.support import jobs

MINUTES = (6, 60)
TARGET = 0.10
LIVE_LEAD_SECONDS = 4  # how far live input runs ahead of the model


@dataclass(frozen=True)
class Looped:
    """A clip over and over, as an `AudioSource` in chunks of a second."""

    clip: Clip
    duration: int
    warnings: list[str] = field(default_factory=list)

    @property
    def sample_rate(self) -> int:
        return self.clip.sample_rate

    def __iter__(self) -> Iterator[Pcm]:
        whole_seconds = (chunk for chunk in self.clip if len(chunk) == self.sample_rate)
        return (chunk.copy() for chunk in islice(cycle(whole_seconds), self.duration))


def recorded(engine: Engine, source: Looped) -> Iterator[Words]:
    with jobs.transcribe(engine, source=source) as stream:
        yield from (event for event in stream if isinstance(event, Words))


def live(engine: Engine, source: Looped) -> Iterator[Words]:
    """Through the microphone's path, as fast as the model takes it."""
    chunks = iter(source)
    sent = 0
    with jobs.transcribe(engine, sample_rate=source.sample_rate) as stream:
        heard = 0.0
        updates = (event for event in stream if isinstance(event, Words))
        while True:
            for chunk in islice(chunks, max(int(heard) + LIVE_LEAD_SECONDS - sent, 0)):
                stream.send(chunk)
                sent += 1
            update = next(updates)
            heard = update.heard
            yield update


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="whisper", help="voxtral runs its tiny case without --model-dir")
    parser.add_argument("--model-dir", type=Path)
    parser.add_argument("--live", action="store_true", help="use the microphone's path instead of a file's")
    arguments = parser.parse_args()
    name, folder = catalogue.find(arguments.model, "transcribe").name, arguments.model_dir
    if name == "voxtral" and not folder:
        from tests.support.cases import case

        folder = case("voxtral", "tiny").folder

    # The stream is still running at the last measurement, so that it has released nothing.
    source = Looped(english_clips()[0], duration=(MINUTES[-1] + 5) * 60)
    sizes = []
    words = 0
    with Engine(Settings({name: ModelSettings(folder)}, {"transcribe": name})) as engine:
        updates = (live if arguments.live else recorded)(engine, source)
        for minutes in MINUTES:
            for update in updates:
                words += len(update.final)
                if update.heard >= minutes * 60:
                    break
            sizes.append(psutil.Process().memory_info().rss)
            print(f"after {minutes} minutes and {words} words: {sizes[-1] / 1e6:.0f} MB", flush=True)
    print(f"growth: {sizes[-1] / sizes[0] - 1:+.1%} (target within {TARGET:.0%})")


if __name__ == "__main__":
    main()
