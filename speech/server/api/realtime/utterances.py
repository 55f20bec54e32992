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
from speech.server.errors import RequestError
from speech.server.sockets import Client

MAX_APPEND_BYTES = 15 * 2**20
MAX_WAITING_MINUTES = 15
AHEAD_SECONDS = 30  # of the model, as far as audio is handed to the engine


def appended_bytes(event: dict[str, Any]) -> bytes:
    audio = event.get("audio")
    if not isinstance(audio, str) or not 0 < len(audio) <= MAX_APPEND_BYTES:
        raise RequestError(
            f"`audio` must hold up to {MAX_APPEND_BYTES // 2**20} MiB of base64.", "invalid_audio"
        )
    try:
        return base64.b64decode(audio, validate=True)
    except ValueError as error:
        raise RequestError("`audio` is not base64.", "invalid_audio") from error


def unknown_event(event: dict[str, Any]) -> RequestError:
    return RequestError(f"This server has no event {str(event.get('type'))[:80]!r}.", "unknown_event")


class Utterance:
    """16 kHz audio for one stream. It waits here, because clients send files faster than they play."""

    def __init__(self) -> None:
        self.samples = 0
        self.cancelled = False
        self.warnings: list[str] = []
        self.text = ""
        self._waiting: deque[Pcm] = deque()
        self._handed_over = 0  # samples
        self._heard_seconds = 0.0
        self._ended = False  # by the client
        self._released = False
        self._stream: Stream | None = None

    @property
    def waiting_seconds(self) -> float:
        return (self.samples - self._handed_over) / SAMPLE_RATE

    def write(self, pcm: Pcm) -> None:
        if not self._released:
            self.samples += len(pcm)
            self._waiting.extend(pcm[at : at + SAMPLE_RATE] for at in range(0, len(pcm), SAMPLE_RATE))
            self._hand_over()

    def end(self) -> None:
        self._ended = True
        self._hand_over()

    def cancel(self) -> None:
        self.cancelled = True
        if self._stream:
            self._stream.cancel()

    async def transcribe(
        self, client: Client, model: str, language: str | None = None
    ) -> AsyncIterator[dict[str, Any]]:
        """The fields of each delta event. A skip is told at once, in a delta without text."""
        if self.cancelled:
            return
        request = TranscribeRequest(model=model, language=language, sample_rate=SAMPLE_RATE)
        self._stream = transcribe(client.engine, request, client.caller)
        self._hand_over()
        async for event in self._stream:
            if isinstance(event, Notice):
                self.warnings.append(event.text)
                if event.code == "too_slow" and not self.cancelled:
                    yield {"delta": "", "warnings": [event.text]}
            elif isinstance(event, Words) and not self.cancelled:
                self._heard_seconds = event.heard
                self._hand_over()
                if delta := text_of(event.final):
                    delta = delta if self.text else delta.lstrip()
                    self.text += delta
                    yield {"delta": delta}

    def release(self) -> None:
        """However it ended: further audio is dropped."""
        self._released = True
        self._waiting.clear()
        self._handed_over = self.samples
        if self._stream:
            self._stream.cancel()

    def _hand_over(self) -> None:
        if self._stream is None:
            return
        while self._waiting and self._handed_over / SAMPLE_RATE < self._heard_seconds + AHEAD_SECONDS:
            pcm = self._waiting.popleft()
            self._handed_over += len(pcm)
            self._stream.send(pcm)
        if self._ended and not self._waiting:
            self._stream.end()


class UtteranceQueue:
    """One socket's utterances, in order, so that it never takes more than one slot."""

    def __init__(self) -> None:
        self._queue: deque[Utterance] = deque()
        self._reports: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()

    def add(self, utterance: Utterance, report: Callable[[], Awaitable[None]]) -> None:
        """`report` transcribes the utterance and tells the client."""
        self._queue.append(utterance)
        self._reports.put_nowait(report)

    def check_room(self, more_seconds: float = 0.0) -> None:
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
                self._queue.popleft().release()
