"""Which model writes which speech. Both are scripted: one word is said each half second."""

from types import SimpleNamespace

import pytest

from speech.audio.spans import Span
from speech.models.parakeet.fallback import FallbackRecogniser
from speech.runtime.asr.recogniser import Attempt, Hypothesis
from speech.runtime.cutting import Excerpt
from tests.models.whisper.support import noise

SAID = {
    "en": "the children walked to the river",
    "de": "die Kinder gingen heute zum Fluss",
    "zh": "孩 子 们 去 了 河",
}
SECONDS = 3  # of each


class Scripted:
    """Stands in for Whisper, and with `words` for Parakeet."""

    notices = ()

    def __init__(self, spoken, flaw=None):
        self._spoken, self._flaw = spoken, flaw
        self.language, self.languages = None, SimpleNamespace(certain=True)
        self.asked, self.wrote = 0, []
        self.audio = Excerpt(noise(SECONDS * len(spoken), 0.1))

    def _heard(self, audio, prefix=()):
        words = [(language, text) for language in self._spoken for text in SAID[language].split()]
        start = prefix[-1].end if prefix else audio.start
        return [
            (language, Hypothesis(f" {text}", (), n / 2, n / 2 + 0.5, 0.99))
            for n, (language, text) in enumerate(words)
            if start <= n / 2 + 0.01 and n / 2 + 0.49 <= audio.end
        ]

    def words(self, audio, speech, prefix=()):
        heard = self._heard(audio, prefix)
        first = next((language for language, _ in heard if language != "zh"), None)
        if self._flaw == "translates":
            return Scripted(["en"]).words(audio, speech)
        nonsense = self._flaw == "nonsense"
        return [
            word if language == first else Hypothesis(" ciao", (), word.start, word.end, 0.4)
            for language, word in heard
            if language == first or (nonsense and language == "zh")
        ]

    def identify(self, audio, speech, prefix=()):
        self.asked += 1
        heard = self._heard(audio, prefix)
        first = self.language if prefix else heard[0][0]
        if change := next((word.start for language, word in heard if language != first), None):
            return change
        self.language = first
        return None

    def transcribe(self, audio, speech, prefix=()):
        self.wrote.append(self.language)
        return [word for _, word in self._heard(audio, prefix)]

    def attempt(self, audio, speech, prefix, greedy):
        change = self.identify(audio, speech, prefix)
        return Attempt([] if change else self.transcribe(audio, speech, prefix), None, change)


def recogniser(models, expected=None):
    return FallbackRecogniser(models, models, {"en", "de"}, expected)


def text(words):
    return "".join(word.text for word in words).strip()


@pytest.mark.parametrize("flaw", [None, "nonsense"])
@pytest.mark.parametrize("spoken", ["en", "zh", "en zh", "zh en", "de en", "en zh de", "zh de zh"])
def test_every_word_is_written_and_whisper_writes_only_what_parakeet_lacks(spoken, flaw):
    models = Scripted(spoken := spoken.split(), flaw)
    both = recogniser(models)
    words = both.transcribe(models.audio, [Span(0, models.audio.end)])
    assert text(words) == " ".join(SAID[language] for language in spoken)
    assert models.wrote == [language for language in spoken if language == "zh"]
    assert both.language == spoken[-1]
    assert [notice.code for notice in both.notices] == ["other_model"] * ("zh" in spoken)


def test_a_turn_in_the_expected_language_never_waits_for_whisper():
    models = Scripted(["de"])
    both = recogniser(models, "de")
    assert text(both.transcribe(models.audio, [Span(0, SECONDS)])) == SAID["de"]
    assert (both.language, models.asked) == ("de", 0)


@pytest.mark.parametrize(("certain", "language"), [(True, "de"), (False, "en")])
def test_a_drift_into_english_is_undone_but_an_accent_is_not_taken_for_one(certain, language):
    models = Scripted(["de"], "translates")
    models.languages.certain = certain
    both = recogniser(models)
    assert text(both.transcribe(models.audio, [Span(0, SECONDS)])) == SAID[language]
    assert both.language == language


def test_live_audio_is_cut_where_parakeet_falls_silent_and_whisper_goes_on():
    models = Scripted(["en", "zh"])
    both = recogniser(models)
    assert both.attempt(models.audio, [Span(0, 6)], []).changes_at == SECONDS
    assert text(both.attempt(models.audio.since(SECONDS), [Span(SECONDS, 6)], []).words) == SAID["zh"]
