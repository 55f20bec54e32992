"""The Speak tab's jobs, and the routes of its editor."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Annotated

from fastapi import APIRouter, Body, Header, Response
from pydantic import BaseModel

from speech.audio.clip import Clip
from speech.engine import Engine
from speech.errors import InputError
from speech.events import Event, Spoken
from speech.jobs.enrol import EnrolRequest, enrol
from speech.jobs.examples import VOICE
from speech.jobs.narration.cast import plain_name
from speech.jobs.narration.earlier import Version
from speech.jobs.narration.languages import voice_language
from speech.jobs.narration.plan import Plan
from speech.jobs.remake import RemakeRequest, choose_take, remake, rename_chapter, stored_piece
from speech.jobs.speak import SpeakRequest, preview, speak
from speech.jobs.voice_model import model_for_voice
from speech.library.documents.speech import Piece, Speech
from speech.library.takes import Assembly
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.models.spec import ModelSpec
from speech.server.page.history import download_formats
from speech.server.page.jobs import job
from speech.server.page.routes import PREFIX, UNCACHED, SignedIn, json_response
from speech.server.page.session import Message, Session
from speech.server.page.wav import wav_response
from speech.server.validation import Name, given_options, option_fields
from speech.text.books import Book
from speech.text.greetings import COUNTING, GREETINGS
from speech.text.split import rough_duration, spoken_seconds

LONG_CHARACTERS = 50_000  # from which the page asks before other work replaces the running speech
PREVIEW_PIECES = 300

router = APIRouter(prefix=PREFIX + "/speech")


class SpeakFields(option_fields(SpeakRequest)):  # type: ignore[misc]
    model: Name | None = None
    voice: Name | None = None
    text: str | None = None
    book: Name | None = None  # its id on the shelf. It takes the place of `text`
    base: Name | None = None  # the history entry that the page shows
    sample_voice: bool = False  # save the sample voice, and speak in it


class RemakeFields(BaseModel):
    entry: Name
    piece: int
    text: str | None = None
    say: str | None = None
    voice: Name | None = None


class DesignedVoiceFields(BaseModel):
    entry: Name
    name: Name


def model_of(
    engine: Engine, visitor: Visitor, voice: str | None, model: str | None
) -> tuple[ModelSpec, bool]:
    """The model that speaks in the tab's voice, and whether that is the one chosen under More.

    A preset has its own. A remembered model that is no longer offered counts as none.
    """
    with suppress(InputError):
        spec = catalogue.find(model or "", "speak")
        if not voice or voice in visitor.voices or spec.voices.find(voice):
            return spec, True
    return model_for_voice(engine, visitor.voices, voice or None), False


def request_of(engine: Engine, visitor: Visitor, options: SpeakFields) -> SpeakRequest:
    """A hidden or empty control is left out. Nobody sits through a book while it is made."""
    voice = VOICE.title if options.sample_voice else options.voice or None
    spec, chosen = model_of(engine, visitor, None if options.sample_voice else voice, options.model)
    given = {name: value for name, value in given_options(options, SpeakRequest).items() if value != ""}
    return SpeakRequest(
        text=visitor.books.get(options.book) if options.book else options.text or "",
        live=not options.book,
        model=spec.name if chosen else None,
        voice=voice,
        base=options.base,
        **SpeakRequest.supported_options(spec, given),
    )


@job("speak")
def _speak(engine: Engine, visitor: Visitor, options: SpeakFields) -> Session:
    request = request_of(engine, visitor, options)
    new_voice = EnrolRequest(name=VOICE.title, source=VOICE, synthetic=True) if options.sample_voice else None
    details = {"long": len(request.book.text) > LONG_CHARACTERS or not request.live}
    return Session(partial(speak, engine, request, new_voice=new_voice), view=_show_spoken, details=details)


@job("hear_voice")
def hear_voice(engine: Engine, visitor: Visitor, options: SpeakFields) -> Session:
    """The voice says the `text`, or else a greeting in its language. Nothing is kept in the history."""
    spec, _ = model_of(engine, visitor, options.voice, options.model)
    language = voice_language(spec, options.voice or None)
    words = {"text": options.text or GREETINGS.get(language or "en", COUNTING), "language": language}
    request = request_of(engine, visitor, options.model_copy(update=words | {"check": False}))
    return Session(lambda caller: speak(engine, request, replace(caller, keeps=False)))


@job("preview")
def _plan(engine: Engine, visitor: Visitor, options: SpeakFields) -> Session:
    request = request_of(engine, visitor, options)
    return Session(
        partial(preview, engine, request, pieces=PREVIEW_PIECES), result=partial(_preview, request)
    )


@job("remake")
def _remake(engine: Engine, visitor: Visitor, options: RemakeFields) -> Session:
    request = RemakeRequest(**options.model_dump())
    return Session(
        partial(remake, engine, request), result=lambda piece: {"piece": _with_takes(visitor, piece)}
    )


@job("designed_voice")
def _save_designed_voice(engine: Engine, visitor: Visitor, options: DesignedVoiceFields) -> Session:
    voice = Version.read(visitor.history.get_closed(options.entry), visitor.voices).invented_voice()
    clip = Clip(voice.pcm, voice.sample_rate)
    request = EnrolRequest(name=options.name, source=clip, ref_text=voice.transcript, synthetic=True)
    return Session(partial(enrol, engine, request), result=lambda saved: {"name": saved.name})


@router.get("/{entry_id}")
def whole(visitor: SignedIn, entry_id: str, known: int | None = None) -> Response:
    """Nothing, if the speech is still at the `known` revision."""
    entry = visitor.history.get_closed(entry_id)
    if (revision := entry.revision) == known:
        return Response(status_code=204, headers=UNCACHED)
    version = Version.read(entry, visitor.voices)
    speech, source = version.speech, version.speech.source
    name_of = cache(partial(plain_name, visitor.voices))
    content = {
        "revision": revision,
        "complete": entry.state == "complete",
        "formats": download_formats(entry),
        "text": source if isinstance(source, str) else None,
        "book": source.title if isinstance(source, Book) else None,
        "chapters": {mark.part: mark.title for mark in speech.marks},
        "pieces": [_summary(piece, name_of) for piece in speech.pieces],
        "designed": bool(version.invented),
    }
    return json_response(content)


@router.get("/{entry_id}/text/{part}")
def part_text(visitor: SignedIn, entry_id: str, part: int) -> Response:
    """With the rewordings so far."""
    source = visitor.history.get_closed(entry_id).document(Speech).source
    texts = [source] if isinstance(source, str) else [each.text for each in source.parts]
    if not 0 <= part < len(texts):
        raise InputError("This speech has no such chapter.")
    return json_response(texts[part])


@router.post("/{entry_id}/chapters/{part}")
def rename(visitor: SignedIn, entry_id: str, part: int, title: Annotated[str, Body(embed=True)]) -> str:
    return rename_chapter(visitor.history, entry_id, part, title)


@router.get("/{entry_id}/pieces/{number}")
def piece_details(visitor: SignedIn, entry_id: str, number: int) -> Response:
    piece = stored_piece(visitor, visitor.history.get(entry_id), number)
    return json_response(_with_takes(visitor, piece))


@router.post("/{entry_id}/pieces/{number}")
def choose(visitor: SignedIn, entry_id: str, number: int, take: Annotated[int, Body(embed=True)]) -> Message:
    return _with_takes(visitor, choose_take(visitor, entry_id, number, take))


@router.get("/{entry_id}/pieces/{number}/audio")
def take_audio(
    visitor: SignedIn,
    entry_id: str,
    number: int,
    take: int | None = None,
    range: Annotated[str, Header()] = "",
) -> Response:
    """Of one take, by default the chosen one. Also while the speech is being made."""
    piece = stored_piece(visitor, entry := visitor.history.get(entry_id), number)
    alone = replace(piece if take is None else piece.choosing(take), silence=0.0)
    return wav_response(Assembly(entry.folder, Speech("", (alone,)), excerpt=True), range, UNCACHED)


def _show_spoken(event: Event) -> Iterator[Message]:
    if isinstance(event, Spoken):
        yield {"type": "spoken", "text": event.typed, "chapter": event.chapter}


def _summary(piece: Piece, name_of: Callable[[str], str]) -> Message:
    take = piece.take
    return {
        "number": piece.number,
        "chapter": piece.chapter,
        "text": take.typed,
        "say": take.say,
        "voice": take.voice if take.voice != piece.voice else "",  # if it is not the text's
        "speaker": take.voice and name_of(take.voice),
        "silence": piece.silence,
        "seconds": take.seconds,
        "count": len(piece.takes),
        "heard": take.heard,
        "differs": take.differs,
    }


def _with_takes(visitor: Visitor, piece: Piece) -> Message:
    name_of = cache(partial(plain_name, visitor.voices))
    takes = [_summary(piece.choosing(index), name_of) for index in range(len(piece.takes))]
    return _summary(piece, name_of) | {"takes": takes, "chosen": piece.chosen}


def _preview(request: SpeakRequest, plan: Plan) -> Message:
    count = len(plan.pieces)
    seconds = sum(spoken_seconds(piece.text) / request.speed + piece.silence for piece in plan.pieces)
    summary = f"{count:,} piece{'s' * (count > 1)}, about {rough_duration(seconds)}"
    if count > PREVIEW_PIECES:
        seconds *= len(request.book.text) / sum(len(piece.typed) + 1 for piece in plan.pieces)
        summary = f"The first {PREVIEW_PIECES} pieces. All of it takes about {rough_duration(seconds)}"
    pieces = [{"text": piece.text, "speaker": piece.performer.name} for piece in plan.pieces[:PREVIEW_PIECES]]
    return {"summary": summary, "pieces": pieces, "notices": [notice.text for notice in plan.notices]}
