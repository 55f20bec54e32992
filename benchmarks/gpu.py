"""The large models on a GPU, beside their targets for an H100 at the published sizes.

It builds seeded checkpoints where it runs, one at a time (17 GB of disk at most), and needs only torch,
triton, numpy and safetensors. Each figure includes the copies to and from the device. A row is judged by
its median, and streams are on time if the 99th percentile of their step fits in a frame.
"""

import asyncio
import gc
import operator
import os
import shutil
import time
from argparse import ArgumentParser
from bisect import bisect_left
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers.measure import bandwidth, noise, repeat, weight_bytes
from benchmarks.peers.mimi import moshi_mimi
from speech.errors import AntiphonError, ModelError
from speech.events import Pcm
from speech.layers.attention import RingCache
from speech.layers.placement import DTYPES, Placement
from speech.layers.weights import read_config
from speech.models.cosyvoice3 import batch as cosy
from speech.models.cosyvoice3.config import FIRST_TEXT, FRAMES_PER_TOKEN, MEL_BANDS
from speech.models.cosyvoice3.flow import VoicePrompt
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.mimi.network import CODEBOOKS, FRAME_SAMPLES
from speech.models.options import TalkOptions
from speech.models.personaplex.batch import CallBatch, CallSlot, CallState
from speech.models.personaplex.checkpoint import STORED_DEPTH_STEPS, load_language_model
from speech.models.personaplex.config import LmConfig
from speech.models.voxcpm2.batch import Generator, Prompt, SamplingParams
from speech.models.voxtral.batch import LiveBatch, PrefixCache, StepInput
from speech.models.voxtral.checkpoint import load_voxtral
from speech.models.voxtral.config import DEFAULT_DELAY, ENCODER_STRIDE, FRAME, WAIT
from speech.runtime.batch import BatchRunner
from speech.runtime.capture import capture_graphs
from speech.runtime.context import FRAME_SECONDS
from tests.support.bare import Alone, cosyvoice3_config, run
from tests.support.cases import case

CALLS, CALLS_ON_TIME, STREAMS_ON_TIME = 32, 112, 64
SHORT_WINDOW = 2048  # frames; 112 calls at the full window would not fit in 80 GB
STEPS_SO_FAR = 9000  # more than any window holds
SPARE_BYTES = 4 * 10**9  # of device memory that slots leave for activations and graphs
VOICE_SECONDS, SPEECH_SECONDS, TEXT_TOKENS = 10, 4, 50
SPEECH_TOKEN_RATE = 25


