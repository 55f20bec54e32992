"""Enrol: the voice in a recording becomes a `SavedVoice`."""

import re
from contextlib import aclosing
from dataclasses import dataclass
from difflib import SequenceMatcher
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

# A passage counts as read if this share of its words is heard, and it neither starts late nor ends early.
READ_SHARE = 0.75
MAX_MISSING_WORDS = 2


@dataclass(frozen=True)
class ClipTranscript:
    text: str  # empty if it is not known
    accepted: bool = False  # known to be right, so that models may use it


@dataclass(frozen=True, kw_only=True)
class EnrolRequest(Options):
    name: str
    source: AudioSource | Example
    ref_text: str | None = option(
        None, "What is said", "In the recording, word for word. It brings a clone closer."
    )
    overwrite: bool = option(False, "Overwrite", "Replace a saved voice of the same name.")
    synthetic: bool = False  # a model made the recording
    transcript: ClipTranscript | None = None  # from `audition`, as the user has corrected it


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


def audition(
    engine: Engine, source: AudioSource | Example, passage: str | None = None, caller: Caller | None = None
) -> Stream[ClipTranscript]:
    """Emits the clip that `enrol` would save as `Audio`. The speaker was offered `passage` to read."""

    async def job(context: Context) -> ClipTranscript:
        clip, known = await _clip(context, source, None)
        await context.emit(Audio(clip.pcm, clip.sample_rate))
        heard = await _transcript(context, clip, known)
        return ClipTranscript(passage, True) if passage and is_reading(heard.text, passage) else heard

    return (caller or Caller()).run(engine, job)


def is_reading(heard: str, passage: str) -> bool:
    """Whether the whole passage was said and nothing else, allowing for a transcriber's mistakes."""
    found, expected = (re.findall(r"\w+", text.casefold()) for text in (heard, passage))
    matcher = SequenceMatcher(None, found, expected, autojunk=False)
    gaps = (abs((end - start) - (last - first)) for _, start, end, first, last in matcher.get_opcodes())
    return matcher.ratio() >= READ_SHARE and max(gaps) <= MAX_MISSING_WORDS


async def save_voice(context: Context, request: EnrolRequest, voices: VoiceLibrary) -> SavedVoice:
    await context.io(voices.check_name, request.name, request.overwrite)
    clip, known = await _clip(context, request.source, request.ref_text)
    transcript = request.transcript or await _transcript(context, clip, known)
    facts = request.synthetic, request.overwrite, transcript.accepted
    return await context.work(voices.add, request.name, clip, transcript.text, *facts)


async def _clip(
    context: Context, source: AudioSource | Example, ref_text: str | None
) -> tuple[Clip, str | None]:
    if isinstance(source, Example):
        ref_text, source = source.text, await source.record(context)
    return await prepared_clip(context, source, ref_text)


async def _transcript(context: Context, clip: Clip, known: str | None) -> ClipTranscript:
    try:
        text = await transcript_of(context, Reference(clip.pcm, clip.sample_rate, known))
        return ClipTranscript(text, accepted=bool(known))
    except ModelError as error:
        notice = f"The clip could not be transcribed, so the voice has no transcript. {error}"
        await context.emit(Notice(notice, "transcript"))
        return ClipTranscript("")


async def _prepare(context: Context, engine: Engine, voices: VoiceLibrary, voice: SavedVoice) -> None:
    """Its default model speaks a word, and so caches what it derives from the clip."""
    spec = await context.work(model_for_voice, engine, voices, voice.id)
    if spec.large and not await context.io(downloaded, spec, engine.settings):
        return  # saving a voice is no reason for a large download
    try:
        options = SpeakOptions(await context.io(voice.reference))
        async with (
            context.borrow(spec, Synthesizer) as model,
            aclosing(model.speak(context, "Hello.", options)) as chunks,
        ):
            await anext(chunks, None)
    except (AntiphonError, OSError) as error:
        if await context.io(voice.folder.exists):  # else it has been replaced or deleted meanwhile
            notice = f"The voice is saved, but {spec.title} cannot use it yet. {error}"
            await context.emit(Notice(notice, "voice"))
