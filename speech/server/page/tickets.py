"""Tickets, with which the browser claims the sessions that the tabs prepare."""

import secrets

from fastapi import APIRouter
from pydantic import BaseModel

from speech.engine import Engine
from speech.errors import InputError
from speech.library.visitors import Visitor
from speech.server.page.jobs import Jobs
from speech.server.page.routes import PREFIX
from speech.server.page.session import Session

__all__ = ["PREFIX", "Sessions"]

MAX_UNCLAIMED = 64


class _Ticket(BaseModel):
    ticket: str


class Sessions:
    """Sessions by their tickets. A ticket cannot be guessed, and opens one socket."""

    def __init__(self, jobs: Jobs) -> None:
        self._offered: dict[str, Session] = {}
        self.router = APIRouter(prefix=PREFIX)
        self.cancel_writer_of = jobs.cancel_writer_of
        jobs.add("ticket", _Ticket, self._claim)

    def offer(self, session: Session) -> str:
        for ticket in [*self._offered][:-MAX_UNCLAIMED]:
            self._offered.pop(ticket, None)
        self._offered[ticket := secrets.token_urlsafe()] = session
        return ticket

    def _claim(self, engine: Engine, visitor: Visitor, options: _Ticket) -> Session:
        if (session := self._offered.pop(options.ticket, None)) is None:
            raise InputError("This session has expired. Start again.")
        return session
