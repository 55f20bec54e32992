"""`doctor --verify` for the page: offering it once for each large model, and running it in the background."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Body

from speech.engine import Engine, Stream
from speech.errors import AntiphonError, BusyError
from speech.events import Event, Progress
from speech.models import catalogue
from speech.models.catalogue import ModelSpec
from speech.paths import home
from speech.server.page.routes import SignedIn
from speech.server.page.tickets import PREFIX


@dataclass
class Run:
    model: str = ""
    running: bool = False
    lines: list[str] = field(default_factory=list)  # of the report so far
    progress: str = ""
    error: str = ""  # why there is no verdict


class Checks:
    """One runs at a time. A public app's visitors are offered none, and cannot start one."""

    def __init__(self, engine: Engine, *, public: bool) -> None:
        self._engine, self._public, self._latest = engine, public, Run()
        self.router = APIRouter(prefix=PREFIX + "/checks")
        self.router.add_api_route("/offers", self._offers, methods=["POST"])
        if not public:
            self.router.add_api_route("", self._start, methods=["POST"])
            self.router.add_api_route("", self._state)

    def _offers(self, _: SignedIn) -> list[dict[str, str]]:
        """The large models in memory for which the check has never been offered."""
        offers, folder = [], home() / "checks-offered"
        for spec in () if self._public else map(catalogue.find, self._engine.loaded()):
            if spec.large:
                with suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
                    (folder / spec.name).touch(exist_ok=False)
                    offers.append({"model": spec.name, "title": spec.title})
        return offers

    async def _start(self, _: SignedIn, model: Annotated[str, Body(embed=True)]) -> Run:
        spec = catalogue.find(model)
        if not self._latest.running:
            self._latest = Run(spec.name, running=True)
            threading.Thread(target=self._check, args=(spec, self._latest), daemon=True).start()
        elif self._latest.model != spec.name:
            raise BusyError(f"{self._latest.model} is being checked. Try again when that is done.")
        return self._latest

    async def _state(self, _: SignedIn) -> Run:
        return self._latest

    def _check(self, spec: ModelSpec, run: Run) -> None:
        from speech.verify.report import Report  # it imports torch

        def follow(stream: Stream) -> Iterator[Event]:
            for event in stream:
                run.progress = event.text if isinstance(event, Progress) else ""
                yield event
            run.progress = ""

        try:
            for line in Report(self._engine, [spec], follow):
                run.lines.append(line)
        except AntiphonError as error:
            run.error = str(error)
        finally:
            run.running = False
