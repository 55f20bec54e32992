"""What a chunk of speech costs early and late in one long piece. Only its attention should grow.

Operations are counted as well as timed, so the verdict does not depend on the machine's load.
The checkpoints are seeded, so the length of the piece is forced.
"""

import math
import statistics
import time
from argparse import ArgumentParser
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from speech.engine import Engine, ModelSettings, Settings
from speech.events import Pcm
from speech.models.cosyvoice3 import batch
from speech.models.cosyvoice3.batch import Token2Wav
from speech.models.options import Reference
from speech.models.voxcpm2.batch import Prompt, SamplingParams
from speech.runtime.context import Context
from tests.support.cases import case

TEXT = "The old lighthouse keeper walks along the stone wall every evening."
SETTLING_CHUNKS = 2  # the first ones also read the prompt
TIMED_CHUNKS = 5


async def voxcpm2(context: Context, model: Any) -> AsyncGenerator[Pcm]:
    patches = model.generator.config.positions // 2
    prompt, params = (
        Prompt(model.tokenizer.encode(TEXT)),
        SamplingParams(seed=0, longest=patches, shortest=patches),
    )
    async with aclosing(model.generator.generate(context, prompt, params)) as speech:
        async for patch in speech:
            yield patch.pcm


async def cosyvoice3(context: Context, model: Any) -> AsyncGenerator[Pcm]:
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * 16_000).astype(np.float32)
    voice = await model.voices.prompt(context, Reference(noise, 16_000))
    prompt = batch.Prompt(model.tokenizer.instruction(""), counted=batch.CAPACITY)
    tokens = batch.TalkerSequence(context, model.generator.talker, 0, 0).of_text(
        prompt, model.tokenizer.words(TEXT)
    )
    speech = Token2Wav(context, model.generator, 0, voice).audio(tokens, 1)
    async with aclosing(tokens), aclosing(speech):
        async for pcm in speech:
            yield pcm


PIECES = {"voxcpm2": voxcpm2, "cosyvoice3": cosyvoice3}
DEFAULT_CASES = {"voxcpm2": "wide", "cosyvoice3": "tiny"}  # the largest that takes under a minute on a CPU

# The counter knows neither the CPU's attention kernel nor oneDNN's product.
CPU_FORMULAS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: (
        lambda queries, keys, values, *_, **__: sdpa_flop_count(queries, keys, values)
    ),
}
if torch.backends.mkldnn.is_available():
    CPU_FORMULAS[torch.ops.mkldnn._linear_pointwise] = lambda x, weight, *_, **__: (
        2 * math.prod(x) * weight[0]
    )


@dataclass(frozen=True)
class Cost:
    at_seconds: float
    milliseconds: float
    attention_flops: int
    other_flops: int


class Meter:
    def __init__(self, chunks: AsyncGenerator[Pcm], sample_rate: int) -> None:
        self._chunks, self._sample_rate = chunks, sample_rate
        self.seconds = 0.0

    async def time_chunk(self) -> float:
        start = time.perf_counter()
        self.seconds += len(await anext(self._chunks)) / self._sample_rate
        return time.perf_counter() - start

    async def cost(self) -> Cost:
        """Counting slows a chunk down, so its neighbours are the ones that are timed."""
        at_seconds = self.seconds
        with FlopCounterMode(display=False, custom_mapping=CPU_FORMULAS) as counter:
            await self.time_chunk()
        counts = counter.get_flop_counts()["Global"]
        attention = sum(flops for operation, flops in counts.items() if "attention" in str(operation))
        median = statistics.median([await self.time_chunk() for _ in range(TIMED_CHUNKS)])
        return Cost(at_seconds, 1000 * median, attention, sum(counts.values()) - attention)


def measure(name: str, size: str, late_seconds: float) -> tuple[Cost, Cost]:
    async def job(context: Context) -> tuple[Cost, Cost]:
        async with context.borrow(name) as model, aclosing(PIECES[name](context, model)) as chunks:
            meter = Meter(chunks, model.sample_rate)
            for _ in range(SETTLING_CHUNKS):
                await meter.time_chunk()
            early = await meter.cost()
            while meter.seconds < late_seconds:
                await meter.time_chunk()
            return early, await meter.cost()

    # On the CPU, since a CUDA graph hides its operations from the counter.
    with Engine(Settings({name: ModelSettings(case(name, size).folder, "cpu", slots=1)})) as engine:
        return engine.run(job).result()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=PIECES, help="by default both")
    parser.add_argument("--case", choices=("tiny", "wide", "published"), help="the checkpoint's size")
    parser.add_argument("--seconds", type=float, default=20, help="how far in the late chunk lies")
    arguments = parser.parse_args()
    for name in [arguments.model] if arguments.model else PIECES:
        size = arguments.case or DEFAULT_CASES[name]
        early, late = measure(name, size, arguments.seconds)
        for cost in (early, late):
            print(
                f"{name} ({size}), a chunk at {cost.at_seconds:4.1f} s: {cost.milliseconds:6.1f} ms, "
                f"attention {cost.attention_flops / 1e6:,.1f} MFLOP, "
                f"the rest {cost.other_flops / 1e6:,.1f} MFLOP"
            )
        growth = late.other_flops / early.other_flops
        verdict = "met" if growth <= 1 else "MISSED"
        print(f"{name}: late over early, without attention: {growth:.4f} (target 1: {verdict})")


if __name__ == "__main__":
    main()
