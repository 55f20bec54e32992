import pytest

from speech.errors import InputError
from speech.library.history import Damaged, History

FORMAT_1 = """{
 "format": 1,
 "kind": "speech",
 "created": "2026-01-02T03:04:05+00:00",
 "text": "Gr\\u00fc\\u00df dich.",
 "settings": {"model": "Piper (light)", "speed": 1.25},
 "files": ["audio.wav"]
}"""
ID = "20260102-030405000000-0123abcd"


def write(folder, record):
    (folder / ID).mkdir()
    (folder / ID / "entry.json").write_text(record)
    (folder / ID / "audio.wav").write_bytes(b"RIFF")


def test_a_format_1_entry_opens(tmp_path):
    write(tmp_path, FORMAT_1)
    (entry,) = History(tmp_path).list()
    assert (entry.kind, entry.text, entry.created.year) == ("speech", "Grüß dich.", 2026)
    assert entry.settings == {"model": "Piper (light)", "speed": 1.25}
    assert entry.files["audio.wav"].read_bytes() == b"RIFF"


def test_entries_outlive_the_object_newest_first_until_removed(tmp_path):
    history = History(tmp_path / "history")
    assert history.list() == []
    first = history.add("call", "user: 你好", {"seed": 1}, {"transcript.txt": "你好"})
    second = history.add("transcript", "Two", {})
    assert History(history.folder).list() == [second, first]
    history.remove(first.id)
    assert [path.name for path in history.folder.iterdir()] == [second.id]


@pytest.mark.parametrize(
    "record",
    [
        "",
        "[]",
        FORMAT_1[:40],
        FORMAT_1.replace(": 1,", ": 2,"),
        FORMAT_1.replace("audio.wav", "../other.wav"),
    ],
    ids=["empty", "a list", "cut off", "newer", "a path"],
)
def test_a_damaged_entry_is_reported_hides_no_other_and_can_be_removed(tmp_path, record):
    write(tmp_path, record)
    history = History(tmp_path)
    good = history.add("speech", "Fine.", {})
    assert {type(entry) for entry in history.list()} == {Damaged, type(good)}
    history.remove(ID)
    assert history.list() == [good]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(FileNotFoundError):
        History(tmp_path).add("speech", "Hi", {}, {"a.txt": "text", "audio.wav": tmp_path / "absent.wav"})
    assert list(tmp_path.iterdir()) == []


def test_an_id_is_never_a_path(tmp_path):
    (tmp_path / "voices").mkdir()
    history = History(tmp_path / "history")
    history.add("speech", "Hi", {})
    with pytest.raises(InputError):
        history.remove("../voices")
    assert (tmp_path / "voices").exists()
