"""A Piper network in two halves, so that a sentence starts to sound before all of it is computed.

The published file takes phonemes and gives the whole waveform. Nearly all of its time goes on the
convolutions from latent frames to samples, which look only at nearby frames and so can run on windows.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from piper import PiperConfig

from speech.events import Pcm
from speech.runtime.onnx import open_session

CONTEXT_FRAMES = 32  # on each side of a window: enough for it to equal the whole
FIRST_WINDOW_FRAMES = 64  # 0.74 s
MAX_WINDOW_FRAMES = 768
WINDOW_GROWTH = 4  # a window is computed while the one before it plays

# Where the halves are cut, by the tensors' names in the published files.
DURATION_NOISE = "/dp/RandomNormalLike_output_0"  # [1, 2, phonemes]
DURATIONS = "/Mul_output_0"  # [1, 1, phonemes], in frames
MEAN, LOG_SCALE = "/enc_p/Split_output_0", "/enc_p/Split_output_1"  # [1, channels, phonemes]
LATENTS = "/Add_output_0"  # [1, channels, frames]
MASK = "/Cast_2_output_0"  # [1, 1, frames]


class Graph:
    """A file that was exported with other names runs whole: later to start, and without a seed."""

    def __init__(self, path: Path, config: PiperConfig) -> None:
        self._config = config
        model = onnx.load(path, load_external_data=False)
        self._decoder = None
        if can_be_halved(model):
            self._decoder = _Session(_part(model, [LATENTS, MASK], [model.graph.output[0].name]))
            model = _part(model, [DURATION_NOISE], [DURATIONS, MEAN, LOG_SCALE])
        self._encoder = _Session(model)

    def run(self, ids: list[int], speed: float, random: np.random.Generator) -> Iterator[Pcm]:
        config = self._config
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([config.noise_scale, config.length_scale / speed, config.noise_w_scale], "f4"),
            "sid": np.array([config.default_speaker_id], np.int64),
            DURATION_NOISE: random.standard_normal((1, 2, len(ids)), np.float32),
        }
        if self._decoder is None:
            yield self._encoder(inputs)[0].ravel()
            return
        durations, *prior = self._encoder(inputs)
        frames = _frame_counts(durations.ravel() * config.length_scale, speed)
        mean, log_scale = (np.repeat(part, frames, axis=2) for part in prior)
        latents = (
            mean + random.standard_normal(mean.shape, np.float32) * np.exp(log_scale) * config.noise_scale
        )
        for start, end in _windows(latents.shape[2]):
            before = min(start, CONTEXT_FRAMES)
            window = latents[:, :, start - before : end + CONTEXT_FRAMES]
            (audio,) = self._decoder({**inputs, LATENTS: window, MASK: np.ones_like(window[:, :1])})
            yield audio.reshape(window.shape[2], -1)[before : before + end - start].ravel()


def _frame_counts(durations: NDArray[np.float32], speed: float) -> NDArray[np.int64]:
    """Each phoneme is rounded up to whole frames, which alone would turn a speed of 2 into 1.5."""
    edges = np.cumsum(np.ceil(durations / speed), dtype=np.float64)
    wanted = max(1.0, float(np.ceil(durations).sum()) / speed)
    return np.diff(np.rint(edges * wanted / edges[-1]).astype(np.int64), prepend=0)


def _windows(frames: int) -> Iterator[tuple[int, int]]:
    start, size = 0, FIRST_WINDOW_FRAMES
    while start < frames:
        end = frames if frames - start <= size + CONTEXT_FRAMES else start + size
        yield start, end
        start, size = end, min(size * WINDOW_GROWTH, MAX_WINDOW_FRAMES)


def can_be_halved(model: onnx.ModelProto) -> bool:
    made = {name for node in model.graph.node for name in node.output}
    flow_reads = {name for node in model.graph.node if node.name.startswith("/flow/") for name in node.input}
    return {DURATION_NOISE, DURATIONS, MEAN, LOG_SCALE} <= made and {LATENTS, MASK} <= flow_reads


def _part(model: onnx.ModelProto, cuts: list[str], outputs: list[str]) -> onnx.ModelProto:
    """What computes `outputs` from the tensors `cuts` and from the model's own inputs."""
    needed = set(outputs)
    nodes = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output).difference(cuts):
            nodes.append(node)
            needed.update(node.input)

    def declared(names: list[str]) -> list[onnx.ValueInfoProto]:
        return [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]

    inputs = [*declared(cuts), *(value for value in model.graph.input if value.name in needed)]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    graph = onnx.helper.make_graph(nodes[::-1], "part", inputs, declared(outputs), weights)
    return onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


class _Session:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._session = open_session(model.SerializeToString())

    def __call__(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[np.float32]]:
        """Takes what it needs from `inputs`."""
        return self._session.run(
            None, {value.name: inputs[value.name] for value in self._session.get_inputs()}
        )
