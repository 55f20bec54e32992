import errno
import json
import random
import shutil
import struct
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.encode import SYNTHETIC_TAG, AudioWriter
from speech.errors import InputError, StorageError
from speech.library.voices import NameTakenError, VoiceLibrary


def names(library):
    return [voice.name for voice in library.list()]


def test_a_voice_of_format_1_still_opens(library):
    folder = library.folder / "0f8fad5bd9cb469fa16570867728950e"
    folder.mkdir(parents=True)
    (folder / "voice.json").write_bytes(
        b'{"format": 1, "name": "Zo\xc3\xab", "transcript": "Good morning.",'
        b' "created": "2026-01-02T03:04:05+00:00", "synthetic": false, "warnings": ["It is noisy."]}'
    )
    (folder / "reference.wav").write_bytes(
        struct.pack("<4sI4s", b"RIFF", 128_036, b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, 16_000, 32_000, 2, 16)
        + struct.pack("<4sI", b"data", 128_000)
        + b"\x00\x40\x00\xc0" * 32_000
    )
    (voice,) = library.list()
    assert (voice.name, voice.duration, voice.warnings, voice.synthetic) == (
        "Zoë",
        4,
        ["It is noisy."],
        False,
    )
    reference = library.resolve("ZOË")
    assert (reference.transcript, reference.sample_rate) == ("Good morning.", 16_000)
    assert reference.cache == folder / "cache"
    np.testing.assert_array_equal(reference.pcm, [0.5, -0.5] * 32_000)


def test_a_voice_is_saved_renamed_corrected_and_removed(library, clip):
    library.add("Ada", clip, " Hello  there. ")
    before = VoiceLibrary(library.folder).resolve("ada")
    assert before.transcript == "Hello there."
    np.testing.assert_allclose(before.pcm, clip.pcm, atol=1 / 32768)

    library.edit("Ada", new_name="ADA")
    library.edit("ADA", new_name="Grace")
    assert library.resolve("Grace").fingerprint == before.fingerprint
    assert library.resolve("Ada") == "Ada"
    library.edit("Grace", transcript="Hello.")
    assert library.resolve("Grace").fingerprint != before.fingerprint

    library.remove("Grace")
    assert not [path for path in library.folder.iterdir() if path.is_dir()]
    with pytest.raises(InputError, match="no saved voice named 'Grace'"):
        library.remove("Grace")


@pytest.mark.parametrize("name", ["../../up", "C:\\x", '<img src="x">', "نورا 声 🎙", "long" * 500, "."])
def test_a_name_is_only_a_label(library, clip, name):
    voice = library.add(name, clip)
    assert names(library) == [name]
    assert voice.folder.parent == library.folder
    assert voice.folder.name.isalnum()


@pytest.mark.parametrize(
    ("name", "cause"),
    [(" \n", "needs a name"), ("ADA ", "already"), ("natf2", "already"), ("x" * 4001, "at most 4,000")],
)
def test_an_unusable_name_is_refused(library, clip, name, cause):
    library.add("Ada", clip)
    library.add("Bob", clip)
    with pytest.raises(InputError, match=cause):
        library.add(name, clip)
    with pytest.raises(InputError, match=cause):
        library.edit("Bob", new_name=name)
    assert names(library) == ["Ada", "Bob"]


@pytest.mark.parametrize("again", ["zoë", "ZOE\u0308", "\uff3a\uff4fë", " Zoë\n"])
def test_a_name_in_any_case_or_form_is_replaced_only_on_request_and_keeps_its_id(library, clip, again):
    first = library.add("Zoë", clip, "First.")
    with pytest.raises(NameTakenError, match="'Zoë'"):
        library.add(again, clip, "Second.")
    assert library.resolve(first.id).transcript == "First."
    library.add(again, clip, "Second.", overwrite=True)
    assert [(voice.id, voice.transcript) for voice in library.list()] == [(first.id, "Second.")]


def test_an_id_outlasts_a_rename_and_never_means_another_voice(library, clip):
    stored = library.id_of(library.add("Ada", clip, "First.").name)
    folder = library.edit(stored, new_name="Grace").folder
    library.add("Ada", clip, "Second.")
    assert (library.name_of(stored), library.resolve(stored).transcript) == ("Grace", "First.")
    assert not (folder / "renames.json").exists()
    assert library.id_of("af_heart") == library.name_of("af_heart") == "af_heart"
    library.remove(stored)
    assert "deleted" in library.name_of(stored)
    with pytest.raises(InputError, match="has been deleted"):
        library.resolve(stored)


def test_names_that_were_stored_before_ids_find_their_voice(library, clip):
    folder = library.add("Bea", clip).folder
    fields = json.loads((folder / "voice.json").read_text())
    del fields["id"]
    (folder / "voice.json").write_text(json.dumps(fields))
    (folder / "renames.json").write_text('[["Ada", "2026-02-01T00:00:00+00:00"]]')
    library.edit("Bea", transcript="Corrected.")
    library.edit("Bea", new_name="Cleo")
    library.edit("Cleo", new_name="Dora")
    newcomer = library.add("Ada", clip)
    january, march = (datetime(2026, month, 1, tzinfo=UTC) for month in (1, 3))
    assert library.id_of("Ada", january) == library.id_of("Bea", march) == library.id_of("Bea") == folder.name
    assert library.id_of("Ada", march) == library.id_of("Ada") == newcomer.id


