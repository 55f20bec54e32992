import numpy as np
import pytest

from speech.models.speakers import clustering
from speech.models.speakers.clustering import cluster, identify, nearest, unit

CHANCE = np.random.default_rng(0)
VOICES = unit(CHANCE.normal(size=(4, 192)).astype(np.float32))


def found(speakers, count=None, voices=VOICES):
    """The groups that windows of these speakers fall into, numbered as they appear."""
    windows = unit(voices[speakers] + 0.7 * unit(CHANCE.normal(size=(len(speakers), 192))))
    centroids = cluster(windows, np.full(len(windows), 0.75), count)
    numbers = {}
    return [numbers.setdefault(nearest(centroids, window)[0], len(numbers)) for window in windows]


@pytest.mark.parametrize("speakers", [[0], [0] * 20, [0, 1] * 10, [0, 1, 2, 3] * 6])
def test_the_speakers_are_counted(speakers):
    assert found(speakers) == speakers


def test_a_stray_sound_is_no_speaker_unless_the_count_says_so():
    assert set(found([0] * 10 + [1] * 2)) == {0}
    assert found([0] * 10 + [1] * 2, count=2) == [0] * 10 + [1] * 2


def test_a_count_joins_or_parts_the_most_alike():
    alike = unit(np.stack([VOICES[0], VOICES[0] + 0.8 * VOICES[1], VOICES[2]]))
    assert found([0, 1, 2] * 8, None, alike) == [0, 0, 1] * 8
    assert found([0, 1, 2] * 8, 3, alike) == [0, 1, 2] * 8
    assert set(found([0, 1, 2] * 8, 1)) == {0}


def test_a_long_recording_is_sampled(monkeypatch):
    monkeypatch.setattr(clustering, "MAX_WINDOWS", 30)
    speakers = [0] * 100 + [1] * 100 + [2] * 100
    assert found(speakers) == speakers


def test_a_name_goes_to_its_best_match_alone():
    centroids = {7: VOICES[0] + 0.9 * VOICES[1], 8: VOICES[0] * 5, 9: VOICES[2]}
    assert identify(centroids, {"Ada": VOICES[0], "Bo": VOICES[3]}) == {8: "Ada"}
