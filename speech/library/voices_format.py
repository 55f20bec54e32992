"""One voice on disk: its folder, and the single file that it is exported as."""

import json
import os
import re
import unicodedata
import wave
import zipfile
import zlib
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from speech.errors import InputError
from speech.library.reference import MAX_SECONDS
from speech.library.storage import MALFORMED, read_json, write_json
from speech.paths import atomic_path

FORMAT = 1
MANIFEST = "voice.json"
CLIP = "reference.wav"
CACHE = "cache"
# A voice's names from before it had an id, which older work uses. Each has the time until which it held.
RENAMES = "renames.json"
MAX_TEXT_CHARACTERS = 4000  # of a name or a transcript
MAX_BYTES = {MANIFEST: 2**18, CLIP: 2**23}
MAX_ARCHIVE_BYTES = 2**24


def one_line(text: str) -> str:
    """Text in any script, without control characters or surplus white space."""
    spaced = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", unicodedata.normalize("NFC", text))
    return " ".join(spaced.split())


@dataclass(frozen=True)
class Manifest:
    name: str
    transcript: str  # empty if it is not known
    created: str  # ISO 8601, in UTC
    synthetic: bool  # a model made the clip
    warnings: list[str]
    accepted: bool  # the user typed or confirmed the transcript. Only then does a model get it
    id: str  # stays through a rename and a new recording. If it is empty, the folder's name is the id

    def __post_init__(self) -> None:
        if not self.name:
            raise InputError("A voice needs a name.")
        for field, text in (("name", self.name), ("transcript", self.transcript)):
            if len(text) > MAX_TEXT_CHARACTERS:
                raise InputError(f"A voice's {field} can have at most {MAX_TEXT_CHARACTERS:,} characters.")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        def build(stored: dict[str, Any]) -> Manifest:
            return cls(
                name=one_line(stored["name"]),
                transcript=one_line(stored["transcript"]),
                created=one_line(stored["created"]),
                synthetic=bool(stored["synthetic"]),
                warnings=[one_line(warning) for warning in stored["warnings"]],
                accepted=bool(stored.get("accepted", True)),  # the first release used every transcript
                id=one_line(stored.get("id", "")),
            )

        return read_json(folder / MANIFEST, FORMAT, build, f"Its {MANIFEST}")

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, FORMAT, asdict(self))


def clip_seconds(folder: Path) -> float:
    """From the clip's header alone, which keeps a long list quick."""
    try:
        with (folder / CLIP).open("rb") as file, wave.open(file) as clip:
            channels, width, rate, frames, *_ = clip.getparams()
            stored_bytes = os.fstat(file.fileno()).st_size - file.tell()
            seconds = frames / rate
    except (*MALFORMED, EOFError, RuntimeError, wave.Error) as error:
        raise InputError(f"Its {CLIP} is missing, empty or not an audio file.") from error
    if width != 2:
        raise InputError(f"Its {CLIP} does not hold 16-bit samples.")
    if not 0 < frames * channels * width <= stored_bytes:
        raise InputError(f"Its {CLIP} is cut off.")
    if seconds > MAX_SECONDS:
        raise InputError(f"Its {CLIP} is longer than {MAX_SECONDS} s.")
    return seconds


def read_renames(folder: Path) -> list[tuple[str, datetime]]:
    try:
        stored = json.loads((folder / RENAMES).read_bytes())
        return [(str(name), datetime.fromisoformat(until).astimezone(UTC)) for name, until in stored]
    except MALFORMED:
        return []


def add_rename(folder: Path, former_name: str) -> None:
    renames = [*read_renames(folder), (former_name, datetime.now(UTC))]
    with atomic_path(folder / RENAMES) as draft:
        draft.write_text(json.dumps([(name, until.isoformat()) for name, until in renames]), encoding="utf-8")


def pack(folder: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for name in (MANIFEST, CLIP):
            packed.write(folder / name, name)


def unpack(archive: Path, folder: Path) -> None:
    """Take out the two known members, each up to its limit. No name in the archive becomes a path."""
    try:
        if archive.stat().st_size > MAX_ARCHIVE_BYTES:
            raise InputError("It is too large to be a voice.")
        with zipfile.ZipFile(archive) as packed:
            members = {name: _member(packed, name) for name in (MANIFEST, CLIP)}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        raise InputError("It is not an exported voice, or it is damaged.") from error
    for name, content in members.items():
        (folder / name).write_bytes(content)


def _member(packed: zipfile.ZipFile, name: str) -> bytes:
    # zipfile bounds what it inflates for these two methods only.
    if packed.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("It uses a compression that exported voices do not.")
    with packed.open(name) as member:
        content = member.read(MAX_BYTES[name] + 1)
    if len(content) > MAX_BYTES[name]:
        raise InputError(f"Its {name} is too large.")
    return content
