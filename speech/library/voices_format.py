"""One voice on disk: its folder, and the single file that it is exported as."""

import json
import re
import unicodedata
import zipfile
import zlib
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Self

from speech.errors import InputError

FORMAT = 1
MANIFEST = "voice.json"
CLIP = "reference.wav"
CACHE = "cache"
RENAMES = "renames.json"  # former names, each with the time until which it held. It is not exported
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

    def __post_init__(self) -> None:
        if not self.name:
            raise InputError("A voice needs a name.")
        for field, text in (("name", self.name), ("transcript", self.transcript)):
            if len(text) > MAX_TEXT_CHARACTERS:
                raise InputError(f"A voice's {field} can have at most {MAX_TEXT_CHARACTERS:,} characters.")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            if stored["format"] > FORMAT:
                raise InputError("It was saved by a newer version of Antiphon. Update the app to use it.")
            stored = {"accepted": True, **stored}  # earlier releases used every transcript
            name, transcript, created, synthetic, warnings, accepted = (stored[f.name] for f in fields(cls))
            notes = [one_line(warning) for warning in warnings]
            return cls(
                one_line(name),
                one_line(transcript),
                one_line(created),
                bool(synthetic),
                notes,
                bool(accepted),
            )
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"Its {MANIFEST} is missing or malformed.") from error

    def write(self, path: Path) -> None:
        stored = {"format": FORMAT, **asdict(self)}
        path.write_text(json.dumps(stored, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")


def read_renames(folder: Path) -> list[tuple[str, datetime]]:
    try:
        stored = json.loads((folder / RENAMES).read_bytes())
        return [(str(name), datetime.fromisoformat(until)) for name, until in stored]
    except (OSError, ValueError, TypeError):
        return []


def write_renames(path: Path, renames: list[tuple[str, datetime]]) -> None:
    path.write_text(json.dumps([(name, until.isoformat()) for name, until in renames]), encoding="utf-8")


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
