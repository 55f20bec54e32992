"""A model's own voices. A model's package lists them in a module that imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    name: str  # its id, for the command line and the API
    label: str  # for the page
    language: str | None = None  # a code such as "en", if it speaks only one
    files: tuple[str, ...] = ()  # that its first use downloads, beyond the model's own
    description: str = ""  # for the page, such as "British English, female"
    locale: str | None = None  # its language with the region, such as "en-GB"


@dataclass(frozen=True)
class Presets:
    """A model whose repository has more voices than it lists overrides `find`."""

    listed: Sequence[Preset] = ()  # the first is the default

    def find(self, name: str) -> Preset | None:
        return next((preset for preset in self.listed if preset.name == name), None)

    def language_of(self, name: str) -> str | None:
        return preset.language if (preset := self.find(name)) else None

    def speaking(self, language: str | None) -> Preset | None:
        """The first listed voice of a language."""
        return next((preset for preset in self.listed if language and preset.language == language), None)
