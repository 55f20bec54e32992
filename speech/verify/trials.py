"""Known speech or text through one model, as a user would send it. Piper speaks and Whisper listens."""

import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from speech.audio.clip import Clip
from speech.audio.resample import resample
from speech.audio.vad import SAMPLE_RATE
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.events import Audio, Event, Ready
from speech.jobs.speak import SpeakRequest, speak
from speech.jobs.talk import TalkRequest, talk
from speech.jobs.transcribe import TranscribeRequest, transcribe
from speech.models.catalogue import CATALOGUE
from speech.models.chat import Message
from speech.models.chat.opening import open_chat
from speech.models.embedding.network import Embedder
from speech.models.mimi.codec import Mimi
from speech.models.options import Reference, Sampling
from speech.models.smart_turn.network import SmartTurn
from speech.models.speakers.clustering import KNOWN_VOICE, SAME_VOICE
from speech.models.speakers.network import SpeakerEncoder
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_RATE, FRAME_SECONDS, Out
from speech.verify.checks import KNOWN_TEXT, REFERENCE_TEXT, Check, excerpt, hear, same_words, say, words
from speech.verify.mimi import round_trip

Follow: TypeAlias = Callable[[Stream], Iterator[Event]]

QUESTION, ANSWER = "What is the capital of France?", "Paris"
FINISHED, UNFINISHED = "Tell me a story.", "My question is, um,"
GREETING_SECONDS = 4  # of silence before the question, since an agent may speak first
MAX_REPLY_ERRORS = 0.5  # a free reply has names and numbers, which Whisper may spell otherwise
GREEDY = Sampling(temperature=0, top_k=1)


