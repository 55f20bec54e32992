"""From an excerpt of speech to Parakeet's words."""

from collections.abc import Sequence

from speech.audio.spans import MIN_SPEECH_SECONDS, Span, within
from speech.models.parakeet.config import FRAME_SECONDS
from speech.models.parakeet.network import Network, Token
from speech.models.parakeet.tokenizer import by_word
from speech.models.parakeet.vocabulary import MIN_LIKENESS, Vocabulary
from speech.runtime.asr.recogniser import Hypothesis, audible, is_silent, spelling_of
from speech.runtime.asr.respelling import respelt
from speech.runtime.cutting import Excerpt

# A pass may place the tokens a little earlier than the one that gave the prefix, and may then repeat its end.
OVERLAP_FRAMES = 1


class Decoder:
    """Serves one stream."""

    def __init__(self, network: Network, pieces: Sequence[str], vocabulary: str | None) -> None:
        self._network, self._pieces = network, pieces
        self._vocabulary = Vocabulary(pieces, vocabulary) if vocabulary else None

    def words(
        self, audio: Excerpt, speech: Sequence[Span], prefix: Sequence[Hypothesis] = ()
    ) -> list[Hypothesis]:
        """Those after the `prefix`, in one pass of the encoder. Blocks."""
        reached = prefix[-1].end if prefix else audio.start
        if audio.end - reached < MIN_SPEECH_SECONDS or is_silent(audio):
            return []
        frames = self._network.encode(audible(audio, speech))
        forced = [token for word in prefix for token in word.tokens]
        first = max(round((reached - audio.start) / FRAME_SECONDS) - OVERLAP_FRAMES, 0)
        spelt = self._spelt(self._network.decode(frames, forced, first))
        if vocabulary := self._vocabulary:
            biased = self._spelt(self._network.decode(frames, forced, first, vocabulary.boost))
            chosen = list(respelt(spelt, biased, vocabulary.terms, MIN_LIKENESS))
        else:
            chosen = [tokens for _, tokens in spelt]
        words: list[Hypothesis] = []
        for tokens in chosen:
            word = self._timed(tokens, audio, speech, words[-1].end if words else reached)
            doubled = prefix and not words and word.start == reached and word.spelling == prefix[-1].spelling
            if not doubled and (word.spelling or words or prefix):
                words.append(word)
        return words

    def _spelt(self, tokens: Sequence[Token]) -> list[tuple[str, list[Token]]]:
        return [(self._text(word), word) for word in by_word(tokens, self._pieces)]

    def _text(self, tokens: Sequence[Token]) -> str:
        return "".join(self._pieces[token.id] for token in tokens).replace("  ", " ")

    def _timed(
        self, tokens: Sequence[Token], audio: Excerpt, speech: Sequence[Span], earliest: float
    ) -> Hypothesis:
        letters = [token for token in tokens if spelling_of(self._pieces[token.id])] or tokens
        first, last = tokens[0].frame, letters[-1].frame + max(letters[-1].frames, 1)
        start, end = (min(max(audio.start + n * FRAME_SECONDS, earliest), audio.end) for n in (first, last))
        if spoken := within(speech, start, end):  # a duration may reach into the pause that follows
            end = spoken[-1].end
        probability = min(token.probability for token in letters)
        return Hypothesis(self._text(tokens), tuple(token.id for token in tokens), start, end, probability)
