"""Parakeet's spectrogram, encoder and greedy search. Each call blocks, and any thread may make it."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto, helper

from speech.audio.vad import SAMPLE_RATE
from speech.events import Pcm
from speech.hub.conversion import converted
from speech.layers.mel import mel_filters
from speech.models.parakeet.checkpoint import DECODER_FILE, ENCODER_FILE, RECIPE, convert
from speech.models.parakeet.config import Config
from speech.runtime.onnx import open_session
from speech.runtime.onnx_graph import RUNTIME, GraphWriter

Array: TypeAlias = NDArray[np.float32]
Boost: TypeAlias = Callable[[Sequence[int]], Array]  # from the tokens so far to a bonus for each next one

N_FFT, WINDOW, HOP = 512, 400, 160  # samples
PREEMPHASIS = 0.97
MAX_TOKENS_PER_FRAME = 10

_HANN = np.pad(np.hanning(WINDOW), (N_FFT - WINDOW) // 2).astype(np.float32)
_filters = cache(mel_filters)


class Token(NamedTuple):
    id: int
    frame: int
    frames: int  # its duration
    probability: float


class Network:
    def __init__(self, folder: Path) -> None:
        self.config = Config.read(folder)
        graphs = converted(folder, convert, RECIPE)
        self._encoder, self._decoder = (
            open_session(graphs / name, unsigned=products_saturate()) for name in (ENCODER_FILE, DECODER_FILE)
        )

    def encode(self, pcm: Pcm) -> Array:
        """Return [frames, decoder width]."""
        features = log_mel(pcm, self.config.mel_bands)
        return np.asarray(self._encoder.run(None, {"features": features[None, None]})[0])

    def decode(
        self, frames: Array, prefix: Sequence[int] = (), first_frame: int = 0, boost: Boost | None = None
    ) -> list[Token]:
        """Return the tokens that follow the `prefix`, from this frame on.

        A `boost` changes which token is written, but not whether one is.
        """
        config, blank = self.config, self.config.blank
        state = np.zeros((2 * config.decoder_layers, config.decoder_width), np.float32)
        ids = [blank, *prefix]
        for token in ids[:-1]:
            _, state = self._step(token, state, frames[0])
        tokens: list[Token] = []
        frame, written = first_frame, 0
        while frame < len(frames):
            scores, next_state = self._step(ids[-1], state, frames[frame])
            scores, duration = scores[: blank + 1], config.durations[scores[blank + 1 :].argmax()]
            if (token := int(scores.argmax())) != blank:
                if boost:
                    token = int((scores[:blank] + boost(ids[1:])[:blank]).argmax())
                # Among the tokens alone: the blank's share is doubt about the moment, not about the word.
                odds = np.exp(scores[:blank] - scores[:blank].max())
                tokens.append(Token(token, frame, duration, float(odds[token] / odds.sum())))
                ids.append(token)
                state, written = next_state, written + 1
            if duration or token == blank or written == MAX_TOKENS_PER_FRAME:
                frame, written = frame + max(duration, 1), 0
        return tokens

    def _step(self, token: int, state: Array, frame: Array) -> list[Array]:
        inputs = {"token": np.array([token], np.int64), "state": state, "frame": frame[None]}
        return list(self._decoder.run(None, inputs))


@cache
def products_saturate() -> bool:
    """Whether sums of products with signed 8-bit weights are cut off here, as on x86 without VNNI."""
    ones = np.ones((8, 32), np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        graph = GraphWriter(path := Path(scratch) / "probe.onnx")
        codes, scales = graph.weight(np.full((32, 16), 127, np.int8)), graph.weight(np.ones(16, np.float32))
        product = graph.add("DynamicQuantizeMatMul", "x", codes, scales, domain=RUNTIME)
        graph.save([helper.make_tensor_value_info("x", TensorProto.FLOAT, ones.shape)], [product])
        (sums,) = open_session(path.read_bytes()).run(None, {"x": ones})
    return not np.allclose(sums, 32 * 127, rtol=0.01)


def log_mel(pcm: Pcm, bands: int) -> Array:
    """Return [samples // HOP, bands], each band with a mean of 0 and a deviation of 1."""
    emphasised = np.concatenate([pcm[:1], pcm[1:] - np.float32(PREEMPHASIS) * pcm[:-1]])
    windows = sliding_window_view(np.pad(emphasised, N_FFT // 2), N_FFT)[::HOP][: len(pcm) // HOP]
    power = np.square(np.abs(np.fft.rfft(windows * _HANN)))
    # A matrix product would wake BLAS threads, which then spin on the cores that the encoder needs.
    mel = np.log(np.einsum("bk,tk->tb", _filters(SAMPLE_RATE, N_FFT, bands), power) + np.float32(2**-24))
    return np.asarray((mel - mel.mean(axis=0)) / (mel.std(axis=0, ddof=1) + 1e-5), np.float32)
