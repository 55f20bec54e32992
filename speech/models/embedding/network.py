"""MiniLM on ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from speech.errors import ModelError
from speech.events import Progress
from speech.models.catalogue import CATALOGUE
from speech.runtime.context import Context

if TYPE_CHECKING:
    from speech.layers.placement import Placement

Vectors: TypeAlias = NDArray[np.float32]  # [N, WIDTH], each of length 1

MODEL = "minilm"
WIDTH = 384
MAX_TOKENS = 128  # as it was trained
BATCH = 32


async def load(context: Context, folder: Path, placement: Placement) -> Embedder:
    return await context.work(Embedder, folder)


class Embedder:
    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer  # here, since the page starts without these libraries

        from speech.runtime.onnx import open_session

        tokenizer, graph = (folder / name for name in CATALOGUE[MODEL].files)
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._session = open_session(graph)
        except Exception as error:  # the libraries' errors share no narrower base
            raise ModelError(f"The files of {MODEL} are missing or damaged. Download it again.") from error
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()

    async def embed(self, context: Context, texts: Sequence[str], task: str = "") -> Vectors:
        """`task` names the work in the `Progress` that many texts get."""
        vectors = np.zeros((len(texts), WIDTH), np.float32)
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))  # which saves padding
        for number, start in enumerate(range(0, len(order), BATCH), 1):
            batch = order[start : start + BATCH]
            vectors[batch] = await context.work(self._run, [texts[index] for index in batch])
            if task and number % 8 == 0:
                await context.emit(Progress(task, start / len(order)))
        return vectors

    def _run(self, texts: list[str]) -> Vectors:
        encoded = [self._tokenizer.encode(text.encode(errors="replace").decode()).ids for text in texts]
        ids = np.zeros((len(texts), max(map(len, encoded))), np.int64)  # 0 is the padding
        for row, tokens in zip(ids, encoded, strict=True):
            row[: len(tokens)] = tokens
        mask = (ids > 0).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return normalized((self._session.run(None, inputs)[0] * mask[..., None]).sum(1))


def normalized(vectors: NDArray[np.floating]) -> Vectors:
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)).astype(np.float32)
