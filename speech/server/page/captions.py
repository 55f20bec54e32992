"""Taking up live captions after a dropped connection. It needs nothing that the app knew before a restart."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body

from speech.engine import Engine
from speech.errors import InputError
from speech.jobs.recorder import Resume
from speech.jobs.seam import restart_time
from speech.jobs.transcribe import transcribe
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.server.page.routes import SignedIn
from speech.server.page.session import LineView, Message, Session
from speech.server.page.tickets import PREFIX, Sessions
from speech.server.page.transcripts import request_of

MAX_GAP_SECONDS = 60  # between the stored audio and the browser's. Only a power cut leaves one


def router(engine: Engine, sessions: Sessions) -> APIRouter:
    routes = APIRouter(prefix=PREFIX)

    @routes.post("/captions/resume")
    def resume(
        visitor: SignedIn,
        options: dict[str, Any],
        since: Annotated[float, Body(ge=0, allow_inf_nan=False)],
        entry: Annotated[str | None, Body()] = None,
    ) -> Message:
        """The browser has the audio from `since` on, and is told from which `start` to send it again.

        Without a `start`, the entry is gone and a new transcript begins.
        """
        request, view, transcript, start = request_of(options), LineView(), Transcript((), None), None
        channels = 1 + request.meeting
        if entry and (kept := _closed(sessions, visitor.history, entry)):
            kept.document(Transcript)  # for its errors
            transcript = Transcript.replay(kept.journal(provisional=False))
            start = max(since, restart_time(transcript.words, channels))
            if start > kept.seconds + MAX_GAP_SECONDS:
                raise InputError("The stored transcript ends too early to go on with it.")
            request = replace(request, resume=Resume(entry, start))
        job = partial(transcribe, engine, request)
        session = Session(job, visitor, view, listens=True, channels=channels)
        return {"ticket": sessions.offer(session), "start": start, "lines": view.whole(transcript)}

    return routes


def _closed(sessions: Sessions, history: History, entry_id: str) -> HistoryEntry | None:
    """The dropped session may not have noticed yet. If it has no words, its entry goes when it ends."""
    if entry_id in history:
        sessions.cancel_writer_of(entry_id)
    try:
        return history.get_closed(entry_id)
    except InputError:
        return None
