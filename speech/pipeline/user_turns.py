"""The user's side of a call: the audio of the turn in progress, its words, and whether it is over."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from speech.audio.resample import Resampler
from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm, SpeechStarted, SpeechStopped
from speech.pipeline.background import Spawn
from speech.pipeline.stt import STTService, Transcription
from speech.pipeline.turn_strategies import ANALYZE_AFTER, SHORT_WAIT, end_of_turn_pause
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.endpointing import Endpointer

ONSET_SECONDS = 0.15  # of speech that count as speaking; a click or a breath is shorter
MARGIN_SECONDS = 0.25  # kept on each side of a turn, for its soft first and last sounds
MAX_TURN_SECONDS = 120
TRANSCRIBE_AFTER = 0.06  # seconds of pause, if no more audio is waiting
INTERIM_SECONDS = 1.6  # between two transcriptions of a turn that is still being spoken
MAX_INTERIM_SECONDS = 25  # a longer turn takes the transcriber too long to go over again

TurnAnalyzer: TypeAlias = Callable[[Pcm], float]  # the probability that a turn is over. Blocks


def new_item() -> str:
    return f"item_{secrets.token_hex(8)}"


@dataclass
class UserTurn:
    """A turn up to one of its pauses. Times are the call's."""

    item: str
    start: float
    end: float
    transcription: asyncio.Task[Transcription]
    analysis: asyncio.Task[float] | None = None

    @property
    def tasks(self) -> list[asyncio.Task[Any]]:
        return [task for task in (self.transcription, self.analysis) if task]

    @property
    def text(self) -> str | None:
        return self.transcription.result().text if self.transcription.done() else None

    @property
    def end_probability(self) -> float | None:
        return self.analysis.result() if self.analysis and self.analysis.done() else None


