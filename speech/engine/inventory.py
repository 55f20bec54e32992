"""The models on this machine: their state, their downloads and their removal."""

import threading
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from speech.engine.engine import Engine
from speech.engine.fit import Fit
from speech.engine.stream import Stream
from speech.errors import AntiphonError, BusyError, InputError
from speech.events import Progress
from speech.hub import conversion, downloads
from speech.models import catalogue
from speech.models.catalogue import CATALOGUE
from speech.models.spec import ModelSpec

Files: TypeAlias = Literal["not downloaded", "partly downloaded", "downloaded", "in your folder"]


@dataclass(frozen=True)
class Status:
    spec: ModelSpec
    download_bytes: int  # 0 for a repository outside the catalogue
    files: Files
    loaded: bool
    fit: Fit

    @property
    def missing(self) -> bool:
        return self.files in ("not downloaded", "partly downloaded")

    @property
    def removable(self) -> bool:
        return bool(self.spec.repo) and self.files in ("partly downloaded", "downloaded")

    @property
    def verdict(self) -> str:
        if not self.fit.fits:
            return "does not fit"
        return f"fits as {self.fit.quantize}" if self.fit.quantize else "fits"


def survey(engine: Engine) -> list[Status]:
    """The catalogue, then any other model that the engine uses. Blocks, and imports torch."""
    loaded = engine.loaded()
    names = dict.fromkeys([*CATALOGUE, *engine.settings.defaults.values(), *loaded])
    return [_status(engine, catalogue.find(name), loaded) for name in names]


def remove(engine: Engine, model: str) -> None:
    """Unload a model, and delete its download and its conversion. What a sibling needs stays."""
    spec = catalogue.find(model)
    if not spec.repo:
        raise InputError(f"The {spec.name} has no files of its own. Its parts are {', '.join(spec.parts)}.")
    files = _files(engine, spec)
    if files in ("not downloaded", "in your folder"):
        raise InputError(f"There is nothing to remove: {spec.name} is {files}.")
    engine.unload(spec.name)
    for folder in downloads.revisions(spec.repo):
        conversion.forget(folder)
    downloads.remove(spec.repo, keep=_needed_by_siblings(spec))


def _status(engine: Engine, spec: ModelSpec, loaded: list[str]) -> Status:
    """A model without files of its own is the sum of its parts."""
    members = [catalogue.find(part) for part in spec.parts if not spec.repo] or [spec]
    fits = [engine.fit(member.name) for member in members]
    states = {_files(engine, member) for member in members}
    whole = states <= {"downloaded", "in your folder"}
    return Status(
        spec,
        sum(member.download_bytes for member in members),
        states.pop() if len(states) == 1 else "downloaded" if whole else "partly downloaded",
        all(member.name in loaded for member in members),
        replace(fits[0], needed=sum(fit.needed for fit in fits)),
    )


def _files(engine: Engine, spec: ModelSpec) -> Files:
    if engine.settings.of(spec.name).folder:
        return "in your folder"
    if not spec.repo or downloads.cached(spec.repo, spec.files):
        return "downloaded"
    begun = downloads.present(spec.repo) - _needed_by_siblings(spec) or downloads.partial_files(spec.repo)
    return "partly downloaded" if begun else "not downloaded"


def _needed_by_siblings(spec: ModelSpec) -> set[str]:
    """The files of the other downloaded models that come from the same repository."""
    siblings = (other for other in CATALOGUE.values() if other.repo == spec.repo and other != spec)
    return {name for other in siblings if downloads.cached(other.repo, other.files) for name in other.files}


class Downloads:
    """Downloads that go on in the background, by model. Safe to use from any thread."""

    def __init__(self, engine: Engine) -> None:
        self.progress: dict[str, Progress] = {}  # of those that are running
        self.failures: dict[str, AntiphonError] = {}
        self._engine = engine
        self._streams: dict[str, Stream] = {}
        self._lock = threading.Lock()

    def start(self, model: str) -> None:
        """Asking for a model by name is consent."""
        with self._lock:
            if model in self._streams:
                return
            stream = self._streams[model] = self._engine.download(model, consent=True)
            self.progress[model] = Progress("Starting")
            self.failures.pop(model, None)
        threading.Thread(target=self._follow, args=(model, stream), daemon=True).start()

    def cancel(self, model: str) -> None:
        if stream := self._streams.get(model):
            stream.cancel()

    def remove(self, model: str) -> None:
        for name in self.progress.copy():
            if model in (name, *catalogue.find(name).parts):
                raise BusyError(f"{name} is being downloaded. Cancel that first.")
        remove(self._engine, model)
        self.failures.pop(model, None)

    def _follow(self, model: str, stream: Stream) -> None:
        try:
            for event in stream:
                if isinstance(event, Progress):
                    self.progress[model] = event
        except AntiphonError as error:
            self.failures[model] = error
        finally:
            with self._lock:
                del self._streams[model], self.progress[model]
