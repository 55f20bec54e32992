import subprocess
import sys

from speech.hub import conversion

KILLED = """
import os, sys, pathlib
from speech.hub import conversion
conversion.cache_folder = lambda: pathlib.Path(sys.argv[2])
conversion.converted(pathlib.Path(sys.argv[1]), lambda _, output: (output.mkdir(), os._exit(9)), "one")
"""


def test_the_draft_of_a_killed_conversion_goes_at_the_next(tmp_path, monkeypatch):
    cache, models = tmp_path / "cache", [tmp_path / "killed", tmp_path / "other"]
    monkeypatch.setattr(conversion, "cache_folder", lambda: cache)
    for model in models:
        model.mkdir()
        (model / "config.json").write_text("{}")
    assert subprocess.run([sys.executable, "-c", KILLED, models[0], cache]).returncode == 9
    assert len(list(cache.glob("converted/*/*"))) == 1
    made = conversion.converted(models[1], lambda _, output: output.mkdir(), "one")
    assert list(cache.glob("converted/*/*")) == [made]
