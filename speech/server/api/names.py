"""From the names that other servers' clients send to our models, voices and options."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from speech.engine import Engine
from speech.library.voices import VoiceLibrary
from speech.models import catalogue
from speech.models.catalogue import CATALOGUE
from speech.models.spec import Job, ModelSpec
from speech.server.errors import RequestError
from speech.server.tasks import in_thread

# OpenAI's own voices, and vLLM-Omni's name for none.
DEFAULT_VOICES = frozenset(
    "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse default".split()  # noqa: SIM905
)


def named(*names: str | AliasPath, **limits: Any) -> Any:
    """An optional field that clients know by any of these names."""
    return Field(None, validation_alias=AliasChoices(*names), **limits)


def language_among(language: str | None, languages: Sequence[str]) -> str | None:
    """OpenAI's two fields as our one. With none, `auto` or several, the model detects it."""
    named = language or (languages[0] if len(languages) == 1 else "auto")
    return None if named.lower() == "auto" else named


def vocabulary_of(*terms: str | None, keywords: Sequence[str]) -> str | None:
    return " ".join(filter(None, (*terms, ", ".join(keywords)))) or None


def listed_model(name: str) -> ModelSpec | None:
    """By its name or its repository. Only the catalogue counts: no client can name what is downloaded."""
    wanted = name.lower()
    return next((spec for spec in CATALOGUE.values() if wanted in _names(spec)), None)


def job_named(name: str | None) -> str | None:
    """What a model of this name does, if it is ours or one of OpenAI's that take live audio."""
    if spec := listed_model(name or ""):
        return spec.job
    if re.search("whisper|transcribe|voxtral", name or "", re.IGNORECASE):
        return "transcribe"
    return "talk" if re.match("gpt-.*(realtime|audio)", name or "", re.IGNORECASE) else None


def named_model(name: str | None, job: Job) -> ModelSpec | None:
    """None for a name that is not one of ours, such as OpenAI's."""
    spec = listed_model(name or "")
    if spec and spec.job != job:
        raise RequestError(f"The model {spec.name} does not {job}.", "model_not_found", 404, "model")
    return spec


async def model_for(engine: Engine, job: Job, name: str | None) -> ModelSpec:
    return named_model(name, job) or await in_thread(engine.default, job)


def listed_chat(name: str | None) -> str | None:
    """A client may choose among the built-in chat models. Only the owner names a server or a repository."""
    if not name:
        return None
    if spec := named_model(name, "chat"):
        return spec.name
    known = ", ".join(spec.name for spec in catalogue.specs("chat"))
    raise RequestError(f"Choose a built-in chat model: {known}.", "model_not_found", 404, "chat_model")


async def speakers(engine: Engine, name: str | None = None) -> list[ModelSpec]:
    """The speech model of this name. If that is none of ours, all of them, with the default first."""
    first = await model_for(engine, "speak", name)
    others = [] if listed_model(name or "") else [spec for spec in catalogue.specs("speak") if spec != first]
    return [first, *others]


async def listed_parts(engine: Engine, options: dict[str, Any]) -> dict[str, str]:
    """The options of a call that name further models, held to the catalogue too."""
    jobs: dict[str, Job] = {"transcriber": "transcribe", "synthesizer": "speak"}
    return {
        name: (await model_for(engine, job, options[name])).name
        for name, job in jobs.items()
        if name in options
    }


def voice_for(library: VoiceLibrary, name: str | None) -> str | None:
    """One of OpenAI's voices means the model's default, unless a saved voice has that name. Blocks."""
    foreign = not name or (name.lower() in DEFAULT_VOICES and name not in library)
    return None if foreign else name


def listed_voice(library: VoiceLibrary, specs: Sequence[ModelSpec], name: str | None) -> str | None:
    """`voice_for`, held to the saved voices and to those that these models list. Blocks."""
    if not (name := voice_for(library, name)) or name in library:
        return name
    listed = [preset.name for spec in specs for preset in spec.voices.listed]
    if found := next((voice for voice in listed if voice.lower() == name.lower().removesuffix(".pt")), None):
        return found
    titles = ", ".join(spec.title for spec in specs)
    raise RequestError(
        f"No voice is saved as {name!r}, and none of that name is listed by {titles}.",
        "voice_not_found",
        param="voice",
    )


def _names(spec: ModelSpec) -> set[str]:
    repo = spec.repo.lower()
    return {spec.name, repo, repo.partition("/")[2]} if repo else {spec.name}
