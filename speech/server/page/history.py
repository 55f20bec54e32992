"""The routes to a visitor's history entries. Exports are made on demand, and go when their entry does."""

import io
from dataclasses import replace
from itertools import islice
from typing import Annotated

import numpy as np
import soundfile
from fastapi import APIRouter, Body, Header, Query, Response
from fastapi.responses import FileResponse, PlainTextResponse

from speech.audio.encode import MAX_RIFF_BYTES
from speech.jobs.request import Request
from speech.jobs.speak import SpeakRequest
from speech.jobs.talk import TalkRequest
from speech.jobs.transcribe import TranscribeRequest
from speech.library.documents import Kind
from speech.library.entry import DOCUMENTS, HistoryEntry
from speech.library.history import Damaged
from speech.library.visitors import Visitor
from speech.library.voices_format import one_line
from speech.server.page.routes import PREFIX, UNCACHED, SignedIn, download_headers, json_response
from speech.server.page.session import Message
from speech.server.page.wav import wav_response

MAX_EXCERPT_SECONDS = 60
MAX_TITLE_CHARACTERS = 200

_REQUESTS: dict[Kind, type[Request]] = {
    "speech": SpeakRequest,
    "transcript": TranscribeRequest,
    "call": TalkRequest,
}

router = APIRouter(prefix=PREFIX + "/history")

Seconds = Annotated[float, Query(ge=0, allow_inf_nan=False)]


@router.get("")
def listing(
    visitor: SignedIn,
    kind: Kind | None = None,
    words: str = "",
    limit: Annotated[int, Query(ge=1, le=10**6)] = 100,
    known: str = "",
    also: str = "",
) -> Response:
    """The newest entries that match, and `also` this one. Nothing while the version is the `known` one."""
    version = str(visitor.history.version)
    if known == version:
        return Response(status_code=204, headers=UNCACHED)
    found = [*map(_summary, islice(visitor.history.find(kind, words, also), limit + 1))]
    content = {"entries": found[:limit], "more": len(found) > limit, "version": version}
    return json_response(content)


@router.post("/remove")
def remove(visitor: SignedIn, ids: Annotated[list[str], Body(embed=True)]) -> None:
    for entry_id in ids:
        if entry_id in visitor.history:
            visitor.history.remove(entry_id)


@router.get("/{entry_id}")
def details(visitor: SignedIn, entry_id: str) -> Response:
    entry = visitor.history.salvage(entry_id)
    entry = replace(entry, damaged=entry.damaged or entry.replay(DOCUMENTS[entry.kind]).damaged)
    whole = {"text": entry.text, "settings": entry.settings, "formats": download_formats(entry)}
    return json_response(_summary(entry) | whole | {"options": _options(visitor, entry)})


def download_formats(entry: HistoryEntry) -> list[str]:
    """The page's default comes first."""
    formats = entry.formats
    default = "txt" if entry.kind != "speech" else "m4b" if "zip" in formats else "mp3"
    return sorted(formats, key=lambda format: format != default)


def _options(visitor: Visitor, entry: HistoryEntry) -> Message:
    """What Open puts into the form. None stands for a default. The seed would hold for all later work."""
    options = dict.fromkeys([*_REQUESTS[entry.kind].declared(), "voice"]) | entry.request
    if voice := options["voice"]:
        options["voice"] = visitor.voices.id_of(voice, entry.created)
    return {name: value for name, value in options.items() if name != "seed"}


@router.post("/{entry_id}/rename")
def rename(visitor: SignedIn, entry_id: str, title: Annotated[str, Body(embed=True)]) -> None:
    visitor.history.amend(entry_id, title=one_line(title)[:MAX_TITLE_CHARACTERS])


@router.get("/{entry_id}/export/{format}")
def export(visitor: SignedIn, entry_id: str, format: str, range: Annotated[str, Header()] = "") -> Response:
    entry = visitor.history.salvage(entry_id)
    if (entry.kind, format) == ("speech", "wav") and 2 * (audio := entry.assembly()).frames < MAX_RIFF_BYTES:
        return wav_response(audio, range, download_headers(entry.file_name(format)))
    content, headers = entry.export(format), download_headers(entry.file_name(format))
    if isinstance(content, str):
        return PlainTextResponse(content.encode(errors="replace"), headers=headers)
    return FileResponse(content, headers=headers)


@router.get("/{entry_id}/excerpt")
def excerpt(visitor: SignedIn, entry_id: str, start: Seconds, end: Seconds) -> Response:
    """A WAV file of the audio between two times, also while the entry is being written."""
    entry = visitor.history.get(entry_id)
    chunks = list(entry.samples(start, min(end, start + MAX_EXCERPT_SECONDS))) or [np.zeros(0, np.float32)]
    soundfile.write(wav := io.BytesIO(), np.concatenate(chunks), entry.sample_rate, format="WAV")
    return Response(wav.getvalue(), media_type="audio/wav", headers=UNCACHED)


def _summary(entry: HistoryEntry | Damaged) -> Message:
    if isinstance(entry, Damaged):
        return {"id": entry.id, "damage": entry.reason}
    return {
        "id": entry.id,
        "kind": entry.kind,
        "created": entry.created.isoformat(),
        "state": entry.state,
        "title": entry.title,
        "preview": one_line(entry.preview),
        "damaged": entry.damaged,
    }
