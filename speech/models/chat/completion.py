"""Reads a chat server's answer: its words and its function calls. Nothing in it is trusted."""

import json
import secrets
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass
from typing import Any

from speech.events import FunctionCall
from speech.models.chat import ChatServerError

MAX_LINE_BYTES = 10**6  # of one event, or of an answer that is not streamed
MAX_ANSWER_CHARACTERS = 10**6  # of its words, and of its function calls
MAX_CALLS = 128
NOT_A_COMPLETION = (
    "The chat server's answer is not in OpenAI's format. Check its address, which often ends in /v1."
)
MALFORMED_CALL = "The chat server sent a function call that is not in OpenAI's format."


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    arguments: str = ""


class Completion:
    """Read `text` to its end. The other members then describe the whole answer."""

    def __init__(self, body: AsyncIterable[bytes]) -> None:
        self.cut_short = False  # by the server's limit on tokens
        self._body = body
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int, _PartialCall] = {}
        self._characters = 0

    async def text(self) -> AsyncGenerator[str]:
        half = ""  # JSON writes an emoji as two surrogates, and a server may send them apart
        async for choice in _choices(self._body):
            self.cut_short |= choice.get("finish_reason") == "length"
            delta = next(iter(_objects([choice.get("delta"), choice.get("message")])), {})
            self._add_calls(delta.get("tool_calls") or [])
            text = half + self._counted(_text(delta.get("content")))
            half = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""
            if whole := well_formed(text.removesuffix(half)):
                yield whole

    def calls(self) -> list[FunctionCall]:
        if not all(call.name for call in self._calls):
            raise ChatServerError(MALFORMED_CALL)
        fields = (
            (call.id or f"call_{secrets.token_hex(8)}", call.name, call.arguments or "{}")
            for call in self._calls
        )
        return [FunctionCall(*map(well_formed, texts)) for texts in fields]

    def _add_calls(self, parts: Any) -> None:
        for part in parts if isinstance(parts, list) else [None]:
            if not (isinstance(part, dict) and isinstance(function := part.get("function") or {}, dict)):
                raise ChatServerError(MALFORMED_CALL)
            index, call_id, name = part.get("index") or 0, part.get("id") or "", function.get("name") or ""
            arguments = function.get("arguments") or ""
            if not (type(index) is int and type(call_id) is type(name) is str):
                raise ChatServerError(MALFORMED_CALL)
            call = self._call(index, self._counted(call_id))
            call.name = self._counted(name) or call.name
            call.arguments += self._counted(
                arguments if isinstance(arguments, str) else json.dumps(arguments)
            )

    def _call(self, index: int, call_id: str) -> _PartialCall:
        """A new id begins a call, since some servers number no call and Ollama may number them all 0."""
        call = self._by_index.get(index)
        if call is None or (call_id and call.id not in ("", call_id)):
            if len(self._calls) == MAX_CALLS:
                raise ChatServerError(f"The chat server sent more than {MAX_CALLS} function calls at once.")
            self._calls.append(call := _PartialCall(call_id))
        call.id = call.id or call_id
        self._by_index[index] = call
        return call

    def _counted(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > MAX_ANSWER_CHARACTERS:
            raise ChatServerError(f"The chat server's answer has over {MAX_ANSWER_CHARACTERS:,} characters.")
        return text


def well_formed(text: str) -> str:
    """With pairs of surrogates joined, and lone ones replaced."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def parsed(data: bytes) -> Any:
    """None for what is not JSON."""
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def cause(data: bytes) -> str:
    """The message in an error's body."""
    report = parsed(data)
    while isinstance(report, dict) and (inner := report.get("error") or report.get("message")):
        report = inner
    return " ".join(
        (well_formed(report) if isinstance(report, str) else data.decode(errors="replace")).split()
    )


async def _lines(body: AsyncIterable[bytes]) -> AsyncGenerator[bytes]:
    rest = b""
    async for chunk in body:
        lines = (rest + chunk).splitlines(keepends=True)
        _check_size(max(map(len, lines), default=0))
        rest = lines.pop() if lines and not lines[-1].endswith((b"\n", b"\r")) else b""
        for line in lines:
            yield line
    yield rest


def _check_size(size: int) -> None:
    if size > MAX_LINE_BYTES:
        raise ChatServerError(f"The chat server sent over {MAX_LINE_BYTES // 10**6} MB in one piece.")


async def _choices(body: AsyncIterable[bytes]) -> AsyncGenerator[dict[str, Any]]:
    """From server-sent events, or from the one JSON object of a server that does not stream."""
    streamed, whole, event = False, bytearray(), b""
    async for line in _lines(body):
        field, _, data = (part.strip() for part in line.partition(b":"))
        if field == b"error" or (field, event) == (b"data", b"error"):
            raise _failure(data)
        if field == b"event":
            event = data
        elif field != b"data":
            if not streamed and not line.startswith(b":"):
                whole += line
                _check_size(len(whole))
        elif data == b"[DONE]":
            return
        elif (choice := _choice(data)) is not None:
            streamed = True
            yield choice
    if not streamed:
        if (choice := _choice(bytes(whole))) is None:
            raise ChatServerError(NOT_A_COMPLETION)
        yield choice


def _choice(data: bytes) -> dict[str, Any] | None:
    """None for what is no chunk of a completion, such as a keep-alive."""
    if not isinstance(chunk := parsed(data), dict):
        return None
    if chunk.get("error") or chunk.get("object") == "error":
        raise _failure(data)
    return next(iter(_objects(chunk["choices"])), {}) if "choices" in chunk else None


def _text(content: Any) -> str:
    """Content is a string, or a list of parts of which some are reasoning."""
    texts = [content, *(part.get("text") for part in _objects(content) if part.get("type") == "text")]
    return "".join(text for text in texts if isinstance(text, str))


def _objects(values: Any) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []


def _failure(data: bytes) -> ChatServerError:
    return ChatServerError(f"The chat server failed: {cause(data)}")
