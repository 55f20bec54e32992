"""A Llama checkpoint as a graph for ONNX Runtime, with 8-bit weights.

Its kernels scale weights and inputs by blocks, which keeps a small model accurate. T is new tokens.
"""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper

from speech.errors import ModelError
from speech.layers.weights import Checkpoint, read_config
from speech.runtime.onnx_graph import RUNTIME, GraphWriter

RECIPE = "1"  # change it with the graph, so that it is converted again
GRAPH_FILE = "model.onnx"
BLOCK = 64  # inputs that share a scale
ROWS_AT_ONCE = 2048  # that are quantised, which bounds the memory that it takes
EMBEDDING = "model.embed_tokens.weight"  # also the head


@dataclass(frozen=True)
class Config:
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    max_position_embeddings: int
    rms_norm_eps: float
    rope_theta: float

    @classmethod
    def read(cls, path: Path) -> "Config":
        stored = read_config(path)
        stored |= stored.get("rope_parameters") or {}
        if stored.get("model_type") != "llama" or any(field.name not in stored for field in fields(cls)):
            raise ModelError(f"{path} is not SmolLM2's configuration.")
        return cls(*(stored[field.name] for field in fields(cls)))

    @property
    def head_dim(self) -> int:
        return self.hidden_size // self.num_attention_heads

    @property
    def caches(self) -> list[str]:
        return [f"{kind}.{layer}" for layer in range(self.num_hidden_layers) for kind in ("keys", "values")]


def convert(folder: Path, output: Path) -> None:
    output.mkdir()
    writer = GraphWriter(output / GRAPH_FILE)
    _Graph(folder / "model.safetensors", Config.read(folder / "config.json"), writer).save()


class _Graph:
    """From `tokens` [1, T] to the `logits` that follow the last of them.

    `length` counts the earlier tokens too, and `last` [1] is one less. Each of the config's `caches` is
    an input [1, kv_heads, capacity, head_dim], and with the prefix `new.` an output that may share it.
    """

    def __init__(self, path: Path, config: Config, writer: GraphWriter) -> None:
        self._writer, self._weight, self._add = writer, writer.weight, writer.add
        self._config = config
        self._checkpoint = Checkpoint.open(path)
        rates = config.rope_theta ** -np.linspace(0, 1, config.head_dim // 2, endpoint=False)
        angles = np.outer(range(config.max_position_embeddings), rates)
        self._rotation = [self._weight(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

        table = self._weight(self._checkpoint[EMBEDDING].half().numpy())
        x = self._add("Cast", self._add("Gather", table, "tokens"), to=TensorProto.FLOAT)
        for layer in range(config.num_hidden_layers):
            x = self._add("Add", x, self._attention(x, layer))
            x = self._add("Add", x, self._feed_forward(x, layer))
        x = self._add("Gather", x, self._add("Constant", value_int=-1), axis=1)
        self._add("Squeeze", self._linear(self._norm(x, "model.norm.weight"), EMBEDDING), outputs=["logits"])
        self._checkpoint.check_all_used()

    def save(self) -> None:
        declare, caches = helper.make_tensor_value_info, self._config.caches
        shape: list[int | str] = [1, self._config.num_key_value_heads, "capacity", self._config.head_dim]
        inputs = [
            declare("tokens", TensorProto.INT32, [1, "T"]),
            declare("length", TensorProto.INT32, []),
            declare("last", TensorProto.INT32, [1]),
            *(declare(name, TensorProto.FLOAT, shape) for name in caches),
        ]
        self._writer.save(inputs, ["logits", *(f"new.{name}" for name in caches)])

    def _attention(self, x: str, layer: int) -> str:
        prefix, caches = f"model.layers.{layer}", self._config.caches[2 * layer : 2 * layer + 2]
        x = self._norm(x, f"{prefix}.input_layernorm.weight")
        qkv = self._linear(x, *(f"{prefix}.self_attn.{part}_proj.weight" for part in "qkv"))
        mixed = self._add(
            "GroupQueryAttention",
            *(qkv, "", "", *caches, "last", "length", *self._rotation),
            outputs=[f"mixed.{layer}", *(f"new.{name}" for name in caches)],
            domain=RUNTIME,
            num_heads=self._config.num_attention_heads,
            kv_num_heads=self._config.num_key_value_heads,
            do_rotary=1,
        )
        return self._linear(mixed, f"{prefix}.self_attn.o_proj.weight")

    def _feed_forward(self, x: str, layer: int) -> str:
        prefix = f"model.layers.{layer}"
        x = self._norm(x, f"{prefix}.post_attention_layernorm.weight")
        gate, value = (self._linear(x, f"{prefix}.mlp.{part}_proj.weight") for part in ("gate", "up"))
        silu = self._add("Mul", gate, self._add("Sigmoid", gate))
        return self._linear(self._add("Mul", silu, value), f"{prefix}.mlp.down_proj.weight")

    def _norm(self, x: str, name: str) -> str:
        gain = self._weight(self._checkpoint[name].float().numpy())
        return self._add("RMSNormalization", x, gain, epsilon=self._config.rms_norm_eps)

    def _linear(self, x: str, *names: str) -> str:
        """Several weights are stacked into one product."""
        parts = [_quantized(rows) for name in names for rows in self._checkpoint[name].split(ROWS_AT_ONCE)]
        codes, scales = map(np.concatenate, zip(*parts, strict=True))
        return self._add(
            "MatMulNBits",
            *(x, self._weight(codes), self._weight(scales)),
            domain=RUNTIME,
            N=len(codes),
            K=codes[0].size,
            bits=8,
            block_size=BLOCK,
            accuracy_level=4,  # the inputs in 8 bits too
        )


def _quantized(rows: torch.Tensor) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Codes [N, K / BLOCK, BLOCK], in which 128 is zero, and their scales [N, K / BLOCK]."""
    blocks = rows.float().unflatten(1, (-1, BLOCK))
    scales = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 127
    return (blocks / scales).round_().add_(128).byte().numpy(), scales[..., 0].numpy()
