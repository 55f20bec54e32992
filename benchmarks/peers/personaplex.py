"""PersonaPlex against `moshi`, set up as NVIDIA's fork is: 16 depformer steps, and a stepped prompt."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.peers.measure import Setup, Timing, Timings, fill, noise, repeat, weight_bytes
from benchmarks.peers.mimi import moshi_mimi
from speech.engine import Engine, ModelSettings, Settings
from speech.events import Ready
from speech.layers.weights import read_config
from speech.models.mimi.network import CODEBOOKS, FRAME_SAMPLES
from speech.models.options import DEFAULT_PERSONA, TalkOptions
from speech.models.personaplex import presets
from speech.models.personaplex.batch import CallBatch, CallSlot
from speech.models.personaplex.checkpoint import STORED_DEPTH_STEPS, load_presets
from speech.models.personaplex.config import LmConfig
from speech.models.personaplex.prompt import preset_prompt
from speech.models.personaplex.tokenizer import Tokenizer
from speech.runtime.context import Context
from tests.support import jobs
from tests.support.cases import case

PEER = "moshi with 16 depformer steps, without torch.compile"
CASES = ("wide", "published", "tiny")
FIRST, REPEATED = "connect to ready", "connect to ready, same voice and persona again"
EARLY, FULL = "a frame with 200 in the cache", "a frame with a full cache"
TARGETS = {FIRST: 10, REPEATED: None, EARLY: 1.5, FULL: 1.15}
CACHED = {EARLY: 200, FULL: 3000}
FRAMES, CALLS = 30, 5


def prepare(size: str) -> Path:
    return case("personaplex", size).folder


def ours(setup: Setup) -> Timings:
    settings = Settings({"personaplex": ModelSettings(setup.folder, "cpu", setup.dtype, 1, "none")})
    numbers = count()

    def connect(persona: str) -> None:
        with jobs.talk(engine, TalkOptions(persona, transcriber=None), "personaplex") as call:
            next(event for event in call if isinstance(event, Ready))

    def hung_up(connecting: Callable[[], None]) -> list[float]:
        """The frame that follows `Ready` is over before the next call is timed."""
        seconds = []
        for _ in range(1 + CALLS):
            seconds += repeat(connecting, 1, 0)
            engine.run(idle).result()
        return seconds[1:]

    async def idle(context: Context) -> CallBatch:
        async with context.borrow("personaplex") as model, model.slots.take(wait=True):
            return model.batch

    with Engine(settings) as engine:
        first = hung_up(lambda: connect(f"{DEFAULT_PERSONA}{next(numbers)}"))
        repeated = hung_up(lambda: connect(DEFAULT_PERSONA))
        batch = engine.run(idle).result()
        timings = {FIRST: Timing(first, weight_bytes(batch.lm.temporal)), REPEATED: Timing(repeated)}
        for figure, length in CACHED.items():
            timings[figure] = engine.run(lambda context, n=length: context.step(_frames, batch, n)).result()
    return timings


def _frames(batch: CallBatch, cached: int) -> Timing:
    call = CallSlot(0, TalkOptions(seed=0), cached)
    bytes_read = weight_bytes(batch.lm, batch.mimi) + fill(batch.state.temporal, cached)
    return Timing(repeat(partial(batch.advance, [(call, noise(FRAME_SAMPLES))]), FRAMES), bytes_read)


def peer(setup: Setup) -> Timings:
    mimi, lm = moshi_mimi(setup.folder), _moshi_lm(setup)
    from moshi.models import LMGen

    # With 16 steps it predicts the user's codes too, which are then overruled.
    heard = torch.zeros(1, CODEBOOKS, dtype=torch.int64)
    generator = LMGen(lm, on_audio_hook=lambda codes: codes[:, CODEBOOKS:].copy_(heard))
    pcm, no_codes = torch.from_numpy(noise(FRAME_SAMPLES))[None, None], heard[:, :0, None]
    persona = Tokenizer(setup.folder).persona_ids(DEFAULT_PERSONA)
    steps = preset_prompt(load_presets(setup.folder)[presets.DEFAULT], persona).length

    def frame() -> Tensor | None:
        heard.copy_(mimi.encode(pcm)[..., 0])
        tokens = generator.step(no_codes)
        return None if tokens is None else mimi.decode(tokens[:, 1 : 1 + CODEBOOKS])

    with mimi.streaming(1), generator.streaming(1):
        connect = sum(repeat(lambda: generator.step(no_codes), steps))
        timings = dict.fromkeys((FIRST, REPEATED), Timing([connect], note=f"{steps} steps of the prompt"))
        for figure, length in CACHED.items():
            for layer in lm.transformer.layers:
                state = layer.self_attn._streaming_state
                state.offset.fill_(length)
                state.kv_cache.end_offset.fill_(length)
                state.kv_cache.cache.normal_()
            timings[figure] = Timing(repeat(frame, FRAMES))
    return timings


def _moshi_lm(setup: Setup) -> Any:
    from moshi.models import loaders

    config = LmConfig(**read_config(setup.folder / "config.json").get("lm", {}))
    sizes = dict(vars(config))
    # It makes a gated layer two thirds as wide as it is told.
    sizes["hidden_scale"] = 1.5 * sizes.pop("ffn_hidden") / config.dim
    sizes["depformer_dim_feedforward"] = 3 * sizes.pop("depformer_ffn_hidden") // 2
    return loaders.get_moshi_lm(
        setup.folder / "model.safetensors",
        dtype=setup.placement.dtype,
        lm_kwargs_overrides=sizes | {"dep_q": STORED_DEPTH_STEPS},
    )
