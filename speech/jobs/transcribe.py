"""Transcribe: a recording or live audio becomes a `Transcript`."""

from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

from speech.audio.clip import AudioSource
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.events import Notice, Progress, Ready
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request
from speech.library.documents.transcript import Transcript, words_record
from speech.models.options import TranscribeOptions
from speech.runtime.context import CALL_RATE


@dataclass(frozen=True, kw_only=True)
class TranscribeRequest(Request, TranscribeOptions):
    source: AudioSource | None = None  # None takes live audio through `Stream.send`
    sample_rate: int = CALL_RATE  # of live audio
    file_name: str = ""  # the source's, to name the work

    job = "transcribe"


def transcribe(
    engine: Engine, request: TranscribeRequest, caller: Caller | None = None
) -> Stream[Transcript]:
    """Emits `Ready`, then `Words`."""
    caller = caller or Caller()
    recorder = Recorder(Transcript, caller)
    recorder.notes["source"] = request.file_name or "Microphone"
    microphone = Microphone(request.sample_rate)
    intake = Recording(request.source) if request.source else microphone
    duration = request.source and request.source.duration

    async def job(context: EngineContext) -> Transcript:
        entry = await context.work(engine.choose, request.job, request.model)
        for notice in request.unheeded(entry):
            await context.emit(notice)
        language = None
        async with (
            context.borrow(entry.name) as model,
            recorder.recording(context, request, entry, PurePath(request.file_name).stem),
            intake.feed(
                context, model.sample_rate, partial(recorder.write, sample_rate=model.sample_rate)
            ) as feed,
            aclosing(model.transcribe(context, feed, request)) as updates,
        ):
            await context.emit(Ready(entry.title))
            async for update in updates:
                if update.final or update.language != language:
                    recorder.append(words_record(update))
                    language = update.language
                await context.emit(update)
                if duration:
                    await context.emit(Progress("Transcribing", min(update.heard / duration, 1.0)))
        transcript = await context.work(recorder.document)
        if transcript.empty:
            await context.emit(Notice("No speech found.", "no_speech"))
        return transcript

    return engine.run(job, caller.consent, None if request.source else microphone, recorder.document)
