"""The routes behind the page's live panels: the socket, and the files that a session leaves."""

import asyncio
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import FileResponse

from speech.errors import AntiphonError, BusyError, InputError
from speech.server.guard import POLICY_VIOLATION, signed_in
from speech.server.page.link import Link
from speech.server.page.session import Session, error_message

PREFIX = "/gradio_api/antiphon"  # proxies in front of Gradio pass this folder on
MAX_OPEN = 32
MAX_TICKETS = 2 * MAX_OPEN  # the latest are kept for their downloads, and may each hold a voice


@dataclass
class Ticket:
    session: Session
    claimed: bool = False
    saved: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def open(self) -> bool:
        return self.claimed and not self.saved.is_set()


class Sessions:
    """Sessions by their tickets. A ticket cannot be guessed, and opens one socket."""

    def __init__(self, *, may_consent: bool) -> None:
        self._may_consent = may_consent
        self._tickets: dict[str, Ticket] = {}
        self._lock = threading.Lock()
        self.router = APIRouter(prefix=PREFIX + "/sessions/{key}")
        self.router.add_api_websocket_route("/socket", self._socket)
        self.router.add_api_route("/files/{name}", self._file)
        self.router.add_api_route("/excerpt", self._excerpt)

    def offer(self, session: Session) -> str:
        key = secrets.token_urlsafe()
        with self._lock:
            if len(self._tickets) >= MAX_TICKETS:
                del self._tickets[next(old for old, ticket in self._tickets.items() if not ticket.open)]
            self._tickets[key] = Ticket(session)
        return key

    def _claim(self, key: str) -> Ticket:
        with self._lock:
            ticket = self._tickets.get(key)
            if ticket is None or ticket.claimed:
                raise InputError("This session has expired. Start again.")
            if sum(other.open for other in self._tickets.values()) >= MAX_OPEN:
                raise BusyError(f"The app is serving its limit of {MAX_OPEN} sessions. Try again soon.")
            ticket.claimed = True
        return ticket

    async def _socket(
        self, socket: WebSocket, key: str, rate: Annotated[int, Query(ge=8000, le=384_000)]
    ) -> None:
        if not await signed_in(socket):
            await socket.close(POLICY_VIOLATION)
            return
        await socket.accept()
        with suppress(WebSocketDisconnect, RuntimeError):  # the browser may close first
            try:
                ticket = self._claim(key)
            except AntiphonError as error:
                await socket.send_json(error_message(error))
                await socket.send_json({"type": "done", "completed": False, "result": {}})
            else:
                try:
                    await Link(socket, ticket.session, rate, may_consent=self._may_consent).run()
                finally:
                    ticket.saved.set()
            await socket.close()

    async def _claimed(self, request: Request, key: str) -> Ticket:
        if not await signed_in(request):
            raise HTTPException(401, "Log in first.")
        ticket = self._tickets.get(key)
        if ticket is None or not ticket.claimed:
            raise HTTPException(404, "This link has expired. Look in the History tab.")
        return ticket

    async def _file(self, request: Request, key: str, name: str) -> FileResponse:
        ticket = await self._claimed(request, key)
        await ticket.saved.wait()
        path = ticket.session.file(name)
        if path is None or not path.is_file():
            raise HTTPException(404, "There is no such file. It may have been deleted from History.")
        return FileResponse(path, filename=name)

    async def _excerpt(
        self,
        request: Request,
        key: str,
        start: Annotated[float, Query(ge=0, allow_inf_nan=False)],
        end: Annotated[float, Query(ge=0, allow_inf_nan=False)],
    ) -> Response:
        ticket = await self._claimed(request, key)
        wav = await asyncio.to_thread(ticket.session.excerpt, start, end)
        if wav is None:
            raise HTTPException(404, "There is no recording. It may have been deleted from History.")
        return Response(wav, media_type="audio/wav")
