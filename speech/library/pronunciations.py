"""A visitor's saved pronunciations: what is said for a word or a phrase, with every model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from speech.errors import InputError
from speech.library.storage import read_json, storage_errors, write_json
from speech.library.voices_format import one_line
from speech.text.lexicon import Lexicon

FORMAT = 1
MAX_ENTRIES = 5000


def parse_pronunciations(pairs: Iterable[str]) -> dict[str, str]:
    """From texts such as `Siobhan=Shivawn`."""
    parsed = {}
    for pair in pairs:
        written, equals, spoken = pair.partition("=")
        if not (equals and written.strip()):
            raise InputError(f"Write a pronunciation as WORD=SPOKEN, not as {pair[:60]!r}.")
        parsed[written.strip()] = spoken.strip()
    return parsed


class Pronunciations:
    """Several threads and processes may share the list."""

    def __init__(self, visitor_folder: Path) -> None:
        self.path = visitor_folder / "pronunciations.json"

    def read(self) -> dict[str, str]:
        if not self.path.exists():
            return {}
        subject = f"The list of pronunciations, {self.path.name} in the data folder,"
        return read_json(self.path, FORMAT, _words, subject)

    def change(self, add: Mapping[str, str] | None = None, remove: Iterable[str] = ()) -> dict[str, str]:
        """The list as it then is."""
        added = {one_line(written): one_line(spoken) for written, spoken in (add or {}).items()}
        Lexicon(added)  # for its refusals
        with (
            storage_errors("The pronunciations cannot be saved"),
            FileLock(self.path.with_name(".pronunciations.lock")),
        ):
            words = self.read()
            for written in remove:
                if words.pop(one_line(written), None) is None:
                    raise InputError(f"There is no saved pronunciation of {written!r}.")
            words = dict(sorted((words | added).items(), key=lambda entry: entry[0].casefold()))
            if len(words) > MAX_ENTRIES:
                raise InputError(f"The list can hold {MAX_ENTRIES:,} pronunciations.")
            write_json(self.path, FORMAT, {"words": words})
        return words


def _words(stored: dict[str, Any]) -> dict[str, str]:
    return {written: one_line(spoken) for written, spoken in stored["words"].items()}
