"""A long text with Piper: the wait for the first audio, lost sentences, and the growth of memory."""

import random
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import psutil

from speech.audio.encode import AudioWriter
from speech.audio.pcm import level_db
from speech.engine import Engine, Settings
from speech.events import Audio, Spoken
from speech.models.options import SpeakOptions
from speech.text.prepare import MAX_CHARACTERS
from tests.support import jobs

FIRST_AUDIO_MS = 300
GROWTH_MB = 50  # the samples of 50,000 characters alone would take about 250 MB
SECONDS_PER_CHARACTER = (0.03, 0.15)  # outside this, a sentence was cut short or ran on
AUDIBLE_DB = -35

_PARTS = (
    ("The old captain", "A young teacher", "Her brother", "The baker", "Our neighbour", "A tired doctor"),
    ("walked to", "looked at", "wrote about", "came back from", "thought of", "drove past"),
    ("the harbour", "the market", "a small garden", "the empty station", "the river", "the library"),
    ("before dawn", "in the rain", "and said nothing, because it was late", "while the bells were ringing"),
)


def sentences(characters: int) -> list[str]:
    """Seeded prose with nothing to spell out, so that each sentence must come back as it is."""
    choose = random.Random(0).choice
    made: list[str] = []
    while characters > 0:
        made.append(" ".join(map(choose, _PARTS)) + ".")
        characters -= len(made[-1]) + 1
    return made


def book_start(engine: Engine) -> float:
    """Seconds until the first audio of the longest text that is allowed, in paragraphs of six sentences."""
    written = sentences(MAX_CHARACTERS)
    text = "\n\n".join(" ".join(written[start : start + 6]) for start in range(0, len(written), 6))
    started = time.perf_counter()
    with jobs.speak(engine, text[:MAX_CHARACTERS]) as stream:
        next(event for event in stream if isinstance(event, Audio))
    return time.perf_counter() - started


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=int, default=5000, help="the target is set for 50000")
    written = sentences(parser.parse_args().characters)
    text = " ".join(written)
    process = psutil.Process()
    heard, memory, piece = [], [], []
    first_audio = None

    with Engine(Settings(defaults={"speak": "piper"})) as engine, tempfile.TemporaryDirectory() as folder:
        (rate,) = {event.sample_rate for event in jobs.speak(engine, written[0]) if isinstance(event, Audio)}
        with AudioWriter(Path(folder) / "speech.wav", rate) as writer:
            started = time.perf_counter()
            for event in jobs.speak(engine, text, SpeakOptions(seed=0)):
                if isinstance(event, Audio):
                    first_audio = first_audio or time.perf_counter() - started
                    writer.write(event.pcm)
                    piece.append(event.pcm)
                elif isinstance(event, Spoken):
                    pace = (event.end - event.start) / len(event.text)
                    whole = SECONDS_PER_CHARACTER[0] < pace < SECONDS_PER_CHARACTER[1]
                    heard.append(
                        event.text if whole and level_db(np.concatenate(piece)) > AUDIBLE_DB else None
                    )
                    memory.append(process.memory_info().rss / 1e6)
                    piece, seconds = [], event.end
            elapsed = time.perf_counter() - started
        book_seconds = book_start(engine)

    assert first_audio is not None
    lost = len(written) - sum(said == sentence for said, sentence in zip(heard, written, strict=False))
    early = max(memory[: len(memory) // 5 + 1])
    growth = max(memory) - early
    print(f"{len(text):,} characters became {seconds / 60:.1f} min of speech in {elapsed:.0f} s")
    print(f"first audio     {first_audio * 1000:.0f} ms (target: at most {FIRST_AUDIO_MS})")
    print(f"  of a book     {book_seconds * 1000:.0f} ms ({MAX_CHARACTERS:,} characters)")
    print(f"sentences lost  {lost} of {len(written)} (target: 0)")
    print(f"memory growth   {growth:.0f} MB after the first fifth's {early:.0f} (target: under {GROWTH_MB})")
    return int(lost > 0 or growth >= GROWTH_MB or first_audio * 1000 > FIRST_AUDIO_MS)


if __name__ == "__main__":
    raise SystemExit(main())
