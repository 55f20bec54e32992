"""The owner's settings, and what follows for each model: its device, precision, memory and speed."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal, Self

from speech.engine import cost, hardware
from speech.engine.cost import Cost
from speech.errors import InputError
from speech.models import catalogue
from speech.models.catalogue import GB
from speech.models.chat import ChatChoice
from speech.models.spec import Job, ModelSpec
from speech.runtime.context import FRAME_SECONDS

QUANTIZED_BYTES = {"int8": 1.0, "int4": 0.5625}  # per weight, with the scales
VALUE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "float8": 1}
MEMORY_SHARE = 0.9  # of a card that models may fill; the rest is for CUDA, activations and a desktop
_log_once = cache(logging.getLogger(__name__).warning)


@dataclass(frozen=True)
class ModelSettings:
    folder: Path | None = None  # read instead of downloading
    device: str | None = None
    dtype: str | None = None
    slots: int | None = None  # streams at once; by default what fits in memory
    quantize: str | None = None  # "int8", "int4" or "none"; by default int8 if memory or time is short
    window: int | None = None  # frames that a call's attention reaches back
    cache_dtype: str | None = None
    kernels: Literal["auto", "on", "off"] = "auto"

    def __post_init__(self) -> None:
        for kind, name, known in (
            ("quantisation", self.quantize, (*QUANTIZED_BYTES, "none")),
            ("dtype", self.dtype, ("auto", "float32", "bfloat16", "float16")),
            ("cache dtype", self.cache_dtype, ("auto", *VALUE_BYTES)),
        ):
            if name not in (None, *known):
                raise InputError(f"There is no {kind} named {name!r}. Choose from: {', '.join(known)}.")
        for kind, count in (("--slots", self.slots), ("--window", self.window)):
            if count is not None and (type(count) is not int or count < 1):
                raise InputError(f"{kind} takes a whole number from 1 up, not {count!r}.")


def _listed_models() -> tuple[str, ...]:
    return tuple(os.environ.get("ANTIPHON_MODELS", "").replace(",", " ").split())


def _stated_capacity() -> float | None:
    stated = os.environ.get("ANTIPHON_CAPACITY")
    with suppress(ValueError):
        if not stated or float(stated) > 0:
            return float(stated) if stated else None
    raise InputError(f"ANTIPHON_CAPACITY takes a number above 0, not {stated!r}.")


@dataclass(frozen=True)
class Settings:
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    defaults: Mapping[str, str] = field(default_factory=dict)  # by job; the others follow the hardware
    approved: tuple[str, ...] = field(default_factory=_listed_models)  # may be downloaded without asking
    chat: ChatChoice | None = None  # of calls and minutes; by default the one that is chosen in the page
    common: ModelSettings = field(default_factory=ModelSettings)  # of those that are not in `models`
    jobs: tuple[Job, ...] = ("talk", "speak", "transcribe")  # that share memory, most important first
    capacity: float | None = field(default_factory=_stated_capacity)  # for live streams; else by the cores

    def of(self, model: str) -> ModelSettings:
        return self.models.get(model, self.common)

    def on_cpu(self) -> Self:
        models = {name: replace(chosen, device="cpu") for name, chosen in self.models.items()}
        return replace(self, models=models, common=replace(self.common, device="cpu"))


@dataclass(frozen=True)
class Fit:
    """One way to run a model. The figures are estimates."""

    device: hardware.Device
    needed: int
    available: int
    dtype: str = "float32"
    quantize: str | None = None
    cost: Cost | None = None  # unknown for most light models

    @property
    def fits(self) -> bool:
        return self.needed <= self.available

    @property
    def seconds(self) -> float:
        """For a frame of live audio."""
        return self.cost.live * FRAME_SECONDS if self.cost else 0

    @property
    def keeps_up(self) -> bool:
        return not self.cost or self.cost.keeps_up

    def speed(self, job: Job) -> str:
        if self.cost and job in ("talk", "chat"):
            return "should keep up in a call" if self.keeps_up else "too slow for a call"
        return str(self.cost or "made for a CPU")

    def __str__(self) -> str:
        verdict = "It fits" if self.fits else "It does not fit"
        precision = f" with {self.quantize} weights" if self.quantize else ""
        sizes = f"it needs {self.needed / GB:.1f} GB of memory, and {self.available / GB:.1f} GB are free"
        speed = "" if self.keeps_up else f" On {self.device.title} it would be too slow for live use."
        return f"{verdict}{precision}: {sizes}.{speed}"


def memory_needed(spec: ModelSpec, value_bytes: int = 2, quantize: str | None = None) -> int:
    """Of a large model with one stream. The catalogue's figure is for two bytes a value."""
    others = spec.memory_bytes / 2 - spec.linear_weights
    return int(others * value_bytes + spec.linear_weights * QUANTIZED_BYTES.get(quantize or "", value_bytes))


