"""What strangers may ask of an engine. It is enforced here, so that it holds on every route."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from speech.engine.context import EngineContext
from speech.errors import BusyError, InputError
from speech.models.catalogue import CATALOGUE


@dataclass(frozen=True)
class Limits:
    calls: int = 4  # at once
    call_seconds: float = 600


class Calls:
    """The calls in progress. Without limits it only counts them."""

    def __init__(self) -> None:
        self.limits: Limits | None = None
        self._open = 0

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        if self.limits and self._open >= self.limits.calls:
            raise BusyError(f"This public app takes {self.limits.calls} calls at once. Try again soon.")
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        seconds = self.limits.call_seconds if self.limits else None
        try:
            async with asyncio.timeout(seconds) as clock:
                yield
        except TimeoutError:
            if seconds and clock.expired():
                raise BusyError(f"This public app ends a call after {seconds / 60:g} minutes.") from None
            raise


class PublicContext(EngineContext):
    """Reads and downloads only what the page offers, or what the owner has named."""

    async def fetch(self, repo: str, files: Sequence[str], name: str = "", size: int = 0) -> Path:
        settings = self.models.settings
        listed = name in (*CATALOGUE, *settings.approved, *settings.defaults.values())
        hubs = (hub for entry in CATALOGUE.values() if entry.repo == repo and (hub := entry.voice_hub))
        suggested = any(tuple(files) in map(hub.files, hub.SUGGESTIONS) for hub in hubs)
        if not (listed or suggested):
            raise InputError("This public app offers only the models and voices that it lists.")
        return await super().fetch(repo, files, name, size)
