"""A call in the page: its options, the browser's commands, and the messages that show it."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic import Field

from speech.commands import Cancel, Clear, Command, Commit, TypedTurn, Update
from speech.engine import Engine, Stream
from speech.errors import InputError
from speech.events import Event, Refused, ResponseBegan, ResponseEnded, Said, TurnCommitted
from speech.jobs.talk import TalkRequest, talk
from speech.library.documents.call import Call
from speech.library.visitors import Visitor
from speech.models import catalogue
from speech.server.page.jobs import job, request_fields
from speech.server.page.routes import PREFIX, SignedIn
from speech.server.page.session import Message, Session
from speech.server.page.socket import take_over
from speech.server.validation import Name, option_fields
from speech.text.turns import Turns

EXAMPLES = ("Why is the sky blue?", "What should I cook tonight?", "Tell me a short joke.")
MAX_TYPED_CHARACTERS = 2000
MAX_NOTES = 50

router = APIRouter(prefix=PREFIX + "/calls")


class CallOptions(option_fields(TalkRequest)):  # type: ignore[misc]
    model: Name | None = None
    voice: Name | None = None
    notes: list[Name] = Field([], max_length=MAX_NOTES)
    continues: Name | None = None


def call_fields(engine: Engine, options: CallOptions) -> dict[str, Any]:
    """For a `TalkRequest` or a persona. A model that cannot do without a transcriber gets its usual one."""
    fields = request_fields(engine, TalkRequest, options)
    if fields.get("transcriber") == "none" and catalogue.find(fields["model"]).turn_based:
        del fields["transcriber"]
    return fields | {"notes": options.notes}


@job("talk")
def call_session(engine: Engine, visitor: Visitor, options: CallOptions) -> Session:
    request = TalkRequest(**call_fields(engine, options), continues=options.continues)
    spec, earlier = engine.choose(request.job, request.model), Call()
    if request.continues:
        earlier = take_over(visitor.history, request.continues).document(Call)
    return Session(
        partial(talk, engine, request),
        view=CallView(),
        listens=True,
        commands={kind: partial(_apply, meaning) for kind, meaning in _COMMANDS.items()},
        details={"turnBased": spec.turn_based, "resumable": spec.resumable, "earlier": _turns(earlier)},
    )


@router.get("/{entry_id}")
def stored_call(visitor: SignedIn, entry_id: str) -> Message:
    call = visitor.history.salvage(entry_id).document(Call)
    return {"turns": _turns(call), "notes": call.notes, "hasTokens": call.tokens is not None}


def _turns(call: Call) -> list[Message]:
    return [asdict(turn) for turn in call.turns]


class CallView:
    """The turns, each sent again as it grows, whether an answer is awaited, and why a command did nothing."""

    def __init__(self) -> None:
        self._turns = Turns()

    def __call__(self, event: Event) -> Iterator[Message]:
        match event:
            case Said(text=text) if text:
                yield {"type": "turn", **asdict(self._turns.add(event))}
            case ResponseBegan() | ResponseEnded():
                yield {"type": "thinking", "on": isinstance(event, ResponseBegan)}
            case Refused(Cancel() | Commit()):  # a press while the agent is silent, or a mere tap
                pass
            case Refused(command, text, code):
                yield {"type": "notice", "text": text, "code": code, "warning": True}
                if isinstance(command, TypedTurn):
                    yield {"type": "refused", "text": command.text}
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


def _apply(meaning: Callable[[Message], list[Command]], stream: Stream, message: Message) -> None:
    for command in meaning(message):
        stream.command(command)
