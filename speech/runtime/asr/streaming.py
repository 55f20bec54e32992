"""A `Recogniser` as a stream of words: live audio by local agreement, a recording excerpt by excerpt."""

from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from statistics import fmean
from time import monotonic

from speech.audio.spans import MIN_PAUSE_SECONDS, Span, within
from speech.audio.vad import SAMPLE_RATE
from speech.events import Notice, Pcm, Words
from speech.runtime.asr.agreement import Agreement
from speech.runtime.asr.recogniser import MARGIN_SECONDS, Recogniser
from speech.runtime.context import Context
from speech.runtime.endpointing import Endpointer
from speech.runtime.feed import Feed
from speech.runtime.pacing import Pacer

STEP = SAMPLE_RATE // 2  # the new samples that a live pass waits for,
MAX_STEP = 6 * SAMPLE_RATE  # and the most that it takes when it is behind
SLOW_PASS_SECONDS = 2.5  # then there is no time to hear audio twice
MAX_LAG_SECONDS = 12.0  # then the waiting audio is skipped
ADVICE = "Choose a smaller model, such as whisper-tiny, close other programs, or transcribe a recording."
IN_A_HURRY = "A pass of this model takes {:.0f} s here, so words come late, a sentence at a time. " + ADVICE

EXCERPT_SECONDS = 14  # fits Whisper's shortest window. In longer excerpts it skips sentences
MIN_EXCERPT_SHARES = (0.45, 0.15)  # of that length: by preference, and if there is no later pause
LONG_PAUSE_SECONDS = 2.0  # a model tends to stop at a longer one, or to fill it with invented text
TURN_SECONDS = 30  # the most that a model decodes in one pass


def is_turn(audio: Feed, word_times: bool) -> bool:
    """Whether the audio is whole, short and needs no times, like a turn of a call. It takes one pass."""
    return not (word_times or audio.live) and audio.ended and audio.backlog <= TURN_SECONDS * SAMPLE_RATE


async def stream_words(
    context: Context, audio: Feed, recogniser: Recogniser, *, turn: bool
) -> AsyncGenerator[Words]:
    """Also emits the recogniser's notices."""
    seconds = TURN_SECONDS if turn else EXCERPT_SECONDS
    updates = (
        _live(context, audio, recogniser) if audio.live else _recorded(context, audio, recogniser, seconds)
    )
    told: set[str] = set()
    async with aclosing(updates):
        async for words in updates:
            for notice in recogniser.notices if words.final else ():
                if notice.code not in told:
                    told.add(notice.code)
                    await context.emit(notice)
            yield words


async def _live(context: Context, audio: Feed, recogniser: Recogniser) -> AsyncGenerator[Words]:
    agreement = await context.work(Agreement, recogniser)
    pacer = Pacer(context, audio, ADVICE)
    passes = deque([0.0, 0.0], maxlen=2)  # seconds that the latest steps with words took
    told = False
    while len(pcm := await audio.read(STEP, at_most=MAX_STEP)):
        if (hurry := fmean(passes) > SLOW_PASS_SECONDS) and not told:
            told = True
            await context.emit(Notice(IN_A_HURRY.format(max(passes)), "too_slow"))
        started = monotonic()
        words = await context.work(agreement.hear, pcm, hurry=hurry)
        await pacer.record(took := monotonic() - started, len(pcm))
        if words.final or words.tentative:
            passes.append(took)
        yield words
        if pacer.lag > MAX_LAG_SECONDS and not audio.ended:
            yield await context.work(agreement.finish)
            agreement.endpointer.skip(skipped := len(await pacer.skip(keep=STEP)))
            yield Words((), (), agreement.endpointer.audio.end, words.language, skipped / SAMPLE_RATE)
    await pacer.report()
    yield await context.work(agreement.finish)


async def _recorded(
    context: Context, audio: Feed, recogniser: Recogniser, seconds: float
) -> AsyncGenerator[Words]:
    def advance(pcm: Pcm) -> Words:
        """Transcribe up to the best pause, and hold the rest for the next excerpt."""
        endpointer.hear(pcm)
        excerpt = endpointer.audio if last else endpointer.audio.until(_best_cut(endpointer))
        passages = _passages(within(endpointer.speech, excerpt.start, excerpt.end))
        final = tuple(each.word for speech in passages for each in recogniser.transcribe(excerpt, speech))
        endpointer.forget(before=excerpt.end)
        return Words(final, (), excerpt.end, recogniser.language)

    endpointer, last = await context.work(Endpointer, amplify=True), False
    while not last:
        pcm = await audio.read(int(seconds * SAMPLE_RATE) - len(endpointer.audio.pcm))
        last = audio.ended and not audio.backlog
        yield await context.work(advance, pcm)


def _best_cut(endpointer: Endpointer) -> float:
    """In the longest pause late in the audio, else in an earlier one, else at the quietest moment."""
    audio = endpointer.audio
    for share in MIN_EXCERPT_SHARES:
        pause = max(endpointer.pauses(audio.start + share * audio.seconds), key=lambda pause: pause.seconds)
        if pause.seconds >= MIN_PAUSE_SECONDS:
            return pause.end - min(pause.seconds / 2, MARGIN_SECONDS)
    earlier, _ = audio.since((audio.start + audio.end) / 2).halves()
    return earlier.end


def _passages(speech: list[Span]) -> list[list[Span]]:
    """The spans, grouped between long pauses."""
    passages: list[list[Span]] = []
    for span in speech:
        if not passages or span.start - passages[-1][-1].end > LONG_PAUSE_SECONDS:
            passages.append([])
        passages[-1].append(span)
    return passages
