"""Takes a vocabulary's terms from a pass that was biased toward them.

A bias also makes a model skip speech, or write the terms over noise. So the audio is decoded without it
too, and a term is taken only in place of words that are like it.
"""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeVar

from speech.runtime.asr.recogniser import spelling_of

SPARE_LETTERS = 4  # a respelling has at most twice the letters of what it replaces and these, or the reverse
MIN_LIKENESS = 0.45  # the share of letters in common, where no other word shows that this is speech

Item = TypeVar("Item")


def respelt(
    plain: Sequence[tuple[str, Item]],
    biased: Sequence[tuple[str, Item]],
    terms: Collection[str],
    min_likeness: float = 0.0,
) -> Iterator[Item]:
    """The items of the `plain` words, or of the `biased` words where those have a term.

    A word is its text and an item. `terms` are the spellings of the vocabulary's single words.
    """
    old, new = ([spelling_of(text) for text, _ in words] for words in (plain, biased))
    blocks = SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
    if len(blocks) == 1:
        min_likeness = max(min_likeness, MIN_LIKENESS)
    for _, *bounds in blocks:
        before, after = slice(*bounds[:2]), slice(*bounds[2:])
        has_term = any(word in terms or word.removesuffix("s") in terms for word in new[after])
        taken = has_term and _could_be("".join(old[before]), "".join(new[after]), min_likeness)
        yield from (item for _, item in (biased[after] if taken else plain[before]))


def _could_be(heard: str, term: str, min_likeness: float) -> bool:
    shorter, longer = sorted((len(heard), len(term)))
    alike = SequenceMatcher(a=heard, b=term).ratio() >= min_likeness
    return alike and shorter > 0 and longer <= 2 * shorter + SPARE_LETTERS
