"""Reads PersonaPlex's language model and preset voices from the publisher's files."""

import io
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import torch
from torch import Tensor

from speech.layers.placement import Placement
from speech.layers.tensor_files import read_errors
from speech.layers.weights import Checkpoint, Weights, copied, load_network, prefixed, read_config
from speech.models.mimi.network import CODEBOOKS
from speech.models.personaplex.config import ROWS, LmConfig
from speech.models.personaplex.network import LanguageModel

STORED_DEPTH_STEPS = 16


@dataclass(frozen=True)
class PresetState:
    """A voice as the publisher saved it, part of the way through a prompt."""

    embeddings: Tensor  # [E, dim], the temporal inputs of columns 0 to E - 1
    columns: Tensor  # [2, 17]: column E, and the delayed rows of the next


def load_language_model(folder: Path, placement: Placement) -> LanguageModel:
    stored = read_config(folder / "config.json") if (folder / "config.json").exists() else {}
    config = LmConfig(**stored.get("lm", {}))
    if placement.window:
        config = replace(config, context=min(config.context, placement.window + 1))
    checkpoint = Checkpoint.open(folder / "model.safetensors")
    return load_network(lambda: LanguageModel(config), checkpoint, _weights(checkpoint, config), placement)


def load_presets(folder: Path) -> dict[str, PresetState]:
    presets, archive = {}, folder / "voices.tgz"
    with read_errors(archive if archive.exists() else folder / "voices"):
        for name, embeddings, ring in saved_voices(folder):
            following = torch.arange(len(embeddings), len(embeddings) + 2) % len(ring)
            presets[name] = PresetState(embeddings, ring[following])
    return presets


def saved_voices(folder: Path) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each preset's name, its embeddings [E, dim], and the ring of its latest columns [N, 17]."""
    for name, data in _preset_files(folder):
        saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        yield name, saved["embeddings"][:, 0, 0], saved["cache"][0].T


def _preset_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    if (folder / "voices.tgz").exists():
        with tarfile.open(folder / "voices.tgz") as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if path.match("[!.]*.pt") and member.isfile() and (file := archive.extractfile(member)):
                    yield path.stem, file.read()
    else:
        yield from ((file.stem, file.read_bytes()) for file in folder.glob("voices/[!.]*.pt"))


def _weights(checkpoint: Checkpoint, config: LmConfig) -> Weights:
    tables = ["text_emb", *(f"emb.{row}" for row in range(ROWS - 1))]
    yield "embedding.weight", checkpoint.concatenated([f"{table}.weight" for table in tables])
    for layer in range(config.num_layers):
        yield from prefixed(f"temporal.blocks.{layer}", _block(checkpoint, f"transformer.layers.{layer}"))
    yield "temporal.norm.weight", checkpoint["out_norm.alpha"].flatten()
    yield from copied(checkpoint, "text_linear", "text_head")

    projections = [f"depformer_in.{step}.weight" for step in range(CODEBOOKS)]
    yield "to_depth.weight", checkpoint.concatenated(projections)
    for step in range(CODEBOOKS):
        embedding = f"depformer_emb.{step - 1}" if step else "depformer_text_emb"
        yield from copied(checkpoint, embedding, f"depth.{step}.embedding")
        for layer in range(config.depformer_num_layers):
            block = _block(checkpoint, f"depformer.layers.{layer}", step)
            yield from prefixed(f"depth.{step}.transformer.blocks.{layer}", block)
        yield from copied(checkpoint, f"linears.{step}", f"depth.{step}.head")
    checkpoint.skip(r"(depformer_in|linears|depformer\.layers\.\d+\.gating)\.([89]|1[0-5])\..*")
    checkpoint.skip(r"depformer_emb\.([789]|1[0-4])\.weight")


def _block(checkpoint: Checkpoint, theirs: str, step: int | None = None) -> Weights:
    """A depformer layer stacks the attention weights of all its steps."""
    for stored, ours in (("in_proj_weight", "qkv"), ("out_proj.weight", "out")):
        name = f"{theirs}.self_attn.{stored}"
        weight = checkpoint[name] if step is None else checkpoint.chunk(name, step, STORED_DEPTH_STEPS)
        yield f"attention.{ours}.weight", weight
    gating = f"{theirs}.gating" if step is None else f"{theirs}.gating.{step}"
    yield from copied(checkpoint, f"{gating}.linear_in", "ffn.up")
    yield from copied(checkpoint, f"{gating}.linear_out", "ffn.down")
    yield "attention_norm.weight", checkpoint[f"{theirs}.norm1.alpha"].flatten()
    yield "ffn_norm.weight", checkpoint[f"{theirs}.norm2.alpha"].flatten()
