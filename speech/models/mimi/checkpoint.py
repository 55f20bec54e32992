"""Reads Mimi from the file that PersonaPlex ships, or from the layout of `kyutai/mimi`."""

import re
from dataclasses import fields
from pathlib import Path

import torch

from speech.errors import ModelError
from speech.layers.linear import tile_weights
from speech.layers.placement import Placement
from speech.layers.rope import pair_adjacent
from speech.layers.weights import Checkpoint, Weights, copied, load_network, prefixed, read_config
from speech.models.mimi.config import MimiConfig
from speech.models.mimi.network import CODEBOOKS, STRIDES, MimiNetwork

CODEC_FILE = "tokenizer-e351c8d8-checkpoint125.safetensors"

_TRANSFORMERS_SIZES = {
    "hidden_size": "dim",
    "num_filters": "n_filters",
    "num_attention_heads": "num_heads",
    "num_hidden_layers": "num_layers",
    "intermediate_size": "ffn_dim",
    "sliding_window": "context",
}

# Brings the names of both layouts to one spelling.
_SPELLINGS = (
    (r"^(encoder|decoder)\.(model|layers)\.", r"\1."),
    (r"(\.conv|\.convtr)+\.", "."),
    (r"_transformer(\.transformer)?\.layers\.", "_transformer."),
    (r"\.o_proj\.", ".out_proj."),
    (r"mlp\.fc", "linear"),
    (r"input_layernorm", "norm1"),
    (r"post_attention_layernorm", "norm2"),
    (r"self_attn_layer_scale", "layer_scale_1"),
    (r"mlp_layer_scale", "layer_scale_2"),
    (r"rvq_first|semantic_residual_vector_quantizer", "first"),
    (r"rvq_rest|acoustic_residual_vector_quantizer", "rest"),
    (r"(vq\.)?layers\.(\d+)\._?codebook", r"\2"),
    (r"embed_sum", "embedding_sum"),
)


def load_mimi(path: Path, placement: Placement) -> MimiNetwork:
    """From a folder, or a weights file in one."""
    candidates = [path] if path.is_file() else [path / CODEC_FILE, path / "model.safetensors"]
    file = next((candidate for candidate in candidates if candidate.is_file()), None)
    if file is None:
        raise ModelError(f"{path} has neither {CODEC_FILE} nor model.safetensors.")
    config = _config(file.with_name("config.json"))
    checkpoint = Checkpoint.open(file).renamed(_respell)
    weights = _weights(checkpoint, config)
    network = load_network(lambda: MimiNetwork(config), checkpoint, weights, placement.exact())
    tile_weights(network)
    return network


def _config(path: Path) -> MimiConfig:
    stored = read_config(path) if path.exists() else {}
    if stored.get("model_type") == "mimi":
        sizes = {_TRANSFORMERS_SIZES.get(key, key): value for key, value in stored.items()}
    else:
        sizes = stored.get("mimi", {})
    return MimiConfig(
        **{field.name: sizes[field.name] for field in fields(MimiConfig) if field.name in sizes}
    )


def _respell(name: str) -> str:
    for pattern, spelling in _SPELLINGS:
        name = re.sub(pattern, spelling, name)
    return name


def _weights(checkpoint: Checkpoint, config: MimiConfig) -> Weights:
    # The checkpoint numbers each side's layers in one list, three to a stage.
    for side, residual_at, resampler_at in (("encoder", 1, 3), ("decoder", 3, 2)):
        yield from copied(checkpoint, f"{side}.0", f"{side}.first")
        for stage in range(len(STRIDES)):
            residual = f"{side}.{3 * stage + residual_at}.block"
            yield from copied(checkpoint, f"{residual}.1", f"{side}.residuals.{stage}.narrow")
            yield from copied(checkpoint, f"{residual}.3", f"{side}.residuals.{stage}.widen")
            yield from copied(checkpoint, f"{side}.{3 * stage + resampler_at}", f"{side}.resamplers.{stage}")
        yield from copied(checkpoint, f"{side}.14", f"{side}.last")
        for layer in range(config.num_layers):
            block = _block(checkpoint, f"{side}_transformer.{layer}", config.transformer.head_dim)
            yield from prefixed(f"{side}.transformer.blocks.{layer}", block)
    yield from copied(checkpoint, "downsample", "encoder.downsample")
    yield from copied(checkpoint, "upsample", "decoder.upsample")
    yield from prefixed("quantizer", _quantizer(checkpoint))


def _block(checkpoint: Checkpoint, theirs: str, head_dim: int) -> Weights:
    if f"{theirs}.self_attn.in_proj_weight" in checkpoint:
        yield "attention.qkv.weight", checkpoint[f"{theirs}.self_attn.in_proj_weight"]
    else:
        query, key, value = (checkpoint[f"{theirs}.self_attn.{part}_proj.weight"] for part in "qkv")
        yield "attention.qkv.weight", torch.cat([pair_adjacent(torch.cat([query, key]), head_dim), value])
    yield from copied(checkpoint, f"{theirs}.norm1", "attention_norm")
    yield from copied(checkpoint, f"{theirs}.norm2", "ffn_norm")
    yield from copied(checkpoint, f"{theirs}.linear1", "ffn.up")
    for branch, (last, ours) in enumerate(
        (("self_attn.out_proj", "attention.out"), ("linear2", "ffn.down")), 1
    ):
        scale = checkpoint[f"{theirs}.layer_scale_{branch}.scale"]
        yield f"{ours}.weight", scale[:, None] * checkpoint[f"{theirs}.{last}.weight"]


def _quantizer(checkpoint: Checkpoint) -> Weights:
    for theirs, ours, axis in (("input_proj", "project_in", 0), ("output_proj", "project_out", 1)):
        both = [checkpoint[f"quantizer.{half}.{theirs}.weight"][..., 0] for half in ("first", "rest")]
        yield f"{ours}.weight", torch.cat(both, dim=axis)
    books = ["quantizer.first.0", *(f"quantizer.rest.{book}" for book in range(CODEBOOKS - 1))]
    sums = torch.stack([checkpoint[f"{book}.embedding_sum"] for book in books])
    usage = torch.stack([checkpoint[f"{book}.cluster_usage"] for book in books])
    codebooks = sums / usage.clamp(min=1e-5)[..., None]
    yield "codebooks", codebooks
    yield "offsets", -0.5 * codebooks.square().sum(-1)
    checkpoint.skip(r"quantizer\.\w+\.\d+\.(embedding_sum|cluster_usage|_?initialized)")
