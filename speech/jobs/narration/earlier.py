"""What a run keeps of the speech that it builds on: the takes that still fit, and the user's edits.

A stored take is kept only where its words and its key are those of the plan: the text decides what is said.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from speech.audio.effects import Tempo
from speech.errors import InputError
from speech.events import Notice, Pcm
from speech.jobs.narration.plan import PlannedPiece
from speech.jobs.narration.request import Planner, SpeakRequest
from speech.jobs.narration.studio import key_of, wanted_take
from speech.library.documents.speech import Piece, Speech, Take
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.library.takes import file_rate, is_whole, read_take
from speech.library.voices import VoiceLibrary
from speech.models.catalogue import CATALOGUE
from speech.models.options import Reference

SAMPLE_SECONDS = 10  # of an invented voice, to speak in it again


@dataclass(frozen=True, eq=False)
class Version:
    """Stored speech, with its voices by their ids."""

    entry: HistoryEntry
    speech: Speech
    voice: str | None  # of its request

    @classmethod
    def read(cls, entry: HistoryEntry, voices: VoiceLibrary) -> Self:
        speech, voice = entry.document(Speech), entry.request.get("voice")
        voice_id = cache(lambda name: voices.id_of(name, entry.created))
        pieces = tuple(piece if piece.take.model else piece.with_voices(voice_id) for piece in speech.pieces)
        return cls(entry, replace(speech, pieces=pieces), voice and voice_id(voice))

    def has_settings_of(self, planner: Planner) -> bool:
        stored, asked = self.entry.request, planner.settings
        return (
            stored.get("model") in (planner.request.model, planner.cast.default.spec.name)
            and self.voice == asked.get("voice")
            and planner.request.seed in (None, stored.get("seed"))
            and all(
                (stored.get(name) or option.default) == (asked.get(name) or option.default)
                for name, option in SpeakRequest.declared().items()
                if name not in ("seed", "check")
            )
        )

    @cached_property
    def invented(self) -> list[Take]:
        """The chosen takes whose voice the model made up."""
        takes = (piece.take for piece in self.speech.pieces if piece.take.voice is None)
        specs = ((take, CATALOGUE.get(take.model or self.entry.request.get("model", ""))) for take in takes)
        return [take for take, spec in specs if spec and spec.invents_voices]

    def invented_voice(self) -> Reference:
        """The first of those, at the speed at which the model made them."""
        chunks: list[Pcm] = []
        said, rate, speed = [], 0, self.entry.request.get("speed", 1)
        for take in (take for take in self.invented if is_whole(self.entry.folder, take)):
            rate = file_rate(self.entry.folder, take)
            chunks += read_take(self.entry.folder, take)
            said.append(take.text)
            if sum(map(len, chunks)) * speed >= SAMPLE_SECONDS * rate:
                break
        if not chunks:
            raise InputError("This speech has no designed voice.")
        pcm = np.concatenate(chunks)
        return Reference(pcm if speed == 1 else Tempo(rate, 1 / speed)(pcm, last=True), rate, " ".join(said))


def versions_from(history: History, entry_id: str | None, voices: VoiceLibrary) -> list[Version]:
    """The named speech. One that ended early is followed by its own base, which has the pieces it lacks."""
    versions: list[Version] = []
    with suppress(InputError):  # it has been deleted, or is damaged
        while entry_id and all(version.entry.id != entry_id for version in versions):
            versions.append(version := Version.read(history.get_closed(entry_id), voices))
            entry_id = None if version.entry.state == "complete" else version.speech.base
    return versions


@dataclass(frozen=True)
class PieceTask:
    """What a run has to do for one piece of its plan."""

    planned: PlannedPiece
    parts: Sequence[PlannedPiece]  # what is said for it: itself, unless the user has edited the piece
    wanted: Take
    version: Version | None = None  # that has the piece already
    stored: Piece | None = None
    kept: bool = False  # the stored piece's take is the wanted one
    failed: bool = False  # it would be, but a check has listed it
    notice: Notice | None = None


class Earlier:
    """Matches the pieces of a plan, in their order, to those of `versions`, the newest first. It blocks.

    With `in_place`, the plan is that of the first version, whose pieces are therefore matched by position.
    Unless it `keeps_takes`, only the edits carry over.
    """

    def __init__(
        self, planner: Planner, versions: Sequence[Version], in_place: bool = False, keeps_takes: bool = True
    ) -> None:
        self.continued = versions[0] if in_place else None
        self._planner = planner
        seed = planner.request.seed
        if seed is None and versions:
            seed = versions[0].entry.request.get("seed")
        # One seed means one invented voice.
        self.versions = [each for each in versions if keeps_takes and each.entry.request.get("seed") == seed]
        self.seed = seed if self.versions else planner.request.seed
        self._count, self._previous = 0, ""
        self._used: set[tuple[Version, int]] = set()
        # By their words and those before them, and by their words alone.
        self._pieces: dict[tuple[str | None, str], deque[tuple[Version, Piece]]] = defaultdict(deque)
        newer: Counter[str] = Counter()
        for version in versions:
            seen: Counter[str] = Counter()
            previous = ""
            for piece in version.speech.pieces:
                seen[words := piece.take.typed] += 1
                if seen[words] > newer[words] and version is not self.continued:
                    for context in (previous, None):
                        self._pieces[context, words].append((version, piece))
                previous = words
            newer |= seen

    def anchor(self) -> Reference | None:
        """The voice that the model invented for these versions, if the settings still ask for it."""
        request, performer = self._planner.request, self._planner.cast.default
        for version in self.versions if performer.invented and not request.raw else ():
            if any(take.key == key_of(take.text, performer, request) for take in version.invented):
                with suppress(InputError):
                    return version.invented_voice()
        return None

    def tasks(self, pieces: Sequence[PlannedPiece]) -> list[PieceTask]:
        return [*map(self._task, pieces)]

    def _task(self, planned: PlannedPiece) -> PieceTask:
        request, found = self._planner.request, self._find(planned)
        task = PieceTask(planned, [planned], plain := wanted_take([planned], request))
        if not found:
            return task
        version, piece = found
        take, task = piece.take, replace(task, version=version, stored=piece)
        reworded = version is self.continued and take.typed != planned.typed
        if take.say or take.voice != piece.voice or reworded:
            task = self._edited(task, piece, take.typed if reworded else planned.typed)
        if take.key:  # a piece that was reworded in format 2 has the key of its first wording
            same_sound = take.key in (task.wanted.key, plain.key)
        else:
            same_sound = take.voice == task.wanted.voice and version.has_settings_of(self._planner)
        fits = same_sound and take.text == task.wanted.text and version in self.versions
        failed = request.check and take.differs and version.entry.state == "complete"
        return replace(task, kept=fits and not failed and is_whole(version.entry.folder, take), failed=failed)

    def _edited(self, task: PieceTask, piece: Piece, typed: str) -> PieceTask:
        take, planner = piece.take, self._planner
        try:
            performer = (
                task.planned.performer if take.voice == piece.voice else planner.cast.performer(take.voice)
            )
            parts = planner.alone(take.say or typed, performer).pieces
        except InputError as error:
            return replace(
                task, notice=Notice(f"{typed[:60]!r} is spoken as the text has it. {error}", "edit")
            )
        return replace(task, parts=parts, wanted=wanted_take(parts, planner.request, typed, take.say))

    def _find(self, planned: PlannedPiece) -> tuple[Version, Piece] | None:
        """Each is given out once, so a sentence that the text repeats keeps its own takes."""
        position, previous = self._count, self._previous
        self._count, self._previous = position + 1, planned.typed
        if self.continued and position < len(self.continued.speech.pieces):
            return self.continued, self.continued.speech.pieces[position]
        # Format 1 has only the spoken words.
        for key in ((previous, planned.typed), (None, planned.typed), (None, planned.text)):
            while candidates := self._pieces.get(key):
                version, piece = candidates.popleft()
                if (version, piece.number) not in self._used:
                    self._used.add((version, piece.number))
                    return version, piece
        return None


def is_planned_as(version: Version, planned: Sequence[PlannedPiece], request: SpeakRequest) -> bool:
    """Whether its pieces are the first of this plan. Another release may have cut the text elsewhere."""
    pieces = version.speech.pieces
    return len(planned) >= len(pieces) and all(
        piece.number == number
        and (
            piece.written in (new.typed, new.text)
            or piece.take.key == key_of(new.text, new.performer, request)
        )
        for number, (piece, new) in enumerate(zip(pieces, planned, strict=False))
    )
