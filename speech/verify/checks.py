"""What the checks of real weights share.

A module here that is named after a model's package has `async def checks(context, model, folder)`, which
`doctor --verify` runs beside its own.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speech.audio.clip import Clip
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import SpeakOptions
from speech.models.references import words_in
from speech.runtime.context import Context

# Plain words, which every transcriber spells the same way.
KNOWN_TEXT = "The old man walked down to the river every morning and watched the boats go by."
REFERENCE_TEXT = "This is a short recording of my voice, made on a quiet afternoon at home."
MAX_WORD_ERRORS = 0.25


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None  # None for a figure, such as a speed
    detail: str
    decisive: bool = True  # False for what others report of the real weights and nobody has confirmed

    @property
    def acceptable(self) -> bool:
        return self.passed in (True, None) or not self.decisive

    def __str__(self) -> str:
        mark = (
            "" if self.passed is None else "pass" if self.passed else "FAIL" if self.decisive else "differs"
        )
        return f"{mark:<9}{self.name}: {self.detail}{'' if self.decisive else ' (unconfirmed)'}"


def words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub("['’]", "", text.casefold()))


def word_error_rate(said: str, heard: str) -> float:
    """The words changed, lost or added, as a share of those said. Case and punctuation do not count."""
    expected, found = words(said), words(heard)
    distances = list(range(len(found) + 1))
    for row, word in enumerate(expected, start=1):
        above, distances = distances, [row]
        for column, other in enumerate(found):
            distances.append(min(above[column] + (word != other), above[column + 1] + 1, distances[-1] + 1))
    return distances[-1] / max(len(expected), 1)


def same_words(name: str, said: str, heard: str, most_errors: float = MAX_WORD_ERRORS) -> Check:
    rate = word_error_rate(said, heard)
    detail = f"WER {rate:.0%} (limit {most_errors:.0%}), heard {excerpt(heard)}"
    return Check(name, bool(words(said)) and rate <= most_errors, detail)


def excerpt(text: str) -> str:
    """Safe to print on one line, whatever a broken model wrote."""
    text = " ".join(text.split())
    return repr(text if len(text) <= 100 else f"{text[:100]}…")


def same_file(path: Path, sha256: str) -> Check:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    detail = f"SHA-256 {found[:12]}, reported as {sha256[:12]}"
    return Check(path.name, found == sha256, detail, decisive=False)


def same_ids(name: str, found: list[int], reported: list[int]) -> Check:
    detail = f"{found}" if found == reported else f"{found}, reported as {reported}"
    return Check(name, found == reported, detail, decisive=False)


async def say(context: Context, text: str, voice: str | None = None) -> Clip:
    """Known speech, from Piper."""
    async with context.borrow("piper", Synthesizer) as piper:
        chunks = [pcm async for pcm in piper.speak(context, text, SpeakOptions(voice, seed=0))]
        return Clip(np.concatenate(chunks), piper.sample_rate)


async def hear(context: Context, clip: Clip) -> str:
    """What Whisper makes of a model's output."""
    async with context.borrow("whisper", Transcriber) as whisper:
        return await words_in(context, whisper, Clip(np.nan_to_num(clip.pcm), clip.sample_rate))
