"""Saved voices: one folder each. Stored work refers to a voice by its id, and a name is only a label."""

import tempfile
import unicodedata
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.encode import AudioWriter
from speech.errors import BusyError, InputError
from speech.library.reference import prepare_reference
from speech.library.storage import StorageCheck, is_id, storage_errors
from speech.library.voices_format import (
    CACHE,
    CLIP,
    Manifest,
    add_rename,
    clip_seconds,
    one_line,
    pack,
    read_renames,
    unpack,
)
from speech.models.catalogue import CATALOGUE
from speech.models.options import Reference, Voice
from speech.paths import atomic_path, discard_abandoned_drafts, remove_folder

LOCK_SECONDS = 10
DELETED = "(a deleted voice)"


class NameTakenError(InputError):
    """A saved voice has the name. Saving again with `overwrite` replaces it."""

    code = "name_taken"


@dataclass(frozen=True)
class SavedVoice(Manifest):
    folder: Path
    duration: float

    @property
    def clip_path(self) -> Path:
        return self.folder / CLIP

    def reference(self) -> Reference:
        clip = read_audio(self.clip_path)
        transcript = self.transcript if self.accepted else None
        return Reference(clip.pcm, clip.sample_rate, transcript or None, self.folder / CACHE)


@dataclass(frozen=True)
class DamagedVoice:
    id: str
    name: str  # its folder's, if its own cannot be read
    folder: Path
    cause: str

    def __str__(self) -> str:
        return f"The voice {self.name!r} cannot be used. {self.cause}"


