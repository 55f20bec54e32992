"""The cascade as a `Conversation`. It has no weights of its own: each call borrows its parts.

The microphone is the clock: each frame that comes in lets one frame of the answer out. An answer is begun
at every short pause and held back until the pause is long enough to end the turn. So waiting for the user
costs no time, and an answer to half a question is never heard.
"""

from __future__ import annotations

import asyncio
import re
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from speech.audio.clip import Clip
from speech.audio.resample import Resampler
from speech.audio.vad import SAMPLE_RATE
from speech.errors import InputError
from speech.events import Audio, Notice, Pcm, Ready, Said
from speech.models import catalogue
from speech.models.cascade.reply import ChatHistory, Reply, Responder
from speech.models.chat import Chat
from speech.models.chat.remote import RemoteChat
from speech.models.options import SpeakOptions, TalkOptions
from speech.runtime.call import SILENT_FRAME, CallClock
from speech.runtime.context import CALL_RATE, FRAME_SECONDS, Context
from speech.runtime.endpointing import Endpointer
from speech.runtime.feed import Feed

if TYPE_CHECKING:
    from speech.layers.placement import Placement

ONSET_SECONDS = 0.15  # of speech that count as speaking; a click or a breath is shorter
MARGIN_SECONDS = 0.25  # kept on each side of a turn, for its soft first and last sounds
MAX_TURN_SECONDS = 120
BEGIN_AFTER = 0.06  # seconds of pause, after which an answer is begun
ANSWER_AFTER = 0.88  # a pause of 0.6 s measures up to 0.83 with the faint ends of the words around it
ANSWER_UNFINISHED_AFTER = 1.6
ECHO_SECONDS = 0.4  # after its last frame, in which an agent that cannot be interrupted may still hear itself
SLOW_SECONDS = 5.0  # to a first word, or of gaps within one answer
ADVICE = "Close other programs, or choose whisper-tiny and a Piper preset."

_UNFINISHED = re.compile(
    r"(?:[,:;-]|\.\.\.|…|\b(?:a|an|the|and|or|but|because|of|to|my|your|if|um|uh|er)\.?|\w)$", re.IGNORECASE
)


async def load(context: Context, folder: Path, placement: Placement) -> Cascade:
    return Cascade()


class Cascade:
    async def converse(self, context: Context, microphone: Feed, options: TalkOptions) -> None:
        if options.transcriber is None:
            raise InputError("The cascade cannot listen without a transcriber.")
        listens = catalogue.find(options.transcriber, "transcribe")
        thinks = catalogue.find("smollm2")
        speaks = catalogue.find(options.synthesizer, "speak")
        async with AsyncExitStack() as parts:
            synthesizer = await parts.enter_async_context(context.borrow(speaks.name))
            transcriber = await parts.enter_async_context(context.borrow(listens.name))
            chat: Chat
            if options.chat:
                chat = RemoteChat(options.chat)
            else:
                chat = (await parts.enter_async_context(context.borrow(thinks.name))).chat()
            speech = SpeakOptions(voice=options.voice)
            responder = Responder(context, transcriber, chat, synthesizer, options.text_sampling, speech)
            await responder.check_voice(keep_it=options.voice is None and not speaks.presets)
            history = ChatHistory(options.persona)
            await chat.prefill(context, history.messages)
            endpointer = await context.work(Endpointer, min_speech=ONSET_SECONDS, min_pause=0)

            titles = (listens.title, options.chat.model if options.chat else thinks.title, speaks.title)
            await context.emit(Ready(f"Cascade: {', '.join(titles)}"))
            async with asyncio.TaskGroup() as tasks:
                clock = CallClock(context, microphone, ADVICE)
                dialogue = Dialogue(context, tasks, clock, endpointer, responder, history)
                await dialogue.run(interruptible=options.interruptible)


def end_of_turn_pause(transcript: str) -> float:
    """The seconds of pause that end a turn with these words."""
    return ANSWER_UNFINISHED_AFTER if _UNFINISHED.search(transcript.strip()) else ANSWER_AFTER


