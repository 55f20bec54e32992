"""Enrol: the voice in a recording becomes a `SavedVoice`."""

from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from speech.audio.clip import AudioSource, Clip
from speech.engine import Engine, Stream
from speech.engine.fit import downloaded
from speech.errors import AntiphonError, ModelError
from speech.events import Audio, Notice
from speech.jobs.examples import Example
from speech.jobs.request import Caller, prepared_clip
from speech.jobs.voice_model import model_for_voice
from speech.library.voices import SavedVoice, VoiceLibrary
from speech.models.contracts import Synthesizer
from speech.models.options import Reference, SpeakOptions
from speech.models.references import transcript_of
from speech.options import Options, option
from speech.runtime.context import Context


@dataclass(frozen=True)
class VoiceSample:
    clip: Clip  # trimmed and checked, with its warnings
    transcript: str  # empty if it is not known
    accepted: bool = False  # by the user


@dataclass(frozen=True, kw_only=True)
class EnrolRequest(Options):
    name: str
    source: AudioSource | Example | VoiceSample  # the last from `audition`, once the user has checked it
    ref_text: str | None = option(
        None, "What is said", "In the recording, word for word. It brings a clone closer."
    )
    synthetic: bool = False  # a model made the recording
    overwrite: bool = option(False, "Overwrite", "Replace a saved voice of the same name.")


def enrol(engine: Engine, request: EnrolRequest, caller: Caller | None = None) -> Stream[SavedVoice]:
    """The voice is prepared too, so that its first speech does not wait."""
    caller = caller or Caller()

    async def job(context: Context) -> SavedVoice:
        voice = await save_voice(context, request, caller.visitor.voices)
        await _prepare(context, engine, caller.visitor.voices, voice)
        return voice

    return caller.run(engine, job)


def import_voice(engine: Engine, path: Path, caller: Caller | None = None) -> Stream[SavedVoice]:
    """Add an exported voice, and prepare it."""
    caller = caller or Caller()

    async def job(context: Context) -> SavedVoice:
        voice = await context.work(caller.visitor.voices.import_, path)
        await _prepare(context, engine, caller.visitor.voices, voice)
        return voice

    return caller.run(engine, job)


async def save_voice(context: Context, request: EnrolRequest, voices: VoiceLibrary) -> SavedVoice:
    await context.io(voices.check_name, request.name, request.overwrite)
    sample = request.source
    if not isinstance(sample, VoiceSample):
        sample = await _sample(context, sample, request.ref_text, previews=False)
    facts = request.synthetic, request.overwrite, sample.accepted
    return await context.work(voices.add, request.name, sample.clip, sample.transcript, *facts)


async def _prepare(context: Context, engine: Engine, voices: VoiceLibrary, voice: SavedVoice) -> None:
    """Its default model speaks a word, and so caches what it derives from the clip."""
    reference = await context.io(voice.reference)
    spec = await context.work(model_for_voice, engine, voices, reference)
    if spec.large and not await context.io(downloaded, spec, engine.settings):
        return  # saving a voice is no reason for a large download
    try:
        async with (
            context.borrow(spec, Synthesizer) as model,
            aclosing(model.speak(context, "Hello.", SpeakOptions(reference))) as chunks,
        ):
            await anext(chunks, None)
    except AntiphonError as error:
        await context.emit(
            Notice(f"The voice is saved, but {spec.title} cannot use it yet. {error}", "voice")
        )


def audition(
    engine: Engine, source: AudioSource | Example, caller: Caller | None = None
) -> Stream[VoiceSample]:
    """What `enrol` would save. The clip comes early as `Audio`, since its transcript takes longer."""
    return (caller or Caller()).run(engine, lambda context: _sample(context, source, None, previews=True))


async def _sample(
    context: Context, source: AudioSource | Example, ref_text: str | None, *, previews: bool
) -> VoiceSample:
    if isinstance(source, Example):
        ref_text, source = source.text, await source.record(context)
    clip, ref_text = await prepared_clip(context, source, ref_text)
    if previews:
        await context.emit(Audio(clip.pcm, clip.sample_rate))
    try:
        transcript = await transcript_of(context, Reference(clip.pcm, clip.sample_rate, ref_text))
        return VoiceSample(clip, transcript, accepted=bool(ref_text))
    except ModelError as error:
        await context.emit(
            Notice(
                f"The clip could not be transcribed, so the voice has no transcript. {error}", "transcript"
            )
        )
        return VoiceSample(clip, "")
