"""OpenAI's input audio buffer: decodes a client's audio, and cuts it into turns for `server_vad`."""

import io
from dataclasses import dataclass
from typing import Literal

import numpy as np
import soundfile
from pydantic import Field

from speech.audio.pcm import from_int16, to_int16
from speech.audio.resample import Resampler
from speech.audio.spans import THRESHOLD
from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm
from speech.runtime.endpointing import Endpointer
from speech.server.api.realtime.openai import ClientFields

HELD_SECONDS = 60  # between turns, in case the client commits what was not taken for speech
_G711 = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_G711_RATE = 8000


class AudioFormat(ClientFields):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(default=24_000, ge=8000, le=48_000)

    @property
    def sample_rate(self) -> int:
        return _G711_RATE if self.type in _G711 else self.rate

    def seconds(self, data: bytes) -> float:
        return len(data) / (1 if self.type in _G711 else 2) / self.sample_rate

    def decode(self, data: bytes) -> Pcm:
        if self.type not in _G711:
            return from_int16(data)
        raw = {"format": "RAW", "subtype": _G711[self.type], "samplerate": _G711_RATE, "channels": 1}
        return soundfile.read(io.BytesIO(data), dtype="float32", **raw)[0]

    def encode(self, pcm: Pcm) -> bytes:
        if self.type not in _G711:
            return to_int16(pcm).tobytes()
        soundfile.write(data := io.BytesIO(), to_int16(pcm), _G711_RATE, _G711[self.type], format="RAW")
        return data.getvalue()


class TurnDetection(ClientFields):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float = Field(default=THRESHOLD, ge=0, le=1)
    prefix_padding_ms: int = Field(default=300, ge=0, le=10_000)
    silence_duration_ms: int = Field(default=500, ge=0, le=60_000)


@dataclass(frozen=True)
class Edge:
    starts: bool  # else the turn stops here
    ms: int  # from the start of the session


class InputBuffer:
    """For one socket. What it gives out is at 16 kHz."""

    def __init__(self) -> None:
        self._rate = SAMPLE_RATE  # the client's
        self._resampler = Resampler(self._rate, SAMPLE_RATE)
        self._endpointer: Endpointer | None = None
        self._samples = 0
        self._in_turn = False

    def append(self, data: bytes, format: AudioFormat, detection: TurnDetection | None) -> list[Edge | Pcm]:
        """The edges of turns and the audio between them, in order. Blocks."""
        if format.sample_rate != self._rate:
            self._rate, self._resampler = format.sample_rate, Resampler(format.sample_rate, SAMPLE_RATE)
        pcm = self._resampler(format.decode(data))
        parts: list[Edge | Pcm] = self._cut(pcm, detection) if detection else [self._release(), pcm]
        self._samples += len(pcm)
        return parts

    def flush(self) -> Pcm:
        """The audio that no turn has had yet. The next speech starts a new turn."""
        tail, self._resampler = self._resampler.flush(), Resampler(self._rate, SAMPLE_RATE)
        self._samples += len(tail)
        return np.concatenate([self._release(), tail])

    def _release(self) -> Pcm:
        endpointer, self._endpointer, self._in_turn = self._endpointer, None, False
        return endpointer.audio.pcm if endpointer else np.empty(0, np.float32)

    def _cut(self, pcm: Pcm, detection: TurnDetection) -> list[Edge | Pcm]:
        if self._endpointer is None:
            self._endpointer = Endpointer(min_speech=0)
            self._endpointer.skip(self._samples)
        endpointer, silence = self._endpointer, detection.silence_duration_ms / 1000
        endpointer.threshold, endpointer.min_pause = detection.threshold, silence  # so each span is a turn
        endpointer.hear(pcm)
        parts: list[Edge | Pcm] = []
        for span in endpointer.speech:
            if not self._in_turn:
                endpointer.take(until=span.start - detection.prefix_padding_ms / 1000)
                parts.append(Edge(True, round(endpointer.audio.start * 1000)))
            self._in_turn = endpointer.now - span.end <= silence
            parts.append(endpointer.take(until=min(span.end + silence, endpointer.now)))
            if not self._in_turn:
                parts.append(Edge(False, round(endpointer.audio.start * 1000)))
                endpointer.forget(before=endpointer.audio.start)
        if not self._in_turn:
            endpointer.forget(before=endpointer.now - HELD_SECONDS)
        return parts
