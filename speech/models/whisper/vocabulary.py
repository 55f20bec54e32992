"""Names and terms, given to the decoder as the text that came before, so that it spells them alike.

Such a prompt also makes Whisper skip speech, and recite the prompt over noise. So the audio is decoded
without it too, and only the respellings are taken over.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher

from speech.models.whisper.network import MAX_PROMPT_TOKENS
from speech.models.whisper.tokenizer import WhisperTokenizer, spelling_of

SPARE_LETTERS = 4  # a respelling has at most twice the letters of what it replaces and these, or the reverse
MIN_LIKENESS = 0.45  # the share of letters in common, where no other word shows that this is speech


class Vocabulary:
    def __init__(self, tokenizer: WhisperTokenizer, text: str) -> None:
        self._tokenizer = tokenizer
        text = ", ".join(" ".join(line.split()).rstrip(",") for line in text.splitlines() if line.strip())
        # Without a full stop, the decoder would go on with the list.
        tokens = tokenizer.encode(f" {text.rstrip('.')}.") if text else []
        self.prompt = tokens[-MAX_PROMPT_TOKENS:]
        self.left_out = tokenizer.decode(tokens[:-MAX_PROMPT_TOKENS]).strip()
        self._terms = {
            spelling_of(word) for word, _ in tokenizer.words(tokenizer.encode(text.replace(",", " ")))
        }
        self._terms.discard("")

    def respell(self, plain: Sequence[int], prompted: Sequence[int]) -> list[int]:
        """The `plain` tokens, with each term that the `prompted` ones have in place of something like it."""
        words = [self._tokenizer.words(tokens) for tokens in (plain, prompted)]
        old, new = ([spelling_of(text) for text, _ in each] for each in words)
        blocks = SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
        tokens: list[int] = []
        for _, *bounds in blocks:
            before, after = slice(*bounds[:2]), slice(*bounds[2:])
            taken = any(map(self._is_term, new[after])) and _could_be(
                "".join(old[before]), "".join(new[after]), alone=len(blocks) == 1
            )
            tokens += [
                token for _, part in (words[1][after] if taken else words[0][before]) for token in part
            ]
        return tokens

    def _is_term(self, spelling: str) -> bool:
        return spelling in self._terms or spelling.removesuffix("s") in self._terms


def _could_be(heard: str, term: str, *, alone: bool) -> bool:
    shorter, longer = sorted((len(heard), len(term)))
    alike = not alone or SequenceMatcher(a=heard, b=term).ratio() >= MIN_LIKENESS
    return alike and shorter > 0 and longer <= 2 * shorter + SPARE_LETTERS
