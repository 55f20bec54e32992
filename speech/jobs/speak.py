"""Speak: a text of any length becomes `Speech`."""

import secrets
import time
from contextlib import aclosing
from dataclasses import dataclass, replace

from speech.audio.clip import AudioSource
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.events import Audio, Ready, Spoken
from speech.jobs.narration.narrator import narrate
from speech.jobs.narration.plan import Passage, Plan, plan, read_script
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request, find_voice
from speech.library.documents.speech import Speech, piece_record, text_record
from speech.models.catalogue import Entry
from speech.models.options import Reference, SpeakOptions
from speech.options import option
from speech.runtime.context import Context


@dataclass(frozen=True, kw_only=True)
class SpeakRequest(Request, SpeakOptions):
    text: str  # a line that starts with a saved voice's name and a colon switches to that voice
    clip: AudioSource | None = None  # a recording of the voice to speak in
    ref_text: str | None = option(
        None, "What the clip says", "Replaces the transcript of the voice's clip.", limits=(0, 4000)
    )

    job = "speak"


def speak(engine: Engine, request: SpeakRequest, caller: Caller | None = None) -> Stream[Speech]:
    """Emits `Ready`, then `Audio`, and `Spoken` after each piece."""
    caller = caller or Caller()
    recorder = Recorder(Speech, caller)

    async def job(context: EngineContext) -> Speech:
        entry = await context.work(engine.choose, request.job, request.model)
        context.admit(entry, request.text)
        chosen = with_fresh_seed(request, entry) if caller.keeps and request.seed is None else request
        planned = await _plan(context, chosen, entry, caller)
        if not entry.large and any(isinstance(piece.voice, Reference) for piece in planned.pieces):
            recorder.notes["likeness"] = "approximate voice match"
        async with (
            context.borrow(entry.name) as model,
            recorder.recording(context, chosen, entry),
            aclosing(narrate(context, model, entry, planned, chosen)) as events,
        ):
            recorder.append(text_record(request.text))
            await context.emit(Ready(entry.title))
            started, first_audio = time.monotonic(), 0.0
            async for event in events:
                took = time.monotonic() - started
                if isinstance(event, Audio):
                    first_audio = first_audio or took
                    recorder.write(event.pcm, event.sample_rate)
                elif isinstance(event, Spoken):
                    recorder.append(piece_record(event))
                    timing = (
                        f"{event.end:.1f} s of speech in {took:.1f} s, first audio after {first_audio:.2f} s"
                    )
                    recorder.notes["timing"] = timing
                await context.emit(event)
        return recorder.document()

    return caller.run(engine, job, so_far=recorder.document)


def preview(engine: Engine, request: SpeakRequest, caller: Caller | None = None) -> Stream[Plan]:
    """What `speak` would say, with no model loaded and no voice needed yet."""

    async def job(context: EngineContext) -> Plan:
        entry = await context.work(engine.choose, request.job, request.model)
        context.admit(entry, request.text)
        return await _plan(context, request, entry, caller or Caller(), preview=True)

    return (caller or Caller()).run(engine, job)


def with_fresh_seed(request: SpeakRequest, entry: Entry) -> SpeakRequest:
    """Drawn here and not by the model, so that the history can tell it."""
    return replace(request, seed=secrets.randbelow(10**6) if "seed" in entry.controls else None)


async def _plan(
    context: Context, request: SpeakRequest, entry: Entry, caller: Caller, preview: bool = False
) -> Plan:
    voice = await find_voice(context, caller, request.voice, request.clip, request.ref_text, request.raw)
    whole = Passage(request.text, voice, request.voice if isinstance(request.voice, str) else None)

    def make() -> Plan:
        voices = caller.visitor.voices
        names = [voice.name for voice in voices.list()] if _may_be_script(request) else []
        planned = plan(read_script(whole, names, voices.resolve), entry, request, preview=preview)
        return replace(planned, notices=(*request.unheeded(entry), *planned.notices))

    return await context.work(make)


def _may_be_script(request: SpeakRequest) -> bool:
    return not request.raw and any(colon in request.text for colon in ":：")
