"""One Piper voice, from text to audio. Every call blocks.

The published file takes phonemes and gives the whole waveform. Nearly all of its time goes on the
convolutions from latent frames to samples, which look only at nearby frames. So it is cut into an encoder
and a decoder that runs on windows, and a sentence starts to sound before all of it is computed.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from piper import PiperConfig, PiperVoice

from speech.audio.resample import Resampler
from speech.errors import ModelError
from speech.events import Pcm
from speech.paths import cache_folder
from speech.runtime.onnx import open_session, run_session
from speech.runtime.onnx_parts import subgraph

SAMPLE_RATE = 22_050  # of most voices; the others are resampled
MAX_PHONEMES = 400  # in one run, about 25 s: attention needs memory by the square of it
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


class Network:
    """A file that was exported with other names runs whole: later to start, and without a seed."""

    def __init__(self, settings: Path, weights: Path) -> None:
        self._name = weights.stem
        try:
            self._config = PiperConfig.from_dict(json.loads(settings.read_text(encoding="utf-8")))
            model = onnx.load(weights, load_external_data=False)
            self._decoder = None
            if _can_be_halved(model):
                decoder = subgraph(model, [LATENTS, MASK], [model.graph.output[0].name])
                encoder = subgraph(model, [DURATION_NOISE], [DURATIONS, MEAN, LOG_SCALE])
                self._decoder = open_session(decoder.SerializeToString())
                # Optimising its thousands of small nodes would take half of the load, and gains nothing.
                self._encoder = open_session(encoder.SerializeToString(), optimise=False)
            else:
                self._encoder = open_session(model.SerializeToString())
        except Exception as error:  # the errors of ONNX and its runtime share no narrower base
            raise ModelError(f"Cannot load the Piper voice {self._name}: {error}") from error
        # For phonemes only. It holds the process-wide lock that eSpeak needs.
        self._phonemizer = PiperVoice(None, self._config, download_dir=cache_folder())

    def speak(self, text: str, speed: float = 1.0, seed: int | None = None) -> Iterator[Pcm]:
        random = np.random.default_rng(seed)
        resampler = Resampler(self._config.sample_rate, SAMPLE_RATE)
        for ids in self.sentences(text):
            yield from map(resampler, self._run(ids, speed, random))
        if len(rest := resampler.flush()):
            yield rest

    def sentences(self, text: str) -> Iterator[list[int]]:
        """The ids of each sentence's phonemes. An endless sentence is split between words."""
        try:
            sentences = self._phonemizer.phonemize(text.replace("\0", " "))
        except ImportError as error:
            raise ModelError(f"The Piper voice {self._name} needs the package {error.name}.") from error
        for phonemes in sentences:
            while phonemes:
                cut = len(phonemes)
                if cut > MAX_PHONEMES:
                    spaces = (index for index in range(MAX_PHONEMES, 0, -1) if phonemes[index - 1] == " ")
                    cut = next(spaces, MAX_PHONEMES)
                yield self._phonemizer.phonemes_to_ids(phonemes[:cut])
                phonemes = phonemes[cut:]

    def _run(self, ids: list[int], speed: float, random: np.random.Generator) -> Iterator[Pcm]:
        config = self._config
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([config.noise_scale, config.length_scale / speed, config.noise_w_scale], "f4"),
            "sid": np.array([config.default_speaker_id], np.int64),
            DURATION_NOISE: random.standard_normal((1, 2, len(ids)), np.float32),
        }
        if self._decoder is None:
            yield run_session(self._encoder, inputs)[0].ravel()
            return
        durations, *prior = run_session(self._encoder, inputs)
        frames = _frame_counts(durations.ravel() * config.length_scale, speed)
        mean, log_scale = (np.repeat(part, frames, axis=2) for part in prior)
        noise = random.standard_normal(mean.shape, np.float32)
        latents = mean + noise * np.exp(log_scale) * config.noise_scale
        for start, end in _windows(latents.shape[2]):
            before = min(start, CONTEXT_FRAMES)
            window = latents[:, :, start - before : end + CONTEXT_FRAMES]
            (audio,) = run_session(
                self._decoder, {**inputs, LATENTS: window, MASK: np.ones_like(window[:, :1])}
            )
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


def _can_be_halved(model: onnx.ModelProto) -> bool:
    made = {name for node in model.graph.node for name in node.output}
    flow_reads = {name for node in model.graph.node if node.name.startswith("/flow/") for name in node.input}
    return {DURATION_NOISE, DURATIONS, MEAN, LOG_SCALE} <= made and {LATENTS, MASK} <= flow_reads
