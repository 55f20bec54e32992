"""One open socket, joining a browser to a running job.

The browser's first message is `{job, options, rate}`. Binary messages are 16-bit audio at that rate, both
ways: mono, or from the browser in the session's `channels`. Text messages are JSON with a `type`. The
browser sends `end` (no more audio), `cancel`, `consent` and the session's commands. It gets `accepted`,
`progress`, `consent`, `stored`, `ready`, `notice`, `resolved`, `error`, the view's messages, `alive` every
second, and last of all `done`.
"""

import asyncio
import sys
from dataclasses import replace
from weakref import WeakValueDictionary

from speech.audio.pcm import from_int16, to_int16
from speech.audio.resample import Resampler
from speech.engine import Stream
from speech.errors import AntiphonError, ConsentError, InputError
from speech.events import Audio, Event, Notice, Pcm, Progress, Ready, Resolved, Stored
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.runtime.context import CALL_RATE
from speech.server.errors import explained
from speech.server.page.session import Message, Session, error_message
from speech.server.sockets import Client, ClientGoneError, json_object
from speech.server.tasks import in_thread

MAX_MESSAGE_BYTES = 2**20

_writers: WeakValueDictionary[str, "SessionSocket"] = WeakValueDictionary()  # by the id of their entry


def take_over(history: History, entry_id: str) -> HistoryEntry:
    """The entry, once it is closed. Its session may not have noticed that its connection has dropped."""
    if entry_id in history and (writer := _writers.get(entry_id)):
        writer.cancel()
    return history.get_closed(entry_id)


class SessionSocket:
    def __init__(self, client: Client, session: Session, sample_rate: int) -> None:
        self.entry: str | None = None  # the id of the history entry that the job writes
        self._client = client
        self._session = session
        self._sample_rate = sample_rate
        self._microphone = Resampler(sample_rate, CALL_RATE, session.channels)
        self._speaker: Resampler | None = None
        self._stream: Stream | None = None
        self._printed: tuple[str, int] | None = None
        self._ready = False
        self._listening = False
        self._cancelled = False
        self._connected = True
        self._answered = asyncio.Event()  # the user agreed to the download, or left

    async def run(self) -> None:
        """Returns when the work has been saved, also if the browser has left."""
        reading = asyncio.create_task(self._read())
        result = None
        try:
            await self._send({"type": "accepted", **self._session.details})
            with explained():
                result = await self._relay_with_consent()
        except AntiphonError as error:
            await self._send(error_message(error))
        finally:
            reading.cancel()
            self._leave()
        kept = self.entry and self.entry in self._client.caller.visitor.history  # an empty one is removed
        entry = {"entry": self.entry} if kept else {}
        await self._send({"type": "done", "completed": result is not None, "result": entry | (result or {})})

    def cancel(self) -> None:
        """From any thread, once the job runs."""
        self._cancelled, self._listening = True, False
        if self._stream:
            self._stream.cancel()

    def _leave(self) -> None:
        self._answered.set()
        self.cancel()

    # From the browser

    async def _read(self) -> None:
        try:
            async for data in self._client:
                await self._accept(data)
            self._connected = False
        except AntiphonError as error:
            await self._send(error_message(error))
        finally:
            self._leave()

    async def _accept(self, data: bytes | str) -> None:
        if len(data.encode() if isinstance(data, str) else data) > MAX_MESSAGE_BYTES:
            raise InputError("A message was larger than the limit of 1 MiB.")
        if isinstance(data, bytes):
            pcm, channels = from_int16(data), self._session.channels
            if len(pcm) % channels:
                raise InputError(f"This session's audio needs {channels} channels, interleaved.")
            pcm = self._microphone(pcm.reshape(-1, channels) if channels > 1 else pcm)
            if self._stream and self._listening and len(pcm):
                await self._stream.send(pcm)
            return
        match json_object(data):
            case {"type": "end"} if self._stream and self._listening:
                self._listening = False
                await self._stream.send(self._microphone.flush())
                self._stream.end()
            case {"type": "end" | "cancel"}:
                self._leave()
            case {"type": "consent"}:
                self._answered.set()
            case {"type": str(kind)} as command if kind in self._session.commands:
                if self._stream:
                    self._session.commands[kind](self._stream, command)
            case _:
                known = ", ".join(["end", "cancel", "consent", *self._session.commands])
                raise InputError(f"A text message must be JSON with one of these types: {known}.")

    # To the browser

    async def _relay_with_consent(self) -> Message | None:
        try:
            return await self._relay(consent=False)
        except ConsentError as error:
            if self._client.public:
                raise
            await self._send({"type": "consent", "text": error.situation})
        await self._answered.wait()
        return None if self._cancelled else await self._relay(consent=True)

    async def _relay(self, consent: bool) -> Message | None:
        """Gives the session's result, or None if the job was cancelled."""

        def start() -> Stream:
            self._stream = self._session.start(replace(self._client.caller, keeps=True, consent=consent))
            return self._stream

        stream = await in_thread(start)
        if self._cancelled:
            stream.cancel()
        async for event in stream:
            await self._forward(event)
            for message in self._session.view(event):
                await self._send(message)
        if self._speaker:
            await self._play(self._speaker.flush())
        return None if self._cancelled else await in_thread(lambda: self._session.result(stream.so_far()))

    async def _forward(self, event: Event) -> None:
        match event:
            case Audio(pcm, sample_rate):
                self._speaker = self._speaker or Resampler(sample_rate, self._sample_rate)
                await self._play(self._speaker(pcm))
            case Ready(model):
                self._ready = True
                self._listening = self._session.listens and not self._cancelled
                await self._send({"type": "ready", "model": model})
            case Stored(entry):
                self.entry, _writers[entry] = entry, self
                await self._send({"type": "stored", "entry": entry})
            case Progress(text, fraction):
                await self._send({"type": "progress", "text": text, "fraction": fraction})
                if not self._ready and event.stage != self._printed:  # the terminal shows loading too
                    self._printed = event.stage
                    print(text, file=sys.stderr, flush=True)
            case Notice(text, code, warning):
                await self._send({"type": "notice", "text": text, "code": code, "warning": warning})
            case Resolved(code):
                await self._send({"type": "resolved", "code": code})

    async def _play(self, pcm: Pcm) -> None:
        for start in range(0, len(pcm), self._sample_rate):
            await self._send(to_int16(pcm[start : start + self._sample_rate]).tobytes())

    async def _send(self, message: Message | bytes) -> None:
        try:
            if self._connected:
                await self._client.send(message)
        except ClientGoneError:
            self._connected = False
            self._leave()
