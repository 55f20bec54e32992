import asyncio
import re
from types import SimpleNamespace

import numpy as np
import pytest

from speech.runtime.feed import Feed
from speech.runtime.pacing import REPORT_SECONDS, Pacer

RATE = 1000


def follow(steps, *, max_lag, burst=0):
    """Run `steps` of (seconds of work, seconds of audio) live. Each notice has its step."""
    audio, notices, backlogs = Feed(RATE, live=True), [], []

    async def emit(notice):
        notices.append((len(backlogs), notice))

    async def run():
        audio.write(np.zeros(burst * RATE, np.float32))
        for took, heard in steps:
            await audio.read(min(round(heard * RATE), audio.backlog))
            audio.write(np.zeros(round(took * RATE), np.float32))
            await pacer.record(took, round(heard * RATE))
            if pacer.lag > max_lag:
                await pacer.skip()
            backlogs.append(audio.backlog / RATE)
        await pacer.report()

    pacer = Pacer(SimpleNamespace(emit=emit), audio, "Try less.")
    asyncio.run(run())
    return pacer, notices, backlogs


def skipped_in(notice):
    number, unit = re.search(r"([\d.]+) (m?s) of audio were skipped", notice.text).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def test_a_burst_of_input_is_not_skipped():
    pacer, notices, _ = follow([(1, 6)] * 20, max_lag=8, burst=100)
    assert not pacer.skipped and not notices


def test_slow_steps_are_reported_once_with_their_time():
    pacer, ((_, notice),), _ = follow([(2.5, 2.5)] * 10, max_lag=8)
    assert notice.code == "too_slow" and "2.5 s" in notice.text and notice.text.endswith("Try less.")
    assert not pacer.skipped


@pytest.mark.parametrize("took", [0.1, 0.2, 1.5])
def test_delay_never_accumulates_and_few_notices_add_up_to_the_loss(took):
    pacer, notices, backlogs = follow([(took, 0.08)] * 1000, max_lag=2)
    assert max(backlogs) <= 2.1
    assert notices[0][0] == backlogs.index(0)  # the step of the first skip
    assert 1 < len(notices) <= 2 + 1000 * took / REPORT_SECONDS
    assert sum(skipped_in(notice) for _, notice in notices) == pytest.approx(pacer.skipped, rel=0.02)
    assert all(f"takes {took * 1000:.0f} ms for 80 ms" in notice.text for _, notice in notices)


def test_each_long_skip_is_reported_when_it_happens():
    _, notices, _ = follow([(10, 1), (12, 1)], max_lag=8)
    assert [(step, skipped_in(notice)) for step, notice in notices] == [(0, 10), (1, 12)]
    assert "22.0 s in all" in notices[-1][1].text


def test_a_notice_is_resolved_once_the_stream_has_kept_up_for_a_while():
    _, notices, _ = follow([(2.5, 2.5)] * 3 + [(0.5, 1)] * 100, max_lag=8)
    assert [(type(notice).__name__, notice.code) for _, notice in notices] == [
        ("Notice", "too_slow"),
        ("Resolved", "too_slow"),
    ]
