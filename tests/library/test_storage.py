import errno

import pytest

from speech.errors import StorageError
from speech.library.storage import DamagedError, read_json, storage_errors, write_json


def read_name(path):
    return read_json(path, 2, lambda fields: fields["name"].strip(), "This thing")


def test_what_is_written_is_read_back_and_private(tmp_path):
    write_json(path := tmp_path / "new" / "thing.json", 2, {"name": "Zoë \ud83d"})
    assert read_name(path) == "Zoë \ud83d"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "content",
    [b"", b"[" * 100_000, b"\0" * 40, b"\xff{", b"[]", b"{}", b'{"name": null}', b'{"format": null}', None],
    ids=range(9),
)
def test_any_damage_gives_one_error(tmp_path, content):
    if content is not None:
        (tmp_path / "thing.json").write_bytes(content)
    with pytest.raises(DamagedError, match=r"^This thing is damaged\.$"):
        read_name(tmp_path / "thing.json")


def test_a_newer_format_is_told_from_damage(tmp_path):
    write_json(tmp_path / "thing.json", 3, {})
    with pytest.raises(DamagedError, match="newer version"):
        read_name(tmp_path / "thing.json")


def test_a_failing_disk_is_named_without_its_path():
    expected = r"^The work cannot be saved: No space left\.$"
    with pytest.raises(StorageError, match=expected), storage_errors():
        raise OSError(errno.ENOSPC, "No space left", "/home/ada/voices")
