"""Working on kept speech: speaking one piece of it again, and taking up a voice that a model invented."""

from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import InputError
from speech.events import Audio, Pcm, Ready, Spoken
from speech.jobs.narration.narrator import narrate
from speech.jobs.narration.plan import Passage, plan
from speech.jobs.recorder import Recorder
from speech.jobs.request import Caller, find_voice
from speech.jobs.speak import SpeakRequest, with_fresh_seed
from speech.library.documents.speech import Speech, piece_record, text_record
from speech.library.entry import HistoryEntry
from speech.library.voices import VoiceLibrary
from speech.models import catalogue
from speech.models.options import Reference

SAMPLE_SECONDS = 10  # of an invented voice, to speak in it again


@dataclass(frozen=True)
class RemakeRequest:
    entry: str  # its id in the history
    index: int  # of the piece
    text: str  # which may be reworded


def remake(engine: Engine, request: RemakeRequest, caller: Caller) -> Stream[Speech]:
    """Emits only the new audio. Once that is whole, a new entry holds it with the rest as it was."""
    recorder = Recorder(Speech, caller)

    async def job(context: EngineContext) -> Speech:
        kept = await context.work(caller.visitor.history.get, request.entry)
        asked, speech = await context.work(_with_present_names, kept, caller.visitor.voices)
        if not 0 <= request.index < len(speech.pieces):
            raise InputError(f"This speech has no sentence {request.index + 1}.")
        old = speech.pieces[request.index]
        entry = catalogue.find(kept.request["model"], "speak")
        context.admit(entry, request.text)
        voice = await find_voice(context, caller, old.voice, None)
        if old in invented_pieces(kept):
            voice = await context.work(invented_voice, kept)
        options = with_fresh_seed(asked, entry)
        planned = await context.work(plan, [Passage(request.text, voice, old.voice)], entry, options)
        chunks: list[Pcm] = []
        made: list[Spoken] = []
        async with (
            context.borrow(entry.name) as model,
            aclosing(narrate(context, model, entry, planned, options)) as events,
        ):
            await context.emit(Ready(entry.title))
            async for event in events:
                if isinstance(event, Audio):
                    chunks.append(event.pcm)
                elif isinstance(event, Spoken):
                    made.append(event)
                await context.emit(event)

        shift = old.start + sum(map(len, chunks)) / kept.sample_rate - old.end
        pieces = [
            *speech.pieces[: request.index],
            *(_moved(piece, old.start) for piece in made),
            *(_moved(piece, shift) for piece in speech.pieces[request.index + 1 :]),
        ]
        seed = "" if options.seed is None else f" (seed {options.seed})"
        recorder.notes = {**kept.settings, "voice": asked.voice, "timing": None}
        recorder.final_state = kept.state
        recorder.notes[f"sentence {request.index + 1} remade"] = " ".join(piece.text for piece in made) + seed
        async with recorder.recording(context, asked, entry, kept.title):
            audio, rate = chain(kept.samples(0, old.start), chunks, kept.samples(old.end)), kept.sample_rate
            while (pcm := await context.work(next, audio, None)) is not None:
                recorder.write(pcm, rate)
            for record in (text_record(speech.text), *map(piece_record, pieces)):
                recorder.append(record)
        return recorder.document()

    return caller.run(engine, job)


def _with_present_names(kept: HistoryEntry, voices: VoiceLibrary) -> tuple[SpeakRequest, Speech]:
    """The request and the document of kept speech, whose voices may have been renamed since."""
    speech, voice = kept.document(Speech), kept.request.get("voice")
    former = {voice, *(piece.voice for piece in speech.pieces)}
    names = {name: name and voices.present_name(name, kept.created) for name in former}
    pieces = tuple(replace(piece, voice=names[piece.voice]) for piece in speech.pieces)
    asked = replace(SpeakRequest(text=speech.text, **kept.request), voice=names[voice])
    return asked, replace(speech, pieces=pieces)


def invented_pieces(kept: HistoryEntry) -> list[Spoken]:
    """Those whose voice the model made up."""
    invents = catalogue.find(kept.request["model"]).invents_voices
    return [piece for piece in kept.document(Speech).pieces if piece.voice is None] if invents else []


def invented_voice(kept: HistoryEntry) -> Reference:
    """The first pieces in the voice that the model made up."""
    chunks: list[Pcm] = []
    said = []
    for piece in invented_pieces(kept):
        chunks += kept.samples(piece.start, piece.end)
        said.append(piece.text)
        if sum(map(len, chunks)) >= SAMPLE_SECONDS * kept.sample_rate:
            break
    if not chunks:
        raise InputError("This speech has no designed voice.")
    return Reference(np.concatenate(chunks), kept.sample_rate, " ".join(said))


def _moved(piece: Spoken, seconds: float) -> Spoken:
    return replace(piece, start=piece.start + seconds, end=piece.end + seconds)
