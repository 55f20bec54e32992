"""Talk: a conversation with a recording or with live audio becomes a `Call`."""

from dataclasses import dataclass, replace

import numpy as np

from speech.audio.clip import AudioSource
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.errors import GatedError
from speech.events import Audio, Event, Pcm, Said
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request, find_voice
from speech.library.documents.call import Call, said_record
from speech.models.options import TalkOptions
from speech.options import option
from speech.runtime.context import CALL_RATE


@dataclass(frozen=True, kw_only=True)
class TalkRequest(Request, TalkOptions):
    source: AudioSource | None = None  # the user's side. None takes live audio through `Stream.send`
    clip: AudioSource | None = None  # a recording of the voice to speak in
    greedy: bool = option(
        False, "Greedy", "Always take the likeliest token, let the prompt slide out, and use a clip as it is."
    )

    job = "talk"


def talk(engine: Engine, request: TalkRequest, caller: Caller | None = None) -> Stream[Call]:
    """Emits `Ready`, then an `Audio` frame per frame of the user, and `Said` for both sides."""
    caller = caller or Caller()
    recorder = Recorder(Call, caller)
    sides = _Sides(recorder)
    microphone = Microphone(CALL_RATE)
    intake = Recording(request.source) if request.source else microphone

    async def job(context: EngineContext) -> Call:
        entry = await context.work(engine.choose, request.job, request.model)
        for notice in request.unheeded(entry):
            await context.emit(notice)
        options = await _options(context, engine, request, caller)
        try:
            async with (
                engine.calls.place(),
                context.borrow(entry.name) as model,
                recorder.recording(context, request, entry),
                engine.calls.timed(),
                intake.feeds(context, CALL_RATE, sides.hear) as (feed,),
            ):
                try:
                    await model.converse(replace(context, observe=sides.observe), feed, options)
                finally:
                    sides.flush()
        except GatedError as error:
            raise GatedError(f"{error} Or choose the model `cascade`, which needs no token.") from error
        return recorder.document()

    return engine.run(job, caller.consent, None if request.source else microphone, recorder.document)


async def _options(
    context: EngineContext, engine: Engine, request: TalkRequest, caller: Caller
) -> TalkOptions:
    options = replace(
        request,
        voice=await find_voice(context, caller, request.voice, request.clip, raw=request.greedy),
        transcriber=None if request.transcriber == "none" else request.transcriber,
        chat=request.chat or engine.settings.chat,
    )
    if request.greedy:
        return replace(options, text_temperature=0, audio_temperature=0, restore_prompt=False, raw_voice=True)
    return options


class _Sides:
    """Records the user on the left and the agent on the right, as far as both have come."""

    def __init__(self, recorder: Recorder[Call]) -> None:
        self._recorder = recorder
        self._user = self._agent = np.zeros(0, np.float32)  # what is not recorded yet

    def hear(self, pcm: Pcm) -> None:
        self._user = np.concatenate([self._user, pcm])
        self._record(min(len(self._user), len(self._agent)))

    def observe(self, event: Event) -> None:
        if isinstance(event, Audio):
            self._agent = np.concatenate([self._agent, event.pcm])
            self._record(min(len(self._user), len(self._agent)))
        elif isinstance(event, Said) and event.text:
            self._recorder.append(said_record(event))

    def flush(self) -> None:
        self._record(max(len(self._user), len(self._agent)))

    def _record(self, samples: int) -> None:
        sides = [
            np.pad(side[:samples], (0, max(samples - len(side), 0))) for side in (self._user, self._agent)
        ]
        self._user, self._agent = self._user[samples:], self._agent[samples:]
        self._recorder.write(np.stack(sides, axis=1), CALL_RATE)
