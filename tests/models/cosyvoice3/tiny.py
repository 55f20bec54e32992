"""The recorded cases as inputs, and short ways to run a loaded model."""

import shutil
from contextlib import contextmanager

import numpy as np
import torch

from speech.engine import Engine, ModelSettings, Settings
from speech.models.cosyvoice3.batch import Token2Wav
from speech.models.cosyvoice3.config import FIRST_TEXT
from speech.models.cosyvoice3.flow import VoicePrompt
from speech.models.options import Reference
from tests.support.cases import case

TINY = case("cosyvoice3", "tiny")
PUBLISHED = case("cosyvoice3", "published")
END_OF_PROMPT = "<|endofprompt|>"


class Loaded:
    """A model as the engine loads it."""

    def __init__(self, engine, name):
        self.engine, self.name = engine, name
        self.model = self.run(self._borrow)

    async def _borrow(self, context):
        async with context.borrow(self.name) as model:
            return model

    def run(self, job):
        return self.engine.run(job).result()

    def collect(self, make):
        """All that `make(context)` yields."""
        return self.run(lambda context: gather(make(context)))

    def speak(self, text, options):
        return np.concatenate(self.collect(lambda context: self.model.speak(context, text, options)))

    def token2wav(self, context, voice, slot=0):
        return Token2Wav(context, self.model.generator, slot, voice)


@contextmanager
def loaded(folder, name="cosyvoice3", device="cpu", dtype="float32", slots=3):
    with Engine(Settings(models={name: ModelSettings(folder, device, dtype, slots)})) as engine:
        yield Loaded(engine, name)


async def gather(items):
    return [item async for item in items]


async def one_by_one(items):
    for item in items:
        yield item


def copy_of(folder, target):
    return shutil.copytree(folder, target / "checkpoint", ignore=shutil.ignore_patterns("*.safetensors"))


def clip():
    return TINY.tensors["clip.pcm"].numpy().astype(np.float32) / 32768


def reference(**changes):
    transcript = TINY.facts["modes"]["zero_shot"]["prompt_text"].split(END_OF_PROMPT)[1]
    fields = {"pcm": clip(), "sample_rate": TINY.facts["clip_sample_rate"], "transcript": transcript}
    return Reference(**fields | changes)


def recorded_voice(recording, key="recorded"):
    tokens, mel, speaker = (recording.tensors[f"prompt.{name}"][0] for name in ("tokens", "mel", "embedding"))
    return VoicePrompt(key, tokens.tolist(), mel.numpy(), speaker.numpy())


def recorded_ids(recording, name):
    """In the talker's own numbering."""
    return (recording.tensors[f"{name}.ids"] + FIRST_TEXT * recording.tensors[f"{name}.is_text"]).tolist()


def flow_tokens(recording):
    return recording.tensors["flow.tokens"][0].tolist()


def as_recorded(hops):
    """Hops of mel, [1, bands, frames]."""
    return torch.cat([mel for mel, _ in hops]).T[None]
