"""Gets a recording ready to be transcribed: its track, its length, and whether its channels go apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from speech.audio.clip import AudioSource
from speech.audio.decode import AudioFile
from speech.audio.downmix import StereoSurvey, gated
from speech.errors import InputError
from speech.events import Notice, Pcm, Progress
from speech.jobs.examples import Example
from speech.runtime.context import Context


@dataclass(frozen=True)
class GatedSource:
    """An `AudioSource` without near-silence. With two `channels` it gives `[samples, 2]`."""

    source: AudioSource
    channels: int = 1

    @property
    def sample_rate(self) -> int:
        return self.source.sample_rate

    @property
    def duration(self) -> float | None:
        return self.source.duration

    @property
    def warnings(self) -> list[str]:
        return self.source.warnings

    def __iter__(self) -> Iterator[Pcm]:
        if self.channels > 1 and isinstance(self.source, AudioFile):
            return map(gated, self.source.blocks())
        return map(gated, self.source)


async def prepare(
    context: Context, source: AudioSource | Example, track: int | None, meeting: bool
) -> GatedSource:
    """The two channels of a `meeting` always go apart, and others if each holds a recording of its own."""
    if isinstance(source, Example):
        source = await source.record(context)
    if not isinstance(source, AudioFile):
        if track not in (None, 1):
            raise InputError(f"This audio has no sound track {track}: it has 1.")
        return GatedSource(source)
    file = await context.work(source.on_track, track) if track else source
    if not track and file.track_note:
        await context.emit(Notice(file.track_note, "tracks", warning=False))
    if file.duration is None:
        await _follow(context, "Finding the length", file.measure(), 1)
    if file.channels != 2:
        return GatedSource(file)
    survey = StereoSurvey(file.sample_rate)
    if not meeting:
        await _follow(context, "Comparing the channels", survey.read(file.blocks()), file.duration)
    return GatedSource(file, 2 if meeting or survey.separate else 1)


async def _follow(context: Context, task: str, steps: Iterable[float], total: float | None) -> None:
    """Run each step on a worker, so that a cancel takes effect between two. Shows every hundredth."""
    steps, shown = iter(steps), None
    while (done := await context.work(next, steps, None)) is not None:
        if total and (fraction := round(min(done / total, 1.0), 2)) != shown:
            await context.emit(Progress(task, shown := fraction))