@dataclass
class UserTurnController:
    context: Context
    endpointer: Endpointer
    spawn: Spawn
    stt: STTService
    analyzer: TurnAnalyzer | None
    patience: float
    realtime: bool  # otherwise the audio waits for the transcriber at each pause that could end a turn
    transcribes_early: bool  # while the user still speaks
    detects_turns: bool = True  # otherwise it only holds audio, until `commit`
    item: str | None = None  # the id of the turn in progress
    turn: UserTurn | None = None  # that turn, while the user pauses
    pause: float = 0.0

    def __post_init__(self) -> None:
        self._resampler = Resampler(CALL_RATE, SAMPLE_RATE)
        self._heard = 0  # samples
        self._skipped = 0.0  # seconds of the call that were dropped before this stage
        self._uncommitted = False  # audio has come since the last turn
        self._speech_end = 0.0  # of `turn`, in the endpointer's time
        self._transcribed_until = 0.0  # likewise
        self._interim: asyncio.Task[Transcription] | None = None

    @property
    def spoken_seconds(self) -> float:
        return sum(span.seconds for span in self.endpointer.speech)

    @property
    def holds_audio(self) -> bool:
        return self._uncommitted or bool(self.endpointer.speech)

    @property
    def turn_is_over(self) -> bool:
        if not self.turn or (text := self.turn.text) is None:
            return False
        analyzed = all(task.done() for task in self.turn.tasks)
        wait = max(end_of_turn_pause(text, self.turn.end_probability), self.patience)
        return self._overlong or (analyzed and self.pause >= wait)

    @property
    def _overlong(self) -> bool:
        return any(self.endpointer.now - span.start > MAX_TURN_SECONDS for span in self.endpointer.speech[:1])

    def take_interim_text(self) -> str:
        """The words so far of a turn that is still being spoken, if there are new ones."""
        if not (self._interim and self._interim.done()):
            return ""
        interim, self._interim = self._interim, None
        return interim.result().text.rpartition(" ")[0]  # the last word may be cut short

    async def configure(self, patience: float | None, detects_turns: bool | None) -> None:
        """None leaves a setting as it is."""
        if patience is not None:
            self.patience = patience
        if detects_turns is not None and detects_turns != self.detects_turns:
            self.detects_turns = detects_turns
            await self.clear()

    async def hear(self, pcm: Pcm, position: int) -> None:
        """`position` is that of the audio's end, in samples of the call."""
        self._heard += len(pcm)
        self._skipped = (position - self._heard) / CALL_RATE
        await self.context.work(self._hear, pcm)
        self._uncommitted |= not self.detects_turns

    def _hear(self, pcm: Pcm) -> None:
        endpointer = self.endpointer
        endpointer.hear(self._resampler(pcm))
        if not self.detects_turns:
            endpointer.forget(before=endpointer.now - MAX_TURN_SECONDS)
        elif not endpointer.speech:
            endpointer.forget(before=endpointer.now - ONSET_SECONDS - MARGIN_SECONDS)

    async def follow(self, *, caught_up: bool, silence: float = 0.0) -> None:
        """Transcribe the turn at a pause: at the shortest one, if the call has `caught_up` with its audio.

        `silence` lengthens a pause by the seconds in which no audio has come.
        """
        endpointer, speech = self.endpointer, self.endpointer.speech
        if not self.detects_turns or not speech:
            return
        if self.item is None:
            self.item = new_item()
            await self.context.emit(SpeechStarted(self.item, speech[0].start + self._skipped))
        self.pause = 0.0 if endpointer.speaking else endpointer.pause + silence
        if speech[-1].end != self._speech_end and not self._overlong:
            self._drop_turn()
        if not self.turn and (
            self._overlong or self.pause >= (TRANSCRIBE_AFTER if caught_up else SHORT_WAIT)
        ):
            self._speech_end = speech[-1].end
            self.turn = self._transcribed(speech[0].start, speech[-1].end, MARGIN_SECONDS)
        if not (turn := self.turn):
            if caught_up and self.transcribes_early:
                self._transcribe_early(speech[0].start)
            return
        if self.analyzer and not turn.analysis and self.pause >= ANALYZE_AFTER:
            pcm = endpointer.audio.until(self._speech_end + ANALYZE_AFTER).pcm
            turn.analysis = self.spawn(self._analyze(turn, self.analyzer, pcm))
        if not self.realtime and (self._overlong or self.pause >= SHORT_WAIT):
            await asyncio.wait(turn.tasks)

    def _transcribe_early(self, start: float) -> None:
        now = self.endpointer.now
        due = now - max(start, self._transcribed_until) >= INTERIM_SECONDS
        if due and not self._interim and now - start <= MAX_INTERIM_SECONDS:
            self._interim = self._transcribe(now)

    async def _analyze(self, turn: UserTurn, analyzer: TurnAnalyzer, pcm: Pcm) -> float:
        """After the transcription: on two cores, the two take longer side by side than in a row."""
        await asyncio.wait([turn.transcription])
        return await self.context.work(analyzer, pcm)

    async def commit(self) -> UserTurn:
        """End the turn here, with all the audio that is held."""
        await self._flush()
        audio = self.endpointer.audio
        turn = self._transcribed(audio.start, audio.end, 0)
        await self.clear()
        return turn

    async def clear(self) -> None:
        await self._flush()
        await self._end_at(self.endpointer.audio.end)

    async def end_turn(self) -> None:
        """End `turn` at its pause. Speech after that pause begins the next one."""
        await self._end_at(min(self._speech_end, self.endpointer.now - ONSET_SECONDS))

    async def _flush(self) -> None:
        await self.context.work(self.endpointer.hear, self._resampler.flush())
        self._resampler = Resampler(CALL_RATE, SAMPLE_RATE)

    async def _end_at(self, time: float) -> None:
        item, self.item, self._uncommitted = self.item, None, False
        self.endpointer.forget(before=time)
        self._drop_turn()
        self._drop_interim()
        if item:
            await self.context.emit(SpeechStopped(item, time + self._skipped))

    def _transcribed(self, start: float, end: float, margin: float) -> UserTurn:
        self._drop_interim()
        transcription = self._transcribe(end + margin)
        return UserTurn(self.item or new_item(), start + self._skipped, end + self._skipped, transcription)

    def _transcribe(self, until: float) -> asyncio.Task[Transcription]:
        self._transcribed_until = self.endpointer.now
        pcm = self.endpointer.audio.until(until).pcm
        return self.spawn(self.stt.transcribe(pcm, self.spoken_seconds))

    def _drop_interim(self) -> None:
        if self._interim:
            self._interim.cancel()
        self._interim = None

    def _drop_turn(self) -> None:
        if self.turn:
            for task in self.turn.tasks:
                task.cancel()
        self.turn = None
