"""What `speak` is asked for, and the plans that this comes to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

from speech.audio.clip import AudioSource
from speech.engine import Engine
from speech.errors import InputError
from speech.events import Notice
from speech.jobs.narration.cast import Cast, Performer
from speech.jobs.narration.plan import Plan, joined_stages, performers, stages
from speech.jobs.narration.script import ScriptTurn, read_script
from speech.jobs.request import Caller, Request, find_voice
from speech.library.pronunciations import Pronunciations
from speech.models.options import SpeakOptions
from speech.models.spec import ModelSpec
from speech.options import option
from speech.runtime.context import Context
from speech.text.books import Book, Chapter, read_pasted
from speech.text.lexicon import Lexicon
from speech.text.prepare import check_length


@dataclass(frozen=True, kw_only=True)
class SpeakRequest(Request, SpeakOptions):
    text: str | Book  # a line that starts with a voice's name and a colon switches to that voice
    clip: AudioSource | None = None  # a recording of the voice to speak in
    ref_text: str | None = option(
        None, "What the clip says", "Word for word. It brings a clone closer to the voice.", limits=(0, 4000)
    )
    check: bool = option(
        False, "Check", "Transcribe each piece, and list those that differ from their text for remaking."
    )
    say: Mapping[str, str] = field(default_factory=dict)  # pronunciations, on top of the saved ones
    base: str | None = None  # the history entry to build on: its takes and its edits are kept where they fit

    job = "speak"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(part.spoken for part in self.book.parts):
            raise InputError("Choose at least one chapter.")

    @cached_property
    def book(self) -> Book:
        """A plain text is a book of one chapter, with no title."""
        return Book("", (Chapter("", self.text),)) if isinstance(self.text, str) else self.text


@dataclass(frozen=True)
class Planner:
    """A request with its voices and pronunciations looked up. All but `of` blocks."""

    request: SpeakRequest
    cast: Cast
    lexicon: Lexicon

    @classmethod
    async def of(cls, context: Context, engine: Engine, request: SpeakRequest, caller: Caller) -> Self:
        check_length(len(request.book.text))
        caller.visitor.check_text(request.book.text)
        voice = await find_voice(context, caller, request.voice, request.clip, request.ref_text, request.raw)
        name = request.voice if isinstance(request.voice, str) and not request.clip else None
        cast = await context.work(Cast, engine, caller.visitor.voices, request.model, voice, name or None)
        saved = await context.io(Pronunciations(caller.visitor.folder).read)
        return cls(request, cast, await context.work(Lexicon, {**saved, **request.say}))

    def asking(self, **changes: Any) -> Self:
        return replace(self, request=replace(self.request, **changes))

    @cached_property
    def script(self) -> list[ScriptTurn]:
        """Each chapter starts in the request's own voice."""
        parts = enumerate(self.request.book.parts)
        chapters = [ScriptTurn(part.text, self.cast.default, index) for index, part in parts if part.spoken]
        if self.request.raw:
            return chapters
        return [passage for chapter in chapters for passage in read_script(chapter, self.cast.named)]

    @cached_property
    def specs(self) -> list[ModelSpec]:
        """The models that the text needs."""
        speaking = performers(self.script, self.request.raw) or [self.cast.default]
        return [*{performer.spec.name: performer.spec for performer in speaking}.values()]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What the history stores of the request: the options that any of its models supports."""
        values = {"model": self.request.model, "voice": self.cast.default.id, **self.request.values()}
        supported = {name for spec in self.specs for name in self.request.supported_options(spec, values)}
        return {name: value for name, value in values.items() if name in supported and value is not None}

    def stages(self, preview: bool = False) -> Iterator[Plan]:
        """The first has been worked out, so that a mistake shows before any model loads."""
        rest = stages(self.script, self.request, self.lexicon, preview)
        first = next(rest)
        return chain([replace(first, notices=(*self._notices(), *first.notices))], rest)

    def alone(self, text: str, performer: Performer) -> Plan:
        """For words that take the place of one piece."""
        return joined_stages(
            stages([ScriptTurn(text, performer)], replace(self.request, live=False), self.lexicon)
        )

    def _notices(self) -> Iterator[Notice]:
        request, is_typed = self.request, isinstance(self.request.text, str)
        for spec in self.specs:
            yield from request.unsupported_warnings(spec)
        book = read_pasted(request.book.text) if is_typed and not request.raw else request.book
        if book.notice:
            yield Notice(book.notice, "encoding")
        if kinds := dict.fromkeys(part.kind for part in book.left_out if not part.spoken):
            yield Notice(f"Parts of the text are left out: {', '.join(kinds)}.", "left_out", warning=is_typed)
