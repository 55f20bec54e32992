"""Converts the published checkpoint, a tensor at a time, to two ONNX graphs with 8-bit weights.

T is frames of the encoder, W its width, H its heads and D the width of a head.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from onnx.helper import make_tensor_value_info as declare

from speech.layers.weights import Checkpoint
from speech.models.parakeet.config import MAX_FRAMES, Config
from speech.runtime.onnx_graph import RUNTIME, GraphWriter

RECIPE = "2"  # change it with a graph, so that the checkpoint is converted again
ENCODER_FILE, DECODER_FILE = "encoder.onnx", "decoder.onnx"
NORM_EPSILON = 1e-5

Array = NDArray[np.float32]


def convert(folder: Path, output: Path) -> None:
    config, checkpoint = Config.read(folder), Checkpoint.open(folder / "model.safetensors")
    output.mkdir()
    _Encoder(output / ENCODER_FILE, checkpoint, config).write()
    _Decoder(output / DECODER_FILE, checkpoint, config).write()
    checkpoint.skip(r".*\.num_batches_tracked")
    checkpoint.check_all_used()


class _Graph(GraphWriter):
    def __init__(self, path: Path, checkpoint: Checkpoint, config: Config) -> None:
        super().__init__(path)
        self._checkpoint, self._config = checkpoint, config

    def _read(self, name: str) -> Array:
        return self._checkpoint[name].float().numpy()

    def _integers(self, *values: int) -> str:
        return self.weight(np.array(values, np.int64))

    def _linear(self, x: str, name: str, gain: float = 1.0) -> str:
        """A linear layer or a pointwise convolution of the checkpoint, times `gain`."""
        weight = self._read(f"{name}.weight")
        y = self._product(x, weight.reshape(len(weight), -1) * np.float32(gain))
        if f"{name}.bias" in self._checkpoint:
            y = self.add("Add", y, self.weight(self._read(f"{name}.bias") * np.float32(gain)))
        return y

    def _product(self, x: str, weight: Array) -> str:
        """`x @ weight.T` in 8 bits, with a scale for each output channel."""
        scales = np.abs(weight).max(axis=1).clip(min=1e-12) / 127
        codes = np.rint(weight / scales[:, None]).astype(np.int8)
        operands = map(self.weight, (codes.T, scales, np.zeros(len(scales), np.int8)))
        return self.add("DynamicQuantizeMatMul", x, *operands, domain=RUNTIME)


class _Encoder(_Graph):
    """From `features` [1, 1, 8 T, mel bands] to `frames` [T, decoder width]."""

    def write(self) -> None:
        config = self._config
        x = self._subsample("features")
        length = self.add("Shape", x, end=1)
        self._offsets = (  # the part of a table of relative positions that T frames need
            self.add("Sub", self._integers(MAX_FRAMES), length),
            self.add("Add", self._integers(MAX_FRAMES - 1), length),
        )
        self._shift = self._relative_indices(length)
        for layer in range(config.layers):
            x = self._block(x, f"encoder.layers.{layer}")
        self.add("Identity", self._linear(x, "encoder_projector"), outputs=["frames"])
        self.save([declare("features", TensorProto.FLOAT, [1, 1, "samples", config.mel_bands])], ["frames"])

    def _subsample(self, x: str) -> str:
        def convolve(x: str, layer: int) -> str:
            weight, bias = (self._read(f"encoder.subsampling.layers.{layer}.{n}") for n in ("weight", "bias"))
            shape = {}
            if weight.shape[-1] > 1:
                shape = {"strides": [2, 2], "pads": [1] * 4, "group": len(weight) if layer else 1}
            return self.add("Conv", x, self.weight(weight), self.weight(bias), **shape)  # type: ignore[arg-type]

        x = self.add("Relu", convolve(x, 0))
        for layer in (2, 5):
            x = self.add("Relu", convolve(convolve(x, layer), layer + 1))
        x = self.add("Flatten", self.add("Transpose", x, perm=[0, 2, 1, 3]), axis=2)
        # In float32: its inputs span a far wider range than those of the later layers.
        weight, bias = (self._read(f"encoder.subsampling.linear.{name}") for name in ("weight", "bias"))
        gain = self._config.width**0.5 if self._config.scale_input else 1.0
        return self.add("Gemm", x, self.weight(weight), self.weight(bias), transB=1, alpha=gain, beta=gain)

    def _relative_indices(self, length: str) -> str:
        """[H, T, T]: where, among the 2 T - 1 relative positions, each query finds each key."""
        zero, one = (self.weight(np.array(value, np.int64)) for value in (0, 1))
        keys = self.add("Range", zero, self.add("Squeeze", length), one)
        distances = self.add("Sub", keys, self.add("Unsqueeze", keys, self._integers(1)))
        indices = self.add("Add", distances, self.add("Sub", length, one))
        return self.add("Expand", indices, self._integers(self._config.heads, 1, 1))

    def _block(self, x: str, name: str) -> str:
        for norm, part, module in (
            ("norm_feed_forward1", "feed_forward1", self._feed_forward),
            ("norm_self_att", "self_attn", self._attention),
            ("norm_conv", "conv", self._convolution),
            ("norm_feed_forward2", "feed_forward2", self._feed_forward),
        ):
            x = self.add("Add", x, module(self._norm(x, f"{name}.{norm}"), f"{name}.{part}"))
        return self._norm(x, f"{name}.norm_out")

    def _feed_forward(self, x: str, name: str) -> str:
        return self._linear(self._silu(self._linear(x, f"{name}.linear1")), f"{name}.linear2", gain=0.5)

    def _attention(self, x: str, name: str) -> str:
        heads, width = self._config.heads, self._config.width
        scale = (width // heads) ** -0.5

        def by_head(part: str, order: list[int], gain: float = 1.0) -> str:
            y = self.add(
                "Reshape", self._linear(x, f"{name}.{part}_proj", gain), self._integers(0, heads, -1)
            )
            return self.add("Transpose", y, perm=order)

        queries = by_head("q", [1, 0, 2], scale)  # [H, T, D]

        def scores(bias: str, keys: str) -> str:
            offset = self.weight(self._read(f"{name}.{bias}")[:, None] * np.float32(scale))
            return self.add("MatMul", self.add("Add", queries, offset), keys)

        # The keys of the relative positions do not depend on the audio, so they are computed here.
        table = self._read(f"{name}.relative_k_proj.weight") @ _relative_positions(width).T
        keys = self.weight(table.reshape(heads, width // heads, -1).astype(np.float16))
        positions = self.add("Slice", keys, *self._offsets, self._integers(2))
        by_position = scores("bias_v", self.add("Cast", positions, to=TensorProto.FLOAT))
        by_position = self.add("GatherElements", by_position, self._shift, axis=2)
        shares = self.add("Softmax", self.add("Add", scores("bias_u", by_head("k", [1, 2, 0])), by_position))
        mixed = self.add("Transpose", self.add("MatMul", shares, by_head("v", [1, 0, 2])), perm=[1, 0, 2])
        return self._linear(self.add("Flatten", mixed), f"{name}.o_proj")

    def _convolution(self, x: str, name: str) -> str:
        values, gates = self.split(self._linear(x, f"{name}.pointwise_conv1"), 2)
        x = self.add("Transpose", self.add("Mul", values, self.add("Sigmoid", gates)))
        # The batch norm is folded into the depthwise convolution.
        gain, bias, mean, variance = (
            self._read(f"{name}.norm.{part}") for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + NORM_EPSILON)
        if f"{name}.depthwise_conv.bias" in self._checkpoint:
            mean = mean - self._read(f"{name}.depthwise_conv.bias")
        kernel = self._read(f"{name}.depthwise_conv.weight") * gain[:, None, None]
        x = self.add(
            "Conv",
            self.add("Unsqueeze", x, self._integers(0, 2)),
            *map(self.weight, (kernel[:, None], bias - mean * gain)),
            group=len(kernel),
            pads=[0, kernel.shape[-1] // 2] * 2,
        )
        x = self.add("Transpose", self.add("Squeeze", x, self._integers(0, 2)))
        return self._linear(self._silu(x), f"{name}.pointwise_conv2")

    def _norm(self, x: str, name: str) -> str:
        gain, bias = (self.weight(self._read(f"{name}.{part}")) for part in ("weight", "bias"))
        return self.add("LayerNormalization", x, gain, bias, epsilon=NORM_EPSILON)

    def _silu(self, x: str) -> str:
        return self.add("Mul", x, self.add("Sigmoid", x))


class _Decoder(_Graph):
    """One step: from the latest `token` [1], the `state` before it and a `frame` [1, decoder width] to
    the `scores` of the next token and of its duration, and the `new_state` after the latest token.

    A state is [2 layers, decoder width]: the output and the cell of each LSTM layer.
    """

    def write(self) -> None:
        layers, width = self._config.decoder_layers, self._config.decoder_width
        table = self.weight(self._read("decoder.embedding.weight").astype(np.float16))
        x = self.add("Cast", self.add("Gather", table, "token"), to=TensorProto.FLOAT)
        state, new_state = self.split("state", 2 * layers, axis=0), []
        for layer in range(layers):
            x, cell = self._lstm(x, *state[2 * layer : 2 * layer + 2], layer=layer)
            new_state += [x, cell]
        self.add("Concat", *new_state, axis=0, outputs=["new_state"])
        joint = self.add("Relu", self.add("Add", "frame", self._linear(x, "decoder.decoder_projector")))
        self.add("Squeeze", self._linear(joint, "joint.head"), outputs=["scores"])
        inputs = [
            declare("token", TensorProto.INT64, [1]),
            declare("state", TensorProto.FLOAT, [2 * layers, width]),
            declare("frame", TensorProto.FLOAT, [1, width]),
        ]
        self.save(inputs, ["scores", "new_state"])

    def _lstm(self, x: str, output: str, cell: str, *, layer: int) -> tuple[str, str]:
        def part(source: str, kind: str) -> str:
            product = self._product(source, self._read(f"decoder.lstm.weight_{kind}_l{layer}"))
            return self.add("Add", product, self.weight(self._read(f"decoder.lstm.bias_{kind}_l{layer}")))

        let_in, keep, candidate, let_out = self.split(self.add("Add", part(x, "ih"), part(output, "hh")), 4)
        kept = self.add("Mul", self.add("Sigmoid", keep), cell)
        cell = self.add(
            "Add", kept, self.add("Mul", self.add("Sigmoid", let_in), self.add("Tanh", candidate))
        )
        return self.add("Mul", self.add("Sigmoid", let_out), self.add("Tanh", cell)), cell


def _relative_positions(width: int) -> Array:
    """[2 MAX_FRAMES - 1, W]: sines and cosines, interleaved, from the largest distance to the smallest."""
    angles = np.outer(range(MAX_FRAMES - 1, -MAX_FRAMES, -1), 10_000 ** -(np.arange(0, width, 2) / width))
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, width).astype(np.float32)
