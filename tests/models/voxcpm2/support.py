"""VoxCPM2's reference cases on an engine, loaded as users load them."""

from contextlib import contextmanager

import numpy as np

from speech.engine import Engine, ModelSettings, Settings
from speech.models.options import Reference
from speech.models.voxcpm2.batch import Prompt, SamplingParams
from tests.support.cases import case

TINY = case("voxcpm2", "tiny")
TOLERANCE = 2e-4
FSQ_TOLERANCE = 1e-3


class Rig:
    def __init__(self, engine, recorded):
        self.engine, self.case = engine, recorded
        self.model = self.run(_borrow)
        self.generator = self.model.generator

    def run(self, job):
        return self.engine.run(job).result()

    def speak(self, text, options):
        return self.run(lambda context: self.speaking(context, text, options))

    async def speaking(self, context, text, options):
        return np.concatenate([pcm async for pcm in self.model.speak(context, text, options)])

    async def prompt(self, context, run):
        """The prompt of a recorded run, whichever clips it has."""
        reference = continued = None
        if "reference_audio" in run:
            reference = await self.generator.read_reference(context, clip(self.case, run["reference_audio"]))
        if "prompt_audio" in run:
            continued = await self.generator.read_continued(context, clip(self.case, run["prompt_audio"]))
        text = run.get("prompt_text", "") + " ".join(run["text"].split())
        return Prompt(self.model.tokenizer.encode(text), reference, continued)


async def _borrow(context):
    async with context.borrow("voxcpm2") as model:
        return model


@contextmanager
def rig_of(recorded, device="cpu", dtype="float32", slots=3, folder=None):
    model = ModelSettings(folder or recorded.folder, device, dtype, slots)
    with Engine(Settings({"voxcpm2": model}, {"speak": "voxcpm2"})) as engine:
        yield Rig(engine, recorded)


def clip(recorded, name):
    return recorded.tensors[f"audio.{name}"].numpy().astype(np.float32) / 32768


def voice(name, transcript=None, cache=None):
    return Reference(clip(TINY, name), TINY.facts["sample_rate_in"], transcript, cache)


def params_of(run):
    """The attempt of a recorded run that was kept."""
    return SamplingParams(
        seed=run["seed"] + len(run.get("attempt_patches", [None])) - 1,
        longest=run["patch_cap"],
        shortest=run["min_len"] + 2,
        steps=run["inference_timesteps"],
        guidance=run["cfg_value"],
    )
