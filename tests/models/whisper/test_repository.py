import hashlib
import json

import pytest
from huggingface_hub import constants

from speech.engine import Engine
from speech.hub import downloads
from speech.models import catalogue
from speech.models.repository import checkpoint_files
from tests.support.servers import Handler, serving

SHARDS = "model.safetensors.index.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors"


@pytest.mark.parametrize(
    ("needed", "others"),
    [
        ("config.json tokenizer.json model.safetensors", "pytorch_model.bin vocab.json flax_model.msgpack"),
        (f"config.json tokenizer.json {SHARDS}", "pytorch_model.bin model.fp32-00001-of-00002.safetensors"),
        ("config.json vocab.json merges.txt pytorch_model.bin", "training_args.bin old/model.safetensors"),
        ("config.json tokenizer.json vocabulary.txt model.bin", "README.md"),
        ("", f"config.json {SHARDS.rpartition(' ')[0]}"),
    ],
)
def test_one_whole_set_of_weights_is_chosen(needed, others):
    assert checkpoint_files(f"{others} {needed}".split()) == tuple(needed.split())


def test_a_repository_is_downloaded_by_its_own_list_and_then_found_offline(tmp_path, monkeypatch):
    needed = ["config.json", "vocab.json", *SHARDS.split()]

    class Hub(Handler):
        def do_GET(self):
            if "some/whisper" not in self.path:  # the client would keep any other answer in the user's cache
                return self.answer(404)
            files = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in [*needed, "README.md"]]
            body = json.dumps(files if "/tree/" in self.path else self.path.rpartition("/")[2]).encode()
            headers = {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": "a" * 40}
            return self.answer(200, body, headers)

        do_HEAD = do_GET

    with serving(Hub) as address, Engine() as engine:
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        engine.download("some/whisper").result()
    assert downloads.present("some/whisper") == set(needed)
    assert downloads.cached("some/whisper", catalogue.find("some/whisper").files)
