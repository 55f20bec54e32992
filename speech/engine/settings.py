"""What the owner of an engine decides. Callers of a stream decide only its options."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from speech.engine.fit import QUANTIZED_BYTES
from speech.errors import InputError
from speech.models.options import ChatEndpoint


@dataclass(frozen=True)
class ModelSettings:
    folder: Path | None = None  # read instead of downloading
    device: str | None = None
    dtype: str | None = None
    slots: int | None = None  # streams at once; by default what fits in memory
    quantize: str | None = None  # "int8", "int4" or "none"; by default only if memory is short
    window: int | None = None  # frames that a call's attention reaches back
    cache_dtype: str | None = None
    kernels: Literal["auto", "on", "off"] = "auto"

    def __post_init__(self) -> None:
        if self.quantize not in (None, "none", *QUANTIZED_BYTES):
            raise InputError(f"There is no quantisation named {self.quantize!r}. Choose int8, int4 or none.")


def _listed_models() -> tuple[str, ...]:
    return tuple(os.environ.get("ANTIPHON_MODELS", "").replace(",", " ").split())


@dataclass(frozen=True)
class Settings:
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    defaults: Mapping[str, str] = field(default_factory=dict)  # by job; the others follow the hardware
    approved: tuple[str, ...] = field(default_factory=_listed_models)  # may be downloaded without asking
    chat: ChatEndpoint | None = None  # replaces the cascade's own chat model

    def of(self, model: str) -> ModelSettings:
        return self.models.get(model, ModelSettings())
