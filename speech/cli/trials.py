"""Known speech or text through one model, as a user would send it. Piper speaks and Whisper listens."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from speech.audio.clip import Clip
from speech.cli.common import result, shown
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.events import Audio, Event, Ready, Said, Words
from speech.models.catalogue import Entry, Job
from speech.models.chat import Message
from speech.models.options import Reference, Sampling, SpeakOptions, TalkOptions
from speech.runtime.context import CALL_RATE, Out
from speech.verify.checks import KNOWN_TEXT, Check, excerpt, hear, same_words, say, words
from speech.verify.mimi import round_trip

REFERENCE_TEXT = "This is a short recording of my voice, made on a quiet afternoon at home."
QUESTION, ANSWER = "What is the capital of France?", "Paris"
GREETING_SECONDS = 4  # of silence before the question, since an agent may speak first
MAX_REPLY_ERRORS = 0.5  # a free reply has names and numbers, which Whisper may spell otherwise
GREEDY = Sampling(temperature=0, top_k=1)


@dataclass(frozen=True)
class Trial:
    checks: list[Check]
    speed: str


def run(engine: Engine, job: Callable[[EngineContext], Awaitable[Out]]) -> Out:
    """A job's result, with its progress shown."""
    return result(engine.run(job))


class _Timed:
    """A stream's events, and the seconds that it took once its models were ready."""

    def __init__(self, stream: Stream) -> None:
        self.events: list[Event] = []
        started = time.perf_counter()
        for event in shown(stream):
            self.events.append(event)
            if isinstance(event, Ready):
                started = time.perf_counter()
        self.seconds = time.perf_counter() - started

    def audio(self) -> Clip:
        chunks = [event for event in self.events if isinstance(event, Audio)]
        if not chunks:
            return Clip(np.zeros(0, np.float32), 16_000)
        return Clip(np.concatenate([chunk.pcm for chunk in chunks]), chunks[0].sample_rate)


def _speed(clip: Clip, seconds: float) -> str:
    factor = f", real-time factor {seconds / clip.duration:.2f}" if clip.duration else ""
    return f"{clip.duration:.1f} s of audio in {seconds:.1f} s{factor}"


def _say(engine: Engine, text: str) -> Clip:
    return run(engine, lambda context: say(context, text))


def _hear(engine: Engine, clip: Clip) -> str:
    return run(engine, lambda context: hear(context, clip))


def _speak(engine: Engine, entry: Entry) -> Trial:
    voice = None
    if not entry.presets:
        clip = _say(engine, REFERENCE_TEXT)
        voice = Reference(clip.pcm, clip.sample_rate, REFERENCE_TEXT)
    timed = _Timed(engine.speak(KNOWN_TEXT, SpeakOptions(voice, seed=0), entry.name))
    speech = timed.audio()
    return Trial(
        [same_words("Speak, then transcribe", KNOWN_TEXT, _hear(engine, speech))],
        _speed(speech, timed.seconds),
    )


def _transcribe(engine: Engine, entry: Entry) -> Trial:
    speech = _say(engine, KNOWN_TEXT)
    timed = _Timed(engine.transcribe(model=entry.name, source=speech))
    heard = "".join(word.text for event in timed.events if isinstance(event, Words) for word in event.final)
    return Trial([same_words("Transcribe", KNOWN_TEXT, heard)], _speed(speech, timed.seconds))


def _talk(engine: Engine, entry: Entry) -> Trial:
    question = _say(engine, QUESTION)
    source = Clip(np.pad(question.pcm, (GREETING_SECONDS * question.sample_rate, 0)), question.sample_rate)
    timed = _Timed(engine.talk(TalkOptions(text_sampling=GREEDY, seed=0), entry.name, source))
    said = "".join(
        event.text for event in timed.events if isinstance(event, Said) and event.speaker == "agent"
    )
    reply = timed.audio()
    audible = same_words("Listen to the answer", said, _hear(engine, reply), MAX_REPLY_ERRORS)
    return Trial([_answers(said), audible], _speed(reply, timed.seconds))


def _chat(engine: Engine, entry: Entry) -> Trial:
    async def ask(context: EngineContext) -> Trial:
        async with context.borrow(entry.name) as model:
            started, question = time.perf_counter(), Message(role="user", content=QUESTION)
            pieces = [piece async for piece in model.chat().reply(context, [question], GREEDY)]
        return Trial(
            [_answers("".join(pieces))], f"{len(pieces)} tokens in {time.perf_counter() - started:.1f} s"
        )

    return run(engine, ask)


def _codec(engine: Engine, entry: Entry) -> Trial:
    """Only the speed: the codec's own checks send speech through it."""
    silence = Clip(np.zeros(2 * CALL_RATE, np.float32), CALL_RATE)

    async def time_it(context: EngineContext) -> Trial:
        async with context.borrow(entry.name) as mimi:
            started = time.perf_counter()
            await round_trip(context, mimi, silence.pcm)
        return Trial([], _speed(silence, time.perf_counter() - started))

    return run(engine, time_it)


def _answers(reply: str) -> Check:
    return Check("Ask", ANSWER.casefold() in words(reply), f"{QUESTION} {excerpt(reply)}")


TRIALS: dict[Job, Callable[[Engine, Entry], Trial]] = {
    "speak": _speak,
    "transcribe": _transcribe,
    "talk": _talk,
    "chat": _chat,
    "codec": _codec,
}
