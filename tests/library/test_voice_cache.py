import asyncio
import shutil
from dataclasses import replace

import numpy as np
import pytest

from speech.models.options import Reference
from speech.models.references import VoiceCache


class Model:
    """Counts how often it has to derive. It is also its own context."""

    def __init__(self, folder):
        self.folder = folder
        self.derived = 0
        self.load()

    def load(self, variant=""):
        self.cache = VoiceCache("model", self.folder, variant=variant)

    async def work(self, call, *args):
        return call(*args)

    def use(self, reference):
        async def derive():
            self.derived += 1
            return {"transposed": reference.pcm.reshape(2, -1).T, "scalar": np.array(7)}

        arrays = asyncio.run(self.cache.get(self, reference, derive))
        np.testing.assert_array_equal(arrays["transposed"], reference.pcm.reshape(2, -1).T)
        assert arrays["scalar"].tolist() == 7
        return self.derived


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_text("first")
    return Model(tmp_path / "model")


@pytest.fixture
def reference(tmp_path):
    (tmp_path / "voice").mkdir()
    return Reference(np.arange(8, dtype=np.float32), 16_000, "Hello.", tmp_path / "voice" / "cache")


def test_a_saved_voice_is_derived_once_across_restarts(model, reference):
    model.use(reference)
    model.load()
    assert model.use(reference) == 1


def test_an_unsaved_voice_is_kept_in_memory(model, reference):
    assert model.use(replace(reference, cache=None)) == model.use(replace(reference, cache=None)) == 1
    assert not reference.cache.exists()


def test_any_change_rebuilds_it(model, reference):
    model.use(reference)
    (model.folder / "weights").write_text("second")
    model.load()
    assert model.use(reference) == 2
    model.load("float16")
    assert model.use(reference) == 3
    assert model.use(replace(reference, transcript="Goodbye.")) == 4
    assert model.use(replace(reference, pcm=reference.pcm + 1)) == 5


@pytest.mark.parametrize("damage", [lambda content: content[:30], lambda content: content[:-1] + b"\x01"])
def test_a_damaged_cache_is_rebuilt(model, reference, damage):
    model.use(reference)
    (path,) = reference.cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        model.load()
        assert model.use(reference) == 2


def test_a_voice_deleted_while_in_use_stays_deleted(model, reference):
    shutil.rmtree(reference.cache.parent)
    model.use(reference)
    assert not reference.cache.parent.exists()
