"""From an utterance to the audio of its answer."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

import numpy as np

from speech.audio.clip import Clip
from speech.audio.resample import Resampler
from speech.events import Pcm
from speech.models.cascade.clauses import clauses
from speech.models.cascade.history import History
from speech.models.cascade.playback import Playback
from speech.models.chat import Chat
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import Reference, Sampling, SpeakOptions
from speech.models.references import words_in
from speech.runtime.context import CALL_RATE, Context
from speech.text.prepare import prepare

SOUND_CHECK = "Hello, it is good to talk with you today. What is on your mind?"


@dataclass
class Reply:
    """Filled in as it is made."""

    question: str | None = None
    playback: Playback = field(default_factory=Playback)
    complete: bool = False


@dataclass
class Responder:
    context: Context
    transcriber: Transcriber
    chat: Chat
    synthesizer: Synthesizer
    sampling: Sampling
    speech: SpeakOptions

    async def check_voice(self, *, keep_it: bool) -> None:
        """Speak unheard, so that a bad voice fails now and a good one is ready for the first answer.

        `keep_it` is for a model that would invent another voice for every clause.
        """
        pcm = np.concatenate([pcm async for pcm in self._speak(SOUND_CHECK if keep_it else "Hello.")])
        if keep_it:
            self.speech = replace(self.speech, voice=Reference(pcm, CALL_RATE, SOUND_CHECK))

    async def answer(self, reply: Reply, utterance: Clip, history: History) -> None:
        reply.question = await words_in(self.context, self.transcriber, utterance, self.chat.language)
        if not reply.question:
            reply.complete = True
            return
        history = history.plus("user", reply.question)
        said = []
        async with aclosing(self.chat.reply(self.context, history.messages, self.sampling)) as pieces:
            async for clause in clauses(pieces):
                said += clause.split()
                reply.playback.begin_clause(clause)
                async for pcm in self._speak(clause):
                    reply.playback.add(pcm)
                reply.playback.end_clause()
        reply.complete = True
        await self.chat.read_ahead(self.context, history.plus("assistant", " ".join(said)).messages)

    async def _speak(self, clause: str) -> AsyncGenerator[Pcm]:
        resampler = Resampler(self.synthesizer.sample_rate, CALL_RATE)
        for piece in await self.context.work(prepare, clause, self.chat.language):
            async with aclosing(self.synthesizer.speak(self.context, piece, self.speech)) as chunks:
                async for pcm in chunks:
                    yield resampler(pcm)
        yield resampler.flush()
