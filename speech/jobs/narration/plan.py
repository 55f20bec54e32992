"""What will be spoken, by whom, and with which warnings. Worked out before any model loads."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from speech.errors import InputError
from speech.events import Notice
from speech.models.catalogue import Entry, entries
from speech.models.options import SpeakOptions, Voice
from speech.text.clean import SOUND_TAG
from speech.text.language import UNKNOWN, detect_language, language_code
from speech.text.prepare import check_length, prepare
from speech.text.split import MAX_PIECE_SECONDS, spoken_seconds

MAX_PAUSE_SECONDS = 3600  # of all the pauses in a text together
SENTENCE_GAP_SECONDS = 0.25
CLAUSE_GAP_SECONDS = 0.08
ANCHOR_SECONDS = 4.0  # of speech, for a first piece that sets the voice of the rest

_PAUSE = re.compile(r"\[pause(?::?\s{0,9}(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})\s?(ms|s))?\]", re.IGNORECASE)
_BAD_PAUSE = re.compile(r"\[pause[\s:]{1,9}-?\d[^\]]{0,20}\]", re.IGNORECASE)
_PLAIN_PAUSE_SECONDS = 0.5

_KANJI = re.compile("[\u4e00-\u9fff]")


@dataclass(frozen=True)
class Passage:
    """A stretch of a script in one voice."""

    text: str
    voice: Voice = None
    speaker: str | None = None  # the name of that voice, if it has one


@dataclass(frozen=True)
class Piece(Passage):
    """What a model is given at once."""

    silence: float = 0.0  # seconds before it


@dataclass(frozen=True)
class Plan:
    pieces: tuple[Piece, ...]
    notices: tuple[Notice, ...]
    closing_silence: float = 0.0


def read_script(whole: Passage, names: Iterable[str], resolve: Callable[[str], Voice]) -> list[Passage]:
    """Cut the text at each line that starts with one of the names and a colon."""
    check_length(len(whole.text))
    cast, resolve = {name.casefold(): name for name in names}, cache(resolve)
    passages: list[tuple[Voice, str | None, list[str]]] = [(whole.voice, whole.speaker, [])]
    for line in whole.text.splitlines(keepends=True):
        label, *speech = re.split("[:：]", line, maxsplit=1)
        if speech and (name := cast.get(label.strip(" \t*").casefold())):
            passages.append((resolve(name), name, speech))
        else:
            passages[-1][-1].append(line)
    return [Passage("".join(lines), voice, speaker) for voice, speaker, lines in passages if lines]


def plan(script: Sequence[Passage], entry: Entry, options: SpeakOptions, *, preview: bool = False) -> Plan:
    """Raises for what cannot be spoken. A `preview` is of the text alone, and needs no voice yet."""
    if options.raw:
        pieces, closing = [Piece(**vars(passage)) for passage in script if passage.text.strip()], 0.0
    else:
        pieces, closing = _cut(script, entry, options)
    if not pieces:
        empty = not any(passage.text.strip() for passage in script)
        raise InputError(f"There is nothing to speak: the text {'is empty' if empty else 'has no words'}.")
    for voice in () if preview else dict.fromkeys(piece.voice for piece in pieces):
        _check_voice(entry, voice)
    notices = _language_warnings(pieces, entry, options)
    if options.raw and options.speed != 1 and "speed" not in entry.controls:  # else the output is stretched
        notices.append(Notice(f"{entry.title} has no speed setting, so it is ignored.", "unused_option"))
    if not (options.raw or entry.sound_tags) and any(SOUND_TAG.search(passage.text) for passage in script):
        notices.append(Notice("Sound tags such as [breath] are left out: only CosyVoice3 has them.", "tags"))
    return Plan(tuple(pieces), tuple(notices), closing)


def needs_anchor(entry: Entry, voice: Voice) -> bool:
    """Whether the model would invent another speaker for each piece."""
    return entry.invents_voices and voice is None


def _check_voice(entry: Entry, voice: Voice) -> None:
    if isinstance(voice, str) and entry.voice_hub:
        entry.voice_hub.files(voice)
    elif isinstance(voice, str) and voice not in entry.presets:
        raise InputError(f"There is no saved voice named {voice!r}, and {entry.title} has no such preset.")
    if voice is None and not (entry.presets or needs_anchor(entry, voice)):
        raise InputError(f"{entry.title} has no voice of its own. Choose a saved voice, or give a clip.")


def _cut(script: Sequence[Passage], entry: Entry, options: SpeakOptions) -> tuple[list[Piece], float]:
    pieces: list[Piece] = []
    anchors: dict[Voice, int] = {}  # where each voice is first heard
    pause: float | None = None
    paused = 0.0
    for passage in script:
        prior = _voice_language(entry, passage.voice)
        if not options.language:  # pauses can leave parts too short to tell their language by themselves
            prior = detect_language(passage.text, prior)
        for part in _parts(passage.text):
            if isinstance(part, float):
                pause, paused = (pause or 0) + part, paused + part
                continue
            for text in prepare(part, options.language, prior=prior, sound_tags=entry.sound_tags):
                is_anchor = (
                    needs_anchor(entry, passage.voice) and anchors.get(passage.voice) == len(pieces) - 1
                )
                if is_anchor and pause is None and _too_short_to_anchor(pieces[-1].text, text):
                    pieces[-1] = replace(pieces[-1], text=f"{pieces[-1].text} {text}")
                    continue
                anchors.setdefault(passage.voice, len(pieces))
                pieces.append(
                    Piece(
                        text,
                        passage.voice,
                        passage.speaker,
                        _gap(pieces) / options.speed if pause is None else pause,
                    )
                )
                pause = None
    if paused > MAX_PAUSE_SECONDS:
        raise InputError(f"The pauses add up to {paused:,.0f} s; the limit is {MAX_PAUSE_SECONDS:,} s.")
    return pieces, pause or 0.0


def _parts(text: str) -> Iterator[str | float]:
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


def _too_short_to_anchor(first: str, following: str) -> bool:
    return (
        spoken_seconds(first) < ANCHOR_SECONDS and spoken_seconds(first + following) < MAX_PIECE_SECONDS + 2
    )


def _gap(before: list[Piece]) -> float:
    if not before:
        return 0.0
    return CLAUSE_GAP_SECONDS if before[-1].text[-1] in ",，、" else SENTENCE_GAP_SECONDS


def _voice_language(entry: Entry, voice: Voice) -> str | None:
    hub = entry.voice_hub
    return hub.language_of(voice) if hub and isinstance(voice, str) else None


def _language_warnings(pieces: list[Piece], entry: Entry, options: SpeakOptions) -> list[Notice]:
    warnings = []
    for voice in dict.fromkeys(piece.voice for piece in pieces):
        text = " ".join(piece.text for piece in pieces if piece.voice == voice)
        prior = _voice_language(entry, voice)
        language = language_code(options.language) if options.language else detect_language(text, prior)
        if language and language != UNKNOWN:
            warnings.append(_language_warning(entry, voice, language, text))
    return [Notice(warning, "language") for warning in dict.fromkeys(warnings) if warning]


def _language_warning(entry: Entry, voice: Voice, language: str, text: str) -> str | None:
    if hub := entry.voice_hub:
        return hub.language_warning(voice if isinstance(voice, str) else entry.presets[0], language)
    if entry.languages and language not in entry.languages:
        able = (f"the model {other.name}" for other in entries("speak") if language in other.languages)
        advice = next(able, "a Piper voice for it")
        return f"{entry.title} does not speak {language!r} and will mispronounce it. Try {advice}."
    if entry.misreads_kanji and language == "ja" and _KANJI.search(text):
        return f"{entry.title} may read Japanese kanji as Chinese. Use VoxCPM2, or write the text in kana."
    return None
