"""Tells a conversation's client of its call's turns and responses, and keeps the items that they make."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from speech import events
from speech.audio.resample import Resampler
from speech.events import Event, Pcm
from speech.runtime.context import CALL_RATE
from speech.server.api.realtime.buffer import AudioFormat
from speech.server.api.realtime.items import Item, Items
from speech.server.api.realtime.openai import BUFFER, TRANSCRIPTION, new_id
from speech.server.api.realtime.settings import ResponseOptions, SessionConfig

DELTA_SAMPLES = 12_000  # clients limit the size of a message
NO_TOKENS = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}


@dataclass
class _Response:
    id: str
    speaks: bool
    format: AudioFormat
    metadata: dict[str, str] | None
    output: list[Item] = field(default_factory=list)
    text: str = ""

    def __post_init__(self) -> None:
        self.resampler = Resampler(CALL_RATE, self.format.sample_rate)

    @property
    def place(self) -> dict[str, Any]:
        """Of its words. Their item shares the response's id, which is how the call knows them."""
        return {"response_id": self.id, "item_id": self.id, "output_index": 0, "content_index": 0}

    @property
    def part(self) -> dict[str, str]:
        return (
            {"type": "audio", "transcript": self.text} if self.speaks else {"type": "text", "text": self.text}
        )

    def described(self, status: str) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "realtime.response",
            "status": status,
            "status_details": None,
            "output": self.output,
            "output_modalities": ["audio" if self.speaks else "text"],
            "metadata": self.metadata,
        }


