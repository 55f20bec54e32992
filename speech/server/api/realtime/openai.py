"""OpenAI's dialect: a commit ends a turn, and unless told otherwise the server commits at each pause."""

import uuid
from functools import partial
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from speech.audio.vad import SAMPLE_RATE
from speech.errors import AntiphonError
from speech.events import Pcm
from speech.server.api.errors import RequestError, checked, described
from speech.server.api.names import Name, model_for
from speech.server.api.realtime.buffer import AudioFormat, Edge, InputBuffer, TurnDetection
from speech.server.api.realtime.utterances import Utterance, UtteranceQueue, appended_bytes, unknown_event
from speech.server.api.sockets import Client
from speech.server.api.tasks import in_thread

BUFFER = "input_audio_buffer"
TRANSCRIPTION = "conversation.item.input_audio_transcription"


class Transcription(BaseModel):
    model: Name | None = None
    language: Name | None = None


class Input(BaseModel):
    format: AudioFormat = AudioFormat()
    transcription: Transcription | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class Update(BaseModel):
    input: Input = Field(Input(), validation_alias=AliasPath("session", "audio", "input"))


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


class OpenAiDialect:
    def __init__(self, client: Client, queue: UtteranceQueue) -> None:
        self.id = _new_id("sess")
        self._client = client
        self._queue = queue
        self._input = Input(transcription=Transcription(model=client.query.get("model", "")[:200] or None))
        self._buffer = InputBuffer()
        self._utterance: Utterance | None = None
        self._item = ""  # the id of that utterance
        self._previous_item: str | None = None

    def session(self) -> dict[str, Any]:
        kind = {"object": "realtime.transcription_session", "type": "transcription"}
        return {"id": self.id, **kind, "audio": {"input": self._input.model_dump()}}

    async def send(self, kind: str, **fields: Any) -> None:
        await self._client.send({"type": kind, "event_id": _new_id("event"), **fields})

    async def handle(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "session.update":
                await self._update(checked(Update, event).input)
            case "input_audio_buffer.append":
                await self._append(appended_bytes(event))
            case "input_audio_buffer.commit":
                self._queue.check_room()
                self._write(self._buffer.flush())
                await self._commit()
            case "input_audio_buffer.clear":
                self._buffer.flush()
                if self._utterance:
                    self._utterance.cancel()
                self._utterance = None
                await self.send(f"{BUFFER}.cleared")
            case _:
                raise unknown_event(event)

    async def refuse(self, error: AntiphonError, event: dict[str, Any]) -> None:
        cause = event["event_id"] if isinstance(event.get("event_id"), str) else None
        await self.send("error", error={**described(error), "event_id": cause})

    async def _update(self, given: Input) -> None:
        """Fields that are left out keep their values. A turn that has begun keeps its model."""
        if given.transcription:
            entry = await model_for(self._client.engine, "transcribe", given.transcription.model)
            given.transcription.model = entry.name
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        self._input = self._input.model_copy(update=changes)
        await self.send("session.updated", session=self.session())

    async def _append(self, data: bytes) -> None:
        self._queue.check_room(self._input.format.seconds(data))
        for part in await in_thread(
            self._buffer.append, data, self._input.format, self._input.turn_detection
        ):
            if not isinstance(part, Edge):
                self._write(part)
            elif part.starts:
                self._open()
                await self.send(f"{BUFFER}.speech_started", audio_start_ms=part.ms, item_id=self._item)
            else:
                await self.send(f"{BUFFER}.speech_stopped", audio_end_ms=part.ms, item_id=self._item)
                await self._commit()

    def _write(self, pcm: Pcm) -> None:
        if len(pcm):
            self._open().write(pcm)

    def _open(self) -> Utterance:
        if self._utterance is None:
            self._utterance, self._item = Utterance(), _new_id("item")
            chosen = self._input.transcription or Transcription()
            self._queue.add(self._utterance, partial(self._report, self._utterance, self._item, chosen))
        return self._utterance

    async def _commit(self) -> None:
        if self._utterance is None:
            raise RequestError("There is no audio to commit.", "input_audio_buffer_commit_empty")
        await self.send(f"{BUFFER}.committed", item_id=self._item, previous_item_id=self._previous_item)
        self._utterance.end()
        self._utterance, self._previous_item = None, self._item

    async def _report(self, utterance: Utterance, item: str, chosen: Transcription) -> None:
        send = partial(self.send, item_id=item, content_index=0)
        try:
            entry = await model_for(self._client.engine, "transcribe", chosen.model)
            async for delta in utterance.transcribe(self._client, entry.name, chosen.language):
                await send(f"{TRANSCRIPTION}.delta", **delta)
        except AntiphonError as error:
            await send(f"{TRANSCRIPTION}.failed", error=described(error))
            return
        if not utterance.cancelled:
            usage = {"type": "duration", "seconds": utterance.samples / SAMPLE_RATE}
            await send(
                f"{TRANSCRIPTION}.completed",
                transcript=utterance.text,
                usage=usage,
                warnings=utterance.warnings,
            )
