"""The sizes of CosyVoice3's three networks, and the constants that all checkpoints share."""

import math
from dataclasses import dataclass

from speech.layers.transformer import TransformerConfig

# One numbering for all that the talker reads: speech tokens, then 200 special tokens, then the text's tokens.
SPEECH_TOKENS = 6561
START, END, TASK, FILL = range(SPEECH_TOKENS, SPEECH_TOKENS + 4)
FIRST_TEXT = SPEECH_TOKENS + 200

MEL_BANDS = 80
FRAMES_PER_TOKEN = 2
EULER_STEPS = 10
TIMES = [1 - math.cos(step / EULER_STEPS * math.pi / 2) for step in range(EULER_STEPS + 1)]
N_FFT, HOP = 16, 4  # samples, of the spectra that go into the vocoder's filter and come out of it


@dataclass(frozen=True)
class TalkerConfig:
    stack: TransformerConfig
    text_tokens: int
    top_p: float
    top_k: int
    repeat_window: int  # latest tokens that the sampler looks back on
    repeats: float  # how often a token must be among them to be drawn again
    text_group: int  # text that arrives in pieces alternates with speech, in groups of these sizes
    speech_group: int


@dataclass(frozen=True)
class FlowConfig:
    speaker_dim: int
    tokens_ahead: int  # that a token's condition depends on
    look_ahead_dim: int
    chunk_tokens: int  # when streaming, a frame sees its own chunk and all earlier ones
    guidance: float
    dim: int
    layers: int
    heads: int
    head_dim: int
    ffn_dim: int

    @property
    def chunk_frames(self) -> int:
        return self.chunk_tokens * FRAMES_PER_TOKEN


@dataclass(frozen=True)
class VocoderConfig:
    sample_rate: int
    channels: int
    pitch_channels: int
    harmonics: int  # with the fundamental
    amplitude: float  # of each harmonic
    voiced_noise: float
    voiced_above: float  # Hz
    rates: list[int]  # this and the next three are by stage
    up_kernels: list[int]
    source_kernels: list[int]
    source_dilations: list[list[int]]
    kernels: list[int]  # these two are by residual block, of which each stage takes the mean
    dilations: list[list[int]]
    slope: float
    limit: float

    @property
    def frame_samples(self) -> int:
        return math.prod(self.rates) * HOP


@dataclass(frozen=True)
class Config:
    talker: TalkerConfig
    flow: FlowConfig
    vocoder: VocoderConfig
