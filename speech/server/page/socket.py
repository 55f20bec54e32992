"""One open socket, joining a browser to a session.

Binary messages are 16-bit audio at the browser's rate, both ways: mono, or from the browser in the
session's `channels`. Text messages are JSON with a `type`. The browser sends `end` (no more audio),
`cancel`, `consent` and the session's commands. It gets `progress`, `consent`, `stored`, `ready`, `notice`,
`error`, the view's messages, `alive` every second, and last of all `done`.
"""

import asyncio
import json
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.websockets import WebSocket

from speech.audio.pcm import from_int16, to_int16
from speech.audio.resample import Resampler
from speech.engine import Stream
from speech.errors import AntiphonError, ConsentError, InputError
from speech.events import Audio, Event, Notice, Pcm, Progress, Ready, Stored
from speech.jobs.request import Caller
from speech.runtime.context import CALL_RATE
from speech.server.guard import POLICY_VIOLATION, signed_in
from speech.server.page.session import Message, Session, error_message
from speech.server.sending import ClientGoneError, deliver

MAX_MESSAGE_BYTES = 2**20
HEARTBEAT_SECONDS = 1.0

log = logging.getLogger(__name__)


class SessionSocket:
    """The event loop only moves messages. The job's events are read on a thread of their own."""

    def __init__(self, socket: WebSocket, session: Session, sample_rate: int, *, may_consent: bool) -> None:
        self._socket = socket
        self._session = session
        self._sample_rate = sample_rate
        self._may_consent = may_consent
        self._loop = asyncio.get_running_loop()
        self._microphone = Resampler(sample_rate, CALL_RATE, session.channels)
        self._speaker: Resampler | None = None
        self._stream: Stream | None = None
        self._printed: tuple[str, int] | None = None
        self.entry: str | None = None  # the id of the history entry that it writes
        self._ready = False
        self._completed = False  # the job ran to its end: no cancel, failure or dropped socket
        self._listening = False
        self._cancelled = False
        self._connected = True
        self._answered = threading.Event()  # the user agreed to the download, or left

    async def run(self) -> None:
        """Returns when the session has been saved."""
        reading = asyncio.create_task(self._read())
        beating = asyncio.create_task(self._beat())
        thread = ThreadPoolExecutor(1, "antiphon-session")
        try:
            await self._loop.run_in_executor(thread, self._serve)
        finally:
            reading.cancel()
            beating.cancel()
            self._cancel()
            thread.shutdown(wait=False)

    def cancel(self) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._cancel)

    # On the event loop

    async def _beat(self) -> None:
        """Lets the browser tell a quiet session from a stalled one, and ends it when the login expires."""
        while self._connected:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            if await signed_in(self._socket):
                await self._send({"type": "alive"})
            else:
                self._connected = False
                self._cancel()
                await self._socket.close(POLICY_VIOLATION)

    async def _read(self) -> None:
        try:
            while (message := await self._socket.receive())["type"] != "websocket.disconnect":
                self._accept(message.get("bytes") or message.get("text") or b"")
            self._connected = False
        except AntiphonError as error:
            await self._send(error_message(error))
        finally:
            self._cancel()

    def _accept(self, data: bytes | str) -> None:
        if len(data.encode() if isinstance(data, str) else data) > MAX_MESSAGE_BYTES:
            raise InputError("A message was larger than the limit of 1 MiB.")
        if isinstance(data, bytes):
            pcm, channels = from_int16(data), self._session.channels
            if len(pcm) % channels:
                raise InputError(f"This session's audio needs {channels} channels, interleaved.")
            pcm = self._microphone(pcm.reshape(-1, channels) if channels > 1 else pcm)
            if self._stream and self._listening and len(pcm):
                self._stream.send(pcm)
            return
        match _parse(data):
            case {"type": "end"} if self._stream and self._listening:
                self._listening = False
                self._stream.send(self._microphone.flush())
                self._stream.end()
            case {"type": "end" | "cancel"}:
                self._cancel()
            case {"type": "consent"}:
                self._answered.set()
            case {"type": str(kind)} as command if kind in self._session.commands:
                if self._stream:
                    self._session.commands[kind](self._stream, command)
            case _:
                known = ", ".join(["end", "cancel", "consent", *self._session.commands])
                raise InputError(f"A text message must be JSON with one of these types: {known}.")

    def _cancel(self) -> None:
        self._cancelled = True
        self._listening = False
        self._answered.set()
        if self._stream:
            self._stream.cancel()

    async def _send(self, message: Message | bytes) -> None:
        if not self._connected:
            return
        try:
            await deliver(self._socket, message)
        except ClientGoneError:
            self._connected = False
            self._cancel()

    # On the session's thread

    def _serve(self) -> None:
        try:
            self._relay_with_consent()
        except AntiphonError as error:
            self._post(error_message(error))
        except Exception as error:
            log.exception("A session failed")
            self._post(error_message(AntiphonError(f"The app failed ({type(error).__name__}). See its log.")))
        self._listening = False
        kept = self.entry and self.entry in self._session.visitor.history  # an empty one is removed
        result = {"entry": self.entry} if kept else {}
        self._post({"type": "done", "completed": self._completed, "result": result})

    def _relay_with_consent(self) -> None:
        try:
            self._relay(consent=False)
        except ConsentError as error:
            if not self._may_consent:
                raise
            self._post({"type": "consent", "text": error.situation})
            self._answered.wait()
            if not self._cancelled:
                self._relay(consent=True)

    def _relay(self, consent: bool) -> None:
        with self._session.start(Caller(self._session.visitor, keeps=True, consent=consent)) as stream:
            self._stream = stream
            if self._cancelled:
                stream.cancel()
            for event in stream:
                self._forward(event)
                for message in self._session.view(event):
                    self._post(message)
        if self._speaker:
            self._play(self._speaker.flush())
        self._completed = not self._cancelled

    def _forward(self, event: Event) -> None:
        match event:
            case Audio(pcm, sample_rate):
                self._speaker = self._speaker or Resampler(sample_rate, self._sample_rate)
                self._play(self._speaker(pcm))
            case Ready(model):
                self._ready = True
                self._listening = self._session.listens and not self._cancelled
                self._post({"type": "ready", "model": model})
            case Stored(entry):
                self.entry = entry
                self._post({"type": "stored", "entry": entry})
            case Progress(text, fraction):
                self._post({"type": "progress", "text": text, "fraction": fraction})
                if not self._ready:
                    self._print(event)
            case Notice(text, code, warning):
                self._post({"type": "notice", "text": text, "code": code, "warning": warning})

    def _print(self, progress: Progress) -> None:
        """Downloading and loading show in the terminal too."""
        if progress.stage != self._printed:
            self._printed = progress.stage
            print(progress.text, file=sys.stderr, flush=True)

    def _play(self, pcm: Pcm) -> None:
        for start in range(0, len(pcm), self._sample_rate):
            self._post(to_int16(pcm[start : start + self._sample_rate]).tobytes())

    def _post(self, message: Message | bytes) -> None:
        if self._connected and not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._send(message), self._loop).result()


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
