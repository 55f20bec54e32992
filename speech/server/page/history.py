"""The routes to a visitor's history entries. Exports are made on demand, and go when their entry does."""

import io
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import quote

import numpy as np
import soundfile
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse

from speech.errors import InputError
from speech.library.history import History
from speech.server.guard import signed_in, visitor_of
from speech.server.page.tickets import PREFIX

MAX_EXCERPT_SECONDS = 60
_UNCACHED = {"cache-control": "no-store"}

router = APIRouter(prefix=PREFIX + "/history/{entry_id}")


async def _require_login(request: Request) -> None:
    if not await signed_in(request):
        raise HTTPException(401, "Log in first.")


def _history(request: Request, _: Annotated[None, Depends(_require_login)]) -> Iterator[History]:
    try:
        yield visitor_of(request).history
    except (InputError, soundfile.LibsndfileError) as error:
        raise HTTPException(404, str(error)) from error


OwnHistory = Annotated[History, Depends(_history)]
Seconds = Annotated[float, Query(ge=0, allow_inf_nan=False)]


def export_url(entry_id: str, format: str) -> str:
    """Relative to the page, so that it holds behind a proxy."""
    return f".{PREFIX}/history/{entry_id}/export/{format}"


@router.get("/export/{format}")
def export(history: OwnHistory, entry_id: str, format: str) -> Response:
    entry = history.get_closed(entry_id)
    content = entry.export(format)
    named = {"content-disposition": f"attachment; filename*=utf-8''{quote(entry.file_name(format))}"}
    respond = PlainTextResponse if isinstance(content, str) else FileResponse
    return respond(content, headers=named | _UNCACHED)


@router.get("/excerpt")
def excerpt(history: OwnHistory, entry_id: str, start: Seconds, end: Seconds) -> Response:
    """A WAV file of the audio between two times, also while the entry is being written."""
    entry, wav = history.get(entry_id), io.BytesIO()
    chunks = list(entry.samples(start, min(end, start + MAX_EXCERPT_SECONDS))) or [np.zeros(0, np.float32)]
    soundfile.write(wav, np.concatenate(chunks), entry.sample_rate, format="WAV")
    return Response(wav.getvalue(), media_type="audio/wav", headers=_UNCACHED)
