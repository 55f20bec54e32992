"""Loads CosyVoice3 from the publisher's files. Its YAML names Python objects, read here as plain data."""

import math
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speech.errors import ModelError
from speech.layers.linear import tile_weights
from speech.layers.placement import Placement
from speech.layers.transformer import TransformerConfig, llama_weights
from speech.layers.weights import (
    Checkpoint,
    Weights,
    copied,
    fold_weight_norm,
    load_network,
    prefixed,
    read_config,
)
from speech.models.cosyvoice3.config import TIMES, Config, FlowConfig, TalkerConfig, VocoderConfig
from speech.models.cosyvoice3.flow import Flow
from speech.models.cosyvoice3.network import Talker
from speech.models.cosyvoice3.vocoder import Vocoder

QWEN_FOLDER = "CosyVoice-BlankEN"


def load_config(folder: Path) -> Config:
    import yaml  # here, so that the networks load with torch, numpy and safetensors alone

    path = folder / "cosyvoice3.yaml"
    qwen = read_config(folder / QWEN_FOLDER / "config.json")
    try:
        tree = read_tree(path.read_text(encoding="utf-8"))
        return Config(_talker(tree["llm"], qwen), _flow(tree["flow"]), _vocoder(tree["hift"]))
    except KeyError as error:
        raise ModelError(f"The configuration in {folder} is not CosyVoice3's: it lacks {error}.") from error
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise ModelError(f"{path} cannot be read: {' '.join(str(error).split())}") from error


