"""The large models on a GPU, beside their targets for an H100 at the published sizes.

It builds seeded checkpoints where it runs, one at a time (17 GB of disk at most), and needs only torch,
numpy and safetensors. Each figure includes the copies to and from the device.
"""

import asyncio
import gc
import json
import shutil
import time
from argparse import ArgumentParser
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers.measure import bandwidth, fill, noise, repeat, weight_bytes
from speech.errors import AntiphonError
from speech.events import Pcm
from speech.layers.placement import DTYPES, Placement
from speech.layers.transformer import TransformerConfig
from speech.models.cosyvoice3 import talking
from speech.models.cosyvoice3.flow import FRAMES_PER_TOKEN, MEL_BANDS, FlowConfig, load_flow
from speech.models.cosyvoice3.rendering import Rendition
from speech.models.cosyvoice3.solver import FlowSlots, VoicePrompt
from speech.models.cosyvoice3.talker import FIRST_TEXT, Sampler, TalkerConfig, load_talker
from speech.models.cosyvoice3.vocoder import VocoderConfig, load_vocoder
from speech.models.cosyvoice3.waveform import VocoderSlots
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.mimi.network import FRAME_SAMPLES
from speech.models.options import TalkOptions
from speech.models.personaplex.batch import CallBatch, CallSlot
from speech.models.personaplex.checkpoint import load_language_model
from speech.models.voxcpm2.generator import Generator, Prompt, Take
from speech.models.voxtral.batches import LiveBatch, Turn
from speech.models.voxtral.config import DEFAULT_DELAY, ENCODER_STRIDE, FRAME, WAIT
from speech.models.voxtral.network import Voxtral
from speech.models.voxtral.opening import Opening
from speech.runtime.context import FRAME_SECONDS
from tests.support.cases import case

CALLS, STREAMS = 32, 48
STEPS_SO_FAR = 9000  # more than any window holds
VOICE_SECONDS, SPEECH_SECONDS, TEXT_TOKENS = 10, 4, 50
SPEECH_TOKEN_RATE = 25
# What `cosyvoice3.config` reads from each case's YAML, which would take another library.
COSYVOICE3_SIZES = Path(__file__).with_name("cosyvoice3_sizes.json")


@dataclass(frozen=True)
class Figure:
    name: str
    values: Sequence[float]
    target: float
    unit: str = " ms"
    judged_at: int = 50  # percentile
    bytes_read: int = 0

    @classmethod
    def of_seconds(cls, name: str, seconds: Sequence[float], target_ms: float, **details: int) -> "Figure":
        return cls(name, [1000 * each for each in seconds], target_ms, **details)

    def describe(self, bytes_per_second: float) -> str:
        median, p99, judged = np.percentile(self.values, [50, 99, self.judged_at])
        floor = f", bandwidth floor {1000 * self.bytes_read / bytes_per_second:.1f} ms"
        return (
            f"{self.name}: median {median:.3f}{self.unit}, p99 {p99:.3f}{self.unit}"
            f"{floor if self.bytes_read else ''} "
            f"(target {self.target:g}{self.unit}: {'met' if judged <= self.target else 'MISSED'})"
        )


class Alone:
    """A `Context` for a stream that has the device to itself."""

    async def emit(self, event: object) -> None:
        pass

    async def step(self, call: Callable[..., Any], *args: Any) -> Any:
        return call(*args)

    work = step

    @contextmanager
    def join_batch(
        self, batch: Callable[[list[Any]], Sequence[Any]]
    ) -> Iterator[Callable[[Any], Awaitable[Any]]]:
        async def advance(item: Any) -> Any:
            return batch([item])[0]

        yield advance


def personaplex(folder: Path, size: str, placement: Placement, repeats: int) -> Iterator[Figure]:
    lm, mimi = load_language_model(folder, placement), load_mimi(folder / CODEC_FILE, placement)
    for calls, target_ms in ((1, 12), (CALLS, 40)):
        batch = CallBatch(lm, mimi, calls)
        batch.capture(batch.shapes()[0])
        bytes_read = weight_bytes(lm, mimi) + fill(batch.state.temporal, STEPS_SO_FAR)
        turns = [(CallSlot(slot, TalkOptions(), STEPS_SO_FAR), noise(FRAME_SAMPLES)) for slot in range(calls)]
        seconds = repeat(partial(batch.advance, turns), repeats)
        name = f"PersonaPlex, a frame of {calls} at once with full caches"
        yield Figure.of_seconds(name, seconds, target_ms, bytes_read=bytes_read)


def voxtral(folder: Path, size: str, placement: Placement, repeats: int) -> Iterator[Figure]:
    network = Voxtral.load(folder, placement)
    live = LiveBatch(network, Opening(network), replace(placement, slots=STREAMS))
    live.capture(live.shapes()[0])
    for slot in range(STREAMS):
        live.reset(slot, DEFAULT_DELAY)
    cached = fill(live.encoder.cache, ENCODER_STRIDE * STEPS_SO_FAR) + fill(live.decoder.cache, STEPS_SO_FAR)
    bytes_read = weight_bytes(network) + network.decoder.embedding.weight.nbytes + cached
    turns = [Turn(slot, STEPS_SO_FAR, WAIT, noise(FRAME)) for slot in range(STREAMS)]
    seconds = repeat(partial(live.advance, turns), repeats)
    name = f"Voxtral, a step of {STREAMS} streams with full windows, on time if its p99 fits a frame"
    yield Figure.of_seconds(name, seconds, 1000 * FRAME_SECONDS, judged_at=99, bytes_read=bytes_read)


