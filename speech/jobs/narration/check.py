"""Whether a piece says what it should, as far as a transcriber can tell."""

import unicodedata
from dataclasses import replace
from difflib import SequenceMatcher

import regex

from speech.audio.clip import Clip
from speech.library.documents.speech import Take
from speech.models.contracts import Transcriber
from speech.models.references import words_in
from speech.runtime.context import Context
from speech.text.language import CODES
from speech.text.prepare import prepare

# Letters are compared, not words, since a transcriber spells names and compounds in its own way.
MAX_WRONG_SHARE = 0.2
MAX_WRONG_RUN = 6  # letters in a row, about a word and a half
_FREE_LETTERS = 2  # "two" and "too"

_NO_LETTER = regex.compile(r"[^\p{L}\p{N}]")


async def checked(
    context: Context, transcriber: Transcriber, take: Take, clip: Clip, language: str | None
) -> Take:
    language = language if language in CODES.values() else None
    heard = await words_in(context, transcriber, clip, language)
    wordings = (take.text, take.typed)  # a transcriber may write a respelled name as typed
    wrong = await context.work(all, (differs(wording, heard, language) for wording in wordings))
    return replace(take, heard=heard, differs=wrong)


def differs(text: str, heard: str, language: str | None = None) -> bool:
    wanted, found = _letters(text, language), _letters(heard, language)
    edits = SequenceMatcher(None, wanted, found, autojunk=False).get_opcodes()
    runs = [max(end - start, stop - begin) for kind, start, end, begin, stop in edits if kind != "equal"]
    return max(runs, default=0) > MAX_WRONG_RUN or sum(runs) > max(
        MAX_WRONG_SHARE * len(wanted), _FREE_LETTERS
    )


def _letters(text: str, language: str | None) -> str:
    spoken = "".join(segment.spoken for segment in prepare(text, language))
    return _NO_LETTER.sub("", unicodedata.normalize("NFKD", spoken.casefold()))
