import shutil
from pathlib import Path

import numpy as np
import pytest

from speech import paths
from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.errors import InputError, StorageError
from speech.events import Said
from speech.library.documents.call import Call, said_record
from speech.library.history import Damaged, History
from speech.library.journal import provisional_record
from speech.library.visitors import owner
from tests.faults.disk import full_disk
from tests.support.browser import wait_until
from tests.support.history import add, add_call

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
        FORMAT_1.replace(": 1,", ": 99,"),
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


@pytest.mark.parametrize(("seconds", "live", "kept"), [(5, True, True), (4, True, False), (5, False, False)])
def test_live_audio_is_kept_though_it_has_no_word(tmp_path, seconds, live, kept):
    writer = History(tmp_path).begin("transcript", {}, {})
    writer.write(np.zeros(seconds * 8000, np.float32), 8000)
    writer.close("complete", live=live).result()
    assert [entry.seconds for entry in History(tmp_path).list()] == [seconds] * kept


def test_a_call_that_never_began_leaves_no_entry(tmp_path):
    History(tmp_path).begin("call", {}, {}).close("ended early", live=True).result()
    assert History(tmp_path).list() == []


def test_search_ignores_accents_and_switches(tmp_path):
    history = History(tmp_path)
    entry = add_call(history, "Un Café", {"speakers": False, "voice": "Zoe"})
    for words, found in [("cafe", [entry]), ("CAFÉ zoë", [entry]), ("false", [])]:
        assert [*history.find(words=words)] == found


def test_names_keep_their_marks_and_a_call_is_known_by_the_users_words(tmp_path):
    history = History(tmp_path)
    turns = [said_record(Said("agent", "Hello!", 0, 1)), said_record(Said("user", "Why: so?", 2, 3))]
    call = add(history, "call", turns)
    assert call.preview == "Why: so?"
    assert history.amend(call.id, title="नमस्ते दुनिया").file_name("txt") == "नमस्ते-दुनिया.txt"


def test_appending_keeps_the_provisional_end(tmp_path):
    history, said = History(tmp_path), [said_record(Said("user", word, 0, 1)) for word in ("One", " two")]
    entry = add(history, "call", [provisional_record(said[0])])
    history.append(entry.id, said[1:], text_changed=True)
    assert history.get(entry.id).text == "user: One two\n"


def test_the_data_folder_is_its_owners_alone(tmp_path, monkeypatch):
    (old := tmp_path / "old").mkdir(mode=0o755)
    for folder in (old, tmp_path / "new" / "home"):
        monkeypatch.setenv("ANTIPHON_HOME", str(folder))
        add_call(owner().history)
        assert folder.stat().st_mode & 0o777 == 0o700


@pytest.fixture
def held(monkeypatch):
    """As on Windows: a held file cannot be deleted, nor its folder moved. Each refusal uses up one item."""
    held = []

    def refusing(call):
        def attempt(path, *arguments, **settings):
            if held and (held[-1] is None or held[-1].is_relative_to(path)):
                held.pop()
                raise PermissionError(13, "The file is being used by another process")
            return call(path, *arguments, **settings)

        return attempt

    monkeypatch.setattr(paths, "RENAME_WAITS_SECONDS", (0, 0, 0))
    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    return held


def test_a_rename_waits_for_a_virus_scanner(tmp_path, held):
    held += [None] * 3
    assert add_call(History(tmp_path)).text == "user: Hello\n" and not held


def test_an_entry_whose_audio_is_being_served_is_deleted(tmp_path, held):
    history = History(tmp_path)
    entry = add(history, "call", [], clip=Clip(np.zeros(5 * 8000, np.float32), 8000))
    held += [entry.audio] * 100
    history.remove(entry.id)
    assert history.list() == [] and not (entry.folder / "journal.jsonl").exists()
    held.clear()
    history.recover()
    assert not entry.folder.exists()
