"""Voxtral Realtime against `transformers`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers.measure import Setup, Timing, Timings, fill, noise, repeat, weight_bytes
from speech.audio.clip import Clip
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Pcm
from speech.models.voxtral.batch import BLOCK, LiveBatch, StepInput
from speech.models.voxtral.config import (
    DEFAULT_DELAY,
    ENCODER_STRIDE,
    FLUSH,
    FRAME,
    LEFT_PAD,
    MEL_WINDOW,
    SAMPLE_RATE,
    START,
    WAIT,
)
from speech.models.voxtral.transcriber import EXCERPT_SECONDS
from speech.runtime.context import Context
from tests.support import jobs
from tests.support.cases import case

PEER = "transformers"
CASES = ("wide", "published", "tiny")
STEP, FILE = "a live step with full windows", "a 5-minute file"
TARGETS = {STEP: 1.5, FILE: 3}
STEPS = 40
STEPS_SO_FAR = 9000  # more than either window holds
FILE_SECONDS, PEER_FILE_SECONDS = 300, 30


def prepare(size: str) -> Path:
    return case("voxtral", size).folder


def _recording(seconds: int) -> Pcm:
    pcm = case("voxtral", "tiny").tensors["audio"].numpy() / np.float32(32768)
    return np.resize(pcm, seconds * SAMPLE_RATE)


def _padded(seconds: int) -> Pcm:
    return np.pad(_recording(seconds), (LEFT_PAD * FRAME, (1 + DEFAULT_DELAY + FLUSH) * FRAME))


def ours(setup: Setup) -> Timings:
    async def borrow(context: Context) -> LiveBatch:
        async with context.borrow("voxtral") as model:
            return model.live

    clip = Clip(_recording(FILE_SECONDS), SAMPLE_RATE)
    with Engine(Settings({"voxtral": ModelSettings(setup.folder, "cpu", setup.dtype, 1, "none")})) as engine:
        live = engine.run(borrow).result()
        step = engine.run(lambda context: context.step(_steps, live)).result()
        file = repeat(lambda: list(jobs.transcribe(engine, None, "voxtral", clip)), 1, 0)
    encoder_passes, decoder_passes = len(clip.pcm) / FRAME / BLOCK, EXCERPT_SECONDS * SAMPLE_RATE / FRAME
    bytes_read = encoder_passes * weight_bytes(live.network.encoder) + decoder_passes * _decoder_bytes(live)
    return {STEP: step, FILE: Timing(file, bytes_read, "the whole file")}


def _decoder_bytes(live: LiveBatch) -> int:
    decoder = live.network.decoder
    return weight_bytes(decoder.transformer) + decoder.embedding.weight.nbytes


def _steps(live: LiveBatch) -> Timing:
    live.reset(0, DEFAULT_DELAY)
    cached = fill(live.state.encoder.cache, ENCODER_STRIDE * STEPS_SO_FAR) + fill(
        live.state.decoder.cache, STEPS_SO_FAR
    )
    seconds = repeat(partial(live.advance, [StepInput(0, STEPS_SO_FAR, WAIT, noise(FRAME))]), STEPS)
    return Timing(seconds, weight_bytes(live.network.encoder) + _decoder_bytes(live) + cached)


def peer(setup: Setup) -> Timings:
    from transformers import VoxtralRealtimeFeatureExtractor, VoxtralRealtimeForConditionalGeneration

    dtype = setup.placement.dtype
    model = VoxtralRealtimeForConditionalGeneration.from_pretrained(setup.folder, dtype=dtype)
    model.generation_config.eos_token_id = None  # seeded weights could end the file early
    extractor = VoxtralRealtimeFeatureExtractor.from_pretrained(setup.folder)
    chunk, caches = noise(FRAME + MEL_WINDOW), {}

    def hear(pcm: Pcm, *, center: bool) -> dict[str, Any]:
        mel = extractor(pcm, sampling_rate=SAMPLE_RATE, center=center, return_tensors="pt").input_features
        return {"input_features": mel.to(dtype), "num_delay_tokens": DEFAULT_DELAY}

    def step() -> int:
        output = model(torch.tensor([[WAIT]]), use_cache=True, **hear(chunk, center=False), **caches)
        caches.update({name: output[name] for name in ("cache", "encoder_cache", "padding_cache")})
        return output.logits.argmax().item()

    def transcribe() -> None:
        padded = _padded(PEER_FILE_SECONDS)
        prompt = torch.tensor([[START] + [WAIT] * (LEFT_PAD + DEFAULT_DELAY)])
        tokens = model.generate(input_ids=prompt, **hear(padded, center=True))
        assert tokens.shape[1] >= len(padded) // FRAME

    step()
    for name, stride in (("cache", 1), ("encoder_cache", ENCODER_STRIDE)):
        for layer in caches[name].layers:
            _, heads, _, size = layer.keys.shape
            layer.keys, layer.values = torch.randn(2, 1, heads, layer.sliding_window - 1, size, dtype=dtype)
            layer.cumulative_length = stride * STEPS_SO_FAR
    steps = repeat(step, STEPS)
    scale = len(_padded(FILE_SECONDS)) / len(_padded(PEER_FILE_SECONDS))
    note = f"extrapolated by its number of steps from {PEER_FILE_SECONDS} s, in which the caches stay shorter"
    return {STEP: Timing(steps), FILE: Timing([scale * repeat(transcribe, 1, 0)[0]], note=note)}
