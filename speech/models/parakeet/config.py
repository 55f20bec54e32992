"""Parakeet's dimensions, read from the checkpoint's config.json."""

from dataclasses import dataclass
from pathlib import Path

from speech.errors import ModelError
from speech.layers.weights import read_config

FRAME_SECONDS = 0.08  # of the encoder's output
MAX_FRAMES = 380  # a little over 30 s: the longest audio that the converted encoder takes


@dataclass(frozen=True)
class Config:
    mel_bands: int
    width: int
    layers: int
    heads: int
    scale_input: bool
    decoder_width: int
    decoder_layers: int
    blank: int  # the last token. The scores of the durations follow its score
    durations: tuple[int, ...]  # in frames

    @classmethod
    def read(cls, folder: Path) -> "Config":
        stored = read_config(folder / "config.json")
        try:
            encoder = stored["encoder_config"]
            return cls(
                mel_bands=encoder["num_mel_bins"],
                width=encoder["hidden_size"],
                layers=encoder["num_hidden_layers"],
                heads=encoder["num_attention_heads"],
                scale_input=encoder["scale_input"],
                decoder_width=stored["decoder_hidden_size"],
                decoder_layers=stored["num_decoder_layers"],
                blank=stored["blank_token_id"],
                durations=tuple(stored["durations"]),
            )
        except (KeyError, TypeError) as error:
            raise ModelError(f"{folder} does not hold a Parakeet TDT model.") from error
