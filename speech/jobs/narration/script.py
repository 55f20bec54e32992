"""The directions in a text: who speaks, and where to pause."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import regex

from speech.errors import InputError
from speech.models.catalogue import ModelSpec
from speech.models.options import Voice
from speech.text.prepare import check_length

_PLAIN_PAUSE_SECONDS = 0.5
_PAUSE = regex.compile(r"\[pause(?::?\s{0,9}(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})\s?(ms|s))?\]", regex.I)
_BAD_PAUSE = regex.compile(r"\[pause[\s:]{1,9}-?\d[^\]]{0,20}\]", regex.I)

_LABEL = regex.compile(r"(?m)^[ \t*]*+([^:：\n]{1,200}+)[:：](?:\*+(?=\s))?")
_NAME = regex.compile(
    r"[\p{Lu}\p{Lo}][\w.'’-]{0,20}(?: [\p{Lu}\d][\w.'’-]{0,20}){0,2}|[a-z]{2}_[A-Z]{2}-[\w-]+"
)
_UTTERANCE = regex.compile(r"[ \t]*[^\s/].*[.!?…。！？\"”][ \t\r]*(?:\n|$)")
_NO_SPEAKER = regex.compile(
    r"(?i)(?:note|nb|p\.?s|warning|caution|important|tip|hint|example|summary|update|source|subject|re|from|to"
    r"|date|time|title|author|answer|question|q|a|problem|solution|result|reason|error|remember|step|chapter"
    r"|part|book|section|figure|table|rule|day|lesson|fact|goal|pros|cons|first|second|third|finally)s?\b"
)


@dataclass(frozen=True)
class Passage:
    """A stretch of a script in one voice."""

    text: str
    voice: Voice = None
    speaker: str | None = None  # the name of that voice, if it has one
    chapter: int = 0


def read_script(whole: Passage, names: Iterable[str], resolve: Callable[[str], Voice]) -> list[Passage]:
    """Cut the text at each line that starts with one of the names and a colon.

    The first passage is what comes before any name, and may be empty.
    """
    check_length(len(whole.text))
    cast, resolve = {name.casefold(): name for name in names}, cache(resolve)
    passages, start, voice, speaker = [], 0, whole.voice, whole.speaker
    for label in _LABEL.finditer(whole.text) if cast else ():
        if name := cast.get(_label_text(label).casefold()):
            passages.append(Passage(whole.text[start : label.start()], voice, speaker, whole.chapter))
            start, voice, speaker = label.end(), resolve(name), name
    return [*passages, Passage(whole.text[start:], voice, speaker, whole.chapter)]


def with_presets(script: Sequence[Passage], spec: ModelSpec) -> list[Passage]:
    """The script cut again at the names of the model's own voices."""
    labels = {_label_text(label) for passage in script for label in _LABEL.finditer(passage.text)}
    names = [*(label for label in labels if spec.voices.find(label)), *spec.presets]
    return [part for passage in script for part in read_script(passage, names, str)]


def unknown_speakers(script: Sequence[Passage]) -> list[str]:
    """Names before a colon and a sentence, where the text has other speakers or more such lines."""
    has_turns = len(script) > len({passage.chapter for passage in script})
    names = [
        name
        for passage in script
        for label in _LABEL.finditer(passage.text)
        if _NAME.fullmatch(name := _label_text(label)) and not _NO_SPEAKER.match(name)
        if has_turns or _UTTERANCE.match(passage.text, label.end())
    ]
    return list(dict.fromkeys(names)) if has_turns or len(names) > 1 else []


def between_pauses(text: str) -> Iterator[str | float]:
    """The text between the pauses, and the pauses in seconds."""
    start = 0
    if bad := _BAD_PAUSE.search(_PAUSE.sub(" ", text)):
        raise InputError(f"Cannot read {bad[0]!r}. Write a pause as [pause 500ms] or [pause 2s].")
    for pause in _PAUSE.finditer(text):
        yield text[start : pause.start()]
        length, unit = pause.groups()
        yield float(length) / (1000 if unit.lower() == "ms" else 1) if length else _PLAIN_PAUSE_SECONDS
        start = pause.end()
    yield text[start:]


def _label_text(label: regex.Match[str]) -> str:
    return label[1].strip(" \t*")
