"""The Transcribe tab's routes: a stored transcript's lines and corrections, and the next piece of work."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response
from fastapi.responses import JSONResponse

from speech.audio.decode import AudioFile
from speech.engine import Engine, Stream
from speech.errors import InputError
from speech.jobs.correct import correct, redo_request
from speech.jobs.request import Caller
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.library.documents.transcript import Transcript, find_text
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.server.page.routes import UNCACHED, SignedIn
from speech.server.page.session import LineView, Message, Session
from speech.server.page.tickets import PREFIX, Sessions

Text = Annotated[str, Body(embed=True)]

_KEY = secrets.token_bytes()  # uploads do not outlive the process either


def router(engine: Engine, sessions: Sessions) -> APIRouter:
    routes = APIRouter(prefix=PREFIX + "/transcripts")

    @routes.post("")
    def next_file(visitor: SignedIn, options: dict[str, Any], path: Text, signature: Text) -> Message:
        """For one of several uploads. Gradio's events would wait while the browser's tab is hidden."""
        if not hmac.compare_digest(signature.encode(), upload(path)["signature"].encode()):
            raise InputError("The app no longer has this file. Drop it in again.")
        return {"ticket": sessions.offer(file_session(engine, visitor, request_of(options), path))}

    @routes.get("/{entry_id}")
    def lines(visitor: SignedIn, entry_id: str) -> Response:
        entry = visitor.history.get_closed(entry_id)
        return _answer(entry, entry.document(Transcript))

    @routes.post("/{entry_id}/correct")
    def save(visitor: SignedIn, entry_id: str, correction: dict[str, Any]) -> Response:
        transcript = correct(visitor.history, entry_id, correction)
        return _answer(visitor.history.get(entry_id), transcript)

    @routes.post("/{entry_id}/find")
    def find(visitor: SignedIn, entry_id: str, old: Text, match_case: Annotated[bool, Body()]) -> Response:
        transcript = visitor.history.get_closed(entry_id).document(Transcript)
        return JSONResponse(find_text(transcript, old, match_case))

    @routes.post("/{entry_id}/redo")
    def redo(visitor: SignedIn, entry_id: str, model: Text, speakers: Annotated[bool, Body()]) -> Message:
        request = redo_request(visitor.history, entry_id, model)
        request = replace(request, speakers=speakers and (request.speakers or True))  # a count stays
        return {"ticket": sessions.offer(Session(partial(transcribe, engine, request), visitor, LineView()))}

    return routes


def upload(path: str) -> dict[str, str]:
    """What the panel holds of a file that Gradio has taken. The signature lets it name no other path."""
    signature = hmac.new(_KEY, ascii(path).encode(), "sha256").hexdigest()
    return {"name": Path(path).name, "path": path, "signature": signature}


def file_session(engine: Engine, visitor: Visitor, request: TranscribeRequest, path: str) -> Session:
    """The file is opened by the session, so a bad one fails nothing else."""

    def start(caller: Caller) -> Stream[Transcript]:
        file = AudioFile(path)
        track = request.track if file.track_note else None  # the choice is for the files that offer one
        return transcribe(
            engine, replace(request, source=file, file_name=file.path.name, track=track), caller
        )

    return Session(start, visitor, LineView())


def request_of(options: Mapping[str, Any]) -> TranscribeRequest:
    """From the settings that the browser gives back."""
    types: dict[str, Any] = {"model": str, "meeting": bool}
    for name, option in TranscribeRequest.declared().items():
        types[name] = int if option.counted else int | float if option.type is float else option.type
    for name, value in options.items():
        if name not in types or not isinstance(value, types[name]):
            raise InputError(f"Transcribe has no option {name!r} that takes {value!r}.")
    return TranscribeRequest(**options)


def _answer(entry: HistoryEntry, transcript: Transcript) -> Response:
    content = {
        "lines": [*map(vars, transcript.lines)],
        "language": transcript.language,
        "revision": transcript.revision,
        "title": entry.title,
        "model": entry.request.get("model"),
        "speakers": bool(entry.request.get("speakers")),
        "audible": bool(entry.seconds),
    }
    return JSONResponse(content, headers=UNCACHED)
