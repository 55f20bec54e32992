"""The network: a causal audio encoder, and a decoder that adds each step's audio embedding to the last token.

B is slots and T steps of 80 ms. `steps` bounds how many of them any active slot has made, the new
ones included, so that attention reads only the filled part of the caches.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from speech.layers.attention import RingCache
from speech.layers.conv import CausalConv, ConvState
from speech.layers.linear import product
from speech.layers.mel import mel_filters
from speech.layers.state import SlotState, write_active
from speech.layers.transformer import Transformer
from speech.models.voxtral.config import (
    ENCODER_STRIDE,
    MEL_HOP,
    MEL_WINDOW,
    OVERLAP,
    SAMPLE_RATE,
    VoxtralConfig,
)

LOG_MEL_FLOOR = -6.5
DELAY_RANK = 32  # the width inside the networks that turn a delay into gains
DELAY_BASE = 10_000


@dataclass
class EncoderState(SlotState):
    overlap: Tensor  # [B, OVERLAP], the latest samples
    conv_state: ConvState
    cache: RingCache


@dataclass
class DecoderState(SlotState):
    cache: RingCache
    gains: Tensor  # [B, layers, dim]: each slot's delay, as `Decoder.gains` encodes it


class LogMel(nn.Module):
    window: Tensor
    filters: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(MEL_WINDOW, device="cpu"))
        self.register_buffer("filters", torch.from_numpy(mel_filters(SAMPLE_RATE, MEL_WINDOW, bands)))

    def forward(self, pcm: Tensor) -> Tensor:
        """[B, OVERLAP + T * FRAME] to [B, 8T, bands], in float32."""
        spectrum = torch.fft.rfft(pcm.unfold(1, MEL_WINDOW, MEL_HOP) * self.window)
        mel = functional.linear(torch.view_as_real(spectrum).square().sum(-1), self.filters)
        # A NaN in a cache passes through the mask, and would reach the slot's next caller.
        return (mel.nan_to_num().log10().clamp(min=LOG_MEL_FLOOR) + 4) / 4


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden, bias=False), nn.GELU(), nn.Linear(hidden, outputs, bias=False)
    )


class Encoder(nn.Module):
    def __init__(self, config: VoxtralConfig) -> None:
        super().__init__()
        dim, self.embed_dim = config.encoder.dim, config.decoder.dim
        self.log_mel = LogMel(config.mel_bands)
        self.conv1 = CausalConv(config.mel_bands, dim, 3)
        self.conv2 = CausalConv(dim, dim, 3, stride=2)
        self.transformer = Transformer(config.encoder)
        self.adapter = _mlp(ENCODER_STRIDE * dim, self.embed_dim, self.embed_dim)

    def new_state(self, slots: int, *, block: int = 1, length: int | None = None) -> EncoderState:
        """Room for passes of `block` steps, in a stream of any length or of at most `length` steps."""
        positions = None if length is None else ENCODER_STRIDE * length
        cache = self.transformer.new_cache(slots, block=ENCODER_STRIDE * block, length=positions)
        return EncoderState(self.log_mel.window.new_zeros(slots, OVERLAP), ConvState.of(self, slots), cache)

    def forward(self, pcm: Tensor, state: EncoderState, steps: int, active: Tensor | None = None) -> Tensor:
        """Samples [B, T * FRAME] to audio embeddings [B, T, embed_dim]."""
        pcm = torch.cat([state.overlap, pcm], dim=1)
        write_active(state.overlap, pcm[:, -OVERLAP:], active)
        x = self.log_mel(pcm).to(self.conv1.weight.dtype)
        x = functional.gelu(self.conv1(x, state.conv_state, active))
        x = functional.gelu(self.conv2(x, state.conv_state, active))
        x = self.transformer(x, state.cache, active=active, kv_len=ENCODER_STRIDE * steps)
        return self.adapter(x.unflatten(1, (-1, ENCODER_STRIDE)).flatten(2))


class Decoder(nn.Module):
    def __init__(self, config: VoxtralConfig) -> None:
        super().__init__()
        dim = config.decoder.dim
        self.embedding = nn.Embedding(config.vocabulary, dim)  # also the head
        self.transformer = Transformer(config.decoder)
        self.conditioners = nn.ModuleList(_mlp(dim, DELAY_RANK, dim) for _ in self.transformer.blocks)

    def new_state(self, slots: int, *, block: int = 1, length: int | None = None) -> DecoderState:
        gains = self.embedding.weight.new_zeros(slots, len(self.conditioners), self.embedding.embedding_dim)
        return DecoderState(self.transformer.new_cache(slots, block=block, length=length), gains)

    def gains(self, delay: int) -> Tensor:
        """What each block multiplies its feed-forward input by, at a delay in frames: [layers, dim]."""
        half = self.embedding.embedding_dim // 2
        angles = delay * DELAY_BASE ** (-torch.arange(half) / half)
        time = torch.cat([angles.cos(), angles.sin()]).to(self.embedding.weight)
        return 1 + torch.stack([conditioner(time) for conditioner in self.conditioners])

    def forward(
        self, embeds: Tensor, tokens: Tensor, state: DecoderState, steps: int, active: Tensor | None = None
    ) -> Tensor:
        """Audio embeddings [B, T, dim] and tokens [B, T] to the logits of the next token, [B, vocabulary]."""
        x = embeds + self.embedding(tokens)
        x = self.transformer(
            x, state.cache, active=active, kv_len=steps, ffn_gains=state.gains.split(1, dim=1)
        )
        return product(x[:, -1], self.embedding.weight)


class Voxtral(nn.Module):
    def __init__(self, config: VoxtralConfig) -> None:
        super().__init__()
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)

    @property
    def device(self) -> torch.device:
        return self.decoder.embedding.weight.device
