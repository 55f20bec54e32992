"""Reads a chat server's answer: the words to speak and the function calls, without the reasoning."""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any

from speech.events import FunctionCall
from speech.models.chat import ChatServerError

THINK_TAGS = ("<think>", "</think>", "<thinking>", "</thinking>")
NOT_A_COMPLETION = (
    "The chat server's answer is not in OpenAI's format. Check its address, which often ends in /v1."
)

_THINK_TAG = re.compile(f"({'|'.join(THINK_TAGS)})")


async def read_completion(lines: AsyncIterable[str]) -> AsyncGenerator[str | FunctionCall]:
    """Text in deltas, and then the calls."""
    spoken = ThinkFilter()
    calls: defaultdict[object, dict[str, str]] = defaultdict(lambda: {"id": "", "name": "", "arguments": ""})
    async for delta in _deltas(lines):
        if text := spoken(_text(delta.get("content"))):
            yield text
        for part in _objects(delta.get("tool_calls")):
            # Some servers number no call: there a new id begins one.
            call = calls[part.get("index", part.get("id") or next(reversed(calls), 0))]
            function = part.get("function") or {}
            call["id"] = part.get("id") or call["id"]
            call["name"] = function.get("name") or call["name"]
            arguments = function.get("arguments") or ""
            call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
    if text := spoken.flush():
        yield text
    for call in calls.values():
        yield FunctionCall(
            call["id"] or f"call_{secrets.token_hex(8)}", call["name"], call["arguments"] or "{}"
        )


class ThinkFilter:
    """Takes what stands between <think> tags out of a text that arrives in pieces."""

    def __init__(self) -> None:
        self._held = ""  # may be the start of a tag
        self._thinking = False

    def __call__(self, delta: str) -> str:
        text = self._held + delta
        tail = text[text.rfind("<") :]
        self._held = tail if any(tag.startswith(tail) and tag != tail for tag in THINK_TAGS) else ""
        spoken = ""
        for part in _THINK_TAG.split(text.removesuffix(self._held)):
            if part in THINK_TAGS:
                self._thinking = not part.startswith("</")
            elif not self._thinking:
                spoken += part
        return spoken

    def flush(self) -> str:
        return "" if self._thinking else self._held


async def _deltas(lines: AsyncIterable[str]) -> AsyncGenerator[dict[str, Any]]:
    """From server-sent events, or from the one JSON object of a server that does not stream."""
    streamed, body, event = False, [], ""
    async for line in lines:
        field, _, data = (part.strip() for part in line.partition(":"))
        if field == "error" or (field, event) == ("data", "error"):
            raise _failure(_parsed(data) or data)
        if field == "event":
            event = data
        elif field != "data":
            body.append(line)
        elif data == "[DONE]":
            return
        elif (delta := _delta(_parsed(data))) is not None:
            streamed = True
            yield delta
    if not streamed:
        if (delta := _delta(_parsed("\n".join(body)))) is None:
            raise ChatServerError(NOT_A_COMPLETION)
        yield delta


def _delta(chunk: Any) -> dict[str, Any] | None:
    """None for what is no completion's chunk, such as a keep-alive."""
    if not isinstance(chunk, dict):
        return None
    if chunk.get("error") or chunk.get("object") == "error":
        raise _failure(chunk)
    if "choices" not in chunk:
        return None
    parts = [choice.get(key) for choice in _objects(chunk["choices"])[:1] for key in ("delta", "message")]
    return next(iter(_objects(parts)), {})


def _text(content: Any) -> str:
    """Content is a string, or a list of parts of which some are reasoning."""
    if isinstance(content, str):
        return content
    return "".join(_text(part.get("text")) for part in _objects(content) if part.get("type") == "text")


def _objects(values: Any) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _failure(report: Any) -> ChatServerError:
    return ChatServerError(f"The chat server failed: {_cause(report)}")


def _cause(report: Any) -> str:
    while isinstance(report, dict) and (inner := report.get("error") or report.get("message")):
        report = inner
    return " ".join(str(report).split())


def refusal(status: int, body: str) -> ChatServerError:
    return ChatServerError(f"The chat server answered {status}: {_cause(_parsed(body) or body)}")
