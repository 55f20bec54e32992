"""Parakeet in the page, on its published weights: from the offer to minutes that can be sent."""

import re
import zipfile

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from speech.audio.decode import read_audio
from speech.engine import Settings, fit
from speech.models import catalogue
from tests.models.whisper.support import RATE, human
from tests.support.browser import button, download, show, shown
from tests.support.needs import SPEECH_CLIPS
from tests.ui.test_minutes import rename, status
from tests.ui.test_transcribe import upload
from ui.transcribe import offer_for

SHOW_OFFER = """async offer => {
  const { mounted } = await import(new URL("./gradio_api/antiphon/js/tabs.js", location.href));
  const panel = await mounted("transcribe");
  panel.onValue({ offer });
  panel.onValue = () => {}; // this app's owner has named a model, so its own value has no offer
}"""


def test_it_is_offered_only_in_place_of_a_whisper_that_nobody_chose(monkeypatch):
    whisper, there = catalogue.find("whisper"), []
    monkeypatch.setattr(fit, "downloaded", lambda spec, settings: spec.name in there)
    assert not offer_for(whisper, Settings())
    monkeypatch.delenv("ANTIPHON_LIGHT_MODELS")
    assert "2.5 GB" in offer_for(whisper, Settings())
    assert not offer_for(catalogue.find("voxtral"), Settings())
    assert not offer_for(whisper, Settings(defaults={"transcribe": "whisper"}))
    there.append("parakeet")
    assert (
        not offer_for(whisper, Settings()) and fit.light_default("transcribe", Settings()).name == "parakeet"
    )


@pytest.mark.browser
@pytest.mark.slow
def test_a_meeting_becomes_minutes_with_names_and_chinese_after_english_is_not_lost(visit, tmp_path):
    parts = sorted((SPEECH_CLIPS / "meeting").glob("*.flac")) or pytest.skip("needs the meeting")
    soundfile.write(tmp_path / "meeting.flac", np.concatenate([read_audio(p, RATE).pcm for p in parts]), RATE)
    mixed = np.concatenate([human("speech/librispeech-1089-134691"), human("speech/fleurs-zh")])
    soundfile.write(tmp_path / "mixed.flac", mixed, RATE)
    page = visit("Transcribe")
    expect(shown(page, "Speakers")).to_be_checked()
    page.evaluate(SHOW_OFFER, "Parakeet is better.")
    button(page, "Get Parakeet").click()
    expect(shown(page, "Model")).to_have_value(re.compile("Parakeet"), timeout=900_000)
    page.reload()
    show(page, "Transcribe")
    page.evaluate(SHOW_OFFER, "Parakeet is better.")
    expect(page.get_by_text("Parakeet is better.")).to_be_hidden()
    expect(shown(page, "Model")).to_have_value(re.compile("Parakeet"))

    upload(page, tmp_path / "meeting.flac")
    expect(status(page)).to_contain_text("with Parakeet")
    rename(page, "Speaker 1", "Adam")
    rename(page, "Speaker 2", "Ebenezer")
    expect(page.locator(".saving")).to_have_text("Saved")
    assert re.search("Adam: Okay, well,? I think we're ready to begin", download(page, "TXT").read_text())
    button(page, "Make minutes").click()
    with page.expect_download() as started:
        page.locator(".minutes").get_by_role("link", name="Download").click()
    with zipfile.ZipFile(started.value.path()) as docx:
        text = docx.read("word/document.xml").decode()
    assert "Adam" in text and "Ebenezer" in text and "Speaker 1" not in text

    upload(page, tmp_path / "mixed.flac")
    expect(page.locator(".editable")).to_contain_text(re.compile("could wait no longer.*垂直.*通[車车]"))
