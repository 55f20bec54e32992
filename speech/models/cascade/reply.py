"""From an utterance to the audio of its answer: transcribe it, ask the chat model, and speak by clauses."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from speech.audio.clip import Clip
from speech.audio.resample import Resampler
from speech.events import Pcm
from speech.models.cascade.playback import Playback
from speech.models.chat import Chat, Message
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import Reference, Sampling, SpeakOptions
from speech.models.references import words_in
from speech.runtime.context import CALL_RATE, Context
from speech.text.prepare import prepare

SOUND_CHECK = "Hello, it is good to talk with you today. What is on your mind?"
SPOKEN_STYLE = "This is a spoken conversation. Answer in one to three short sentences, without lists."
KEPT_CHARACTERS = 2400  # about 600 tokens: the oldest turns go, so that replies never slow down
KEPT_AFTER_CUT = 1600  # several turns go at once, since the chat model then has to read the rest again
ENOUGH_WORDS = 70  # a spoken answer ends with the sentence that passes this
# The first clause is short, since the user is waiting. Each later one is made while the one before plays.
CLAUSE_WORDS = ((2, 4), (4, 8), (6, 14))  # from which to cut at a comma, and before a joining word
MAX_CLAUSE_WORDS = 30

_SENTENCE_END = re.compile(r"""[.!?…]["')*]*(?=\s)|[。！？]|(?<=\S)(?=[ ]*\n)""")
_NO_END = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|vs|[A-Za-z])|^\s*\d+)\.$")
_COMMA = re.compile(r"[,;:](?=\s)|[，；]")
_JOINING_WORD = re.compile(
    r" (?:and|but|or|so|because|that|which|who|when|where|while|if|with|for|from|to|in|on|at|by|as) "
)


@dataclass(frozen=True)
class ChatHistory:
    """What the chat model is told of the call so far."""

    persona: str
    recent: tuple[Message, ...] = ()  # the messages after the system's

    @property
    def messages(self) -> list[Message]:
        return [{"role": "system", "content": f"{self.persona.strip()} {SPOKEN_STYLE}".strip()}, *self.recent]

    def plus(self, role: Literal["user", "assistant"], text: str) -> "ChatHistory":
        """If the user speaks again before hearing a word of the answer, that is still one turn."""
        if not text:
            return self
        messages = list(self.recent)
        if messages and messages[-1]["role"] == role:
            text = f"{messages.pop()['content']} {text}"
        messages.append({"role": role, "content": text[-KEPT_CHARACTERS:]})
        # Only after an answer, so that a question never changes the chat model's prefilled cache.
        if role == "assistant" and _length(messages) > KEPT_CHARACTERS:
            while len(messages) > 2 and _length(messages) > KEPT_AFTER_CUT:
                del messages[:2]
        return replace(self, recent=tuple(messages))


def _length(messages: list[Message]) -> int:
    return sum(len(message["content"]) for message in messages)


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

    async def answer(self, reply: Reply, utterance: Clip, history: ChatHistory) -> None:
        reply.question = await words_in(self.context, self.transcriber, utterance, self.chat.language)
        if not reply.question:
            reply.complete = True
            return
        history = history.plus("user", reply.question)
        said = []
        async with aclosing(self.chat.reply(self.context, history.messages, self.sampling)) as deltas:
            async for clause in clauses(deltas):
                said += clause.split()
                reply.playback.begin_clause(clause)
                async for pcm in self._speak(clause):
                    reply.playback.add(pcm)
                reply.playback.end_clause()
        reply.complete = True
        await self.chat.prefill(self.context, history.plus("assistant", " ".join(said)).messages)

    async def _speak(self, clause: str) -> AsyncGenerator[Pcm]:
        resampler = Resampler(self.synthesizer.sample_rate, CALL_RATE)
        for segment in await self.context.work(prepare, clause, self.chat.language):
            async with aclosing(self.synthesizer.speak(self.context, segment.spoken, self.speech)) as chunks:
                async for pcm in chunks:
                    yield resampler(pcm)
        yield resampler.flush()


def first_cut(text: str, limits: tuple[int, int]) -> int | None:
    """Where the first clause of `text` ends, if that is known yet."""

    def words(end: int) -> int:
        return len(text[:end].split())

    cuts = [match.end() for match in _SENTENCE_END.finditer(text) if not _NO_END.search(text[: match.end()])]
    cuts += [match.end() for match in _COMMA.finditer(text) if words(match.end()) >= limits[0]]
    cuts += [match.start() for match in _JOINING_WORD.finditer(text) if words(match.start()) >= limits[1]]
    if not cuts and words(len(text)) > MAX_CLAUSE_WORDS:
        return len(text.rsplit(maxsplit=1)[0])
    return min(cuts, default=None)


async def clauses(deltas: AsyncIterator[str]) -> AsyncGenerator[str]:
    """Cut a reply as it arrives, so that speech starts early."""
    text, words, number = "", 0, 0
    async for delta in deltas:
        text += delta
        while cut := first_cut(text, CLAUSE_WORDS[number]):
            clause, text = text[:cut].strip(), text[cut:]
            yield clause
            words += len(clause.split())
            number = min(number + 1, len(CLAUSE_WORDS) - 1)
            if words >= ENOUGH_WORDS and clause.endswith((".", "!", "?")):
                return
    if text.strip():
        yield text.strip()
