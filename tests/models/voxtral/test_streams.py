from itertools import count

import numpy as np
import pytest
import soundfile

from speech.audio.resample import resample
from speech.errors import BusyError, InputError
from speech.events import Notice, Words
from speech.models.voxtral import transcriber
from speech.models.voxtral.config import END, FRAME, SAMPLE_RATE, SILENT_STEPS, WAIT
from speech.runtime.cutting import quietest
from tests.models.voxtral.support import TINY, TINY_LATE, final_words, text_of, watch_logits
from tests.support.cli import run_cli


def notices(events):
    return [event.code for event in events if isinstance(event, Notice)]


def first_words(stream):
    return next(event for event in stream if isinstance(event, Words))


def assert_in_order(words, duration):
    times = [0, *(time for word in words for time in (word.start, word.end)), round(duration, 3)]
    assert times == sorted(times)


def override(monkeypatch, batch, choose):
    """Replace each token by `choose(run, each, token)`, and return the inputs of each run so far."""
    runs, real = [], batch.advance

    def advance(inputs):
        (each,), (token,) = inputs, real(inputs)
        if each.position == SILENT_STEPS:
            runs.append([])
        runs[-1].append(each)
        return [choose(len(runs) - 1, each, token)]

    monkeypatch.setattr(batch, "advance", advance)
    return runs


@pytest.fixture(scope="module")
def speech(say):
    clip = say("The lighthouse keeper climbed the stairs every evening and wrote down the ships that passed.")
    return np.tile(resample(clip.pcm, clip.sample_rate, SAMPLE_RATE), 4)[: 12 * SAMPLE_RATE]


@pytest.mark.parity
@pytest.mark.parametrize(
    ("recording", "flags"),
    [(TINY, []), (TINY_LATE, []), pytest.param(TINY, ["--live"], marks=pytest.mark.slow)],
    ids=["480", "2400", "live"],
)
def test_the_command_prints_the_recorded_text(capsys, tmp_path, recording, flags):
    soundfile.write(tmp_path / "clip.wav", recording.case.tensors["audio"].numpy(), SAMPLE_RATE)
    model = ["--model", "voxtral", "--model-dir", str(recording.case.folder), "--device", "cpu"]
    result = run_cli(
        capsys, "transcribe", str(tmp_path / "clip.wav"), *model, "--delay", str(recording.delay_ms), *flags
    )
    assert result.code == 0, result.err
    assert result.out.split() == recording.text.split()


def test_live_and_file_give_the_same_timed_words(rig):
    live, file = (rig.run(TINY.pcm, live=live) for live in (True, False))
    assert final_words(live) == final_words(file)
    duration = len(TINY.pcm) / SAMPLE_RATE
    assert_in_order(final_words(live), duration)
    first_text = next(k for k, token in enumerate(TINY["tokens"]) if token >= 1000)
    assert final_words(live)[0].end == pytest.approx(first_text * 0.08)
    for events in (live, file):
        last = [event for event in events if isinstance(event, Words)][-1]
        assert (last.tentative, last.heard) == ((), duration)


@pytest.mark.parametrize("samples", [0, 1, 40, FRAME, 3 * SAMPLE_RATE])
def test_silence_of_any_length_has_no_words(rig, live, samples):
    assert notices(rig.run(np.zeros(samples, np.float32), live=live)) == ["no_speech"]


@pytest.mark.parametrize("delay_ms", [0, -80, 100, 1280, 2480])
def test_an_untrained_delay_is_refused(rig, delay_ms):
    with pytest.raises(InputError, match=f"multiple of 80 ms.*not {delay_ms}"):
        rig.run(TINY.pcm, delay_ms, live=False)


def test_callers_and_files_share_the_model_and_one_too_many_is_refused(rig):
    recordings = [TINY, TINY_LATE, TINY]
    callers = [rig.start(recording.delay_ms) for recording in recordings]
    for caller in callers:
        caller.send(TINY.pcm[:FRAME])
        first_words(caller)
    with pytest.raises(BusyError):
        list(rig.start())
    callers.pop().cancel()
    files = [rig.start(recording.delay_ms, recording.pcm) for recording in recordings[:2]]
    for caller in callers:
        caller.send(TINY.pcm[FRAME:])
        caller.end()
    assert [text_of(stream) for stream in callers + files] == [TINY.text, TINY_LATE.text] * 2


def test_samples_that_overflow_do_not_reach_the_slots_next_caller(rig, live):
    rig.run(np.full(SAMPLE_RATE, 1e30, np.float32), live=live)
    assert text_of(rig.run(TINY.pcm, live=live)) == TINY.text


