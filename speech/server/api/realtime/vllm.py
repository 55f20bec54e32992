"""vLLM's dialect: 16 kHz audio. A commit starts a transcript, and a commit with `final` ends it."""

from functools import partial
from typing import Any

from speech.audio.pcm import from_int16
from speech.audio.vad import SAMPLE_RATE
from speech.errors import AntiphonError
from speech.models.options import TranscribeOptions
from speech.server.api.names import model_for
from speech.server.api.realtime.utterances import Utterance, UtteranceQueue, appended_bytes, unknown_event
from speech.server.errors import RequestError
from speech.server.sockets import Client


class VllmDialect:
    def __init__(self, client: Client, queue: UtteranceQueue) -> None:
        self._client = client
        self._queue = queue
        self._model: str | None = None
        self._utterance = Utterance()
        self._started = False

    async def handle(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "session.update", "model": str(name)}:
                self._model = (await model_for(self._client.engine, "transcribe", name)).name
            case {"type": "session.update"}:
                raise RequestError("session.update needs a `model`.", "invalid_event")
            case {"type": "input_audio_buffer.append"}:
                self._append(appended_bytes(event))
            case {"type": "input_audio_buffer.commit"}:
                self._commit(final=bool(event.get("final")))
            case _:
                raise unknown_event(event)

    async def refuse(self, error: AntiphonError, event: dict[str, Any]) -> None:
        code = error.code if isinstance(error, RequestError) else "processing_error"
        await self._client.send({"type": "error", "error": str(error), "code": code, "cause": error.code})

    def _append(self, data: bytes) -> None:
        if len(data) % 2:
            raise RequestError("`audio` must be 16-bit samples: an even number of bytes.", "invalid_audio")
        pcm = from_int16(data)
        self._queue.check_backlog(
            len(pcm) / SAMPLE_RATE + (0 if self._started else self._utterance.waiting_seconds)
        )
        self._utterance.write(pcm)

    def _commit(self, *, final: bool) -> None:
        if self._model is None:
            raise RequestError("Send session.update with a `model` first.", "model_not_validated")
        if not self._started:
            self._queue.check_backlog()
            self._queue.add(self._utterance, partial(self._report, self._utterance, self._model))
            self._started = True
        if final:
            self._utterance.end()
            self._utterance, self._started = Utterance(), False

    async def _report(self, utterance: Utterance, model: str) -> None:
        try:
            async for delta in utterance.transcribe(self._client, model, TranscribeOptions()):
                await self._client.send({"type": "transcription.delta", "delta": delta})
        except AntiphonError as error:
            await self.refuse(error, {})
            return
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        await self._client.send(
            {
                "type": "transcription.done",
                "text": utterance.text,
                "usage": usage,
                "warnings": utterance.warnings,
            }
        )
