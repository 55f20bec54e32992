"""Kokoro on its real weights."""

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.effects import speech_gain
from speech.engine import ModelSettings
from speech.errors import InputError, ModelError
from speech.events import Audio
from speech.models.kokoro import network, phonemes, presets
from speech.models.options import Reference, SpeakOptions
from speech.runtime.onnx import open_session
from speech.verify.checks import word_error_rate
from tests.support import jobs
from tests.support.kokoro import kokoro_folder

pytestmark = pytest.mark.slow
TEXT = "Most of the passengers were still asleep when the train left the station."


@pytest.fixture(scope="module")
def speak(engine):
    def speak(text, model=None, **options):
        events = jobs.speak(engine, text, SpeakOptions(**{"voice": "af_heart", "seed": 0, **options}), model)
        return [event.pcm for event in events if isinstance(event, Audio)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(engine.settings.models, "kokoro", ModelSettings(kokoro_folder()))
        yield speak
        engine.unload("kokoro")


def test_the_halves_equal_the_published_network():
    folder = kokoro_folder()
    halves = network.Network(folder / presets.WEIGHTS, folder / presets.TOKENIZER)
    styles, (said,) = (
        network.read_styles(folder / "voices/af_heart.bin"),
        phonemes.sentences("Hello.", "en-us"),
    )
    ids = [halves._ids[phoneme] for phoneme in said]
    inputs = {"input_ids": [[0, *ids, 0]], "style": styles[None, len(ids)], "speed": np.ones(1, "f4")}
    (whole,) = open_session(folder / presets.WEIGHTS).run(None, inputs)
    # The published file differs from itself by 2.5% with and without ONNX Runtime's optimisations.
    assert (next(halves.speak(said, styles[len(ids)])) - whole[0]).std() < 0.05 * whole.std()


def test_a_waiting_listener_gets_the_same_sentence_in_windows(engine, speak):
    windows, whole = speak(TEXT), np.concatenate(speak(TEXT, live=False))
    joined = np.concatenate(windows)
    assert len(windows[0]) < 1.5 * network.SAMPLE_RATE < len(whole) / 2
    assert abs(len(joined) - len(whole)) < 0.1 * network.SAMPLE_RATE
    assert np.abs(np.diff(joined)).max() < 1.5 * np.abs(np.diff(whole)).max()  # no click at a join
    assert np.abs(joined[: network.SAMPLE_RATE // 5]).max() > 0.05  # nor a silent start
    heard = jobs.transcribe(engine, source=Clip(joined, network.SAMPLE_RATE)).result().text
    assert word_error_rate(TEXT, heard) == 0


@pytest.mark.parametrize(
    ("voice", "text"),
    [
        ("bm_george", "The children walked home after school."),
        ("ef_dora", "Los niños vuelven a casa después de la escuela."),
        ("ff_siwis", "Nous allons à la maison avec mon frère."),
        ("if_sara", "Domani mattina andiamo a casa con mio fratello."),
        ("pf_dora", "Hoje eu vou para casa com o meu irmão."),
    ],
)
def test_each_language_is_understood_and_at_the_common_loudness(engine, speak, voice, text):
    pcm = np.concatenate(speak(text, voice=voice, live=False))
    assert (
        word_error_rate(text, jobs.transcribe(engine, source=Clip(pcm, network.SAMPLE_RATE)).result().text)
        < 0.25
    )
    assert abs(20 * np.log10(speech_gain(pcm, network.SAMPLE_RATE))) < 2


def test_any_speed_is_followed(speak):
    usual, fast = (sum(map(len, speak("The train left the station.", speed=speed))) for speed in (1, 3))
    assert usual / fast == pytest.approx(3, rel=0.15)


def test_a_seed_repeats_a_take_and_another_gives_a_new_one(speak):
    first, again, other = (np.concatenate(speak("Who is there?", seed=seed)) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_voice_that_it_cannot_use_is_named(speak, tmp_path):
    with pytest.raises(InputError, match="only in its presets"):
        speak("Hello.", "kokoro", voice=Reference(np.zeros(24_000, "f4"), 24_000))
    with pytest.raises(InputError, match="'jf_alpha'"):
        speak("Hello.", "kokoro", voice="jf_alpha")
    with pytest.raises(ModelError, match=r"af_sky\.bin is missing"):
        network.read_styles(tmp_path / "af_sky.bin")
