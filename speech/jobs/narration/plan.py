"""What will be spoken, by whom, and with which warnings. It needs no model."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice

import regex

from speech.errors import InputError
from speech.events import Notice
from speech.jobs.narration.cast import Performer
from speech.jobs.narration.languages import language_warnings, unreadable, voice_language
from speech.jobs.narration.script import ScriptTurn, between_pauses, speaker_notices
from speech.models.options import SpeakOptions
from speech.text.clean import single_spaced
from speech.text.language import UNKNOWN, detect_language
from speech.text.lexicon import Lexicon
from speech.text.prepare import Segment, segments
from speech.text.split import joined, rough_tokens, with_stop
from speech.text.tags import unheard

MAX_PAUSE_SECONDS = 3600  # of all the pauses in a text together
CLAUSE_GAP_SECONDS = 0.08
SENTENCE_GAP_SECONDS = 0.25
PARAGRAPH_GAP_SECONDS = 0.6
HEADING_GAP_SECONDS = 1.0  # before and after
CHAPTER_GAP_SECONDS = 2.0
STAGE_PIECES = 50
MAX_LANGUAGE_WARNINGS = 8
# The cloning models' publishers pack sentences to this range, as very short pieces turn to gibberish.
FULL_TOKENS, MAX_TOKENS = 60, 80
SHORT_TOKENS = 15  # about 4 s, which is enough to set an invented voice; less joins even a full piece

_WORD = regex.compile(r"(?i)\[pause[^\]]{0,30}\](*SKIP)(*FAIL)|[\p{L}\p{N}]")


@dataclass(frozen=True)
class PlannedPiece(ScriptTurn):
    """What a model is given at once."""

    silence: float = 0.0  # seconds before it
    typed: str = ""  # its text as the user wrote it, without markup
    language: str | None = None  # of all that its voice says, so that a model keeps to one mode


@dataclass(frozen=True)
class Plan:
    pieces: tuple[PlannedPiece, ...]
    notices: tuple[Notice, ...]
    closing_silence: float = 0.0


class NoWordsError(InputError):
    """The text has only such things as a rule or an emoji."""


def joined_stages(stages: Iterable[Plan]) -> Plan:
    parts = list(stages)
    pieces = tuple(piece for part in parts for piece in part.pieces)
    return Plan(pieces, tuple(notice for part in parts for notice in part.notices), parts[-1].closing_silence)


def performers(script: Sequence[ScriptTurn], raw: bool) -> list[Performer]:
    """Those who have something to say."""
    return [*dict.fromkeys(passage.performer for passage in script if raw or _WORD.search(passage.text))]


def stages(
    script: Sequence[ScriptTurn], options: SpeakOptions, lexicon: Lexicon, preview: bool = False
) -> Iterator[Plan]:
    """The plan, a few pieces at a time. Asking for the first raises for whatever cannot be spoken.

    A `preview` is of the text alone, and needs no voice yet.
    """
    if options.raw:
        cut = (PlannedPiece(**vars(each), typed=each.text) for each in script if each.text.strip())
    else:
        _check_pauses(script)
        cut = _cut(script, options, lexicon)
    for performer in () if preview else performers(script, options.raw):
        performer.check()
    notices, started = list(_notices(script, options)), False
    warned: list[str] = []
    languages: dict[Performer, str] = {}
    while batch := list(islice(cut, STAGE_PIECES)):
        closing = 0.0 if batch[-1].text else batch.pop().silence
        for performer in dict.fromkeys(piece.performer for piece in batch):
            texts = [piece.text for piece in batch if piece.performer is performer]
            if performer not in languages:
                languages[performer] = options.language or detect_language(" ".join(texts)) or UNKNOWN
            for warning in language_warnings(performer.spec, performer.voice, texts, options):
                if warning not in warned and len(warned) < MAX_LANGUAGE_WARNINGS:
                    warned.append(warning)
                    notices.append(Notice(warning, "language"))
        readable = batch if options.raw else _readable(batch, preview)
        pieces = tuple(replace(piece, language=languages[piece.performer]) for piece in readable)
        if started := started or bool(pieces):
            yield Plan(pieces, tuple(notices), closing)
            notices = []
    if started:
        return
    if warned or not any(passage.text for passage in script):
        raise InputError(" ".join(["There is nothing to speak:", *(warned or ["the text is empty."])]))
    cause = "has no words" if any(passage.text.strip() for passage in script) else "is empty"
    raise NoWordsError(f"There is nothing to speak: the text {cause}.")


def _check_pauses(script: Sequence[ScriptTurn]) -> None:
    parts = (part for passage in script for part in between_pauses(passage.text))
    if (paused := sum(part for part in parts if isinstance(part, float))) > MAX_PAUSE_SECONDS:
        raise InputError(f"The pauses add up to {paused:,.0f} s; the limit is {MAX_PAUSE_SECONDS:,} s.")


def _cut(script: Sequence[ScriptTurn], options: SpeakOptions, lexicon: Lexicon) -> Generator[PlannedPiece]:
    """A pause at the very end comes as a piece with no text."""
    last: Segment | None = None
    pause: float | None = None
    for chapter, passages in groupby(script, lambda passage: passage.chapter):
        if last:
            pause = max(pause or 0, CHAPTER_GAP_SECONDS)
        for passage in passages:
            spec = passage.performer.spec
            prior = own = voice_language(spec, passage.performer.voice)
            if not options.language:  # pauses can leave parts too short to tell their language by themselves
                prior = detect_language(passage.text, own)
            if prior == own:
                prior = passage.performer.locale or own  # whose region decides how dates are read
            for part in between_pauses(passage.text):
                if isinstance(part, float):
                    pause = (pause or 0) + part
                    continue
                found = segments(
                    part, options.language, prior=prior, sound_tags=spec.sound_tags, lexicon=lexicon
                )
                for segment in _packed(found, options.live and not last) if spec.packs_sentences else found:
                    text = with_stop(segment.spoken) if spec.packs_sentences else segment.spoken
                    silence = _gap(last, segment) / options.speed if pause is None else pause
                    yield PlannedPiece(text, passage.performer, chapter, silence, segment.typed)
                    last, pause = segment, None
    if pause:
        yield PlannedPiece("", script[-1].performer, silence=pause)


def _packed(segments: Iterator[Segment], short_first: bool) -> Iterator[Segment]:
    if (last := next(segments, None)) is None:
        return
    for segment in segments:
        held, more = rough_tokens(last.spoken), rough_tokens(segment.spoken)
        if short_first:
            fits = held < SHORT_TOKENS
        else:
            is_stub = held < SHORT_TOKENS or (segment.ends_paragraph and more < SHORT_TOKENS)
            fits = is_stub or (held < FULL_TOKENS and held + more <= MAX_TOKENS)
        if fits and not last.ends_paragraph:
            spoken, typed = joined(last.spoken, segment.spoken), joined(last.typed, segment.typed)
            last = replace(segment, spoken=spoken, typed=typed)
        else:
            yield last
            last, short_first = segment, False
    yield last


def _gap(last: Segment | None, segment: Segment) -> float:
    if last is None:
        return 0.0
    if last.ends_paragraph:
        return HEADING_GAP_SECONDS if last.heading or segment.heading else PARAGRAPH_GAP_SECONDS
    return CLAUSE_GAP_SECONDS if last.spoken[-1] in ",，、" else SENTENCE_GAP_SECONDS


def _readable(pieces: Iterable[PlannedPiece], preview: bool) -> Iterator[PlannedPiece]:
    """Without the words that the voice would spell out letter by letter.

    A preview still shows a piece that is wholly of those, as another voice will be chosen for it.
    """
    pattern = cache(lambda performer: unreadable(performer.spec, performer.voice))
    for piece in pieces:
        phonemizes = piece.performer.spec.phonemizes
        text, dropped = pattern(piece.performer).subn(" ", piece.text) if phonemizes else (piece.text, 0)
        if dropped and any(map(str.isalpha, text)):
            yield replace(piece, text=single_spaced(text))
        elif preview or not dropped:
            yield piece


def _notices(script: Sequence[ScriptTurn], options: SpeakOptions) -> Iterator[Notice]:
    """Who speaks, and what the text or the options ask for in vain."""
    if options.raw:
        spec = script[0].performer.spec
        if options.speed != 1 and "speed" not in spec.options:  # else the output is stretched
            yield Notice(f"{spec.title} has no speed setting, so it is ignored.", "unused_option")
        return
    for passage in script:
        if tag := unheard(passage.text, (spec := passage.performer.spec).sound_tags):
            yield Notice(f"Sound tags such as {tag} are left out: {spec.title} does not have them.", "tags")
            break
    yield from speaker_notices(script)
