"""A call in the page: the browser's commands, the messages that show it, and its example questions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import Path, Query, Response

from speech.audio.pcm import to_int16
from speech.audio.resample import Resampler
from speech.commands import Cancel, Clear, Command, Commit, TypedTurn, Update
from speech.engine import Engine, Stream
from speech.errors import InputError
from speech.events import Audio, Event, Refused, TurnCommitted
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.jobs.talk import TalkRequest, talk
from speech.library.documents.call import Call
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.server.page.routes import SignedIn
from speech.server.page.session import Message, Session, TurnView, turn_message
from speech.server.page.tickets import Sessions

EXAMPLES = ("Why is the sky blue?", "What should I cook tonight?", "Tell me a short joke.")
MAX_TYPED_CHARACTERS = 2000


def call_session(engine: Engine, request: TalkRequest, visitor: Visitor) -> Session:
    spec = engine.choose(request.job, request.model)
    earlier = turn_messages(visitor.history.get_closed(request.continues)) if request.continues else []
    details = {"commands": spec.turn_based, "continuable": spec.resumable, "earlier": earlier}
    commands = {kind: partial(_obey, meaning) for kind, meaning in _COMMANDS.items()}
    start = partial(talk, engine, request)
    return Session(start, visitor, CallView(), listens=True, commands=commands, details=details)


def turn_messages(entry: HistoryEntry) -> list[Message]:
    return [turn_message(turn) for turn in entry.document(Call).turns]


class CallView(TurnView):
    """The turns, and why a command did nothing."""

    def __call__(self, event: Event) -> Iterator[Message]:
        yield from super().__call__(event)
        match event:
            case Refused(Cancel() | Commit()):  # a press while the agent is silent, or a mere tap
                pass
            case Refused(_, text, code):
                yield {"type": "notice", "text": text, "code": code, "warning": True}
            case TurnCommitted(text=""):
                yield {"type": "unheard"}


def _field(message: Message, name: str, *types: type) -> Any:
    if type(value := message.get(name)) not in types:
        raise InputError(f"A {message['type']!r} message needs a {name!r} of type {types[0].__name__}.")
    return value


def _typed(message: Message) -> list[Command]:
    if len(text := _field(message, "text", str)) > MAX_TYPED_CHARACTERS:
        raise InputError(f"A typed turn may have at most {MAX_TYPED_CHARACTERS:,} characters.")
    return [TypedTurn(text)]


_COMMANDS: dict[str, Callable[[Message], list[Command]]] = {
    "typed": _typed,
    "patience": lambda message: [Update(patience=_field(message, "seconds", float, int))],
    "push_to_talk": lambda message: [Update(detects_turns=not _field(message, "on", bool))],
    "press": lambda message: [Cancel(), Clear()],
    "release": lambda message: [Commit(respond=True)],
}


def _obey(meaning: Callable[[Message], list[Command]], stream: Stream, message: Message) -> None:
    for command in meaning(message):
        stream.command(command)


def serve_examples(engine: Engine, sessions: Sessions) -> None:
    """For a model that takes no text, the browser plays an example in place of its microphone."""

    @sessions.router.get("/examples/{index}")
    def spoken_example(
        visitor: SignedIn,
        index: Annotated[int, Path(ge=0, lt=len(EXAMPLES))],
        rate: Annotated[int, Query(ge=8000, le=384_000)],
    ) -> Response:
        """Mono 16-bit samples."""
        audio = spoken(engine, SpeakRequest(text=EXAMPLES[index], model="piper"), visitor)
        resampler = Resampler(audio.sample_rate, rate)
        return Response(to_int16(np.concatenate([resampler(audio.pcm), resampler.flush()])).tobytes())


def spoken(engine: Engine, request: SpeakRequest, visitor: Visitor) -> Audio:
    """A short text in one piece, which is not kept. Blocks."""
    with speak(engine, request, Caller(visitor)) as stream:
        chunks = [event for event in stream if isinstance(event, Audio)]
    return Audio(np.concatenate([chunk.pcm for chunk in chunks]), chunks[0].sample_rate)
