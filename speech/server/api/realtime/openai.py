"""OpenAI's dialect: a commit ends a turn, and unless told otherwise the server commits at each pause."""

import io
import uuid
from functools import partial
from typing import Any, Literal

import numpy as np
import soundfile
from pydantic import AliasPath, BaseModel, Field

from speech.audio.pcm import from_int16
from speech.audio.resample import Resampler
from speech.audio.vad import SAMPLE_RATE
from speech.errors import AntiphonError
from speech.events import Pcm
from speech.jobs.transcribe import TranscribeRequest
from speech.server.api.errors import RequestError, checked, described
from speech.server.api.names import Name, model_for
from speech.server.api.realtime.detection import Detector, Edge, TurnDetection
from speech.server.api.realtime.turns import Turn, TurnQueue, appended_bytes, unknown_event
from speech.server.api.sockets import Client
from speech.server.api.tasks import in_thread

TRANSCRIPTION = "conversation.item.input_audio_transcription"
_G711 = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_G711_RATE = 8000


class AudioFormat(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(default=24_000, ge=8000, le=48_000)

    @property
    def sample_rate(self) -> int:
        return _G711_RATE if self.type in _G711 else self.rate

    def decode(self, data: bytes) -> Pcm:
        if self.type not in _G711:
            return from_int16(data)
        raw = {"format": "RAW", "subtype": _G711[self.type], "samplerate": _G711_RATE, "channels": 1}
        return soundfile.read(io.BytesIO(data), dtype="float32", **raw)[0]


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
    def __init__(self, client: Client, turns: TurnQueue) -> None:
        self.id = _new_id("sess")
        self._client = client
        self._turns = turns
        self._input = Input(transcription=Transcription(model=client.query.get("model", "")[:200] or None))
        self._resample = Resampler(self._input.format.sample_rate, SAMPLE_RATE)
        self._detector: Detector | None = None
        self._samples = 0
        self._turn: Turn | None = None
        self._item = ""  # the id of that turn
        self._previous_item: str | None = None

    def session(self) -> dict[str, Any]:
        audio = {"input": self._input.model_dump()}
        return {
            "id": self.id,
            "object": "realtime.transcription_session",
            "type": "transcription",
            "audio": audio,
        }

    async def send(self, kind: str, **fields: Any) -> None:
        await self._client.send({"type": kind, "event_id": _new_id("event"), **fields})

    async def handle(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "session.update":
                await self._update(checked(Update, event).input)
            case "input_audio_buffer.append":
                await self._append(appended_bytes(event))
            case "input_audio_buffer.commit":
                self._turns.check_room()
                self._flush()
                await self._commit()
            case "input_audio_buffer.clear":
                self._clear()
                await self.send("input_audio_buffer.cleared")
            case _:
                raise unknown_event(event)

    async def refuse(self, error: AntiphonError, event: dict[str, Any]) -> None:
        cause = event.get("event_id")
        await self.send(
            "error", error={**described(error), "event_id": cause if isinstance(cause, str) else None}
        )

    async def _update(self, given: Input) -> None:
        """Fields that are left out keep their values. A turn that has begun keeps its model."""
        if given.transcription:
            entry = await model_for(self._client.engine, "transcribe", given.transcription.model)
            given.transcription.model = entry.name
        rate = self._input.format.sample_rate
        self._input = self._input.model_copy(
            update={name: getattr(given, name) for name in given.model_fields_set}
        )
        if self._input.format.sample_rate != rate:
            self._resample = Resampler(self._input.format.sample_rate, SAMPLE_RATE)
        await self.send("session.updated", session=self.session())

    async def _append(self, data: bytes) -> None:
        seconds = len(data) / (1 if self._input.format.type in _G711 else 2) / self._input.format.sample_rate
        self._turns.check_room(seconds)
        for part in await in_thread(self._cut, data):
            if not isinstance(part, Edge):
                self._open_turn().write(part)
            elif part.starts:
                self._open_turn()
                await self.send(
                    "input_audio_buffer.speech_started", audio_start_ms=part.ms, item_id=self._item
                )
            else:
                await self.send("input_audio_buffer.speech_stopped", audio_end_ms=part.ms, item_id=self._item)
                await self._commit()

    def _cut(self, data: bytes) -> list[Edge | Pcm]:
        pcm = self._resample(self._input.format.decode(data))
        start_ms = self._samples * 1000 // SAMPLE_RATE
        self._samples += len(pcm)
        if self._input.turn_detection is None:
            return [pcm]
        self._detector = self._detector or Detector()
        return self._detector(pcm, start_ms, self._input.turn_detection)

    def _take_held(self) -> Pcm:
        """What the detector and the resampler have kept back."""
        tail = self._resample.flush()
        self._resample = Resampler(self._input.format.sample_rate, SAMPLE_RATE)
        self._samples += len(tail)
        return np.concatenate([self._detector.flush(), tail]) if self._detector else tail

    def _flush(self) -> None:
        if len(held := self._take_held()):
            self._open_turn().write(held)

    def _clear(self) -> None:
        self._take_held()
        if self._turn:
            self._turn.cancel()
        self._turn = None

    def _open_turn(self) -> Turn:
        if self._turn is None:
            self._turn, self._item = Turn(), _new_id("item")
            chosen = self._input.transcription or Transcription()
            self._turns.add(self._turn, partial(self._report, self._turn, self._item, chosen))
        return self._turn

    async def _commit(self) -> None:
        if self._turn is None:
            raise RequestError("There is no audio to commit.", "input_audio_buffer_commit_empty")
        await self.send(
            "input_audio_buffer.committed", item_id=self._item, previous_item_id=self._previous_item
        )
        self._turn.end()
        self._turn, self._previous_item = None, self._item

    async def _report(self, turn: Turn, item: str, chosen: Transcription) -> None:
        send = partial(self.send, item_id=item, content_index=0)
        try:
            entry = await model_for(self._client.engine, "transcribe", chosen.model)
            async for delta in turn.transcribe(
                self._client, TranscribeRequest(model=entry.name, language=chosen.language)
            ):
                await send(f"{TRANSCRIPTION}.delta", delta=delta)
        except AntiphonError as error:
            await send(f"{TRANSCRIPTION}.failed", error=described(error))
            return
        if not turn.cancelled:
            usage = {"type": "duration", "seconds": turn.samples / SAMPLE_RATE}
            await send(
                f"{TRANSCRIPTION}.completed", transcript=turn.text, usage=usage, warnings=turn.warnings
            )
