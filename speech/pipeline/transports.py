"""The two ways in which audio enters a pipeline and responses leave it."""

import asyncio
import time
from contextlib import suppress

import numpy as np

from speech.errors import AntiphonError
from speech.events import Audio, Notice, Pcm, ResponseText, Said, text_of
from speech.pipeline.background import Spawn
from speech.pipeline.response import Response
from speech.pipeline.task import PipelineTask
from speech.pipeline.turn_strategies import MAX_BACKCHANNEL_SECONDS, SHORT_WAIT, is_backchannel, is_remark
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS
from speech.runtime.feed import Feed

ECHO_SECONDS = 0.4  # after its last frame, in which an agent that cannot be interrupted may still hear itself
SLOW_SECONDS = 5.0  # to a first word, or of gaps within one answer
ADVICE = "Close other programs, or choose lighter models."
STALLED_SECONDS = 0.5  # without audio, after which a caller counts as having stopped sending


class ClockedTransport:
    """The microphone is the clock: each frame that comes in lets one frame of the response out.

    So it is known how much has been heard, and a response can pause for a backchannel.
    """

    def __init__(self, task: PipelineTask, microphone: Feed, spawn: Spawn) -> None:
        self._task, self._context, self._user, self._spawn = task, task.context, task.user, spawn
        self._clock = CallClock(task.context, microphone, ADVICE)
        self._realtime = microphone.realtime
        self._playing: Response | None = None  # in the latest frame
        self._waited = 0.0  # seconds of the response in progress without its audio
        self._warned = False
        self._errors: list[AntiphonError | None] = []  # of each response to a recording

    async def run(self) -> None:
        task, clock, deaf_until = self._task, self._clock, 0.0
        while (frame := await self._user_frame()) is not None:
            position = round(clock.seconds * CALL_RATE)
            await task.apply_commands(position - CALL_FRAME)
            if task.response and not task.interruptible and self._user.detects_turns:
                deaf_until = clock.seconds + ECHO_SECONDS
            await self._user.hear(SILENT_FRAME if clock.seconds < deaf_until else frame, position)
            await task.listen(caught_up=self._realtime)
            await self._context.emit(Audio(await self._agent_frame(), CALL_RATE))
        await task.hang_up(round(clock.seconds * CALL_RATE))
        if all(self._errors) and (error := next(iter(self._errors), None)):
            raise error

    async def _user_frame(self) -> Pcm | None:
        """A transcription that ends during the wait starts its draft at once."""
        frame, turn = self._clock.next_frame(agent_finished=self._task.idle), self._user.turn
        if not turn or turn.transcription.done():
            return await frame
        reading = self._spawn(frame)
        await asyncio.wait([reading, turn.transcription], return_when=asyncio.FIRST_COMPLETED)
        if not reading.done():
            self._task.draft()
        return await reading

    async def _agent_frame(self) -> Pcm:
        task, playing, self._playing = self._task, self._playing, None
        if playing and not playing.playback.empty and (task.barge_in or playing is not task.response):
            return playing.playback.pause()
        if task.response and task.barge_in:
            await self._judge_barge_in(task.response)
            return SILENT_FRAME
        await task.take_turn(caught_up=self._realtime)
        if not task.response:
            self._waited = 0.0
            return SILENT_FRAME
        self._playing = task.response
        return await self._play(task.response)

    async def _judge_barge_in(self, response: Response) -> None:
        """End the paused response or resume it, as soon as the user's sound is known for what it is."""
        user, playback = self._user, response.playback
        if response.complete and playback.all_heard:
            await self._end(response)
        elif user.spoken_seconds >= MAX_BACKCHANNEL_SECONDS:
            await self._task.end_response(cancelled=True)
        elif user.turn and (text := user.turn.text) is not None:
            # Before the answer's first word, even a short sound may be the rest of the question.
            if not (is_remark(text, user.spoken_seconds) if playback.heard else is_backchannel(text)):
                await self._task.end_response(cancelled=True)
            elif user.pause >= max(SHORT_WAIT, user.patience):
                await user.end_turn()

    async def _play(self, response: Response) -> Pcm:
        if not self._realtime:  # the audio waits for the models
            await self._task.generator.finished()
        if response.playback.empty and not response.complete:
            await self._note_waiting()
        pcm, words = response.playback.take(CALL_FRAME)
        now = self._clock.seconds
        for word in words:
            await self._context.emit(Said("agent", word.text, now - FRAME_SECONDS, now, response.id))
        if response.complete and response.playback.empty and response.playback.all_heard:
            await self._end(response)
        return np.pad(pcm, (0, CALL_FRAME - len(pcm)))

    async def _end(self, response: Response) -> None:
        if not self._clock.live:
            self._errors.append(response.error)
        await self._task.end_response()

    async def _note_waiting(self) -> None:
        self._waited += FRAME_SECONDS
        if self._waited > SLOW_SECONDS and not self._warned:
            self._warned = True
            text = f"This answer has kept you waiting for {self._waited:.1f} s. {ADVICE}"
            await self._context.emit(Notice(text, "too_slow"))


