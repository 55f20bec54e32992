"""Any chat model on Hugging Face, run by transformers with its own chat template."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from numpy.typing import NDArray
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from speech.errors import InputError, ModelError
from speech.layers.kernel_choice import choose_kernels
from speech.layers.linear import INT4_GROUP, QUANTIZED
from speech.layers.placement import Placement
from speech.models.chat import Message
from speech.models.chat.local import common_length
from speech.models.chat.messages import alternating, without_system
from speech.models.chat.reasoning import THINK_TAGS, ThinkFilter
from speech.runtime.context import Context

PASS_TOKENS = 32  # the most that one step reads, so that it fits between two live frames
MAX_TOKENS = 8192  # of a prompt with its answer, for which the catalogue's memory leaves room
_UNFINISHED = "\ue000"  # marks in a rendered template where the user's words end


async def load(context: Context, folder: Path, placement: Placement) -> "Pretrained":
    return await context.work(_load, folder, placement)


def _load(folder: Path, placement: Placement) -> "Pretrained":
    """No code of the repository is run."""
    logging.disable_progress_bar()
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=placement.dtype,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
        )
    except Exception as error:  # the library's errors share no narrower base
        reason = str(error).replace(str(folder), "it").partition("\n")[0][:200]
        raise ModelError(f"This is no chat model that transformers can load: {reason}") from error
    network, report = loaded
    if not tokenizer.chat_template or report["missing_keys"]:
        raise ModelError("This is no chat model: it lacks a chat template, or some of its weights.")
    _place(network, placement)
    ends = np.ravel(network.generation_config.eos_token_id or ()).tolist()
    return Pretrained(
        TemplateTokenizer(tokenizer, {*ends, tokenizer.eos_token_id}), network, placement.device
    )


def _place(network: Any, placement: Placement) -> None:
    """A layer at a time, so that no step is long, and the device never holds all the wide weights."""

    def quantized(layer: nn.Linear) -> nn.Module:
        layer.to(placement.device)
        return QUANTIZED[placement.quantize or ""](layer.weight.data, layer.bias)

    head = network.get_output_embeddings()  # which may share the embedding's weights
    for name, module in reversed(list(network.requires_grad_(False).named_modules())):
        suits = type(module) is nn.Linear and module.in_features % INT4_GROUP == module.out_features % 16 == 0
        if placement.quantize and suits and module is not head:
            network.set_submodule(name, placement.run(partial(quantized, module)))
            del module.weight  # the list still holds the layer
        else:
            placement.run(partial(module.to, placement.device))
    choose_kernels(network, placement)


class TemplateTokenizer:
    def __init__(self, tokenizer: Any, ends: set[int]) -> None:
        self.ends = ends
        self._tokenizer = tokenizer
        self._lock = threading.Lock()  # transformers changes a tokenizer's settings at each call
        controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        # Most reasoning models can be told not to reason. The template of the others opens the block.
        self._reasons = self._render([]).rstrip().endswith(THINK_TAGS[0])

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        return self._encode(self._render(messages) + ("</think>\n\n" if self._reasons else ""))

    def opening(self, messages: Sequence[Message]) -> list[int]:
        text = self._render([*messages, {"role": "user", "content": _UNFINISHED}])
        return self._encode(text.rpartition(_UNFINISHED)[0].rstrip(" "))

    def text(self, tokens: list[int]) -> str:
        decoded = self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return ThinkFilter()(decoded)

    def _render(self, messages: Sequence[Message]) -> str:
        """What a user says is never a control token."""
        plain: list[Message] = [
            {"role": message["role"], "content": self._control.sub(" ", message["content"])}
            for message in messages
            if message["role"] != "tool"
        ]
        render = partial(
            self._tokenizer.apply_chat_template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        for fitted in (alternating, without_system):
            try:
                return render(fitted(plain))
            except TemplateError as error:
                refusal = error
        raise ModelError(f"The model's chat template refuses the conversation: {refusal}")

    def _encode(self, text: str) -> list[int]:
        with self._lock:
            return self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)


@dataclass(eq=False)
class Pretrained:
    tokenizer: TemplateTokenizer
    network: Any
    device: torch.device

    @property
    def on_gpu(self) -> bool:
        return self.device.type != "cpu"

    def cache(self) -> "PretrainedCache":
        return PretrainedCache(self.network, self.device)


class PretrainedCache:
    def __init__(self, network: Any, device: torch.device) -> None:
        self._network, self._device = network, device
        config = network.config.get_text_config()
        self._limit = min(getattr(config, "max_position_embeddings", MAX_TOKENS), MAX_TOKENS)
        self._read: list[int] = []
        self._cache: Any = None
        self._lock = threading.Lock()  # a cancelled pass may still be running

    @torch.no_grad()
    def advance(self, tokens: Sequence[int]) -> NDArray[np.float32] | None:
        if len(tokens) > self._limit:
            raise InputError(f"The chat model reads at most {self._limit:,} tokens. Shorten the persona.")
        with self._lock:
            self._keep(common_length(self._read, tokens[:-1]))
            read, self._read = self._read, []  # a pass that fails leaves the cache half written
            new = list(tokens[len(read) :][:PASS_TOKENS])
            output = self._network(
                torch.tensor([new], device=self._device), cache=self._cache, use_cache=True
            )
            self._cache, self._read = getattr(output, "cache", None), read + new
            if self._cache is None:
                raise ModelError("This chat model keeps no attention cache. Run it on a chat server.")
            return output.logits[0, -1].float().cpu().numpy() if len(self._read) == len(tokens) else None

    def _keep(self, length: int) -> None:
        """A recurrent layer, or a sliding window that has moved on, cannot go back. It reads all again."""
        if 0 < length < len(self._read):
            if all(_holds_all(layer, len(self._read)) for layer in self._cache.layers):
                self._cache.crop(length - len(self._read))
            else:
                length = 0
        del self._read[length:]
        if not length:
            self._cache = None


def _holds_all(layer: Any, tokens: int) -> bool:
    keys = getattr(layer, "keys", None)
    return keys is not None and keys.shape[-2] == tokens and not hasattr(layer, "conv_states")
