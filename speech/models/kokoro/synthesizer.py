"""Kokoro as a `Synthesizer`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speech.audio.effects import Tempo
from speech.errors import InputError
from speech.events import Pcm
from speech.models.kokoro import phonemes, presets
from speech.models.kokoro.network import SAMPLE_RATE, Network, read_styles
from speech.models.options import Reference, SpeakOptions, Voice
from speech.runtime.context import Context

if TYPE_CHECKING:
    from speech.layers.placement import Placement

NATURAL_SPEEDS = (0.7, 1.2)  # outside these the model slurs, so its audio is stretched for the rest
# The network draws no random numbers. So that a sentence can be remade, a seed varies its pace by up to this
# share, and picks the voice's style for a slightly longer or shorter sentence.
PACE_SPREAD, STYLE_SPREAD = 0.03, 0.25
AUDIBLE = 0.003  # amplitude
LEAD, TAIL = round(0.04 * SAMPLE_RATE), round(0.12 * SAMPLE_RATE)  # of the silence around a sentence


class Kokoro:
    sample_rate = SAMPLE_RATE

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._network = Network(folder / presets.WEIGHTS, folder / presets.TOKENIZER)

    async def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        chunks = self._chunks(text, options)
        while (pcm := await context.work(next, chunks, None)) is not None:
            if len(pcm):
                yield pcm

    async def gain(self, context: Context, voice: Voice) -> float:
        """What brings this voice to the common loudness."""
        return float(10 ** (presets.GAINS_DB[_preset_name(voice)] / 20))

    def _chunks(self, text: str, options: SpeakOptions) -> Iterator[Pcm]:
        name = _preset_name(options.voice)
        styles = read_styles(self._folder / presets.file_of(name))
        pace = float(np.clip(options.speed, *NATURAL_SPEEDS))
        tempo = Tempo(SAMPLE_RATE, options.speed / pace) if pace != options.speed else None
        random = np.random.default_rng(options.seed)
        pace_shift, style_shift = (0, 0) if options.seed is None else random.uniform(-1, 1, 2)
        for index, sentence in enumerate(phonemes.sentences(text, presets.espeak_voice(name))):
            windowed = options.live and options.opening and not index
            style = styles[round(len(sentence) * (1 + STYLE_SPREAD * style_shift))]
            varied = pace * (1 + PACE_SPREAD * pace_shift)
            chunks = _trimmed(self._network.speak(sentence, style, varied, windowed=windowed))
            yield from map(tempo, chunks) if tempo else chunks
        if tempo:
            yield tempo(np.zeros(0, np.float32), last=True)


def _preset_name(voice: Voice) -> str:
    if isinstance(voice, Reference):
        raise InputError("Kokoro speaks only in its presets. For a saved voice, choose Pocket TTS or Piper.")
    name = voice or presets.VOICES.listed[0].name
    if not presets.VOICES.find(name):
        raise InputError(f"There is no saved voice named {name!r}, and Kokoro has no such preset.")
    return name


def _trimmed(chunks: Iterable[Pcm]) -> Iterator[Pcm]:
    """Without most of the silence, of up to a second, that the model puts around a sentence."""
    silence, started = np.zeros(0, np.float32), False
    for chunk in chunks:
        silence = np.concatenate([silence, chunk])
        if len(loud := np.flatnonzero(np.abs(silence) > AUDIBLE)):
            yield silence[0 if started else max(0, loud[0] - LEAD) : loud[-1]]
            silence, started = silence[loud[-1] :], True
    yield silence[:TAIL]


async def load(context: Context, folder: Path, placement: Placement) -> Kokoro:
    kokoro = await context.work(Kokoro, folder)
    async for _ in kokoro.speak(context, "Hi.", SpeakOptions()):  # the first run is slower than the rest
        pass
    return kokoro