class UnclockedTransport:
    """Audio comes at any pace or not at all, and a response goes out as fast as it is made.

    The caller plays it, so any speech cancels it, and only `Truncate` tells how much of it was heard.
    """

    def __init__(self, task: PipelineTask, microphone: Feed, spawn: Spawn) -> None:
        self._task, self._context, self._microphone, self._spawn = task, task.context, microphone, spawn
        self._reading = self._read()
        self._held: Pcm = SILENT_FRAME[:0]  # read, but it lies behind a command
        self._position = 0
        self._heard_at = time.monotonic()

    async def run(self) -> None:
        task, changed = self._task, self._task.commands.arrived  # every background task sets it too
        while True:
            changed.clear()
            await task.apply_commands(self._position)
            heard = await self._hear()
            caught_up = not self._microphone.backlog
            await task.listen(caught_up=caught_up, silence=self._silence if caught_up else 0.0)
            if task.barge_in:
                await task.end_response(cancelled=True)
            await task.take_turn(caught_up=caught_up)
            await self._deliver()
            if heard:
                continue
            if self._drained and not changed.is_set():
                if task.idle:
                    return
                if task.user.item and not task.user.pause:  # so that the last turn ends
                    self._held = SILENT_FRAME
                    continue
            with suppress(TimeoutError):
                async with asyncio.timeout(FRAME_SECONDS if task.user.item else None):
                    await changed.wait()

    @property
    def _silence(self) -> float:
        seconds = time.monotonic() - self._heard_at
        return seconds if seconds > STALLED_SECONDS else 0.0

    @property
    def _drained(self) -> bool:
        return self._reading.done() and not len(self._reading.result()) and not len(self._held)

    def _read(self) -> asyncio.Task[Pcm]:
        return self._spawn(self._microphone.read(1, at_most=CALL_FRAME))

    async def _hear(self) -> bool:
        """Up to a frame of audio, but none from behind the next command."""
        if not len(self._held) and self._reading.done() and len(self._reading.result()):
            self._held, self._reading = self._reading.result(), self._read()
        command = self._task.commands.next_position
        pcm, self._held = np.split(self._held, [CALL_FRAME if command is None else command - self._position])
        if len(pcm):
            self._position += len(pcm)
            await self._task.user.hear(pcm, self._position)
            self._heard_at = time.monotonic()
        return bool(len(pcm))

    async def _deliver(self) -> None:
        if not (response := self._task.response):
            return
        complete, (pcm, words) = response.complete, response.playback.take()
        if words:
            await self._context.emit(ResponseText(response.id, text_of(words)))
        if len(pcm):
            await self._context.emit(Audio(pcm, CALL_RATE))
        if complete:
            await self._task.end_response()
