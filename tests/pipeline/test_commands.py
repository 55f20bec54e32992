"""Commands to a live call, with scripted parts."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest

from speech.commands import (
    AddItem,
    Cancel,
    Clear,
    Commit,
    FunctionResult,
    RemoveItem,
    Respond,
    Truncate,
    TypedTurn,
    Update,
)
from speech.events import (
    Audio,
    CommandAck,
    FunctionCall,
    Notice,
    Refused,
    ResponseBegan,
    ResponseEnded,
    ResponseText,
    SpeechStarted,
    SpeechStopped,
    Truncated,
    TurnCommitted,
)
from speech.jobs.talk import TalkRequest, talk
from speech.models.catalogue import CATALOGUE
from speech.models.options import ChatEndpoint
from tests.support import scripted, stand_ins
from tests.support.scripted import WORD_SECONDS, silence, speech
from tests.support.servers import chat_server, function_call

WEATHER = {"name": "weather", "parameters": {"type": "object"}}


class LiveCall:
    def __init__(self, stream, requests=(), clocked=False):
        self.stream, self.requests, self.events = stream, requests, []
        self._rest, self._clocked = iter(stream), clocked

    def do(self, *steps):
        for step in steps:
            (self.stream.send if isinstance(step, np.ndarray) else self.stream.command)(step)
        return self

    def until(self, kind):
        """A clocked call is kept going with silence, a frame for each of its own."""
        for event in self._rest:
            self.events.append(event)
            if self._clocked and isinstance(event, Audio):
                self.stream.send(silence(0.08))
            if isinstance(event, kind):
                return event
        raise AssertionError(f"The call ended before any {kind}.")

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def asked(self):
        return [message["content"] for message in self.requests[-1]["messages"][1:]]


@pytest.fixture
def call(engine, monkeypatch):
    scripted.install(monkeypatch)
    with ExitStack() as stack:

        def call(answer="aaa bbb ccc ddd", clocked=False):
            url, requests = stack.enter_context(chat_server(answer))
            request = TalkRequest(chat=ChatEndpoint(url, "any"), clocked=clocked, **scripted.PARTS)
            stream = stack.enter_context(talk(engine, request))
            (watchdog := threading.Timer(20, stream.cancel)).start()
            stack.callback(watchdog.cancel)
            return LiveCall(stream, requests, clocked)

        yield call


def test_a_typed_turn_needs_no_audio_and_its_answer_comes_whole(call):
    live = call().do(TypedTurn("Hello?"))
    ended = live.until(ResponseEnded)
    kinds = [CommandAck, TurnCommitted, ResponseBegan, ResponseText, Audio, ResponseEnded]
    assert [*dict.fromkeys(type(event) for event in live.events if type(event) in kinds)] == kinds
    assert (ended.status, ended.text, live.asked) == ("completed", "aaa bbb ccc ddd", ["Hello?"])
    assert sum(len(audio.pcm) for audio in live.all(Audio)) == round(4 * WORD_SECONDS * 24000)


@pytest.mark.parametrize("pause", [2, 0.3], ids=["silence is sent", "the audio stops"])
def test_a_turn_is_detected_in_a_burst_and_is_committed_once(call, pause):
    live = call().do(silence(1), speech("Why?"), silence(pause))
    live.until(ResponseEnded)
    (started,), (stopped,), (turn,) = map(live.all, (SpeechStarted, SpeechStopped, TurnCommitted))
    assert (started.start, stopped.end) == pytest.approx((1, 2), abs=0.04)
    assert started.item == stopped.item == turn.item and turn.text == "Why?"
    assert live.do(Commit()).until(Refused).code == "empty"


@pytest.mark.parametrize("clocked", [False, True])
def test_manual_turns_end_where_the_commands_stand_in_the_audio(call, clocked):
    live = call(clocked=clocked).do(Update(detects_turns=False), speech("Not this.", 0.4), Clear())
    live.do(speech("One", 0.4), silence(2), speech("two.", 0.4), Commit(respond=True), speech("Later.", 0.4))
    live.until(ResponseEnded)
    assert live.asked == ["One two."] and not live.all(SpeechStarted)


def test_without_automatic_responses_it_answers_when_asked(call):
    live = call().do(Update(responds=False), speech("One."), silence(2), speech("Two."), silence(2))
    live.do(AddItem("system", "It rains."), AddItem("user", "Oops.", "x"), RemoveItem("x"))
    live.do(Respond(instructions="Be brief.", speaks=False)).until(ResponseEnded)
    (request,) = live.requests
    assert [message["content"] for message in request["messages"]] == ["Be brief. It rains.", "One. Two."]
    assert live.all(ResponseText) and not live.all(Audio)


def test_an_item_goes_after_the_one_that_it_names_and_a_response_keeps_to_its_tokens(call):
    live = call().do(
        AddItem("user", "One.", "a"), AddItem("user", "Three."), AddItem("user", "Two.", after="a")
    )
    live.do(AddItem("user", "Zero.", after="root"), Update(speed=1.5), Respond(max_tokens=2))
    assert live.until(ResponseEnded).text == "aaa bbb" and live.asked == ["Zero. One. Two. Three."]
    assert scripted.spoken[-1][1].speed == 1.5


def test_truncating_leaves_what_was_heard_in_the_history_and_the_stored_call(call):
    live = call().do(TypedTurn("Go."))
    response = live.until(ResponseEnded).response
    assert live.do(Truncate(response, 2 * WORD_SECONDS)).until(Truncated).text == "aaa bbb"
    live.do(TypedTurn("Again.")).stream.end()
    turns = [turn.text for turn in live.stream.result().turns]
    assert live.asked == turns[:3] == ["Go.", "aaa bbb", "Again."] and turns[3:] == ["aaa bbb ccc ddd"]


@pytest.mark.parametrize("interrupt", [Cancel, lambda: speech("Hey.")])
def test_a_command_or_speech_cancels_the_response(call, interrupt):
    held = threading.Event()
    live = call(lambda request: held.wait(20) and "Late.").do(TypedTurn("Go."), Respond())
    assert live.until(Refused).code == "responding"
    assert live.do(interrupt()).until(ResponseEnded).status == "cancelled"
    held.set()


def test_a_typed_turn_cuts_into_a_clocked_answer(call):
    live = call("aaa bbb ccc ddd eee fff", clocked=True).do(TypedTurn("Go."), silence(0.08))
    while sum(audio.pcm.any() for audio in live.all(Audio)) < 2:  # two more are on their way
        live.until(Audio)
    assert live.do(TypedTurn("Why?")).until(ResponseEnded).status == "cancelled"
    live.until(ResponseEnded)
    assert live.asked == ["Go.", "aaa", "Why?"]


def test_a_live_turn_is_answered_from_the_draft_begun_in_its_pause(call):
    live = call(clocked=True).do(speech("Why?", 0.4))
    assert live.until(ResponseEnded).text == "aaa bbb ccc ddd"
    assert len(live.requests) == 1 and live.asked == ["Why?"]


def test_a_function_call_and_its_result_pass_through(call):
    live = call(
        lambda asked: "Sunny." if len(asked["messages"]) > 2 else function_call("weather", {"in": "Oslo"})
    )
    found = live.do(Update(tools=(WEATHER,)), TypedTurn("Weather?")).until(FunctionCall)
    assert found == FunctionCall("call_1", "weather", '{"in": "Oslo"}')
    live.do(FunctionResult("call_1", "21"), Respond()).until(ResponseEnded)
    assert live.until(ResponseEnded).text == "Sunny."
    *_, calling, result = live.requests[1]["messages"]
    assert live.requests[0]["tools"] == [{"type": "function", "function": WEATHER}]
    assert calling["tool_calls"][0]["function"] == {"name": "weather", "arguments": found.arguments}
    assert result == {"role": "tool", "tool_call_id": "call_1", "content": "21"}


def test_an_update_changes_only_what_it_names(call):
    live = call().do(Update(instructions="You are Ada."), Update(voice="en_US-john-medium"), TypedTurn("Go."))
    live.until(ResponseEnded)
    assert live.requests[0]["messages"][0]["content"].startswith("You are Ada.")
    assert scripted.spoken[-1][1].voice == "en_US-john-medium"


def test_a_bad_command_or_a_failing_server_does_not_end_the_call(call):
    answers = iter([(500, b"overloaded"), "Fine."])
    live = call(lambda request: next(answers))
    live.do(Cancel(), Truncate("x", 1), FunctionResult("x", ""), TypedTurn(" "), Update(patience=-1))
    failed = live.do(TypedTurn("Go.")).until(ResponseEnded)
    codes = ["not_responding", "unknown_item", "unknown_item", "empty", "input"]
    assert [refused.code for refused in live.all(Refused)] == codes
    assert failed.status == "failed" and "500: overloaded" in failed.error
    assert live.do(Respond()).until(ResponseEnded).text == "Fine."


def test_a_model_without_turns_says_so_and_goes_on(engine, monkeypatch):
    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    with talk(engine, TalkRequest(model="echo")) as stream:
        live = LiveCall(stream).do(Commit())
        assert live.until(Refused).code == "no_commands" and "cascade" in live.all(Notice)[0].text
        assert len(live.do(silence(0.08)).until(Audio).pcm) == 1920
