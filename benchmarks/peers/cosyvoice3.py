"""CosyVoice3's cached flow against the publisher's way of streaming, which is not on PyPI.

The baseline is our own network on the publisher's schedule, so the ratio shows the cache alone.
"""

from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.measure import Setup, Timing, Timings, noise, repeat, weight_bytes
from speech.engine import Engine
from speech.layers.attention import AttentionMetadata, attention_bias
from speech.layers.conv import ConvState
from speech.models.cosyvoice3.batch import Token2Wav
from speech.models.cosyvoice3.checkpoint import load_config, load_flow
from speech.models.cosyvoice3.config import EULER_STEPS, FRAMES_PER_TOKEN, MEL_BANDS, SPEECH_TOKENS
from speech.models.cosyvoice3.flow import FlowSolver, VoicePrompt
from speech.runtime.context import Context
from tests.support.cases import case

PEER = "our own flow, solving the whole prefix at each hop"
CASES = ("published", "wide", "tiny")
STREAM = "the flow alone, streaming 20 s after a new 10 s prompt"
TARGETS = {STREAM: 3}
PROMPT_TOKENS, SPOKEN_TOKENS = 250, 500
WIDE_BLOCKS = 2  # `wide` is `published` with only these first blocks of the DiT
LONGEST_HOP = 4  # chunks; the publisher's hops double up to this


def prepare(size: str) -> Path:
    return case("cosyvoice3", "published" if size == "wide" else size).folder


def _load(setup: Setup) -> tuple[FlowSolver, VoicePrompt, list[int]]:
    config = load_config(setup.folder).flow
    flow = load_flow(setup.folder / "flow.pt", config, setup.placement)
    if setup.case == "wide":
        del flow.dit.blocks[WIDE_BLOCKS:]
    tokens = np.random.default_rng(0).integers(SPEECH_TOKENS, size=PROMPT_TOKENS + SPOKEN_TOKENS).tolist()
    mel = noise(PROMPT_TOKENS * FRAMES_PER_TOKEN * MEL_BANDS).reshape(-1, MEL_BANDS)
    voice = VoicePrompt("voice", tokens[:PROMPT_TOKENS], mel, noise(config.speaker_dim))
    return FlowSolver(flow, 1), voice, tokens[PROMPT_TOKENS:]


def ours(setup: Setup) -> Timings:
    slots, voice, spoken = _load(setup)

    async def speech() -> AsyncGenerator[int]:
        for token in spoken:
            yield token

    async def stream(context: Context) -> None:
        hops = Token2Wav(context, SimpleNamespace(flow=slots, vocoder=None), 0, voice).streamed_mel(speech())
        assert sum([len(mel) async for mel, _ in hops]) == len(spoken) * FRAMES_PER_TOKEN

    with Engine() as engine:
        seconds = repeat(lambda: engine.run(stream).result(), 1, 0)
    passes = EULER_STEPS * (PROMPT_TOKENS + SPOKEN_TOKENS) / slots.flow.config.chunk_tokens
    note = f"{len(slots.flow.dit.blocks)} blocks in the DiT"
    return {STREAM: Timing(seconds, passes * weight_bytes(slots.flow.dit), note)}


def peer(setup: Setup) -> Timings:
    slots, voice, spoken = _load(setup)
    tokens, ends = voice.tokens + spoken, list(_hop_ends(slots.flow.config.chunk_tokens))
    seconds = repeat(lambda: [_solve_prefix(slots, voice, tokens, end) for end in ends], 1, 0)
    return {STREAM: Timing(seconds, note=f"{len(ends)} hops, {sum(ends):,} tokens solved")}


def _hop_ends(chunk_tokens: int) -> Iterator[int]:
    end, chunks = PROMPT_TOKENS, 1
    while (end := end + chunks * chunk_tokens) < PROMPT_TOKENS + SPOKEN_TOKENS:
        yield end
        chunks = min(2 * chunks, LONGEST_HOP)
    yield PROMPT_TOKENS + SPOKEN_TOKENS


def _solve_prefix(slots: FlowSolver, voice: VoicePrompt, tokens: list[int], end: int) -> Tensor:
    dit, frames = slots.flow.dit, end * FRAMES_PER_TOKEN
    mel, conditions = slots.noise[None, :frames], slots.conditions(voice, tokens, 0, frames)[None]
    positions = torch.arange(frames)[None]
    chunks = positions // dit.config.chunk_frames
    metadata = AttentionMetadata(
        dit.rotation(positions), attention_bias((chunks <= chunks.T)[None], 1, conditions.dtype)
    )
    for step in range(EULER_STEPS):
        x = dit.enter(mel, conditions, ConvState.of(dit, 2))
        for block in dit.blocks:
            x = block(x, step, metadata)
        mel = mel + dit.change(dit.velocities(x, step), step)
    return mel[0]
