"""The real app is killed, loses its terminal or fills its disk in mid-work."""

import signal
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from speech.server.scratch import own_temporary_folders, scratch_folder
from tests.faults.work import KINDS, PROMISED_SECONDS, TEXT, Work, leftovers, wav_bytes
from tests.support import stand_ins
from tests.support.browser import running_app, wait_until


def fill_disk(app):
    """From now on the system refuses the app's every write to a file."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("needs prlimit")
    psutil.Process(app.process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))


def post_long_file(url, clip):
    files = {"file": ("long.wav", wav_bytes(np.tile(clip.pcm, 100), clip.sample_rate))}
    with suppress(httpx.TransportError):
        httpx.post(f"{url}/v1/audio/transcriptions", files=files, trust_env=False, timeout=None)


@pytest.fixture
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("temporary")


def test_a_killed_call_is_kept_and_the_next_start_leaves_no_temporary_file(
    tmp_path, temporary, say, monkeypatch
):
    variables = {"TMPDIR": str(temporary), "GRADIO_TEMP_DIR": ""}
    with running_app(
        tmp_path, "--model", "scripted", program=stand_ins.PROGRAM, environment=variables
    ) as app:
        call = Work(app, "talk", say(TEXT))
        httpx.post(f"{app.url}/gradio_api/upload", files={"files": ("memo", b"Secret")}, trust_env=False)
        wait_until(lambda: call.under_way and call.words and len(call.seconds) > 20)
        killed_at = time.monotonic()
        app.process.kill()
    assert call.stored().state == "ended early" and "Who are you?" in call.stored().text
    assert call.stored().seconds > 1 and call.loss(killed_at) < PROMISED_SECONDS

    assert list(temporary.rglob("memo"))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.delenv("GRADIO_TEMP_DIR", raising=False)
    with scratch_folder(temporary) as another_apps, own_temporary_folders():
        assert another_apps.is_dir() and Path(tempfile.mkdtemp()).parent.parent == temporary
    assert not leftovers(tmp_path, temporary)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["SIGKILL", "SIGHUP", "full disk"])
def test_all_four_kinds_of_work_outlive_a_fault(tmp_path, temporary, say, fault):
    variables = {"TMPDIR": str(temporary), "GRADIO_TEMP_DIR": ""}
    # Under `nohup` the app would inherit that SIGHUP is ignored, and rightly go on.
    hears_hangups = "import app, signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); exit(app.main())"
    with running_app(tmp_path, environment=variables, program=("-c", hears_hangups)) as app:
        works = [Work(app, kind, say(TEXT)) for kind in KINDS]
        wait_until(lambda: all(work.under_way for work in works) and works[1].words)
        wait_until(lambda: works[3].seconds[-1][1] > PROMISED_SECONDS)  # less than a sentence is not kept
        threading.Thread(target=post_long_file, args=(app.url, say(TEXT)), daemon=True).start()
        wait_until(lambda: list(temporary.glob("*/antiphon-request-*/*")))
        at = time.monotonic()
        if fault == "full disk":
            fill_disk(app)
            wait_until(lambda: all(work.error for work in works))
            assert all("cannot be saved" in work.error for work in works)
        else:
            app.process.send_signal(getattr(signal, fault))
            assert app.process.wait(60) == (0 if fault == "SIGHUP" else -signal.SIGKILL)
    if fault == "SIGKILL":
        with running_app(tmp_path, environment=variables):
            pass
    for work in works:
        assert work.stored().state == "ended early" and work.stored().seconds, work.kind
        assert work.loss(at) < PROMISED_SECONDS, work.kind
    assert not leftovers(tmp_path, temporary)
