"""The user's own pronunciations."""

import unicodedata
from collections.abc import Callable, Mapping

import regex

from speech.errors import InputError

MAX_ENTRY_CHARACTERS = 200

_LETTER = (
    r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}_]]"  # of scripts that end words with a space
)
_TOKEN = regex.compile(rf"{_LETTER}+|\S", regex.V1)
_INSIDE_WORD = regex.compile(rf"(?<={_LETTER})(?:{_LETTER}|'t\b)|(?<=\d)[.,]\d", regex.V1)


class Lexicon:
    """Whole words and phrases, the longest first. One in small letters matches in any case, and one with
    a capital matches as written or in capitals, so that "US" leaves "us" alone."""

    def __init__(self, pronunciations: Mapping[str, str]) -> None:
        self._by_first_word: dict[str, list[tuple[str, str]]] = {}
        entries = [(_tidy(written), _tidy(spoken)) for written, spoken in pronunciations.items()]
        for written, spoken in sorted(entries, key=lambda entry: (-len(entry[0]), entry[0].islower())):
            if not written or max(len(written), len(spoken)) > MAX_ENTRY_CHARACTERS:
                raise InputError(
                    f"A pronunciation needs a word, and each side may have {MAX_ENTRY_CHARACTERS} characters."
                )
            self._by_first_word.setdefault(_TOKEN.findall(written)[0].lower(), []).append((written, spoken))

    def sub(self, text: str, replace: Callable[[str, str], str] = lambda _, spoken: spoken) -> str:
        """The text with `replace(as typed, as spoken)` in the place of each entry."""
        parts, done, plain = [], 0, text.replace("’", "'")
        for token in _TOKEN.finditer(plain) if self._by_first_word else ():
            start = token.start()
            for written, spoken in self._by_first_word.get(token[0].lower(), ()) if start >= done else ():
                end = start + len(written)
                found = plain[start:end]
                if (written in (found, found.lower()) or found == written.upper()) and not _INSIDE_WORD.match(
                    plain, end
                ):
                    parts += [text[done:start], replace(text[start:end], spoken)]
                    done = end
                    break
        return "".join([*parts, text[done:]])


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("’", "'").split())
