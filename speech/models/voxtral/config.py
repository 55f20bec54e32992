"""The sizes of a checkpoint, and the timing that all checkpoints share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speech.errors import InputError, ModelError
from speech.layers.transformer import TransformerConfig
from speech.layers.weights import read_config

SAMPLE_RATE = 16_000
FRAME = 1280  # samples per step
FRAME_MS = 1000 * FRAME // SAMPLE_RATE
MEL_WINDOW = 400  # samples
MEL_HOP = 160  # samples
OVERLAP = MEL_WINDOW - MEL_HOP  # samples that a step shares with the one before
LOOK_AHEAD = MEL_WINDOW // 2 - MEL_HOP  # samples that a step hears past the end of its frame
ENCODER_STRIDE = 4  # encoder positions per step

LEFT_PAD = 32  # frames of silence before the audio
SILENT_STEPS = LEFT_PAD - 1  # the padding's last step already hears the audio, by its look-ahead
FLUSH = 10  # frames of silence after the audio, on top of the delay, that bring out the last words

START, END, WAIT = 1, 2, 32  # tokens
INVALID = -1  # in place of a token, from logits that are not numbers
FIRST_TEXT_TOKEN = 1000

DELAYS = (*range(1, 16), 30)  # frames
DEFAULT_DELAY = 6

EXCERPT_SECONDS = 30  # the longest excerpt of a file
EXCERPT_FRAMES = 1 + EXCERPT_SECONDS * SAMPLE_RATE // FRAME + max(DELAYS) + FLUSH  # with its padding


def delay_frames(milliseconds: int | None) -> int:
    if milliseconds is None:
        return DEFAULT_DELAY
    if milliseconds / FRAME_MS not in DELAYS:
        raise InputError(f"The delay must be a multiple of 80 ms up to 1200, or 2400, not {milliseconds}.")
    return int(milliseconds // FRAME_MS)


@dataclass(frozen=True)
class VoxtralConfig:
    encoder: TransformerConfig
    decoder: TransformerConfig
    mel_bands: int
    vocabulary: int

    @classmethod
    def read(cls, path: Path) -> "VoxtralConfig":
        config = read_config(path)
        try:
            audio, text = config["audio_config"], config["text_config"]
            encoder = replace(_stack(audio), biases=frozenset({"qkv", "out", "down"}), step=ENCODER_STRIDE)
            decoder = replace(_stack(text), takes_ffn_gains=True)
            return cls(encoder, decoder, audio["num_mel_bins"], text["vocab_size"])
        except (KeyError, TypeError) as error:
            raise ModelError(f"{path} does not describe Voxtral Realtime ({error!r}).") from error


def _stack(config: dict[str, Any]) -> TransformerConfig:
    return TransformerConfig(
        dim=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        kv_heads=config.get("num_key_value_heads", config["num_attention_heads"]),
        head_dim=config["head_dim"],
        ffn_dim=config["intermediate_size"],
        eps=config["rms_norm_eps"],
        rope_base=config["rope_parameters"]["rope_theta"],
        window=config["sliding_window"],
    )