@dataclass(frozen=True)
class Setup:
    folder: Path
    size: str
    placement: Placement
    repeats: int
    bytes_per_second: float

    def slots(self, slot_bytes: int, target: int) -> int:
        """As many as fit, up to twice the target."""
        if self.placement.device.type != "cuda":
            return 4
        _free_memory()
        free = torch.cuda.mem_get_info(self.placement.device)[0] - SPARE_BYTES
        return max(1, min(free // slot_bytes, 2 * target))


def row(name: str, value: float, target: float, unit: str = "", note: str = "", *, more: bool = False) -> str:
    met = (operator.ge if more else operator.le)(value, target)
    return f"{name}: {value:.3g}{unit} (target {target:g}{unit}: {'met' if met else 'MISSED'}){note}"


def _spread(seconds: Sequence[float], runners: Iterable[BatchRunner[Any]]) -> str:
    fallen = "".join(f"; WITHOUT GRAPHS: {runner.fallback}" for runner in runners if runner.fallback)
    return f"; p99 {1000 * np.percentile(seconds, 99):.1f} ms{fallen}"


def _fill(cache: RingCache, length: int) -> int:
    """Make every slot seem to have seen `length` positions. Gives the bytes that one step then reads."""
    cache.position.fill_(length)
    for layer in cache.layers:
        layer.copy_(torch.randn(layer.shape[1:], device=layer.device).to(layer.dtype))
    return sum(layer.nbytes for layer in cache.layers)


def _time_steps(
    setup: Setup, runner: Any, inputs: list[Any], fill: Callable[[], object], count: int
) -> list[float]:
    """The seconds of each step of the first `count` slots, with full caches."""
    shape = runner.fit(range(count), STEPS_SO_FAR)
    if shape not in runner.graphs:
        runner.reset_slots()  # else capturing would save it to the host
        runner.capture(shape)
    fill()
    return repeat(partial(runner.advance, inputs[:count]), setup.repeats)


def _on_time(name: str, runner: BatchRunner[Any], timed: Callable[[int], list[float]], target: int) -> str:
    timed, counts = cache(timed), range(1, runner.slots + 1)
    most = bisect_left(counts, True, key=lambda count: np.percentile(timed(count), 99) > FRAME_SECONDS)
    note = f"{_spread(timed(max(most, 1)), [runner])}; {runner.slots} slots were made"
    return row(name, most, target, note=note, more=True)


def _calls(setup: Setup, batch: CallBatch) -> Callable[[int], list[float]]:
    frames = [
        (CallSlot(slot, TalkOptions(), STEPS_SO_FAR), noise(FRAME_SAMPLES)) for slot in range(batch.slots)
    ]
    return partial(_time_steps, setup, batch, frames, partial(_fill, batch.state.temporal, STEPS_SO_FAR))


def personaplex(setup: Setup) -> Iterator[str]:
    placement, dtype = setup.placement, str(setup.placement.dtype).removeprefix("torch.")
    mimi = load_mimi(setup.folder / CODEC_FILE, placement)

    def frame(name: str, calls: int, target_ms: float) -> tuple[str, float]:
        _free_memory()
        batch = CallBatch(lm, mimi, calls)
        seconds = _calls(setup, batch)(calls)
        floor = (weight_bytes(lm, mimi) + batch.state.temporal.nbytes) / setup.bytes_per_second
        median, note = (
            np.median(seconds),
            f"{_spread(seconds, [batch])}; bandwidth floor {1000 * floor:.1f} ms",
        )
        return row(f"PersonaPlex, a frame of {name}", 1000 * median, target_ms, " ms", note), median

    def load(**changes: Any) -> Any:
        _free_memory()
        return load_language_model(setup.folder, replace(placement, **changes))

    theirs = np.median(_moshi_frames(setup)) if find_spec("moshi") else None
    lm = load()
    line, ours = frame(f"1 call in {dtype}", 1, 7.5)
    yield line
    if theirs:
        yield row(
            "PersonaPlex, speed over moshi's", theirs / ours, 1.5, note=f"; {1000 * theirs:.1f} ms", more=True
        )
    else:
        yield "PersonaPlex, speed over moshi's: not measured, since moshi is not installed (target 1.5)"
    yield frame(f"{CALLS} calls with full caches", CALLS, 35)[0]
    lm = None
    lm = load(quantize="int8")
    yield frame("1 call with int8 weights", 1, 7)[0]
    lm = None
    lm = load(quantize="int8", cache_dtype=torch.float8_e4m3fn, window=SHORT_WINDOW)
    batch = CallBatch(lm, mimi, setup.slots(CallState.new(lm, mimi, 0).slot_bytes, CALLS_ON_TIME))
    name = f"PersonaPlex, calls on time with 8-bit weights and cache, and a window of {lm.config.window}"
    yield _on_time(name, batch, _calls(setup, batch), CALLS_ON_TIME)


def _moshi_frames(setup: Setup) -> list[float]:
    """With its own CUDA graphs and `torch.compile`, and the 8 depformer steps that we run."""
    device = setup.placement.device
    if device.type != "cuda":
        os.environ["NO_TORCH_COMPILE"] = "1"  # on the CPU that needs a C++ compiler
    from moshi.models import LMGen, loaders

    sizes = vars(LmConfig(**read_config(setup.folder / "config.json").get("lm", {}))).copy()
    # It makes a gated layer two thirds as wide as it is told.
    sizes["hidden_scale"] = 1.5 * sizes.pop("ffn_hidden") / sizes["dim"]
    sizes["depformer_dim_feedforward"] = 3 * sizes.pop("depformer_ffn_hidden") // 2
    sizes["dep_q"] = STORED_DEPTH_STEPS
    path = setup.folder / "model.safetensors"
    lm = loaders.get_moshi_lm(path, device=device, dtype=setup.placement.dtype, lm_kwargs_overrides=sizes)
    lm.dep_q = CODEBOOKS
    mimi, generator = moshi_mimi(setup.folder).to(device), LMGen(lm)
    pcm = torch.from_numpy(noise(FRAME_SAMPLES))[None, None]

    def frame() -> None:
        if (tokens := generator.step(mimi.encode(pcm.to(device)))) is not None:
            mimi.decode(tokens[:, 1:]).cpu()

    with mimi.streaming(1), generator.streaming(1):  # it reads its whole cache, full or not
        return repeat(frame, setup.repeats, 10)


def voxtral(setup: Setup) -> Iterator[str]:
    network = load_voxtral(setup.folder, setup.placement)
    slot_bytes = network.encoder.new_state(0).slot_bytes + network.decoder.new_state(0).slot_bytes
    placement = replace(setup.placement, slots=setup.slots(slot_bytes, STREAMS_ON_TIME))
    live = LiveBatch(network, PrefixCache(network), placement)

    def fill() -> None:
        for slot in range(live.slots):
            live.reset(slot, DEFAULT_DELAY)
        _fill(live.state.encoder.cache, ENCODER_STRIDE * STEPS_SO_FAR)
        _fill(live.state.decoder.cache, STEPS_SO_FAR)

    inputs = [StepInput(slot, STEPS_SO_FAR, WAIT, noise(FRAME)) for slot in range(live.slots)]
    timed = partial(_time_steps, setup, live, inputs, fill)
    yield _on_time("Voxtral, streams on time with full windows", live, timed, STREAMS_ON_TIME)


def voxcpm2(setup: Setup) -> Iterator[str]:
    generator = run(Generator.load, setup.folder, setup.placement)
    run(capture_graphs, [generator.batch])
    clip = noise(VOICE_SECONDS * generator.config.vae.input_rate)
    voice = run(generator.read_reference, clip), run(generator.read_continued, clip)

    async def speak(text_tokens: int) -> AsyncGenerator[Pcm]:
        prompt = Prompt(list(range(text_tokens)), *voice)
        room = generator.config.positions - prompt.length
        async with aclosing(generator.generate(Alone(), prompt, SamplingParams(0, room, room))) as speech:
            async for patch in speech:
                yield patch.pcm

    yield from _speech(setup, "VoxCPM2", speak, generator.config.vae.output_rate, [generator.batch], 0.05, 60)


def cosyvoice3(setup: Setup) -> Iterator[str]:
    config = cosyvoice3_config(setup.size)
    generator = run(cosy.Generator.load, setup.folder / "llm.pt", config, setup.placement)
    run(capture_graphs, generator.runners)
    tokens = list(range(VOICE_SECONDS * SPEECH_TOKEN_RATE))
    mel = noise(len(tokens) * FRAMES_PER_TOKEN * MEL_BANDS).reshape(-1, MEL_BANDS)
    voice = VoicePrompt("voice", tokens, mel, noise(config.flow.speaker_dim))

    def speak(text_tokens: int) -> AsyncGenerator[Pcm]:
        prompt = cosy.Prompt([], speech=tokens, counted=cosy.CAPACITY)  # so that it cannot stop early
        speech = cosy.TalkerSequence(Alone(), generator.talker, 0, 0).of_text(
            prompt, [FIRST_TEXT] * text_tokens
        )
        return cosy.Token2Wav(Alone(), generator, 0, voice).audio(speech, 1)

    yield from _speech(setup, "CosyVoice3", speak, config.vocoder.sample_rate, generator.runners, 0.08, 150)


def _speech(
    setup: Setup,
    title: str,
    speak: Callable[[int], AsyncGenerator[Pcm]],
    rate: int,
    runners: Iterable[BatchRunner[Any]],
    factor: float,
    first_ms: float,
) -> Iterator[str]:
    async def request(text_tokens: int) -> tuple[float, float]:
        started, waits, samples = time.perf_counter(), [], 0
        async with aclosing(speak(text_tokens)) as chunks:
            while samples < SPEECH_SECONDS * rate:
                samples += len(await anext(chunks))
                waits.append(time.perf_counter() - started)
        return waits[0], waits[-1] * rate / samples

    # The first request warms up, and leaves the voice prepared. Each has a new length, as users' texts do.
    lengths = range(TEXT_TOKENS, TEXT_TOKENS + 2 + setup.repeats // 10)
    firsts, factors = zip(*[asyncio.run(request(length)) for length in lengths][1:], strict=True)
    yield row(f"{title}, real-time factor over the first {SPEECH_SECONDS} s", np.median(factors), factor)
    name = f"{title}, first audio for a saved voice of {VOICE_SECONDS} s"
    yield row(name, 1000 * np.median(firsts), first_ms, " ms", _spread(firsts, runners))


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


ROWS = {rows.__name__: rows for rows in (personaplex, voxtral, voxcpm2, cosyvoice3)}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", choices=DTYPES)
    parser.add_argument("--kernels", choices=("auto", "on", "off"), default="auto")
    parser.add_argument("--case", choices=("tiny", "published"), default="published")
    parser.add_argument("--repeats", type=int, default=200, help="frames; a tenth as many speech requests")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(ROWS):
        parser.error(f"there is no model named {min(unknown)}")
    try:
        placement = replace(
            Placement.choose(arguments.device, arguments.dtype), slots=1, kernels=arguments.kernels
        )
    except AntiphonError as error:
        parser.error(str(error))
    device, on_gpu = placement.device, placement.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device.index or 0)
    bytes_per_second = bandwidth(device)
    print(
        f"{torch.cuda.get_device_name(device) if on_gpu else device}, torch {torch.__version__}, "
        f"{placement.dtype}, {arguments.case} checkpoints, {bytes_per_second / 1e9:,.0f} GB/s measured"
    )
    torch.set_grad_enabled(False)
    for name in dict.fromkeys(arguments.models or ROWS):
        setup = Setup(
            case(name, arguments.case).folder, arguments.case, placement, arguments.repeats, bytes_per_second
        )
        try:
            for line in ROWS[name](setup):
                print(line, flush=True)
        except torch.OutOfMemoryError:
            print(f"{name}: the rest does not fit in this device's memory")
        except ModelError as error:
            print(f"{name}: {error}")
        shutil.rmtree(setup.folder)
        _free_memory()
        if on_gpu:
            print(f"{name}: at most {torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB on the device")
            torch.cuda.reset_peak_memory_stats(device)


if __name__ == "__main__":
    main()
