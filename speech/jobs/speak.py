"""Speak: a text of any length, or a book, becomes `Speech`."""

import secrets
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain

from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.events import Notice, Ready
from speech.jobs.enrol import EnrolRequest, save_voice
from speech.jobs.narration.check import CHECKER
from speech.jobs.narration.plan import Plan, joined_stages, stages
from speech.jobs.narration.reading import Reading, SpeechRecorder
from speech.jobs.narration.request import SpeakRequest as SpeakRequest
from speech.jobs.narration.takes import Earlier, find_earlier
from speech.jobs.request import Caller, find_voice
from speech.library.documents.speech import Speech, source_record
from speech.library.pronunciations import Pronunciations
from speech.models.catalogue import ModelSpec
from speech.models.contracts import Synthesizer, Transcriber


def speak(
    engine: Engine, request: SpeakRequest, caller: Caller | None = None, new_voice: EnrolRequest | None = None
) -> Stream[Speech]:
    """Emits `Ready`, then `Audio`, and `Spoken` after each piece.

    For a caller who keeps their work, only the pieces that the history lacks are made. Asking for finished
    speech again, with nothing changed, gives a new take.

    `new_voice` is saved first, unless a voice has its name.
    """
    caller = caller or Caller()
    recorder, voices = SpeechRecorder(Speech, caller), caller.visitor.voices

    async def job(context: EngineContext) -> Speech:
        if new_voice and not await context.io(voices.__contains__, new_voice.name):
            await save_voice(context, replace(new_voice, overwrite=True), voices)  # two may ask at once
        spec = await context.work(engine.choose, request.job, request.model)
        return await read_aloud(context, request, spec, caller, recorder)

    return caller.run(engine, job, so_far=recorder.document)


async def read_aloud(
    context: EngineContext,
    request: SpeakRequest,
    spec: ModelSpec,
    caller: Caller,
    recorder: SpeechRecorder,
    retakes: bool = True,
) -> Speech:
    """Unless it `retakes`, finished speech with nothing changed is itself the result."""
    parts, earlier = await _planned(context, request, spec, caller), Earlier()
    if caller.keeps:
        earlier, parts = await find_earlier(context, caller.visitor.history, request, spec, parts, retakes)
        if request.seed is None:
            request = replace(request, seed=fresh_seed(spec) if earlier.seed is None else earlier.seed)
    async with (
        context.borrow(spec, Synthesizer) as model,
        context.borrow(CHECKER, Transcriber) if request.check else nullcontext() as checker,
    ):
        if earlier.continued:
            await recorder.go_on_with(context, earlier.continued)
        async with recorder.recording(context, request, spec, request.book.title):
            if not earlier.continued:
                recorder.append(source_record(request.text))
            await context.emit(Ready(spec.title))
            await Reading(context, request, spec, earlier, recorder, model, checker).run(parts)
    speech = await context.work(recorder.document)
    for number, piece in enumerate(speech.pieces if request.check else (), 1):
        if piece.differs:
            text = f"Piece {number} should say {piece.text!r}, but was heard as {piece.heard!r}."
            await context.emit(Notice(text, "differs"))
    return speech


def preview(
    engine: Engine, request: SpeakRequest, caller: Caller | None = None, pieces: float = float("inf")
) -> Stream[Plan]:
    """What `speak` would say, with no model loaded and no voice needed yet. It ends past so many `pieces`."""

    async def job(context: EngineContext) -> Plan:
        spec = await context.work(engine.choose, request.job, request.model)
        parts = await _planned(context, request, spec, caller or Caller(), preview=True)
        done: list[Plan] = []
        while sum(len(part.pieces) for part in done) <= pieces and (
            part := await context.work(next, parts, None)
        ):
            done.append(part)
        return joined_stages(done)

    return (caller or Caller()).run(engine, job)


def fresh_seed(spec: ModelSpec) -> int | None:
    """Drawn here and not by the model, so that the history can tell it."""
    return secrets.randbelow(10**6) if "seed" in spec.options else None


async def _planned(
    context: EngineContext, request: SpeakRequest, spec: ModelSpec, caller: Caller, preview: bool = False
) -> Iterator[Plan]:
    """The plan's stages. The first has been worked out, so that a mistake shows before any model loads."""
    caller.visitor.check_text(request.book.text)
    context.admit(spec)
    voice = await find_voice(context, caller, request.voice, request.clip, request.ref_text, request.raw)

    def begin() -> Iterator[Plan]:
        say = {**Pronunciations(caller.visitor.folder).read(), **request.say}
        script = request.script(voice, caller.visitor.voices)
        rest = stages(script, spec, request, pronunciations=say, live=request.live, preview=preview)
        first = next(rest)
        return chain([replace(first, notices=(*request.unsupported_warnings(spec), *first.notices))], rest)

    return await context.work(begin)
