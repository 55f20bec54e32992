"""What a model may be told for one stream. The requests in `speech.jobs` extend these."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

from speech.errors import InputError
from speech.events import Pcm
from speech.options import Options, option

MAX_PERSONA_CHARACTERS = 4000
MAX_TOP_K = 512
MAX_SEED = 2**53
DEFAULT_PERSONA = "You are a friendly assistant. You answer questions clearly and briefly."
# What that default means for PersonaPlex: the one assistant prompt that NVIDIA trained it on.
PERSONAPLEX_PERSONA = (
    "You are a wise and friendly teacher. Answer questions or provide advice in a clear and engaging way."
)


@dataclass(frozen=True, eq=False)
class Reference:
    """A voice given by a clip."""

    pcm: Pcm
    sample_rate: int
    transcript: str | None = None  # only one that is known to be right: a wrong one spoils a clone
    cache: Path | None = None  # a saved voice's folder for what models derive from the clip

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the clip or its transcript does."""
        digest = hashlib.sha256(self.pcm.tobytes())
        digest.update(f"{self.sample_rate} {self.transcript}".encode())
        return digest.hexdigest()[:16]


Voice: TypeAlias = str | Reference | None  # a preset's name, a clip, or the model's default
Arrays: TypeAlias = dict[str, NDArray[Any]]  # what a model derives from a `Reference`


@dataclass(frozen=True)
class Sampling:
    temperature: float  # 0 always takes the likeliest token
    top_k: int


@dataclass(frozen=True)
class ChatEndpoint:
    """A server with OpenAI's chat API. Only the owner names one: never take it from a request."""

    url: str  # the part before /chat/completions
    model: str
    key: str | None = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)  # further fields of a request. None omits one

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://[^\s/]\S*", self.url, re.IGNORECASE):
            raise InputError("A chat server's address looks like http://localhost:11434/v1.")
        if self.key and not re.fullmatch(r"[!-~]+", self.key):
            raise InputError("The chat server's key holds a space or a character that no key has.")
        if own := {"messages", "stream"} & self.options.keys():
            raise InputError(f"The chat options cannot set {min(own)!r}, which the call sets itself.")

    def same_address(self, other: "ChatEndpoint") -> bool:
        return self.url.rstrip("/") == other.url.rstrip("/")


_TEMPERATURE: dict[str, Any] = {"limits": (0, 2), "step": 0.05, "per_model": True}
_TOP_K: dict[str, Any] = {"limits": (1, MAX_TOP_K), "per_model": True}
_SEED: dict[str, Any] = {"help": "Makes the result repeatable.", "limits": (0, MAX_SEED), "per_model": True}


@dataclass(frozen=True)
class TalkOptions(Options):
    persona: str = option(
        DEFAULT_PERSONA,
        "Persona",
        "Who the agent is: a description, or a saved persona's name.",
        limits=(0, MAX_PERSONA_CHARACTERS),
    )
    voice: Voice = None
    language: str | None = option(
        None, "Language", "A code such as en or de, for both sides.", metavar="CODE", per_model=True
    )
    greeting: str | None = option(
        None, "Greeting", "The agent speaks first, with these words.", limits=(0, 1000), per_model=True
    )
    patience: float = option(
        0.5,
        "Patience",
        "The least pause, in seconds, that ends your turn.",
        metavar="SECONDS",
        limits=(0, 10),
        step=0.1,
        per_model=True,
    )
    synthesizer: str | None = option(
        None, "Speaks with", "The speech model. By default the voice's own.", metavar="NAME", per_model=True
    )
    transcriber: str | None = option(
        "auto",
        "Writes your words with",
        "A transcription model, auto or none.",
        metavar="NAME",
        per_model=True,
    )
    text_temperature: float = option(0.7, "Text temperature", **_TEMPERATURE)
    text_top_k: int = option(25, "Text top-k", **_TOP_K)
    audio_temperature: float = option(0.8, "Audio temperature", **_TEMPERATURE)
    audio_top_k: int = option(250, "Audio top-k", **_TOP_K)
    seed: int | None = option(None, "Seed", **_SEED)
    restore_prompt: bool = option(
        True,
        "Keep voice and persona in long calls",
        "Voice and persona are pinned in the model's window, or else slide out as in the publisher's code.",
        flag="--no-restore",
        per_model=True,
    )
    interruptible: bool = option(True, "Stop speaking when I speak", per_model=True)
    # The job sets the rest.
    earlier_tokens: NDArray[Any] | None = field(default=None, compare=False)  # `Tokens`, [frames, ids]
    raw_voice: bool = False  # all of a clip goes into the prompt, however long it is

    @property
    def text_sampling(self) -> Sampling:
        return Sampling(self.text_temperature, self.text_top_k)

    @property
    def audio_sampling(self) -> Sampling:
        return Sampling(self.audio_temperature, self.audio_top_k)


@dataclass(frozen=True)
class SpeakOptions(Options):
    voice: Voice = None
    language: str | None = option(
        None, "Language", "A code such as en or de. By default it is detected.", metavar="CODE"
    )
    style: str | None = option(
        None, "Style", "A description of the voice or of the delivery.", limits=(0, 4096), per_model=True
    )
    speed: float = option(1.0, "Speed", limits=(0.25, 4), step=0.05)
    seed: int | None = option(None, "Seed", **_SEED)
    guidance: float | None = option(
        None, "Guidance", "Higher keeps closer to text and voice.", limits=(0, 10), step=0.1, per_model=True
    )
    steps: int | None = option(
        None, "Steps", "Of the flow solver: more is finer and slower.", limits=(1, 100), per_model=True
    )
    raw: bool = option(False, "Raw", "Leave text, voice and output as they are, and speak in one piece.")
    live: bool = True  # somebody listens while it is made, so a quick start counts for more than a retry
    opening: bool = True  # no earlier piece is playing while this one is made


@dataclass(frozen=True)
class TranscribeOptions(Options):
    language: str | None = option(
        None,
        "Language",
        "A code such as en or de. By default it is detected.",
        metavar="CODE",
        per_model=True,
    )
    delay_ms: int | None = option(
        None,
        "Delay",
        "How far the model listens ahead. Longer is more accurate.",
        flag="--delay",
        metavar="MS",
        per_model=True,
    )
    word_times: bool = True  # False allows rough times, where exact ones cost extra
    vocabulary: str | None = option(
        None, "Vocabulary", "Names and terms that may come up.", limits=(0, 4096), per_model=True
    )
    translate: bool = option(False, "Translate into English", "Write English, whatever is spoken.")
    expected_language: str | None = None  # an unsure guess gives way to it. By default the system's
