"""Transcribe: a recording or live audio becomes a `Transcript`."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, aclosing, closing
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePath

import numpy as np

from speech.audio.clip import AudioSource
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Microphone, Recording
from speech.errors import InputError, ModelError
from speech.events import Notice, Pcm, Progress, Ready, Word, Words
from speech.jobs.captions import Captions
from speech.jobs.examples import Example
from speech.jobs.gaps import Gaps
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, Request, started
from speech.jobs.seam import Resume, Seam, moved
from speech.jobs.sources import prepare
from speech.jobs.speakers import channels_for, known_voices, voices_in
from speech.library.documents.transcript import (
    Gap,
    Transcript,
    filled_record,
    gap_record,
    speakers_record,
    words_record,
)
from speech.models.contracts import Transcriber
from speech.models.options import Reference, TranscribeOptions
from speech.models.speakers.network import SpeakerEncoder
from speech.models.spec import ModelSpec
from speech.options import option
from speech.runtime.context import CALL_RATE, Context
from speech.runtime.feed import Feed

MAX_SPEAKERS = 100
MICROPHONE_SOURCE, MEETING_SOURCE = "Microphone", "Online meeting"  # in the history's settings
PARTIAL = Notice(
    "Only the start of this file was stored. To transcribe all of it, give the file again.", "partial"
)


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
    label_lone_speaker: bool = True  # as "Speaker 1", if nobody else speaks
    file_name: str = ""  # the source's
    title: str = ""  # of the work. By default the file's name
    partial: bool = False  # the source is only the start of a file, so the work does not count as complete
    resume: Resume | None = None  # a stored transcript that this goes on with

    job = "transcribe"


def transcribe(
    engine: Engine, request: TranscribeRequest, caller: Caller | None = None
) -> Stream[Transcript]:
    """Emits `Ready`, then `Words`. Their speakers are a first guess, which the result may correct.

    The words of live audio that was skipped come last. The result has them in their place.
    """
    caller = caller or Caller()
    recorder = Recorder(Transcript, caller)
    recorder.notes["source"] = MEETING_SOURCE if request.meeting else request.file_name or MICROPHONE_SOURCE
    microphone = Microphone(request.sample_rate, 2 if request.meeting else 1, lossless=request.lossless)

    async def job(context: EngineContext) -> Transcript:
        spec = await _model(context, engine, request)
        context.admit(spec)
        for notice in request.unsupported_warnings(spec):
            await context.emit(notice)
        if request.partial:
            await context.emit(PARTIAL)
        source = None
        if request.source:
            source = await prepare(context, request.source, request.track, request.meeting)
        intake = Recording(source, source.channels) if source else microphone
        async with AsyncExitStack() as stack:
            model = await stack.enter_async_context(context.borrow(spec, Transcriber))
            captions = await _captions(context, stack, request, caller, intake.channels)
            gaps = stack.enter_context(closing(Gaps(model.sample_rate, intake.channels)))
            seam = Seam()
            if resume := request.resume:
                seam = Seam.after(resume.stored.document.words, resume.start)
                await context.work(_load_gaps, resume, gaps)
                await context.io(recorder.go_on_with, resume.entry, resume.stored.records, resume.start)
            title = request.title or PurePath(request.file_name).stem
            async with recorder.recording(context, request, spec, title, request.partial):
                duration = source.duration if source else None
                work = _Transcription(context, recorder, captions, gaps, model.sample_rate, duration, seam)
                async with intake.feeds(context, model.sample_rate, work.tap) as feeds:
                    begun = (started(model.transcribe(context, feed, request)) for feed in feeds)
                    updates = [await stack.enter_async_context(each) for each in begun]
                    await context.emit(Ready(spec.title))
                    await work.run(updates, live=not source)
                await work.finish(model, request)
        transcript = await context.work(recorder.document)
        if transcript.empty:
            await context.emit(Notice("No speech found.", "no_speech"))
        return transcript

    return caller.run(engine, job, None if request.source else microphone, recorder.document)


async def _model(context: Context, engine: Engine, request: TranscribeRequest) -> ModelSpec:
    spec = await context.work(engine.choose, request.job, request.model)
    if request.translate and not spec.translates and not request.model:
        spec = await context.work(engine.choose, request.job, await context.light_default("transcribe"))
    if request.translate and not spec.translates:
        raise InputError(f"{spec.title} cannot translate. Choose Whisper small, base or tiny.")
    return spec


def _load_gaps(resume: Resume, gaps: Gaps) -> None:
    """Those that the stored part left open. Audio after `start` is heard again anyway. Blocks."""
    for gap in resume.stored.document.gaps:
        if gap.start < resume.start:
            gaps.add(gap, resume.entry.samples(gap.start, min(gap.end, resume.start)))


async def _captions(
    context: EngineContext, stack: AsyncExitStack, request: TranscribeRequest, caller: Caller, channels: int
) -> Captions:
    """`stack` keeps the speaker model."""
    if not (request.speakers and (encoder := await _speaker_model(context, stack))):
        return Captions(channels_for(None, {}, None, channels, request.meeting))
    count, earlier = None if request.speakers is True else int(request.speakers), {}
    if resume := request.resume:  # not everyone need speak again, so the count is not used
        lines = await context.work(lambda: resume.stored.document.lines)
        count, earlier = None, await context.work(voices_in, resume.entry, lines, channels - 1)
    voices = await known_voices(context, encoder, caller.visitor, {**earlier, **request.known_speakers})
    found = channels_for(encoder, voices, count, channels, request.meeting)
    return Captions(found, earlier, request.label_lone_speaker)


async def _speaker_model(context: EngineContext, stack: AsyncExitStack) -> SpeakerEncoder | None:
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


class _Transcription:
    """Runs each channel's model and diarizer side by side, and stores and emits what they give."""

    def __init__(
        self,
        context: Context,
        recorder: Recorder[Transcript],
        captions: Captions,
        gaps: Gaps,
        sample_rate: int,
        duration: float | None,
        seam: Seam,
    ) -> None:
        self._context, self._recorder = context, recorder
        self._sample_rate, self._duration, self._seam = sample_rate, duration, seam
        self._captions, self._gaps = captions, gaps
        self._diarized = {  # what each diarizer has yet to hear
            number: Feed(sample_rate, live=False)
            for number, channel in enumerate(captions.channels)
            if channel.diarizer
        }
        self._language: str | None = None
        self._tentative: tuple[Word, ...] = ()  # as stored
        self._heard = 0.0
        self._in_order = asyncio.Lock()

    def tap(self, pcm: Pcm) -> None:
        self._recorder.write(pcm, self._sample_rate)
        self._gaps.hear(pcm)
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

    async def finish(self, model: Transcriber, options: TranscribeOptions) -> None:
        """Transcribe what was skipped, and settle who spoke."""
        filled: dict[Gap, list[Word]] = {}
        for gap, clip in self._gaps:
            await self._context.emit(Progress("Transcribing what was skipped", len(filled) / len(self._gaps)))
            updates = model.transcribe(self._context, Feed.of(clip.pcm, clip.sample_rate), options)
            async with aclosing(updates):
                placed = [Seam(gap.start).placed(update) async for update in updates]
            filled[gap] = [replace(word, channel=gap.channel) for update in placed for word in update.final]
        live = self._captions.words
        words = [*live, *(moved(word, -self._seam.start) for each in filled.values() for word in each)]
        speakers = iter(await self._context.work(self._captions.final_speakers, words))
        live_speakers = [*islice(speakers, len(live))]
        if self._diarized:
            self._recorder.append(speakers_record(live_speakers))
        for gap, found in filled.items():
            final = tuple(replace(word, speaker=next(speakers)) for word in found)
            self._recorder.append(filled_record(gap, final))
            await self._context.emit(Words(final, (), self._heard, self._language))

    async def _follow(
        self, number: int, updates: AsyncGenerator[Words], tasks: asyncio.TaskGroup, live: bool
    ) -> None:
        diarizer, audio = self._captions.channels[number].diarizer, self._diarized.get(number)
        diarizing = diarizer and audio and tasks.create_task(diarizer.follow(self._context, audio, live))
        async with aclosing(updates):
            async for update in updates:
                if gap := self._gaps.note(number, update, self._seam.start):
                    self._recorder.append(gap_record(gap))
                    self._tentative = ()
                await self._publish(self._captions.add(number, self._seam.drop_stored_words(number, update)))
                if audio:
                    await audio.room()
        if audio and diarizing:
            audio.end()
            await diarizing
        if (rest := self._captions.end(number)).final or self._tentative:
            await self._publish(rest)

    async def _publish(self, update: Words) -> None:
        self._store(update := self._seam.placed(update))
        self._heard = update.heard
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
