from pathlib import Path

import pytest

from speech.errors import InputError
from speech.outputs import check_output


@pytest.mark.parametrize(
    "spelling", ["me.wav", "sub/../me.wav", "new/../me.wav", "soft.wav", "hard.wav", "up/me.wav"]
)
def test_an_input_is_refused_as_the_output_under_any_name(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    (clip := tmp_path / "me.wav").touch()
    Path("sub").mkdir()
    Path("soft.wav").symlink_to(clip)
    Path("hard.wav").hardlink_to(clip)
    Path("up").symlink_to(tmp_path)
    with pytest.raises(InputError, match="destroy the input"):
        check_output(Path(spelling), [tmp_path / "absent.txt", clip])
    (other := Path("sub/me.wav")).touch()
    check_output(other, [clip])
