"""Whisper's tokens: those that steer it, and the words that the others spell."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenizers import Tokenizer

from speech.errors import InputError

# Kana and Chinese characters, each of which counts as a word, since no spaces divide them.
_IDEOGRAPHIC = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_THAI_LAO_TIBETAN_BURMESE_KHMER = "\u0e00-\u109f\u1780-\u17ff"
_UNSPACED = re.compile(f"[{_IDEOGRAPHIC}{_THAI_LAO_TIBETAN_BURMESE_KHMER}]")
_INCOMPLETE = "\ufffd"


class WhisperTokenizer:
    def __init__(self, file: Path, *, multilingual: bool) -> None:
        self._tokenizer = Tokenizer.from_file(str(file))
        added = {token.content: id for id, token in self._tokenizer.get_added_tokens_decoder().items()}
        self._control = {text.strip("<|>"): id for text, id in added.items()}
        self._multilingual = multilingual
        self.no_timestamps = self._control["notimestamps"]
        self.start_of_prompt = self._control["startofprev"]
        self.end_of_text = self._control["startoftranscript"] - 1  # it lies between the text and the controls
        codes = sorted(name for name in self._control if re.fullmatch("[a-z]{2,3}", name))
        self.languages = codes if multilingual else ["en"]

    def language(self, code: str) -> str:
        """Return Whisper's own name for a code such as `de` or `pt-BR`."""
        name = re.split("[-_]", code.strip().lower())[0]
        name = {"jv": "jw", "nb": "no", "fil": "tl"}.get(name, name)
        if name not in self.languages:
            known = ", ".join(self.languages)
            raise InputError(f"This Whisper model has no language {code!r}. Choose from: {known}.")
        return name

    def task(self, language: str, *, translate: bool = False) -> list[int]:
        """Return the tokens that ask for a transcript, or for its translation into English."""
        verb = "translate" if translate and language != "en" else "transcribe"
        names = ["startoftranscript", *([language, verb] if self._multilingual else [])]
        return [self._control[name] for name in names]

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a user's text, without any that would steer the model."""
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        return [token for token in tokens if token < self.end_of_text]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens)

    def words(self, tokens: Sequence[int]) -> list[tuple[str, tuple[int, ...]]]:
        """Group the tokens into words, each with its leading space and its punctuation."""
        words: list[tuple[str, tuple[int, ...]]] = []
        for text, part in self._whole_characters(tokens):
            if words and not _starts_word(text, after=words[-1][0]):
                words[-1] = (words[-1][0] + text, words[-1][1] + part)
            else:
                words.append((text, part))
        return words

    def _whole_characters(self, tokens: Sequence[int]) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield the shortest runs of tokens that split no character."""
        run: tuple[int, ...] = ()
        for index, token in enumerate(tokens, 1):
            run += (token,)
            text = self._tokenizer.decode(run)
            if not text.endswith(_INCOMPLETE) or index == len(tokens):
                yield text.replace(_INCOMPLETE, ""), run
                run = ()


def is_unspaced(text: str) -> bool:
    """Whether the text begins in a script that puts no spaces between words."""
    return bool(_UNSPACED.match(text))


def _starts_word(text: str, after: str) -> bool:
    if not after.strip():
        return False
    if text.startswith(" "):
        return True
    is_letter = bool(text) and unicodedata.category(text[0])[0] in "LN"
    return is_letter and (is_unspaced(text) or is_unspaced(after.lstrip()))
