"""Saved voices: one folder each, under a generated id, so that a name is only ever a label."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from speech.audio.clip import Clip
from speech.audio.decode import AudioFile, read_audio
from speech.audio.encode import AudioWriter
from speech.audio.truncation import ends_early
from speech.errors import BusyError, InputError
from speech.library.reference import MAX_SECONDS, prepare_reference
from speech.library.voices_format import (
    CACHE,
    CLIP,
    MANIFEST,
    RENAMES,
    Manifest,
    one_line,
    pack,
    read_renames,
    unpack,
    write_renames,
)
from speech.models.catalogue import CATALOGUE
from speech.models.options import Reference, Voice
from speech.paths import atomic_path, discard_abandoned_drafts, remove_folder

LOCK_SECONDS = 10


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
    name: str  # its folder's, if its own cannot be read
    folder: Path
    cause: str

    def __str__(self) -> str:
        return f"The voice {self.name!r} cannot be used. {self.cause}"


class VoiceLibrary:
    """Names are unique whatever their case. Several threads and processes may share the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def list(self) -> Sequence[SavedVoice]:
        """The voices that can be used, by name."""
        return [voice for voice in self._voices() if isinstance(voice, SavedVoice)]

    def damaged(self) -> Sequence[DamagedVoice]:
        return [voice for voice in self._voices() if isinstance(voice, DamagedVoice)]

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def get(self, name: str) -> SavedVoice:
        voice = self._require(name)
        if isinstance(voice, DamagedVoice):
            raise InputError(str(voice))
        return voice

    def resolve(self, name: str | None) -> Voice:
        """A saved voice's clip, else the name as a preset's. A name is never read as a path."""
        if name and name in self:
            return self.get(name).reference()
        return name or None

    def present_name(self, name: str, when: datetime | None = None) -> str:
        """Of the voice that had this name at that time, by default the last that had it."""
        if when is None and name in self:
            return name
        renamed = sorted(
            (until, folder)
            for folder in self._folders()
            for former, until in read_renames(folder)
            if _key(former) == _key(name) and (when is None or until > when)
        )
        return _name_in(renamed[0 if when else -1][1]) if renamed else name

    def check_name(self, name: str) -> None:
        """Raise if a new voice cannot have this name."""
        if self._taken(name):
            raise InputError(f"There is already a voice named {one_line(name)!r}. Choose another name.")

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

        With `overwrite`, a voice of the same name goes once the new one is on disk.
        """
        now = datetime.now(UTC).isoformat(timespec="seconds")
        manifest = Manifest(
            one_line(name), one_line(transcript or ""), now, synthetic, clip.warnings, accepted
        )
        with self._locked():
            if not (old := overwrite and self._find(name)):
                self.check_name(name)
            voice = self._store(manifest, clip)
            if old:
                remove_folder(old)
            return voice

    def edit(
        self, name: str, *, new_name: str | None = None, transcript: str | None = None, accepted: bool = True
    ) -> SavedVoice:
        """`accepted` is said of a `transcript` that is given."""
        with self._locked():
            folder = self.get(name).folder
            manifest = Manifest.read(folder)
            if new_name is not None:
                if _key(new_name) != _key(name):
                    self.check_name(new_name)
                    with atomic_path(folder / RENAMES) as draft:
                        write_renames(draft, [*read_renames(folder), (manifest.name, datetime.now(UTC))])
                manifest = replace(manifest, name=one_line(new_name))
            if transcript is not None:
                manifest = replace(manifest, transcript=one_line(transcript), accepted=accepted)
            with atomic_path(folder / MANIFEST) as draft:
                manifest.write(draft)
            return _read(folder)

    def remove(self, name: str) -> None:
        """Delete a voice, damaged or not."""
        with self._locked():
            remove_folder(self._require(name).folder)

    def export(self, name: str, path: Path) -> None:
        with self._locked():
            folder = self.get(name).folder
            with atomic_path(path) as draft:
                pack(folder, draft)

    def import_(self, path: Path) -> SavedVoice:
        """Add an exported voice. If its name is taken, it gets a number."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                unpack(path, Path(scratch))
                manifest = Manifest.read(Path(scratch))
                clip = read_audio(_read(Path(scratch)).clip_path)
                prepare_reference(clip)  # only for its refusals: the samples stay as they are
            except InputError as error:
                raise InputError(f"Cannot import {path.name!r}. {error}") from error
        names = (manifest.name if number == 1 else f"{manifest.name} ({number})" for number in count(1))
        with self._locked():
            free = next(name for name in names if not self._taken(name))
            return self._store(replace(manifest, name=free), clip)

    def _store(self, manifest: Manifest, clip: Clip) -> SavedVoice:
        folder = self.folder / uuid.uuid4().hex
        discard_abandoned_drafts(self.folder)
        with atomic_path(folder) as draft:
            draft.mkdir()
            manifest.write(draft / MANIFEST)
            with AudioWriter(draft / CLIP, clip.sample_rate, synthetic=manifest.synthetic) as writer:
                writer.write(clip.pcm)
            return replace(_read(draft), folder=folder)

    def _folders(self) -> Iterator[Path]:
        return (folder for folder in self.folder.glob("[!.]*") if folder.is_dir())

    def _voices(self) -> Sequence[SavedVoice | DamagedVoice]:
        voices = sorted(map(_inspect, self._folders()), key=lambda voice: _key(voice.name))
        return [voice for voice in voices if voice.folder.exists()]  # not one deleted meanwhile

    def _find(self, name: str) -> Path | None:
        return next((folder for folder in self._folders() if _key(_name_in(folder)) == _key(name)), None)

    def _require(self, name: str) -> SavedVoice | DamagedVoice:
        folder = self._find(name)
        if folder is None:
            raise InputError(f"There is no saved voice named {name!r}.")
        return _inspect(folder)

    def _taken(self, name: str) -> bool:
        presets = {_key(preset) for spec in CATALOGUE.values() for preset in spec.presets}
        return _key(name) in presets or name in self

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Held for every change. Readers need none, because each change is a single rename."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / ".lock", timeout=LOCK_SECONDS):
                yield
        except Timeout as error:
            raise BusyError("Another program is changing the saved voices. Try again.") from error


def _key(name: str) -> str:
    return one_line(name).casefold()


def _name_in(folder: Path) -> str:
    with suppress(InputError):
        return Manifest.read(folder).name
    return folder.name


def _read(folder: Path) -> SavedVoice:
    manifest = Manifest.read(folder)
    clip = AudioFile(folder / CLIP)
    if clip.codec != "pcm_s16le":  # which also bounds how much a small file can decode to
        raise InputError(f"Its {CLIP} does not hold 16-bit samples.")
    if not clip.duration or ends_early(clip.path):
        raise InputError(f"Its {CLIP} is cut off.")
    if clip.duration > MAX_SECONDS:
        raise InputError(f"Its {CLIP} is longer than {MAX_SECONDS} s.")
    return SavedVoice(**vars(manifest), folder=folder, duration=clip.duration)


def _inspect(folder: Path) -> SavedVoice | DamagedVoice:
    try:
        return _read(folder)
    except (InputError, OSError) as error:
        return DamagedVoice(_name_in(folder), folder, str(error))
