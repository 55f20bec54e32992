"""A chat model behind OpenAI's API, such as Ollama's. No error from here holds the key."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx

from speech.events import FunctionCall
from speech.models.chat import NO_TOOLS, ChatServerError, Message, Tools
from speech.models.chat.completion import read_completion, refusal
from speech.models.options import ChatEndpoint, Sampling
from speech.runtime.context import Context

TIMEOUT = httpx.Timeout(120, connect=5)  # a server may load its model on the first request
LIST_SECONDS = 10
MAX_ERROR_CHARACTERS = 300
BAD_REQUEST = (400, 422)
TRIAL: list[Message] = [{"role": "user", "content": "Say hello in one short sentence."}]
TRIAL_CHARACTERS = 80


class RemoteChat:
    """For one call."""

    language: str | None = None
    calls_functions = True
    kept_characters = 12_000  # about 3,000 tokens, which fit the default context of local servers

    def __init__(self, endpoint: ChatEndpoint) -> None:
        self._endpoint = endpoint
        self._takes_temperature = True

    async def check(self) -> None:
        """Fail now if the address is wrong. A list of models shows that it is right, and costs no tokens."""
        async with _client(self._endpoint) as client:
            listed = _model_names(await client.get("models", timeout=LIST_SECONDS))
        if listed is None:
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
        """Some models refuse any temperature, so a bad request is tried again without ours."""
        endpoint = self._endpoint
        tries = (temperature, None) if self._takes_temperature and temperature is not None else (None,)
        async with _client(endpoint) as client:
            for sent in tries:
                fields = {"model": endpoint.model, "temperature": sent, **_tool_fields(tools)}
                fields |= {**endpoint.options, "messages": messages, "stream": True}
                body = {name: value for name, value in fields.items() if value is not None}
                async with client.stream("POST", "chat/completions", json=body) as response:
                    if response.status_code in BAD_REQUEST and sent is not None:
                        continue
                    if not response.is_success:
                        await response.aread()
                        raise refusal(response.status_code, response.text)
                    self._takes_temperature = sent is not None
                    async with aclosing(read_completion(response.aiter_lines())) as parts:
                        async for part in parts:
                            yield part
                    return


async def list_models(endpoint: ChatEndpoint) -> list[str]:
    """The names that the server offers. The endpoint's own model plays no part."""
    async with _client(endpoint) as client:
        response = await client.get("models", timeout=LIST_SECONDS)
        if not response.is_success:
            raise refusal(response.status_code, response.text)
        if (names := _model_names(response)) is None:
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
    return said.strip()


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()


@asynccontextmanager
async def _client(endpoint: ChatEndpoint) -> AsyncIterator[httpx.AsyncClient]:
    """It follows no redirect, so the key goes to this address alone."""
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}

    def create() -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=endpoint.url, headers=headers, timeout=TIMEOUT, verify=_certificates()
        )

    try:
        async with await asyncio.to_thread(create) as client:
            yield client
    except (httpx.HTTPError, httpx.InvalidURL, ChatServerError) as error:
        text = _explained(error)
        text = text.replace(endpoint.key, "[key]") if endpoint.key else text  # a server may quote it
        raise ChatServerError(text[:MAX_ERROR_CHARACTERS]) from None


def _explained(error: Exception) -> str:
    cause = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, ChatServerError):
        return str(error)
    if isinstance(error, httpx.ReadError | httpx.ReadTimeout | httpx.RemoteProtocolError):
        return f"The chat server stopped answering: {cause}."
    return f"The chat server cannot be reached: {cause}. Check its address (--chat-url), and that it runs."


def _model_names(response: httpx.Response) -> list[str] | None:
    try:
        return sorted(str(model["id"]) for model in response.raise_for_status().json()["data"] or ())
    except (httpx.HTTPStatusError, ValueError, LookupError, TypeError):
        return None


def _tool_fields(tools: Tools) -> dict[str, Any]:
    if not tools.functions:
        return {}
    named = tools.choice not in ("auto", "none", "required")
    return {
        "tools": [{"type": "function", "function": dict(function)} for function in tools.functions],
        "tool_choice": {"type": "function", "function": {"name": tools.choice}} if named else tools.choice,
    }
