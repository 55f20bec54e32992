"""What is known of a model before it is loaded: its files, its costs and what it can do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from speech.models.presets import Presets

Job: TypeAlias = Literal["talk", "speak", "transcribe", "chat", "embed", "codec", "diarize", "endpoint"]


@dataclass(frozen=True)
class ExtraFiles:
    """Small files that a model's loader fetches from another repository."""

    repo: str
    revision: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    job: Job
    title: str
    loader: str  # "module:function", a `contracts.Loader`. Empty for a pipeline of its `parts`
    licence: str
    summary: str = ""  # a few plain words on what it is good for, or on what a helper does
    parts: tuple[str, ...] = ()  # other models that it borrows by default
    options: frozenset[str] = frozenset()  # the `per_model` options that it supports
    # Once it is downloaded, a light model replaces its job's light default if this says so. It may block.
    preferred: Callable[[], bool] | None = None

    # Its files
    repo: str = ""
    revision: str = ""  # the commit to download; by default the newest
    files: Sequence[str] = ()  # all that loading needs, and all that is downloaded
    extra_files: tuple[ExtraFiles, ...] = ()
    download_bytes: int = 0

    # What it takes to run
    large: bool = False  # a torch network that is meant for a GPU
    memory_bytes: int = 0  # loaded with one stream; a large model's in 16 bits
    linear_weights: int = 0  # how many weights `--quantize` shrinks
    passes: float = 1  # how often it reads those for 80 ms of audio
    cache_values: int = 0  # in a stream's full attention cache, which `--cache-dtype` narrows
    window: int = 0  # frames in that cache, if `--window` shortens it
    # A light model's seconds of work for a second of audio, on the reference core of `machine.speed`:
    recording_cost: float = 0
    live_cost: float = 0
    overflows_float16: bool = False
    needs_float32_on_mps: bool = False

    # What it can do
    voices: Presets = field(default_factory=Presets)
    languages: frozenset[str] = frozenset()  # where that does not depend on the voice; empty if unknown
    turn_based: bool = False  # a call has turns and a chat model, takes commands, and may run unclocked
    resumable: bool = False  # a stored call can be continued
    translates: bool = False  # speech into English text
    clones: bool = False  # a saved voice
    matches_voices: bool = False  # a preset is moved toward a saved voice's pitch and timbre
    invents_voices: bool = False  # given none, it makes one up, and another for each piece
    packs_sentences: bool = False  # short sentences are spoken together, and a piece ends with a stop
    autoregressive: bool = False  # a take can run on or stop early, and is then made again
    phonemizes: bool = False  # a voice reads one language, and no words in other scripts
    sound_tags: str = ""  # which of `speech.text.tags.KEPT` it performs, such as [breath]
    misreads_kanji: bool = False  # as Chinese
    parameters: float = 0  # of a chat model, which decide how far it is trusted; 0 if unknown
    on_gpu: str = ""  # the large model that runs this light one's weights where a card has room

    @property
    def label(self) -> str:
        """For a list to choose from."""
        return f"{self.title} · {self.summary}" if self.summary else self.title

    @property
    def helper(self) -> bool:
        """Only another model or a job borrows it: no request names it as its `model`."""
        return self.job not in ("talk", "speak", "transcribe")

    @property
    def presets(self) -> tuple[str, ...]:
        """The names of the voices that come with its own files. The first is the default."""
        return tuple(preset.name for preset in self.voices.listed if not preset.files)
