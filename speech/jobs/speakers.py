"""How a transcription tells its speakers apart: by channel, and within a channel by their voices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from speech.events import Pcm
from speech.jobs.captions import Channel
from speech.library.entry import HistoryEntry
from speech.library.visitors import Visitor
from speech.models.options import Reference
from speech.models.speakers.clustering import Embeddings
from speech.models.speakers.diarizer import Diarizer
from speech.models.speakers.network import SpeakerEncoder
from speech.runtime.context import Context
from speech.text.subtitles import Line

CLIP_LINES = 5  # by which a speaker is known again when a transcript is resumed
MEETING_SPEAKERS = ("You", "Others")


def channels_for(
    encoder: SpeakerEncoder | None,
    voices: Mapping[str, Embeddings],
    count: int | None,
    channels: int,
    meeting: bool,
) -> list[Channel]:
    """`count` is how many people speak in all. Without an `encoder`, only a meeting's sides are named."""
    if meeting and channels == 2:
        far_side = Diarizer(encoder, voices, count and max(count - 1, 1)) if encoder else None
        return [Channel(MEETING_SPEAKERS[0]), Channel(MEETING_SPEAKERS[1], far_side)]
    if channels == 2:  # nothing says how a larger count divides between them
        count = 1 if count in (1, 2) else None
    return [Channel(None, Diarizer(encoder, voices, count) if encoder else None) for _ in range(channels)]


async def known_voices(
    context: Context, encoder: SpeakerEncoder, visitor: Visitor, more: Mapping[str, Reference] | None = None
) -> dict[str, Embeddings]:
    """The saved voices and `more`, by name."""
    saved = await context.work(lambda: {voice.name: voice.reference() for voice in visitor.voices.list()})
    return {
        name: await encoder.embed_voice(context, clip) for name, clip in {**saved, **(more or {})}.items()
    }


def voices_in(entry: HistoryEntry, lines: Iterable[Line], channel: int) -> dict[str, Reference]:
    """A clip of each speaker on one channel of a stored transcript, from their longest lines. Blocks."""
    clips: defaultdict[str, list[Pcm]] = defaultdict(list)
    for line in sorted(lines, key=lambda line: line.start - line.end):
        if line.channel == channel and line.speaker and len(clips[line.speaker]) < CLIP_LINES:
            blocks = [np.atleast_2d(pcm.T)[channel] for pcm in entry.samples(line.start, line.end)]
            clips[line.speaker].append(np.concatenate([np.zeros(1, np.float32), *blocks]))
    return {name: Reference(np.concatenate(parts), entry.sample_rate) for name, parts in clips.items()}
