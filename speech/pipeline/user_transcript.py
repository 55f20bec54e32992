"""Writes the user's side of a full-duplex call, which neither waits for the transcriber nor fails with it."""

import asyncio
import tempfile
from contextlib import aclosing
from typing import IO

from speech.audio.pcm import from_int16, to_int16
from speech.audio.resample import Resampler
from speech.errors import AntiphonError, BusyError
from speech.events import Notice, Passage, Pcm, Progress, Said
from speech.models import catalogue
from speech.models.contracts import Transcriber
from speech.models.options import TranscribeOptions
from speech.models.spec import ModelSpec
from speech.notes import NotesIndex
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.feed import Feed
from speech.text.turns import PAUSE_SECONDS

RATE = 16_000  # of every transcriber, so that audio can queue while one loads
SENTENCE_ENDS = (".", "?", "!", "。", "？", "！")
LATER = Notice(
    "The machine is too busy to write your words now. They are written when the call ends.",
    "transcribed_later",
    warning=False,
)


class UserTranscript:
    """The word that ends a sentence carries the passage of the notes that matches it."""

    def __init__(
        self, context: Context, model: str | None, notes: NotesIndex | None, microphone: Feed
    ) -> None:
        self._context, self._notes = context, notes
        self._spec = catalogue.find(model, "transcribe") if model else None
        self._feed = Feed(RATE, live=microphone.live, lossless=not microphone.realtime)
        self._resampler = Resampler(CALL_RATE, RATE)
        self._samples = 0  # that the feed has been given
        self._sentence, self._sentence_end = "", 0.0

    async def hear(self, pcm: Pcm) -> None:
        if self._spec:
            self._feed.write(pcm := self._resampler(pcm))
            self._samples += len(pcm)
            await self._feed.room()

    def end(self) -> None:
        self._feed.end()

    async def run(self) -> None:
        """Returns once the audio has ended and all of it is written."""
        if not (spec := self._spec):
            return
        try:
            try:
                with self._context.reserve(spec):
                    await self._transcribe(spec, self._feed, 0.0)
            except BusyError:
                await self._transcribe_afterwards(spec)
        except (AntiphonError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            text = f"Your side of the call is not being written down. {cause}"
            await self._context.emit(Notice(text, "no_transcriber"))
            while len(await self._feed.read(RATE)):
                pass

    async def write(self, text: str, start: float, end: float, turn: str = "") -> None:
        """One word of the transcriber's, or a whole typed `turn`."""
        sources: list[Passage] = []
        goes_on = not turn and start - self._sentence_end <= PAUSE_SECONDS
        self._sentence, self._sentence_end = (self._sentence if goes_on else "") + text, end
        if turn or text.endswith(SENTENCE_ENDS):
            sentence, self._sentence = self._sentence, ""
            sources = await self._notes.search(self._context, sentence) if self._notes else []
        await self._context.emit(Said("user", text, start, end, turn, tuple(sources[:1])))

    async def _transcribe(self, spec: ModelSpec, feed: Feed, offset: float) -> None:
        async with (
            self._context.borrow(spec, Transcriber) as transcriber,
            aclosing(transcriber.transcribe(self._context, feed, TranscribeOptions())) as updates,
        ):
            async for words in updates:
                for word in words.final:
                    await self.write(word.text, offset + word.start, offset + word.end)

    async def _transcribe_afterwards(self, spec: ModelSpec) -> None:
        await self._context.emit(LATER)
        offset, recording = (self._samples - self._feed.backlog) / RATE, Feed(RATE, live=False)
        with tempfile.TemporaryFile() as file:
            while len(pcm := await self._feed.read(RATE)):
                await self._context.io(file.write, to_int16(pcm).tobytes())
            reading = asyncio.create_task(self._read(file, recording))
            try:
                await self._transcribe(spec, recording, offset)
            finally:
                reading.cancel()

    async def _read(self, file: IO[bytes], recording: Feed) -> None:
        size = file.tell()
        try:
            file.seek(0)
            while data := await self._context.io(file.read, 2 * RATE * Feed.READ_AHEAD_SECONDS):
                await self._context.emit(Progress("Writing down your side of the call", file.tell() / size))
                recording.write(from_int16(data))
                await recording.room()
        finally:
            recording.end()
