"""Talk: a conversation with a recording or with live audio becomes a `Call`."""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet

from speech.audio.clip import AudioSource
from speech.commands import Role
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.errors import GatedError, InputError
from speech.events import Notice
from speech.jobs.call_prompt import fit_prompt
from speech.jobs.call_recording import StereoRecording, TextRecording
from speech.jobs.chat_choice import choose_chat
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request, find_voice
from speech.jobs.voice_model import model_for_voice
from speech.library.documents.call import Call
from speech.library.visitors import Visitor
from speech.models.catalogue import CATALOGUE, model_of_preset
from speech.models.chat import ChatChoice
from speech.models.options import DEFAULT_PERSONA, PERSONAPLEX_PERSONA, TalkOptions
from speech.models.spec import ModelSpec
from speech.notes import Note, NotesIndex, open_notes, read_note
from speech.options import option
from speech.pipeline.cascade import Cascade
from speech.pipeline.duplex import Duplex
from speech.pipeline.llm_context import ContextItem
from speech.pipeline.turn_strategies import is_stop_command
from speech.runtime.commands import CommandQueue
from speech.runtime.context import CALL_RATE

ROLES: dict[str, Role] = {"user": "user", "agent": "assistant"}

_asked_for_smart_turn: WeakSet[Engine] = WeakSet()


@dataclass(frozen=True, kw_only=True)
class TalkRequest(Request, TalkOptions):
    source: AudioSource | None = None  # the user's side. None takes live audio through `Stream.send`
    clip: AudioSource | None = None  # a recording of the voice to speak in
    continues: str | None = None  # a call in the history, whose turns this one begins with
    notes: Sequence[str | Path] = ()  # documents to answer from: ids of stored notes, or files
    chat: ChatChoice | None = None  # by default that of the engine's settings, or else the stored choice
    clocked: bool = True  # False: answers go out as fast as they are made, with no silence between them
    lossless: bool = False  # live audio is never dropped, and `Stream.send` waits for room
    greedy: bool = option(
        False, "Greedy", "Always take the likeliest token, let the prompt slide out, and use a clip as it is."
    )

    job = "talk"

    @classmethod
    def of(cls, visitor: Visitor, **given: Any) -> Self:
        """What is given, over the persona that it may name, over the call that it may continue. Blocks.

        An empty `model`, `voice` or `notes` counts as not given. A preset of a conversation model names it.
        """
        given = {
            name: value for name, value in given.items() if value or name not in ("model", "voice", "notes")
        }
        saved = {}
        if given.get("continues"):
            entry = visitor.history.get(given["continues"])
            saved = {**entry.request, "notes": entry.document(Call).notes}
        if isinstance(text := given.get("persona"), str) and (persona := visitor.personas.find(text)):
            saved |= persona.fields
            del given["persona"]
        if isinstance(voice := given.get("voice"), str) and voice not in visitor.voices:
            saved |= {"model": spec.name} if (spec := model_of_preset(voice, "talk")) else {}
        known = {"model", "voice", "notes", *cls.declared()}
        return cls(**{name: value for name, value in saved.items() if name in known} | given)


def talk(engine: Engine, request: TalkRequest, caller: Caller | None = None) -> Stream[Call]:
    """Emits `Ready`, then an `Audio` frame per frame of the user, and `Said` for both sides.

    A live call takes `Stream.command`. docs/models/cascade.md lists the further events.
    """
    caller = caller or Caller()
    recorder = Recorder(Call, caller)
    microphone = Microphone(CALL_RATE, lossless=request.lossless)
    commands = microphone.commands = CommandQueue()
    intake = Recording(request.source) if request.source else microphone

    async def job(context: EngineContext) -> Call:
        spec = await context.work(engine.choose, request.job, request.model)
        context.admit(spec)
        for notice in request.unsupported_warnings(spec):
            await context.emit(notice)
        options = await resolved(context, engine, spec, request, caller)
        earlier = await context.work(_earlier, caller.visitor, spec, request.continues)
        notes = await context.work(read_notes, caller.visitor, request.notes)
        opening = earlier.opening_records([note for note in request.notes if isinstance(note, str)])
        recording = (TextRecording if spec.turn_based and not request.clocked else StereoRecording)(
            recorder, opening
        )
        try:
            async with AsyncExitStack() as stack:
                enter = stack.enter_async_context
                index = (
                    await enter(open_notes(context, notes, caller.visitor.notes.vectors)) if notes else None
                )
                pipeline: Cascade | Duplex
                if spec.turn_based:
                    pipeline = await context.work(_cascade, engine, caller, options, index, earlier)
                else:
                    prompted = await _with_notes(context, spec, options, notes)
                    pipeline = Duplex(
                        spec, replace(prompted, earlier_tokens=earlier.tokens), index, recording.hear
                    )
                run = await enter(pipeline.open(replace(context, observe=recording.observe), commands))
                await enter(recorder.recording(context, replace(request, persona=options.persona), spec))
                # `Duplex` records its own input, once it has mixed the typed turns in.
                tap = recording.hear if spec.turn_based else lambda pcm: None
                (feed,) = await enter(intake.feeds(context, CALL_RATE, tap))
                stack.callback(recording.flush)
                await run(feed)
        except GatedError as error:
            raise GatedError(
                f"{error} Or choose the turn-based call (cascade), which needs no token."
            ) from error
        return recorder.document()

    return caller.run(engine, job, None if request.source else microphone, recorder.document)