def read_tree(text: str) -> dict[str, Any]:
    """A tagged node becomes its arguments, and `!ref <a> * <b>` the product of earlier top-level values."""
    import yaml

    top: dict[str, Any] = {}

    class Reader(yaml.SafeLoader):
        pass

    def construct(reader: Reader, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return reader.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            return reader.construct_sequence(node, deep=True)
        if tag != "ref":
            return node.value
        values = [top.get(name.strip(" <>")) for name in node.value.split("*")]
        return values[0] if len(values) == 1 else math.prod(map(int, values))  # type: ignore[arg-type]

    Reader.add_multi_constructor("!", construct)
    reader = Reader(text)
    root = reader.get_single_node()
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("it is not a mapping")
    for key, node in root.value:
        top[key.value] = reader.construct_object(node, deep=True)
    return top


def _talker(llm: dict[str, Any], qwen: dict[str, Any]) -> TalkerConfig:
    stack = TransformerConfig(
        dim=qwen["hidden_size"],
        layers=qwen["num_hidden_layers"],
        heads=qwen["num_attention_heads"],
        kv_heads=qwen["num_key_value_heads"],
        head_dim=qwen["hidden_size"] // qwen["num_attention_heads"],
        ffn_dim=qwen["intermediate_size"],
        eps=qwen["rms_norm_eps"],
        biases=frozenset({"qkv"}),
        rope_base=qwen["rope_theta"],
    )
    sampling = llm["sampling"]
    window = sampling["win_size"]
    sampler = sampling["top_p"], sampling["top_k"], window, window * sampling["tau_r"]
    return TalkerConfig(stack, qwen["vocab_size"], *sampler, *llm["mix_ratio"])


def _flow(flow: dict[str, Any]) -> FlowConfig:
    dit = flow["decoder"]["estimator"]
    return FlowConfig(
        speaker_dim=flow["spk_embed_dim"],
        tokens_ahead=flow["pre_lookahead_len"],
        look_ahead_dim=flow["pre_lookahead_layer"]["channels"],
        chunk_tokens=dit["static_chunk_size"] // flow["token_mel_ratio"],
        guidance=flow["decoder"]["cfm_params"]["content"]["inference_cfg_rate"],
        dim=dit["dim"],
        layers=dit["depth"],
        heads=dit["heads"],
        head_dim=dit["dim_head"],
        ffn_dim=dit["dim"] * dit["ff_mult"],
    )


def _vocoder(hift: dict[str, Any]) -> VocoderConfig:
    return VocoderConfig(
        sample_rate=hift["sampling_rate"],
        channels=hift["base_channels"],
        pitch_channels=hift["f0_predictor"]["cond_channels"],
        harmonics=hift["nb_harmonics"] + 1,
        amplitude=hift["nsf_alpha"],
        voiced_noise=hift["nsf_sigma"],
        voiced_above=hift["nsf_voiced_threshold"],
        rates=hift["upsample_rates"],
        up_kernels=hift["upsample_kernel_sizes"],
        source_kernels=hift["source_resblock_kernel_sizes"],
        source_dilations=hift["source_resblock_dilation_sizes"],
        kernels=hift["resblock_kernel_sizes"],
        dilations=hift["resblock_dilation_sizes"],
        slope=hift["lrelu_slope"],
        limit=hift["audio_limit"],
    )


def load_talker(path: Path, config: TalkerConfig, placement: Placement) -> Talker:
    checkpoint = Checkpoint.open(path)
    return load_network(lambda: Talker(config), checkpoint, _talker_weights(checkpoint, config), placement)


def _talker_weights(checkpoint: Checkpoint, config: TalkerConfig) -> Weights:
    checkpoint.skip(r"llm\.model\.lm_head\.weight")  # the talker never writes text
    yield from copied(checkpoint, "llm.model.model.embed_tokens", "text_embedding")
    yield from copied(checkpoint, "speech_embedding", "speech_embedding")
    yield from prefixed("stack", llama_weights(checkpoint, "llm.model.model", config.stack))
    yield from copied(checkpoint, "llm_decoder", "head")


def load_flow(path: Path, config: FlowConfig, placement: Placement) -> Flow:
    checkpoint = Checkpoint.open(path).renamed(lambda name: name.removeprefix("decoder.estimator."))
    flow = load_network(lambda: Flow(config), checkpoint, _flow_weights(checkpoint, config), placement)
    tile_weights(flow)
    return flow


def _flow_weights(checkpoint: Checkpoint, config: FlowConfig) -> Weights:
    yield from copied(checkpoint, "input_embedding", "conditioner.embedding")
    yield from copied(checkpoint, "pre_lookahead_layer.conv1", "conditioner.ahead")
    yield from copied(checkpoint, "pre_lookahead_layer.conv2", "conditioner.behind")
    yield from copied(checkpoint, "spk_embed_affine_layer", "conditioner.speaker")
    yield from prefixed("dit", _dit_weights(checkpoint, config))


def _dit_weights(checkpoint: Checkpoint, config: FlowConfig) -> Weights:
    """The layers that depend on time alone, 42% of the weights, are replaced by their ten results."""

    def linear(name: str, x: Tensor) -> Tensor:
        weight, bias = checkpoint[f"{name}.weight"].float(), checkpoint[f"{name}.bias"].float()
        return functional.linear(x.to(weight.device), weight, bias)

    def modulation(name: str, is_gain: list[int]) -> Tensor:
        rows = linear(name, time).unflatten(1, (len(is_gain), -1))
        return rows + rows.new_tensor(is_gain)[:, None]

    angles = 1000 * torch.tensor(TIMES[:-1])[:, None] * 10_000 ** -torch.linspace(0, 1, 128)
    time = torch.cat([angles.sin(), angles.cos()], dim=1)
    for layer in (0, 2):
        time = functional.silu(linear(f"time_embed.time_mlp.{layer}", time))

    checkpoint.skip(r"rotary_embed\.inv_freq")
    yield from copied(checkpoint, "input_embed.proj", "project_in")
    for index in range(2):
        yield from copied(checkpoint, f"input_embed.conv_pos_embed.conv{index + 1}.0", f"position.{index}")
    for layer in range(config.layers):
        theirs, ours = f"transformer_blocks.{layer}", f"blocks.{layer}"
        yield f"{ours}.modulation", modulation(f"{theirs}.attn_norm.linear", [0, 1, 0, 0, 1, 0])
        for kind in ("weight", "bias"):
            parts = [checkpoint[f"{theirs}.attn.to_{part}.{kind}"] for part in "qkv"]
            yield f"{ours}.attention.qkv.{kind}", torch.cat(parts)
        yield from copied(checkpoint, f"{theirs}.attn.to_out.0", f"{ours}.attention.out")
        yield from copied(checkpoint, f"{theirs}.ff.ff.0.0", f"{ours}.up")
        yield from copied(checkpoint, f"{theirs}.ff.ff.2", f"{ours}.down")
    yield "modulation", modulation("norm_out.linear", [1, 0])
    yield from copied(checkpoint, "proj_out", "project_out")


def load_vocoder(path: Path, config: VocoderConfig, placement: Placement) -> Vocoder:
    """Always in float32: it is small, and an error in pitch adds up in the phase."""
    checkpoint = Checkpoint.open(path).renamed(_plain_name)
    placement = placement.exact()
    return load_network(lambda: Vocoder(config), checkpoint, _vocoder_weights(checkpoint, config), placement)


def _plain_name(name: str) -> str:
    """Torch has had two ways to store a weight norm, and a training checkpoint adds a prefix."""
    name = re.sub(r"parametrizations\.weight\.original0$", "weight_g", name.removeprefix("generator."))
    return re.sub(r"parametrizations\.weight\.original1$", "weight_v", name)


def _vocoder_weights(checkpoint: Checkpoint, config: VocoderConfig) -> Weights:
    def normed(theirs: str, ours: str) -> Weights:
        gain, direction = checkpoint[f"{theirs}.weight_g"], checkpoint[f"{theirs}.weight_v"]
        yield f"{ours}.weight", fold_weight_norm(gain, direction)
        yield f"{ours}.bias", checkpoint[f"{theirs}.bias"]

    def residual(theirs: str, ours: str, dilations: list[int]) -> Weights:
        for layer in (f"{half}.{index}" for half in (1, 2) for index in range(len(dilations))):
            yield f"{ours}.activations{layer}.alpha", checkpoint[f"{theirs}.activations{layer}.alpha"]
            yield from normed(f"{theirs}.convs{layer}", f"{ours}.convs{layer}")

    yield from normed("f0_predictor.condnet.0", "pitch.ahead")
    for layer in range(4):
        yield from normed(f"f0_predictor.condnet.{2 * layer + 2}", f"pitch.layers.{layer}")
    yield from copied(checkpoint, "f0_predictor.classifier", "pitch.head")
    yield from copied(checkpoint, "m_source.l_linear", "mix")
    yield from normed("conv_pre", "ahead")
    for stage, source_dilations in enumerate(config.source_dilations):
        ours = f"stages.{stage}"
        yield from normed(f"ups.{stage}", f"{ours}.up")
        yield from copied(checkpoint, f"source_downs.{stage}", f"{ours}.source_down")
        yield from residual(f"source_resblocks.{stage}", f"{ours}.source_block", source_dilations)
        for block, dilations in enumerate(config.dilations):
            theirs = f"resblocks.{stage * len(config.dilations) + block}"
            yield from residual(theirs, f"{ours}.blocks.{block}", dilations)
    yield from normed("conv_post", "out")
