"""The browser's commands to a call, and what it is told of them."""

from types import SimpleNamespace

import pytest

from speech.commands import Cancel, Clear, Commit, TypedTurn, Update
from speech.errors import InputError
from speech.events import Refused
from speech.jobs.talk import TalkRequest
from speech.library.visitors import Visitor
from speech.server.page.call import MAX_TYPED_CHARACTERS, CallOptions, call_fields, call_session


@pytest.fixture
def session(engine, tmp_path):
    return call_session(engine, Visitor(tmp_path), CallOptions(model="cascade"))


def obeyed(session, kind, **fields):
    commands = []
    session.commands[kind](SimpleNamespace(command=commands.append), {"type": kind, **fields})
    return commands


def test_each_message_becomes_its_commands(session):
    assert obeyed(session, "typed", text="Hi") == [TypedTurn("Hi")]
    assert obeyed(session, "patience", seconds=2) == [Update(patience=2)]
    assert obeyed(session, "push_to_talk", on=True) == [Update(detects_turns=False)]
    assert obeyed(session, "press") + obeyed(session, "release") == [Cancel(), Clear(), Commit(respond=True)]


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("typed", {}, "'text'"),
        ("typed", {"text": "a" * (MAX_TYPED_CHARACTERS + 1)}, "2,000"),
        ("patience", {"seconds": "2"}, "'seconds'"),
        ("push_to_talk", {"on": None}, "'on'"),
    ],
)
def test_a_malformed_message_is_refused_with_its_cause(session, kind, fields, cause):
    with pytest.raises(InputError, match=cause):
        obeyed(session, kind, **fields)


def test_a_refusal_is_shown_unless_it_comes_of_a_mere_press(session):
    assert not list(session.view(Refused(Cancel(), "No response is in progress.", "not_responding")))
    (notice,) = session.view(Refused(Update(patience=99), "Too long.", "input"))
    assert (notice["type"], notice["text"]) == ("notice", "Too long.")


def test_a_model_that_needs_a_transcriber_is_not_left_without_one(engine):
    fields = [
        call_fields(engine, CallOptions(model=model, transcriber="none"))
        for model in ("cascade", "personaplex")
    ]
    assert [TalkRequest(**each).transcriber for each in fields] == ["auto", "none"]
