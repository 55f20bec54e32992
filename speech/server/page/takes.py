"""A take is one text as it was spoken: a history entry that remembers where each sentence lies."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import regex

from speech.audio.decode import AudioFile
from speech.audio.encode import write_speech
from speech.engine.narration_plan import Line, read_script
from speech.errors import InputError
from speech.events import Pcm, Word
from speech.library.history import History, HistoryEntry
from speech.library.voices import VoiceLibrary
from speech.models import catalogue
from speech.models.catalogue import Entry
from speech.models.options import Reference, SpeakOptions, Voice
from speech.text.subtitles import write_transcript

AUDIO, RECORD = "audio.wav", "take.json"
SUBTITLES = {format: f"subtitles.{format}" for format in ("srt", "vtt")}
SAMPLE_SECONDS = 10  # of an invented voice, to speak in it again
_WORD = regex.compile(r" ?(?:[\p{Han}\p{Hiragana}\p{Katakana}]\p{P}*|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+)")


@dataclass(frozen=True)
class Order:
    """What the Speak tab's controls say."""

    text: str
    model: str
    voice: str | None = None
    language: str | None = None
    style: str | None = None
    speed: float = 1.0
    seed: int | None = None
    guidance: float | None = None
    steps: int | None = None

    @property
    def entry(self) -> Entry:
        return catalogue.find(self.model, "speak")

    def with_fresh_seed(self) -> "Order":
        """Drawn here and not by the model, so that the history can tell it."""
        return replace(self, seed=secrets.randbelow(10**6) if "seed" in self.entry.controls else None)

    def options(self, voice: Voice = None) -> SpeakOptions:
        return SpeakOptions(
            voice, self.language, self.style, self.speed, self.seed, self.guidance, self.steps
        )

    def script(self, voices: VoiceLibrary) -> tuple[list[Line], dict[Voice, str | None]]:
        """The text with a voice on every line, and the name of each voice."""
        names: dict[Voice, str | None] = {}

        def resolve(name: str | None) -> Voice:
            voice = voices.resolve(name)
            names[voice] = name
            return voice

        narrator = resolve(self.voice)
        lines = read_script(self.text, (voice.name for voice in voices.list()), resolve)
        return [Line(line.text, line.voice or narrator) for line in lines], names

    def settings(self) -> dict[str, object]:
        """As the History tab shows them."""
        chosen = {**asdict(self), "text": None, "model": self.entry.title}
        return {name: value for name, value in chosen.items() if value is not None}


@dataclass(frozen=True)
class Sentence:
    text: str
    voice: str | None
    start: float
    end: float


@dataclass(frozen=True)
class Take:
    saved: HistoryEntry
    order: Order
    sentences: list[Sentence]

    @classmethod
    def save(
        cls, history: History, order: Order, sentences: Sequence[Sentence], audio: Path, **notes: object
    ) -> HistoryEntry:
        record = {"order": asdict(order), "sentences": [asdict(sentence) for sentence in sentences]}
        words = [word for sentence in sentences for word in _words(sentence)]
        subtitles = {name: write_transcript(words, format) for format, name in SUBTITLES.items()}
        files: dict[str, Path | str] = {AUDIO: audio, **subtitles, RECORD: json.dumps(record)}
        return history.add("speech", order.text, {**order.settings(), **notes}, files)

    @classmethod
    def open(cls, history: History, entry_id: str) -> "Take":
        saved = history.get(entry_id)
        try:
            record = json.loads(saved.files[RECORD].read_bytes())
            sentences = [Sentence(**sentence) for sentence in record["sentences"]]
            if AUDIO in saved.files:
                return cls(saved, Order(**record["order"]), sentences)
        except (OSError, ValueError, KeyError, TypeError):
            pass
        raise InputError("The files of this speech are damaged. Speak the text again.")

    @property
    def audio(self) -> Path:
        return self.saved.files[AUDIO]

    def is_invented(self, sentence: Sentence) -> bool:
        """Whether the model made up the voice of this sentence."""
        return sentence.voice is None and self.order.entry.invents_voices

    def invented_voice(self) -> Reference:
        """The first sentences in the voice that the model made up."""
        file = AudioFile(self.audio)
        chunks: list[Pcm] = []
        said = []
        for sentence in filter(self.is_invented, self.sentences):
            chunks += between(file, sentence.start, sentence.end)
            said.append(sentence.text)
            if sum(map(len, chunks)) >= SAMPLE_SECONDS * file.sample_rate:
                break
        if not chunks:
            raise InputError("This speech has no designed voice.")
        return Reference(np.concatenate(chunks), file.sample_rate, " ".join(said))

    def export(self, format: str) -> Path:
        """The audio in another format. It is kept with the entry, and goes when that does."""
        target = self.audio.with_suffix(f".{format}")
        if not target.exists():
            file = AudioFile(self.audio)
            write_speech(target, file.sample_rate, file)
        return target


def between(audio: AudioFile, start: float, end: float | None = None) -> Iterator[Pcm]:
    first, last = round(start * audio.sample_rate), None if end is None else round(end * audio.sample_rate)
    position = 0
    for pcm in audio:
        if last is not None and position >= last:
            return
        if len(part := pcm[max(first - position, 0) : None if last is None else last - position]):
            yield part
        position += len(pcm)


def _words(sentence: Sentence) -> Iterator[Word]:
    """A sentence's times are exact. Within it, each character gets an equal share."""
    text = f" {sentence.text}"
    share = (sentence.end - sentence.start) / len(text)
    for word in _WORD.finditer(text):
        yield Word(word[0], sentence.start + word.start() * share, sentence.start + word.end() * share)
