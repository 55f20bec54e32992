"""The CAM++ speaker encoder on ONNX Runtime: speech becomes a point that stands for its voice."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speech.audio.resample import resample
from speech.audio.vad import SAMPLE_RATE
from speech.errors import ModelError
from speech.events import Pcm
from speech.layers.mel import speaker_fbank
from speech.models.catalogue import SPEAKER_MODEL_FILE
from speech.models.options import Arrays, Reference
from speech.models.references import VoiceCache
from speech.models.speakers.clustering import Embeddings, unit
from speech.runtime.context import Context

if TYPE_CHECKING:
    from speech.layers.placement import Placement

MIN_SAMPLES = 1600  # under 720 the network gives NaN
PEAK = 0.5  # the features ignore the level, except that quiet speech would sink under their floor
REFERENCE_SECONDS = 10


class SpeakerEncoder:
    def __init__(self, file: Path) -> None:
        import onnxruntime  # here, since the job imports this module and the page starts without it

        if not file.is_file():
            raise ModelError(f"The speaker model's folder, {file.parent}, has no {file.name}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the transcriber beside it needs the other cores
        self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self._voices = VoiceCache("speakers", file)

    def embed(self, pcm: Pcm) -> Embeddings:
        """`[192]`, of length 1. Blocks."""
        pcm = np.resize(pcm, max(len(pcm), MIN_SAMPLES)) * (PEAK / max(np.abs(pcm).max(initial=0), 1e-6))
        return unit(self._session.run(None, {"x": speaker_fbank(pcm)[None]})[0][0])

    async def embed_voice(self, context: Context, voice: Reference) -> Embeddings:
        """A saved voice keeps the result beside its clip."""

        def derive() -> Arrays:
            opening = voice.pcm[: REFERENCE_SECONDS * voice.sample_rate]
            return {"embedding": self.embed(resample(opening, voice.sample_rate, SAMPLE_RATE))}

        return (await self._voices.get(context, voice, lambda: context.work(derive)))["embedding"]


async def load(context: Context, folder: Path, placement: Placement) -> SpeakerEncoder:
    return await context.work(SpeakerEncoder, folder / SPEAKER_MODEL_FILE)
