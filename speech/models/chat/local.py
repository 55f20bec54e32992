"""SmolLM2 as a `Chat`."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from speech.errors import NonFiniteError
from speech.layers.placement import Placement
from speech.layers.sampling import sample_top_k
from speech.models.chat import NO_TOOLS, Message, Tools
from speech.models.chat.network import Network, PrefixCache
from speech.models.chat.tokenizer import ChatTokenizer
from speech.models.options import Sampling
from speech.runtime.context import Context

MAX_REPLY_TOKENS = 200
TOP_P = 0.9


async def load(context: Context, folder: Path, placement: Placement) -> "SmolLm":
    """It always runs on the CPU, which leaves the GPU to the large models."""
    tokenizer = await context.work(ChatTokenizer, folder / "tokenizer.json")
    return SmolLm(tokenizer, await context.work(Network, folder))


@dataclass(eq=False)
class SmolLm:
    tokenizer: ChatTokenizer
    network: Network

    def chat(self) -> "LocalChat":
        return LocalChat(self.tokenizer, PrefixCache(self.network))


class LocalChat:
    """For one call."""

    title = "SmolLM2 360M"
    parameters = 360e6
    on_this_machine = True
    language: str | None = "en"
    calls_functions = False
    kept_characters = 2400  # about 600 tokens

    def __init__(self, tokenizer: ChatTokenizer, cache: PrefixCache) -> None:
        self._tokenizer, self._cache = tokenizer, cache
        self._random = np.random.default_rng()

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        await self._logits(context, self._tokenizer.opening(messages))

    async def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling, tools: Tools = NO_TOOLS
    ) -> AsyncGenerator[str]:
        """A token is computed only when it is asked for, so that speech synthesis gets the cores between."""
        prompt = self._tokenizer.prompt(messages, "assistant")
        tokens: list[int] = []
        said = ""
        while len(tokens) < MAX_REPLY_TOKENS:
            tokens.append(sample(await self._logits(context, prompt + tokens), sampling, self._random))
            if tokens[-1] == self._tokenizer.end:
                return
            text = self._tokenizer.text(tokens)
            if not text.endswith("\ufffd"):  # else the rest of a character is still to come
                yield text[len(said) :]
                said = text

    async def _logits(self, context: Context, tokens: list[int]) -> NDArray[np.float32]:
        while (logits := await context.work(self._cache.advance, tokens)) is None:
            pass
        if not np.isfinite(logits).all():
            raise NonFiniteError("SmolLM2")
        return logits


def sample(logits: NDArray[np.float32], sampling: Sampling, random: np.random.Generator) -> int:
    temperature, top_k, uniform = torch.tensor([[sampling.temperature], [sampling.top_k], [random.random()]])
    return int(
        sample_top_k(torch.from_numpy(logits)[None], temperature, top_k, uniform, sampling.top_k, TOP_P)
    )
