"""What `speak` is asked for, and the script that this comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from speech.audio.clip import AudioSource
from speech.jobs.narration.script import Passage, read_script
from speech.jobs.request import Request
from speech.library.voices import VoiceLibrary
from speech.models.options import SpeakOptions, Voice
from speech.options import option
from speech.text.books.book import Book, Chapter


@dataclass(frozen=True, kw_only=True)
class SpeakRequest(Request, SpeakOptions):
    text: str | Book  # a line that starts with a saved voice's name and a colon switches to that voice
    clip: AudioSource | None = None  # a recording of the voice to speak in
    ref_text: str | None = option(
        None, "What the clip says", "Word for word. It brings a clone closer to the voice.", limits=(0, 4000)
    )
    check: bool = option(
        False, "Check", "Transcribe each piece, and list those that differ from their text for remaking."
    )
    say: Mapping[str, str] = field(default_factory=dict)  # pronunciations, on top of the saved ones
    earlier: str | None = None  # a history entry to keep unchanged pieces from, before the recent ones

    job = "speak"

    @cached_property
    def book(self) -> Book:
        """A plain text is a book of one chapter, with no title."""
        return Book("", (Chapter("", self.text),)) if isinstance(self.text, str) else self.text

    def script(self, voice: Voice, voices: VoiceLibrary) -> list[Passage]:
        """Each chapter starts in `voice`, which is the request's own, looked up."""
        speaker = self.voice if isinstance(self.voice, str) else None
        may_have_turns = not self.raw and any(colon in self.book.text for colon in ":：")
        names, resolve = (
            [each.name for each in voices.list()] if may_have_turns else [],
            cache(voices.resolve),
        )
        chapters = (
            Passage(each.text, voice, speaker, index) for index, each in enumerate(self.book.chapters)
        )
        return [passage for chapter in chapters for passage in read_script(chapter, names, resolve)]
