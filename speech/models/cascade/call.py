"""Turn-taking. The microphone is the clock: each frame that comes in lets one frame of the answer out.

An answer is begun at every short pause and held back until the pause is long enough to end the
turn. So waiting for the user costs no time, and an answer to half a question is never heard.
"""

import asyncio

from speech.events import Audio, Notice, Pcm, Said
from speech.models.cascade.ear import Ear, sounds_unfinished
from speech.models.cascade.history import History
from speech.models.cascade.reply import Reply, Responder
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_RATE, FRAME_SECONDS, Context

BEGIN_AFTER = 0.06  # seconds of pause
ANSWER_AFTER = 0.88  # a pause of 0.6 s measures up to 0.83 with the faint ends of the words around it
ANSWER_UNFINISHED_AFTER = 1.6
ECHO_SECONDS = 0.4  # after its last frame, in which an agent that cannot be interrupted may still hear itself
SLOW_SECONDS = 5.0  # to a first word, or of gaps within one answer
ADVICE = "Close other programs, or choose whisper-tiny and a Piper preset."


class Call:
    def __init__(
        self,
        context: Context,
        tasks: asyncio.TaskGroup,
        clock: CallClock,
        ear: Ear,
        responder: Responder,
        history: History,
    ) -> None:
        self._context, self._tasks, self._clock = context, tasks, clock
        self._ear, self._responder, self._history = ear, responder, history
        self._reply: Reply | None = None
        self._making: asyncio.Task[None] | None = None
        self._answering = False  # else the reply is held back
        self._waited = 0.0  # for the answer's audio, since the user stopped
        self._warned = False

    async def run(self, *, interruptible: bool) -> None:
        deaf_until = 0.0
        while (frame := await self._clock.next_frame(agent_finished=self._idle)) is not None:
            if self._answering and not interruptible:
                deaf_until = self._clock.seconds + ECHO_SECONDS
            await self._context.work(
                self._ear.hear, SILENT_FRAME if self._clock.seconds < deaf_until else frame
            )
            await self._context.emit(Audio(await self._respond(), CALL_RATE))
        self._drop_reply()

    @property
    def _idle(self) -> bool:
        return self._ear.start is None and self._reply is None

    async def _respond(self) -> Pcm:
        ear = self._ear
        if ear.speaking and not ear.overlong:
            return self._yield_to_user()
        if ear.start is not None:
            await self._consider_turn(ear.start)
        return await self._play(self._reply) if self._reply and self._answering else SILENT_FRAME

    def _yield_to_user(self) -> Pcm:
        if not (self._reply and self._answering):
            self._drop_reply()
            return SILENT_FRAME
        frame = self._reply.playback.last_frame()
        self._drop_reply()
        if self._history.turns[-1]["role"] == "assistant":
            self._making = self._tasks.create_task(
                self._responder.chat.read_ahead(self._context, self._history.messages)
            )
        return frame

    async def _consider_turn(self, start: float) -> None:
        ear = self._ear
        if self._reply is None:
            if ear.pause < (BEGIN_AFTER if self._clock.live else ANSWER_AFTER) and not ear.overlong:
                return
            self._reply = Reply()
            self._making = self._tasks.create_task(
                self._responder.answer(self._reply, ear.utterance(), self._history)
            )
            if not self._clock.live:  # a recording's time stands still meanwhile
                await self._making
        question = self._reply.question
        if question is None:
            return
        if ear.overlong or ear.pause >= (
            ANSWER_UNFINISHED_AFTER if sounds_unfinished(question) else ANSWER_AFTER
        ):
            self._waited = ear.pause
            ear.end_turn()
            if not question:
                self._drop_reply()
                return
            self._answering = True
            self._history = self._history.plus("user", question)
            dropped = self._clock.seconds - ear.now  # frames that the ear never got
            await self._context.emit(Said("user", f" {question}", start + dropped, ear.end + dropped))

    async def _play(self, reply: Reply) -> Pcm:
        if reply.playback.empty and not reply.complete:
            await self._note_waiting()
        frame, words = reply.playback.next_frame()
        for word in words:
            now = self._clock.seconds
            await self._context.emit(Said("agent", f" {word}", now - FRAME_SECONDS, now))
        if reply.complete and reply.playback.empty:
            self._drop_reply()
        return frame

    async def _note_waiting(self) -> None:
        self._waited += FRAME_SECONDS
        if self._waited > SLOW_SECONDS and not self._warned:
            self._warned = True
            text = f"This answer has kept you waiting for {self._waited:.1f} s. {ADVICE}"
            await self._context.emit(Notice(text, "too_slow"))

    def _drop_reply(self) -> None:
        """Only what was heard of it enters the history."""
        if self._reply and self._making:
            self._history = self._history.plus("assistant", " ".join(self._reply.playback.heard))
            self._making.cancel()
        self._reply, self._answering = None, False
