import pytest

from speech.library.visitors import owner
from speech.server.page.routes import PREFIX
from speech.text.books.book import Book, Chapter, LeftOut
from tests.server.page.conftest import until

BOOK = Book(
    "Tides",
    (Chapter("Ebb", "Low."), Chapter("Flood", "High.")),
    left_out=(LeftOut("notes", "Notes", "See.", 1),),
)


def run(site, job, **options):
    with site.connect(job, options) as socket:
        return [message for message in until(socket, "done") if isinstance(message, dict)]


def test_any_range_of_the_players_audio_is_that_of_the_exported_file(site):
    entry = run(site, "speak", text="Hi. [pause 100ms] Bye. [pause 50ms]")[-1]["result"]["entry"]
    whole, url = owner().history.get(entry).export("wav").read_bytes(), f"{PREFIX}/history/{entry}/export/wav"
    assert site.http.get(url).content == whole
    for start, end in (
        (0, 1),
        (3, 500),
        (1001, len(whole) - 2),
        (len(whole) // 2, 10**9),
        (len(whole) - 1, ""),
    ):
        answer = site.http.get(url, headers={"range": f"bytes={start}-{end}"})
        assert (answer.status_code, answer.content) == (206, whole[start : end + 1 if end else None])
    assert site.http.get(url, headers={"range": f"bytes={len(whole)}-"}).status_code == 416


def test_a_left_out_part_is_listed_and_can_be_ticked_in(site):
    url = f"{PREFIX}/books/{(book := owner().books.add(BOOK))}"
    listed = [
        (part["number"], part.get("kind"), part["spoken"]) for part in site.http.get(url).json()["parts"]
    ]
    assert listed == [(1, None, True), (None, "notes", False), (2, None, True)]
    site.http.post(url, json={"0": {"spoken": False}, "1": {"spoken": True}}).raise_for_status()
    assert [piece["text"] for piece in run(site, "preview", book=book)[-1]["result"]["pieces"]] == [
        "See.",
        "High.",
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"piece": 9}, "no sentence 10"), ({"text": " "}, "nothing to speak"), ({"voice": "Nobody"}, "Nobody")],
)
def test_a_remake_that_cannot_be_made_says_why_and_changes_nothing(site, change, cause):
    entry = owner().history.get(run(site, "speak", text="Hi.")[-1]["result"]["entry"])
    before = entry.journal()
    assert cause in run(site, "remake", **{"entry": entry.id, "piece": 0, **change})[-2]["text"]
    assert entry.journal() == before