def test_a_long_file_is_its_pieces_side_by_side(rig, monkeypatch):
    pause = np.zeros(2 * SAMPLE_RATE, np.float32)
    pcm = np.concatenate([TINY.pcm, pause] * 4)
    half = transcriber.EXCERPT_SECONDS * SAMPLE_RATE // 2
    cut = half + quietest(pcm[half : 2 * half], SAMPLE_RATE)
    alone = [final_words(rig.run(piece, live=False)) for piece in (pcm[:cut], pcm[cut:])]
    seen = watch_logits(monkeypatch, rig.model.file_decoder)
    events = rig.run(pcm, live=False)
    words = final_words(events)
    assert sorted(seen) == [0, 1]
    assert [word.text.strip() for word in words] == [word.text.strip() for word in alone[0] + alone[1]]
    assert words[-1].end == pytest.approx(cut / SAMPLE_RATE + alone[1][-1].end, abs=2e-3)
    assert_in_order(words, len(pcm) / SAMPLE_RATE)
    heard = [event.heard for event in events if isinstance(event, Words)]
    assert heard == sorted(heard)


def test_a_cancelled_file_frees_its_slots(rig, monkeypatch):
    monkeypatch.setattr(transcriber, "PROGRESS_SECONDS", 0.01)
    with rig.start(pcm=np.tile(TINY.pcm, 100)) as stream:
        first_words(stream)
    stream.result()
    assert rig.model._file_slots.free == transcriber.FILE_SLOTS
    assert text_of(rig.run(TINY.pcm, live=False)) == TINY.text


def test_after_an_end_token_the_audio_since_the_last_text_is_heard_afresh(rig, monkeypatch, live):
    last_text, stop = 5, 12  # outputs
    assert TINY["tokens"][last_text] >= 1000 > TINY["tokens"][last_text + 1 : stop + 1].max()
    rest = np.concatenate([np.zeros(40, np.float32), TINY.pcm[(last_text + 1) * FRAME + 40 :]])
    afresh = text_of(rig.run(rest, live=live))
    position = len(TINY["prompt_ids"]) - 1 + stop
    runs = override(
        monkeypatch,
        rig.batch(live=live),
        lambda run, each, token: END if (run, each.position) == (0, position) else token,
    )
    events = rig.run(TINY.pcm, live=live)
    assert len(runs) == 2
    assert text_of(events) == TINY.text.split()[0] + afresh
    assert_in_order(final_words(events), len(TINY.pcm) / SAMPLE_RATE)


def test_a_model_that_always_ends_still_finishes(rig, monkeypatch, live):
    override(monkeypatch, rig.batch(live=live), lambda *_: END)
    assert notices(rig.run(TINY.pcm[: 2 * SAMPLE_RATE], live=live)) == ["no_speech"]


@pytest.mark.parametrize("live", [pytest.param(True, marks=pytest.mark.slow), False], ids=["live", "file"])
def test_going_mute_over_speech_restarts_and_loses_nothing(rig, monkeypatch, speech, live):
    pcm = speech.copy()
    pcm[:40] = 0  # a restart does not hear the look-ahead again
    expected = text_of(rig.run(pcm, live=live))
    runs = override(monkeypatch, rig.batch(live=live), lambda run, _, token: token if run else WAIT)
    events = rig.run(pcm, live=live)
    assert (len(runs), notices(events)) == (2, ["restarted"])
    assert text_of(events).strip() == expected.strip() != ""


def test_a_long_pause_is_not_taken_for_muteness(rig, monkeypatch):
    runs = override(monkeypatch, rig.model.file_decoder, lambda *_: WAIT)
    hiss = np.random.default_rng(0).normal(0, 0.01, 14 * SAMPLE_RATE).astype(np.float32)
    assert notices(rig.run(hiss, live=False)) == ["no_speech"]
    assert len(runs) == 1


def test_a_slow_machine_is_told_and_times_stay_on_the_clock(rig, monkeypatch):
    clock = count(step=0.5)
    monkeypatch.setattr(transcriber, "monotonic", lambda: next(clock))
    stream, events = rig.start(), []
    stream.send(TINY.pcm)
    for event in stream:
        events.append(event)
        if isinstance(event, Notice) and event.code == "too_slow":
            stream.send(TINY.pcm[: 3 * SAMPLE_RATE])
            stream.end()
    assert notices(events) == ["too_slow"]
    assert events[-1].heard == pytest.approx(len(TINY.pcm) / SAMPLE_RATE + 3)
    assert max(word.end for word in final_words(events)) > len(TINY.pcm) / SAMPLE_RATE
    assert final_words(events)[-1].end <= len(TINY.pcm) / SAMPLE_RATE + 1  # the skipped audio comes last
