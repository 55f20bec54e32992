"""The flags that the subcommands share: a job's options, its voice and its model."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Container
from pathlib import Path
from typing import Any

from speech.audio.decode import AudioFile
from speech.engine import Engine, ModelSettings, Settings, hardware
from speech.errors import InputError
from speech.library.visitors import owner
from speech.models import catalogue
from speech.models.catalogue import Job
from speech.models.options import ChatEndpoint
from speech.options import Options


def add_model_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help="by default the large one on a GPU, else the light one")
    add_placement_arguments(group)


def add_placement_arguments(group: _ArgumentGroup) -> None:
    group.add_argument("--model-dir", type=Path, metavar="FOLDER", help="read the model from here")
    group.add_argument("--device", help="cpu, cuda, cuda:1 or mps")
    group.add_argument("--dtype", help="float32, bfloat16 or float16")
    group.add_argument("--quantize", help="int8, int4 or none (default: only if memory is short)")
    group.add_argument("--yes", action="store_true", help="agree to a download over 2 GB")


def add_chat_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the cascade's chat model (a key is read from ANTIPHON_CHAT_KEY)")
    group.add_argument("--chat-url", metavar="URL", help="such as http://localhost:11434/v1 for Ollama")
    group.add_argument("--chat-model", metavar="NAME", help="the model to ask for at that address")


def chat_endpoint(arguments: Namespace) -> ChatEndpoint | None:
    url, model = getattr(arguments, "chat_url", None), getattr(arguments, "chat_model", None)
    if bool(url) != bool(model):
        raise InputError("--chat-url and --chat-model go together.")
    return ChatEndpoint(url, model, os.environ.get("ANTIPHON_CHAT_KEY")) if url and model else None


def open_engine(arguments: Namespace, job: Job) -> Engine:
    """An engine whose default for `job` is the model that the flags describe."""
    entry = catalogue.find(arguments.model, job) if arguments.model else hardware.default_model(job)
    model = ModelSettings(arguments.model_dir, arguments.device, arguments.dtype, quantize=arguments.quantize)
    approved = (entry.name, *catalogue.CATALOGUE) if arguments.yes else Settings().approved
    if model.folder and not entry.repo:
        raise InputError(
            f"The {entry.name} has no folder of its own. Say with --model what --model-dir holds."
        )
    return Engine(Settings({entry.name: model}, {job: entry.name}, approved, chat_endpoint(arguments)))


def add_options(parser: ArgumentParser, request: type[Options], but: Container[str] = ()) -> None:
    """A flag for each option that the request declares."""
    for name, option in request.declared().items():
        if name in but:
            continue
        flag, text = option.flag or f"--{name.replace('_', '-')}", option.help or f"{option.label}."
        if option.type is bool:
            action = "store_false" if option.default else "store_true"
            parser.add_argument(flag, dest=name, action=action, default=SUPPRESS, help=text)
            continue
        if option.limits and option.default is not None and option.type is not str:
            text += " From {} to {}; by default {}.".format(*option.limits, option.default)
        metavar = option.metavar or {int: "N", float: "X", str: "TEXT"}[option.type]
        parser.add_argument(flag, dest=name, type=option.type, default=SUPPRESS, metavar=metavar, help=text)


def given_options(arguments: Namespace, request: type[Options]) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in request.declared()}


def add_voice_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--voice", metavar="V", help="a preset, a saved voice or an audio file")


def given_voice(arguments: Namespace) -> dict[str, Any]:
    """The request's `voice` or `clip`: a saved voice, an audio file or a preset, in that order."""
    voice = arguments.voice
    saved = voice and voice in owner().voices
    # No preset has a dot or a folder in its name, so a mistyped path gets the right error.
    if voice and not saved and ("." in voice or Path(voice).name != voice or os.path.isfile(voice)):  # noqa: PTH113
        return {"clip": AudioFile(voice)}
    if not saved and getattr(arguments, "ref_text", None):
        raise InputError("--ref-text says what is said in a clip: give a file or a saved voice with --voice.")
    return {"voice": voice or None}
