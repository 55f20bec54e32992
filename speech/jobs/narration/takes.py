"""Speech that need not be made again, which is how a run is continued, edited and mended.

Each stored piece has a key: a digest of its words, voice, model and settings. A run looks its own pieces up
in the earlier versions of the same speech, and the model makes only those that are missing.
"""

import hashlib
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from speech.audio.effects import Tempo
from speech.errors import InputError
from speech.events import Pcm, Progress, Spoken
from speech.jobs.narration.plan import Plan
from speech.jobs.narration.request import SpeakRequest
from speech.jobs.narration.script import Passage
from speech.library.documents.speech import Speech
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.models import catalogue
from speech.models.catalogue import ModelSpec
from speech.models.options import Reference, SpeakOptions
from speech.runtime.context import Context
from speech.text.books.book import Book

RECENT_ENTRIES = 20  # of the history, among which earlier versions are looked for
MAX_VERSIONS = 4
SAMPLE_SECONDS = 10  # of an invented voice, to speak in it again
_CLOSING_SECONDS = 2.0  # for a run that has just been replaced by this one
_COMPARED_STRETCHES, _COMPARED_CHARACTERS = 40, 24
_STAGES_PER_REPORT = 10


def key_of(piece: Passage, spec: ModelSpec, options: SpeakOptions) -> str:
    """The seed is left out: a remade piece has its own."""
    voice = piece.voice.fingerprint if isinstance(piece.voice, Reference) else piece.voice
    settings = [getattr(options, name) for name in ("style", "guidance", "steps") if name in spec.options]
    facts = (
        spec.name,
        voice or "".join(spec.presets[:1]),
        piece.text,
        options.language or None,
        options.raw,
    )
    numbered = [float(value) if isinstance(value, int) else value for value in (options.speed, *settings)]
    return hashlib.sha256(repr((facts, numbered)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Version:
    """Stored speech, with the pieces whose audio is whole."""

    entry: HistoryEntry
    source: str | Book
    pieces: tuple[Spoken, ...]

    @classmethod
    def read(cls, entry: HistoryEntry) -> Self:
        speech, seconds = entry.document(Speech), entry.seconds  # a power cut may leave less audio
        return cls(entry, speech.source, tuple(piece for piece in speech.pieces if piece.end <= seconds))

    @property
    def seconds(self) -> float:
        return self.pieces[-1].end


@dataclass(frozen=True)
class Take:
    entry: HistoryEntry
    piece: Spoken

    @property
    def failed(self) -> bool:
        """It differs from its text, and the user was told so at the end of its run."""
        return self.piece.differs and self.entry.state == "complete"

    def samples(self) -> list[Pcm]:
        return list(self.entry.samples(self.piece.start, self.piece.end))


class Earlier:
    """What a run can keep. A version that is just the plan's beginning is `continued` in place, which saves
    copying hours of audio. `anchor` is the voice that the model invented for these versions."""

    def __init__(
        self,
        versions: Sequence[Version] = (),
        continued: Version | None = None,
        anchor: Reference | None = None,
    ) -> None:
        self.versions, self.continued, self.anchor = versions, continued, anchor
        self.seed = versions[0].entry.request.get("seed") if versions else None
        self._takes: dict[str, deque[Take]] = defaultdict(deque)
        for version in versions:
            seen: Counter[str] = Counter()
            for piece in version.pieces:
                seen[piece.key] += 1
                if seen[piece.key] > len(self._takes[piece.key]):
                    self._takes[piece.key].append(Take(version.entry, piece))

    def pop(self, key: str) -> Take | None:
        """Each is given out once, so a sentence that the text repeats keeps its takes in their order."""
        return takes.popleft() if (takes := self._takes.get(key)) else None


async def find_earlier(
    context: Context,
    history: History,
    request: SpeakRequest,
    spec: ModelSpec,
    stages: Iterator[Plan],
    retakes: bool,
) -> tuple[Earlier, Iterator[Plan]]:
    """It reads ahead in the plan's stages, and gives them all back."""
    if not (versions := await context.io(_versions, history, request, spec)):
        return Earlier(), stages
    last = versions[0]
    ahead: list[Plan] = []
    keys: list[str] = []
    takes = (Take(last.entry, piece) for piece in last.pieces)
    unsettled = request.check and any(take.piece.heard is None or take.failed for take in takes)
    if last.source == request.text and not unsettled:
        while len(keys) < len(last.pieces) and (stage := await context.work(next, stages, None)):
            ahead.append(stage)
            keys += (key_of(piece, spec, request) for piece in stage.pieces)
            if len(ahead) % _STAGES_PER_REPORT == 0:
                await context.emit(Progress("Finding where it ended", min(len(keys) / len(last.pieces), 1)))
    begins_so = keys[: len(last.pieces)] == [piece.key for piece in last.pieces]
    if begins_so and retakes and last.entry.state == "complete":
        return Earlier(), chain(ahead, stages)
    anchor = await context.work(_anchor, versions, request, spec)
    return await context.work(Earlier, versions, last if begins_so else None, anchor), chain(ahead, stages)


def _versions(history: History, request: SpeakRequest, spec: ModelSpec) -> list[Version]:
    """Those with some of this text: the one that the request names, then the newest. All have one seed,
    since a version hands its seed on to the next, and so one invented voice."""
    newest = sorted((path.name for path in history.folder.glob("[0-9]*")), reverse=True)[:RECENT_ENTRIES]
    wanted = spec.name, request.style if "style" in spec.options else None
    versions: list[Version] = []
    for entry_id in dict.fromkeys(filter(None, (request.earlier, *newest))):
        with suppress(InputError):  # it is damaged, or has been deleted
            kept = history.get(entry_id)
            asked, seed = kept.request, versions[0].entry.request.get("seed") if versions else request.seed
            if (asked.get("model"), asked.get("style")) != wanted or seed not in (None, asked.get("seed")):
                continue
            if _resemble(kept.text or kept.document(Speech).text, request.book.text):
                versions += (Version.read(closed) for closed in _once_closed(history, kept))
                versions = [version for version in versions if version.pieces]
        if len(versions) == MAX_VERSIONS:
            break
    return versions


def _resemble(old: str, new: str) -> bool:
    """Whether one of some short stretches of the old text is in the new one."""
    size = min(_COMPARED_CHARACTERS, len(old) // 3 + 1)
    starts = range(0, len(old) - size + 1, max(len(old) // _COMPARED_STRETCHES, 1))
    return any(old[start : start + size] in new for start in starts)


def _once_closed(history: History, kept: HistoryEntry) -> list[HistoryEntry]:
    deadline = time.monotonic() + _CLOSING_SECONDS
    while kept.state == "open" and time.monotonic() < deadline:
        time.sleep(0.05)
        kept = history.get(kept.id)
    return [] if kept.state == "open" else [kept]


def _anchor(versions: Sequence[Version], request: SpeakRequest, spec: ModelSpec) -> Reference | None:
    for version in versions if spec.invents_voices and not request.raw else ():
        if any(piece.key == key_of(Passage(piece.text), spec, request) for piece in version.pieces):
            return invented_voice(version.entry)
    return None


def invented_pieces(kept: HistoryEntry) -> list[Spoken]:
    """Those whose voice the model made up."""
    invents = catalogue.find(kept.request["model"]).invents_voices
    return [piece for piece in kept.document(Speech).pieces if piece.voice is None] if invents else []


def invented_voice(kept: HistoryEntry) -> Reference:
    """The first pieces in the voice that the model made up, at the speed at which it made them."""
    chunks: list[Pcm] = []
    said = []
    rate, speed = kept.sample_rate, kept.request.get("speed", 1)
    for piece in invented_pieces(kept):
        chunks += kept.samples(piece.start, piece.end)
        said.append(piece.text)
        if sum(map(len, chunks)) * speed >= SAMPLE_SECONDS * rate:
            break
    if not chunks:
        raise InputError("This speech has no designed voice.")
    pcm = np.concatenate(chunks)
    return Reference(pcm if speed == 1 else Tempo(rate, 1 / speed)(pcm, last=True), rate, " ".join(said))
