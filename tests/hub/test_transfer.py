"""Downloads over a bad connection, from a hub that refuses, and of a pinned revision."""

import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from speech.engine import Engine
from speech.errors import ModelError
from speech.hub import downloads, transfer
from speech.models.catalogue import CATALOGUE
from tests.hub.test_downloads import Hub, stand_in  # noqa: F401
from tests.support.browser import free_port
from tests.support.cli import run_cli

BODY = random.Random(0).randbytes(30_000)
REPO, FILES, PIN = "some/model", ("w.bin",), "c" * 40


@pytest.fixture
def hub(monkeypatch):
    """Each GET sends as many bytes as the next of `cuts`, and all once they are used up."""
    hub = SimpleNamespace(cuts=[], starts=[], ranges=True, revisions={"main", Hub.commit}, pause=lambda: None)

    def answer(handler):
        revision = handler.path.split("/")[4]
        if revision not in hub.revisions:
            return handler.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit = Hub.commit if revision == "main" else revision
        headers = {"ETag": hashlib.sha256(BODY).hexdigest(), "X-Repo-Commit": commit}
        if handler.command == "HEAD":
            return handler.answer(200, BODY, headers)
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1]) * hub.ranges
        hub.starts.append(start)
        body = BODY[start:][: hub.cuts.pop(0) if hub.cuts else None]
        handler.answer(206 if start else 200, body, headers | {"Content-Length": len(BODY) - start})
        return hub.pause()

    monkeypatch.setattr(Hub, "do_GET", answer)
    monkeypatch.setattr(Hub, "do_HEAD", answer)
    monkeypatch.setitem(CATALOGUE, "whisper", replace(CATALOGUE["whisper"], repo=REPO, files=FILES))
    return hub


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))


def content():
    return (downloads.download(REPO, FILES) / FILES[0]).read_bytes()


def test_drops_are_ridden_out_while_the_file_grows(hub, caplog):
    hub.cuts, received = [1000, 0, 0] * 3, []
    downloads.download(REPO, FILES, received.append)
    assert content() == BODY and hub.starts[-1] == 3000
    assert received == sorted(received) and received[-1] == len(BODY)
    assert ["dropped" in message for message in caplog.messages] == [True]


def test_a_lost_connection_gives_one_line_and_the_next_run_resumes(hub, capsys):
    hub.cuts = [12_345, 0, 0, 0]
    outcome = run_cli(capsys, "models", "download", "whisper")
    (line,) = (line for line in outcome.err.splitlines() if not line.startswith("Downloading"))
    assert outcome.code == 2 and line.startswith("error: The connection dropped")
    assert not downloads.cached(REPO, FILES)
    hub.starts.clear()
    assert run_cli(capsys, "models", "download", "whisper").code == 0
    assert hub.starts == [12_345] and content() == BODY and not downloads.partial_files(REPO)


def test_a_server_without_ranges_neither_doubles_the_start_nor_is_asked_for_ever(hub):
    hub.cuts, hub.ranges = [1000] * 6, False
    with pytest.raises(ModelError, match="dropped"):
        content()
    assert content() == BODY


@pytest.mark.parametrize("left", [bytes(500), BODY, BODY + b"more"], ids=["spoilt", "whole", "too long"])
def test_whatever_was_left_behind_gives_the_right_file(hub, left):
    partial = transfer.repo_folder(REPO) / "blobs" / f"{hashlib.sha256(BODY).hexdigest()}.incomplete"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(left)
    assert content() == BODY and bool(hub.starts) == (left != BODY)


def test_a_second_caller_sees_the_first_ones_progress(hub):
    begun, seen = threading.Event(), threading.Event()
    hub.cuts, hub.pause = [1000], lambda: seen.wait(30)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(downloads.download, REPO, FILES, lambda _: begun.set())
        assert begun.wait(30)
        second = downloads.download(REPO, FILES, lambda received: received == 1000 and seen.set())
    assert seen.is_set() and second == first.result() and hub.starts == [0, 1000]


def test_a_cache_without_links_holds_the_file_once(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_SYMLINKS", True)
    assert content() == BODY
    assert [path.name for path in tmp_path.rglob("*") if path.stat().st_size == len(BODY)] == ["w.bin"]


def test_a_pinned_revision_is_fetched_and_preferred_but_not_demanded(hub, monkeypatch, caplog):
    monkeypatch.setitem(CATALOGUE, "whisper", replace(CATALOGUE["whisper"], revision=PIN))

    def fetched():
        with Engine() as engine:
            return engine.run(lambda context: context.fetch(REPO, FILES)).result().name

    assert fetched() == Hub.commit and "no longer has revision cccccccc" in caplog.text
    hub.revisions.add(PIN)
    assert fetched() == Hub.commit  # what is downloaded stays in use
    downloads.remove(REPO)
    assert fetched() == PIN
    transfer.Transfer(REPO).fetch(FILES[0])
    assert len(downloads.revisions(REPO)) == 2 and fetched() == PIN


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (429, {"Retry-After": 120}, "rate limit.*in 120 s"),
        (429, {"RateLimit": '"resolvers";r=0;t=55'}, "rate limit.*in 55 s"),
        (429, {}, "rate limit.*few minutes"),
        (403, {}, "refused access.*proxy"),
        (401, {"X-Error-Code": "GatedRepo"}, "refused access"),
        (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "not accept the token"),
        (401, {"X-Error-Code": "RepoNotFound"}, "no repository"),
        (404, {"X-Error-Code": "EntryNotFound"}, "with the files needed"),
        (503, {}, "error 503"),
        (200, {}, "cannot be reached"),  # a hotel's login page
    ],
)
@pytest.mark.parametrize("ask", [downloads.download, downloads.download_size])
def test_refusals_are_told_apart(monkeypatch, ask, status, headers, cause):
    monkeypatch.setattr(Hub, "do_HEAD", lambda handler: handler.answer(status, headers=headers))
    with pytest.raises(ModelError, match=cause):
        ask(REPO, FILES)


def test_no_network_is_told_from_offline_mode(monkeypatch):
    monkeypatch.setattr(transfer, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{free_port()}/")
    with pytest.raises(ModelError, match="Check the network"):
        content()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="Unset HF_HUB_OFFLINE"):
        content()
