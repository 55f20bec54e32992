"""The two ways in which a `Dialogue` is driven, and its responses reach the caller."""

import asyncio
import time
from contextlib import suppress

import numpy as np

from speech.events import Audio, Notice, Pcm, ResponseText, Said, text_of
from speech.models.cascade.dialogue import Dialogue
from speech.models.cascade.policy import MAX_BACKCHANNEL_SECONDS, SHORT_WAIT, is_backchannel, is_remark
from speech.models.cascade.reply import Response
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS
from speech.runtime.feed import Feed

ECHO_SECONDS = 0.4  # after its last frame, in which an agent that cannot be interrupted may still hear itself
SLOW_SECONDS = 5.0  # to a first word, or of gaps within one answer
ADVICE = "Close other programs, or choose whisper-tiny and a Piper preset."
LIVE_BACKLOG = 6 * CALL_FRAME  # more waiting audio than this was sent faster than it is spoken
STALLED_SECONDS = 0.5  # without audio, after which a caller counts as having stopped sending


class Clocked:
    """The microphone is the clock: each frame that comes in lets one frame of the response out.

    So what has been heard is known, and a response can wait while the user makes a remark.
    """

    def __init__(self, dialogue: Dialogue, microphone: Feed) -> None:
        self._dialogue, self._context, self._listener = dialogue, dialogue.context, dialogue.listener
        self._clock = CallClock(dialogue.context, microphone, ADVICE)
        self._playing: Response | None = None  # in the latest frame
        self._waited = 0.0  # seconds of the response in progress without its audio
        self._warned = False

    async def run(self) -> None:
        dialogue, clock, deaf_until = self._dialogue, self._clock, 0.0
        while (frame := await self._user_frame()) is not None:
            position = round(clock.seconds * CALL_RATE)
            await dialogue.obey(position - CALL_FRAME)
            if dialogue.response and not dialogue.interruptible and self._listener.detects:
                deaf_until = clock.seconds + ECHO_SECONDS
            await self._listener.hear(SILENT_FRAME if clock.seconds < deaf_until else frame, position)
            await dialogue.listen(live=clock.live)
            await self._context.emit(Audio(await self._agent_frame(), CALL_RATE))
        await dialogue.hang_up(round(clock.seconds * CALL_RATE))

    async def _user_frame(self) -> Pcm | None:
        """Words that come before it start their response at once."""
        frame, utterance = (
            self._clock.next_frame(agent_finished=self._dialogue.idle),
            self._listener.utterance,
        )
        if not utterance or utterance.transcribing.done():
            return await frame
        reading = self._dialogue.spawn(frame)
        await asyncio.wait([reading, utterance.transcribing], return_when=asyncio.FIRST_COMPLETED)
        if not reading.done():
            self._dialogue.draft()
        return await reading

    async def _agent_frame(self) -> Pcm:
        dialogue, playing, self._playing = self._dialogue, self._playing, None
        if (
            playing
            and not playing.playback.empty
            and (dialogue.spoken_over or playing is not dialogue.response)
        ):
            return playing.playback.pause()
        if dialogue.response and dialogue.spoken_over:
            await self._judge_interruption(dialogue.response)
            return SILENT_FRAME
        await dialogue.take_turn(live=self._clock.live)
        if not dialogue.response:
            self._waited = 0.0
            return SILENT_FRAME
        self._playing = dialogue.response
        return await self._play(dialogue.response)

    async def _judge_interruption(self, response: Response) -> None:
        """End the paused response, or pass over the user's sound, as soon as one of the two is clear."""
        listener, playback = self._listener, response.playback
        if response.complete and playback.all_heard:
            await self._end(response)
        elif listener.spoken_seconds >= MAX_BACKCHANNEL_SECONDS:
            await self._dialogue.end_response(cancelled=True)
        elif listener.utterance and (text := listener.utterance.text) is not None:
            # Before the answer's first word, even a short sound may be the rest of the question.
            if not (is_remark(text, listener.spoken_seconds) if playback.heard else is_backchannel(text)):
                await self._dialogue.end_response(cancelled=True)
            elif listener.pause >= max(SHORT_WAIT, listener.patience):
                await listener.end_utterance()

    async def _play(self, response: Response) -> Pcm:
        if not self._clock.live and self._dialogue.making:  # a recording's time stands still meanwhile
            await asyncio.wait([self._dialogue.making])
        if response.playback.empty and not response.complete:
            await self._note_waiting()
        pcm, words = response.playback.take(CALL_FRAME)
        now = self._clock.seconds
        for word in words:
            self._dialogue.spoke_until = now
            await self._context.emit(Said("agent", word.text, now - FRAME_SECONDS, now))
        if response.complete and response.playback.empty and response.playback.all_heard:
            await self._end(response)
        return np.pad(pcm, (0, CALL_FRAME - len(pcm)))

    async def _end(self, response: Response) -> None:
        if response.error and not self._clock.live:  # a recording cannot ask again
            raise response.error
        await self._dialogue.end_response()

    async def _note_waiting(self) -> None:
        self._waited += FRAME_SECONDS
        if self._waited > SLOW_SECONDS and not self._warned:
            self._warned = True
            text = f"This answer has kept you waiting for {self._waited:.1f} s. {ADVICE}"
            await self._context.emit(Notice(text, "too_slow"))


