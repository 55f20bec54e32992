"""From any recording to a clip that a model can take a voice from, with what will hurt the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from speech.audio import vad
from speech.audio.clip import AudioSource, Clip
from speech.audio.resample import Resampler, resample
from speech.audio.spans import Span, seconds_within, speech_spans
from speech.errors import InputError
from speech.events import Pcm
from speech.runtime.cutting import quietest

Spans: TypeAlias = list[Span]

MIN_SPEECH_SECONDS = 1.5
FAIR_SPEECH_SECONDS = 3
GOOD_SPEECH_SECONDS = 6
MAX_SECONDS = 30
MAX_SAMPLE_RATE = 48_000
MARGIN_SECONDS = 0.15  # kept around the speech, for breaths and soft consonants
FADE_SECONDS = 0.01
FRAME_SECONDS = 0.032
PEAKS = (0.25, 1.0)  # a clip whose peak is outside this range is scaled into it

CLIPPED_SHARE = 0.001  # of the samples, within 1% of the peak
NOISY_DB = 22  # between the loud and the quiet frames
NARROW_DB = -47  # of the power above the telephone band, against all of it
TELEPHONE_HZ = 4400


@dataclass(frozen=True)
class PreparedClip:
    clip: Clip  # its warnings say what was changed and what will hurt
    cut: bool  # speech was left out, so a transcript of the whole recording no longer fits


def prepare_reference(source: AudioSource) -> PreparedClip:
    """Trim the silence and cut a long recording at a pause. Reads no more of it than it needs."""
    rate = min(source.sample_rate, MAX_SAMPLE_RATE)
    pcm, spans, skipped = _find_speech(source, rate)
    start = max(0.0, spans[0].start - MARGIN_SECONDS)
    end = _end(pcm, rate, spans, start)
    kept = pcm[round(start * rate) : round(end * rate)][: MAX_SECONDS * rate]
    cut = skipped or end < spans[-1].end

    warnings = list(source.warnings)
    if cut:
        warnings.append(f"The recording is long, so it was cut at a pause to {len(kept) / rate:.0f} s.")
    warnings += _flaws(kept, rate, seconds_within(spans, start, end))
    return PreparedClip(Clip(_finished(kept, rate), rate, warnings), cut)


def _windows(source: AudioSource, rate: int) -> Iterator[tuple[Pcm, bool]]:
    """Stretches that overlap by a clip's length, each with whether it is the last."""
    resampler = Resampler(source.sample_rate, rate)
    hop = MAX_SECONDS * rate
    held: list[Pcm] = []
    for chunk in source:
        held.append(resampler(chunk))
        if sum(map(len, held)) >= 3 * hop:
            window = np.concatenate(held)
            yield window, False
            held = [window[hop:]]
    yield np.concatenate([*held, resampler.flush()]), True


def _find_speech(source: AudioSource, rate: int) -> tuple[Pcm, Spans, bool]:
    """The first stretch with a fair amount of speech, or else the fullest. With its spans, and whether
    other speech was passed over."""
    most, best = 0.0, None
    for pcm, last in _windows(source, rate):
        spans = speech_spans(resample(pcm, rate, vad.SAMPLE_RATE))
        for index, (start, _) in enumerate(spans):
            if start > MAX_SECONDS + 1 and not last:
                break
            seconds = seconds_within(spans, start, start + MAX_SECONDS - 2 * MARGIN_SECONDS)
            if seconds >= FAIR_SPEECH_SECONDS:
                return pcm, spans[index:], most > 0
            if seconds > most:
                most, best = seconds, (pcm, spans[index:], most > 0)
    if best and most >= MIN_SPEECH_SECONDS:
        return best
    found = f"only {int(most * 10) / 10} s of speech" if most else "no speech"
    raise InputError(f"The recording has {found}. A voice needs at least {MIN_SPEECH_SECONDS} s of speech.")


def _end(pcm: Pcm, rate: int, spans: Spans, start: float) -> float:
    """After the last speech if that fits, else in the longest pause of the clip's second half."""
    middle, limit = start + MAX_SECONDS / 2, start + MAX_SECONDS
    if spans[-1].end <= limit:
        return min(spans[-1].end + MARGIN_SECONDS, limit)
    enough = min(FAIR_SPEECH_SECONDS, seconds_within(spans, start, limit))
    pauses = [
        (resumes - stops, stops)
        for (_, stops), (resumes, _) in pairwise(spans)
        if resumes > middle and stops < limit and seconds_within(spans, start, stops) >= enough
    ]
    if pauses:
        length, stops = max(pauses)
        return min(stops + min(length / 2, MARGIN_SECONDS), limit)
    return middle + quietest(pcm[round(middle * rate) : round(limit * rate)], rate) / rate


def _flaws(pcm: Pcm, rate: int, speech_seconds: float) -> Iterator[str]:
    if speech_seconds < FAIR_SPEECH_SECONDS:
        yield (
            f"The clip is very short, with under {FAIR_SPEECH_SECONDS} s of speech, so the voice may be "
            "unsteady and unlike it. 10 to 20 s are best."
        )
    elif speech_seconds < GOOD_SPEECH_SECONDS:
        yield f"The clip is short, with {int(speech_seconds)} s of speech. 10 to 20 s give a closer voice."
    if np.mean(np.abs(pcm) >= 0.99 * np.abs(pcm).max()) > CLIPPED_SHARE:
        yield "The recording is clipped. Lower the microphone's level, or move back from it."

    size = round(FRAME_SECONDS * rate)
    frames = pcm[: len(pcm) // size * size].reshape(-1, size)
    quiet, loud = np.percentile(frames.var(axis=1), [3, 90])
    if loud < quiet * 10 ** (NOISY_DB / 10):
        yield "The recording is noisy, and a model will copy the noise. Record somewhere quieter."

    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(size)))).sum(axis=0)
    if power[np.fft.rfftfreq(size, 1 / rate) > TELEPHONE_HZ].sum() < power.sum() * 10 ** (NARROW_DB / 10):
        yield "The recording is narrow-band, like a phone call, so the voice will sound muffled."


def _finished(pcm: Pcm, rate: int) -> Pcm:
    peak = float(np.abs(pcm).max())
    pcm = pcm * np.float32(np.clip(peak, *PEAKS) / peak)
    fade = np.linspace(0, 1, round(FADE_SECONDS * rate), dtype=np.float32)
    pcm[: len(fade)] *= fade
    pcm[-len(fade) :] *= fade[::-1]
    return pcm
