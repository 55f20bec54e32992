"""The package: what it declares, and that it works outside the checkout."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import httpx
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from speech.models.catalogue import CATALOGUE
from speech.server.page.routes import PREFIX
from tests.deploy.conftest import copy_files, project_files, started
from tests.support.browser import ROOT, free_port

PACKAGED = ("app.py", "speech/", "ui/", "assets/")
NOT_INSTALLED = {"ray", "spaces", "triton"}  # an optional extra, and what a Space and torch for CUDA bring


def by_name(lines):
    requirements = (Requirement(line.partition("#")[0].strip()) for line in lines)
    return {canonicalize_name(requirement.name): requirement for requirement in requirements}


DECLARED = by_name(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_library_is_declared():
    sources = [ROOT / name for name in project_files() if name.startswith(PACKAGED) and name.endswith(".py")]
    modules = {module for path in sources for module in imported_modules(path)}
    libraries = modules - sys.stdlib_module_names - {"app", "speech", "ui", "assets"} - NOT_INSTALLED
    providers = packages_distributions()
    undeclared = [
        module
        for module in libraries
        if not DECLARED.keys() & map(canonicalize_name, providers.get(module, [module]))
    ]
    assert "gradio" in libraries and not undeclared


def test_every_declared_library_is_pinned_within_its_range():
    pinned = by_name((ROOT / "requirements.txt").read_text().splitlines())
    assert pinned.keys() == DECLARED.keys()
    for name, requirement in pinned.items():
        (pin,) = (bound for bound in requirement.specifier if bound.operator in ("==", "<="))
        assert pin.version in DECLARED[name].specifier, name


def test_every_library_and_model_is_in_the_table_of_licences():
    named = set(
        map(canonicalize_name, re.findall(r"`([^`]+)`", (ROOT / "docs/licences.md").read_text("utf-8")))
    )
    assert not {*DECLARED, *map(canonicalize_name, CATALOGUE)} - named


def test_an_install_from_git_serves_the_page_with_all_its_assets(tmp_path):
    """pip builds the wheel on the way. The libraries are this environment's."""
    source, target, names = tmp_path / "source", tmp_path / "installed", project_files()
    copy_files([name for name in names if not name.startswith("tests/")], source)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@a -c commit.gpgsign=false commit -m All"):
        subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
    install = "-m pip install --quiet --no-index --no-deps --no-build-isolation --no-compile --no-cache-dir"
    subprocess.run(
        [sys.executable, *install.split(), "--target", target, f"git+{source.as_uri()}"], check=True
    )
    assert not [name for name in names if name.startswith(PACKAGED) and not (target / name).is_file()]
    assert list(target.glob("antiphon-*.dist-info/licenses/LICENSE"))

    port = free_port()
    with (
        started(
            [target / "bin/antiphon", "--port", str(port)], tmp_path, port, PYTHONPATH=str(target)
        ) as app,
        httpx.Client(base_url=app.url, trust_env=False, timeout=60) as http,
    ):
        for script in (ROOT / "assets/js").iterdir():
            assert (
                http.get(f"{PREFIX}/js/{script.name}").content
                == (source / "assets/js" / script.name).read_bytes()
            )
        config = http.get("/config").text
        assert "Start talking" in config and ".masthead" in config
        assert http.get("/favicon.ico").content == (source / "assets/icon.svg").read_bytes()
