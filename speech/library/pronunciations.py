"""A visitor's saved pronunciations: what is said for a word or a phrase, with every model."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from speech.errors import InputError
from speech.library.voices_format import one_line
from speech.paths import atomic_path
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
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["format"] <= FORMAT:
                return {written: one_line(spoken) for written, spoken in stored["words"].items()}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"The saved pronunciations are damaged. Mend or delete {self.path}.") from error
        raise InputError("The pronunciations were saved by a newer version of Antiphon. Update the app.")

    def change(self, add: Mapping[str, str] | None = None, remove: Iterable[str] = ()) -> dict[str, str]:
        """The list as it then is."""
        added = {one_line(written): one_line(spoken) for written, spoken in (add or {}).items()}
        Lexicon(added)  # for its refusals
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".pronunciations.lock")):
            words = self.read()
            for written in remove:
                if words.pop(one_line(written), None) is None:
                    raise InputError(f"There is no saved pronunciation of {written!r}.")
            words = dict(sorted((words | added).items(), key=lambda entry: entry[0].casefold()))
            if len(words) > MAX_ENTRIES:
                raise InputError(f"The list can hold {MAX_ENTRIES:,} pronunciations.")
            with atomic_path(self.path) as draft:
                stored = {"format": FORMAT, "words": words}
                draft.write_text(json.dumps(stored, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
        return words
