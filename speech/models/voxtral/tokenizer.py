"""From tokens to timed words."""

import base64
import codecs
import re
from pathlib import Path

from speech.errors import ModelError
from speech.events import Word
from speech.layers.weights import read_config
from speech.models.voxtral.config import FIRST_TEXT_TOKEN

# The model marks only where words end. A start is a guess from the length, in UTF-8 so that a Chinese
# character counts as a syllable.
SECONDS_PER_BYTE = 0.07
_WORD_START = re.compile(r"[\s\u3040-\u30ff\u3400-\u9fff]")  # a space, or a script that has none


class Vocabulary:
    def __init__(self, path: Path) -> None:
        try:
            self._pieces = [base64.b64decode(entry["token_bytes"]) for entry in read_config(path)["vocab"]]
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a Tekken vocabulary ({error!r}).") from error

    def __getitem__(self, token: int) -> bytes:
        """Empty for a token that carries no text."""
        index = token - FIRST_TEXT_TOKEN
        return self._pieces[index] if 0 <= index < len(self._pieces) else b""


class IncrementalDetokenizer:
    """Joins one run of tokens into words.

    The model writes a word in one go, just after it has ended, so the step before a word's first
    token gives its end.
    """

    def __init__(self, start: float) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._text = ""
        self._end = self._previous_end = self._time = start
        self._needs_space = start > 0  # the model does not know that other words came before

    def add(self, piece: bytes, time: float) -> list[Word]:
        """Take the bytes of the token for the audio up to `time`, and return the words now complete."""
        text = self._utf8.decode(piece)
        complete = self._close() if self._text.strip() and (not piece or _WORD_START.match(text)) else []
        if text and self._needs_space:
            self._needs_space = False
            text = text if _WORD_START.match(text) else f" {text}"
        if not self._text.strip():
            self._end = self._time
        self._text += text
        self._time = time
        return complete

    @property
    def unfinished(self) -> tuple[Word, ...]:
        if not self._text.strip():
            return ()
        start = max(self._previous_end, self._end - SECONDS_PER_BYTE * len(self._text.encode()))
        return (Word(self._text, round(start, 3), round(self._end, 3)),)

    def finish(self) -> list[Word]:
        self._text += self._utf8.decode(b"", final=True)
        return self._close()

    def _close(self) -> list[Word]:
        words = list(self.unfinished)
        self._text, self._previous_end = "", self._end
        return words
