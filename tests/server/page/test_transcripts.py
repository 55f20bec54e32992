import pytest

from speech.events import Word, Words
from speech.library.documents.transcript import Transcript, words_record
from speech.library.visitors import owner
from speech.server.page.session import LineView
from speech.server.page.tickets import PREFIX
from speech.server.page.transcripts import request_of, upload
from tests.support.history import add

TRANSCRIPTS = f"{PREFIX}/transcripts"


def stored(*lines):
    """Each line is a speaker and a text. They lie three seconds apart."""
    words = [
        Word(f" {text}", 3 * number + index / 10, 3 * number + (index + 1) / 10, speaker)
        for number, (speaker, line) in enumerate(lines)
        for index, text in enumerate(line.split())
    ]
    return add(owner().history, "transcript", [words_record(Words(tuple(words), (), 0, "en"))])


def correct(site, entry, **correction):
    return site.http.post(f"{TRANSCRIPTS}/{entry.id}/correct", json=correction)


def test_what_is_found_is_what_gets_replaced(site):
    entry = stored(("A", "New York is new"), ("A", "york, not Newyork or new"), ("B", "york 🙂 NEW YORK"))

    def find(match_case):
        query = {"old": "New  York", "match_case": match_case}
        return site.http.post(f"{TRANSCRIPTS}/{entry.id}/find", json=query).json()

    assert find(True) == [[0, 0, 8]]
    assert find(False) == [[0, 0, 8], [0, 12, 15], [2, 7, 15]]
    lines = correct(site, entry, type="replace", old="new york", new="NYC").json()["lines"]
    assert " ".join(line["text"] for line in lines).count("NYC") == 3


def test_any_correction_can_be_taken_back_with_its_times(site):
    entry = stored(("A", "One two three"), ("B", "Four"))
    first, exported = site.http.get(f"{TRANSCRIPTS}/{entry.id}").json(), entry.export("json")
    correct(site, entry, type="text", line=0, text="")
    merged = correct(site, entry, type="rename", old="B", new="A").json()
    assert [(line["speaker"], line["text"]) for line in merged["lines"]] == [("A", ""), ("A", "Four")]
    restored = correct(site, entry, type="restore", revision=first["revision"]).json()
    assert (restored["lines"], entry.export("json")) == (first["lines"], exported)
    assert restored["revision"] > merged["revision"]
    for revision in (0, -1, "x"):
        assert correct(site, entry, type="restore", revision=revision).status_code == 400


def test_further_words_follow_the_corrected_lines(site):
    entry, view = stored(("A", "One"), ("A", "Two")), LineView()
    long = "Much more than fits into one line. It has two sentences, and stays one line all the same"
    correct(site, entry, type="text", line=1, text=long)
    assert [line["text"] for line in view.whole(entry.document(Transcript))["lines"]] == ["One", long]
    (message,) = view(Words((Word(" Three", 3.2, 3.4, "A"),), (), 4))
    assert (message["first"], [line["text"] for line in message["lines"]]) == (2, ["Three"])


@pytest.mark.parametrize(("signed", "status"), [("mine.wav", 200), ("other.wav", 400)])
def test_only_an_uploaded_file_can_be_named(site, tmp_path, signed, status):
    body = upload(str(tmp_path / signed)) | {"path": str(tmp_path / "mine.wav"), "options": {}}
    assert site.http.post(TRANSCRIPTS, json=body).status_code == status


def test_the_browser_can_give_back_a_count_and_a_meeting():
    request = request_of({"speakers": 3, "meeting": True})
    assert (request.speakers, request.meeting) == (3, True)
