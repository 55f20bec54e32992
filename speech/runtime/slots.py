"""Hands out the rows of a model's batched state. A model lists these in `slot_pools`, for the metrics."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from speech.errors import BusyError


class Slots:
    def __init__(self, count: int) -> None:
        self.count = count
        self._free = set(range(count))
        self._vacancy = asyncio.Semaphore(count)

    @property
    def free(self) -> int:
        return len(self._free)

    @asynccontextmanager
    async def take(self, *, wait: bool) -> AsyncIterator[int]:
        """The lowest free slot, which keeps batches small. A live caller cannot `wait` and is refused."""
        if not wait and self._vacancy.locked():
            raise BusyError(f"All {self.count} of this model's slots are in use. Try again in a moment.")
        async with self._vacancy:
            slot = min(self._free)
            self._free.remove(slot)
            try:
                yield slot
            finally:
                self._free.add(slot)
