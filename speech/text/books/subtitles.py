"""The words of a subtitle file: SubRip, WebVTT, SubViewer or SubStation Alpha."""

from collections.abc import Iterator
from html import unescape

import regex

from speech.text.books.blocks import Block
from speech.text.books.book import tidy

_TIME = r"(?:\d{1,2}:)?\d\d:\d\d[.,]\d{1,3}"
IS_SUBTITLES = regex.compile(
    rf"\s*(?:WEBVTT\b|\[Script Info\]|(?:\d+[ \t]*\n\s*)?{_TIME} *(?:-->|,) *{_TIME})"
)
_CUE = regex.compile(
    rf"(?m)^ *{_TIME} *(?:-->|,) *{_TIME}.*(?P<words>(?:\n(?!(?:\d+ *\n)? *{_TIME} *-->) *\S.*)*)"
    r"|^Dialogue:(?:[^,\n]*,){9}(?P<words>.*)"
)
_MARKUP = regex.compile(r"</?[\w:.]+(?: [^<>]*)?>|\{\\[^{}]*\}")
_ENDS_SENTENCE = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\"'”’»)\]]*$")
_MAX_PARAGRAPH_CUES = 50


def subtitle_blocks(text: str) -> Iterator[Block]:
    """A sentence that runs over several cues is one paragraph."""
    held: list[str] = []
    for cue in _CUE.finditer(text):
        lines = _MARKUP.sub("", cue["words"]).replace("\\N", "\n").replace("\\h", " ").split("\n")
        held += filter(None, (tidy(unescape(line)).removeprefix("- ") for line in lines))
        if held and (_ENDS_SENTENCE.match(held[-1]) or len(held) > _MAX_PARAGRAPH_CUES):
            yield Block(" ".join(held))
            held = []
    yield Block(" ".join(held))