def voxcpm2(folder: Path, size: str, placement: Placement, repeats: int) -> Iterator[Figure]:
    context = Alone()
    generator = asyncio.run(Generator.load(context, folder, placement))
    clip = noise(VOICE_SECONDS * generator.config.vae.input_rate)
    voice = [
        asyncio.run(read(context, clip)) for read in (generator.read_reference, generator.read_continued)
    ]
    prompt = Prompt(list(range(TEXT_TOKENS)), *voice)
    room = generator.config.positions - prompt.length

    async def speak() -> AsyncGenerator[Pcm]:
        async with aclosing(generator.generate(context, prompt, Take(0, room, room))) as speech:
            async for patch in speech:
                yield patch.pcm

    yield from _speech_figures("VoxCPM2", speak, generator.config.vae.output_rate, repeats, 0.06, 60)


def cosyvoice3(folder: Path, size: str, placement: Placement, repeats: int) -> Iterator[Figure]:
    talker_config, flow_config, vocoder_config = cosyvoice3_configs(size)
    talker = talking.TalkerSlots(load_talker(folder / "llm.pt", talker_config, placement), 1)
    flow = FlowSlots(load_flow(folder / "flow.pt", flow_config, placement), 1)
    vocoder = VocoderSlots(
        load_vocoder(folder / "hift.pt", vocoder_config, placement), 1, flow_config.chunk_frames
    )
    for part in (talker, flow, vocoder):
        for capture in part.captures():
            capture()
    tokens, text = list(range(VOICE_SECONDS * SPEECH_TOKEN_RATE)), [FIRST_TEXT] * TEXT_TOKENS
    mel = noise(len(tokens) * FRAMES_PER_TOKEN * MEL_BANDS).reshape(-1, MEL_BANDS)
    voice, context = VoicePrompt("voice", tokens, mel, noise(flow_config.speaker_dim)), Alone()

    def speak() -> AsyncGenerator[Pcm]:
        prompt = talking.Prompt([], speech=tokens, counted=talking.CAPACITY)  # so that it cannot stop early
        speech = talking.Utterance(context, talker, 0, 0).of_text(prompt, text)
        return Rendition(context, flow, vocoder, 0, voice).audio(speech, 1)

    yield from _speech_figures("CosyVoice3", speak, vocoder_config.sample_rate, repeats, 0.08, 150)


def cosyvoice3_configs(size: str) -> tuple[TalkerConfig, FlowConfig, VocoderConfig]:
    sizes = json.loads(COSYVOICE3_SIZES.read_text())[size]
    stack, sampler = sizes["talker"]["stack"], sizes["talker"]["sampler"]
    parts = {"stack": TransformerConfig(**stack, biases=frozenset({"qkv"})), "sampler": Sampler(**sampler)}
    return (
        TalkerConfig(**sizes["talker"] | parts),
        FlowConfig(**sizes["flow"]),
        VocoderConfig(**sizes["vocoder"]),
    )


def _speech_figures(
    title: str,
    speak: Callable[[], AsyncGenerator[Pcm]],
    rate: int,
    repeats: int,
    factor: float,
    first_ms: float,
) -> Iterator[Figure]:
    async def request() -> tuple[float, float]:
        started, waits, samples = time.perf_counter(), [], 0
        async with aclosing(speak()) as chunks:
            while samples < SPEECH_SECONDS * rate:
                samples += len(await anext(chunks))
                waits.append(time.perf_counter() - started)
        return waits[0], waits[-1] * rate / samples

    # The first request warms up, and leaves the voice prepared.
    firsts, factors = zip(*[asyncio.run(request()) for _ in range(2 + repeats // 10)][1:], strict=True)
    yield Figure(f"{title}, real-time factor over the first {SPEECH_SECONDS} s", factors, factor, unit="")
    yield Figure.of_seconds(f"{title}, first audio for a saved voice of {VOICE_SECONDS} s", firsts, first_ms)


ROWS = {row.__name__: row for row in (personaplex, voxtral, voxcpm2, cosyvoice3)}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", choices=DTYPES)
    parser.add_argument("--case", choices=("tiny", "published"), default="published")
    parser.add_argument("--repeats", type=int, default=200, help="frames; a tenth as many speech requests")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row named {min(unknown)}")
    try:
        placement = replace(Placement.choose(arguments.device, arguments.dtype), slots=1)
    except AntiphonError as error:
        parser.error(str(error))
    device, on_gpu = placement.device, placement.device.type == "cuda"
    bytes_per_second = bandwidth(device)
    print(
        f"{torch.cuda.get_device_name(device) if on_gpu else device}, torch {torch.__version__}, "
        f"{placement.dtype}, {arguments.case} checkpoints, {bytes_per_second / 1e9:,.0f} GB/s measured"
    )
    torch.set_grad_enabled(False)
    for name in dict.fromkeys(arguments.rows or ROWS):
        folder = case(name, arguments.case).folder
        try:
            for figure in ROWS[name](folder, arguments.case, placement, arguments.repeats):
                print(figure.describe(bytes_per_second), flush=True)
        except torch.OutOfMemoryError:
            print(f"{name}: the rest does not fit in this device's memory")
        shutil.rmtree(folder)
        gc.collect()
        if on_gpu:
            print(f"{name}: at most {torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB on the device")
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)


if __name__ == "__main__":
    main()
