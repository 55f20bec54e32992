"""Awkward recordings in the two tabs that take a file."""

import re

import pytest
from playwright.sync_api import expect

from speech.audio.resample import resample
from tests.faults.recordings import RATE, RECORDINGS, UNUSABLE
from tests.server.api.conftest import SENTENCE, says
from tests.support.browser import button, download
from tests.ui.test_transcribe import upload as transcribe
from tests.ui.test_voices import upload

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.mark.parametrize("kind", RECORDINGS)
def test_an_awkward_recording_keeps_its_words(visit, say, tmp_path, kind):
    clip, path = say(SENTENCE), tmp_path / "声 memo.TXT"
    RECORDINGS[kind](path, resample(clip.pcm, clip.sample_rate, RATE))
    page = visit("Transcribe")
    transcribe(page, path)
    assert says(re.sub(r"Speaker \d: ", "", download(page, "TXT").read_text()), SENTENCE)
    expect(page.get_by_text("cut off")).to_have_count(int(kind == "cut off"))

    page.get_by_role("tab", name="Voices").click()
    upload(page, "Upload", path)
    expect(button(page, "Save voice")).to_be_enabled()
    assert says(page.get_by_label("What is said").input_value(), SENTENCE)
    expect(page.locator(".live-record").get_by_text("cut off")).to_have_count(int(kind == "cut off"))


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_file_without_sound_is_named(visit, tmp_path, cause):
    path = tmp_path / "memo"
    UNUSABLE[cause](path)
    page = visit("Transcribe")
    transcribe(page, path)
    expect(page.locator(".live-transcribe .message")).to_contain_text(cause)
    page.get_by_role("tab", name="Voices").click()
    upload(page, "Upload", path)
    expect(page.locator(".live-record .error")).to_contain_text(cause)
