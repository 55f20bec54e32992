from contextlib import ExitStack

import pytest

from tests.support.browser import chromium, open_page, running_app
from tests.support.cases import case
from tests.support.speaker_model import speaker_model_folder


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    """One app for all: the light models, and the smallest checkpoints of three large ones."""
    large = ("personaplex", "voxcpm2", "cosyvoice3")
    folders = [f"--model-dir={model}={case(model, 'tiny').folder}" for model in large]
    folders.append(f"--model-dir=speakers={speaker_model_folder()}")
    with running_app(tmp_path_factory.mktemp("home"), *folders, "--device", "cpu") as app:
        yield app


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, request):
    """Opens a tab of the page as a new visitor: of the shared app, unless a `url` is given."""
    with ExitStack() as pages:

        def visit(tab=None, url=None, **options):
            url = url or request.getfixturevalue("app").url
            return pages.enter_context(open_page(browser, url, tab, **options))

        yield visit
