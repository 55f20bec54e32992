"""VoxCPM2 against OpenBMB's `voxcpm`. A saved voice is a clip with its words, which both read twice:
as a reference, and as speech to continue."""

import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any
from unittest import mock

import soundfile
from torch import nn

from benchmarks.peers.measure import Setup, Timing, Timings, noise, repeat, weight_bytes
from speech.engine import Engine, ModelSettings, Settings
from speech.models.options import Reference, SpeakOptions
from speech.models.voxcpm2.batch import DEFAULT_STEPS, Prompt, SamplingParams
from speech.runtime.context import Context
from tests.support.cases import case

PEER = "voxcpm"
CASES = ("published", "wide", "tiny")
SECOND = "a second of speech (1,000 ms is a real-time factor of 1)"
FIRST, FIRST_KEPT = "first audio for a saved voice", "the same, if the peer is made to keep the encoded clip"
TARGETS = {SECOND: 1.5, FIRST: 3, FIRST_KEPT: None}
PATCHES, REQUESTS = 8, 2
CLIP_RATE, CLIP_SECONDS = 16_000, 6
TRANSCRIPT, TEXT = "This is how I sound.", "The keeper walks along the wall."


def prepare(size: str) -> Path:
    return case("voxcpm2", size).folder


def ours(setup: Setup) -> Timings:
    options = SpeakOptions(Reference(noise(CLIP_SECONDS * CLIP_RATE), CLIP_RATE, TRANSCRIPT), seed=0)

    async def job(context: Context) -> Timings:
        async with context.borrow("voxcpm2") as model:
            params = SamplingParams(seed=0, longest=2 + PATCHES, shortest=2 + PATCHES)
            patches = model.generator.generate(context, Prompt(model.tokenizer.encode(TEXT)), params)
            waits, patch = await _waits(patches, params.longest)
            first = [
                (await _waits(model.speak(context, TEXT, options), 1))[0][0] for _ in range(1 + REQUESTS)
            ]
        network, rate = model.generator.network, model.sample_rate / len(patch.pcm)
        further_passes = len(network.flow.schedule(DEFAULT_STEPS)) - 1
        per_patch = weight_bytes(network, model.generator.vae.decoder)
        per_patch += further_passes * weight_bytes(network.flow.dit)
        saved = Timing(first[1:], per_patch)
        return {
            SECOND: Timing([rate * s for s in waits[2:]], rate * per_patch),
            FIRST: saved,
            FIRST_KEPT: saved,
        }

    with Engine(Settings({"voxcpm2": ModelSettings(setup.folder, "cpu", setup.dtype, 1, "none")})) as engine:
        return engine.run(job).result()


async def _waits(chunks: AsyncGenerator[Any], count: int) -> tuple[list[float], Any]:
    """The seconds until each of the first chunks, and the last of them."""
    seconds = []
    async with aclosing(chunks):
        for _ in range(count):
            started = time.perf_counter()
            chunk = await anext(chunks)
            seconds.append(time.perf_counter() - started)
    return seconds, chunk


def peer(setup: Setup) -> Timings:
    from transformers import LlamaTokenizerFast  # noqa: F401  (first, so that it sees no torchaudio)

    # Only its older model uses torchaudio, whose wheel does not load beside a CPU build of torch.
    sys.modules["torchaudio"] = ModuleType("torchaudio")
    from voxcpm.model import voxcpm2

    # It would take its dtype from the checkpoint, and spend long on random weights that it overwrites.
    with (
        mock.patch.object(voxcpm2, "pick_runtime_dtype", return_value=setup.dtype),
        mock.patch.object(nn.Linear, "reset_parameters"),
    ):
        model = voxcpm2.VoxCPM2Model.from_local(str(setup.folder), optimize=False, device="cpu")
    with closing(model.generate_with_prompt_cache_streaming(TEXT, None, min_len=2 + PATCHES)) as patches:
        rate = model.sample_rate / next(patches)[0].shape[-1]
        second = [rate * seconds for seconds in repeat(lambda: next(patches), PATCHES, 1)]

    whole, kept = [], []
    with TemporaryDirectory() as scratch:
        clip = f"{scratch}/clip.wav"
        soundfile.write(clip, noise(CLIP_RATE // 2), CLIP_RATE)
        model.build_prompt_cache(reference_wav_path=clip)  # warms up the encoder and the file reader
        soundfile.write(clip, noise(CLIP_SECONDS * CLIP_RATE), CLIP_RATE)
        for _ in range(REQUESTS):  # the two calls that its public `generate_streaming` makes
            started = time.perf_counter()
            voice = model.build_prompt_cache(f"{TRANSCRIPT} ", clip, clip)
            with closing(model.generate_with_prompt_cache_streaming(TEXT, voice)) as patches:
                kept += repeat(patches.__next__, 1, 0)
                whole.append(time.perf_counter() - started)
    note = f"encodes the {CLIP_SECONDS} s clip for each request, as its public interface does"
    return {SECOND: Timing(second), FIRST: Timing(whole, note=note), FIRST_KEPT: Timing(kept)}
