"""What the jobs' requests share: who asks, for which model, and in which voice."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from speech.audio.clip import AudioSource, Clip
from speech.events import Notice
from speech.library.reference import prepare_reference
from speech.library.visitors import Visitor, owner
from speech.models.catalogue import Entry, Job
from speech.models.options import Reference, Voice
from speech.options import Options
from speech.runtime.context import Context


@dataclass(frozen=True)
class Caller:
    visitor: Visitor = field(default_factory=owner)  # whose voices and history are used
    keeps: bool = False  # the work is written to the history as it grows
    consent: bool = False  # to a large download


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    model: str | None = None  # by default the best for this machine

    job: ClassVar[Job]

    @classmethod
    def heeded(cls, entry: Entry, values: dict[str, Any]) -> dict[str, Any]:
        """The values without the options that this model lacks."""
        lacking = {name for name, option in cls.declared().items() if option.per_model} - entry.controls
        return {name: value for name, value in values.items() if name not in lacking}

    def unheeded(self, entry: Entry) -> Iterator[Notice]:
        """A warning for each option that is set, and that this model lacks."""
        heeded = self.heeded(entry, self.values())
        for name, option in self.declared().items():
            if name not in heeded and getattr(self, name) not in (option.default, ""):
                text = f"{entry.title} has no {option.label.lower()} setting, so it is ignored."
                yield Notice(text, "unused_option")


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
        voice = await context.work(caller.visitor.voices.resolve, voice)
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
