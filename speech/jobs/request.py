"""What the jobs' requests share: who asks, for which model, and in which voice."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from speech.audio.clip import AudioSource, Clip
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone
from speech.events import Notice
from speech.jobs.public import within_quota
from speech.library.reference import prepare_reference
from speech.library.visitors import Guest, Visitor, owner
from speech.models.options import Reference, Voice
from speech.models.spec import Job, ModelSpec
from speech.options import Options
from speech.runtime.context import Context, Out


@dataclass(frozen=True)
class Caller:
    visitor: Visitor = field(default_factory=owner)  # whose voices and history are used
    keeps: bool = False  # the work is written to the history as it grows
    consent: bool = False  # to a large download. A public visitor cannot give it

    def run(
        self,
        engine: Engine,
        job: Callable[[EngineContext], Awaitable[Out]],
        microphone: Microphone | None = None,
        so_far: Callable[[], Out] | None = None,
    ) -> Stream[Out]:
        """`Engine.run` in this caller's name. A public visitor's work counts against their quota."""
        if not isinstance(guest := self.visitor, Guest):
            return engine.run(job, self.consent, microphone, so_far)
        limited = partial(within_quota, guest, job, microphone, self.keeps)
        return engine.run(limited, False, microphone, so_far, (guest.identity.address, guest.identity.cookie))


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    model: str | None = None  # by default the best for this machine

    job: ClassVar[Job]

    @classmethod
    def supported_options(cls, spec: ModelSpec, values: dict[str, Any]) -> dict[str, Any]:
        """The values without the options that this model lacks."""
        lacking = {name for name, option in cls.declared().items() if option.per_model} - spec.options
        return {name: value for name, value in values.items() if name not in lacking}

    def unsupported_warnings(self, spec: ModelSpec) -> Iterator[Notice]:
        """A warning for each option that is set, and that this model lacks."""
        supported = self.supported_options(spec, self.values())
        for name, option in self.declared().items():
            if name not in supported and getattr(self, name) not in (option.default, ""):
                text = f"{spec.title} has no {option.label.lower()} setting, so it is ignored."
                yield Notice(text, "unused_option")


@asynccontextmanager
async def started(updates: AsyncGenerator[Out]) -> AsyncIterator[AsyncGenerator[Out]]:
    """A model's updates, once it has run up to its first wait. Closes them at the end.

    By then the model has taken its slot or has been refused, so a job that emits `Ready` next means it.
    """

    async def next_update() -> Out | None:
        return await anext(updates, None)

    async def all_updates() -> AsyncGenerator[Out]:
        if (update := await first) is not None:
            yield update
            async for update in updates:
                yield update

    async with aclosing(updates), aclosing(all_updates()) as same:
        first = asyncio.create_task(next_update())
        try:
            await asyncio.sleep(0)
            if first.done():
                first.result()
            yield same
        finally:
            first.cancel()
            await asyncio.gather(first, return_exceptions=True)


async def find_voice(
    context: Context,
    caller: Caller,
    voice: Voice,
    clip: AudioSource | None,
    ref_text: str | None = None,
    raw: bool = False,
) -> Voice:
    """The voice in `clip`, else the saved voice of that name, else the preset. `raw` leaves a clip as is."""
    if clip:
        if raw:
            return Reference(await context.work(lambda: np.concatenate([*clip])), clip.sample_rate, ref_text)
        prepared, ref_text = await prepared_clip(context, clip, ref_text)
        return Reference(prepared.pcm, prepared.sample_rate, ref_text)
    if isinstance(voice, str):
        voice = await context.io(caller.visitor.voices.resolve, voice)
    return replace(voice, transcript=ref_text) if ref_text and isinstance(voice, Reference) else voice


async def prepared_clip(
    context: Context, source: AudioSource, ref_text: str | None
) -> tuple[Clip, str | None]:
    """The part of a recording that suits a voice, and `ref_text` if that still fits. Emits the warnings."""
    prepared = await context.work(prepare_reference, source)
    for warning in prepared.clip.warnings:
        await context.emit(Notice(warning, "audio"))
    if ref_text and prepared.cut:
        unfit = "The transcript was not used, because it does not fit the part that was kept."
        await context.emit(Notice(unfit, "ref_text"))
    return prepared.clip, None if prepared.cut else ref_text
