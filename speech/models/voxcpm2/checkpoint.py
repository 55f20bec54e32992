"""Loads VoxCPM2's networks from the publisher's files."""

from pathlib import Path

from speech.layers.linear import tile_weights
from speech.layers.placement import Placement
from speech.layers.transformer import llama_weights
from speech.layers.weights import Checkpoint, Weights, copied, fold_weight_norm, load_network, prefixed
from speech.models.voxcpm2.config import Config, VaeConfig
from speech.models.voxcpm2.network import Network
from speech.models.voxcpm2.vae import AudioVae

_PLAIN_LAYERS = {
    "base_lm.embed_tokens": "embedding",
    "feat_encoder.in_proj": "patch_encoder.frames_in",
    "enc_to_lm_proj": "patch_encoder.out",
    "fsq_layer.in_proj": "fsq.down",
    "fsq_layer.out_proj": "fsq.up",
    "fusion_concat_proj": "fusion",
    "lm_to_dit_proj": "base_to_dit",
    "res_to_dit_proj": "residual_to_dit",
    "stop_proj": "stop.0",
    "stop_head": "stop.2",
    "feat_decoder.estimator.in_proj": "flow.patch_in",
    "feat_decoder.estimator.cond_proj": "flow.previous_in",
    "feat_decoder.estimator.out_proj": "flow.patch_out",
    "feat_decoder.estimator.time_mlp.linear_1": "flow.time_mlp.0",
    "feat_decoder.estimator.time_mlp.linear_2": "flow.time_mlp.2",
    "feat_decoder.estimator.delta_time_mlp.linear_1": "flow.delta_time_mlp.0",
    "feat_decoder.estimator.delta_time_mlp.linear_2": "flow.delta_time_mlp.2",
}


def load_voxcpm2(folder: Path, placement: Placement) -> tuple[Network, AudioVae]:
    """The VAE is always in float32, as the publisher runs it."""
    config = Config.read(folder)
    checkpoint = Checkpoint.open(folder / "model.safetensors")
    network = load_network(lambda: Network(config), checkpoint, _weights(checkpoint, config), placement)
    tile_weights(network.patch_encoder)
    tile_weights(network.flow)
    checkpoint = Checkpoint.open(folder / "audiovae.pth", key="state_dict")
    weights = _vae_weights(checkpoint, config.vae)
    return network, load_network(lambda: AudioVae(config.vae), checkpoint, weights, placement.exact())


def _weights(checkpoint: Checkpoint, config: Config) -> Weights:
    for theirs, ours in _PLAIN_LAYERS.items():
        yield from copied(checkpoint, theirs, ours)
    yield "patch_encoder.summary", checkpoint["feat_encoder.special_token"].flatten()
    for theirs, ours, stack in (
        ("feat_encoder.encoder", "patch_encoder.transformer", config.patch_encoder),
        ("base_lm", "base", config.base),
        ("residual_lm", "residual", config.residual),
        ("feat_decoder.estimator.decoder", "flow.dit", config.dit),
    ):
        yield from prefixed(ours, llama_weights(checkpoint, theirs, stack))


def _vae_weights(checkpoint: Checkpoint, config: VaeConfig) -> Weights:
    def conv(theirs: str, ours: str) -> Weights:
        gain, direction = checkpoint[f"{theirs}.weight_g"], checkpoint[f"{theirs}.weight_v"]
        yield f"{ours}.weight", fold_weight_norm(gain, direction)
        yield f"{ours}.bias", checkpoint[f"{theirs}.bias"]

    def snake(theirs: str, ours: str) -> Weights:
        yield f"{ours}.alpha", checkpoint[f"{theirs}.alpha"].flatten()

    def unit(theirs: str, ours: str) -> Weights:
        for index, layer in enumerate((snake, conv, snake, conv)):
            yield from layer(f"{theirs}.block.{index}", f"{ours}.{index}")

    checkpoint.skip(r"encoder\.fc_logvar\..*|decoder\.sr_bin_boundaries")

    last = len(config.encoder_strides) + 1
    yield from conv("encoder.block.0", "encoder.0")
    for stage in range(1, last):
        for index, layer in enumerate((unit, unit, unit, snake, conv)):
            yield from layer(f"encoder.block.{stage}.block.{index}", f"encoder.{stage}.{index}")
    yield from conv("encoder.fc_mu", f"encoder.{last}")

    last = len(config.decoder_strides) + 2
    for index, layer in ((0, conv), (1, conv), (last, snake), (last + 1, conv)):
        yield from layer(f"decoder.model.{index}", f"decoder.{index}")
    for stage in range(2, last):
        for part in ("scale", "bias"):
            table = checkpoint[f"decoder.sr_cond_model.{stage}.{part}_embed.weight"]
            yield f"decoder.{stage}.0.{part}", table[config.rate_class]
        for index, layer in enumerate((snake, conv, unit, unit, unit)):
            yield from layer(f"decoder.model.{stage}.block.{index}", f"decoder.{stage}.{index + 1}")
