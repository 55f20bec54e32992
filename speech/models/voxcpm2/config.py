"""VoxCPM2's sizes, from its `config.json`."""

import bisect
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speech.errors import ModelError
from speech.layers.transformer import TransformerConfig
from speech.layers.weights import read_config


@dataclass(frozen=True)
class VaeConfig:
    latent_dim: int
    encoder_dim: int
    encoder_strides: tuple[int, ...]
    decoder_dim: int
    decoder_strides: tuple[int, ...]
    input_rate: int
    output_rate: int
    rate_class: int  # which row of the decoder's sample-rate tables the output rate selects


@dataclass(frozen=True)
class Config:
    base: TransformerConfig
    residual: TransformerConfig
    patch_encoder: TransformerConfig
    dit: TransformerConfig
    vae: VaeConfig
    vocabulary: int
    patch_frames: int
    fsq_dim: int
    fsq_scale: int
    positions: int  # that the prompt and the speech share

    @property
    def patch_shape(self) -> tuple[int, int]:
        return self.patch_frames, self.vae.latent_dim

    @property
    def patch_input_samples(self) -> int:
        return self.patch_frames * math.prod(self.vae.encoder_strides)

    @classmethod
    def read(cls, folder: Path) -> "Config":
        path = folder / "config.json"
        try:
            return _parse(read_config(path))
        except (KeyError, TypeError) as error:
            raise ModelError(f"{path} is not VoxCPM2's configuration: {error} is missing or wrong.") from None


def _parse(config: dict[str, Any]) -> Config:
    lm, vae, frames = config["lm_config"], config["audio_vae_config"], config["patch_size"]
    base = TransformerConfig(
        dim=lm["hidden_size"],
        layers=lm["num_hidden_layers"],
        heads=lm["num_attention_heads"],
        kv_heads=lm["num_key_value_heads"],
        head_dim=lm["kv_channels"],
        ffn_dim=lm["intermediate_size"],
        eps=lm["rms_norm_eps"],
        rope_base=lm["rope_theta"],
        rope_divisors=tuple(lm["rope_scaling"]["short_factor"]),
    )

    def local(sizes: dict[str, int], positions: int) -> TransformerConfig:
        return replace(
            base,
            dim=sizes["hidden_dim"],
            layers=sizes["num_layers"],
            heads=sizes["num_heads"],
            head_dim=sizes["kv_channels"],
            ffn_dim=sizes["ffn_dim"],
            causal=False,
            step=positions,
        )

    return Config(
        base=base,
        residual=replace(base, layers=config["residual_lm_num_layers"], rope_base=None),
        patch_encoder=local(config["encoder_config"], 1 + frames),  # a summary, and the patch
        dit=local(config["dit_config"], 3 + 2 * frames),  # the plan, the time, and two patches
        vae=VaeConfig(
            latent_dim=vae["latent_dim"],
            encoder_dim=vae["encoder_dim"],
            encoder_strides=tuple(vae["encoder_rates"]),
            decoder_dim=vae["decoder_dim"],
            decoder_strides=tuple(vae["decoder_rates"]),
            input_rate=vae["sample_rate"],
            output_rate=vae["out_sample_rate"],
            rate_class=bisect.bisect_left(vae["sr_bin_boundaries"], vae["out_sample_rate"]),
        ),
        vocabulary=lm["vocab_size"],
        patch_frames=frames,
        fsq_dim=config["scalar_quantization_latent_dim"],
        fsq_scale=config["scalar_quantization_scale"],
        positions=config["max_length"],
    )
