"""Word error rate, lag and speed on the English clips of ANTIPHON_SPEECH_CLIPS, joined end to end."""

import re
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import median, quantiles

import jiwer
import numpy as np

from speech.audio.clip import Clip
from speech.audio.decode import AudioFile, read_audio
from speech.cli.transcribe import playing
from speech.engine import Engine, Settings
from speech.events import Notice, Ready, Word, Words
from tests.support import jobs
from tests.support.needs import human_clips

SAMPLE_RATE = 16_000


def english_clips(speakers: Sequence[str] = ()) -> tuple[Clip, str]:
    """The clips as one recording, and what is said in it."""
    rows = [row for row in human_clips() if row["language"] == "en"]
    rows = [row for row in rows if not speakers or row["speaker"].endswith(tuple(speakers))]
    pcm = np.concatenate([read_audio(row["path"], SAMPLE_RATE).pcm for row in rows])
    return Clip(pcm, SAMPLE_RATE), " ".join(row["transcript"] for row in rows)


def plain(text: str) -> str:
    """Without case and punctuation. Numbers and spellings are not normalised."""
    return " ".join(re.findall(r"\w+", text.lower().replace("'", "")))


def error_rate(reference: str, words: Sequence[Word]) -> float:
    return jiwer.wer(plain(reference), plain("".join(word.text for word in words)))


def transcribe_live(engine: Engine, clip: Clip) -> list[tuple[float, Words]]:
    """Each update, with the time on the clip's clock at which it arrived."""
    updates = []
    with jobs.transcribe(engine, sample_rate=clip.sample_rate) as stream:
        next(event for event in stream if isinstance(event, Ready))
        started = time.monotonic()
        with playing(clip, stream):
            for event in stream:
                if isinstance(event, Words):
                    updates.append((time.monotonic() - started, event))
                elif isinstance(event, Notice):
                    print(f"notice: {event.text}")
    return updates


def lags(updates: list[tuple[float, Words]], spoken: Sequence[Word]) -> tuple[list[float], list[float]]:
    """From the end of each word until it is first shown as it will stay, and until it is final.

    When a word was spoken is taken from `spoken`, so that the live run does not time itself.
    """
    final = [plain(word.text) for _, update in updates for word in update.final]
    shown_at: dict[int, float] = {}
    final_at: list[float] = []
    for arrival, update in updates:
        for index, word in enumerate(update.final + update.tentative, len(final_at)):
            if final[index : index + 1] == [plain(word.text)]:
                shown_at.setdefault(index, arrival)
        final_at += [arrival] * len(update.final)
    matcher = SequenceMatcher(a=final, b=[plain(word.text) for word in spoken], autojunk=False)
    ends = {a + n: spoken[b + n].end for a, b, size in matcher.get_matching_blocks() for n in range(size)}
    return [shown_at[i] - end for i, end in ends.items()], [final_at[i] - end for i, end in ends.items()]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="whisper")
    parser.add_argument("--speakers", nargs="+", default=(), help="only those whose names end like this")
    arguments = parser.parse_args()
    clip, reference = english_clips(arguments.speakers)
    with Engine(Settings(defaults={"transcribe": arguments.model})) as engine:
        for row in human_clips():
            if row["language"] != "en":
                *_, last = (
                    e for e in jobs.transcribe(engine, source=AudioFile(row["path"])) if isinstance(e, Words)
                )
                print(f"{row['file']}: language {last.language} (spoken: {row['language']})")

        started = time.perf_counter()
        words = [
            w
            for event in jobs.transcribe(engine, source=clip)
            if isinstance(event, Words)
            for w in event.final
        ]
        speed = clip.duration / (time.perf_counter() - started)
        print(f"{clip.duration:.0f} s of English, {len(plain(reference).split())} words")
        print(f"file: {speed:.1f} times faster than real time")
        print(f"file: word error rate {error_rate(reference, words):.1%}", flush=True)

        updates = transcribe_live(engine, clip)
    live_words = [word for _, update in updates for word in update.final]
    print(f"live: word error rate {error_rate(reference, live_words):.1%}")
    for name, seconds in zip(("tentative", "final"), lags(updates, words), strict=True):
        print(
            f"live: {name} words after a median of {median(seconds):.2f} s, "
            f"90% within {quantiles(seconds, n=10)[-1]:.2f} s"
        )


if __name__ == "__main__":
    main()
