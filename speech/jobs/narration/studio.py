"""Making takes. Speaking, continuing, editing and remaking all come down to this."""

import hashlib
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from pathlib import Path

import numpy as np

from speech.audio.clip import Clip
from speech.engine.context import EngineContext
from speech.events import Pcm
from speech.jobs.narration.cast import Performer
from speech.jobs.narration.check import checked
from speech.jobs.narration.narrator import Narrator
from speech.jobs.narration.plan import PlannedPiece
from speech.jobs.narration.request import SpeakRequest
from speech.library.documents.speech import Take
from speech.library.takes import TakeFile
from speech.models.contracts import Synthesizer, Transcriber
from speech.models.options import Reference, SpeakOptions
from speech.models.spec import ModelSpec
from speech.text.split import joined

MAX_UNWRITTEN_SECONDS = 30  # of a take. Only a raw one is longer


def key_of(text: str, performer: Performer, options: SpeakOptions) -> str:
    """A digest of all that decides a take's sound but its seed. Stored takes depend on its recipe."""
    spec, voice = performer.spec, performer.voice
    voice = voice.fingerprint if isinstance(voice, Reference) else voice or "".join(spec.presets[:1])
    facts = (spec.name, voice, text, options.language or None, options.raw)
    settings = [getattr(options, name) for name in ("style", "guidance", "steps") if name in spec.options]
    numbers = [float(value) if isinstance(value, int) else value for value in (options.speed, *settings)]
    return hashlib.sha256(repr((facts, numbers)).encode()).hexdigest()[:16]


def fresh_seed() -> int:
    """Drawn here and not by the model, so that the history can tell it."""
    return secrets.randbelow(10**6)


def wanted_take(parts: Sequence[PlannedPiece], options: SpeakOptions, typed: str = "", say: str = "") -> Take:
    """The take that these parts make, as yet without audio. By default it shows their own words."""
    performer, text, words = parts[0].performer, parts[0].text, parts[0].typed
    for part in parts[1:]:
        text, words = joined(text, part.text), joined(words, part.typed)
    key = key_of(text, performer, options)
    return Take(typed or words, text, performer.id, say, performer.spec.name, key, file="")


class Studio(AsyncExitStack):
    """Borrows each model on its first use, until the block ends. `anchor` is a voice invented earlier."""

    def __init__(
        self, context: EngineContext, request: SpeakRequest, anchor: Reference | None = None
    ) -> None:
        super().__init__()
        self._context, self._request, self._anchor = context, request, anchor
        self._narrators: dict[str, Narrator] = {}
        self._checker: Transcriber | None = None
        self._opening = request.opening

    async def narrator(self, spec: ModelSpec) -> Narrator:
        if spec.name not in self._narrators:
            synthesizer = await self.enter_async_context(self._context.borrow(spec, Synthesizer))
            self._narrators[spec.name] = Narrator(self._context, synthesizer, self._request, self._anchor)
        return self._narrators[spec.name]

    async def make(
        self,
        wanted: Take,
        parts: Sequence[PlannedPiece],
        folder: Path | None,
        play: Callable[[Pcm], Awaitable[None]],
    ) -> Take:
        """`play` gets the audio as it is made. With a `folder`, the whole take is stored there."""
        narrator = await self.narrator(parts[0].performer.spec)
        rate, samples, written = narrator.sample_rate, 0, 0
        file, held = folder and TakeFile(folder, wanted.key, rate), [np.zeros(0, np.float32)]
        try:
            async with aclosing(self._spoken(narrator, parts, wanted.seed)) as chunks:
                async for pcm in chunks:
                    samples += len(pcm)
                    held += [pcm] if file or self._request.check else []
                    await play(pcm)
                    if file and not self._request.check and samples - written > MAX_UNWRITTEN_SECONDS * rate:
                        await self._context.io(file.append, np.concatenate(held))
                        held, written = held[:1], samples
            take = replace(wanted, file=file.name if file else "", seconds=samples / rate, rate=rate)
            if file:
                await self._context.io(file.append, np.concatenate(held))
            if self._request.check:
                take = await self.checked(take, Clip(np.concatenate(held), rate), parts[0].language)
        except BaseException:
            if file:
                file.discard()
            raise
        return take

    async def checker(self) -> Transcriber:
        if not self._checker:
            name = await self._context.light_default("transcribe")
            self._checker = await self.enter_async_context(self._context.borrow(name, Transcriber))
        return self._checker

    async def checked(self, take: Take, clip: Clip, language: str | None) -> Take:
        return await checked(self._context, await self.checker(), take, clip, language)

    async def _spoken(
        self, narrator: Narrator, parts: Sequence[PlannedPiece], seed: int | None
    ) -> AsyncGenerator[Pcm]:
        """The gap before the first part is not in the take."""
        for index, part in enumerate(parts):
            if index:
                yield np.zeros(round(part.silence * narrator.sample_rate), np.float32)
            async with aclosing(narrator.say(part, seed, self._opening)) as chunks:
                self._opening = False
                async for pcm in chunks:
                    if len(pcm):
                        yield pcm
