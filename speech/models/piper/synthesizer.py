"""Piper as a `Synthesizer`: a preset by its name, or an approximate match of a reference."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speech.audio.effects import speech_gain
from speech.events import Pcm, Progress
from speech.models.catalogue import CATALOGUE
from speech.models.options import Arrays, Reference, SpeakOptions, Voice
from speech.models.piper import presets
from speech.models.piper.match import CALIBRATION_TEXT, Analysis, Match
from speech.models.piper.network import SAMPLE_RATE, Network
from speech.models.references import VoiceCache
from speech.runtime.context import Context
from speech.runtime.lru import LruCache

if TYPE_CHECKING:
    from speech.layers.placement import Placement

NETWORKS_IN_MEMORY = 4
GAINS_IN_MEMORY = 256
LOUDNESS_TEXT = "We always ask how loud this voice is."
MATCH_VERSION = "2"  # change it with the recipe, so that cached matches are fitted again
MAX_REFERENCE_SECONDS = 60  # of a raw reference, which may have any length


class Piper:
    sample_rate = SAMPLE_RATE

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._networks: LruCache[Network] = LruCache(NETWORKS_IN_MEMORY)
        self._gains: LruCache[float] = LruCache(GAINS_IN_MEMORY)
        files = (folder / file for file in CATALOGUE["piper"].files)
        self._matches = VoiceCache("piper", *files, variant=MATCH_VERSION)

    async def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        match = None
        if isinstance(options.voice, Reference):
            match, _ = await self._match(context, options.voice)
            name = presets.base_voice(bool(match.low))
        else:
            name = options.voice or presets.HIGH_VOICE
        network = await self._network(context, name)
        if not options.raw:
            text = re.sub(r"\[+", "[", text)  # Piper reads what stands in [[...]] as phonemes

        chunks = network.speak(text, options.speed, options.seed)
        if match:
            chunks = match.stream(chunks, SAMPLE_RATE)
        while (pcm := await context.work(next, chunks, None)) is not None:
            yield pcm

    async def gain(self, context: Context, voice: Voice) -> float:
        """What brings this voice to the common loudness, from a sentence that it speaks once."""
        if isinstance(voice, Reference):
            return (await self._match(context, voice))[1]

        async def measure() -> float:
            chunks = [pcm async for pcm in self.speak(context, LOUDNESS_TEXT, SpeakOptions(voice, seed=0))]
            return speech_gain(np.concatenate(chunks), SAMPLE_RATE)

        return await self._gains.get(voice or presets.HIGH_VOICE, measure)

    async def _network(self, context: Context, name: str) -> Network:
        async def open_it() -> Network:
            files, folder = presets.files(name), self._folder
            if not all((folder / file).exists() for file in files):
                folder = await context.fetch(presets.REPO, files)
            return await context.work(Network, *(folder / file for file in files))

        return await self._networks.get(name, open_it)

    async def _match(self, context: Context, reference: Reference) -> tuple[Match, float]:
        """With its gain. Neither depends on the transcript, so correcting that keeps them."""

        async def enrol() -> Arrays:
            await context.emit(Progress("Fitting an approximate voice match"))
            pcm = reference.pcm[: MAX_REFERENCE_SECONDS * reference.sample_rate]
            target = await context.work(Analysis.of, pcm, reference.sample_rate, careful=True)
            network = await self._network(context, presets.base_voice(target.low))
            sample = np.concatenate(await context.work(list, network.speak(CALIBRATION_TEXT, seed=0)))
            source = await context.work(Analysis.of, sample, SAMPLE_RATE, careful=False)
            match = await context.work(Match.fit, source, target)
            chunks = await context.work(list, match.stream(network.speak(LOUDNESS_TEXT, seed=0), SAMPLE_RATE))
            return vars(match) | {"gain": np.array(speech_gain(np.concatenate(chunks), SAMPLE_RATE))}

        arrays = dict(await self._matches.get(context, replace(reference, transcript=None), enrol))
        gain = float(arrays.pop("gain"))
        return Match(**arrays), gain


async def load(context: Context, folder: Path, placement: Placement) -> Piper:
    piper = await context.work(Piper, folder)
    await piper.gain(context, None)  # which is also its first run, several times slower than the next
    return piper
