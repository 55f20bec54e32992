"""Saved personas: one file each, under a digest of its name, so that a name is only ever a label."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from assets import ASSETS
from speech.errors import InputError
from speech.library.storage import DamagedError, JsonFolder, StorageCheck, digest, typed
from speech.library.voices_format import one_line
from speech.models.options import DEFAULT_PERSONA, TalkOptions

FORMAT = 1
MAX_NAME_CHARACTERS = 100


@dataclass(frozen=True)
class Persona:
    name: str
    instructions: str
    # `model`, `voice`, `notes` and a call's options.
    settings: Mapping[str, Any] = field(default_factory=dict)
    built_in: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= MAX_NAME_CHARACTERS:
            raise InputError(f"A persona needs a name of 1 to {MAX_NAME_CHARACTERS} characters.")
        declared = TalkOptions.declared()
        types = {"model": str, "voice": str, "notes": list} | {
            name: option.type for name, option in declared.items()
        }
        for name, value in self.fields.items():
            if not isinstance(
                value, int | float if types.get(name) in (int, float) else types.get(name, object)
            ):
                raise InputError(f"A persona's {name} cannot be {type(value).__name__}.")
        if not all(isinstance(note_id, str) for note_id in self.notes):
            raise InputError("A persona's notes are named by their ids.")
        TalkOptions(**{name: value for name, value in self.fields.items() if name in declared})

    @property
    def notes(self) -> Sequence[str]:
        """Their ids in the `NoteLibrary`."""
        return self.settings.get("notes", ())

    @property
    def fields(self) -> dict[str, Any]:
        """For a `TalkRequest`."""
        return {**self.settings, "persona": self.instructions}


@cache
def built_in() -> tuple[Persona, ...]:
    texts = {"Assistant": DEFAULT_PERSONA, **tomllib.loads((ASSETS / "personas.toml").read_text("utf-8"))}
    return tuple(Persona(name, text, built_in=True) for name, text in texts.items())


class PersonaLibrary:
    """A saved persona hides a built-in one of its name. Threads and processes may share the folder."""

    def __init__(self, folder: Path, check_storage: StorageCheck = lambda: None) -> None:
        self.folder = folder
        self._files = JsonFolder(folder, FORMAT, _build, "The persona in personas/{}", check_storage)

    def __contains__(self, name: str) -> bool:
        """Whether one is saved under this name, even if it is damaged."""
        return digest(name) in self._files

    def list(self) -> Sequence[Persona]:
        """The built-in ones, then the saved ones by name."""
        found = (persona for persona in self._files.all().values() if isinstance(persona, Persona))
        saved = sorted(found, key=lambda persona: persona.name.casefold())
        return [*{persona.name: persona for persona in (*built_in(), *saved)}.values()]

    def damaged(self) -> Sequence[str]:
        """A sentence on each file that cannot be used."""
        return [str(error) for error in self._files.all().values() if isinstance(error, DamagedError)]

    def find(self, name: str) -> Persona | None:
        """The one of exactly this name."""
        if name in self:
            return self._files.read(digest(name))
        return next((persona for persona in built_in() if persona.name == name), None)

    def save(self, name: str, instructions: str, settings: Mapping[str, Any] | None = None) -> Persona:
        """It replaces one of the same name. Settings that are None, or that no persona has, are left out."""
        known = {"model", "voice", "notes", *TalkOptions.declared()} - {"persona"}
        kept = {key: value for key, value in (settings or {}).items() if key in known and value is not None}
        persona = Persona(one_line(name), instructions, kept)
        self._files.write(
            digest(persona.name), {"name": persona.name, "instructions": instructions, "settings": kept}
        )
        return persona

    def remove(self, name: str) -> None:
        if name not in self:
            cause = "is built in" if self.find(name) else "does not exist"
            raise InputError(f"The persona {name!r} {cause}, so it cannot be removed.")
        self._files.remove(digest(name))


def _build(stored: dict[str, Any]) -> Persona:
    return typed(Persona(stored["name"], stored["instructions"], dict(stored["settings"])))
