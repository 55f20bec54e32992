import socket
import subprocess
import sys

import pytest

from speech.errors import InputError
from speech.server.access import Access
from tests.support.browser import ROOT
from ui.serve import serving

BUILD = """
import sys
from speech.engine import Engine
from ui import page
with Engine() as engine:
    page.build(engine, public=False)
print(*{"torch", "transformers", "ctranslate2", "onnxruntime"} & set(sys.modules), end="")
"""


def test_the_page_is_built_without_any_model_library():
    assert subprocess.check_output([sys.executable, "-c", BUILD], cwd=ROOT, text=True) == ""


def test_a_port_in_use_is_named_as_the_cause(engine):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(InputError, match="--port"),
            serving(engine, Access("127.0.0.1", port)),
        ):
            pass
