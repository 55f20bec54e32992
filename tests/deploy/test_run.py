"""`./run` with a stand-in Python, and what can be checked of the Dockerfile without building it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.deploy.test_package import PACKAGED
from tests.support.browser import ROOT

# Reports the version in its own name, and makes environments that hold a link to itself.
PYTHON = """#!/bin/bash
self=$(readlink -f "$0") here=$(dirname "$0")
case "$1 $2" in
  "-m venv") [ -z "$NO_ENSUREPIP" ] || [ "$4" = --without-pip ] || exit 1
    target=${{@: -1}}; rm -rf "$target"; mkdir -p "$target/bin"; ln -s "$self" "$target/bin/python"
    touch "$target/pyvenv.cfg"; [ "$4" = --without-pip ] || touch "$target/bin/pip" ;;
  "-m pip") if [ "$3" = --python ]; then [ -z "$NO_PIP" ] && touch "$(dirname "$4")/pip"
    else [ -e "$here/pip" ] && echo "pip $3" >&2; fi ;;
  "-c import pip") [ -e "$here/pip" ] ;;
  -c*) exec {python} -I -S -c "import sys; sys.version_info = (3, {minor}); $2" ;;
  *) echo "3.{minor} ${{@:2}} browser=$ANTIPHON_OPEN_BROWSER" ;;
esac
"""


class Machine:
    def __init__(self, folder):
        self.checkout, self.path = folder / "a checkout", folder / "bin"
        self.checkout.mkdir()
        self.path.mkdir()
        for name in ("run", "requirements.txt"):
            shutil.copy(ROOT / name, self.checkout)
        for tool in ("bash", "cmp", "cp", "dirname", "ln", "mkdir", "readlink", "rm", "touch"):
            (self.path / tool).symlink_to(shutil.which(tool))

    def install(self, name, minor):
        (self.path / name).write_text(PYTHON.format(python=sys.executable, minor=minor))
        (self.path / name).chmod(0o755)

    def run(self, **variables):
        variables["PATH"] = str(self.path)
        return subprocess.run(
            [self.checkout / "run", "doctor"], env=variables, capture_output=True, text=True
        )


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_python_with_wheels_is_chosen_or_asked_for(machine):
    machine.install("python3", 15)
    machine.install("python", 10)
    refused = machine.run()
    assert refused.returncode == 2 and "3.11 to 3.14. Install Python 3.13" in refused.stderr
    machine.install("python3.14", 14)
    assert "which python3 is not" in machine.run(PYTHON="python3").stderr
    assert machine.run().stdout == "3.14 doctor browser=1\n"


def test_without_ensurepip_the_systems_pip_stands_in(machine):
    machine.install("python3", 12)
    assert "install python3-venv" in machine.run(NO_ENSUREPIP="1", NO_PIP="1").stderr
    assert machine.run(NO_ENSUREPIP="1").stdout.startswith("3.12")


def test_a_moved_environment_is_kept_and_a_broken_one_made_again(machine):
    def installs():
        done = machine.run()
        assert done.returncode == 0, done.stderr
        return "pip install" in done.stderr

    machine.install("python3", 11)
    assert installs()
    machine.checkout = machine.checkout.rename(machine.checkout.with_name("moved"))
    assert not installs()
    for part in ("bin/pip", "bin/python", "pyvenv.cfg"):
        (machine.checkout / ".venv" / part).unlink()
        assert installs(), part
    machine.install("python3", 15)  # the system's upgrade
    machine.install("python3.13", 13)
    assert installs() and machine.run().stdout.startswith("3.13")


def test_a_checkout_on_windows_keeps_the_scripts_line_ends():
    asked = ["git", "check-attr", "eol", "run", ".ci/run"]
    assert subprocess.check_output(asked, cwd=ROOT, text=True).count("eol: lf") == 2


def test_the_image_has_the_whole_app_a_compiler_and_a_python_with_wheels():
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    copied = {name for line in re.findall(r"^COPY (?:--\S+ )?(.*) \S+$", text, re.M) for name in line.split()}
    assert copied >= {"requirements.txt", *(name.rstrip("/") for name in PACKAGED)}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    supported = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    assert re.search(r"^FROM python:([\d.]+)", text, re.M)[1] in SpecifierSet(supported)
    assert re.search(r"apt-get install .* gcc libc6-dev", text)
    assert json.loads(re.search(r"^ENTRYPOINT (.*)", text, re.M)[1]) == ["python", "app.py"]
    folders = re.findall(r"_(?:HOME|DIR)=(\S+)", text)
    assert {os.path.split(folder)[0] for folder in folders} == set(re.findall(r"^VOLUME (.*)", text, re.M))
