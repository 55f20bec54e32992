"""SmolLM2 on ONNX Runtime. It runs on the CPU, which leaves a GPU to the large models."""

from dataclasses import dataclass
from pathlib import Path

from speech.layers.placement import Placement
from speech.models.chat.network import Network, PrefixCache
from speech.models.chat.tokenizer import ChatTokenizer
from speech.runtime.context import Context


async def load(context: Context, folder: Path, placement: Placement) -> "SmolLm":
    tokenizer = await context.work(ChatTokenizer, folder / "tokenizer.json")
    return SmolLm(tokenizer, await context.work(Network, folder))


@dataclass(eq=False)
class SmolLm:
    tokenizer: ChatTokenizer
    network: Network
    on_gpu = False

    def cache(self) -> PrefixCache:
        return PrefixCache(self.network)
