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
from speech.pipeline.turn_strategies import MAX_BACKCHANNEL_SECONDS, RESUME_AFTER, is_backchannel
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS
from speech.runtime.feed import Feed

ECHO_SECONDS = 0.4  # after its last frame, in which an agent that cannot be interrupted may still hear itself
SLOW_SECONDS = 5.0  # to a first word, or of gaps within one answer
# An answer begins with this many frames at once. They fill the listener's jitter buffer, so the first is
# played without waiting behind silence. As many frames of silence are left out after the answer.
BURST_FRAMES = 2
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
        self._ahead = 0  # frames that have gone out before their frame of the microphone
        self._sounding = 0  # the latest frames in a row that held a response's audio
        self._waited = 0.0  # seconds of the response in progress without its audio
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
            if (frame := await self._agent_frame()) is SILENT_FRAME and self._ahead:
                self._ahead, self._sounding = self._ahead - 1, 0
            else:
                await self._send(frame)
            await self._burst()
        await task.hang_up(round(clock.seconds * CALL_RATE))
        if all(self._errors) and (error := next(iter(self._errors), None)):
            raise error

    async def _user_frame(self) -> Pcm | None:
        """A response does not wait for the next frame: each of its stages starts when the last has ended."""
        task, changed = self._task, self._task.queue.arrived  # every background task sets it too
        frame = self._clock.next_frame(agent_finished=task.idle)
        if not self._realtime or task.idle:
            return await frame
        reading = self._spawn(frame)
        while True:
            changed.clear()
            if reading.done():
                return reading.result()
            await changed.wait()
            if not reading.done():
                if not task.response:
                    await task.take_turn(caught_up=True)
                await self._burst()

    async def _burst(self) -> None:
        task = self._task
        while self._realtime and max(self._ahead, self._sounding) < BURST_FRAMES:
            if not task.response or task.response.playback.empty or task.barge_in:
                return
            self._ahead += 1
            await self._send(await self._agent_frame())

    async def _send(self, frame: Pcm) -> None:
        self._sounding = 0 if frame is SILENT_FRAME else self._sounding + 1
        await self._context.emit(Audio(frame, CALL_RATE))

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
            grunt = user.turn.transcription.result().garbled_grunt and not playback.is_asking  # or a name
            if not (grunt or is_backchannel(text, user.spoken_seconds, after_question=playback.is_asking)):
                await self._task.end_response(cancelled=True)
            elif user.pause >= RESUME_AFTER:
                await self._task.pass_backchannel()

    async def _play(self, response: Response) -> Pcm:
        if not self._realtime:  # the audio waits for the models
            await self._task.generator.finished()
        if response.playback.empty and not response.complete:
            await self._note_waiting(response)
        pcm, words = response.playback.take(CALL_FRAME)
        now = self._clock.seconds + self._ahead * FRAME_SECONDS
        for word in words:
            sources = tuple(response.sources) if word is response.playback.heard[0] else ()
            await self._context.emit(Said("agent", word.text, now - FRAME_SECONDS, now, response.id, sources))
        if response.complete and response.playback.empty and response.playback.all_heard:
            await self._end(response)
        return np.pad(pcm, (0, CALL_FRAME - len(pcm))) if len(pcm) else SILENT_FRAME

    async def _end(self, response: Response) -> None:
        if not self._clock.live:
            self._errors.append(response.error)
        await self._task.end_response()

    async def _note_waiting(self, response: Response) -> None:
        self._waited += FRAME_SECONDS
        if self._waited - FRAME_SECONDS <= SLOW_SECONDS < self._waited:
            generator = self._task.generator
            slow = (
                f"The chat model, {generator.llm.chat.title},"
                if response.awaits_llm
                else generator.tts.spec.title
            )
            text = f"{slow} has taken over {SLOW_SECONDS:.0f} s for this answer."
            await self._task.warn(Notice(text, "slow_answer"))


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
        task, changed = self._task, self._task.queue.arrived  # every background task sets it too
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
        command = self._task.queue.next_position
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
