"""The one way in for text that is to be spoken."""

import regex

from speech.errors import InputError
from speech.text.clean import paragraphs
from speech.text.language import detect_language, language_code
from speech.text.numbers import spell_numbers
from speech.text.split import fit, sentences

MAX_CHARACTERS = 200_000

_SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(f"The text has {characters:,} characters; the limit is {MAX_CHARACTERS:,}.")


def prepare(
    text: str, language: str | None = None, *, prior: str | None = None, sound_tags: bool = False
) -> list[str]:
    """The pieces to speak: one per sentence, or per part of a long one. Empty if nothing is speakable.

    Without a `language`, each paragraph's is detected, with the voice's as the `prior`.
    `sound_tags` keeps CosyVoice3's, such as [breath].
    """
    check_length(len(text))
    blocks = paragraphs(text, sound_tags=sound_tags)
    overall = language_code(language) if language else detect_language(" ".join(blocks), prior) or "en"
    pieces: list[str] = []
    for block in blocks:
        own = overall if language else detect_language(block, overall) or overall
        for sentence in sentences(block, own):
            pieces += filter(_SPEAKABLE.search, fit(spell_numbers(sentence, own)))
    return pieces
