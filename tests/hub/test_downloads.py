"""The real Hugging Face client against a stand-in hub on loopback."""

import errno
import hashlib

import pytest
from huggingface_hub import constants

from speech.engine import Engine
from speech.errors import GatedError, ModelError
from speech.events import Progress
from speech.hub import downloads
from speech.models import catalogue
from tests.support import jobs
from tests.support.cli import run_cli
from tests.support.servers import Handler, serving


class Hub(Handler):
    commit = "a" * 40

    def do_GET(self):
        repo, _, rest = self.path[1:].partition("/resolve/")
        if repo.startswith("nvidia/"):
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        if repo == "no/such" or not rest:
            return self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        body = rest.partition("/")[2].encode() * 1000
        return self.answer(
            200, body, {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": self.commit}
        )

    do_HEAD = do_GET


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    with serving(Hub) as address:
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        yield


def test_a_download_reports_progress_and_then_works_offline(monkeypatch):
    received = []
    folder = downloads.download("some/model", ["a.json", "deep/b.bin"], received.append)
    assert (folder / "deep/b.bin").read_bytes() == b"deep/b.bin" * 1000
    assert received == sorted(received) and received[-1] == 16000

    monkeypatch.setattr(Hub, "commit", "b" * 40)  # the repository moves on, and another file is fetched
    assert downloads.download("some/model", ["c.json"]) != folder
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert downloads.download("some/model", ["a.json", "deep/b.bin"]) == folder
    with pytest.raises(ModelError, match="cannot be reached"):
        downloads.download("some/model", ["d.json"])


def test_an_interrupted_download_is_not_taken_for_a_whole_one():
    def fill_the_disk(received):
        if received > 6000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(ModelError, match="disk is too full"):
        downloads.download("some/model", ["a.json", "b.bin"], fill_the_disk)
    assert downloads.cached("some/model", ["a.json", "b.bin"]) is None
    assert (downloads.download("some/model", ["a.json", "b.bin"]) / "b.bin").read_bytes() == b"b.bin" * 1000


def test_a_gated_repository_gives_the_steps_and_offers_the_cascade():
    with Engine() as engine, pytest.raises(GatedError, match=r"Accept its licence.*HF_TOKEN.*cascade"):
        jobs.talk(engine, model="personaplex", consent=True).result()


def test_a_wrong_name_is_said_to_be_one():
    with Engine() as engine, pytest.raises(ModelError, match="no repository no/such"):
        engine.download("no/such").result()


def test_the_page_gets_progress():
    with Engine() as engine:
        assert any(
            isinstance(e, Progress) and "Downloading piper" in e.text for e in engine.download("piper")
        )


def test_models_are_listed_downloaded_and_removed(capsys):
    def listed():
        return {
            line.split()[0]: "  downloaded" in line
            for line in run_cli(capsys, "models", "list").out.splitlines()[1:]
        }

    assert listed() == dict.fromkeys(catalogue.CATALOGUE, False)
    assert "Downloading smollm2" in run_cli(capsys, "models", "download", "cascade").err
    assert {name for name, there in listed().items() if there} == {"cascade", "whisper", "smollm2", "piper"}
    assert run_cli(capsys, "models", "remove", "piper").code == 0
    assert {name for name, there in listed().items() if there} == {"whisper", "smollm2"}
    assert run_cli(capsys, "models", "remove", "piper").code == 2
