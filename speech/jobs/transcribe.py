"""Transcribe: a recording or live audio becomes a `Transcript`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from speech.audio.clip import AudioSource
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.errors import InputError, ModelError
from speech.events import Notice, Pcm, Progress, Ready, Word, Words
from speech.jobs.captions import Captions, Channel
from speech.jobs.examples import Example
from speech.jobs.recorder import Recorder, Resume
from speech.jobs.request import Caller, Request, started
from speech.jobs.seam import Seam
from speech.jobs.sources import prepare
from speech.library.documents.transcript import Transcript, speakers_record, words_record
from speech.library.entry import HistoryEntry
from speech.models.contracts import Transcriber
from speech.models.options import Reference, TranscribeOptions
from speech.models.speakers.diarizer import Diarizer
from speech.options import option
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.feed import Feed

MAX_SPEAKERS = 100
CLIP_LINES = 5  # by which a speaker is known again when a transcript is resumed
MEETING_SOURCE = "Online meeting"  # in the history's settings
MEETING_SPEAKERS = ("You", "Others")


@dataclass(frozen=True, kw_only=True)
class TranscribeRequest(Request, TranscribeOptions):
    speakers: bool | int = option(
        False, "Speakers", "Say who spoke.", metavar="COUNT", limits=(1, MAX_SPEAKERS), counted=True
    )
    track: int | None = option(
        None,
        "Sound track",
        "Of a file with several, from 1. By default the file's own choice.",
        limits=(1, 999),
    )
    source: AudioSource | Example | None = None  # None takes live audio through `Stream.send`
    sample_rate: int = CALL_RATE  # of live audio
    lossless: bool = False  # live audio waits for the model, where in real time it would be skipped
    meeting: bool = False  # the audio has two channels: the user's microphone, then the far side
    known_speakers: Mapping[str, Reference] = field(default_factory=dict)  # besides the saved voices
    file_name: str = ""  # the source's, to name the work
    resume: Resume | None = None  # a stored transcript that this goes on with

    job = "transcribe"


def transcribe(
    engine: Engine, request: TranscribeRequest, caller: Caller | None = None
) -> Stream[Transcript]:
    """Emits `Ready`, then `Words`. Their speakers are a first guess, which the result may correct."""
    caller = caller or Caller()
    recorder = Recorder(Transcript, caller, request.resume)
    recorder.notes["source"] = MEETING_SOURCE if request.meeting else request.file_name or "Microphone"
    microphone = Microphone(request.sample_rate, 2 if request.meeting else 1, lossless=request.lossless)

    async def job(context: EngineContext) -> Transcript:
        spec = await context.work(engine.choose, request.job, request.model)
        context.admit(spec)
        if request.translate and not spec.translates:
            raise InputError(f"{spec.title} cannot translate.")
        for notice in request.unsupported_warnings(spec):
            await context.emit(notice)
        source = None
        if request.source:
            source = await prepare(context, request.source, request.track, request.meeting)
        intake = Recording(source, source.channels) if source else microphone
        duration = source.duration if source else None
        async with AsyncExitStack() as stack:
            model = await stack.enter_async_context(context.borrow(spec, Transcriber))
            captions = await _captions(context, stack, request, caller, intake.channels)
            async with recorder.recording(context, request, spec, PurePath(request.file_name).stem):
                seam = Seam()
                if request.resume:
                    seam = Seam.after((await context.work(recorder.document)).words, request.resume.start)
                work = _Transcription(context, recorder, captions, model.sample_rate, duration, seam)
                async with intake.feeds(context, model.sample_rate, work.tap) as feeds:
                    begun = (started(model.transcribe(context, feed, request)) for feed in feeds)
                    updates = [await stack.enter_async_context(each) for each in begun]
                    await context.emit(Ready(spec.title))
                    await work.run(updates, live=not source)
        transcript = await context.work(recorder.document)
        if transcript.empty:
            await context.emit(Notice("No speech found.", "no_speech"))
        return transcript

    return caller.run(engine, job, None if request.source else microphone, recorder.document)


async def _captions(
    context: EngineContext, stack: AsyncExitStack, request: TranscribeRequest, caller: Caller, channels: int
) -> Captions:
    """How the speakers of each channel are told. `stack` keeps the speaker model."""
    meeting = request.meeting and channels == 2
    if not (request.speakers and (encoder := await _speaker_model(context, stack))):
        return Captions([Channel(MEETING_SPEAKERS[n] if meeting else None) for n in range(channels)])
    saved = await context.work(
        lambda: {voice.name: voice.reference() for voice in caller.visitor.voices.list()}
    )
    count, earlier = None if request.speakers is True else int(request.speakers), {}
    if request.resume:  # not everyone need speak again, so the count is not used
        entry = await context.work(caller.visitor.history.get_closed, request.resume.entry)
        count, earlier = None, await context.work(_voices_in, entry, channels - 1)
    known = {**saved, **earlier, **request.known_speakers}
    voices = {name: await encoder.embed_voice(context, reference) for name, reference in known.items()}
    if meeting:
        far_side = Channel(None, Diarizer(encoder, voices, count and max(count - 1, 1)))
        return Captions([Channel(MEETING_SPEAKERS[0]), far_side], earlier)
    if channels == 2:  # nothing says how a larger count divides between them
        count = 1 if count in (1, 2) else None
    return Captions([Channel(None, Diarizer(encoder, voices, count)) for _ in range(channels)], earlier)


async def _speaker_model(context: EngineContext, stack: AsyncExitStack) -> Any:
    """None if it cannot be downloaded, as the words matter more. A wrong `--model-dir` stays an error."""
    try:
        return await stack.enter_async_context(context.borrow("speakers"))
    except ModelError as error:
        if context.models.settings.of("speakers").folder:
            raise
        await context.emit(
            Notice(f"Speakers are not told apart, as their model is missing. {error}", "speakers")
        )
        return None


def _voices_in(entry: HistoryEntry, channel: int) -> dict[str, Reference]:
    """A clip of each speaker on one channel of a stored transcript, from their longest lines. Blocks."""
    lines = [line for line in entry.document(Transcript).lines if line.channel == channel]
    clips: defaultdict[str, list[Pcm]] = defaultdict(list)
    for line in sorted(lines, key=lambda line: line.start - line.end):
        if line.speaker and len(clips[line.speaker]) < CLIP_LINES:
            blocks = [np.atleast_2d(pcm.T)[channel] for pcm in entry.samples(line.start, line.end)]
            clips[line.speaker].append(np.concatenate([np.zeros(1, np.float32), *blocks]))
    return {name: Reference(np.concatenate(parts), entry.sample_rate) for name, parts in clips.items()}


class _Transcription:
    """Runs each channel's model and diarizer side by side, and stores and emits what they give."""

    def __init__(
        self,
        context: Context,
        recorder: Recorder[Transcript],
        captions: Captions,
        sample_rate: int,
        duration: float | None,
        seam: Seam,
    ) -> None:
        self._context, self._recorder = context, recorder
        self._sample_rate, self._duration, self._seam = sample_rate, duration, seam
        self._captions = captions
        self._diarized = {  # what each diarizer has yet to hear
            number: Feed(sample_rate, live=False)
            for number, channel in enumerate(captions.channels)
            if channel.diarizer
        }
        self._language: str | None = None
        self._tentative: tuple[Word, ...] = ()  # as stored
        self._in_order = asyncio.Lock()

    def tap(self, pcm: Pcm) -> None:
        self._recorder.write(pcm, self._sample_rate)
        for number, feed in self._diarized.items():
            feed.write(np.atleast_2d(pcm.T)[number])

    async def run(self, updates: list[AsyncGenerator[Words]], live: bool) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for number, channel_updates in enumerate(updates):
                    tasks.create_task(self._follow(number, channel_updates, tasks, live))
        finally:  # after a cancel or a failure, the words that were waiting are kept too
            rest = self._seam.placed(self._captions.end(*range(len(updates))))
            self._store(replace(rest, tentative=self._tentative))
        if self._diarized:
            self._recorder.append(speakers_record(await self._context.work(self._captions.final_speakers)))

    async def _follow(
        self, number: int, updates: AsyncGenerator[Words], tasks: asyncio.TaskGroup, live: bool
    ) -> None:
        diarizer, audio = self._captions.channels[number].diarizer, self._diarized.get(number)
        diarizing = diarizer and audio and tasks.create_task(diarizer.follow(self._context, audio, live))
        async with aclosing(updates):
            async for update in updates:
                await self._publish(self._captions.add(number, self._seam.beyond(number, update)))
                if audio:
                    await audio.room()
        if audio and diarizing:
            audio.end()
            await diarizing
        if (rest := self._captions.end(number)).final or self._tentative:
            await self._publish(rest)

    async def _publish(self, update: Words) -> None:
        self._store(update := self._seam.placed(update))
        async with self._in_order:
            await self._context.emit(update)
            if self._duration:
                await self._context.emit(Progress("Transcribing", min(update.heard / self._duration, 1.0)))

    def _store(self, update: Words) -> None:
        if update.final or update.language != self._language:
            self._recorder.append(words_record(update))
            self._language, self._tentative = update.language, ()
        if update.tentative != self._tentative:
            self._recorder.append_provisional(words_record(replace(update, final=update.tentative)))
            self._tentative = update.tentative
