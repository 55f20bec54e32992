"""Kokoro's network, from phonemes to audio. Every call blocks.

The published file is cut in two. The encoder decides the timing and pitch of a whole sentence. The vocoder
takes nine tenths of the time, and can run on windows, so that a sentence sounds before it is all computed.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from speech.errors import ModelError
from speech.events import Pcm
from speech.runtime.onnx import open_session, run_session
from speech.runtime.onnx_parts import subgraph

SAMPLE_RATE = 24_000
FRAME = 300  # samples
STYLE_SIZE = 256
CONTEXT_FRAMES = 8  # on each side of a window: as far as the vocoder's convolutions reach
FIRST_WINDOW_FRAMES = 112  # 1.4 s, of which 0.3 s is the silence that the model starts with
WINDOW_GROWTH = 1.5  # a window is computed while those before it play
TAIL_FRAMES = 40  # the silence at the end, which is not worth a window
CROSSFADE = np.linspace(0, 1, 4 * FRAME, dtype=np.float32)

# Where the halves are cut, by the tensors' names in the published file.
FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"  # [1, 512, frames]
EXCITATION = "/decoder/decoder/generator/m_source/l_tanh/Tanh_output_0"  # [1, samples, 1]


class Network:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        try:
            self._ids: dict[str, int] = json.loads(tokenizer.read_bytes())["model"]["vocab"]
            model = onnx.load(weights, load_external_data=False)
            vocoder = _with_2d_convolutions(subgraph(model, [FEATURES, EXCITATION], ["waveform"]))
            self._vocoder = open_session(vocoder.SerializeToString(), arena=True)
            self._encoder = open_session(subgraph(model, [], [FEATURES, EXCITATION]).SerializeToString())
        except Exception as error:  # the errors of ONNX and its runtime share no narrower base
            raise ModelError(f"Cannot load Kokoro: {error}") from error

    def speak(
        self, phonemes: str, style: NDArray[np.float32], speed: float = 1, *, windowed: bool = False
    ) -> Iterator[Pcm]:
        """One sentence, in the style of one row of a voice.

        The vocoder normalises over all that it is given, so a window's timbre differs from the whole
        sentence's by about 2 dB per band. Use `windowed` only where a listener is waiting.
        """
        ids = [self._ids[phoneme] for phoneme in phonemes if phoneme in self._ids]
        inputs: dict[str, NDArray[Any]] = {
            "input_ids": np.array([[0, *ids, 0]], np.int64),
            "style": style[None],
            "speed": np.array([speed], np.float32),
        }
        features, excitation = run_session(self._encoder, inputs)
        frames, overlap = features.shape[2], None
        for start, end in _windows(frames) if windowed else [(0, frames)]:
            first, last = max(0, start - CONTEXT_FRAMES), end + CONTEXT_FRAMES
            window = {
                FEATURES: features[:, :, first:last],
                EXCITATION: excitation[:, first * FRAME : last * FRAME],
            }
            audio = run_session(self._vocoder, inputs | window)[0].ravel()[(start - first) * FRAME :]
            if overlap is not None:
                audio[: len(overlap)] = audio[: len(overlap)] * CROSSFADE + overlap * CROSSFADE[::-1]
            audio, after = np.split(audio, [(end - start) * FRAME])
            overlap = after[: len(CROSSFADE)]
            yield audio


def read_styles(path: Path) -> NDArray[np.float32]:
    """A voice: one row for each number of phonemes in a sentence."""
    try:
        return np.fromfile(path, "<f4").reshape(510, STYLE_SIZE)
    except (OSError, ValueError) as error:
        raise ModelError(f"Kokoro's file voices/{path.name} is missing or damaged.") from error


def _windows(frames: int) -> Iterator[tuple[int, int]]:
    start, size = 0, FIRST_WINDOW_FRAMES
    while start < frames:
        end = frames if frames - start < size + TAIL_FRAMES else start + size
        yield start, end
        start, size = end, round(size * WINDOW_GROWTH)


def _with_2d_convolutions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same function. ONNX Runtime has its fastest kernels only for convolutions in two dimensions."""
    make, nodes = onnx.helper.make_node, []
    for node in model.graph.node:
        if node.op_type != "Conv" or "/convs" not in node.name:  # those of the residual blocks
            nodes.append(node)
            continue
        (signal, weight, bias), (output,) = node.input, node.output
        given = {attribute.name: attribute.ints for attribute in node.attribute}
        dilations, pads = [1, *given["dilations"]], [0, given["pads"][0], 0, given["pads"][1]]
        operands = [f"{output}/signal", f"{output}/weight", bias]
        nodes += [
            make("Unsqueeze", [signal, "height"], [f"{output}/signal"]),
            make("Unsqueeze", [weight, "height"], [f"{output}/weight"]),
            make("Conv", operands, [f"{output}/2d"], dilations=dilations, pads=pads),
            make("Squeeze", [f"{output}/2d", "height"], [output]),
        ]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2], np.int64), "height"))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model
