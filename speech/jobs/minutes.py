"""Minutes: a transcript becomes `Minutes`."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from speech.engine import Engine, Stream
from speech.engine.context import EngineContext
from speech.errors import InputError
from speech.events import Notice
from speech.jobs.chat_choice import ChatFacts, choose_chat
from speech.jobs.request import Caller
from speech.library import minutes as store
from speech.library.documents.minutes import Item, Minutes
from speech.library.documents.transcript import Transcript
from speech.library.entry import HistoryEntry
from speech.minutes.extraction import cross_checked, extract
from speech.minutes.sentences import Sentence, sentences
from speech.minutes.writing import MAX_ANSWER_TOKENS, write
from speech.models.chat import PARAPHRASES_FROM, SUMMARISES_FROM, ChatChoice
from speech.models.chat.opening import open_chat
from speech.runtime.context import Context
from speech.text.language import detect_language

UNTITLED = "Meeting"
ONLY_ENGLISH = Notice(
    "Without a capable chat model, decisions and action items are found only in English.", "language"
)


@dataclass(frozen=True, kw_only=True)
class MinutesRequest:
    transcript: Transcript
    title: str = UNTITLED
    date: str = ""
    entry: HistoryEntry | None = None  # the transcript's, with which the minutes are kept
    chat: ChatChoice | None = None  # by default the one that calls use
    own_sentences: bool = False  # no chat model is asked, however capable

    @classmethod
    def of_file(cls, path: Path, transcript: Transcript, chat: ChatChoice | None) -> Self:
        date = datetime.datetime.fromtimestamp(path.stat().st_mtime).astimezone().date()
        return cls(transcript=transcript, title=path.stem, date=date.isoformat(), chat=chat)

    @classmethod
    def of_entry(cls, entry: HistoryEntry, chat: ChatChoice | None, own_sentences: bool = False) -> Self:
        return cls(
            transcript=entry.document(Transcript),
            title=entry.title or UNTITLED,
            date=entry.created.astimezone().date().isoformat(),
            entry=entry,
            chat=chat,
            own_sentences=own_sentences,
        )


def make_minutes(engine: Engine, request: MinutesRequest, caller: Caller | None = None) -> Stream[Minutes]:
    """Emits `Progress`. A `Notice` comes before any text leaves this machine."""
    caller = caller or Caller()

    async def job(context: EngineContext) -> Minutes:
        if not (said := await context.work(sentences, request.transcript.words)):
            raise InputError("There are no words to make minutes of.")
        items: list[Item] = []
        author = ""
        if not request.own_sentences:
            choice = await context.work(choose_chat, engine, caller, request.chat)
            items, author = await _written(context, choice, said)
        if not items:
            language = request.transcript.language or await context.work(_language, request.transcript)
            if language != "en":
                await context.emit(ONLY_ENGLISH)
            items, author = await context.work(extract, said), ""
        attendees = tuple(dict.fromkeys(word.speaker for word in request.transcript.words if word.speaker))
        minutes = Minutes(request.title, request.date, attendees, tuple(items), author)
        if request.entry:
            # This raises if the entry has been deleted meanwhile.
            entry = await context.io(caller.visitor.history.get_closed, request.entry.id)
            await context.io(store.save, entry, minutes)
        return minutes

    return caller.run(engine, job)


def _language(transcript: Transcript) -> str | None:
    return detect_language(transcript.text, prior="en")


async def _written(context: Context, choice: ChatChoice, said: Sequence[Sentence]) -> tuple[list[Item], str]:
    """The items and their author. None if the chat model is too small, or wrote none that holds."""
    if not (facts := ChatFacts.of(choice)).writes_minutes:
        return [], ""
    if facts.sent_to:
        await context.emit(Notice(f"The transcript is sent to {facts.sent_to}.", "sent", warning=False))
    async with open_chat(context, choice, MAX_ANSWER_TOKENS) as chat:
        capable = chat.parameters >= SUMMARISES_FROM
        if capable and (items := await write(context, chat, said)):
            if chat.parameters < PARAPHRASES_FROM:
                items = await context.work(cross_checked, items, said)
            return items, chat.title
    reason = "wrote no item that the transcript supports" if capable else "is too small to write minutes"
    await context.emit(
        Notice(f"{chat.title} {reason}, so these are the speakers' own sentences.", "own_sentences")
    )
    return [], ""
