"""The clock of a conversation: the microphone, frame by frame."""

import time

import numpy as np

from speech.events import Audio, Pcm
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS, Context
from speech.runtime.feed import Feed
from speech.runtime.pacing import Pacer

SILENT_FRAME: Pcm = np.zeros(CALL_FRAME, np.float32)
MAX_TAIL_SECONDS = 30  # that an agent may go on after a recording
# A call cannot bear delay, so it also drops a burst of input that it works off too slowly.
MAX_BACKLOG_FRAMES = 6
PATIENCE_SECONDS = 1.0  # of work on a backlog, before it is judged
CATCHING_UP = 0.75  # seconds of work per second of audio


class CallClock:
    def __init__(self, context: Context, microphone: Feed, advice: str) -> None:
        self.live = microphone.live
        self._context, self._microphone = context, microphone
        self._frames = 0
        self._tail_frames = 0
        self._pacer = Pacer(context, microphone, advice)
        self._frame_given_at = 0.0

    @property
    def seconds(self) -> float:
        """Where the next frame starts."""
        return self._frames * FRAME_SECONDS

    async def next_frame(self, *, agent_finished: bool) -> Pcm | None:
        """None ends the call. A recording is followed by silence until the agent has finished."""
        if self._microphone.realtime and self._frames:
            await self._keep_up()
        frame = await self._microphone.read(CALL_FRAME)
        if not len(frame):
            self._tail_frames += 1
            if self.live or agent_finished or (self._tail_frames + 1) * FRAME_SECONDS >= MAX_TAIL_SECONDS:
                await self._pacer.report()
                return None
        self._frame_given_at = time.monotonic()
        self._frames += 1
        return np.pad(frame, (0, CALL_FRAME - len(frame)))

    async def _keep_up(self) -> None:
        pacer = self._pacer
        await pacer.record(time.monotonic() - self._frame_given_at, CALL_FRAME)
        frames, rest = divmod(self._microphone.backlog, CALL_FRAME)
        if frames <= MAX_BACKLOG_FRAMES or pacer.took < max(PATIENCE_SECONDS, CATCHING_UP * pacer.heard):
            return
        await pacer.skip(keep=CALL_FRAME + rest)
        self._frames += frames - 1
        for _ in range(frames - 1):  # so that both sides stay on one timeline
            await self._context.emit(Audio(SILENT_FRAME, CALL_RATE))
