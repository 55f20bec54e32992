"""The flags that the subcommands share: a job's options, its voice and its model."""

import os
from argparse import SUPPRESS, Action, ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from speech.audio.decode import AudioFile
from speech.engine import Engine, ModelSettings, Settings
from speech.engine.fit import announced_default, chat_model
from speech.errors import InputError
from speech.library import chat_server
from speech.library.visitors import owner
from speech.models import catalogue
from speech.models.chat import ChatChoice
from speech.models.spec import Job
from speech.options import Options

# By their field of `ModelSettings`: the value's name, and the help.
PLACEMENT_FLAGS = {
    "device": ("DEVICE", "cpu, cuda, cuda:1 or mps"),
    "dtype": ("DTYPE", "float32, bfloat16 or float16"),
    "quantize": ("KIND", "int8, int4 or none (default: int8 if memory or time is short)"),
    "cache_dtype": ("DTYPE", "of the attention cache: float8 halves it"),
    "window": ("FRAMES", "how far back a call remembers, at 12.5 frames a second"),
    "slots": ("COUNT", "streams at once (default: what fits in memory)"),
}


def add_model_arguments(parser: ArgumentParser, window: bool = False) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", help="by default the large one where it keeps up, else the light one")
    add_placement_arguments(group, window)


def add_placement_arguments(group: _ArgumentGroup, window: bool) -> None:
    text = "read the model from here, or with a NAME such as speakers, a model that it uses"
    group.add_argument("--model-dir", action="append", default=[], metavar="[NAME=]FOLDER", help=text)
    for name, (value, text) in PLACEMENT_FLAGS.items():
        if name != "slots" and (window or name != "window"):
            group.add_argument(f"--{name.replace('_', '-')}", metavar=value, help=text)
    group.add_argument("--yes", action="store_true", help="agree to a download over 2 GB")


def add_chat_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the chat model (a server's key is read from ANTIPHON_CHAT_KEY)")
    group.add_argument("--chat-url", metavar="URL", help="such as http://localhost:11434/v1 for Ollama")
    names = ", ".join(spec.name for spec in catalogue.specs("chat"))
    text = f"{names}, or a repository on Hugging Face; with --chat-url, the server's model"
    group.add_argument("--chat-model", metavar="NAME", help=text)
    group.add_argument("--chat-options", metavar="JSON", help='further fields, such as {"max_tokens": 200}')


def chat_endpoint(arguments: Namespace) -> ChatChoice | None:
    return chat_server.named(
        *(getattr(arguments, f"chat_{name}", None) for name in ("url", "model", "options"))
    )


def model_settings(words: Mapping[str, Any], folder: Path | None = None) -> ModelSettings:
    """From the values of `PLACEMENT_FLAGS` as they were typed."""
    given = {name: words[name] for name in PLACEMENT_FLAGS if words.get(name) is not None}
    given |= {name: int(given[name]) for name in ("window", "slots") if given.get(name, "").isdecimal()}
    return ModelSettings(folder, **given)


def open_engine(arguments: Namespace, job: Job) -> Engine:
    """An engine for this job alone, whose default is the model that the flags describe."""
    settings = Settings(chat=chat_endpoint(arguments), common=model_settings(vars(arguments)), jobs=(job,))
    spec = catalogue.find(arguments.model, job) if arguments.model else announced_default(job, settings)
    folders = dict(_named_folder(value, spec.name) for value in arguments.model_dir)
    if spec.name in folders and not spec.repo:
        raise InputError(
            f"The {spec.name} has no folder of its own. Say with --model what --model-dir holds."
        )
    models = {name: replace(settings.common, folder=folders.get(name)) for name in (spec.name, *folders)}
    chat = [chat_model(settings.chat, settings).name] if isinstance(settings.chat, str) else []
    approved = (spec.name, *chat, *catalogue.CATALOGUE) if arguments.yes else settings.approved
    return Engine(replace(settings, models=models, defaults={job: spec.name}, approved=approved))


def _named_folder(value: str, default: str) -> tuple[str, Path]:
    """An `=` belongs to the folder's own name, unless a listed model's name stands before it."""
    name, named, folder = value.partition("=")
    return (
        (name, Path(folder).expanduser()) if named and name in catalogue.CATALOGUE else (default, Path(value))
    )


def add_options(parser: ArgumentParser, request: type[Options], but: Container[str] = ()) -> None:
    """A flag for each option that the request declares."""
    for name, option in request.declared().items():
        if name in but:
            continue
        flag, text = option.flag or f"--{name.replace('_', '-')}", option.help or f"{option.label}."
        if option.counted:
            text += f" Give {option.metavar} if you know it."
            parser.add_argument(
                flag,
                dest=name,
                action=_Counted,
                nargs="?",
                default=SUPPRESS,
                metavar=option.metavar,
                help=text,
            )
            continue
        if option.type is bool:
            action = "store_false" if option.default else "store_true"
            parser.add_argument(flag, dest=name, action=action, default=SUPPRESS, help=text)
            continue
        if option.limits and option.type is not str:
            default = "" if option.default is None else f"; by default {option.default}"
            text += " From {} to {}{}.".format(*option.limits, default)
        metavar = option.metavar or {int: "N", float: "X", str: "TEXT"}[option.type]
        parser.add_argument(flag, dest=name, type=option.type, default=SUPPRESS, metavar=metavar, help=text)


class _Counted(Action):
    """A switch that may take a number. Any other word after it is left in `uncounted`, as it is a file."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, word: Any, flag: str | None = None
    ) -> None:
        is_number = bool(word) and word.removeprefix("-").isdecimal()
        setattr(namespace, self.dest, int(word) if is_number else True)
        namespace.uncounted = [word] if word and not is_number else []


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