def _dtypes(spec: ModelSpec, asked: str | None, device: hardware.Device) -> list[str]:
    if device.name == "mps" and spec.needs_float32_on_mps:
        return ["float32"]
    if asked not in (None, "auto") and not (asked == "float16" and spec.overflows_float16):
        return [str(asked)]
    if device.index < 0 and device.name != "mps":
        return ["float32", "bfloat16"]  # the second only to fit
    if device.bfloat16:
        return ["bfloat16"]
    return ["float32", "bfloat16"] if spec.overflows_float16 else ["float16"]


def budget(device: hardware.Device) -> int:
    """Bytes for all of the app's models. What other programs use of a card is not available."""
    ours = hardware.usable_memory(device.name) if device.index >= 0 else device.memory
    return min(ours, int(MEMORY_SHARE * device.memory))


def candidates(spec: ModelSpec, chosen: ModelSettings, available: int | None = None) -> list[Fit]:
    """The allowed ways: those that fit, and of those the ones that keep up, first. Ties go to precision."""
    device = hardware.find(chosen.device)
    available = budget(device) if available is None else min(available, int(MEMORY_SHARE * device.memory))
    dtypes = _dtypes(spec, chosen.dtype, device)
    if not spec.large:
        return [
            Fit(
                hardware.find("cpu"), spec.memory_bytes, available, dtypes[0], None, cost.of_light_model(spec)
            )
        ]
    scale = 1.0
    if chosen.folder:  # which may hold a checkpoint of another size
        files = (chosen.folder / name for name in spec.files)
        scale = sum(file.stat().st_size for file in files if file.exists()) / spec.download_bytes
    kinds = [None if chosen.quantize == "none" else chosen.quantize] if chosen.quantize else [None, "int8"]
    frames = min(chosen.window / spec.window, 1) if chosen.window and spec.window else 1
    fits = []
    for dtype, quantize in product(dtypes, kinds):
        size = VALUE_BYTES[dtype]
        slot = spec.cache_values * frames * VALUE_BYTES.get(chosen.cache_dtype or "", size)
        weights = memory_needed(spec, size, quantize) - spec.cache_values * size
        needed = scale * (weights + slot * (chosen.slots or 1))
        read, cache_read = QUANTIZED_BYTES.get(quantize or "", size), slot
        if device.name == "cpu":  # it is bound by arithmetic, which narrow values do not speed up
            read, cache_read = VALUE_BYTES["float32"], spec.cache_values * frames * VALUE_BYTES["float32"]
        elif quantize == "int8" and (chosen.kernels == "off" or device.without_kernels):
            read += 2 * size  # it writes a wide copy of the weights, and reads that
        speed = cost.of_large_model(scale * (spec.linear_weights * spec.passes * read + cache_read), device)
        fits.append(Fit(device, int(needed), available, dtype, quantize, speed))
    return sorted(fits, key=lambda fit: (max(fit.needed - available, 0), not fit.keeps_up))


def downloaded(spec: ModelSpec, settings: Settings) -> bool:
    """Whether it loads without a download. Reads the disk."""
    from speech.hub import downloads

    return bool(settings.of(spec.name).folder or not spec.repo or downloads.cached(spec.repo, spec.files))