async def resolved(
    context: EngineContext, engine: Engine, spec: ModelSpec, request: TalkRequest, caller: Caller
) -> TalkRequest:
    """The request as the model gets it: with its voice found, and with what `greedy` stands for."""
    transcriber = request.transcriber
    if transcriber == "auto":
        transcriber = await context.light_default("transcribe")
    options = replace(
        request,
        voice=await find_voice(context, caller, request.voice, request.clip, raw=request.greedy),
        transcriber=None if transcriber == "none" else transcriber,
    )
    if spec.turn_based:  # other light models take too long over an answer's first words to be the default
        voice, voices = request.clip or request.voice, caller.visitor.voices
        found = await context.io(
            model_for_voice, engine, voices, voice, request.synthesizer, CATALOGUE["piper"]
        )
        options = replace(options, synthesizer=found.name)
    if spec.name == "personaplex" and request.persona == DEFAULT_PERSONA:
        options = replace(options, persona=PERSONAPLEX_PERSONA)
    if request.greedy:
        return replace(options, text_temperature=0, audio_temperature=0, restore_prompt=False, raw_voice=True)
    return options


def read_notes(visitor: Visitor, notes: Iterable[str | Path]) -> list[Note]:
    return [read_note(note) if isinstance(note, Path) else visitor.notes.get(note) for note in notes]


def _earlier(visitor: Visitor, spec: ModelSpec, entry_id: str | None) -> Call:
    if not entry_id:
        return Call()
    call = visitor.history.get_closed(entry_id).document(Call)
    if not spec.resumable or (call.tokens is None and not spec.turn_based):
        raise InputError(f"{spec.title} cannot continue this call. Choose the turn-based call (cascade).")
    return replace(call, tokens=None) if spec.turn_based else call


async def _with_notes(
    context: EngineContext, spec: ModelSpec, options: TalkRequest, notes: Sequence[Note]
) -> TalkRequest:
    if not (notes and spec.window):
        return options
    prompt = await fit_prompt(context, spec, options, notes)
    if prompt.notes_held < 1:
        held = min(100 * prompt.notes_held, 99)
        text = f"The prompt of {spec.title} holds only the first {held:.2g}% of the notes."
        await context.emit(Notice(text, "notes_cut"))
    return replace(options, persona=prompt.persona)


def _cascade(
    engine: Engine, caller: Caller, options: TalkRequest, notes: NotesIndex | None, earlier: Call
) -> Cascade:
    turns = (turn for turn in earlier.turns if turn.speaker in ROLES and not is_stop_command(turn.text))
    return Cascade(
        options,
        chat=choose_chat(engine, caller, options.chat),
        notes=notes,
        earlier=[ContextItem(ROLES[turn.speaker], turn.text) for turn in turns],
        clocked=options.clocked,
        realtime=not (options.source or options.lossless),
        smart_turn=_has_smart_turn(engine),
        find_voice=caller.visitor.voices.resolve,
    )


def _has_smart_turn(engine: Engine) -> bool:
    """No call waits for its download: an engine's first call starts that, for the later ones."""
    from speech.hub import downloads

    spec = CATALOGUE["turns"]
    if engine.settings.of(spec.name).folder or downloads.cached(spec.repo, spec.files):
        return True
    if engine not in _asked_for_smart_turn:
        _asked_for_smart_turn.add(engine)
        engine.download(spec.name)
    return False
