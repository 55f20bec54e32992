"""Models whose output is known exactly, for testing the protocols apart from the networks."""

import asyncio
import time

import numpy as np

from speech.audio.pcm import level_db
from speech.errors import ModelError
from speech.events import Word, Words
from speech.models.catalogue import GB
from speech.models.presets import Preset, Presets
from speech.models.spec import ModelSpec
from speech.runtime.slots import Slots

RATE = 22_050
TONE = (0.1 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE)).astype(np.float32)
requests = []  # the options of each piece that was spoken, and of each transcription


class Tone:
    """A second for each piece. After it, the text `stall` never ends, and `fail` raises."""

    sample_rate = RATE

    def __init__(self):
        self.slots = Slots(2)
        self.slot_pools = (self.slots,)

    async def speak(self, context, text, options):
        requests.append(options)
        async with self.slots.take(wait=False):
            for pcm in np.split(TONE, 10):
                yield pcm
            if "stall" in text.lower():
                await asyncio.Future()
            if "fail" in text.lower():
                raise ModelError("The tone broke.")


class Meter:
    """Writes the level of each half second in dBFS. With the language `slow` each step is late."""

    sample_rate = 16_000

    async def transcribe(self, context, audio, options):
        def measure(chunks):
            time.sleep(0.1 if options.language == "slow" else 0)
            return [round(level_db(pcm)) for pcm in chunks]

        requests.append(options)
        heard = 0.0
        with context.join_batch(measure, live=audio.live) as advance:
            while len(pcm := await audio.read(self.sample_rate // 2)):
                start, heard = heard, heard + len(pcm) / self.sample_rate
                yield Words((Word(f" {await advance(pcm)}", start, heard),), (), heard)


async def load_tone(context, folder, placement):
    return Tone()


async def load_meter(context, folder, placement):
    return Meter()


def _unfetched(job):
    return ModelSpec(
        f"huge-{job}",
        job,
        "Huge",
        "",
        "MIT",
        repo="nobody/huge",
        files=("weights",),
        download_bytes=3 * GB,
        voices=Presets((Preset("any", "Any"),)),
    )


ENTRIES = {
    spec.name: spec
    for spec in (
        ModelSpec(
            "tone",
            "speak",
            "Tone",
            "tests.server.api.stand_ins:load_tone",
            "MIT",
            options=frozenset({"language", "speed", "seed"}),
            voices=Presets((Preset("high", "High"),)),
        ),
        ModelSpec("meter", "transcribe", "Meter", "tests.server.api.stand_ins:load_meter", "MIT"),
        *map(_unfetched, ("speak", "transcribe", "talk")),
    )
}
