"""A call's commands on their way to its model, each at its place in the microphone's audio."""

import asyncio
from collections import deque

from speech.commands import Command
from speech.errors import BusyError

MAX_WAITING = 1000


class CommandQueue:
    """For the engine thread. A position counts the samples that were sent before its command."""

    def __init__(self) -> None:
        self.arrived = asyncio.Event()  # cleared by the reader
        self._waiting: deque[tuple[int, Command]] = deque()

    @property
    def next_position(self) -> int | None:
        return self._waiting[0][0] if self._waiting else None

    def put(self, command: Command, position: int) -> None:
        if len(self._waiting) >= MAX_WAITING:
            raise BusyError(
                f"Over {MAX_WAITING} commands are waiting: they are sent faster than they are applied."
            )
        self._waiting.append((position, command))
        self.arrived.set()

    def due(self, position: int) -> Command | None:
        """Take the next command, if the audio up to it has been heard."""
        return self._waiting.popleft()[1] if self._waiting and self._waiting[0][0] <= position else None

    async def get(self) -> Command:
        """Take the next command, wherever it lies."""
        while not self._waiting:
            self.arrived.clear()
            await self.arrived.wait()
        return self._waiting.popleft()[1]
