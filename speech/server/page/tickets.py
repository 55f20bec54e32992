"""Tickets, with which the browser claims the sessions that the tabs prepare."""

import secrets
import threading
from collections import Counter
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect

from speech.errors import AntiphonError, BusyError, InputError
from speech.runtime.quota import Identity, check_one_more
from speech.server.guard import POLICY_VIOLATION, signed_in
from speech.server.page.session import Session, error_message
from speech.server.page.socket import SessionSocket

PREFIX = "/gradio_api/antiphon"  # proxies in front of Gradio pass this folder on
MAX_OPEN = 32
MAX_OPEN_EACH = 8  # of a public visitor
MAX_UNCLAIMED = 2 * MAX_OPEN


class Sessions:
    """Sessions by their tickets. A ticket cannot be guessed, and opens one socket."""

    def __init__(self, *, may_consent: bool) -> None:
        self._may_consent = may_consent
        self._offered: dict[str, Session] = {}
        self._open: dict[SessionSocket, Identity | None] = {}
        self._lock = threading.Lock()
        self.router = APIRouter(prefix=PREFIX)
        self.router.add_api_websocket_route("/sessions/{ticket}/socket", self._socket)

    def offer(self, session: Session) -> str:
        ticket = secrets.token_urlsafe()
        with self._lock:
            if len(self._offered) >= MAX_UNCLAIMED:
                # The oldest of whoever has most, so that nobody pushes out another's.
                holders = {ticket: offer.visitor.identity for ticket, offer in self._offered.items()}
                counts = Counter(holders.values())
                del self._offered[max(holders, key=lambda ticket: counts[holders[ticket]])]
            self._offered[ticket] = session
        return ticket

    def cancel_writer_of(self, entry_id: str) -> None:
        for socket in self._open.copy():
            if socket.entry == entry_id:
                socket.cancel()

    def _claim(self, ticket: str) -> Session:
        with self._lock:
            session = self._offered.pop(ticket, None)
        if session is None:
            raise InputError("This session has expired. Start again.")
        return session

    async def _run(self, socket: SessionSocket, who: Identity | None) -> None:
        check_one_more(who, self._open.values(), MAX_OPEN_EACH, "sessions")
        if len(self._open) >= MAX_OPEN:
            raise BusyError(f"The app is serving its limit of {MAX_OPEN} sessions. Try again soon.")
        self._open[socket] = who
        try:
            await socket.run()
        finally:
            del self._open[socket]

    async def _socket(
        self, socket: WebSocket, ticket: str, rate: Annotated[int, Query(ge=8000, le=384_000)]
    ) -> None:
        if not await signed_in(socket):
            await socket.close(POLICY_VIOLATION)
            return
        await socket.accept()
        with suppress(WebSocketDisconnect, RuntimeError):  # the browser may close first
            try:
                session = self._claim(ticket)
                joined = SessionSocket(socket, session, rate, may_consent=self._may_consent)
                await self._run(joined, session.visitor.identity)
            except AntiphonError as error:
                await socket.send_json(error_message(error))
                await socket.send_json({"type": "done", "completed": False, "result": {}})
            await socket.close()