@dataclass
class Dialogue:
    """The turn-taking of one call. The endpointer's speech is the user's unanswered turn."""

    context: Context
    tasks: asyncio.TaskGroup
    clock: CallClock
    endpointer: Endpointer
    responder: Responder
    history: ChatHistory
    _reply: Reply | None = None
    _making: asyncio.Task[None] | None = None
    _answering: bool = False  # else the reply is held back
    _waited: float = 0.0  # seconds without the answer's audio, since the user stopped
    _warned: bool = False
    _resampler: Resampler = field(default_factory=lambda: Resampler(CALL_RATE, SAMPLE_RATE))

    async def run(self, *, interruptible: bool) -> None:
        deaf_until = 0.0
        while (frame := await self.clock.next_frame(agent_finished=self._idle)) is not None:
            if self._answering and not interruptible:
                deaf_until = self.clock.seconds + ECHO_SECONDS
            await self.context.work(self._hear, SILENT_FRAME if self.clock.seconds < deaf_until else frame)
            await self.context.emit(Audio(await self._respond(), CALL_RATE))
        self._drop_reply()

    @property
    def _idle(self) -> bool:
        return not self.endpointer.speech and self._reply is None

    def _hear(self, frame: Pcm) -> None:
        self.endpointer.hear(self._resampler(frame))
        if not self.endpointer.speech:
            self.endpointer.forget(before=self.endpointer.now - ONSET_SECONDS - MARGIN_SECONDS)

    async def _respond(self) -> Pcm:
        if speech := self.endpointer.speech:
            overlong = self.endpointer.now - speech[0].start > MAX_TURN_SECONDS
            if self.endpointer.speaking and not overlong:
                return self._yield_to_user()
            await self._consider_turn(speech[0].start, speech[-1].end, overlong=overlong)
        return await self._play(self._reply) if self._reply and self._answering else SILENT_FRAME

    def _yield_to_user(self) -> Pcm:
        interrupted = self._reply if self._answering else None
        self._drop_reply()
        if interrupted and self.history.recent[-1]["role"] == "assistant":
            prefill = self.responder.chat.prefill(self.context, self.history.messages)
            self._making = self.tasks.create_task(prefill)
        return interrupted.playback.last_frame() if interrupted else SILENT_FRAME

    async def _consider_turn(self, start: float, end: float, *, overlong: bool) -> None:
        endpointer, pause = self.endpointer, self.endpointer.pause
        if self._reply is None:
            if pause < (BEGIN_AFTER if self.clock.live else ANSWER_AFTER) and not overlong:
                return
            self._reply = Reply()
            utterance = Clip(endpointer.audio.until(end + MARGIN_SECONDS).pcm, SAMPLE_RATE)
            self._making = self.tasks.create_task(self.responder.answer(self._reply, utterance, self.history))
            if not self.clock.live:  # a recording's time stands still meanwhile
                await self._making
        question = self._reply.question
        if question is None or (pause < end_of_turn_pause(question) and not overlong):
            return
        self._waited = pause
        endpointer.forget(before=min(end, endpointer.now - ONSET_SECONDS))  # ongoing speech stays speech
        if not question:
            self._drop_reply()
            return
        self._answering = True
        self.history = self.history.plus("user", question)
        skipped = self.clock.seconds - endpointer.now  # audio that the endpointer never got
        await self.context.emit(Said("user", f" {question}", start + skipped, end + skipped))

    async def _play(self, reply: Reply) -> Pcm:
        if reply.playback.empty and not reply.complete:
            await self._note_waiting()
        frame, words = reply.playback.next_frame()
        for word in words:
            now = self.clock.seconds
            await self.context.emit(Said("agent", f" {word}", now - FRAME_SECONDS, now))
        if reply.complete and reply.playback.empty:
            self._drop_reply()
        return frame

    async def _note_waiting(self) -> None:
        self._waited += FRAME_SECONDS
        if self._waited > SLOW_SECONDS and not self._warned:
            self._warned = True
            text = f"This answer has kept you waiting for {self._waited:.1f} s. {ADVICE}"
            await self.context.emit(Notice(text, "too_slow"))

    def _drop_reply(self) -> None:
        """Only what was heard of it enters the history."""
        if self._reply and self._making:
            self.history = self.history.plus("assistant", " ".join(self._reply.playback.heard))
            self._making.cancel()
        self._reply, self._answering = None, False
