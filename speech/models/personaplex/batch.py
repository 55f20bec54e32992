"""The step that advances every call by one frame: hear, think, speak."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from speech.events import Pcm
from speech.layers.attention import RingCache
from speech.layers.graphs import GraphedStep, buckets, round_up
from speech.layers.sampling import sample_top_k
from speech.layers.state import SlotState
from speech.models.mimi.codes import SILENCE, SINE
from speech.models.mimi.network import FRAME_SAMPLES, CodecState, MimiNetwork
from speech.models.options import MAX_TOP_K, Sampling
from speech.models.personaplex.network import AGENT_ROWS, LanguageModel
from speech.models.personaplex.prompt import Prompt

SHORTEST_GRAPH_SPAN = 512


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
            lm.row_offsets.new_zeros(slots, len(SINE)),
        )


@dataclass
class Line:
    """What the host knows of one call."""

    slot: int
    text_sampling: Sampling
    audio_sampling: Sampling
    random: np.random.Generator
    position: int = 0  # columns that its cache has seen
    frames: int = 0  # steps so far
    columns: deque[np.ndarray] = field(default_factory=deque)  # the latest that were run


@dataclass(frozen=True)
class Reply:
    pcm: Pcm
    token: int


class CallBatch:
    def __init__(self, lm: LanguageModel, mimi: MimiNetwork, slots: int) -> None:
        self.lm, self.mimi = lm, mimi
        self.state = CallState.new(lm, mimi, slots)
        device = lm.row_offsets.device
        self._silence = torch.tensor(SILENCE, device=device)
        self._sine = torch.tensor(SINE, device=device)
        self._graphs: GraphedStep[tuple[int, int]] = GraphedStep(self.step, device)
        self._row_counts = buckets(1, slots)
        self._spans = buckets(SHORTEST_GRAPH_SPAN, lm.config.window)

    def shapes(self) -> list[tuple[int, int]]:
        """Every (rows, kv_len) that gets a graph."""
        return [(rows, kv_len) for rows in reversed(self._row_counts) for kv_len in self._spans]

    def capture(self, shape: tuple[int, int]) -> None:
        self._graphs.capture(shape, *self.inputs(shape[0], []))

    def begin(self, line: Line, prompt: Prompt, primed: RingCache) -> None:
        """Give a slot to a call whose prompt is in `primed`."""
        state = self.state.row(line.slot)
        state.reset()
        state.temporal.adopt(primed, prompt.length)
        state.chosen.copy_(prompt.columns[-1:, :AGENT_ROWS])
        state.heard.copy_(self._sine)
        line.position = prompt.length
        line.columns = deque(maxlen=self.lm.config.window)

    def advance(self, turns: list[tuple[Line, Pcm]]) -> list[Reply]:
        """Take each call's latest user frame, and give its next frame.

        A reply does not depend on the user frame that it is spoken over, so it is made one frame ahead,
        and a call's first step hears nothing.
        """
        rows = 1 + max(line.slot for line, _ in turns)
        kv_len = 1 + max(line.position for line, _ in turns)
        if self._graphs.enabled:
            rows, kv_len = round_up(rows, self._row_counts), round_up(kv_len, self._spans)
        output = self._graphs((rows, kv_len), *self.inputs(rows, turns)).cpu().numpy()
        replies = []
        for line, _ in turns:
            pcm, column = np.split(output[line.slot], [FRAME_SAMPLES])
            line.columns.append(column.astype(np.int64))
            line.position += 1
            line.frames += 1
            replies.append(Reply(pcm, int(column[0])))
        return replies

    def inputs(self, rows: int, turns: list[tuple[Line, Pcm]]) -> list[Tensor]:
        """The arguments of `step`, on the host."""
        pcm = np.zeros((rows, FRAME_SAMPLES), np.float32)
        active, first = np.zeros((2, rows), bool)
        temperature, top_k = np.ones((2, rows, 2), np.float32)
        uniform = np.zeros((rows, AGENT_ROWS), np.float32)
        for line, heard in turns:
            pcm[line.slot] = heard
            active[line.slot], first[line.slot] = True, line.frames == 0
            temperature[line.slot] = line.text_sampling.temperature, line.audio_sampling.temperature
            top_k[line.slot] = line.text_sampling.top_k, line.audio_sampling.top_k
            uniform[line.slot] = line.random.random(AGENT_ROWS, np.float32)
        return [torch.from_numpy(array) for array in (pcm, active, first, temperature, top_k, uniform)]

    def step(
        self,
        shape: tuple[int, int],
        pcm: Tensor,  # [B, 1920]
        active: Tensor,  # [B]
        first: Tensor,  # [B]
        temperature: Tensor,  # [B, 2], for text and for audio
        top_k: Tensor,  # [B, 2]
        uniform: Tensor,  # [B, 9]
    ) -> Tensor:
        """The agent's samples and then the column that was run, [B, 1920 + 17], for a single transfer."""
        rows, kv_len = shape
        state = self.state.rows(0, rows)

        def pick(row: int, logits: Tensor) -> Tensor:
            kind = min(row, 1)
            return sample_top_k(logits, temperature[:, kind], top_k[:, kind], uniform[:, row], MAX_TOP_K)

        # The prompt's last frame lasts into the first step: its delayed codes are given, on both sides.
        heard = self.mimi.encode(pcm, state.encoder, active & ~first)[:, 0]
        heard = torch.where(first[:, None], self._sine, heard)
        column = torch.cat([state.chosen, heard[:, :1], state.heard[:, 1:]], dim=1)
        hidden = self.lm.temporal(
            self.lm.embed(column[:, None]), state.temporal, active=active, kv_len=kv_len
        )
        chosen = self.lm.choose(hidden[:, 0], state.depth, pick)
        chosen[:, 2:] = torch.where(first[:, None], self._silence[1:], chosen[:, 2:])
        torch.where(active[:, None], chosen, state.chosen, out=state.chosen)
        torch.where(active[:, None], heard, state.heard, out=state.heard)

        frame = torch.cat([column[:, 1:2], chosen[:, 2:]], dim=1)
        spoken = self.mimi.decode(frame[:, None], state.decoder, active)
        # Sampling would hide a NaN as some token. This shows it in the samples.
        return torch.cat([spoken + 0 * hidden[:, 0, :1], column.float()], dim=1)
