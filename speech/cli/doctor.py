"""`doctor`: what this machine has, and what to do about anything that is wrong."""

import os
import platform
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from speech.audio import devices
from speech.cli.arguments import add_placement_arguments, model_settings, open_engine
from speech.cli.console import download, shown
from speech.cli.models import print_models, print_table
from speech.engine import Engine, Settings, hardware, inventory
from speech.engine.fit import default_model
from speech.errors import AntiphonError, InputError
from speech.models import catalogue
from speech.models.catalogue import GB
from speech.models.spec import ModelSpec
from speech.paths import home
from speech.runtime import machine

LIGHT_MEMORY = 3 * GB
CUDA_INDEX = "https://download.pytorch.org/whl/cu130"


@dataclass(frozen=True)
class Finding:
    topic: str
    state: str
    advice: str = ""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--verify",
        dest="model",
        nargs="?",
        const="",
        metavar="MODEL",
        help="send speech through a model (default: each downloaded one), and print a report for a bug",
    )
    add_placement_arguments(parser.add_argument_group("model"), window=True)


def run(arguments: Namespace) -> int:
    if arguments.model:
        spec = catalogue.find(arguments.model)
        with open_engine(arguments, spec.job) as engine:
            return 0 if verify(engine, spec) else 1
    settings = Settings(common=model_settings(vars(arguments)))
    if arguments.model is not None:
        if arguments.model_dir:
            raise InputError("Say with --verify MODEL what --model-dir holds.")
        with Engine(replace(settings, jobs=())) as engine:  # one at a time, so each has all the memory
            return 0 if verify(engine, *_downloaded(engine)) else 1
    with Engine(settings) as engine:
        rows = []
        for finding in (*_software(), *_device(), *_memory(), *_audio(), *_storage(), *_defaults(engine)):
            rows += [(finding.topic, finding.state), *[("", f"-> {finding.advice}")] * bool(finding.advice)]
        print_table([*rows, ("", "")])
        print_models(engine)
    print("\nA model downloads on first use, or with `models download NAME`.")
    return 0


def verify(engine: Engine, *specs: ModelSpec) -> bool:
    """Print the report. A model that cannot be downloaded has none: that raises."""
    from speech.verify.report import Report, models_needed

    for name in models_needed(specs):
        download(engine, name, consent=False)
    report = Report(engine, specs, shown)
    for line in report:
        print(line, flush=True)
    return not report.failed


def _downloaded(engine: Engine) -> list[ModelSpec]:
    if specs := [status.spec for status in inventory.survey(engine) if not status.missing]:
        return specs
    raise InputError("No model is downloaded yet. Name one, as in `doctor --verify cascade`.")


def _software() -> Iterator[Finding]:
    import torch

    yield Finding(
        "Software", f"Python {platform.python_version()}, torch {torch.__version__}, {platform.platform()}"
    )


def _device() -> Iterator[Finding]:
    import torch

    if hardware.cards():
        for card in hardware.cards():
            state = f"{card.name}, {card.title}, {card.memory / GB:.1f} GB"
            if not card.supported:
                yield Finding("Device", state, "This build of torch has no code for it. An older one may.")
                continue
            emulated = "" if card.bfloat16 else ", no fast bfloat16"
            yield Finding("Device", f"{state}, {card.bandwidth / GB:.0f} GB/s{emulated}")
    elif card_name := _nvidia_card():
        if torch.version.cuda is None:
            release = torch.__version__.partition("+")[0]
            advice = (
                "This is a CPU build of torch. In the app's environment, run: "
                f"pip install --force-reinstall torch=={release} --index-url {CUDA_INDEX}"
            )
        else:
            advice = f"Install a driver for CUDA {torch.version.cuda}, and check CUDA_VISIBLE_DEVICES."
        yield Finding("Device", f"{card_name} is there, but torch cannot use it", advice)
    elif torch.backends.mps.is_available():
        yield Finding("Device", "Apple MPS (untested)", "If a large model fails on it, add --device cpu.")
    else:
        yield Finding("Device", f"CPU with {machine.cores()} threads, no GPU")
    why = hardware.find(None).without_kernels
    yield Finding(
        "Kernels", f"plain torch: {why}" if why else "Triton, where a check at load finds it faster"
    )


def _nvidia_card() -> str | None:
    try:
        command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=20, check=True
        ).stdout.partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return None


def _memory() -> Iterator[Finding]:
    free, total = machine.memory()
    advice = "" if free > LIGHT_MEMORY else "A call with the light models needs 2.5 GB. Close other programs."
    yield Finding("Memory", f"{free / GB:.1f} of {total / GB:.1f} GB free", advice)


def _audio() -> Iterator[Finding]:
    try:
        found = {"Microphone": devices.listed("input"), "Speakers": devices.listed("output")}
    except AntiphonError as error:
        yield Finding("Audio", "no PortAudio; the page and files work without it", str(error))
        return
    for topic, listed in found.items():
        names = [f"{device['index']}: {device['label']}" for device in listed]
        advice = "" if names else "Connect one, or use the page, which has the browser's."
        yield Finding(topic, "; ".join(names) or "none", advice)


def _storage() -> Iterator[Finding]:
    from huggingface_hub import constants, get_token

    for topic, folder, variable in (
        ("Data", home(), "ANTIPHON_HOME"),
        ("Downloads", Path(constants.HF_HUB_CACHE), "HF_HOME"),
    ):
        existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        free = shutil.disk_usage(existing).free
        usable = os.access(existing, os.W_OK) and free > 2 * GB
        advice = "" if usable else f"It is read-only or nearly full. Set {variable} to another folder."
        yield Finding(topic, f"{folder}, {free / GB:.0f} GB free", advice)
    yield from _stored_work()
    if get_token():
        yield Finding("Token", "a Hugging Face token is set")
    else:
        advice = "Only PersonaPlex and Pocket TTS need one. Their first download says how to get it."
        yield Finding("Token", "none", advice)


def _stored_work() -> Iterator[Finding]:
    """The app deletes none of it by itself."""
    for name, what, advice in (
        ("history", "History", "Delete entries in the History tab."),
        ("books", "opened books", "Delete them in the Speak tab, under Your books."),
        ("unfinished", "unfinished runs of `speak -o`", "Run such a command again, or delete its folder."),
        ("voices", "saved voices", ""),
    ):
        if items := [*(folder := home() / name).glob("[!.]*")]:
            files = (file.stat() for file in folder.rglob("*") if file.is_file())
            # Links count once.
            size = sum({(file.st_dev, file.st_ino): file.st_size for file in files}.values())
            state = f"{size / 10**6:,.1f} MB of {what} ({len(items):,}) in {folder}"
            yield Finding("Stored", state, advice if size > GB else "")


def _defaults(engine: Engine) -> Iterator[Finding]:
    for job in engine.settings.jobs:
        spec, why = default_model(job, engine.settings)
        yield Finding("Default", f"{job} with {spec.name}", why)
