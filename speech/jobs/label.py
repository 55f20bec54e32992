"""Label: says who spoke each word of a stored transcript. Its text and corrections stay."""

import asyncio

from speech.audio.decode import AudioFile
from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.engine.intake import Recording
from speech.errors import InputError
from speech.events import Pcm, Progress
from speech.jobs.captions import Captions
from speech.jobs.correct import Amendment, amend
from speech.jobs.request import Caller
from speech.jobs.sources import GatedSource
from speech.jobs.speakers import channels_for, known_voices
from speech.jobs.transcribe import MEETING_SOURCE
from speech.library.documents import Record
from speech.library.documents.transcript import Transcript, set_all_speakers
from speech.models.speakers.network import SpeakerEncoder
from speech.runtime.feed import Feed


def label_speakers(engine: Engine, entry_id: str, count: int | None, caller: Caller) -> Stream[Amendment]:
    """`count` is how many people speak, if that is known. Emits `Progress`."""
    history = caller.visitor.history

    async def job(context: EngineContext) -> Amendment:
        entry = await context.io(history.get_closed, entry_id)
        if entry.kind != Transcript.kind or not entry.seconds:
            raise InputError("This history entry is no transcript with audio.")
        file = await context.work(AudioFile, entry.audio)
        heard, samples = 0, entry.seconds * file.sample_rate

        def tap(pcm: Pcm) -> None:
            nonlocal heard
            heard += len(pcm)
            context.events.offer(Progress("Finding who spoke", min(heard / samples, 1.0)))

        async with context.borrow("speakers", SpeakerEncoder) as encoder:
            voices = await known_voices(context, encoder, caller.visitor)
            meeting = entry.settings.get("source") == MEETING_SOURCE
            channels = channels_for(encoder, voices, count, file.channels, meeting)
            recording = Recording(GatedSource(file, file.channels), file.channels)
            async with recording.feeds(context, file.sample_rate, tap) as feeds, asyncio.TaskGroup() as tasks:
                for channel, feed in zip(channels, feeds, strict=True):
                    diarizer = channel.diarizer
                    tasks.create_task(
                        diarizer.follow(context, feed, live=False) if diarizer else _drain(feed)
                    )

        def relabel(transcript: Transcript) -> list[Record]:
            return set_all_speakers(transcript, Captions(channels).final_speakers(transcript.words))

        return await context.work(amend, history, entry_id, relabel)

    return caller.run(engine, job)


async def _drain(feed: Feed) -> None:
    while len(await feed.read(feed.sample_rate)):
        pass