class Unclocked:
    """Audio comes at any pace or not at all, and a response goes out as fast as it is made.

    The caller plays it, so any speech cancels it, and only `Truncate` tells how much of it was heard.
    """

    def __init__(self, dialogue: Dialogue, microphone: Feed) -> None:
        self._dialogue, self._context, self._microphone = dialogue, dialogue.context, microphone
        self._commands = dialogue.options.commands
        self._reading = self._read()
        self._held: Pcm = SILENT_FRAME[:0]  # read, but it lies behind a command
        self._position = 0
        self._heard_at = time.monotonic()

    async def run(self) -> None:
        dialogue, changed = self._dialogue, self._commands.arrived  # every task of the call sets it too
        while True:
            changed.clear()
            await dialogue.obey(self._position)
            heard = await self._hear()
            live = self._microphone.backlog < LIVE_BACKLOG
            await dialogue.listen(live=live, silence=self._silence)
            if dialogue.spoken_over:
                await dialogue.end_response(cancelled=True)
            await dialogue.take_turn(live=live)
            await self._deliver()
            if heard:
                continue
            if self._drained and not changed.is_set():
                if dialogue.idle:
                    return
                if dialogue.listener.item and not dialogue.listener.pause:  # so that the last turn ends
                    self._held = SILENT_FRAME
                    continue
            with suppress(TimeoutError):
                async with asyncio.timeout(FRAME_SECONDS if dialogue.listener.item else None):
                    await changed.wait()

    @property
    def _silence(self) -> float:
        seconds = time.monotonic() - self._heard_at
        return seconds if seconds > STALLED_SECONDS and not self._microphone.backlog else 0.0

    @property
    def _drained(self) -> bool:
        return self._reading.done() and not len(self._reading.result()) and not len(self._held)

    def _read(self) -> asyncio.Task[Pcm]:
        return self._dialogue.spawn(self._microphone.read(1, at_most=CALL_FRAME))

    async def _hear(self) -> bool:
        """Up to a frame of audio, but none from behind the next command."""
        if not len(self._held) and self._reading.done() and len(self._reading.result()):
            self._held, self._reading = self._reading.result(), self._read()
        command = self._commands.next_position
        pcm, self._held = np.split(self._held, [CALL_FRAME if command is None else command - self._position])
        if len(pcm):
            self._position += len(pcm)
            await self._dialogue.listener.hear(pcm, self._position)
            self._heard_at = time.monotonic()
        return bool(len(pcm))

    async def _deliver(self) -> None:
        if not (response := self._dialogue.response):
            return
        complete, (pcm, words) = response.complete, response.playback.take()
        if words:
            await self._context.emit(ResponseText(response.id, text_of(words)))
        if len(pcm):
            await self._context.emit(Audio(pcm, CALL_RATE))
        if complete:
            await self._dialogue.end_response()
