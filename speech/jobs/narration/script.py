"""The directions in a text: who speaks, and where to pause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from speech.errors import InputError
from speech.events import Notice
from speech.jobs.narration.cast import Performer

_PLAIN_PAUSE_SECONDS = 0.5
_PAUSE = regex.compile(r"\[pause(?::?\s{0,9}(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})\s?(ms|s))?\]", regex.I)
_BAD_PAUSE = regex.compile(r"\[pause[\s:]{1,9}-?\d[^\]]{0,20}\]", regex.I)

_LABEL = regex.compile(r"(?m)^[ \t*]*+([^:：\n]{1,200}+)[:：](?:\*+(?=\s))?")
_NAME = regex.compile(
    r"[\p{Lu}\p{Lo}][\w.'’-]{0,20}(?: [\p{Lu}\d][\w.'’-]{0,20}){0,2}|[a-z]{2}_[A-Z]{2}-[\w-]+"
)
_UTTERANCE = regex.compile(r"[ \t]*[^\s/].*[.!?…。！？\"”][ \t\r]*(?:\n|$)")
_COMMON_LABEL = regex.compile(  # of ordinary prose, as in "Note: ..." or "Step 2: ..."
    r"(?i)(?:note|nb|p\.?s|warning|caution|important|tip|hint|example|sample|summary|update|source|subject|re"
    r"|from|to|cc|date|time|title|author|name|answer|question|q|a|problem|solution|result|reason|error|remember"
    r"|step|chapter|part|book|section|figure|table|rule|day|lesson|fact|goal|pro|con|first|second|third"
    r"|finally|test|status|input|output|definition|exercise|conclusion|introduction|description|abstract"
    r"|ingredient|method|address|phone|email|price|total|location|default|option|item|task|todo)s?"
    r"(?: (?:[\d.]+|[a-z]|[ivx]+|one|two|three|four|five|six|seven|eight|nine|ten))?"
)


@dataclass(frozen=True)
class ScriptTurn:
    """A stretch of a script in one voice."""

    text: str
    performer: Performer
    chapter: int = 0


def read_script(whole: ScriptTurn, named: Callable[[str], Performer | None]) -> list[ScriptTurn]:
    """Cut the text at each line that starts with a voice's name and a colon.

    The first passage is what comes before any name, and may be empty.
    """
    passages, start, performer = [], 0, whole.performer
    for label in _LABEL.finditer(whole.text):
        if not _COMMON_LABEL.fullmatch(name := _label_text(label)) and (speaker := named(name)):
            passages.append(ScriptTurn(whole.text[start : label.start()], performer, whole.chapter))
            start, performer = label.end(), speaker
    return [*passages, ScriptTurn(whole.text[start:], performer, whole.chapter)]


def speaker_notices(script: Sequence[ScriptTurn]) -> Iterator[Notice]:
    """The voices that the text switches to, and the labels that look like a speaker's and name no voice."""
    turns = [later.performer for first, later in pairwise(script) if first.chapter == later.chapter]
    if names := dict.fromkeys(performer.name for performer in turns):
        text = f"The text switches to the voice{'s' * (len(names) > 1)} {', '.join(map(repr, names))}."
        yield Notice(text, "voices", warning=False)
    unknown = [
        name
        for passage in script
        for label in _LABEL.finditer(passage.text)
        if _NAME.fullmatch(name := _label_text(label)) and not _COMMON_LABEL.fullmatch(name)
        if turns or _UTTERANCE.match(passage.text, label.end())
    ]
    if len(unknown) > (0 if turns else 1):
        listed = ", ".join(map(repr, [*dict.fromkeys(unknown)][:5]))
        yield Notice(f"No saved voice or preset is named {listed}, so the name is read aloud.", "speaker")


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
