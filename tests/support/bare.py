"""The large models on a machine with only torch, triton, numpy and safetensors: no engine, no tokenizers."""

import asyncio
import json
from contextlib import contextmanager
from pathlib import Path

from speech.layers.transformer import TransformerConfig
from speech.models.cosyvoice3.config import Config, FlowConfig, TalkerConfig, VocoderConfig


class Alone:
    """A `Context` for a stream that has the device to itself."""

    async def emit(self, event):
        pass

    async def step(self, call, *args):
        return call(*args)

    work = step

    @contextmanager
    def join_batch(self, batch, stage_of=None):
        async def advance(item):
            return batch([item])[0]

        yield advance


def run(job, *args):
    """The result of `job(context, *args)`."""
    return asyncio.run(job(Alone(), *args))


def cosyvoice3_config(size):
    """What `load_config` reads from that case's YAML, which would take another library."""
    sizes = json.loads(Path(__file__).with_name("cosyvoice3_sizes.json").read_text())[size]
    stack = TransformerConfig(**sizes["talker"]["stack"], biases=frozenset({"qkv"}))
    talker = TalkerConfig(**sizes["talker"] | {"stack": stack})
    return Config(talker, FlowConfig(**sizes["flow"]), VocoderConfig(**sizes["vocoder"]))
