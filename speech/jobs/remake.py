"""Editing stored speech one piece at a time. Each edit adds one record to its entry, and at most one take."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import InputError
from speech.events import Audio, Pcm, Ready
from speech.jobs.narration.earlier import Version
from speech.jobs.narration.plan import Plan, PlannedPiece
from speech.jobs.narration.request import Planner, SpeakRequest
from speech.jobs.narration.studio import Studio, fresh_seed, wanted_take
from speech.jobs.request import Caller
from speech.library.documents.speech import Piece, Speech, Take, piece_of, piece_record
from speech.library.entry import HistoryEntry
from speech.library.history import History
from speech.library.storage import MALFORMED
from speech.library.visitors import Visitor
from speech.text.books.book import MAX_TITLE_CHARACTERS, Book, tidy
from speech.text.language import UNKNOWN, detect_language
from speech.text.tags import SOUND_TAG

MAX_PIECE_CHARACTERS = 4000  # of a rewording or a respelling


@dataclass(frozen=True)
class RemakeRequest:
    """A field that is None stays as the piece's chosen take has it."""

    entry: str  # its id in the history
    piece: int  # its number
    text: str | None = None  # other words, which the text and the subtitles then have too
    say: str | None = None  # a respelling, which changes only the sound. "" removes it
    voice: str | None = None  # "" is the one that the text gives it

    def __post_init__(self) -> None:
        if max(len(self.text or ""), len(self.say or "")) > MAX_PIECE_CHARACTERS:
            raise InputError(
                f"One sentence may have {MAX_PIECE_CHARACTERS:,} characters. Change the text instead."
            )


def remake(engine: Engine, request: RemakeRequest, caller: Caller) -> Stream[Piece]:
    """Emits the audio of a new take. Once that is whole, it is the piece's chosen one."""
    visitor = caller.visitor

    async def job(context: EngineContext) -> Piece:
        entry = await context.io(visitor.history.get_closed, request.entry)
        piece = await context.work(stored_piece, visitor, entry, request.piece)
        planner = await Planner.of(context, engine, _settings(entry, piece, request), caller)
        wanted, plan = await context.work(_new_take, planner, visitor, piece, request)
        performer, anchor = plan.pieces[0].performer, None
        visitor.check_text(wanted.text)
        context.admit(performer.spec)
        if performer.invented and not planner.request.raw:
            version = await context.work(Version.read, entry, visitor.voices)
            anchor = await context.work(version.invented_voice) if version.invented else None
        async with Studio(context, planner.request, anchor) as studio:
            rate = (await studio.narrator(performer.spec)).sample_rate
            await context.emit(Ready(performer.spec.title))
            for notice in plan.notices:
                await context.emit(notice)

            async def play(pcm: Pcm) -> None:
                await context.emit(Audio(pcm, rate))

            take = await studio.make(replace(wanted, seed=fresh_seed()), plan.pieces, entry.folder, play)
        return await context.io(_change, visitor, entry.id, piece.number, partial(Piece.with_take, take=take))

    return caller.run(engine, job)


def choose_take(visitor: Visitor, entry_id: str, number: int, take: int) -> Piece:
    """The piece gets that take's words and voice too."""
    return _change(visitor, entry_id, number, lambda piece: piece.choosing(take))


def rename_chapter(history: History, entry_id: str, part: int, title: str) -> str:
    """For the chapter marks and the files' names. What is spoken stays as it is."""
    book = history.get_closed(entry_id).document(Speech).original
    if not (isinstance(book, Book) and 0 <= part < len(book.parts)):
        raise InputError("This speech has no such chapter.")
    history.append(entry_id, [{"type": "title", "chapter": part, "title": (title := chapter_title(title))}])
    return title


def chapter_title(typed: str) -> str:
    if not (title := tidy(typed)[:MAX_TITLE_CHARACTERS]):
        raise InputError("A chapter needs a title.")
    return title


def stored_piece(visitor: Visitor, entry: HistoryEntry, number: int) -> Piece:
    """Its last record has all of it, so only formats 1 and 2 need the whole journal."""
    if record := entry.last_record({"type": "takes", "number": number}):
        with suppress(*MALFORMED):
            return piece_of(record)
    for piece in Version.read(entry, visitor.voices).speech.pieces:
        if piece.number == number:
            return piece
    raise InputError(f"This speech has no sentence {number + 1}.")


def _change(visitor: Visitor, entry_id: str, number: int, change: Callable[[Piece], Piece]) -> Piece:
    history = visitor.history
    entry = history.get_closed(entry_id)
    new = change(old := stored_piece(visitor, entry, number))
    history.append(entry_id, [piece_record(new)], text_changed=new.take.typed != old.take.typed)
    return new


def _settings(entry: HistoryEntry, piece: Piece, request: RemakeRequest) -> SpeakRequest:
    """Those that the speech was made with. A voice keeps its model, whichever is the best by now."""
    # The speech's own voice may have been deleted. Only a transcript that was given for it needs it.
    known = {"model", *SpeakRequest.declared(), *["voice"] * ("ref_text" in entry.request)}
    settings = {name: value for name, value in entry.request.items() if name in known}
    if request.voice is None and piece.take.model:
        settings["model"] = piece.take.model
    return SpeakRequest(text="", opening=False, **settings)


def _new_take(planner: Planner, visitor: Visitor, piece: Piece, request: RemakeRequest) -> tuple[Take, Plan]:
    take, options = piece.take, planner.request
    voice = take.voice if request.voice is None else request.voice or piece.voice
    performer = planner.cast.performer(voice and visitor.voices.id_of(voice))
    reworded = request.text is not None and request.text.strip() != take.typed
    # A respelling of other words must not be spoken for these.
    say = ("" if reworded else take.say) if request.say is None else request.say.strip()
    typed = take.typed
    if reworded:
        typed = " ".join(part.typed for part in planner.alone(request.text or "", performer).pieces)
    words = say or (request.text if reworded else take.text if SOUND_TAG.search(take.text) else typed)
    as_in_text = not (say or take.say) and typed == take.typed == piece.written and performer.id == take.voice
    if as_in_text and planner.lexicon.sub(typed) == typed:
        # Its place in the text has decided how it is said, such as a heading's numeral.
        performer.check()
        language = options.language or detect_language(take.text) or UNKNOWN
        plan = Plan((PlannedPiece(take.text, performer, typed=typed, language=language),), ())
    else:
        plan = planner.alone(words or "", performer)
    return wanted_take(plan.pieces, options, typed, say), plan