def test_a_list_starts_no_decoder(library, clip, monkeypatch):
    library.add("Ada", clip)
    monkeypatch.setattr("av.open", lambda *given, **more: pytest.fail("That takes 12 ms for each voice"))
    assert library.list()[0].duration == pytest.approx(clip.duration)


def test_any_damage_to_one_voice_leaves_the_other(library):
    quiet, chance = Clip(np.zeros(16_000, "f4"), 16_000), random.Random(0)
    library.add("Ada", quiet)
    folder = library.add("Bob", quiet).folder
    (folder / "renames.json").write_text('[["Rob", "2026-02-01T00:00:00+00:00"]]')
    for path in sorted(folder.iterdir()) * 60:
        whole, at = path.read_bytes(), chance.randrange(200)
        rest = whole[at + 4 :] if chance.random() < 0.7 else b""
        path.write_bytes(
            whole[:at] + chance.choice([bytes(4), b"\xff" * 4, b"[[[[", chance.randbytes(4)]) + rest
        )
        assert "Ada" in names(library) and len(library.all()) == 2
        assert library.id_of("Ada", datetime.now(UTC)) == library.get("Ada").id
        path.write_bytes(whole)


def test_a_folder_that_cannot_be_written_is_a_message_about_storage(tmp_path, clip):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="The voice cannot be saved") as failure:
        VoiceLibrary(tmp_path / "file" / "voices").add("Ada", clip)
    assert str(tmp_path) not in str(failure.value)


def test_a_path_is_never_resolved(library, recording):
    assert library.resolve(str(recording)) == str(recording)
    assert library.resolve("") is None


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("voice.json", lambda content: content[:20], "voice.json is damaged"),
        ("voice.json", lambda content: b"[]", "voice.json is damaged"),
        ("voice.json", lambda content: content.replace(b'"Bob"', b"7"), "voice.json is damaged"),
        ("voice.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "newer version"),
        ("reference.wav", lambda content: b"", "empty"),
        ("reference.wav", lambda content: content[:99_999], "cut off"),
    ],
)
def test_a_damaged_voice_is_reported_and_hides_no_other(library, clip, file, damage, cause):
    library.add("Ada", clip)
    path = library.add("Bob", clip).folder / file
    path.write_bytes(damage(path.read_bytes()))
    assert names(library) == ["Ada"]
    (damaged,) = library.damaged()
    with pytest.raises(InputError, match=cause):
        library.resolve(damaged.name)
    library.remove(damaged.name)
    assert not library.damaged()


def test_a_failed_save_leaves_nothing(library, clip, monkeypatch):
    def fail(self, pcm):
        raise OSError(errno.ENOSPC, "No space left on device", str(library.folder))

    monkeypatch.setattr(AudioWriter, "write", fail)
    with pytest.raises(StorageError, match=r"^The voice cannot be saved: No space left on device\.$"):
        library.add("Ada", clip)
    assert not [path for path in library.folder.iterdir() if path.is_dir()]


def test_two_processes_share_a_folder(library):
    script = """
import sys, pathlib, contextlib, numpy
from speech.audio.clip import Clip
from speech.errors import InputError
from speech.library.voices import VoiceLibrary
print(flush=True); input()
for number in range(15):
    with contextlib.suppress(InputError):
        VoiceLibrary(pathlib.Path(sys.argv[1])).add(f"{number:02}", Clip(numpy.zeros(48000, "f4"), 16000))
"""
    command = [sys.executable, "-c", script, library.folder]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    assert names(library) == [f"{number:02}" for number in range(15)]


@pytest.fixture
def exported(library, clip, tmp_path):
    library.add("Ada", clip, "Hello.", synthetic=True)
    library.export("Ada", tmp_path / "ada.zip")
    return tmp_path / "ada.zip"


def repack(path, changes, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def test_an_exported_voice_comes_back_the_same(library, exported):
    voice = library.import_(exported)
    assert (voice.name, voice.synthetic) == ("Ada (2)", True)
    assert voice.reference().fingerprint == library.resolve("Ada").fingerprint
    assert SYNTHETIC_TAG.encode() in voice.clip_path.read_bytes()


def test_an_import_writes_only_its_two_files(library, exported, tmp_path):
    outside = tmp_path / "outside"
    repack(exported, {"../outside": b"x", str(outside): b"x", "cache/piper.safetensors": b"x"})
    shutil.rmtree(library.folder)
    voice = library.import_(exported)
    assert sorted(path.name for path in voice.folder.rglob("*")) == ["reference.wav", "voice.json"]
    assert not outside.exists()
    assert not (library.folder / "outside").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_text("a document"), "not an exported voice"),
        (lambda path: path.write_bytes(path.read_bytes()[:9999]), "not an exported voice"),
        (lambda path: path.write_bytes(bytes(2**24 + 1)), "too large"),
        (lambda path: repack(path, {"reference.wav": None}), "not an exported voice"),
        (lambda path: repack(path, {"reference.wav": bytes(2**24)}), "too large"),
        (lambda path: repack(path, {"reference.wav": b"words"}), "not an audio"),
        (lambda path: repack(path, {"voice.json": json.dumps({"format": 2})}), "newer version"),
        (lambda path: repack(path, {"voice.json": "[" * 99_999}), "voice.json is damaged"),
        (lambda path: repack(path, {}, zipfile.ZIP_BZIP2), "compression"),
    ],
)
def test_a_bad_import_is_refused(library, exported, spoil, cause):
    spoil(exported)
    with pytest.raises(InputError, match=f"Cannot import 'ada.zip'.*{cause}"):
        library.import_(exported)
    assert (names(library), library.damaged()) == (["Ada"], [])
