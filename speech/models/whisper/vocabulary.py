"""Names and terms, given to the decoder as the text that came before, so that it spells them alike."""

from collections.abc import Sequence

from speech.models.whisper.network import MAX_PROMPT_TOKENS
from speech.models.whisper.tokenizer import WhisperTokenizer
from speech.runtime.asr.recogniser import spelling_of
from speech.runtime.asr.respelling import respelt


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
        old, new = (self._tokenizer.words(tokens) for tokens in (plain, prompted))
        return [token for word in respelt(old, new, self._terms) for token in word]
