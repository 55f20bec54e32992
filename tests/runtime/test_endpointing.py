from types import SimpleNamespace

import numpy as np
import pytest

from speech.audio import vad
from speech.audio.pcm import to_int16
from speech.runtime.endpointing import Endpointer
from speech.server.api.realtime.buffer import AudioFormat, Edge, InputBuffer, TurnDetection

WINDOW = vad.WINDOW_SECONDS


@pytest.fixture(autouse=True)
def _level_is_probability(monkeypatch):
    def run(outputs, inputs):
        return inputs["input"][0, -1], inputs["state"]

    monkeypatch.setattr(vad, "_session", lambda: SimpleNamespace(run=run))


def windows(*runs):
    """Audio from pairs of a probability and a number of windows."""
    return np.concatenate([np.full(count * vad.WINDOW, level, np.float32) for level, count in runs])


def test_it_takes_more_to_start_than_to_go_on_and_a_brief_gap_is_bridged():
    endpointer = Endpointer()
    endpointer.hear(windows((0.4, 5), (0.9, 1), (0.4, 4), (0, 4), (0.9, 6), (0, 10)))
    assert endpointer.speech == [pytest.approx((5 * WINDOW, 20 * WINDOW))]
    assert [pause.seconds for pause in endpointer.pauses(0)] == pytest.approx([5 * WINDOW, 10 * WINDOW])


def test_a_click_holds_the_pause_and_speech_ends_it():
    endpointer, seen = Endpointer(min_speech=0.15, min_pause=0), []
    for run in [(0.9, 10), (0, 10), (0.9, 2), (0, 3), (0.9, 5)]:
        endpointer.hear(windows(run))
        seen.append((endpointer.speaking, round(endpointer.pause / WINDOW)))
    assert seen == [(True, 0), (False, 10), (False, 10), (False, 15), (True, 0)]


@pytest.mark.parametrize("chunks", [1, 7, 200])
def test_realtime_turns_do_not_depend_on_how_the_audio_arrives(chunks):
    pcm = windows((0, 20), (0.9, 10), (0, 15), (0.9, 5), (0, 40), (0.9, 10), (0, 30))
    buffer, turns, edges = InputBuffer(), [], []
    for chunk in np.array_split(pcm, chunks):
        for part in buffer.append(to_int16(chunk).tobytes(), AudioFormat(rate=16_000), TurnDetection()):
            if isinstance(part, Edge):
                edges.append(part.ms)
                turns += [0] * part.starts
            else:
                turns[-1] += len(part) / 16
    assert edges == [640 - 300, 1600 + 500, 2880 - 300, 3200 + 500]
    assert turns == pytest.approx([edges[1] - edges[0], edges[3] - edges[2]])
    assert len(buffer.flush()) == len(pcm) - edges[3] * 16
