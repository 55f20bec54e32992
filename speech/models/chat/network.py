"""Runs the chat model's graph, with a cache for each call. Every method blocks."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from speech.errors import InputError, ModelError
from speech.hub.conversion import converted
from speech.models.chat.checkpoint import GRAPH_FILE, RECIPE, Config, convert
from speech.models.chat.local import common_length
from speech.runtime.onnx import open_session

PASS_TOKENS = 32  # the most that one call reads, so that work for a dropped answer soon ends
ROOM_TOKENS = 512  # a cache grows by this much, at 82 kB a token, or 393 kB for the 1.7B


class Network:
    def __init__(self, folder: Path) -> None:
        self.config = Config.read(folder / "config.json")
        graph = converted(folder, convert, RECIPE)
        try:
            self.session = open_session(graph / GRAPH_FILE)
        except Exception as error:  # the library's errors share no narrower base
            raise ModelError(
                "The converted chat model is damaged. Remove the model, and download it again."
            ) from error


class PrefixCache:
    def __init__(self, network: Network) -> None:
        self._session, self._config = network.session, network.config
        self._read: list[int] = []
        self._cache = self._empty_cache(0)
        self._lock = threading.Lock()  # a cancelled pass may still be running

    def advance(self, tokens: Sequence[int]) -> NDArray[np.float32] | None:
        if len(tokens) > self._config.max_position_embeddings:
            raise InputError(
                f"SmolLM2 reads at most {self._config.max_position_embeddings:,} tokens. Shorten the persona."
            )
        with self._lock:
            del self._read[common_length(self._read, tokens[:-1]) :]
            new = tokens[len(self._read) :][:PASS_TOKENS]
            logits = self._run(new, len(self._read) + len(new))
            self._read += new
            return logits if len(self._read) == len(tokens) else None

    def _run(self, new: Sequence[int], length: int) -> NDArray[np.float32]:
        if length > self._cache.shape[3]:
            self._cache = np.concatenate([self._cache, self._empty_cache(ROOM_TOKENS)], axis=3)
        binding = self._session.io_binding()
        for name, value in {"tokens": [new], "length": length, "last": [length - 1]}.items():
            binding.bind_cpu_input(name, np.array(value, np.int32))
        binding.bind_output("logits")
        for name, cache in zip(self._config.caches, self._cache, strict=True):
            shared = onnxruntime.OrtValue.ortvalue_from_numpy(cache)
            binding.bind_ortvalue_input(name, shared)
            binding.bind_ortvalue_output(f"new.{name}", shared)
        self._session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy().copy()

    def _empty_cache(self, tokens: int) -> NDArray[np.float32]:
        config = self._config
        return np.zeros(
            (len(config.caches), 1, config.num_key_value_heads, tokens, config.head_dim), np.float32
        )