class VoiceLibrary:
    """A `voice` is an id or a name. Names are unique whatever their case or Unicode form.

    Several threads and processes may share the folder.
    """

    def __init__(self, folder: Path, check_storage: StorageCheck = lambda: None) -> None:
        self.folder, self._check_storage = folder, check_storage

    def all(self) -> Sequence[SavedVoice | DamagedVoice]:
        """By name."""
        voices = map(_inspect, self._folders())
        present = (voice for voice in voices if isinstance(voice, SavedVoice) or voice.folder.exists())
        return sorted(present, key=lambda voice: _key(voice.name))

    def list(self) -> Sequence[SavedVoice]:
        return [voice for voice in self.all() if isinstance(voice, SavedVoice)]

    def damaged(self) -> Sequence[DamagedVoice]:
        return [voice for voice in self.all() if isinstance(voice, DamagedVoice)]

    def __contains__(self, voice: str) -> bool:
        return self._find(voice) is not None

    def get(self, voice: str) -> SavedVoice:
        found = self._require(voice)
        if isinstance(found, DamagedVoice):
            raise InputError(str(found))
        return found

    def resolve(self, voice: str | None) -> Voice:
        """A saved voice's clip, else the name as a preset's. A name is never read as a path."""
        if voice and (voice in self or is_id(voice)):
            return self.get(voice).reference()
        return voice or None

    def id_of(self, voice: str, when: datetime | None = None) -> str:
        """What to store for a voice. A preset or an unknown name comes back as it is.

        Work from before voices had ids stored a name. `when` it was made tells which voice had that name.
        """
        found = self._find(voice)
        if found and (when is None or found.id == voice):
            return found.id
        renamed = sorted(
            (until, folder)
            for folder in self._folders()
            for former, until in read_renames(folder)
            if _key(former) == _key(voice) and (when is None or until > when)
        )
        found = _inspect(renamed[0 if when else -1][1]) if renamed else found
        return found.id if found else voice

    def name_of(self, voice: str) -> str:
        """What to show for a voice."""
        if found := self._find(voice):
            return found.name
        return DELETED if is_id(voice) else voice

    def check_name(self, name: str, overwrite: bool = False) -> None:
        """Raise if a new voice cannot have this name."""
        if name in self:
            if not overwrite:
                raise NameTakenError(f"There is already a voice named {self.name_of(name)!r}.")
        elif _is_preset(name):
            raise InputError(f"There is already a preset named {one_line(name)!r}. Choose another name.")

    def add(
        self,
        name: str,
        clip: Clip,
        transcript: str | None = None,
        synthetic: bool = False,
        overwrite: bool = False,
        accepted: bool = True,
    ) -> SavedVoice:
        """Save a clip from `prepare_reference`. `synthetic` says that a model made it.

        With `overwrite`, it takes the id of the voice of that name, which goes once the new one is on disk.
        """
        now, text = datetime.now(UTC).isoformat(timespec="seconds"), one_line(transcript or "")
        manifest = Manifest(one_line(name), text, now, synthetic, clip.warnings, accepted, id="")
        with self._locked():
            self.check_name(name, overwrite)
            old = self._find(name)
            voice = self._store(replace(manifest, id=old.id) if old else manifest, clip)
            if old:
                remove_folder(old.folder)
            return voice

    def edit(
        self, voice: str, *, new_name: str | None = None, transcript: str | None = None, accepted: bool = True
    ) -> SavedVoice:
        """`accepted` is said of a `transcript` that is given."""
        with self._locked():
            saved = self.get(voice)
            manifest = Manifest.read(saved.folder)
            if transcript is not None:
                manifest = replace(manifest, transcript=one_line(transcript), accepted=accepted)
            if new_name is not None:
                manifest, had_id = replace(manifest, name=one_line(new_name), id=saved.id), bool(manifest.id)
                if _key(new_name) != _key(saved.name):
                    self.check_name(new_name)
                if not had_id:
                    add_rename(saved.folder, saved.name)
            manifest.write(saved.folder)
            return _read(saved.folder)

    def remove(self, voice: str) -> None:
        """Delete a voice, damaged or not."""
        with self._locked("The voice cannot be deleted"):
            remove_folder(self._require(voice).folder)

    def export(self, voice: str, path: Path) -> None:
        with storage_errors("The voice cannot be exported"), atomic_path(path) as draft:
            pack(self.get(voice).folder, draft)

    def import_(self, path: Path) -> SavedVoice:
        """Add an exported voice. If its name is taken, it gets a number."""
        with self._locked(), tempfile.TemporaryDirectory() as scratch:
            try:
                unpack(path, Path(scratch))
                manifest = Manifest.read(Path(scratch))
                clip = read_audio(_read(Path(scratch)).clip_path)
                prepare_reference(clip)  # only for its refusals: the samples stay as they are
            except InputError as error:
                raise InputError(f"Cannot import {path.name!r}. {error}") from error
            names = (manifest.name if number == 1 else f"{manifest.name} ({number})" for number in count(1))
            free = next(name for name in names if not (name in self or _is_preset(name)))
            return self._store(replace(manifest, name=free, id=""), clip)

    def _store(self, manifest: Manifest, clip: Clip) -> SavedVoice:
        self._check_storage()
        folder = self.folder / uuid.uuid4().hex
        discard_abandoned_drafts(self.folder)
        with atomic_path(folder) as draft:
            draft.mkdir()
            replace(manifest, id=manifest.id or folder.name).write(draft)
            with AudioWriter(draft / CLIP, clip.sample_rate, synthetic=manifest.synthetic) as writer:
                writer.write(clip.pcm)
            return replace(_read(draft), folder=folder)

    def _folders(self) -> Iterator[Path]:
        return (folder for folder in self.folder.glob("[!.]*") if folder.is_dir())

    def _find(self, voice: str) -> SavedVoice | DamagedVoice | None:
        """An exact match comes first, as an earlier release allowed names that differ in Unicode form."""
        key = _key(voice)
        alike = [each for each in self.all() if each.id == voice or _key(each.name) == key]
        return min(alike, key=lambda each: voice not in (each.id, each.name), default=None)

    def _require(self, voice: str) -> SavedVoice | DamagedVoice:
        if found := self._find(voice):
            return found
        if is_id(voice):
            raise InputError("The saved voice has been deleted. Choose another.")
        raise InputError(f"There is no saved voice named {voice!r}.")

    @contextmanager
    def _locked(self, failure: str = "The voice cannot be saved") -> Iterator[None]:
        """Held for every change. Readers need none, because each change is a single rename."""
        with storage_errors(failure):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                with FileLock(self.folder / ".lock", timeout=LOCK_SECONDS):
                    yield
            except Timeout as error:
                raise BusyError("Another program is changing the saved voices. Try again.") from error


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", one_line(name)).casefold())


def _is_preset(name: str) -> bool:
    return _key(name) in {_key(preset.name) for spec in CATALOGUE.values() for preset in spec.voices.listed}


def _read(folder: Path) -> SavedVoice:
    manifest = Manifest.read(folder)
    identified = replace(manifest, id=manifest.id or folder.name)
    return SavedVoice(**vars(identified), folder=folder, duration=clip_seconds(folder))


def _inspect(folder: Path) -> SavedVoice | DamagedVoice:
    try:
        return _read(folder)
    except InputError as error:
        with suppress(InputError):
            manifest = Manifest.read(folder)
            return DamagedVoice(manifest.id or folder.name, manifest.name, folder, str(error))
        return DamagedVoice(folder.name, folder.name, folder, str(error))
