"""Talk: a conversation with a recording or with live audio becomes a `Call`."""

from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakSet

from speech.audio.clip import AudioSource
from speech.commands import Role
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.errors import GatedError, InputError
from speech.jobs.call_recording import StereoRecording, TextRecording
from speech.jobs.chat_choice import choose_chat
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request, find_voice
from speech.library.documents.call import Call, turn_record
from speech.library.visitors import Visitor
from speech.models.catalogue import CATALOGUE, ModelSpec
from speech.models.chat import ChatChoice
from speech.models.options import DEFAULT_PERSONA, PERSONAPLEX_PERSONA, TalkOptions
from speech.options import option
from speech.pipeline.cascade import Cascade
from speech.pipeline.duplex import Duplex
from speech.pipeline.llm_context import Item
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

        A `model` or `voice` of None counts as not given.
        """
        given = {name: value for name, value in given.items() if value or name not in ("model", "voice")}
        saved = dict(visitor.history.get(given["continues"]).request) if given.get("continues") else {}
        if isinstance(text := given.get("persona"), str) and (persona := visitor.personas.find(text)):
            saved |= persona.fields
            del given["persona"]
        known = {"model", "voice", *cls.declared()}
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
        options = await _options(context, spec, request, caller)
        earlier = await context.work(_earlier, caller.visitor, spec, request.continues)
        pipeline = await context.work(_pipeline, engine, caller, spec, options, earlier)
        recording = (StereoRecording if request.clocked or not spec.turn_based else TextRecording)(recorder)
        try:
            async with (
                pipeline.open(replace(context, observe=recording.observe), commands) as run,
                recorder.recording(context, replace(request, persona=options.persona), spec),
                intake.feeds(context, CALL_RATE, recording.hear) as (feed,),
            ):
                for turn in earlier.turns:
                    recorder.append(turn_record(turn))
                try:
                    await run(feed)
                finally:
                    recording.flush()
        except GatedError as error:
            raise GatedError(f"{error} Or choose the model `cascade`, which needs no token.") from error
        return recorder.document()

    return caller.run(engine, job, None if request.source else microphone, recorder.document)


async def _options(
    context: EngineContext, spec: ModelSpec, request: TalkRequest, caller: Caller
) -> TalkRequest:
    options = replace(
        request,
        voice=await find_voice(context, caller, request.voice, request.clip, raw=request.greedy),
        transcriber=None if request.transcriber == "none" else request.transcriber,
    )
    if spec.name == "personaplex" and request.persona == DEFAULT_PERSONA:
        options = replace(options, persona=PERSONAPLEX_PERSONA)
    if request.greedy:
        return replace(options, text_temperature=0, audio_temperature=0, restore_prompt=False, raw_voice=True)
    return options


def _earlier(visitor: Visitor, spec: ModelSpec, entry_id: str | None) -> Call:
    if not entry_id:
        return Call(())
    if not spec.resumable:
        raise InputError(f"{spec.title} cannot continue an earlier call. Choose the model `cascade`.")
    return visitor.history.get_closed(entry_id).document(Call)


def _pipeline(
    engine: Engine, caller: Caller, spec: ModelSpec, options: TalkRequest, earlier: Call
) -> Cascade | Duplex:
    if not spec.turn_based:
        return Duplex(spec, options)
    turns = (turn for turn in earlier.turns if turn.speaker in ROLES and not is_stop_command(turn.text))
    return Cascade(
        options,
        chat=choose_chat(engine, caller, options.chat),
        earlier=[Item(ROLES[turn.speaker], turn.text) for turn in turns],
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
