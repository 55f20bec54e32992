"""Talk: a conversation with a recording or with live audio becomes a `Call`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from speech.audio.clip import AudioSource
from speech.commands import Role
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.errors import GatedError, InputError
from speech.events import Audio, Event, Notice, Pcm, Refused, ResponseEnded, Said, Truncated
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request, find_voice
from speech.library import chat_server
from speech.library.documents.call import Call, said_record
from speech.library.visitors import Visitor
from speech.models.catalogue import CATALOGUE, ModelSpec
from speech.models.contracts import Conversation
from speech.models.options import DEFAULT_PERSONA, PERSONAPLEX_PERSONA, TalkOptions
from speech.options import option
from speech.runtime.commands import CommandQueue
from speech.runtime.context import CALL_RATE

ROLES: dict[str, Role] = {"user": "user", "agent": "assistant"}

_asked_for_smart_turn: WeakSet[Engine] = WeakSet()


@dataclass(frozen=True, kw_only=True)
class TalkRequest(Request, TalkOptions):
    source: AudioSource | None = None  # the user's side. None takes live audio through `Stream.send`
    clip: AudioSource | None = None  # a recording of the voice to speak in
    continues: str | None = None  # a call in the history, whose turns this one begins with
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
    microphone = Microphone(CALL_RATE)
    commands = microphone.commands = CommandQueue()
    intake = Recording(request.source) if request.source else microphone

    async def job(context: EngineContext) -> Call:
        spec = await context.work(engine.choose, request.job, request.model)
        context.admit(spec)
        for notice in request.unsupported_warnings(spec):
            await context.emit(notice)
        options = replace(await _options(context, engine, spec, request, caller), commands=commands)
        sides = _Sides(recorder) if options.clocked else _Turns(recorder)
        try:
            async with (
                context.borrow(spec, Conversation) as model,
                recorder.recording(context, replace(request, persona=options.persona), spec),
                intake.feeds(context, CALL_RATE, sides.hear) as (feed,),
                _refusing(context, spec, commands),
            ):
                for role, text in options.earlier:
                    recorder.append(_turn_record("user" if role == "user" else "agent", text))
                try:
                    await model.converse(replace(context, observe=sides.observe), feed, options)
                finally:
                    sides.flush()
        except GatedError as error:
            raise GatedError(f"{error} Or choose the model `cascade`, which needs no token.") from error
        return recorder.document()

    return caller.run(engine, job, None if request.source else microphone, recorder.document)


async def _options(
    context: EngineContext, engine: Engine, spec: ModelSpec, request: TalkRequest, caller: Caller
) -> TalkOptions:
    options = replace(
        request,
        voice=await find_voice(context, caller, request.voice, request.clip, raw=request.greedy),
        transcriber=None if request.transcriber == "none" else request.transcriber,
        earlier=await context.work(_earlier, caller.visitor, spec, request.continues),
        clocked=request.clocked or not spec.turn_based,
        find_voice=caller.visitor.voices.resolve,
    )
    if spec.turn_based:
        chat = request.chat or engine.settings.chat or await context.work(chat_server.stored)
        options = replace(options, chat=chat, smart_turn=await context.work(_has_smart_turn, engine))
    if spec.name == "personaplex" and request.persona == DEFAULT_PERSONA:
        options = replace(options, persona=PERSONAPLEX_PERSONA)
    if request.greedy:
        return replace(options, text_temperature=0, audio_temperature=0, restore_prompt=False, raw_voice=True)
    return options


def _earlier(visitor: Visitor, spec: ModelSpec, entry_id: str | None) -> tuple[tuple[Role, str], ...]:
    if not entry_id:
        return ()
    if not spec.resumable:
        raise InputError(f"{spec.title} cannot continue an earlier call. Choose the model `cascade`.")
    turns = visitor.history.get_closed(entry_id).document(Call).turns
    return tuple((ROLES[turn.speaker], turn.text) for turn in turns if turn.speaker in ROLES)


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


@asynccontextmanager
async def _refusing(context: EngineContext, spec: ModelSpec, commands: CommandQueue) -> AsyncIterator[None]:
    """Answers the commands to a model that takes none."""
    text = (
        f"{spec.title} only listens and speaks: it takes no typed turns, manual turn ends, functions or "
        "changes during a call. Choose the model `cascade` for those."
    )

    async def refuse() -> None:
        command = await commands.get()
        await context.emit(Notice(text, "no_commands"))
        while True:
            await context.emit(Refused(command, text, "no_commands"))
            command = await commands.get()

    refusing = None if spec.turn_based else asyncio.create_task(refuse())
    try:
        yield
    finally:
        if refusing:
            refusing.cancel()


def _turn_record(speaker: str, text: str) -> dict[str, Any]:
    """A turn with no place in the recording."""
    return {"type": "turn", "speaker": speaker, "text": text.strip(), "start": 0.0}


class _Turns:
    """Records an unclocked call, whose sides share no timeline, as words alone."""

    def __init__(self, recorder: Recorder[Call]) -> None:
        self._recorder = recorder
        self._response = self._text = ""  # the latest answer waits here, as it may yet be truncated

    def hear(self, pcm: Pcm) -> None:
        pass

    def observe(self, event: Event) -> None:
        match event:
            case Said(speaker, text):
                self.flush()
                self._recorder.append(_turn_record(speaker, text))
            case ResponseEnded(response, text=text):
                self.flush()
                self._response, self._text = response, text
            case Truncated(self._response, text):
                self._text = text

    def flush(self) -> None:
        if self._text:
            self._recorder.append(_turn_record("agent", self._text))
        self._response = self._text = ""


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
