"""Speak: a text of any length, or a book, becomes `Speech`."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain

from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.events import Notice, Progress, Ready
from speech.jobs.enrol import EnrolRequest, save_voice
from speech.jobs.narration.earlier import Earlier, Version, is_planned_as, versions_from
from speech.jobs.narration.plan import Plan, joined_stages
from speech.jobs.narration.reading import Draft, Reading
from speech.jobs.narration.request import Planner
from speech.jobs.narration.request import SpeakRequest as SpeakRequest
from speech.jobs.narration.studio import Studio, fresh_seed
from speech.jobs.request import Caller
from speech.library.documents.speech import Speech, source_record
from speech.library.history import History
from speech.library.writer import EntryWriter

_STAGES_PER_REPORT = 10


def speak(
    engine: Engine, request: SpeakRequest, caller: Caller | None = None, new_voice: EnrolRequest | None = None
) -> Stream[Speech]:
    """Emits `Ready`, then `Audio`, and `Spoken` after each piece.

    For a caller who keeps their work, only the takes that the request's `base` lacks are made. Asking for
    finished speech again, with nothing changed, gives new takes of everything.

    `new_voice` is saved first, unless a voice has its name.
    """
    caller = caller or Caller()
    draft, voices = Draft(), caller.visitor.voices
    history = caller.visitor.history if caller.keeps else None

    async def job(context: EngineContext) -> Speech:
        if new_voice and not await context.io(voices.__contains__, new_voice.name):
            await save_voice(context, replace(new_voice, overwrite=True), voices)  # two may ask at once
        planner = await Planner.of(context, engine, request, caller)
        versions = await context.io(versions_from, history, request.base, voices) if history else []
        return await read_aloud(context, planner, draft, history, versions, retakes=True)

    return caller.run(engine, job, so_far=draft.speech)


async def read_aloud(
    context: EngineContext,
    planner: Planner,
    draft: Draft,
    history: History | None,
    versions: Sequence[Version],
    retakes: bool,
) -> Speech:
    """Make the takes that `versions` lack. Unless it `retakes`, finished speech is itself the result."""
    specs = await context.work(getattr, planner, "specs")
    for spec in specs:
        context.admit(spec)
    earlier, stages = await _resumed(context, planner, versions, retakes)
    request = planner.request
    if history and any("seed" in spec.options for spec in specs):
        request = replace(request, seed=fresh_seed() if earlier.seed is None else earlier.seed)
    async with Studio(context, request, await context.work(earlier.anchor)) as studio:
        rate = max([(await studio.narrator(spec)).sample_rate for spec in specs])
        if request.check:
            await studio.checker()
        title = " and ".join(spec.title for spec in specs)
        base = versions[0].entry.id if versions else None
        draft.begin(earlier.continued.speech if earlier.continued else Speech(request.text, (), base=base))
        if history and earlier.continued:
            writer = await context.io(history.reopen, earlier.continued.entry.id)
        elif history:
            writer = _new_entry(history, planner, request.seed, title, base)
        async with draft.stored_by(context, writer) if history else nullcontext():
            await context.emit(Ready(title))
            await Reading(context, request, studio, earlier, draft, rate).run(stages)
    speech = draft.speech()
    for piece in speech.pieces if request.check else ():
        if (take := piece.take).differs:
            text = f"Piece {piece.number + 1} should say {take.text!r}, but was heard as {take.heard!r}."
            await context.emit(Notice(text, "differs"))
    return speech


def preview(
    engine: Engine, request: SpeakRequest, caller: Caller | None = None, pieces: float = float("inf")
) -> Stream[Plan]:
    """What `speak` would say, with no model loaded and no voice needed yet. It ends past so many `pieces`."""
    caller = caller or Caller()

    async def job(context: EngineContext) -> Plan:
        planner, visitor = await Planner.of(context, engine, request, caller), caller.visitor
        for spec in await context.work(getattr, planner, "specs"):
            context.admit(spec)
        versions = await context.io(versions_from, visitor.history, request.base, visitor.voices)
        earlier = await context.work(Earlier, planner, versions)
        stages, done, count = await context.work(planner.stages, preview=True), [], 0
        while count <= pieces and (stage := await context.work(next, stages, None)):
            edited = tuple(
                replace(task.planned, text=task.wanted.text, performer=task.parts[0].performer)
                for task in await context.work(earlier.tasks, stage.pieces)
            )
            done.append(replace(stage, pieces=edited))
            count += len(edited)
        return joined_stages(done)

    return caller.run(engine, job)


async def _resumed(
    context: EngineContext, planner: Planner, versions: Sequence[Version], retakes: bool
) -> tuple[Earlier, Iterator[Plan]]:
    """What to keep, and the plan. Speech of the same text and settings goes on in its own entry."""
    request, keeps_takes = planner.request, True
    base = versions[0] if versions else None
    again = await context.work(_is_asked_again, base, planner) if base else False
    if base and again:
        as_begun = planner.asking(text=base.speech.original)
        stages, ahead, count = await context.work(as_begun.stages), [], 0
        while count < len(base.speech.pieces) and (stage := await context.work(next, stages, None)):
            ahead.append(stage)
            count += len(stage.pieces)
            if len(ahead) % _STAGES_PER_REPORT == 0:
                await context.emit(
                    Progress("Finding where it ended", min(count / len(base.speech.pieces), 1))
                )
        planned = [piece for stage in ahead for piece in stage.pieces]
        if await context.work(is_planned_as, base, planned, request):
            unchecked = request.check and any(piece.take.heard is None for piece in base.speech.pieces)
            if retakes and base.entry.state == "complete" and not unchecked:
                tasks = await context.work(lambda: Earlier(as_begun, versions, in_place=True).tasks(planned))
                keeps_takes = not all(task.kept for task in tasks)
            if keeps_takes:
                return await context.work(Earlier, as_begun, versions, in_place=True), chain(ahead, stages)
    stages = await context.work(planner.stages)
    return await context.work(Earlier, planner, versions, keeps_takes=keeps_takes), stages


def _is_asked_again(version: Version, planner: Planner) -> bool:
    return version.has_settings_of(planner) and version.speech.source == planner.request.text


def _new_entry(
    history: History, planner: Planner, seed: int | None, title: str, base: str | None
) -> EntryWriter:
    asked = planner.settings | ({} if seed is None else {"seed": seed})
    voice = {"voice": planner.cast.default.name} if planner.cast.default.name else {}
    writer = history.begin("speech", {**asked, "model": title, **voice}, asked, planner.request.book.title)
    writer.append(source_record(planner.request.text, base))
    return writer
