"""Speaks typed turns into the user's channel of a full-duplex call."""

import asyncio
import time

import numpy as np

from speech.errors import InputError
from speech.events import Pcm
from speech.models.catalogue import CATALOGUE
from speech.models.contracts import Synthesizer
from speech.pipeline.transports import STALLED_SECONDS
from speech.pipeline.tts import TTSService
from speech.runtime.call import MAX_TAIL_SECONDS, SILENT_FRAME
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS, Context
from speech.runtime.feed import Feed

GREETING_SECONDS = 2.0  # at the start of a new call, which the model opens with a greeting
MAX_WAITING_SECONDS = 180  # of speech that has not been heard yet


class TypedTurns:
    def __init__(self, context: Context, microphone: Feed, *, greets: bool) -> None:
        self._context, self._microphone = context, microphone
        self._earliest = round(GREETING_SECONDS * CALL_RATE) if greets else 0  # sample of a turn's start
        self._waiting: Pcm = np.zeros(0, np.float32)  # from `_position` on
        self._position = 0  # samples that the model has read
        self._answered_by = 0  # the position by which the latest turn has had time for its answer
        self._spoken = asyncio.Event()
        self._silence_fed = 0  # samples from `keep_time` that the model has not read yet
        self._audio_at = 0.0  # when the caller's own audio was last read

    async def speak(self, text: str) -> tuple[float, float]:
        """Gives the times at which the model will hear the turn begin and end."""
        spec, spoken = CATALOGUE["piper"], [self._waiting[:0]]
        async with self._context.borrow(spec, Synthesizer) as synthesizer:
            async for pcm in TTSService(self._context, synthesizer, spec).speak(text, None):
                spoken.append(pcm)
                if len(self._waiting) + sum(map(len, spoken)) > MAX_WAITING_SECONDS * CALL_RATE:
                    raise InputError(f"At most {MAX_WAITING_SECONDS} s of typed speech can wait to be heard.")
        start = max(self._position + len(self._waiting), self._earliest)
        gap = np.zeros(start - self._position - len(self._waiting), np.float32)
        self._waiting = np.concatenate([self._waiting, gap, *spoken])
        end = self._position + len(self._waiting)
        self._answered_by = end + MAX_TAIL_SECONDS * CALL_RATE
        self._spoken.set()
        return start / CALL_RATE, end / CALL_RATE

    def mixed_into(self, pcm: Pcm) -> Pcm:
        """The user's next audio, with the typed speech that falls within it."""
        if len(pcm) > self._silence_fed:
            self._audio_at = time.monotonic()
        self._silence_fed = max(self._silence_fed - len(pcm), 0)
        self._position += len(pcm)
        part, self._waiting = self._waiting[: len(pcm)], self._waiting[len(pcm) :]
        return np.clip(pcm + np.pad(part, (0, len(pcm) - len(part))), -1, 1) if len(part) else pcm

    async def keep_time(self) -> None:
        """The microphone is the call's clock. For a caller who only types, silence takes its place."""
        microphone = self._microphone
        while await self._spoken.wait():
            due = time.monotonic()
            while self._position < self._answered_by and not microphone.ended:
                if due - self._audio_at > STALLED_SECONDS and microphone.backlog < CALL_FRAME:
                    self._silence_fed += CALL_FRAME
                    microphone.write(SILENT_FRAME)
                due = max(due + FRAME_SECONDS, time.monotonic())
                await asyncio.sleep(due - time.monotonic())
            self._spoken.clear()
