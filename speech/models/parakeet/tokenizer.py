"""Parakeet's tokens as text. It only ever decodes, so the table of pieces is all that it needs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenizers import Tokenizer

from speech.errors import ModelError
from speech.models.parakeet.network import Token

_CONTROL = re.compile(r"<.+>")


def read_pieces(path: Path) -> list[str]:
    """The text of each token. One that opens a word begins with a space, and a control token is empty."""
    try:
        ids = Tokenizer.from_file(str(path)).get_vocab()
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise ModelError(f"{path} is missing or is not Parakeet's tokenizer.") from error
    pieces = sorted(ids, key=ids.__getitem__)
    return ["" if _CONTROL.fullmatch(piece) else piece.replace("▁", " ") for piece in pieces]


def by_word(tokens: Sequence[Token], pieces: Sequence[str]) -> Iterator[list[Token]]:
    """Each word's tokens, with its punctuation."""
    word: list[Token] = []
    for token in tokens:
        if pieces[token.id].startswith(" ") and any(pieces[each.id].strip() for each in word):
            yield word
            word = []
        word.append(token)
    if any(pieces[each.id].strip() for each in word):
        yield word
