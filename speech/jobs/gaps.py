"""Live audio that a model skipped to keep up. It waits in a temporary file, to be transcribed at the end."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from speech.audio.clip import Clip
from speech.events import Pcm, Words
from speech.library.documents.transcript import Gap


@dataclass(frozen=True)
class _Saved:
    gap: Gap
    offset: int  # in the file, in bytes
    size: int


class Gaps:
    """Of one stream. Call `hear` with all its audio, `note` with each update, and `close` at the end."""

    def __init__(self, sample_rate: int, channels: int) -> None:
        self._sample_rate = sample_rate
        self._recent: deque[Pcm] = deque()  # the audio that some channel's model has yet to hear
        self._first = 0  # the index of its first sample
        self._heard = [0] * channels  # in samples
        self._file = tempfile.SpooledTemporaryFile(2**24)  # noqa: SIM115
        self._saved: list[_Saved] = []

    def __len__(self) -> int:
        return len(self._saved)

    def __iter__(self) -> Iterator[tuple[Gap, Clip]]:
        for saved in self._saved:
            self._file.seek(saved.offset)
            yield saved.gap, Clip(np.frombuffer(self._file.read(saved.size), np.float32), self._sample_rate)

    def hear(self, pcm: Pcm) -> None:
        self._recent.append(pcm)

    def note(self, channel: int, update: Words, start: float) -> Gap | None:
        """Keep the audio that the update says was skipped. The stream began at `start` in its transcript."""
        gap, heard = None, round(update.heard * self._sample_rate)
        if update.skipped:
            gap = Gap(start + update.heard - update.skipped, start + update.heard, channel)
            first = max(heard - round(update.skipped * self._sample_rate) - self._first, 0)
            self.add(gap, [np.concatenate(self._recent)[first : heard - self._first]])
        self._heard[channel] = heard
        while self._recent and self._first + len(self._recent[0]) <= min(self._heard):
            self._first += len(self._recent.popleft())
        return gap

    def add(self, gap: Gap, blocks: Iterable[Pcm]) -> None:
        """The `blocks` hold every channel."""
        offset = self._file.tell()
        size = sum(self._file.write(np.atleast_2d(pcm.T)[gap.channel].tobytes()) for pcm in blocks)
        self._saved.append(_Saved(gap, offset, size))

    def close(self) -> None:
        self._file.close()
