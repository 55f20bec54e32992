"""A model that the app runs, as a `Chat`."""

from collections.abc import AsyncGenerator, Collection, Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from speech.errors import NonFiniteError
from speech.layers.sampling import sample_top_k
from speech.models.chat import NO_TOOLS, Message, Tools
from speech.models.options import Sampling
from speech.models.spec import ModelSpec
from speech.runtime.context import Context

TOP_P = 0.9
KEPT_CHARACTERS, KEPT_ON_GPU = 2400, 12_000  # about 600 and 3,000 tokens


class Tokenizer(Protocol):
    """Its methods block."""

    @property
    def ends(self) -> Collection[int]:
        """The tokens that end an answer."""

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """What the answer follows."""

    def opening(self, messages: Sequence[Message]) -> list[int]:
        """How the next prompt will begin, as far as the user has spoken."""

    def text(self, tokens: list[int]) -> str: ...


class Cache(Protocol):
    """The keys and values of one call's latest tokens. A pass reuses those that its text begins with."""

    def advance(self, tokens: Sequence[int]) -> NDArray[np.float32] | None:
        """One short pass. Gives the logits that follow `tokens`, or None if more are still to be read."""


class ChatModel(Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def on_gpu(self) -> bool: ...

    def cache(self) -> Cache: ...


class LocalChat:
    """For one call."""

    on_this_machine = True
    calls_functions = False

    def __init__(self, spec: ModelSpec, model: ChatModel, max_tokens: int) -> None:
        self.title, self.parameters = spec.title, spec.parameters
        self.language = min(spec.languages) if len(spec.languages) == 1 else None
        self.kept_characters = KEPT_ON_GPU if model.on_gpu else KEPT_CHARACTERS
        self._tokenizer, self._cache, self._on_gpu = model.tokenizer, model.cache(), model.on_gpu
        self._max_tokens = max_tokens
        self._random = np.random.default_rng()

    async def prefill(self, context: Context, messages: Sequence[Message]) -> None:
        if tokens := await context.work(self._tokenizer.opening, messages):
            await self._logits(context, tokens)

    async def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling, tools: Tools = NO_TOOLS
    ) -> AsyncGenerator[str]:
        """A token is computed only when it is asked for, so that speech synthesis gets the cores between."""
        prompt = await context.work(self._tokenizer.prompt, messages)
        tokens: list[int] = []
        said = ""
        while len(tokens) < self._max_tokens:
            tokens.append(sample(await self._logits(context, prompt + tokens), sampling, self._random))
            if tokens[-1] in self._tokenizer.ends:
                return
            text = self._tokenizer.text(tokens)
            if len(text) > len(said) and not text.endswith("\ufffd"):  # else part of a character is to come
                yield text[len(said) :]
                said = text

    async def _logits(self, context: Context, tokens: list[int]) -> NDArray[np.float32]:
        run = context.step if self._on_gpu else context.work
        while (logits := await run(self._cache.advance, tokens)) is None:
            pass
        if not np.isfinite(logits.max()):
            raise NonFiniteError(self.title)
        return logits


def sample(logits: NDArray[np.float32], sampling: Sampling, random: np.random.Generator) -> int:
    temperature, top_k, uniform = torch.tensor([[sampling.temperature], [sampling.top_k], [random.random()]])
    return int(
        sample_top_k(torch.from_numpy(logits)[None], temperature, top_k, uniform, sampling.top_k, TOP_P)
    )


def common_length(one: Sequence[int], other: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
