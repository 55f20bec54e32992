"""OpenAI's transcription session: a commit ends a turn, and by default the server commits at each pause."""

from functools import partial
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from speech.audio.vad import SAMPLE_RATE
from speech.errors import AntiphonError
from speech.events import Pcm
from speech.server.api.names import model_for
from speech.server.api.realtime.buffer import AudioFormat, Edge, InputBuffer, TurnDetection
from speech.server.api.realtime.openai import (
    BUFFER,
    TRANSCRIPTION,
    ClientFields,
    OpenAiDialect,
    TranscriptionConfig,
    merged,
    new_id,
)
from speech.server.api.realtime.utterances import Utterance, UtteranceQueue, appended_bytes, unknown_event
from speech.server.errors import RequestError, described
from speech.server.sockets import Client
from speech.server.tasks import in_thread
from speech.server.validation import checked


class AudioInput(ClientFields):
    format: AudioFormat = AudioFormat()
    transcription: TranscriptionConfig | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class SessionUpdate(BaseModel):
    input: AudioInput | None = Field(None, validation_alias=AliasPath("session", "audio", "input"))


class TranscriptionDialect(OpenAiDialect):
    def __init__(self, client: Client, queue: UtteranceQueue, model: str | None) -> None:
        super().__init__(client)
        self._queue = queue
        self._input = AudioInput(transcription=TranscriptionConfig(model=model))
        self._buffer = InputBuffer()
        self._utterance: Utterance | None = None
        self._item = ""  # the id of that utterance
        self._previous_item: str | None = None
        self._detected = False  # the latest commit was the server's own

    def session(self) -> dict[str, Any]:
        kind = {"object": "realtime.transcription_session", "type": "transcription"}
        fields = {"turn_detection": None, **self._input.model_dump(exclude_none=True)}
        return {"id": self.id, **kind, "audio": {"input": fields}}

    def abandon(self) -> None:
        """Drop the audio that is not committed."""
        self._buffer.flush()
        if self._utterance:
            self._utterance.cancel()
        self._utterance, self._detected = None, False

    async def handle(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "session.update":
                await self._update(event)
            case "input_audio_buffer.append":
                await self._append(appended_bytes(event))
            case "input_audio_buffer.commit":
                self._queue.check_backlog()
                rest, after_turn = self._buffer.flush(), self._detected and self._input.turn_detection
                self._detected = False
                if self._utterance or not after_turn:  # else it is only the pause that ended that turn
                    self._write(rest)
                await self._commit()
            case "input_audio_buffer.clear":
                self.abandon()
                await self.send(f"{BUFFER}.cleared")
            case _:
                raise unknown_event(event)

    async def _update(self, event: dict[str, Any]) -> None:
        """Fields that are left out keep their values. A turn that has begun keeps its model."""
        given = checked(SessionUpdate, merged({"session": self.session()}, event)).input or self._input
        if given.transcription:
            given.transcription.options()  # for its errors
            spec = await model_for(self._client.engine, "transcribe", given.transcription.model)
            given.transcription.model = spec.name
        self._input = given
        await self.send("session.updated", session=self.session())

    async def _append(self, data: bytes) -> None:
        self._queue.check_backlog(self._input.format.seconds(data))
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
                self._detected = True

    def _write(self, pcm: Pcm) -> None:
        if len(pcm):
            self._open().write(pcm)

    def _open(self) -> Utterance:
        if self._utterance is None:
            self._utterance, self._item = Utterance(), new_id("item")
            chosen = self._input.transcription or TranscriptionConfig()
            self._queue.add(self._utterance, partial(self._report, self._utterance, self._item, chosen))
        return self._utterance

    async def _commit(self) -> None:
        if self._utterance is None:
            raise RequestError("There is no audio to commit.", "input_audio_buffer_commit_empty")
        await self.send(f"{BUFFER}.committed", item_id=self._item, previous_item_id=self._previous_item)
        self._utterance.end()
        self._utterance, self._previous_item = None, self._item

    async def _report(self, utterance: Utterance, item: str, chosen: TranscriptionConfig) -> None:
        send = partial(self.send, item_id=item, content_index=0)
        try:
            spec = await model_for(self._client.engine, "transcribe", chosen.model)
            async for delta in utterance.transcribe(self._client, spec.name, chosen.options()):
                await send(f"{TRANSCRIPTION}.delta", delta=delta)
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
