import asyncio
import json

import pytest

from speech.events import FunctionCall
from speech.models.chat import ChatServerError
from speech.models.chat.reasoning import ThinkFilter
from speech.models.chat.remote import TRIAL, RemoteChat, list_models, try_server
from speech.models.options import ChatEndpoint
from tests.support.servers import chat_server, delta, events


def ask(chat):
    async def collect():
        return [part async for part in chat.complete(TRIAL, 0.7)]

    return asyncio.run(collect())


def answer_of(body, **fields):
    with chat_server(body) as (url, _):
        return ask(RemoteChat(ChatEndpoint(url, "any", **fields)))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
def test_reasoning_is_left_out_however_it_is_split(size):
    text, spoken = "<think>Is 1 < 2?\n</think>Yes, 1 < 2 <thinking>hm</thinking>and <3 <th", ThinkFilter()
    pieces = [spoken(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(pieces) + spoken.flush() == "Yes, 1 < 2 and <3 <th"


@pytest.mark.parametrize(
    "body",
    [
        events(
            delta(reasoning_content="Hm."), delta(reasoning="Hm.", content=None), "<th", "ink>x</think>Hi."
        ),
        events({"choices": []}, {"choices": [{}]}, {"choices": None, "error": None}, {"usage": {}}, "Hi."),
        events(delta(content=[{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "Hi."}])),
        b": ping\n\ndata:\n\ndata: keep-alive\n\nevent: message\n"
        + events({"choices": [{"delta": None}]}, "Hi."),
        json.dumps({"choices": [{"message": {"content": "<think>x</think>Hi."}}]}, indent=1).encode(),
    ],
    ids=["reasoning", "odd chunks", "parts", "keep-alives", "not streamed"],
)
def test_only_the_answer_is_spoken(body):
    assert answer_of(body) == ["Hi."]


def test_calls_without_numbers_are_kept_apart():
    calls = [{"id": name, "function": {"name": name, "arguments": {"n": 1}}} for name in "ab"]
    assert answer_of(events(delta(tool_calls=calls))) == [
        FunctionCall(name, name, '{"n": 1}') for name in "ab"
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<html>Welcome</html>", "not in OpenAI's format"),
        (b"", "not in OpenAI's format"),
        (b'{"error": "no such model"}', "failed: no such model"),
        (events("Hi", {"error": {"message": "too long"}}), "failed: too long"),
        (b"event: error\ndata: overloaded\n\n", "failed: overloaded"),
        ((401, b'{"error": {"message": "Bad key sk-123"}}'), r"answered 401: Bad key \[key\]"),
        ((307, b"", {"Location": "/elsewhere"}), "answered 307"),
    ],
)
def test_a_failure_names_its_cause_and_not_the_key(body, message):
    with pytest.raises(ChatServerError, match=message):
        answer_of(body, key="sk-123")


def test_a_refused_temperature_is_left_out_from_then_on_and_options_are_sent():
    with chat_server(lambda asked: (400, b"unsupported") if "temperature" in asked else "Hi.") as (
        url,
        asked,
    ):
        chat = RemoteChat(ChatEndpoint(url, "any", options={"max_tokens": 9}))
        assert ask(chat) == ask(chat) == [" Hi."]
    assert [(each.get("temperature"), each["max_tokens"]) for each in asked] == [
        (0.7, 9),
        (None, 9),
        (None, 9),
    ]


def test_a_server_lists_its_models_and_can_be_tried():
    with chat_server("Hello there.", models=("b", "a")) as (url, requests):
        endpoint = ChatEndpoint(f"{url}/", "a")
        assert asyncio.run(list_models(endpoint)) == ["a", "b"]
        asyncio.run(RemoteChat(endpoint).check())
        assert not requests
        assert asyncio.run(try_server(endpoint)) == "Hello there."


def test_a_server_without_a_list_is_checked_with_a_question():
    with chat_server("Hello.", models=None) as (url, requests):
        asyncio.run(RemoteChat(ChatEndpoint(url, "any")).check())
        assert len(requests) == 1
        with pytest.raises(ChatServerError, match="404"):
            asyncio.run(RemoteChat(ChatEndpoint(f"{url}/wrong", "any")).check())
