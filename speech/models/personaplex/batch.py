"""The step that advances every call by one frame: encode the user, run the language model, decode."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from speech.events import Pcm
from speech.layers.attention import RingCache
from speech.layers.state import SlotState, write_active
from speech.models.mimi.config import SILENCE, SINE
from speech.models.mimi.network import CODEBOOKS, FRAME_SAMPLES, CodecState, MimiNetwork
from speech.models.options import TalkOptions
from speech.models.personaplex.config import AGENT_ROWS
from speech.models.personaplex.network import LanguageModel
from speech.models.personaplex.prompt import Prompt
from speech.runtime.batch import BatchRunner, Shape

MIN_GRAPH_KV_LEN = 512


@dataclass
class CallState(SlotState):
    temporal: RingCache
    depth: RingCache
    encoder: CodecState
    decoder: CodecState
    chosen: Tensor  # [B, 9], the text and agent rows of the column to run next
    heard: Tensor  # [B, 8], the user's latest codes

    @classmethod
    def new(cls, lm: LanguageModel, mimi: MimiNetwork, slots: int) -> "CallState":
        return cls(
            lm.temporal.new_cache(slots),
            lm.new_depth_cache(slots),
            mimi.encoder.new_state(slots),
            mimi.decoder.new_state(slots),
            lm.row_offsets.new_zeros(slots, AGENT_ROWS),
            lm.row_offsets.new_zeros(slots, CODEBOOKS),
        )


class CallSlot:
    """One call's slot, sampling settings and counters, on the host."""

    def __init__(self, slot: int, options: TalkOptions, position: int = 0) -> None:
        self.slot = slot
        self.position = position  # columns that its cache has seen
        self.frames = 0  # steps so far
        self._sampling = options.text_sampling, options.audio_sampling
        self._random = np.random.default_rng(options.seed)

    def inputs(self, heard: Pcm) -> tuple[ArrayLike, ...]:
        """Its row of the inputs of the next `CallBatch.step`."""
        text, audio = self._sampling
        temperature, top_k = np.array([text.temperature, audio.temperature], "f"), (text.top_k, audio.top_k)
        return heard, self.frames == 0, temperature, top_k, self._random.random(AGENT_ROWS, "f")


@dataclass(frozen=True)
class Reply:
    pcm: Pcm
    column: list[int]  # that the step ran; the text token comes first


class CallBatch(BatchRunner[CallState]):
    def __init__(self, lm: LanguageModel, mimi: MimiNetwork, slots: int) -> None:
        example = CallSlot(0, TalkOptions(seed=0))
        example.frames = 1  # a first step would ignore its audio
        inputs = example.inputs(np.zeros(FRAME_SAMPLES, np.float32))
        kv_lens = lm.temporal.graph_kv_lens(MIN_GRAPH_KV_LEN, lm.config.window)
        super().__init__(CallState.new(lm, mimi, slots), inputs, kv_lens)
        self.lm, self.mimi = lm, mimi
        self._silence = torch.tensor(SILENCE, device=self.device)
        self._sine = torch.tensor(SINE, device=self.device)

    def can_pin(self, prompt: Prompt) -> bool:
        return prompt.length <= self.state.temporal.max_pinned

    def begin(self, slot: int, options: TalkOptions, prompt: Prompt, prefix: RingCache) -> CallSlot:
        """Give a slot to a call whose prompt has been prefilled into `prefix`."""
        state = self.state.row(slot)
        state.reset()
        state.temporal.adopt(prefix, prompt.length)
        if options.restore_prompt and self.can_pin(prompt):
            assert state.temporal.pinned is not None
            state.temporal.pinned.fill_(prompt.length)
        state.chosen.copy_(prompt.columns[-1:, :AGENT_ROWS])
        state.heard.copy_(self._sine)
        return CallSlot(slot, options, prompt.length)

    def advance(self, frames: list[tuple[CallSlot, Pcm]]) -> list[Reply]:
        """Take each call's latest user frame, and give its next frame.

        A reply does not depend on the user frame that it is spoken over, so it is made one frame ahead,
        and a call's first step hears nothing.
        """
        kv_len = min(1 + max(call.position for call, _ in frames), self.lm.config.window)
        output = self.run({call.slot: call.inputs(heard) for call, heard in frames}, kv_len)
        for call, _ in frames:
            call.position += 1
            call.frames += 1
        return [Reply(row[:FRAME_SAMPLES], row[FRAME_SAMPLES:].astype(int).tolist()) for row in output]

    def step(
        self,
        state: CallState,
        shape: Shape,
        active: Tensor,  # [B]
        pcm: Tensor,  # [B, 1920]
        first: Tensor,  # [B]
        temperature: Tensor,  # [B, 2], for text and for audio
        top_k: Tensor,  # [B, 2]
        uniform: Tensor,  # [B, 9]
    ) -> Tensor:
        """The agent's samples and then the column that was run, [B, 1920 + 17], for a single transfer."""

        def pick(row: int, logits: Tensor) -> Tensor:
            kind = min(row, 1)
            return self.lm.sampler(logits, temperature[:, kind], top_k[:, kind], uniform[:, row])

        # The prompt's last frame lasts into the first step: its delayed codes are given, on both sides.
        heard = self.mimi.encode(pcm, state.encoder, active & ~first)[:, 0]
        heard = torch.where(first[:, None], state.heard, heard)
        column = torch.cat([state.chosen, heard[:, :1], state.heard[:, 1:]], dim=1)
        embedded = self.lm.embed(column[:, None])
        hidden = self.lm.temporal(embedded, state.temporal, active=active, kv_len=shape.kv_len)
        chosen = self.lm.choose(hidden[:, 0], state.depth, pick)
        chosen[:, 2:] = torch.where(first[:, None], self._silence[1:], chosen[:, 2:])
        write_active(state.chosen, chosen, active)
        write_active(state.heard, heard, active)

        frame = torch.cat([column[:, 1:2], chosen[:, 2:]], dim=1)
        spoken = self.mimi.decode(frame[:, None], state.decoder, active)
        # Sampling would hide a NaN as some token. This shows it in the samples.
        return torch.cat([spoken + 0 * hidden[:, 0, :1], column.float()], dim=1)
