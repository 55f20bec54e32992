"""The page's job that makes a stored transcript's minutes, and the routes that show, edit and export them."""

from dataclasses import asdict
from functools import partial

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from speech.engine import Engine
from speech.errors import InputError
from speech.jobs.chat_choice import ChatFacts, choose_chat
from speech.jobs.minutes import MinutesRequest, make_minutes
from speech.jobs.request import Caller
from speech.library import minutes as store
from speech.library.documents.minutes import FORMATS, HEADINGS, Minutes
from speech.library.visitors import Visitor
from speech.paths import file_stem
from speech.server.page.jobs import job
from speech.server.page.routes import PREFIX, SignedIn, download_headers, json_response
from speech.server.page.session import Message, Session

MAX_EDIT_BYTES = 10**6


class MinutesOptions(BaseModel):
    entry: str
    sent_to: str = ""  # where the user has agreed to send the transcript
    own_sentences: bool = False


class _Edit(BaseModel):
    minutes: Minutes
    revision: str


@job("minutes")
def session(engine: Engine, visitor: Visitor, options: MinutesOptions) -> Session:
    chat = None if options.own_sentences else choose_chat(engine, Caller(visitor))
    if chat and ChatFacts.of(chat).sent_to not in ("", options.sent_to):
        raise InputError("Another chat server has been chosen meanwhile. Nothing was sent. Try again.")
    request = MinutesRequest.of_entry(visitor.history.get_closed(options.entry), chat, options.own_sentences)
    return Session(partial(make_minutes, engine, request))


def router(engine: Engine) -> APIRouter:
    routes = APIRouter(prefix=PREFIX + "/minutes")

    @routes.get("/author")
    def author(visitor: SignedIn) -> Response:
        """The chat model that would write minutes now, if any."""
        facts = ChatFacts.of(choose_chat(engine, Caller(visitor)))
        return json_response({"title": facts.title if facts.writes_minutes else "", "sent_to": facts.sent_to})

    @routes.get("/{entry_id}")
    def stored(visitor: SignedIn, entry_id: str) -> Response:
        found = store.load(visitor.history.get_closed(entry_id))
        return json_response(found and _message(found))

    @routes.post("/{entry_id}")
    def save(visitor: SignedIn, entry_id: str, edit: _Edit) -> Response:
        if len(edit.minutes.export("json")) > MAX_EDIT_BYTES:
            raise InputError(f"Minutes can hold {MAX_EDIT_BYTES // 10**6} MB of text.")
        visitor.check_storage()
        try:
            saved = store.save(visitor.history.get_closed(entry_id), edit.minutes, edit.revision)
        except store.ConflictError as error:
            raise HTTPException(409, str(error)) from error
        return json_response({"revision": saved.revision})

    @routes.get("/{entry_id}/export/{format}")
    def export(visitor: SignedIn, entry_id: str, format: str) -> Response:
        if not (found := store.load(visitor.history.get_closed(entry_id))):
            raise InputError("This transcript has no minutes yet.")
        content, name = found.minutes.export(format), file_stem(f"{found.minutes.title} minutes")
        return Response(
            content, media_type="application/octet-stream", headers=download_headers(f"{name}.{format}")
        )

    return routes


def _message(stored: store.StoredMinutes) -> Message:
    return asdict(stored) | {"headings": HEADINGS, "formats": FORMATS}
