"""A chat model behind OpenAI's API, such as Ollama's."""

import json
from collections.abc import AsyncGenerator, Sequence
from functools import cache
from ssl import SSLContext

import httpx

from speech.errors import ModelError
from speech.models.chat import Message
from speech.models.options import ChatEndpoint, Sampling
from speech.runtime.context import Context

TIMEOUT = httpx.Timeout(120, connect=5)  # a server may load its model on the first request


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()


class RemoteChat:
    language: str | None = None

    def __init__(self, endpoint: ChatEndpoint) -> None:
        self._endpoint = endpoint

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        """The server keeps its own cache."""

    async def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling
    ) -> AsyncGenerator[str]:
        endpoint = self._endpoint
        url = f"{endpoint.url.rstrip('/')}/chat/completions"
        body = {
            "model": endpoint.model,
            "messages": messages,
            "temperature": sampling.temperature,
            "stream": True,
        }
        headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        try:
            client = await context.work(lambda: httpx.AsyncClient(timeout=TIMEOUT, verify=_certificates()))
            async with client, client.stream("POST", url, json=body, headers=headers) as response:
                if not response.is_success:
                    detail = " ".join((await response.aread()).decode(errors="replace").split())[:200]
                    raise ModelError(f"The chat server answered {response.status_code}: {detail}")
                async for line in response.aiter_lines():
                    if text := _content(line):
                        yield text
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise ModelError(f"The chat server cannot be reached: {cause}. Check --chat-url.") from error


def _content(line: str) -> str | None:
    """The text in one line of server-sent events."""
    field, _, data = line.partition(":")
    if field != "data" or data.strip() == "[DONE]":
        return None
    try:
        event = json.loads(data)
        if "error" in event:
            raise ModelError(f"The chat server failed: {event['error']}")
        return next((choice["delta"].get("content") for choice in event["choices"]), None)
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError("The chat server's answer is not in OpenAI's format. Check --chat-url.") from error
