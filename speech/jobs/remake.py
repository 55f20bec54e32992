"""Speaking one piece of kept speech again. The new take gets the old one's key, so later edits keep it."""

from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import chain

from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import InputError
from speech.events import Audio, Pcm, Ready, Spoken
from speech.jobs.narration.narrator import Narrator
from speech.jobs.narration.plan import plan
from speech.jobs.narration.reading import SpeechRecorder
from speech.jobs.narration.script import Passage
from speech.jobs.narration.takes import invented_pieces, invented_voice
from speech.jobs.request import Caller, find_voice
from speech.jobs.speak import SpeakRequest, fresh_seed
from speech.library.documents.speech import Speech, piece_record, source_record
from speech.library.entry import HistoryEntry
from speech.library.pronunciations import Pronunciations
from speech.library.voices import VoiceLibrary
from speech.models import catalogue
from speech.models.contracts import Synthesizer


@dataclass(frozen=True)
class RemakeRequest:
    entry: str  # its id in the history
    index: int  # of the piece
    text: str  # which may be reworded


def remake(engine: Engine, request: RemakeRequest, caller: Caller) -> Stream[Speech]:
    """Emits only the new audio. Once that is whole, a new entry holds it with the rest as it was."""
    recorder = SpeechRecorder(Speech, caller)

    async def job(context: EngineContext) -> Speech:
        kept = await context.work(caller.visitor.history.get, request.entry)
        asked, speech = await context.work(as_it_was_asked, kept, caller.visitor.voices)
        if not 0 <= request.index < len(speech.pieces):
            raise InputError(f"This speech has no sentence {request.index + 1}.")
        old = speech.pieces[request.index]
        spec = catalogue.find(kept.request["model"], "speak")
        caller.visitor.check_text(request.text)
        context.admit(spec)
        voice = await find_voice(context, caller, old.voice, None)
        invented = old in await context.work(invented_pieces, kept)
        anchor = await context.work(invented_voice, kept) if invented else None
        say = await context.work(Pronunciations(caller.visitor.folder).read)
        options, script = replace(asked, seed=fresh_seed(spec)), [Passage(request.text, voice, old.voice)]
        planned = await context.work(plan, script, spec, options, pronunciations=say)
        chunks: list[Pcm] = []
        async with context.borrow(spec, Synthesizer) as model:
            narrator = Narrator(context, model, spec, options, anchor=anchor)
            await context.emit(Ready(spec.title))
            for notice in planned.notices:
                await context.emit(notice)
            for index, piece in enumerate(planned.pieces):
                async with aclosing(narrator.say(index, piece)) as events:
                    async for event in events:
                        chunks += [event.pcm] if isinstance(event, Audio) else []
                        await context.emit(event)

        text, typed = (" ".join(getattr(each, name) for each in planned.pieces) for name in ("text", "typed"))
        new = replace(
            old, text=text, typed=typed, end=old.start + narrator.seconds, heard=None, differs=False
        )
        later = (_moved(piece, new.end - old.end) for piece in speech.pieces[request.index + 1 :])
        seed = "" if options.seed is None else f" (seed {options.seed})"
        recorder.notes = {**kept.settings, "voice": asked.voice, "timing": None}
        recorder.final_state = kept.state
        recorder.notes[f"sentence {request.index + 1} remade"] = text + seed
        async with recorder.recording(context, asked, spec, kept.title):
            audio, rate = chain(kept.samples(0, old.start), chunks, kept.samples(old.end)), kept.sample_rate
            written = 0
            while (pcm := await context.work(next, audio, None)) is not None:
                recorder.write(pcm, rate)
                await recorder.keep_pace(context, (written := written + len(pcm)) / rate)
            recorder.append(source_record(speech.source))
            for spoken in (*speech.pieces[: request.index], new, *later):
                recorder.append(piece_record(spoken))
        return recorder.document()

    return caller.run(engine, job)


def as_it_was_asked(kept: HistoryEntry, voices: VoiceLibrary) -> tuple[SpeakRequest, Speech]:
    """The request and the document of kept speech, whose voices may have been renamed since."""
    speech, voice = kept.document(Speech), kept.request.get("voice")
    former = {voice, *(piece.voice for piece in speech.pieces)}
    names = {name: name and voices.present_name(name, kept.created) for name in former}
    pieces = tuple(replace(piece, voice=names[piece.voice]) for piece in speech.pieces)
    asked = replace(
        SpeakRequest(text=speech.source, live=isinstance(speech.source, str), **kept.request),
        voice=names[voice],
    )
    return asked, replace(speech, pieces=pieces)


def _moved(piece: Spoken, seconds: float) -> Spoken:
    return replace(piece, start=piece.start + seconds, end=piece.end + seconds)
