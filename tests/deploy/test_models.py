"""Managing models, against the stand-in hub and a temporary cache."""

import re
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock
from huggingface_hub import constants
from playwright.sync_api import expect

from speech.engine import Engine, ModelSettings, Settings, hardware, inventory
from speech.errors import BusyError, InputError
from speech.events import Ready
from speech.hub import conversion, downloads, transfer
from speech.library.visitors import Guests
from speech.models.catalogue import CATALOGUE, GB
from speech.runtime import machine
from speech.server.page.routes import PREFIX
from tests.hub.test_downloads import Hub, stand_in  # noqa: F401
from tests.server.page.conftest import served
from tests.support import jobs, stand_ins
from tests.support.browser import button, open_page, show, wait_until
from tests.support.cli import run_cli

ECHO = replace(stand_ins.ENTRIES["echo"], repo="some/echo", files=("a.json", "b.bin"), download_bytes=11_000)


@pytest.fixture
def engine(monkeypatch, tmp_path_factory):
    """In the place of the shared engine, which has the real models loaded."""
    conversions = tmp_path_factory.mktemp("conversions")
    monkeypatch.setattr(conversion, "cache_folder", lambda: conversions)
    monkeypatch.setitem(CATALOGUE, "echo", ECHO)
    with Engine() as engine:
        yield engine


@pytest.fixture
def released(monkeypatch):
    """Until this is set, the hub stalls in the middle of `b.bin`."""
    released, answer = threading.Event(), Hub.answer

    def stall(handler, status, body=b"", headers=None):
        if handler.command != "GET" or not handler.path.endswith("b.bin"):
            return answer(handler, status, body, headers)
        answer(handler, status, body[:100], headers | {"Content-Length": len(body)})
        released.wait()
        return handler.wfile.write(body[100:])

    monkeypatch.setattr(Hub, "answer", stall)
    yield released
    released.set()


def status(engine, model):
    return next(status for status in inventory.survey(engine) if status.spec.name == model)


def stored(folder):
    return {path.name for path in Path(folder).glob("models--*/blobs/*")}


def test_the_list_says_what_fits(capsys, monkeypatch):
    monkeypatch.setattr(hardware, "free_memory", lambda device: 1 * GB)
    rows = {line.split()[0]: line for line in run_cli(capsys, "models", "list").out.splitlines()}
    assert "0.3 GB, fits" in rows["piper"] and "1.2 GB, does not fit" in rows["cascade"]
    assert all(fact in rows["personaplex"] for fact in ("17.1 GB", "does not fit", "NVIDIA Open Model"))
    assert " 9 MB " in rows["turns"]


@pytest.mark.parametrize(("gone", "kept"), [("cosyvoice3", "cosyvoice3-rl"), ("cosyvoice3-rl", "cosyvoice3")])
def test_removing_spares_the_other_model_of_a_repository(engine, tmp_path, gone, kept):
    engine.download(kept, consent=True).result()
    before = stored(tmp_path)
    with pytest.raises(InputError, match="not downloaded"):
        inventory.remove(engine, gone)
    engine.download(gone, consent=True).result()

    inventory.remove(engine, gone)
    assert (status(engine, gone).files, status(engine, kept).files) == ("not downloaded", "downloaded")
    assert stored(tmp_path) == before
    inventory.remove(engine, kept)
    inventory.remove(engine, "whisper")  # which came with them
    assert not list(tmp_path.glob("models--*"))


def test_removing_takes_the_models_conversion_and_no_other(engine):
    def convert(spec):
        return conversion.converted(
            downloads.download(spec.repo, spec.files), lambda _, out: out.mkdir(), "any"
        )

    tiny, small = convert(CATALOGUE["whisper-tiny"]), convert(CATALOGUE["whisper-small"])
    inventory.remove(engine, "whisper-tiny")
    assert (tiny.exists(), small.exists()) == (False, True)
    assert status(engine, "whisper-small").files == "downloaded"


def test_a_model_in_use_or_in_the_owners_folder_is_not_removed(engine, tmp_path):
    with jobs.talk(engine, model="echo") as call:
        next(event for event in call if isinstance(event, Ready))
        with pytest.raises(BusyError, match="in use"):
            inventory.remove(engine, "echo")
    with (
        Engine(Settings({"echo": ModelSettings(tmp_path)})) as other,
        pytest.raises(InputError, match="folder"),
    ):
        inventory.remove(other, "echo")
    assert downloads.cached(ECHO.repo, ECHO.files)


