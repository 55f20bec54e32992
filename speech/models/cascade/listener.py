"""The user's side of a call: the audio of the turn in progress, its words, and whether it is over."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeAlias

from speech.audio.resample import Resampler
from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm, SpeechStarted, SpeechStopped
from speech.models.cascade.policy import ASK_AFTER, SHORT_WAIT, end_of_turn_pause
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.endpointing import Endpointer

ONSET_SECONDS = 0.15  # of speech that count as speaking; a click or a breath is shorter
MARGIN_SECONDS = 0.25  # kept on each side of a turn, for its soft first and last sounds
MAX_TURN_SECONDS = 120
BEGIN_AFTER = 0.06  # seconds of pause, after which a live turn is transcribed

Spawn: TypeAlias = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]


def new_item() -> str:
    return f"item_{secrets.token_hex(8)}"


@dataclass
class Utterance:
    """A turn up to one of its pauses. Times are the call's."""

    item: str
    start: float
    end: float
    transcribing: asyncio.Task[str]
    judging: asyncio.Task[float] | None = None  # Smart Turn

    @property
    def tasks(self) -> list[asyncio.Task[Any]]:
        return [task for task in (self.transcribing, self.judging) if task]

    @property
    def text(self) -> str | None:
        return self.transcribing.result() if self.transcribing.done() else None

    @property
    def over(self) -> float | None:
        return self.judging.result() if self.judging and self.judging.done() else None


@dataclass
class Listener:
    context: Context
    endpointer: Endpointer
    spawn: Spawn
    transcribe: Callable[[Pcm], Coroutine[Any, Any, str]]
    judge: Callable[[Pcm], float] | None  # the probability that a turn is over. Blocks
    patience: float
    detects: bool = True  # else it only holds audio, until `commit`
    item: str | None = None  # the id of the turn in progress
    utterance: Utterance | None = None  # that turn, while the user pauses
    pause: float = 0.0

    def __post_init__(self) -> None:
        self._resampler = Resampler(CALL_RATE, SAMPLE_RATE)
        self._heard = 0  # samples
        self._skipped = 0.0  # seconds of the call that it never got
        self._uncommitted = False  # audio has come since the last turn
        self._speech_end = 0.0  # of `utterance`, in the endpointer's time

    @property
    def spoken_seconds(self) -> float:
        return sum(span.seconds for span in self.endpointer.speech)

    @property
    def turn_is_over(self) -> bool:
        if not self.utterance or (text := self.utterance.text) is None:
            return False
        judged = all(task.done() for task in self.utterance.tasks)
        wait = max(end_of_turn_pause(text, self.utterance.over), self.patience)
        return self._overlong or (judged and self.pause >= wait)

    @property
    def _overlong(self) -> bool:
        return any(self.endpointer.now - span.start > MAX_TURN_SECONDS for span in self.endpointer.speech[:1])

    async def hear(self, pcm: Pcm, position: int) -> None:
        """`position` is that of the audio's end, in samples of the call."""
        self._heard += len(pcm)
        self._skipped = (position - self._heard) / CALL_RATE
        await self.context.work(self._hear, pcm)
        self._uncommitted |= not self.detects

    def _hear(self, pcm: Pcm) -> None:
        endpointer = self.endpointer
        endpointer.hear(self._resampler(pcm))
        if not self.detects:
            endpointer.forget(before=endpointer.now - MAX_TURN_SECONDS)
        elif not endpointer.speech:
            endpointer.forget(before=endpointer.now - ONSET_SECONDS - MARGIN_SECONDS)

    async def follow(self, *, live: bool, silence: float = 0.0) -> None:
        """Begin on the turn's words at a pause. Unless the audio is `live`, time stands still for them.

        `silence` lengthens a pause by the seconds in which no audio has come.
        """
        endpointer, speech = self.endpointer, self.endpointer.speech
        if not self.detects or not speech:
            return
        if self.item is None:
            self.item = new_item()
            await self.context.emit(SpeechStarted(self.item, speech[0].start + self._skipped))
        self.pause = 0.0 if endpointer.speaking else endpointer.pause + silence
        if speech[-1].end != self._speech_end and not self._overlong:
            self._drop_utterance()
        if not self.utterance and (self._overlong or self.pause >= (BEGIN_AFTER if live else SHORT_WAIT)):
            self._speech_end = speech[-1].end
            self.utterance = self._utterance(speech[0].start, speech[-1].end, MARGIN_SECONDS)
        if not (utterance := self.utterance):
            return
        if self.judge and not utterance.judging and self.pause >= ASK_AFTER:
            pcm = endpointer.audio.until(self._speech_end + ASK_AFTER).pcm
            utterance.judging = self.spawn(self._judge_after(utterance.transcribing, self.judge, pcm))
        if not live:
            await asyncio.wait(utterance.tasks)

    async def _judge_after(self, words: asyncio.Task[str], judge: Callable[[Pcm], float], pcm: Pcm) -> float:
        """Beside Whisper on two cores, the two take longer than in a row. No turn ends without its words."""
        await asyncio.wait([words])
        return await self.context.work(judge, pcm)

    @property
    def holds_audio(self) -> bool:
        return self._uncommitted or bool(self.endpointer.speech)

    async def commit(self) -> Utterance:
        """End the turn here, with all the audio that is held."""
        await self._flush()
        audio = self.endpointer.audio
        utterance = self._utterance(audio.start, audio.end, 0)
        await self.clear()
        return utterance

    async def clear(self) -> None:
        await self._flush()
        await self._end_turn(self.endpointer.audio.end)

    async def end_utterance(self) -> None:
        """The turn ends with `utterance`. Speech that goes on after it stays speech."""
        await self._end_turn(min(self._speech_end, self.endpointer.now - ONSET_SECONDS))

    async def _flush(self) -> None:
        await self.context.work(self.endpointer.hear, self._resampler.flush())
        self._resampler = Resampler(CALL_RATE, SAMPLE_RATE)

    async def _end_turn(self, time: float) -> None:
        item, self.item, self._uncommitted = self.item, None, False
        self.endpointer.forget(before=time)
        self._drop_utterance()
        if item:
            await self.context.emit(SpeechStopped(item, time + self._skipped))

    def _utterance(self, start: float, end: float, margin: float) -> Utterance:
        transcribing = self.spawn(self.transcribe(self.endpointer.audio.until(end + margin).pcm))
        return Utterance(self.item or new_item(), start + self._skipped, end + self._skipped, transcribing)

    def _drop_utterance(self) -> None:
        if self.utterance:
            for task in self.utterance.tasks:
                task.cancel()
        self.utterance = None
