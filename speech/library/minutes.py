"""The minutes of a stored transcript. They follow when one of its speakers is renamed."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from speech.errors import InputError
from speech.library.documents.minutes import Minutes
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry
from speech.library.storage import Value, read_json, write_json

FORMAT = 1
FILE = "minutes.json"

_one_at_a_time = threading.Lock()


class ConflictError(InputError):
    """An edit was made to minutes that have been replaced since."""


@dataclass(frozen=True)
class StoredMinutes:
    minutes: Minutes
    revision: str  # changes with each save
    edited: bool  # by the user, since they were made


def load(entry: HistoryEntry) -> StoredMinutes | None:
    """Blocks. Raises `DamagedError`."""
    if not (entry.folder / FILE).exists():
        return None
    words = entry.document(Transcript).words
    present = {word.speaker for word in words}

    def build(fields: dict[str, Any]) -> StoredMinutes:
        gone = {name: start for name, start in fields["first_words"].items() if words and name not in present}
        now = {name: min(words, key=lambda word: abs(word.start - at)).speaker for name, at in gone.items()}
        minutes = TypeAdapter(Minutes).validate_python(fields["minutes"])
        renamed = minutes.renamed({old: new for old, new in now.items() if new})
        return StoredMinutes(renamed, str(fields["revision"]), bool(fields["edited"]))

    return _read(entry, build)


def save(entry: HistoryEntry, minutes: Minutes, edit_of: str | None = None) -> StoredMinutes:
    """New minutes, or an edit of the stored revision `edit_of`. Blocks."""
    # When each speaker first speaks, by which they are found under a new name.
    first_words = {
        word.speaker: word.start for word in entry.document(Transcript).words[::-1] if word.speaker
    }
    saved = StoredMinutes(minutes, secrets.token_hex(8), edit_of is not None)
    with _one_at_a_time:
        if edit_of is not None:
            revision, earlier = _read(entry, lambda fields: (fields["revision"], dict(fields["first_words"])))
            if revision != edit_of:
                raise ConflictError("These minutes were changed in another window.")
            first_words = earlier | first_words  # the edit may still have a speaker's earlier name
        write_json(entry.folder / FILE, FORMAT, asdict(saved) | {"first_words": first_words})
    return saved


def _read(entry: HistoryEntry, build: Callable[[dict[str, Any]], Value]) -> Value:
    return read_json(entry.folder / FILE, FORMAT, build, "The file of these minutes")