def test_a_killed_download_is_picked_up_and_leaves_nothing_behind(engine, released, tmp_path):
    program = f"from speech.hub import downloads; downloads.download({ECHO.repo!r}, {ECHO.files!r})"
    variables = {"HF_HUB_CACHE": str(tmp_path), "HF_HOME": str(tmp_path), "HF_ENDPOINT": constants.ENDPOINT}
    with subprocess.Popen([sys.executable, "-c", program], env=variables) as process:
        try:
            wait_until(lambda: downloads.present(ECHO.repo) and downloads.partial_files(ECHO.repo))
        finally:
            process.kill()
    assert status(engine, "echo").files == "partly downloaded"
    first = downloads.cached(ECHO.repo, ["a.json"]) / "a.json"
    fetched_at = first.stat().st_mtime_ns

    released.set()
    engine.download("echo").result()
    assert status(engine, "echo").files == "downloaded"
    assert first.stat().st_mtime_ns == fetched_at and len(stored(tmp_path)) == 2


def test_a_file_that_another_download_is_writing_is_left_alone(tmp_path):
    partial = tmp_path / "models--some--echo/blobs/abc.123.incomplete"
    partial.parent.mkdir(parents=True)
    partial.touch()
    with FileLock(tmp_path / ".locks/models--some--echo/abc.lock"):
        downloads.download(ECHO.repo, ECHO.files)
    assert partial.exists()


@pytest.mark.browser
def test_a_models_life_in_the_page(browser, engine, released, tmp_path):
    with served(engine) as site, open_page(browser, site.url, "Models") as page:
        card = page.get_by_role("region", name="Echo")

        def press(label, state):
            card.get_by_role("button", name=label).click()
            expect(card.locator(".state")).to_have_text(state)

        press("Download", "Partly downloaded")
        expect(card.get_by_role("progressbar")).to_be_visible()
        wait_until(lambda: downloads.present(ECHO.repo) and downloads.partial_files(ECHO.repo))
        card.get_by_role("button", name="Cancel").click()
        expect(card.get_by_role("button", name="Continue")).to_be_visible()
        released.set()
        with transfer.blob_lock(ECHO.repo, downloads.partial_files(ECHO.repo)[0].stem):  # once it has stopped
            assert not downloads.cached(ECHO.repo, ECHO.files)
        press("Continue", "Downloaded")

        gated = page.get_by_role("region", name="PersonaPlex")
        gated.get_by_role("button", name="Download").click()  # over 2 GB: the click is the consent
        expect(gated).to_contain_text("a window of 2,999 frames")
        expect(gated.get_by_role("alert")).to_contain_text("Accept its licence")

        call = jobs.talk(engine, model="echo")
        call.end()
        call.result()
        for tab in ("History", "Models"):
            page.get_by_role("tab", name=tab).click()
        press("Unload", "Downloaded")
        assert not engine.loaded()
        card.get_by_role("button", name="Remove").click()
        button(page, "Delete").click()
        expect(card.locator(".state")).to_have_text("Not downloaded")
        assert not stored(tmp_path)


@pytest.mark.slow
@pytest.mark.browser
def test_a_first_download_shows_its_size_in_the_tab_that_waits(browser, engine, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Hub, "do_GET", lambda handler: released.wait())
    monkeypatch.setattr(transfer, "PAUSES", ())
    waits = {"Talk": "Start talking", "Speak": "Speak", "Transcribe": "Start listening"}
    with served(engine) as site, open_page(browser, site.url) as page:
        try:
            for tab, label in waits.items():
                show(page, tab)
                if tab == "Speak":
                    page.get_by_placeholder("Type or paste").fill("Hello.")
                button(page, label).click()
                status = page.locator(".live [data-part=status]").locator("visible=true")
                expect(status).to_contain_text(re.compile(r"Downloading \w+: 0 of \d{3} MB"))
                button(page, "Stop").click()
        finally:
            released.set()


def test_the_request_that_removes_a_model_does_nothing_on_a_public_server(engine):
    order = {"action": "remove", "model": "echo"}
    engine.download("echo").result()
    with closing(Guests()) as guests, served(engine, guests=guests) as public, served(engine) as private:
        public.http.post(f"{PREFIX}/models", json=order)
        assert downloads.cached(ECHO.repo, ECHO.files)
        private.http.post(f"{PREFIX}/models", json=order)
        assert not downloads.present(ECHO.repo)


def test_each_job_lists_its_recommended_model_first_and_folds_its_helpers(engine, monkeypatch):
    monkeypatch.setattr(machine, "speed", lambda: 1.0)
    with served(engine) as site:
        listed = site.http.get(f"{PREFIX}/models").json()["jobs"]
        line = site.http.get(f"{PREFIX}/models/machine").json()
    assert [rows[0]["name"] for rows in listed.values()] == [engine.default(job).name for job in listed]
    assert all(rows[0]["recommended"] and rows[0]["title"] in line for rows in listed.values())
    rows = {row["name"]: row for rows in listed.values() for row in rows}
    helpers = {helper["name"]: name for name, row in rows.items() for helper in row.get("helpers", ())}
    assert rows.keys() | helpers.keys() == CATALOGUE.keys() and not rows.keys() & helpers.keys()
    assert (helpers["turns"], helpers["speakers"]) == ("cascade", engine.default("transcribe").name)
