"""The clock of a conversation: the microphone, frame by frame."""

import time
from collections.abc import Awaitable, Callable

import numpy as np

from speech.events import Audio, Notice, Pcm
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS, Context
from speech.runtime.feed import Feed

SILENT_FRAME: Pcm = np.zeros(CALL_FRAME, np.float32)
LONGEST_TAIL_SECONDS = 30  # that an agent may go on after a recording
LONGEST_BACKLOG_FRAMES = 6
PATIENCE_SECONDS = 1.0  # a burst after a network stall is worked off within this, and nothing is dropped
CATCHING_UP = 0.75 * FRAME_SECONDS  # per frame
REMINDER_SECONDS = 30


class CallClock:
    """`overhear` gets all of the user's audio, also the frames that are dropped to keep up."""

    def __init__(
        self,
        context: Context,
        microphone: Feed,
        advice: str,
        overhear: Callable[[Pcm], Awaitable[None]] | None = None,
    ) -> None:
        self.live = microphone.live
        self._context, self._microphone, self._advice, self._overhear = context, microphone, advice, overhear
        self._frames = 0
        self._tail_frames = 0
        self._behind_since: tuple[float, int] | None = None  # the time, and the frames until then
        self._remind_at = 0.0

    @property
    def seconds(self) -> float:
        """Where the next frame starts."""
        return self._frames * FRAME_SECONDS

    async def next_frame(self, *, agent_finished: bool) -> Pcm | None:
        """None ends the call. A recording is followed by silence until the agent has finished."""
        if self.live:
            await self._keep_up()
        frame = await self._read(1)
        if not len(frame):
            self._tail_frames += 1
            if self.live or agent_finished or (self._tail_frames + 1) * FRAME_SECONDS >= LONGEST_TAIL_SECONDS:
                return None
        self._frames += 1
        return np.pad(frame, (0, CALL_FRAME - len(frame)))

    async def _read(self, frames: int) -> Pcm:
        pcm = await self._microphone.read(frames * CALL_FRAME)
        if self._overhear and len(pcm):
            await self._overhear(pcm)
        return pcm

    async def _keep_up(self) -> None:
        waiting = self._microphone.backlog // CALL_FRAME
        now = time.monotonic()
        if waiting <= 1 or self._behind_since is None:
            self._behind_since = None if waiting <= 1 else (now, self._frames)
            return
        since, frames_then = self._behind_since
        pace = (now - since) / (self._frames - frames_then)
        if waiting <= LONGEST_BACKLOG_FRAMES or now - since < PATIENCE_SECONDS or pace < CATCHING_UP:
            return
        self._behind_since = None
        await self._read(waiting - 1)
        self._frames += waiting - 1
        for _ in range(waiting - 1):  # so that both sides stay on one timeline
            await self._context.emit(Audio(SILENT_FRAME, CALL_RATE))
        if now >= self._remind_at:
            self._remind_at = now + REMINDER_SECONDS
            cause = f"This machine takes {pace * 1000:.0f} ms for each 80 ms of the call"
            await self._context.emit(Notice(f"{cause}, so audio was dropped. {self._advice}", "too_slow"))