class CallReporter:
    def __init__(self, send: Callable[..., Awaitable[None]], session: SessionConfig) -> None:
        self.session = session  # as the call has accepted it
        self.items = Items()
        self.response: _Response | None = None
        self.next_response = ResponseOptions()
        self.cancelled_by_client = False
        self._send = send
        self._warnings: list[str] = []

    def warn(self, text: str) -> None:
        """In the next `response.done`."""
        if text not in self._warnings:
            self._warnings.append(text)

    async def add(self, fields: Item, after: str | None = None) -> None:
        """An item that is whole."""
        await self._done(await self._added(fields | {"status": "completed"}, after))

    async def tell(self, event: Event) -> None:
        match event, self.response:
            case events.SpeechStarted(item, start), _:
                await self._send(f"{BUFFER}.speech_started", item_id=item, audio_start_ms=round(start * 1000))
            case events.SpeechStopped(item, end), _:
                await self._send(f"{BUFFER}.speech_stopped", item_id=item, audio_end_ms=round(end * 1000))
            case events.TurnCommitted(item, text), _:
                await self._turn(item, text)
            case events.ResponseBegan(response_id), _:
                await self._begin(response_id)
            case events.ResponseText(text=text), _Response() as response:
                await self._words(response, text)
            case events.Audio(pcm), _Response() as response:
                await self._open_message(response)
                await self._audio(response, response.resampler(pcm))
            case events.FunctionCall() as call, _Response() as response:
                await self._close_message(response, "completed")
                await self._call(response, call)
            case events.ResponseEnded() as ended, _Response() as response:
                await self._close_message(
                    response, "completed" if ended.status == "completed" else "incomplete"
                )
                await self._end(response, ended)
            case events.Truncated(item, text), _ if truncated := self.items.get(item):
                truncated["content"] = [{"type": "output_audio", "transcript": text}]
            case events.Notice(text, warning=True), _:
                self.warn(text)

    async def _added(self, fields: Item, after: str | None = None) -> Item:
        self.items.insert(item := {"object": "realtime.item", **fields}, after)
        await self._send("conversation.item.added", previous_item_id=self.items.before(item["id"]), item=item)
        return item

    async def _done(self, item: Item) -> None:
        await self._send("conversation.item.done", previous_item_id=self.items.before(item["id"]), item=item)

    async def _turn(self, item_id: str, text: str) -> None:
        await self._send(f"{BUFFER}.committed", item_id=item_id, previous_item_id=self.items.last)
        part: dict[str, str | None] = {"type": "input_audio", "transcript": None}
        await self.add({"id": item_id, "type": "message", "role": "user", "content": [part]})
        part["transcript"] = text  # only now, since clients add the transcript's event to the item
        place = {"item_id": item_id, "content_index": 0}
        if text:
            await self._send(f"{TRANSCRIPTION}.delta", **place, delta=text)
        usage = {"type": "tokens", **NO_TOKENS}
        await self._send(f"{TRANSCRIPTION}.completed", **place, transcript=text, usage=usage)

    async def _begin(self, response_id: str) -> None:
        own, self.next_response, self.cancelled_by_client = self.next_response, ResponseOptions(), False
        speaks = (own.output_modalities or self.session.output_modalities) != ["text"]
        self.response = _Response(response_id, speaks, self.session.audio.output.format, own.metadata)
        await self._send("response.created", response=self.response.described("in_progress"))

    async def _open(self, response: _Response, fields: Item) -> Item:
        item = {"object": "realtime.item", "status": "in_progress", **fields}
        place = {"response_id": response.id, "output_index": len(response.output)}
        await self._send("response.output_item.added", **place, item=item)
        response.output.append(await self._added(item))
        return response.output[-1]

    async def _close(self, response: _Response, **fields: Any) -> None:
        (item := response.output[-1]).update(fields)
        place = {"response_id": response.id, "output_index": len(response.output) - 1}
        await self._send("response.output_item.done", **place, item=item)
        await self._done(item)

    async def _open_message(self, response: _Response) -> None:
        """Only with its first words or sound: a response may hold function calls alone."""
        if not response.output:
            await self._open(
                response, {"id": response.id, "type": "message", "role": "assistant", "content": []}
            )
            await self._send("response.content_part.added", **response.place, part=response.part)

    async def _words(self, response: _Response, text: str) -> None:
        await self._open_message(response)
        delta = text if response.text else text.lstrip()
        response.text += delta
        kind = "output_audio_transcript" if response.speaks else "output_text"
        await self._send(f"response.{kind}.delta", **response.place, delta=delta)

    async def _audio(self, response: _Response, pcm: Pcm) -> None:
        for at in range(0, len(pcm), DELTA_SAMPLES):
            delta = base64.b64encode(response.format.encode(pcm[at : at + DELTA_SAMPLES])).decode()
            await self._send("response.output_audio.delta", **response.place, delta=delta)

    async def _close_message(self, response: _Response, status: str) -> None:
        if not response.output or response.output[-1]["status"] != "in_progress":
            return
        place, part = response.place, response.part
        if response.speaks:
            await self._audio(response, response.resampler.flush())
            await self._send("response.output_audio.done", **place)
            await self._send("response.output_audio_transcript.done", **place, transcript=response.text)
        else:
            await self._send("response.output_text.done", **place, text=response.text)
        await self._send("response.content_part.done", **place, part=part)
        await self._close(response, status=status, content=[part | {"type": f"output_{part['type']}"}])

    async def _call(self, response: _Response, call: events.FunctionCall) -> None:
        call_id = self.items.client_call_id(call.call)
        fields = {"id": new_id("item"), "type": "function_call", "call_id": call_id, "name": call.name}
        place = {"response_id": response.id, "item_id": fields["id"], "output_index": len(response.output)}
        await self._open(response, fields | {"arguments": ""})
        kind = "response.function_call_arguments"
        await self._send(f"{kind}.delta", **place, call_id=call_id, delta=call.arguments)
        await self._send(f"{kind}.done", **place, call_id=call_id, name=call.name, arguments=call.arguments)
        await self._close(response, status="completed", arguments=call.arguments)

    async def _end(self, response: _Response, ended: events.ResponseEnded) -> None:
        reason = "client_cancelled" if self.cancelled_by_client else "turn_detected"
        error = {"type": "server_error", "code": "response_failed", "message": ended.error}
        details = {
            "cancelled": {"type": "cancelled", "reason": reason},
            "failed": {"type": "failed", "error": error},
        }
        fields = {"status_details": details.get(ended.status), "usage": NO_TOKENS}
        warnings, self._warnings, self.response = self._warnings, [], None
        await self._send(
            "response.done", response=response.described(ended.status) | fields, warnings=warnings
        )
