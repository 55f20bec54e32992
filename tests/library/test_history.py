import shutil

import numpy as np
import pytest

from speech.audio.decode import read_audio
from speech.errors import InputError, StorageError
from speech.events import Said
from speech.library.documents.call import Call, said_record
from speech.library.history import Damaged, History
from tests.faults.disk import full_disk
from tests.support.browser import wait_until
from tests.support.history import add_call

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
    assert entry.audio.read_bytes() == b"RIFF"


def test_entries_outlive_the_object_newest_first_until_removed(tmp_path):
    history = History(tmp_path / "history")
    assert history.list() == []
    first = add_call(history, "你好", {"seed": 1})
    second = add_call(history, "Two")
    assert History(history.folder).list() == [second, first]
    history.remove(first.id)
    assert [path.name for path in history.folder.iterdir()] == [second.id]


@pytest.mark.parametrize(
    "record",
    [
        "",
        "[]",
        FORMAT_1[:40],
        FORMAT_1.replace(": 1,", ": 3,"),
        FORMAT_1.replace("speech", "poem"),
    ],
    ids=["empty", "a list", "cut off", "newer", "another kind"],
)
def test_a_damaged_entry_is_reported_hides_no_other_and_can_be_removed(tmp_path, record):
    write(tmp_path, record)
    history = History(tmp_path)
    good = add_call(history)
    assert {type(entry) for entry in history.list()} == {Damaged, type(good)}
    history.remove(ID)
    assert history.list() == [good]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(StorageError), full_disk(tmp_path):
        add_call(History(tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_an_entry_without_its_writer_is_whole_up_to_a_cut_off_record_and_ended_early(tmp_path):
    history, tone = History(tmp_path / "live"), np.full(800, 0.25, np.float32)
    writer = history.begin("call", {}, {})
    writer.write(tone, 8000)
    writer.append(said_record(Said("user", "Hello", 0, 1)))
    wait_until(lambda: writer.entry.id in history and history.get(writer.entry.id).document(Call).turns)
    assert history.list() == [] and history.get(writer.entry.id).state == "open"

    left = History(shutil.copytree(history.folder, tmp_path / "left"))  # as a kill would leave it
    with (left.folder / writer.entry.id / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"type": "sa')
    (entry,) = left.list()
    assert (entry.state, entry.text) == ("ended early", "user: Hello\n")
    audio = read_audio(entry.audio)
    assert np.array_equal(audio.pcm, tone) and not audio.warnings
    assert list(left.folder.iterdir()) == [entry.folder]
    writer.close("complete").result()
    assert history.list()[0].state == "complete"


def test_an_id_is_never_a_path(tmp_path):
    (tmp_path / "voices").mkdir()
    history = History(tmp_path / "history")
    add_call(history)
    with pytest.raises(InputError):
        history.remove("../voices")
    assert (tmp_path / "voices").exists()


def test_recovery_clears_what_a_kill_left_but_not_a_running_writers_lock(tmp_path):
    history = History(tmp_path)
    writer, kept = history.begin("call", {}, {}), add_call(history)
    wait_until(lambda: writer.entry.id in history)
    left = [tmp_path / f".{ID}.lock", tmp_path / f".{kept.id}.lock", kept.folder / ".antiphon-draft-1.json"]
    for path in left:
        path.touch()
    history.recover()
    assert not any(path.exists() for path in left)
    assert history.get(writer.entry.id).state == "open"
    writer.close("complete").result()
