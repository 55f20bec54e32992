"""Chat servers that are strict, odd or broken."""

import asyncio
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech.events import FunctionCall
from speech.models.chat import ChatServerError
from speech.models.chat.completion import Completion
from speech.models.chat.messages import alternating
from speech.models.chat.remote import RemoteChat
from speech.models.options import ChatEndpoint
from tests.models.chat.test_remote import answer_of, ask
from tests.support.servers import chat_server, delta, events


def test_a_proxy_gets_nothing_that_is_for_this_machine(monkeypatch):
    with chat_server("Hi.") as (url, _), chat_server("Proxied.") as (proxy, _):
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for address in (url, url.replace("127.0.0.1", "localhost")):
            assert ask(RemoteChat(ChatEndpoint(address, "any", "sk-1"))) == [" Hi."]


@pytest.mark.parametrize(
    ("url", "model", "expected"),
    [
        ("http://LOCALHOST:1/v1", "llama", True),
        ("http://[::1]:1/v1", "llama", True),
        ("http://127.0.0.2/v1", "llama", True),
        ("http://localhost:1/v1", "gpt-oss:120b-cloud", False),
        ("https://localhost.example/v1", "llama", False),
        ("https://127.0.0.1@chat.example/v1", "llama", False),
    ],
)
def test_where_a_server_is(url, model, expected):
    assert RemoteChat(ChatEndpoint(url, model)).on_this_machine is expected


def test_an_emoji_that_is_split_over_two_deltas_is_whole():
    assert "".join(answer_of(events("Hi \ud83d", "\ude00 and \udc00."))) == "Hi 😀 and \ufffd."


def test_parallel_calls_with_one_index_are_kept_apart():
    parts = [
        part
        for name in "ab"
        for part in (
            {"index": 0, "id": name, "function": {"name": name, "arguments": "{"}},
            {"index": 0, "function": {"arguments": "}"}},
        )
    ]
    answer = answer_of(events(*(delta(tool_calls=[part]) for part in parts)))
    assert answer == [FunctionCall(name, name, "{}") for name in "ab"]


@pytest.mark.parametrize(
    "calls", ["f", [7], [{"function": "f"}], [{"index": [0], "function": {"name": "f"}}], [{"id": "a"}]]
)
def test_a_function_call_of_the_wrong_shape_fails_the_answer(calls):
    with pytest.raises(ChatServerError, match="function call"):
        answer_of(events(delta(tool_calls=calls)))


def test_reasoning_whose_opening_tag_is_in_the_template_is_not_spoken():
    with chat_server(events("The user ", "greets me.</th", "ink>Hi", ".")) as (url, _):
        chat = RemoteChat(ChatEndpoint(url, "thinker"))
        assert ask(chat) == ask(chat) == ["Hi", "."]


def test_only_the_first_answer_waits_for_a_closing_tag():
    with chat_server(events("Hi", ".")) as (url, _):
        chat = RemoteChat(ChatEndpoint(url, "plain"))
        assert [ask(chat), ask(chat)] == [["Hi."], ["Hi", "."]]


@pytest.mark.parametrize(
    ("status", "piece", "message"),
    [(200, b"data: x", "over 1 MB"), (200, b"x" * 999 + b"\n", "over 1 MB"), (500, b"x", "answered 500: xx")],
)
def test_a_huge_answer_is_not_read(status, piece, message):
    with chat_server((status, piece * (30 * 10**6 // len(piece)))) as (url, _):
        tracemalloc.start()
        try:
            with pytest.raises(ChatServerError, match=message):
                ask(RemoteChat(ChatEndpoint(url, "any")))
            assert tracemalloc.get_traced_memory()[1] < 10**7
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    ("given_roles", "sent"),
    [
        ("system", "system user"),
        ("system assistant user", "system user assistant user"),
        ("system user user system assistant", "system user assistant user"),
        ("user assistant tool tool user", "user assistant tool tool assistant user"),
    ],
)
def test_messages_alternate(given_roles, sent):
    messages = [{"role": role, "content": f"word{n}"} for n, role in enumerate(given_roles.split())]
    fitted = alternating(messages)
    assert " ".join(message["role"] for message in fitted) == sent
    assert all(message["content"] in json.dumps(fitted) for message in messages)


def test_a_template_without_a_system_role_gets_the_instructions_from_the_user():
    def strict(request):
        return (400, b"System role not supported") if request["messages"][0]["role"] == "system" else "Hi."

    async def answer(chat):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]
        return [part async for part in chat.complete(messages, 0.7)]

    with chat_server(strict) as (url, requests):
        assert asyncio.run(answer(RemoteChat(ChatEndpoint(url, "any")))) == [" Hi."]
    assert requests[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nHello."}]
    assert requests[-1]["temperature"] == 0.7


def test_a_misspelt_model_fails_the_check():
    with chat_server("Hi.", models=("llama3.2:latest", "qwen")) as (url, requests):
        asyncio.run(RemoteChat(ChatEndpoint(url, "llama3.2")).check())
        with pytest.raises(ChatServerError, match=r"no model named 'lama3.2'. It has: llama3.2:latest"):
            asyncio.run(RemoteChat(ChatEndpoint(url, "lama3.2")).check())
    assert not requests
    with (
        chat_server((404, b"no such model"), models=("qwen",)) as (url, _),
        pytest.raises(ChatServerError, match="no such model"),
    ):
        asyncio.run(RemoteChat(ChatEndpoint(url, "lama")).check())


TEXTS = st.sampled_from(["", "a", "text", "\ud83d", "\ude00", "<think>", "length"])
KEYS = ["choices", "delta", "message", "content", "type", "text", "tool_calls", "id", "function", "error"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=4,
)
FUNCTIONS = st.fixed_dictionaries({"name": TEXTS | VALUES, "arguments": TEXTS | VALUES})
CALLS = st.fixed_dictionaries({"function": FUNCTIONS | VALUES}, optional={"index": VALUES, "id": VALUES})
CHUNKS = VALUES | st.builds(delta, content=TEXTS | VALUES, tool_calls=st.lists(CALLS, max_size=2) | VALUES)
LINES = CHUNKS.map(lambda chunk: b"data: " + json.dumps(chunk).encode()) | st.sampled_from(
    [b"data: " + b"[" * 10**4, b"event: error", b"data: \xff", b'data: {"error": "\\ud83d"}', b"\0"]
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(LINES, max_size=4), st.integers(1, 200))
def test_any_events_give_valid_text_or_an_error_that_can_be_shown(lines, size):
    async def body():
        data = b"\n\n".join(lines)
        for start in range(0, len(data), size):
            yield data[start : start + size]

    async def texts():
        completion = Completion(body())
        try:
            words = [text async for text in completion.text()]
            return words + [text for call in completion.calls() for text in vars(call).values()]
        except ChatServerError as error:
            return [str(error)]

    assert all(text.encode() for text in asyncio.run(texts()))
