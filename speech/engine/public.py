"""What strangers may ask of an engine. It is enforced here, so that it holds on every route."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from speech.engine.context import EngineContext
from speech.errors import BusyError, InputError
from speech.models.catalogue import CATALOGUE, ModelSpec
from speech.runtime.context import Out
from speech.runtime.quota import check_one_more

WATCH_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    calls: int = 4  # at once, of all visitors
    call_seconds: float = 600
    idle_seconds: float = 60  # of a live stream without audio, or a socket without messages
    # Of each visitor:
    connections: int = 8  # open requests and sockets of the API
    streams: int = 6  # that run or are queued, of any job
    live_streams: int = 1  # of each job: a call, and captions
    characters: int = 20_000  # in one text


@dataclass(frozen=True)
class PublicContext(EngineContext):
    limits: Callable[[], Limits] = field(kw_only=True)

    def admit(self, spec: ModelSpec, text: str = "") -> None:
        limits, who, others = self.limits(), self.activity.who, self.admission.admitted()
        if who and len(text) > limits.characters:
            raise InputError(
                f"The text has {len(text):,} characters; this public app takes {limits.characters:,}."
            )
        alike = [stream for stream, model in others if model.job == spec.job]
        if spec.job == "talk" and len(alike) >= limits.calls:
            raise BusyError(f"This public app takes {limits.calls} calls at once. Try again soon.")
        if self.activity.live:
            things = "call" if spec.job == "talk" else "live transcription"
            check_one_more(who, (stream.who for stream in alike if stream.live), limits.live_streams, things)
        super().admit(spec, text)

    async def fetch(self, repo: str, files: Sequence[str], name: str = "", size: int = 0) -> Path:
        """Reads and downloads only what the page offers, or what the owner has named."""
        settings = self.models.settings
        listed = name in (*CATALOGUE, *settings.approved, *settings.defaults.values())
        offered = [spec for spec in CATALOGUE.values() if spec.repo == repo]
        voice_files = {file for spec in offered for preset in spec.voices.listed for file in preset.files}
        suggested = offered and set(files) <= voice_files.union(*(spec.files for spec in offered))
        if not (listed or suggested):
            raise InputError("This public app offers only the models and voices that it lists.")
        return await super().fetch(repo, files, name, size)

    async def run(self, job: Callable[[EngineContext], Awaitable[Out]]) -> Out:
        others = (stream.who for stream in self.admission.staying())
        check_one_more(self.activity.who, others, self.limits().streams, "pieces of work")
        if not self.activity.live:
            return await super().run(job)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(self._watch())
            result = await super().run(job)
            watching.cancel()
        return result

    async def _watch(self) -> None:
        stream = self.activity
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            limits, now = self.limits(), perf_counter()
            if stream.spec and stream.spec.job == "talk" and now - stream.ready_at > limits.call_seconds:
                raise BusyError(f"This public app ends a call after {limits.call_seconds / 60:g} minutes.")
            if now - max(stream.ready_at, stream.active_at) > limits.idle_seconds:
                raise InputError(
                    f"This public app ends a stream after {limits.idle_seconds:g} s without audio."
                )
