"""What the Talk tab asks before a call: what its settings amount to, a voice's sample, personas and notes."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from speech.audio.clip import Clip
from speech.engine import Engine
from speech.engine.context import EngineContext
from speech.engine.fit import downloaded
from speech.errors import InputError
from speech.jobs.call_prompt import Prompt, fit_prompt
from speech.jobs.request import Caller
from speech.jobs.talk import TalkRequest, read_notes, resolved, talk
from speech.jobs.voice_model import model_for_voice
from speech.library.personas import Persona
from speech.library.visitors import Visitor
from speech.library.voices_format import one_line
from speech.models import catalogue
from speech.models.options import TalkOptions
from speech.models.spec import ModelSpec
from speech.notes import read_note
from speech.runtime.context import CALL_RATE
from speech.server.page.call import CallOptions, call_fields
from speech.server.page.jobs import chosen_model, job, uploaded_file
from speech.server.page.routes import PREFIX, SignedIn
from speech.server.page.session import Message, Session
from speech.server.page.speech import SpeakFields, hear_voice
from speech.server.validation import Name, checked

SAMPLE_SECONDS = 6  # of a full-duplex model's opening words

Json = Annotated[dict[str, Any], Body()]  # checked in the route, so that the page gets a plain error


class _Preference(BaseModel):
    voice: Name
    language: Name  # of the call, when the user chose the voice


class _Setup(CallOptions):
    preferences: list[_Preference] = Field([], max_length=50)  # the latest first


class _SavePersona(CallOptions):
    name: Name
    overwrite: bool = False


def speaker_of(spec: ModelSpec, synthesizer: str | None) -> ModelSpec:
    """The model that speaks in a call's default voice."""
    if "synthesizer" not in spec.options:
        return spec
    with suppress(InputError):
        return catalogue.find(synthesizer or "", "speak")
    return catalogue.find("piper")


@job("hear_call_voice")
def _hear(engine: Engine, visitor: Visitor, options: CallOptions) -> Session:
    """A full-duplex model is given silence, to which it says its opening words."""
    speaker = speaker_of(chosen_model(engine, TalkRequest, options.model), options.synthesizer)
    voice = options.voice or None
    if speaker.job == "speak":
        speaker = model_for_voice(engine, visitor.voices, voice, options.synthesizer, speaker)
        return hear_voice(engine, visitor, SpeakFields(model=speaker.name, voice=voice))
    silence = Clip(np.zeros(SAMPLE_SECONDS * CALL_RATE, np.float32), CALL_RATE)
    request = TalkRequest(model=speaker.name, voice=voice, source=silence, transcriber=None)
    return Session(lambda caller: talk(engine, request, replace(caller, keeps=False)))


def router(engine: Engine) -> APIRouter:
    routes = APIRouter(prefix=PREFIX + "/call-setup")

    @routes.post("")
    def describe(visitor: SignedIn, body: Json) -> Message:
        setup = checked(_Setup, body)
        spec = chosen_model(engine, TalkRequest, setup.model)
        speaker = speaker_of(spec, setup.synthesizer)
        setup.voice, warning = _usable_voice(visitor, spec, setup)
        at_hand = downloaded(speaker, engine.settings)
        answer: Message = {"turnBased": spec.turn_based, "voice": setup.voice, "voiceWarning": warning}
        answer["canHear"] = speaker.job == "speak" or at_hand
        if spec.window and at_hand:
            prompt = _prompt(engine, visitor, spec, setup)
            answer |= {"roomUsed": prompt.room_used, "notesHeld": prompt.notes_held}
        return answer

    @routes.get("/personas")
    def personas(visitor: SignedIn) -> Message:
        listed = [_described(visitor, persona) for persona in visitor.personas.list()]
        return {"personas": listed, "damaged": visitor.personas.damaged()}

    @routes.post("/personas")
    def save_persona(visitor: SignedIn, body: Json) -> Message:
        options = checked(_SavePersona, body)
        if (name := one_line(options.name)) in visitor.personas and not options.overwrite:
            return {"name": name, "saved": False}
        fields = call_fields(engine, options)
        visitor.personas.save(name, fields.get("persona", ""), fields)
        return {"name": name, "saved": True}

    @routes.post("/personas/remove")
    def remove_persona(visitor: SignedIn, name: Annotated[str, Body(embed=True)]) -> None:
        visitor.personas.remove(name)

    @routes.get("/notes")
    def notes(visitor: SignedIn) -> list[Message]:
        return [
            {"id": note_id, "name": note.name if note else "Damaged notes"}
            for note_id, note in visitor.notes.list()
        ]

    @routes.post("/notes")
    def add_note(visitor: SignedIn, path: Annotated[str, Body()], name: Annotated[Name, Body()]) -> Message:
        note = read_note(uploaded_file(path), one_line(name))
        return {"id": visitor.notes.add(note), "notice": note.notice}

    @routes.post("/notes/remove")
    def remove_note(visitor: SignedIn, id: Annotated[str, Body(embed=True)]) -> None:
        if users := [persona.name for persona in visitor.personas.list() if id in persona.notes]:
            raise InputError(
                f"The persona “{users[0]}” answers from these notes. Save it without them first."
            )
        visitor.notes.remove(id)

    return routes


def _usable_voice(visitor: Visitor, spec: ModelSpec, setup: _Setup) -> tuple[str, str]:
    """The latest preferred voice that can be used, or else a default; and why it is not the latest of all."""
    speaker = speaker_of(spec, setup.synthesizer)
    speakers = catalogue.specs("speak") if speaker.job == "speak" and not setup.synthesizer else [speaker]
    native = speaker.voices.speaking(setup.language) if "language" in spec.options else None

    def objection(wish: _Preference) -> str:
        if not wish.voice or wish.voice in visitor.voices:
            return ""
        owner = catalogue.model_of_preset(wish.voice)
        if not (preset := owner and owner.voices.find(wish.voice)):
            return "The chosen voice has been deleted, or does not exist, so another speaks."
        if owner not in speakers:
            return f"{preset.label} is a voice of another model, so another speaks."
        if native and preset.language not in (None, native.language) and wish.language != native.language:
            return f"{preset.label} does not speak this language, so another voice does."
        return ""

    objections = [objection(wish) for wish in setup.preferences]
    usable = (wish.voice for wish, reason in zip(setup.preferences, objections, strict=True) if not reason)
    voice = next(usable, "") or (native.name if native else "")
    return voice and visitor.voices.id_of(voice), objections[0] if objections else ""


def _prompt(engine: Engine, visitor: Visitor, spec: ModelSpec, options: CallOptions) -> Prompt:
    request, caller = TalkRequest(**call_fields(engine, options)), Caller(visitor)
    notes = read_notes(visitor, request.notes)

    async def job(context: EngineContext) -> Prompt:
        return await fit_prompt(context, spec, await resolved(context, engine, spec, request, caller), notes)

    return caller.run(engine, job).result()


def _described(visitor: Visitor, persona: Persona) -> Message:
    """An option that the persona does not set has its default, as in a call by its name."""
    fields = {name: option.default for name, option in TalkOptions.declared().items()} | persona.fields
    fields.pop("notes", None)
    if voice := fields.get("voice"):
        fields["voice"] = visitor.voices.id_of(voice)
    if model := fields.get("model"):
        with suppress(InputError):
            fields = TalkRequest.supported_options(catalogue.find(model, "talk"), fields)
    return {"name": persona.name, "saved": not persona.built_in, "fields": fields, "notes": persona.notes}
