"""Cutting text into sentences, and sentences into pieces that a model speaks well. Nothing is lost."""

from collections.abc import Iterator

import regex
import sentencex

from speech.text.titles import TITLE

CHARACTERS_PER_SECOND = 15  # of ordinary English speech
MAX_PIECE_SECONDS = 13.0
TIE = "\xa0"  # a space that is cut only if there is no other
_WINDOW = 2000  # characters segmented at once: the segmenter's time grows with the square on some scripts

_SYLLABLE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\d]")  # as long as three letters
_ITEM_NUMBER = regex.compile(r"(?:\d{1,2}|[IVXL]{1,7})\. ")
_AFTER_ABBREVIATION = regex.compile(
    rf"(?<={TITLE}) |(?<=\d ?[a-z]{{1,4}}\.) (?=\p{{Ll}})"
    r"|(?<=\b(?:approx|ca|est|incl|etc|vs)\.) (?=[\p{{Ll}}\d])"
)
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}、。，！？；：」』][\"”’]?(?:</\w+>)?$", regex.REVERSE
)
_ENDING = regex.compile(
    r"(?r)(?P<weak>[,;:，、；：—–\s-]*)(?P<closing>(?:[\"'”’»«“)」』）]|</\w+>| ?\[[\w-]+\])*)$"
)
_STOP = regex.compile(r"[\p{Sentence_Terminal}…]")
_CUTS = [  # the best kind first
    regex.compile(pattern)
    for pattern in (
        r"[.!?…;:][\"'”’)]? |[。！？；：]",
        r",[\"'”’)]? |[，、—،]| [–-] ",
        r" (?=(?:and|but|or|because|which|while|when|that|so) )",
        r" ",
        TIE,
        r"\X",
    )
]


def spoken_seconds(text: str) -> float:
    """Roughly how long the text takes to say."""
    return (len(text) + 2 * len(_SYLLABLE.findall(text))) / CHARACTERS_PER_SECOND


def rough_tokens(text: str) -> float:
    """About how many tokens a model makes of the text: one for four Latin letters, or for a syllable."""
    return (len(text.encode()) + len(_SYLLABLE.findall(text))) / 4


def joined(first: str, second: str) -> str:
    """With a space between them, where the script has spaces."""
    abuts = _UNSPACED.match(first) or second.startswith("</")
    return f"{first}{'' if abuts else ' '}{second}".strip()


def with_stop(text: str) -> str:
    """The text with a full stop in the place of a weaker last mark, or of none."""
    ending = _ENDING.match(text)
    assert ending  # every part of it is optional
    words = text[: ending.start()]
    if not words or _STOP.match(words[-1]):
        return words + ending["closing"]
    return words + ending["closing"] + ("。" if _UNSPACED.match(words) else ".")


def rough_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def sentences(paragraph: str, language: str) -> Iterator[str]:
    start = 0
    open_sentence = ""
    while start < len(paragraph):
        window = paragraph[start : start + _WINDOW]
        found = sentencex.segment(language, window)
        if "".join(found) != window:
            found = [window]
        if start + _WINDOW < len(paragraph):  # the last one may go on in the next window
            if len(found) == 1:
                open_sentence += window
                start += _WINDOW
                continue
            found.pop()
        for sentence in found:
            start += len(sentence)
            open_sentence += sentence
            goes_on = _ITEM_NUMBER.fullmatch(open_sentence) or _AFTER_ABBREVIATION.match(paragraph, start - 1)
            if start == len(paragraph) or not goes_on:
                yield open_sentence.strip()
                open_sentence = ""


def fit(sentence: str, seconds: float = MAX_PIECE_SECONDS) -> Iterator[str]:
    """The sentence in pieces of at most about `seconds`, cut where a speaker would breathe."""
    reach = int(seconds * CHARACTERS_PER_SECOND)
    start = 0
    while start < len(sentence):
        head = sentence[start : start + reach]
        while spoken_seconds(head) > seconds:
            head = head[: len(head) * 9 // 10]
        if left := len(sentence) - start - len(head):
            # A quarter at least goes to either side, so that no word is left to stand alone.
            head = head[: _best_cut(head, len(head) // 4, min(len(head), len(head) * 3 // 4 + left))]
        start += len(head)
        if piece := head.strip():
            yield piece


def _best_cut(text: str, first: int, last: int) -> int:
    for kind in _CUTS:
        if ends := [cut.end() for cut in kind.finditer(text) if first < cut.end() <= last]:
            return ends[-1]
    return last
