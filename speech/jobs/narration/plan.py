"""What will be spoken, by whom, and with which warnings. Worked out before any model loads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import regex

from speech.errors import InputError
from speech.events import Notice
from speech.jobs.narration.languages import language_warnings, unreadable, voice_language
from speech.jobs.narration.script import Passage as Passage
from speech.jobs.narration.script import between_pauses, unknown_speakers, with_presets
from speech.jobs.narration.script import read_script as read_script
from speech.models.catalogue import Entry
from speech.models.options import SpeakOptions, Voice
from speech.text.clean import single_spaced
from speech.text.language import detect_language
from speech.text.lexicon import Lexicon
from speech.text.prepare import Segment, prepare
from speech.text.split import joined, rough_tokens, with_stop
from speech.text.tags import unheard

MAX_PAUSE_SECONDS = 3600  # of all the pauses in a text together
CLAUSE_GAP_SECONDS = 0.08
SENTENCE_GAP_SECONDS = 0.25
PARAGRAPH_GAP_SECONDS = 0.6
HEADING_GAP_SECONDS = 1.0  # before and after
# The cloning models' publishers pack sentences to this range, as very short pieces turn to gibberish.
FULL_TOKENS, MAX_TOKENS = 60, 80
SHORT_TOKENS = 15  # about 4 s, which is enough to set an invented voice; less joins even a full piece


@dataclass(frozen=True)
class Piece(Passage):
    """What a model is given at once."""

    silence: float = 0.0  # seconds before it
    typed: str = ""  # its text as the user wrote it, without markup


@dataclass(frozen=True)
class Plan:
    pieces: tuple[Piece, ...]
    notices: tuple[Notice, ...]
    closing_silence: float = 0.0


def plan(
    script: Sequence[Passage],
    entry: Entry,
    options: SpeakOptions,
    *,
    pronunciations: Mapping[str, str] | None = None,
    live: bool = False,
    preview: bool = False,
) -> Plan:
    """Raises for what cannot be spoken. A `preview` is of the text alone, and needs no voice yet.

    `pronunciations` maps words or phrases to what is said for them. `live` keeps the first piece short.
    """
    if options.raw:
        pieces = [Piece(**vars(passage), typed=passage.text) for passage in script if passage.text.strip()]
        closing = 0.0
    else:
        script = with_presets(script, entry)
        pieces, closing = _cut(script, entry, options, Lexicon(pronunciations or {}), live)
    texts: dict[Voice, list[str]] = {}
    for piece in pieces:
        texts.setdefault(piece.voice, []).append(piece.text)
    for voice in () if preview else texts:
        _check_voice(entry, voice)
    warnings = [text for voice in texts for text in language_warnings(entry, voice, texts[voice], options)]
    if entry.voice_hub and not options.raw:
        pieces = list(_readable(pieces, entry, preview))
    if not pieces:
        cause = "has no words" if any(passage.text.strip() for passage in script) else "is empty"
        raise InputError(" ".join(["There is nothing to speak:", *(warnings or [f"the text {cause}."])]))
    notices = [Notice(warning, "language") for warning in dict.fromkeys(warnings)]
    return Plan(tuple(pieces), (*notices, *_unheeded(script, entry, options)), closing)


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


def _cut(
    script: Sequence[Passage], entry: Entry, options: SpeakOptions, lexicon: Lexicon, live: bool
) -> tuple[list[Piece], float]:
    pieces: list[Piece] = []
    last: Segment | None = None
    pause: float | None = None
    paused = 0.0
    for passage in script:
        prior = voice_language(entry, passage.voice)
        if not options.language:  # pauses can leave parts too short to tell their language by themselves
            prior = detect_language(passage.text, prior)
        for part in between_pauses(passage.text):
            if isinstance(part, float):
                pause, paused = (pause or 0) + part, paused + part
                continue
            segments = prepare(
                part, options.language, prior=prior, sound_tags=entry.sound_tags, lexicon=lexicon
            )
            for segment in _packed(segments, live and not pieces) if entry.large else segments:
                text = with_stop(segment.spoken) if entry.large else segment.spoken
                silence = _gap(last, segment) / options.speed if pause is None else pause
                pieces.append(Piece(text, passage.voice, passage.speaker, silence, segment.typed))
                last, pause = segment, None
    if paused > MAX_PAUSE_SECONDS:
        raise InputError(f"The pauses add up to {paused:,.0f} s; the limit is {MAX_PAUSE_SECONDS:,} s.")
    return pieces, pause or 0.0


def _packed(segments: list[Segment], short_first: bool) -> list[Segment]:
    packed = segments[:1]
    for segment in segments[1:]:
        last = packed[-1]
        held, more = rough_tokens(last.spoken), rough_tokens(segment.spoken)
        if short_first and len(packed) == 1:
            fits = held < SHORT_TOKENS
        else:
            is_stub = held < SHORT_TOKENS or (segment.ends_paragraph and more < SHORT_TOKENS)
            fits = is_stub or (held < FULL_TOKENS and held + more <= MAX_TOKENS)
        if fits and not last.ends_paragraph:
            spoken, typed = joined(last.spoken, segment.spoken), joined(last.typed, segment.typed)
            packed[-1] = replace(segment, spoken=spoken, typed=typed)
        else:
            packed.append(segment)
    return packed


def _gap(last: Segment | None, segment: Segment) -> float:
    if last is None:
        return 0.0
    if last.ends_paragraph:
        return HEADING_GAP_SECONDS if last.heading or segment.heading else PARAGRAPH_GAP_SECONDS
    return CLAUSE_GAP_SECONDS if last.spoken[-1] in ",，、" else SENTENCE_GAP_SECONDS


def _readable(pieces: Iterable[Piece], entry: Entry, preview: bool) -> Iterator[Piece]:
    """Without the words that the voice would spell out letter by letter.

    A preview still shows a piece that is wholly of those, as another voice will be chosen for it.
    """
    patterns: dict[Voice, regex.Pattern[str]] = {}
    for piece in pieces:
        if piece.voice not in patterns:
            patterns[piece.voice] = unreadable(entry, piece.voice)
        text, dropped = patterns[piece.voice].subn(" ", piece.text)
        if dropped and any(map(str.isalpha, text)):
            yield replace(piece, text=single_spaced(text))
        elif preview or not dropped:
            yield piece


def _unheeded(script: Sequence[Passage], entry: Entry, options: SpeakOptions) -> Iterator[Notice]:
    """What the text or the options ask for in vain."""
    if options.raw:
        if options.speed != 1 and "speed" not in entry.controls:  # else the output is stretched
            yield Notice(f"{entry.title} has no speed setting, so it is ignored.", "unused_option")
        return
    if tag := next(filter(None, (unheard(passage.text, entry.sound_tags) for passage in script)), None):
        yield Notice(f"Sound tags such as {tag} are left out: {entry.title} does not have them.", "tags")
    if names := unknown_speakers(script):
        listed = ", ".join(map(repr, names[:5]))
        yield Notice(f"No saved voice or preset is named {listed}, so the name is read aloud.", "speaker")
