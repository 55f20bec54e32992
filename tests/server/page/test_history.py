import json

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.events import Word, Words
from speech.library.documents.transcript import Transcript, words_record
from speech.library.journal import provisional_record
from speech.library.visitors import owner
from speech.server.page.routes import PREFIX
from tests.server.page.conftest import of_type, until
from tests.support.history import add, add_call

HISTORY = f"{PREFIX}/history"


def test_the_list_comes_in_pages_and_only_when_it_has_changed(site):
    first, second = (add_call(owner().history, text) for text in ("One", "Two"))
    listed = site.http.get(HISTORY, params={"limit": 1}).json()
    assert ([entry["id"] for entry in listed["entries"]], listed["more"]) == ([second.id], True)
    assert site.http.get(HISTORY, params={"known": listed["version"]}).status_code == 204
    site.http.post(f"{HISTORY}/{first.id}/rename", json={"title": " The\nfirst "}).raise_for_status()
    found = site.http.get(HISTORY, params={"known": listed["version"], "words": "FIRST one"}).json()
    assert [entry["title"] for entry in found["entries"]] == ["The first"]
    assert not site.http.get(HISTORY, params={"kind": "speech"}).json()["entries"]


def test_resumed_captions_double_no_sample_and_no_word(site, engine, say):
    spoken = say("We planted potatoes.")
    pcm = np.concatenate([np.zeros(16_000, np.float32), resample(spoken.pcm, spoken.sample_rate, 16_000)])
    final, tentative = (
        words_record(Words((word,), (), 0, "en")) for word in (Word(" Well.", 0.2, 1), Word(" We", 1, 1.2))
    )
    history = owner().history
    entry = add(
        history, "transcript", [final, provisional_record(tentative)], clip=Clip(pcm[:24_000], 16_000)
    )
    assert entry.text == "Well. We"
    entry.export("flac")

    with site.connect("captions", {"language": "en", "entry": entry.id, "since": 0}, rate=16_000) as socket:
        (offer,) = of_type(until(socket, "ready"), "accepted")
        assert (offer["start"], [line["text"] for line in offer["lines"]["lines"]]) == (0, ["Well."])
        socket.send(to_int16(pcm).tobytes())
        socket.send(json.dumps({"type": "end"}))
        until(socket, "done")
    (entry,) = history.list()
    assert entry.text.lower().startswith("well. we planted potatoes")
    assert entry.document(Transcript).words[-1].end > 1.8
    assert entry.seconds == pytest.approx(len(pcm) / 16_000, abs=0.002)
    assert not entry.audio.with_suffix(".flac").exists()
