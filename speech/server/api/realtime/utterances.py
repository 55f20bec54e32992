"""What both dialects share: audio from a message, and utterances that are transcribed one after another."""

import asyncio
import base64
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from speech.audio.vad import SAMPLE_RATE
from speech.engine import Stream
from speech.errors import BusyError
from speech.events import Notice, Pcm, Words, text_of
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.models.options import TranscribeOptions
from speech.server.errors import RequestError
from speech.server.sockets import Client

MAX_APPEND_BYTES = 15 * 2**20
MAX_WAITING_MINUTES = 15


def appended_bytes(event: dict[str, Any]) -> bytes:
    audio = event.get("audio")
    if not (isinstance(audio, str) and audio):
        raise RequestError("`audio` must hold base64.", "invalid_audio")
    if len(audio) > MAX_APPEND_BYTES:
        sizes = f"{len(audio) / 2**20:.1f} MiB, and the limit is {MAX_APPEND_BYTES // 2**20} MiB"
        raise RequestError(f"This append holds {sizes}. Send it in parts.", "invalid_audio")
    try:
        return base64.b64decode(audio, validate=True)
    except ValueError as error:
        raise RequestError("`audio` is not base64.", "invalid_audio") from error


def unknown_event(event: dict[str, Any]) -> RequestError:
    return RequestError(f"This server has no event {str(event.get('type'))[:80]!r}.", "unknown_event")


class Utterance:
    """16 kHz audio for one lossless stream.

    What the stream has no room for waits here, since a socket that is not read answers no pings.
    """

    def __init__(self) -> None:
        self.samples = 0
        self.cancelled = False
        self.warnings: list[str] = []
        self.text = ""
        self._waiting: asyncio.Queue[Pcm | None] = asyncio.Queue()  # None ends it
        self._sent = 0  # samples
        self._closed = False
        self._stream: Stream | None = None

    @property
    def waiting_seconds(self) -> float:
        return (self.samples - self._sent) / SAMPLE_RATE

    def write(self, pcm: Pcm) -> None:
        if not self._closed:
            self.samples += len(pcm)
            for at in range(0, len(pcm), SAMPLE_RATE):
                self._waiting.put_nowait(pcm[at : at + SAMPLE_RATE])

    def end(self) -> None:
        self._waiting.put_nowait(None)

    def cancel(self) -> None:
        self.cancelled = True
        self.close()

    def close(self) -> None:
        """However it ended: further audio is dropped."""
        self._closed = True
        if self._stream:
            self._stream.cancel()

    async def transcribe(self, client: Client, model: str, hints: TranscribeOptions) -> AsyncIterator[str]:
        """The text, in deltas."""
        if self.cancelled:
            return
        request = TranscribeRequest(model=model, sample_rate=SAMPLE_RATE, lossless=True, **hints.values())
        self._stream = transcribe(client.engine, request, client.caller)
        feeding = asyncio.create_task(self._feed(self._stream))
        try:
            async for event in self._stream:
                if isinstance(event, Notice):
                    self.warnings.append(event.text)
                elif isinstance(event, Words) and not self.cancelled and (delta := text_of(event.final)):
                    delta = delta if self.text else delta.lstrip()
                    self.text += delta
                    yield delta
        finally:
            feeding.cancel()

    async def _feed(self, stream: Stream) -> None:
        while (pcm := await self._waiting.get()) is not None:
            self._sent += len(pcm)
            await stream.send(pcm)
        stream.end()


class UtteranceQueue:
    """One socket's utterances, in order, so that it never takes more than one slot."""

    def __init__(self) -> None:
        self._queue: deque[Utterance] = deque()
        self._reports: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    def add(self, utterance: Utterance, report: Callable[[], Awaitable[None]]) -> None:
        """`report` transcribes the utterance and tells the client."""
        self._queue.append(utterance)
        self._reports.put_nowait(report)

    def check_backlog(self, more_seconds: float = 0.0) -> None:
        waiting = sum(max(utterance.waiting_seconds, 1) for utterance in self._queue)
        if waiting + more_seconds > MAX_WAITING_MINUTES * 60:
            raise BusyError(
                f"Over {MAX_WAITING_MINUTES} minutes of audio would be waiting, so this was dropped. "
                "Send it more slowly, or as a file to /v1/audio/transcriptions."
            )

    async def work(self) -> None:
        while True:
            report = await self._reports.get()
            try:
                await report()
            finally:
                self._queue.popleft().close()
