"""A chat model behind OpenAI's API, such as Ollama's. No error from here holds the key."""

import asyncio
import difflib
import ipaddress
import math
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from fnmatch import fnmatchcase
from functools import cache
from ssl import SSLContext
from typing import Any
from urllib.parse import urlsplit

import httpx

from speech.events import FunctionCall
from speech.models.chat import NO_TOOLS, ChatServerError, Message, Tools
from speech.models.chat.completion import Completion, cause, parsed, well_formed
from speech.models.chat.messages import alternating, without_system
from speech.models.chat.reasoning import ThinkFilter
from speech.models.options import ChatEndpoint, Sampling
from speech.runtime.context import Context

TIMEOUT = httpx.Timeout(120, connect=5)  # a server may load its model on the first request
LIST_SECONDS = 10
MAX_LIST_BYTES = 16 * 10**6
MAX_ERROR_BYTES = 64_000  # that are read of an error's body
MAX_ERROR_CHARACTERS = 300  # that are shown
BAD_REQUEST = (400, 422)
TRIAL: list[Message] = [{"role": "user", "content": "Say hello in one short sentence."}]
TRIAL_CHARACTERS = 80

# By address and model: whether its chat template opens a <think> block. The first whole answer shows it.
_opens_reasoning: dict[tuple[str, str], bool] = {}


class RemoteChat:
    """For one call."""

    language: str | None = None
    calls_functions = True
    parameters = math.inf
    kept_characters = 12_000  # about 3,000 tokens, which fit the default context of local servers

    def __init__(self, endpoint: ChatEndpoint) -> None:
        self.title = endpoint.model
        self.on_this_machine = not destination(endpoint)
        self._endpoint = endpoint
        self._takes_temperature = self._takes_system = True

    async def check(self) -> None:
        """Fail now if the address or the model is wrong. A list that has the model costs no tokens.

        Hosted services take aliases that they do not list, and a server with one model takes any name.
        """
        model = self._endpoint.model
        async with _client(self._endpoint) as client:
            names = _model_names(*await _get_list(client)) or []
            if any(name == f"{model}:latest" or name == model or fnmatchcase(model, name) for name in names):
                return
            if len(names) > 1 and _is_loopback(self._endpoint):
                nearest = ", ".join(difflib.get_close_matches(model, names, n=5, cutoff=0))
                raise ChatServerError(f"The chat server has no model named {model!r}. It has: {nearest}.")
        await try_server(self._endpoint)

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        """The server keeps its own cache."""

    def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling, tools: Tools = NO_TOOLS
    ) -> AsyncGenerator[str | FunctionCall]:
        return self.complete(messages, sampling.temperature, tools)

    async def complete(
        self, messages: Sequence[Message], temperature: float | None = None, tools: Tools = NO_TOOLS
    ) -> AsyncGenerator[str | FunctionCall]:
        source = self._endpoint.url, self._endpoint.model
        opens = _opens_reasoning.get(source)
        spoken = ThinkFilter(may_be_open=opens is not False)
        async with _client(self._endpoint) as client, self._ask(client, messages, temperature, tools) as body:
            completion = Completion(body)
            async with aclosing(completion.text()) as deltas:
                async for delta in deltas:
                    text = spoken(delta)
                    if spoken.was_open is not None:
                        _opens_reasoning[source] = spoken.was_open
                    if text:
                        yield text
            if not (opens and completion.cut_short) and (text := spoken.flush()):
                if not completion.cut_short:
                    _opens_reasoning.setdefault(source, False)
                yield text
            for call in completion.calls():
                yield call

    @asynccontextmanager
    async def _ask(
        self, client: httpx.AsyncClient, messages: Sequence[Message], temperature: float | None, tools: Tools
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Some models refuse a system message or any temperature. They are asked again without it."""
        endpoint, system = self._endpoint, self._takes_system
        temperature = temperature if self._takes_temperature else None
        while True:
            fields = {"model": endpoint.model, "temperature": temperature, **_tool_fields(tools)}
            fitted = alternating(messages) if system else without_system(messages)
            fields |= {**endpoint.options, "messages": fitted, "stream": True}
            request = {name: value for name, value in fields.items() if value is not None}
            async with client.stream("POST", "chat/completions", json=request) as response:
                if response.is_success:
                    self._takes_system, self._takes_temperature = system, temperature is not None
                    yield response.aiter_raw()
                    return
                refusal = _refusal(response.status_code, await _read(response, MAX_ERROR_BYTES))
            if fitted[0]["role"] == "system" and "system role" in str(refusal).lower():
                system = False
            elif response.status_code in BAD_REQUEST and temperature is not None:
                temperature = None
            else:
                raise refusal


def destination(endpoint: ChatEndpoint) -> str:
    """Where its text goes. Empty if that is this machine."""
    if not _is_loopback(endpoint):
        return _host(endpoint) or endpoint.url
    return "Ollama's cloud" if endpoint.model.endswith((":cloud", "-cloud")) else ""


def _host(endpoint: ChatEndpoint) -> str:
    try:
        return (urlsplit(endpoint.url).hostname or "").rstrip(".")
    except ValueError:
        return ""


async def list_models(endpoint: ChatEndpoint) -> list[str]:
    """The names that the server offers. The endpoint's own model plays no part."""
    async with _client(endpoint) as client:
        status, body = await _get_list(client)
        if status != httpx.codes.OK:
            raise _refusal(status, body)
        if (names := _model_names(status, body)) is None:
            raise ChatServerError("This address gives no list of models. It often ends in /v1.")
        return names


async def try_server(endpoint: ChatEndpoint) -> str:
    """Ask for a greeting with the endpoint's model, key and options, and give its first words."""
    said = ""
    async with aclosing(RemoteChat(endpoint).complete(TRIAL)) as parts:
        async for part in parts:
            said += part if isinstance(part, str) else ""
            if len(said) > TRIAL_CHARACTERS:
                break
    return said.strip()[: 2 * TRIAL_CHARACTERS]


def _is_loopback(endpoint: ChatEndpoint) -> bool:
    try:
        address = ipaddress.ip_address(_host(endpoint))
    except ValueError:
        return f".{_host(endpoint)}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()


@asynccontextmanager
async def _client(endpoint: ChatEndpoint) -> AsyncIterator[httpx.AsyncClient]:
    """It follows no redirect, so the key goes to this address alone, and it expands no compressed body."""
    headers = {"Accept-Encoding": "identity"}
    headers |= {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}

    def create() -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=endpoint.url,
            headers=headers,
            timeout=TIMEOUT,
            verify=_certificates(),
            trust_env=not _is_loopback(endpoint),  # a proxy would get the key, and cannot reach this machine
        )

    try:
        async with await asyncio.to_thread(create) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL, ChatServerError) as error:
        text = _explained(error)
        text = text.replace(endpoint.key, "[key]") if endpoint.key else text  # a server may quote it
        raise ChatServerError(text[:MAX_ERROR_CHARACTERS]) from None


