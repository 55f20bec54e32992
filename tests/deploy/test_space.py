"""The documented upload, run as a Space runs it, behind a proxy and with two visitors."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest
import soundfile
import yaml
from huggingface_hub import SpaceHardware
from huggingface_hub.utils import filter_repo_objects
from packaging.requirements import Requirement
from playwright.sync_api import expect

from speech.server.page.routes import PREFIX
from tests.deploy.conftest import copy_files, project_files, started
from tests.deploy.proxy import tls_proxy
from tests.library.samples import PASSAGE
from tests.support.browser import PATIENCE_SECONDS, ROOT, free_port, show, wait_for_sound
from tests.ui.test_voices import button, card, save, upload

SECRET = "The key is under the mat."


def recipe(folder):
    """The arguments of each `hf` in the docs' commands, which run in this folder."""
    commands = re.search(r"^hf repos create[^`]*", (ROOT / "docs/deployment.md").read_text("utf-8"), re.M)[0]
    shutil.copy(ROOT / "requirements.txt", folder)
    script = 'hf() { printf "%q " "$@"; echo; }\n' + commands
    shown = subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True, text=True)
    return [shlex.split(line) for line in shown.stdout.splitlines()]


def uploaded(names, folder):
    """Those that the recipe would send."""
    _, (_, _, _, requirements, *_), words = recipe(folder)
    include, exclude = (
        [words[index + 1] for index, word in enumerate(words) if word == flag]
        for flag in ("--include", "--exclude")
    )
    return list(filter_repo_objects(names, allow_patterns=[*include, requirements], ignore_patterns=exclude))


def test_the_upload_leaves_out_the_environment_the_tests_and_caches(tmp_path):
    wanted = ["README.md", "requirements.txt", "app.py", "assets/js/talk.js"]
    unwanted = [".venv/lib/gradio/app.py", ".env", "tests/conftest.py", "ui/__pycache__/page.cpython-311.pyc"]
    assert uploaded(wanted + unwanted, tmp_path) == wanted


def test_the_recipe_creates_a_zero_gpu_space_first_and_gives_it_a_torch_that_it_accepts(tmp_path):
    create, (_, _, pins, target, *_), rest = recipe(tmp_path)
    assert create[:2] == ["repos", "create"] and SpaceHardware.ZERO_A10G.value in create
    assert target == "requirements.txt" and target not in rest
    ours, its = ({*path.read_text().splitlines()} for path in (ROOT / target, tmp_path / pins))
    (pin,) = its - ours
    version = pin.removeprefix("torch==")
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert version in next(each.specifier for each in needed if each.name == "torch") & ">=2.8,<2.12"


def test_the_front_matter_names_the_pinned_gradio():
    front = yaml.safe_load((ROOT / "README.md").read_text("utf-8").split("---\n")[1])
    assert (front["sdk"], front["app_file"]) == ("gradio", "app.py")
    assert f"gradio=={front['sdk_version']}" in (ROOT / "requirements.txt").read_text().split()
    assert tuple(map(int, front["python_version"].split("."))) >= (3, 11)


@pytest.fixture
def space(tmp_path, engine):
    engine.download("whisper").result()
    engine.download("piper").result()
    copy_files(uploaded(project_files(), tmp_path), tmp_path)
    port, app_port = free_port(), free_port()
    variables = {
        "SYSTEM": "spaces",
        "SPACE_ID": "someone/antiphon",
        "SPACE_HOST": f"127.0.0.1:{port}",
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "GRADIO_SERVER_PORT": str(app_port),
        "GRADIO_SSR_MODE": "true",
        "ANTIPHON_MODELS": "piper",
        "CUDA_VISIBLE_DEVICES": "",
        "TMPDIR": str(tmp_path),
    }
    with (
        started([sys.executable, "app.py"], tmp_path, app_port, **variables),
        tls_proxy(port, app_port, tmp_path) as url,
    ):
        yield url


@contextmanager
def visitor(browser, url):
    with browser.new_context(base_url=url, ignore_https_errors=True) as context:
        context.add_init_script(path=ROOT / "tests/support/browser_audio.js")
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        # On a Space, Gradio decorates the page from other hosts.
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        page = context.new_page()
        page.goto(url)
        yield page


@pytest.mark.browser
@pytest.mark.slow
def test_two_visitors_of_a_space_have_nothing_in_common(browser, space, say, tmp_path):
    speech = say(PASSAGE, "en_US-john-medium")
    soundfile.write(tmp_path / "voice.wav", speech.pcm, speech.sample_rate)
    with visitor(browser, space) as ada, visitor(browser, space) as bob:
        show(ada, "Speak")
        ada.get_by_placeholder("Type or paste").fill(SECRET)
        button(ada, "Speak").click()
        wait_for_sound(ada)
        expect(ada.locator(".live-speech")).to_contain_text("Piper")
        show(ada, "Voices")
        upload(ada, "Upload", tmp_path / "voice.wav")
        expect(button(ada, "Save voice")).to_be_enabled()
        save(ada.locator("#tab-voices"), "Lovelace")
        expect(card(ada, "Lovelace")).to_be_visible()
        show(ada, "History")
        expect(ada.get_by_role("radio", name=SECRET)).to_be_attached()

        show(bob, "History")
        expect(bob.get_by_text("Nothing yet.")).to_be_visible()
        show(bob, "Voices")
        expect(bob.locator(".voice").first).to_be_visible()
        expect(card(bob, "Lovelace")).to_have_count(0)
        assert ["Lovelace" in page.request.get("/v1/audio/voices").text() for page in (ada, bob)] == [
            True,
            False,
        ]
        kept = list(tmp_path.glob("*/antiphon-visitors-*/**/*.wav"))
        assert len(kept) >= 2
        (entry,) = tmp_path.glob("*/antiphon-visitors-*/*/history/[0-9]*")
        link = f"{PREFIX}/history/{entry.name}"
        assert [page.request.get(link).status for page in (ada, bob)] == [200, 404]
        assert {bob.request.get(f"/gradio_api/file={path}").status for path in kept} == {403}

        show(bob, "Models")
        expect(bob.get_by_role("region", name="Piper")).to_contain_text(re.compile(r"\bloaded", re.I))
        expect(bob.locator(".models button:visible")).to_have_count(0)
        unlisted = bob.request.post("/v1/audio/speech", data={"input": "Hello.", "voice": "en_GB-alan-low"})
        assert "only the models and voices that it lists" in unlisted.text()
