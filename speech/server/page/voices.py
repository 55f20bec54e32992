"""The Voices tab's jobs and routes. A `voice` is an id or a name."""

import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from speech.audio.decode import AudioFile
from speech.engine import Engine
from speech.engine.fit import downloaded
from speech.events import Audio
from speech.jobs.enrol import ClipTranscript, EnrolRequest, audition, enrol, import_voice
from speech.jobs.examples import VOICE, Example
from speech.jobs.voice_model import model_for_voice
from speech.library.visitors import Visitor
from speech.library.voices import DamagedVoice, SavedVoice
from speech.models import catalogue
from speech.paths import file_stem
from speech.server.page.jobs import job, uploaded_file
from speech.server.page.routes import PREFIX, SignedIn, download_headers
from speech.server.page.session import Message, Session
from speech.server.validation import Name


class _Upload(BaseModel):
    path: Name


class _Audition(BaseModel):
    path: Name | None = None  # of an upload. Without one, Piper records the sample voice
    passage: Name | None = None

    def source(self) -> AudioFile | Example:
        return AudioFile(uploaded_file(self.path)) if self.path else VOICE


class _Enrol(_Audition):
    name: Name
    transcript: Name
    accepted: bool
    overwrite: bool = False


class _Choice(BaseModel):
    voice: Name


class _Edit(_Choice):
    name: Name
    transcript: Name
    accepted: bool


@job("audition")
def _audition(engine: Engine, visitor: Visitor, options: _Audition) -> Session:
    return Session(
        partial(audition, engine, options.source(), options.passage),
        view=lambda event: [{"type": "clip"}] if isinstance(event, Audio) else [],
        result=asdict,
    )


@job("enrol")
def _enrol(engine: Engine, visitor: Visitor, options: _Enrol) -> Session:
    request = EnrolRequest(
        name=options.name,
        source=options.source(),
        overwrite=options.overwrite,
        synthetic=not options.path,
        transcript=ClipTranscript(options.transcript, options.accepted),
    )
    return Session(partial(enrol, engine, request), result=partial(_saved_card, engine, visitor))


@job("import_voice")
def _import(engine: Engine, visitor: Visitor, options: _Upload) -> Session:
    start = partial(import_voice, engine, uploaded_file(options.path))
    return Session(start, result=partial(_saved_card, engine, visitor))


def router(engine: Engine) -> APIRouter:
    routes = APIRouter(prefix=PREFIX + "/voices")

    @routes.get("")
    def gallery(visitor: SignedIn) -> list[Message]:
        saved = visitor.voices.all()
        likeness = _likeness(engine, visitor, saved[0]) if saved else {}
        return [*(_card(voice) | likeness for voice in saved), *_preset_cards(engine)]

    @routes.post("/edit")
    def edit(visitor: SignedIn, asked: _Edit) -> None:
        visitor.voices.edit(
            asked.voice, new_name=asked.name, transcript=asked.transcript, accepted=asked.accepted
        )

    @routes.post("/delete")
    def delete(visitor: SignedIn, asked: _Choice) -> None:
        visitor.voices.remove(asked.voice)

    @routes.get("/clip")
    def clip(visitor: SignedIn, voice: str) -> Response:
        saved = visitor.voices.get(voice)
        return FileResponse(saved.clip_path, headers=download_headers(f"{_stem(saved)}.wav"))

    @routes.get("/export")
    def export(visitor: SignedIn, voice: str) -> Response:
        headers = download_headers(f"{_stem(visitor.voices.get(voice))}.voice.zip")
        with tempfile.TemporaryDirectory() as folder:
            visitor.voices.export(voice, path := Path(folder) / "voice.zip")
            return Response(path.read_bytes(), media_type="application/zip", headers=headers)

    return routes


def _preset_cards(engine: Engine) -> list[Message]:
    """English comes first, as most presets speak it."""
    cards = []
    for spec in catalogue.specs("speak"):
        size = "" if downloaded(spec, engine.settings) else catalogue.size_text(spec.download_bytes)
        for preset in spec.voices.listed:
            card = {"id": preset.name, "name": preset.label, "language": preset.language, "download": size}
            cards.append(card | {"description": preset.description, "model": spec.title})
    return sorted(cards, key=lambda card: "" if card["language"] == "en" else str(card["language"]))


def _saved_card(engine: Engine, visitor: Visitor, voice: SavedVoice) -> Message:
    return _card(voice) | _likeness(engine, visitor, voice)


def _card(voice: SavedVoice | DamagedVoice) -> Message:
    card = {"id": voice.id, "name": voice.name, "saved": True}
    if isinstance(voice, DamagedVoice):
        return card | {"description": "Damaged", "damage": str(voice)}
    kept = {"transcript": voice.transcript, "accepted": voice.accepted, "warnings": voice.warnings}
    return card | kept | {"description": f"Saved voice, {voice.duration:.0f} s"}


def _likeness(engine: Engine, visitor: Visitor, voice: SavedVoice | DamagedVoice) -> Message:
    spec = model_for_voice(engine, visitor.voices, voice.id)
    return {"model": spec.title, "clones": spec.clones}


def _stem(voice: SavedVoice) -> str:
    return file_stem(voice.name) or "saved"
