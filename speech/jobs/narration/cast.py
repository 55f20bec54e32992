"""The voices that a text can speak in, each with the model that it needs."""

from dataclasses import dataclass
from functools import cached_property

from speech.engine import Engine
from speech.errors import InputError
from speech.jobs.voice_model import model_for_voice
from speech.library.voices import VoiceLibrary
from speech.models import catalogue
from speech.models.options import Voice
from speech.models.spec import ModelSpec


@dataclass(frozen=True, eq=False)
class Performer:
    voice: Voice
    spec: ModelSpec
    id: str | None = None  # of a preset or a saved voice. A clip and a model's own voice have none
    name: str | None = None  # for the user

    @property
    def invented(self) -> bool:
        """Whether the model would make up another speaker for each piece."""
        return self.spec.invents_voices and self.voice is None

    @property
    def locale(self) -> str | None:
        """Of a preset, such as "en-GB"."""
        name = self.voice or "".join(self.spec.presets[:1])
        return preset.locale if isinstance(name, str) and (preset := self.spec.voices.find(name)) else None

    def check(self) -> None:
        """Raise if the model cannot speak in this voice."""
        spec = self.spec
        if isinstance(self.voice, str) and not spec.voices.find(self.voice):
            presets = f"has {', '.join(spec.presets[:3])} and others" if spec.presets else "has no presets"
            raise InputError(
                f"There is no voice named {self.name!r}. It is no saved voice, and {spec.title} {presets}."
            )
        if self.voice is None and not (spec.presets or self.invented):
            raise InputError(f"{spec.title} has no voice of its own. Choose a saved voice, or give a clip.")


def plain_name(voices: VoiceLibrary, voice_id: str) -> str:
    """Of a preset or a saved voice, for the user."""
    presets = (spec.voices.find(voice_id) for spec in catalogue.specs("speak"))
    return next((preset.label for preset in presets if preset), None) or voices.name_of(voice_id)


class Cast:
    """It holds one `Performer` for each voice. All its methods block.

    `voice` is the request's own, looked up, and `name` is what the request called it.
    """

    def __init__(
        self, engine: Engine, voices: VoiceLibrary, model: str | None, voice: Voice, name: str | None
    ) -> None:
        self.voices, self._engine, self._model = voices, engine, model
        voice_id = name and voices.id_of(name)
        spec = model_for_voice(engine, voices, voice, model)
        self.default = Performer(voice, spec, voice_id, voice_id and plain_name(voices, voice_id))
        self._by_id = {voice_id: self.default}

    def performer(self, voice_id: str | None) -> Performer:
        if voice_id not in self._by_id:
            voice = self.voices.resolve(voice_id)
            # A model that was asked for speaks in saved voices. A preset always has its own.
            foreign = isinstance(voice, str) and not self.default.spec.voices.find(voice)
            model = None if foreign else self._model
            spec = model_for_voice(self._engine, self.voices, voice, model)
            self._by_id[voice_id] = Performer(
                voice, spec, voice_id, voice_id and plain_name(self.voices, voice_id)
            )
        return self._by_id[voice_id]

    def named(self, label: str) -> Performer | None:
        """The saved voice or the preset that a label in the text names, in any case."""
        if voice_id := self._listed.get(label.casefold()):
            return self.performer(voice_id)
        unlisted = "_" in label and any(spec.voices.find(label) for spec in catalogue.specs("speak"))
        return self.performer(label) if unlisted else None

    @cached_property
    def _listed(self) -> dict[str, str]:
        specs = (*catalogue.specs("speak"), self.default.spec)
        # A preset such as "alba" is also a person in other people's books, unless its model is in use.
        presets = [
            preset.name
            for spec in specs
            for preset in spec.voices.listed
            if spec is self.default.spec or not preset.name.isalpha()
        ]
        saved = {voice.name.casefold(): voice.id for voice in self.voices.list()}
        return {name.casefold(): name for name in presets} | saved
