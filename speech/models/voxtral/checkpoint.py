"""Loads Voxtral Realtime from its `transformers` layout."""

from pathlib import Path

from speech.layers.linear import tile_weights
from speech.layers.placement import Placement
from speech.layers.transformer import llama_weights
from speech.layers.weights import Checkpoint, Weights, copied, load_network, prefixed
from speech.models.voxtral.config import VoxtralConfig
from speech.models.voxtral.network import Voxtral


def load_voxtral(folder: Path, placement: Placement) -> Voxtral:
    config = VoxtralConfig.read(folder / "config.json")
    checkpoint = Checkpoint.open(folder / "model.safetensors")
    network = load_network(lambda: Voxtral(config), checkpoint, _weights(checkpoint, config), placement)
    tile_weights(network.encoder)
    return network


def _weights(checkpoint: Checkpoint, config: VoxtralConfig) -> Weights:
    for conv in ("conv1", "conv2"):
        yield from copied(checkpoint, f"audio_tower.embedder.{conv}", f"encoder.{conv}")
    norms = ("self_attn_layer_norm", "final_layer_norm")
    yield from prefixed(
        "encoder.transformer", llama_weights(checkpoint, "audio_tower", config.encoder, norms)
    )
    yield from _mlp_weights(checkpoint, "multi_modal_projector.linear_", "encoder.adapter")

    text = "language_model.model"
    yield from copied(checkpoint, f"{text}.embed_tokens", "decoder.embedding")
    yield from prefixed("decoder.transformer", llama_weights(checkpoint, text, config.decoder))
    for layer in range(config.decoder.layers):
        theirs = f"{text}.layers.{layer}.ada_rms_norm.linear"
        yield from _mlp_weights(checkpoint, theirs, f"decoder.conditioners.{layer}")


def _mlp_weights(checkpoint: Checkpoint, theirs: str, ours: str) -> Weights:
    yield f"{ours}.0.weight", checkpoint[f"{theirs}1.weight"]
    yield f"{ours}.2.weight", checkpoint[f"{theirs}2.weight"]