class Trials:
    def __init__(self, engine: Engine, spec: ModelSpec, follow: Follow) -> None:
        self._engine, self._spec, self._follow = engine, spec, follow

    def of_its_job(self) -> list[Check]:
        trials = {
            "speak": self._speak,
            "transcribe": self._transcribe,
            "talk": self._talk,
            "chat": lambda: self.run(self._chat),
            "embed": lambda: self.run(self._embed),
            "diarize": lambda: self.run(self._diarize),
            "endpoint": lambda: self.run(self._endpoint),
            "codec": lambda: self.run(self._codec),
        }
        return trials[self._spec.job]()

    def run(self, job: Callable[[EngineContext], Awaitable[Out]]) -> Out:
        return self._timed(self._engine.run(job))[0]

    def _timed(self, stream: Stream[Out]) -> tuple[Out, Clip, float]:
        """Its result, its audio, and the seconds that it took once its models were ready."""
        chunks, rate, started = [np.zeros(0, np.float32)], CALL_RATE, time.perf_counter()
        for event in self._follow(stream):
            if isinstance(event, Ready):
                started = time.perf_counter()
            elif isinstance(event, Audio):
                chunks.append(event.pcm)
                rate = event.sample_rate
        return stream.result(), Clip(np.concatenate(chunks), rate), time.perf_counter() - started

    def _speak(self) -> list[Check]:
        voice = None
        if not self._spec.presets:
            clip = self.run(partial(say, text=REFERENCE_TEXT))
            voice = Reference(clip.pcm, clip.sample_rate, REFERENCE_TEXT)
        request = SpeakRequest(text=KNOWN_TEXT, model=self._spec.name, voice=voice, seed=0)
        _, speech, seconds = self._timed(speak(self._engine, request))
        heard = self.run(partial(hear, clip=speech))
        return [same_words("Speak, then transcribe", KNOWN_TEXT, heard), _speed(speech, seconds)]

    def _transcribe(self) -> list[Check]:
        speech = self.run(partial(say, text=KNOWN_TEXT))
        request = TranscribeRequest(model=self._spec.name, source=speech)
        transcript, _, seconds = self._timed(transcribe(self._engine, request))
        return [same_words("Transcribe", KNOWN_TEXT, transcript.text), _speed(speech, seconds)]

    def _talk(self) -> list[Check]:
        question = self.run(partial(say, text=QUESTION))
        source = Clip(
            np.pad(question.pcm, (GREETING_SECONDS * question.sample_rate, 0)), question.sample_rate
        )
        chosen = TalkRequest.supported_options(self._spec, {"text_temperature": 0, "seed": 0})
        request = TalkRequest(model=self._spec.name, source=source, **chosen)
        call, reply, seconds = self._timed(talk(self._engine, request))
        said = " ".join(turn.text for turn in call.turns if turn.speaker == "agent")
        heard = self.run(partial(hear, clip=reply))
        audible = same_words("Listen to the answer", said, heard, MAX_REPLY_ERRORS)
        return [_answers(said), audible, _speed(reply, seconds)]

    async def _chat(self, context: EngineContext) -> list[Check]:
        async with open_chat(context, self._spec.name) as chat:
            started, question = time.perf_counter(), Message(role="user", content=QUESTION)
            pieces = [str(piece) async for piece in chat.reply(context, [question], GREEDY)]
        speed = f"{len(pieces)} tokens in {time.perf_counter() - started:.1f} s"
        return [_answers("".join(pieces)), Check("Speed", None, speed)]

    async def _embed(self, context: EngineContext) -> list[Check]:
        async with context.borrow(self._spec.name, Embedder) as model:
            asked, *others = await model.embed(context, [QUESTION, "Paris is in France.", KNOWN_TEXT])
        near, far = (float(asked @ other) for other in others)
        return [Check("Find the answer", near > far + 0.2, f"similarity {near:.2f}, against {far:.2f}")]

    async def _diarize(self, context: EngineContext) -> list[Check]:
        one, other = CATALOGUE["piper"].presets
        turns = ((REFERENCE_TEXT, one), (KNOWN_TEXT, one), (KNOWN_TEXT, other))
        clips = [await say(context, text, voice) for text, voice in turns]
        async with context.borrow(self._spec.name, SpeakerEncoder) as encoder:
            first, *rest = [
                await encoder.embed_voice(context, Reference(c.pcm, c.sample_rate)) for c in clips
            ]
        same, different = (float(first @ embedding) for embedding in rest)
        detail = f"similarity {same:.2f} for one voice, {different:.2f} for two"
        return [Check("Tell voices apart", different < SAME_VOICE < KNOWN_VOICE < same, detail)]

    async def _endpoint(self, context: EngineContext) -> list[Check]:
        clips = [await say(context, text, CATALOGUE["piper"].presets[1]) for text in (FINISHED, UNFINISHED)]
        async with context.borrow(self._spec.name, SmartTurn) as model:
            turns = (resample(clip.pcm, clip.sample_rate, SAMPLE_RATE) for clip in clips)
            over, not_over = [await context.work(model.probability, pcm) for pcm in turns]
        detail = f"{over:.2f} for a sentence, {not_over:.2f} for a hesitation"
        return [Check("Tell the end of a turn", over > 0.5 > not_over, detail)]

    async def _codec(self, context: EngineContext) -> list[Check]:
        """Only the speed: the codec's own checks send speech through it."""
        silence = Clip(np.zeros(2 * CALL_RATE, np.float32), CALL_RATE)
        async with context.borrow(self._spec.name, Mimi) as mimi:
            started = time.perf_counter()
            await round_trip(context, mimi, silence.pcm)
        return [_speed(silence, time.perf_counter() - started)]


def _speed(clip: Clip, seconds: float) -> Check:
    detail = f"{clip.duration:.1f} s of audio in {seconds:.1f} s"
    if clip.duration:
        factor, frame_ms = seconds / clip.duration, FRAME_SECONDS * 1000
        detail += (
            f", real-time factor {factor:.2f}, mean frame time {factor * frame_ms:.1f} of {frame_ms:g} ms"
        )
    return Check("Speed", None, detail)


def _answers(reply: str) -> Check:
    return Check("Ask", ANSWER.casefold() in words(reply), f"{QUESTION} {excerpt(reply)}")