def _explained(error: Exception) -> str:
    reason = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, ChatServerError):
        return str(error)
    if isinstance(error, httpx.ReadError | httpx.ReadTimeout | httpx.RemoteProtocolError):
        return f"The chat server stopped answering: {reason}."
    return f"The chat server cannot be reached: {reason}. Check its address, and that it runs."


def _refusal(status: int, body: bytes) -> ChatServerError:
    return ChatServerError(f"The chat server answered {status}: {cause(body[:MAX_ERROR_BYTES])}")


async def _read(response: httpx.Response, limit: int) -> bytes:
    """The body, as far as the limit."""
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) >= limit:
            break
    return bytes(body[:limit])


async def _get_list(client: httpx.AsyncClient) -> tuple[int, bytes]:
    async with client.stream("GET", "models", timeout=LIST_SECONDS) as response:
        return response.status_code, await _read(response, MAX_LIST_BYTES)


def _model_names(status: int, body: bytes) -> list[str] | None:
    try:
        models = parsed(body)["data"] or ()
        return sorted(well_formed(str(model["id"])) for model in models) if status == httpx.codes.OK else None
    except (LookupError, TypeError):
        return None


def _tool_fields(tools: Tools) -> dict[str, Any]:
    if not tools.functions:
        return {}
    named = tools.choice not in ("auto", "none", "required")
    return {
        "tools": [{"type": "function", "function": dict(function)} for function in tools.functions],
        "tool_choice": {"type": "function", "function": {"name": tools.choice}} if named else tools.choice,
    }
