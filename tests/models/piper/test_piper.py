import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from speech.errors import InputError, ModelError
from speech.events import Audio, Notice
from speech.hub import downloads
from speech.models.catalogue import CATALOGUE
from speech.models.options import SpeakOptions
from speech.models.piper import network, presets
from speech.models.piper.network import Network
from tests.support import jobs

TEXT = "Most of the passengers were still asleep when the train left the station."


@pytest.fixture(scope="module")
def files(say):
    say("Ready.")  # downloads the voices
    folder = downloads.cached(CATALOGUE["piper"].repo, CATALOGUE["piper"].files)
    return [folder / file for file in presets.files(presets.HIGH_VOICE)]


@pytest.fixture(scope="module")
def voice(files):
    return Network(*files)


def spoken(voice, text=TEXT, **options):
    return np.concatenate(list(voice.speak(text, **{"seed": 0, **options})))


def test_windows_equal_the_whole_and_the_first_is_short(voice, monkeypatch):
    chunks = list(voice.speak(TEXT, seed=0))
    assert len(chunks[0]) < network.SAMPLE_RATE < sum(map(len, chunks[1:]))
    monkeypatch.setattr(network, "FIRST_WINDOW_FRAMES", 10_000)
    (whole,) = voice.speak(TEXT, seed=0)
    np.testing.assert_allclose(np.concatenate(chunks), whole, atol=2e-4)


@pytest.mark.slow
def test_the_halves_equal_the_published_network_which_other_exports_fall_back_on(files, tmp_path):
    settings = json.loads(files[0].read_text(encoding="utf-8"))
    settings["inference"] |= {"noise_scale": 0, "noise_w": 0}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    model = onnx.load(files[1])
    for index, node in enumerate(model.graph.node):
        node.name = f"node_{index}"
    onnx.save(model, tmp_path / "renamed.onnx")

    (whole,) = Network(tmp_path / "settings.json", tmp_path / "renamed.onnx").speak(TEXT)
    np.testing.assert_allclose(spoken(Network(tmp_path / "settings.json", files[1])), whole, atol=2e-4)


@pytest.mark.parametrize("speed", [0.5, 2, 4])
def test_speed_is_exact(voice, speed):
    text = "Good morning to you all."
    assert len(spoken(voice, text, speed=speed)) * speed == pytest.approx(len(spoken(voice, text)), rel=0.02)


def test_a_seed_fixes_the_speech_on_any_thread(voice):
    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(lambda seed: spoken(voice, "Good morning.", seed=seed), [1, 1, 2])
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.abs(first).max() < 0.9  # not raised to full scale


def test_an_endless_sentence_is_split_and_loses_nothing(voice, monkeypatch):
    runs = list(voice.sentences("and so on " * 150))
    monkeypatch.setattr(network, "MAX_PHONEMES", 10_000)
    (whole,) = voice.sentences("and so on " * 150)
    assert len(runs) > 2
    assert [phoneme for run in runs for phoneme in run[2:-1]] == whole[2:-1]


def test_a_damaged_network_is_named(files, tmp_path):
    (tmp_path / "broken.onnx").write_text("not a network")
    with pytest.raises(ModelError, match="Cannot load the Piper voice broken"):
        Network(files[0], tmp_path / "broken.onnx")


def test_a_name_gives_its_place_in_the_repository():
    assert presets.files("de_DE-eva_k-x_low")[1] == "de/de_DE/eva_k/x_low/de_DE-eva_k-x_low.onnx"
    assert {file for name in CATALOGUE["piper"].presets for file in presets.files(name)} == set(
        CATALOGUE["piper"].files
    )


@pytest.mark.parametrize("name", ["Nobody", "en_US-../../x-medium"])
def test_an_unknown_voice_is_refused(engine, name):
    with pytest.raises(InputError, match="no voice named"):
        jobs.speak(engine, "Hello.", SpeakOptions(voice=name)).result()


def test_another_voice_is_fetched_by_its_name(engine, files, tmp_path, monkeypatch):
    """It is the default voice under another name, and at another rate."""
    name = "de_DE-other-low"
    settings, weights = (tmp_path / file for file in presets.files(name))
    weights.parent.mkdir(parents=True)
    weights.write_bytes(files[1].read_bytes())
    settings.write_bytes(files[0].read_bytes().replace(b"22050", b"11025"))
    asked = []

    async def speak(context):
        async def fetch(self, repo, files):
            asked.append((repo, files))
            return tmp_path

        monkeypatch.setattr(type(context), "fetch", fetch)
        async with context.borrow("piper") as piper:
            return [
                sum([len(pcm) async for pcm in piper.speak(context, "Hello.", SpeakOptions(voice, seed=0))])
                for voice in (None, name, name)
            ]

    usual, slow, _ = engine.run(speak).result()
    assert asked == [("rhasspy/piper-voices", presets.files(name))]
    assert slow == 2 * usual


def test_a_voice_that_lacks_the_language_names_one_that_has_it(engine):
    events = list(jobs.speak(engine, "Guten Tag.", SpeakOptions(language="de")))
    (notice,) = [event for event in events if isinstance(event, Notice)]
    assert "de_DE-thorsten-medium" in notice.text
    assert any(isinstance(event, Audio) for event in events)
    assert not any(
        isinstance(event, Notice) for event in jobs.speak(engine, "Hi.", SpeakOptions(language="en-GB"))
    )