def _pinned(job: Job) -> ModelSpec | None:
    names = os.environ.get("ANTIPHON_LIGHT_MODELS", "").replace(",", " ").split()
    return next((spec for spec in map(catalogue.find, names) if spec.job == job), None)


def light_default(job: Job, settings: Settings) -> ModelSpec:
    """The owner's, else the last light model that is downloaded and `preferred`, else the first. Blocks."""
    if pinned := _pinned(job):
        return pinned
    first, *others = (spec for spec in catalogue.specs(job) if not spec.large)
    better = (
        spec for spec in others[::-1] if spec.preferred and downloaded(spec, settings) and spec.preferred()
    )
    return next(better, first)


def default_model(job: Job, settings: Settings) -> tuple[ModelSpec, str]:
    """The owner's choice, else the large model where it fits and keeps up, else the light one and why."""
    if chosen := settings.defaults.get(job):
        return catalogue.find(chosen, job), ""
    large, light = catalogue.specs(job)[0], light_default(job, settings)
    device = hardware.find(settings.of(large.name).device)
    cards = [device] if device.index >= 0 else hardware.cards()
    if cards and not any(card.supported for card in cards):
        why = f"This build of torch has no code for {cards[0].title}."
    elif device.index < 0:
        why = f"{large.title} is made for an NVIDIA or AMD card, and would run on {device.title}."
    elif (fit := candidates(large, settings.of(large.name))[0]).fits and fit.keeps_up:
        return large, ""
    else:
        why = f"{large.title} is too much for this card as it is now. {fit}"
    return light, why


def chat_model(name: str | None, settings: Settings) -> ModelSpec:
    """The model of this name, else the most capable that is downloaded and keeps up. Blocks."""
    named = catalogue.find(name, "chat") if name else _pinned("chat")
    present = [named] if named else [spec for spec in catalogue.specs("chat") if downloaded(spec, settings)]
    for spec in sorted(present, key=lambda spec: -spec.parameters):
        variant = catalogue.find(spec.on_gpu) if spec.on_gpu else spec
        if variant.large and _suits_card(variant, settings):
            return variant
    return named or light_default("chat", settings)


def _suits_card(chat: ModelSpec, settings: Settings) -> bool:
    """It keeps up on a GPU, and fits there beside the other jobs' models."""
    fit = candidates(chat, settings.of(chat.name))[0]
    if fit.device.name == "cpu" or not (fit.device.supported and fit.fits and fit.keeps_up):
        return False
    return "talk" not in settings.jobs or bool(plan(chat, settings))


def _resident(job: Job, settings: Settings) -> ModelSpec:
    """The model that takes a job's memory. The cascade's is its chat model."""
    spec = default_model(job, settings)[0]
    if spec.turn_based and isinstance(settings.chat, str | None):
        return chat_model(settings.chat, settings)
    return spec


def announced_default(job: Job, settings: Settings) -> ModelSpec:
    """Logs why it is the light model, unless the machine simply has no card."""
    spec, why = default_model(job, settings)
    if why and (settings.common.device or hardware.cards()):
        _log_once(f"The default is {spec.title}. {why}")
    return spec


def plan(spec: ModelSpec, settings: Settings) -> dict[str, int]:
    """Bytes for a model and the other jobs' large ones on its device; empty if they must take turns."""
    device = hardware.find(settings.of(spec.name).device)
    own_job, ways = "talk" if spec.job == "chat" else spec.job, {}
    for job in settings.jobs if spec.large and own_job in settings.jobs else ():
        model = spec if job == own_job else _resident(job, settings)
        if model.large and (fits := candidates(model, settings.of(model.name)))[0].device == device:
            ways[model.name] = [fit.needed for fit in fits if fit.seconds <= fits[0].seconds]
    room = budget(device)
    together = (sizes for sizes in product(*ways.values()) if sum(sizes) <= room)
    return dict(zip(ways, next(together, ()), strict=False))
