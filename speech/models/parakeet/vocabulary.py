"""Names and terms, which the search is made to prefer: a token that continues one gets a bonus."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from speech.models.parakeet.network import Array
from speech.runtime.asr.recogniser import spelling_of

OPENING_BONUS = 5.0  # to a logit, for a term's first token
CONTINUING_BONUS = 10.0
RECENT_TOKENS = 24  # in which a term that is being written may have begun
MIN_LIKENESS = 0.55  # the share of letters that a term has in common with the words that it replaces


class Vocabulary:
    def __init__(self, pieces: Sequence[str], text: str) -> None:
        self._pieces = pieces
        phrases = [phrase.split() for phrase in re.split(r"[,;\n]", text)]
        self.terms = {spelling_of(word) for phrase in phrases for word in phrase} - {""}
        ids = {piece: id for id, piece in enumerate(pieces) if piece}
        longest = max(map(len, ids))
        self._next: defaultdict[str, set[int]] = defaultdict(set)  # by the part of a term that is written
        for phrase in phrases:
            for term in {" ".join(phrase), *phrase}:
                term = f" {term.rstrip('.')}"
                for start in range(len(term)):
                    parts = (term[start : start + length] for length in range(1, longest + 1))
                    self._next[term[:start]].update(ids[part] for part in parts if part in ids)

    def boost(self, tokens: Sequence[int]) -> Array:
        """The bonus of each token after these."""
        bonus = np.zeros(len(self._pieces), np.float32)
        bonus[list(self._next[""])] = OPENING_BONUS
        written = "".join(self._pieces[token] for token in tokens[-RECENT_TOKENS:])
        for space in re.finditer(" ", written):
            bonus[list(self._next.get(written[space.start() :], ()))] = CONTINUING_BONUS
        return bonus
