import pytest

from speech.events import Word, Words
from speech.library.documents.transcript import Transcript, words_record
from speech.library.visitors import owner
from speech.server.page.lines import LineView
from speech.server.page.routes import PREFIX
from tests.server.page.conftest import of_type, until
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


@pytest.mark.parametrize(
    ("job", "options", "cause"),
    [
        ("transcribe", {"path": __file__}, "no longer has this file"),
        ("captions", {"language": 5}, "language: "),
        ("captions", {"speaker_count": -1}, "speaker_count: "),
        ("label", {"entry": "none"}, "no longer in the history"),
    ],
)
def test_only_an_upload_can_be_named_and_options_are_checked(site, job, options, cause):
    with site.connect(job, options) as socket:
        (error,) = of_type(until(socket, "done"), "error")
    assert cause in error["text"]


def test_undo_leaves_what_another_tab_has_saved(site):
    entry = stored(("A", "One"), ("B", "Two"))
    mine = correct(site, entry, type="text", line=0, text="Mine").json()
    other = correct(site, entry, type="text", line=1, text="Theirs", seen=mine["revision"]).json()
    undo = {"type": "restore", "revision": mine["before"], "until": mine["revision"]}
    undone = correct(site, entry, **undo, seen=mine["revision"]).json()
    assert [line["text"] for line in undone["lines"]] == ["One", "Theirs"]

    correct(site, entry, type="text", line=1, text="Mine again")
    refused = correct(site, entry, type="restore", revision=other["before"], until=other["revision"])
    assert "changed in another tab" in refused.json()["detail"]
    assert entry.export("txt") == "A: One\nB: Mine again\n"


def test_editing_a_line_reads_writes_and_sends_only_that_line(site, monkeypatch):
    entry = stored(*[("A", "One two three")] * 500)
    seen = site.http.get(f"{TRANSCRIPTS}/{entry.id}").json()["revision"]
    journal = entry.folder / "journal.jsonl"
    with monkeypatch.context() as patch:
        patch.delattr(Transcript, "replay")
        for line in (7, 300):
            before = journal.read_bytes()
            answer = correct(site, entry, type="text", line=line, text="Four", seen=seen)
            assert list(answer.json()["changed"]) == [str(line)] and len(answer.content) < 200
            seen = answer.json()["revision"]
    assert journal.read_bytes().startswith(before) and journal.stat().st_size - len(before) < 200
    assert owner().history.get(entry.id).text.count("Four") == entry.export("txt").count("Four") == 2


def test_doubtful_words_are_marked_until_their_line_is_edited(site):
    words = (Word(" 🙂 a", 0, 1, confidence=0.9), Word(" a.", 1, 2, confidence=0.3), Word(" b", 2, 3))
    entry = add(owner().history, "transcript", [words_record(Words(words, (), 0, "en"))])
    assert site.http.get(f"{TRANSCRIPTS}/{entry.id}").json()["lines"][0]["doubts"] == [[4, 6, 1]]
    assert "doubts" in correct(site, entry, type="replace", old="b", new="c").json()["lines"][0]
    assert "doubts" not in correct(site, entry, type="text", line=0, text="🙂 a a. d").json()["lines"][0]
