"""SmolLM2 as a `Chat`: its prompt format and its sampling."""

from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from speech.errors import ModelError, NonFiniteError
from speech.layers.placement import Placement
from speech.models.chat import Message
from speech.models.chat.network import Network, Reader
from speech.models.options import Sampling
from speech.runtime.context import Context

MAX_REPLY_TOKENS = 200
TOP_P = 0.9


async def load(context: Context, folder: Path, placement: Placement) -> "SmolLm":
    """It always runs on the CPU, which leaves the GPU to the large models."""
    return SmolLm(
        await context.work(Template, folder / "tokenizer.json"), await context.work(Network, folder)
    )


class Template:
    def __init__(self, path: Path) -> None:
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"{path} is missing or damaged.") from error
        self._tokenizer.encode_special_tokens = True  # what the user says is never a control token
        start, end = map(self._tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
        if start is None or end is None:
            raise ModelError(f"{path} is not SmolLM2's tokenizer.")
        self._start, self.end = start, end

    def prompt(self, messages: Sequence[Message], next_role: str) -> list[int]:
        tokens = []
        for message in messages:
            tokens += [
                *self._opening(message["role"]),
                *self._plain(message["content"]),
                self.end,
                *self._plain("\n"),
            ]
        return tokens + self._opening(next_role)

    def text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens)

    def _opening(self, role: str) -> list[int]:
        return [self._start, *self._plain(f"{role}\n")]

    def _plain(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids


class SmolLm:
    def __init__(self, template: Template, network: Network) -> None:
        self.template, self.network = template, network

    def chat(self) -> "LocalChat":
        return LocalChat(self.template, Reader(self.network))


class LocalChat:
    """For one call."""

    language: str | None = "en"

    def __init__(self, template: Template, reader: Reader) -> None:
        self._template, self._reader = template, reader
        self._random = np.random.default_rng()

    async def read_ahead(self, context: Context, messages: Sequence[Message]) -> None:
        await self._logits(context, self._template.prompt(messages, "user"))

    async def reply(
        self, context: Context, messages: Sequence[Message], sampling: Sampling
    ) -> AsyncGenerator[str]:
        """A token is computed only when it is asked for, so that speech synthesis gets the cores between."""
        prompt = self._template.prompt(messages, "assistant")
        tokens: list[int] = []
        said = ""
        while len(tokens) < MAX_REPLY_TOKENS:
            tokens.append(sample(await self._logits(context, prompt + tokens), sampling, self._random))
            if tokens[-1] == self._template.end:
                return
            text = self._template.text(tokens)
            if not text.endswith("\ufffd"):  # else the rest of a character is still to come
                yield text[len(said) :]
                said = text

    async def _logits(self, context: Context, tokens: list[int]) -> NDArray[np.float32]:
        while (logits := await context.work(self._reader.advance, tokens)) is None:
            pass
        if not np.isfinite(logits).all():
            raise NonFiniteError("SmolLM2")
        return logits


def sample(logits: NDArray[np.float32], sampling: Sampling, random: np.random.Generator) -> int:
    best = np.argpartition(-logits, sampling.top_k)[: sampling.top_k]
    best = best[np.argsort(-logits[best])]
    weights = np.exp((logits[best] - logits[best[0]]).astype(np.float64) / max(sampling.temperature, 1e-10))
    weights *= weights.cumsum() - weights < TOP_P * weights.sum()
    return int(random.choice(best, p=weights / weights.sum()))
