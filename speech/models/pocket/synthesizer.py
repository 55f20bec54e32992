"""Pocket TTS as a `Synthesizer`. It has no voice of its own, and clones from the clip alone."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from speech.audio.resample import resample
from speech.errors import InputError
from speech.events import Pcm, Progress
from speech.models.catalogue import CATALOGUE
from speech.models.options import Arrays, Reference, SpeakOptions
from speech.models.pocket.network import Network
from speech.models.references import VoiceCache
from speech.runtime.context import Context

if TYPE_CHECKING:
    from speech.layers.placement import Placement

MAX_REFERENCE_SECONDS = 30  # of a raw reference, which may have any length


class Pocket:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self._network = Network(weights, tokenizer)
        self._prompts = VoiceCache("pocket", weights)
        self.sample_rate = self._network.sample_rate

    async def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        if not isinstance(options.voice, Reference):
            raise InputError("Pocket TTS has no voice of its own. Choose a saved voice, or give a clip.")
        prompt = await self.prompt(context, options.voice)
        # The package computes on threads of its own. The queue has no limit, so that a caller who reads
        # slowly does not hold the model's lock.
        chunks: asyncio.Queue[Pcm | None] = asyncio.Queue()
        loop, stop = asyncio.get_running_loop(), threading.Event()

        def deliver(pcm: Pcm) -> None:
            loop.call_soon_threadsafe(chunks.put_nowait, pcm)

        generation = asyncio.create_task(
            context.io(self._network.speak, prompt, text, options.seed, deliver, stop)
        )
        generation.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while (pcm := await chunks.get()) is not None:
                yield pcm
            generation.result()
        finally:
            stop.set()
            generation.cancel()

    async def prompt(self, context: Context, reference: Reference) -> Arrays:
        async def derive() -> Arrays:
            await context.emit(Progress("Preparing the voice"))
            pcm = reference.pcm[: MAX_REFERENCE_SECONDS * reference.sample_rate]
            pcm = await context.work(resample, pcm, reference.sample_rate, self.sample_rate)
            return await context.io(self._network.prompt, pcm)

        return await self._prompts.get(context, replace(reference, transcript=None), derive)


async def load(context: Context, folder: Path, placement: Placement) -> Pocket:
    spec = CATALOGUE["pocket"]
    (weights,), (extra,) = spec.files, spec.extra_files
    (tokenizer,), source = extra.files, folder
    if not await context.io((folder / tokenizer).exists):
        source = await context.fetch(extra.repo, extra.files, spec.name)
    return await context.work(Pocket, folder / weights, source / tokenizer)
