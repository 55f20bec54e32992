import pytest

from speech.engine.fit import ModelSettings, Settings, light_default
from speech.models.catalogue import CATALOGUE
from speech.models.kokoro import phonemes, presets
from speech.runtime import machine


@pytest.mark.parametrize(
    ("voice", "text", "expected"),
    [
        ("af_heart", "Joy, go, day, how, my chair.", "ʤˈY, ɡˈO, dˈA, hˈW, mI ʧˈɛɹ."),
        ("af_heart", "Bird, button, water.", "bˈɜɹd, bˈʌtᵊn, wˈɔTəɹ."),
        ("bf_emma", "Home, hair, bird.", "hˈQm, hˈɛː, bˈɜːd."),
        ("if_sara", "Pizza, zero.", "pˈiʦːa, ʣˈɛro."),
        ("af_heart", "Years... more", "jˈɪɹz; mˈɔɹ"),
    ],
)
def test_espeak_is_mapped_to_the_symbols_of_training(voice, text, expected):
    assert list(phonemes.sentences(text, presets.espeak_voice(voice))) == [expected]


@pytest.mark.parametrize("word", ["window ", "the open window, "])
def test_an_endless_sentence_is_split_between_words_and_loses_none(word):
    parts = list(phonemes.sentences(word * 200, "en-us"))
    assert max(map(len, parts)) <= phonemes.MAX_PHONEMES
    assert sum(part.count("wˈɪndO") for part in parts) == 200


@pytest.mark.parametrize(("real_time_factor", "default"), [(0.74, "piper"), (0.4, "kokoro")])
def test_it_is_the_default_only_at_twice_real_time(monkeypatch, tmp_path, real_time_factor, default):
    monkeypatch.delenv("ANTIPHON_LIGHT_MODELS")
    monkeypatch.setattr(machine, "speed", lambda: CATALOGUE["kokoro"].recording_cost / real_time_factor)
    assert light_default("speak", Settings(models={"kokoro": ModelSettings(tmp_path)})).name == default
