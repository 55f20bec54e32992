"""Following a stream in a terminal: progress, notices and the question of a large download."""

import sys
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as ProgressBar

from speech.engine import Engine, Stream
from speech.errors import ConsentError, InputError
from speech.events import Event, Notice, Progress, Ready
from speech.jobs.request import Caller
from speech.runtime.context import Out

Asked = TypeVar("Asked")


def warn(text: object) -> None:
    print(f"warning: {text}", file=sys.stderr)


class Running(Generic[Out]):
    """A job's events. It is started again if the user has to agree to a download first."""

    def __init__(
        self, job: Callable[[Engine, Asked, Caller], Stream[Out]], engine: Engine, request: Asked
    ) -> None:
        self._start = lambda consent: job(engine, request, Caller(consent=consent))
        self.stream = self._start(False)

    def __iter__(self) -> Iterator[Event]:
        try:
            yield from shown(self.stream)
        except ConsentError as error:
            _ask(error)
            self.stream = self._start(True)
            yield from shown(self.stream)

    def result(self) -> Out:
        for _ in self:
            pass
        return self.stream.result()


def _ask(error: ConsentError) -> None:
    if not sys.stdin.isatty():
        raise InputError(f"{error} Or add --yes.") from error
    print(f"{error.situation} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was downloaded. Choose a light model with --model.") from error


def download(engine: Engine, model: str, consent: bool) -> None:
    Running(
        lambda engine, name, caller: engine.download(name, consent or caller.consent), engine, model
    ).result()


def shown(stream: Stream) -> Iterator[Event]:
    """Its progress and notices go to standard error, and its other events to the caller.

    In a terminal, progress is a bar, which goes at `Ready` and at the end. A log gets each tenth of the way.
    """
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = ProgressBar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, logged = bar.add_task(""), None
    try:
        for event in stream:
            if isinstance(event, Progress):
                if sys.stderr.isatty():
                    bar.tasks[0].total = None if event.fraction is None else 1  # None makes it pulse
                    bar.update(task, completed=event.fraction or 0, description=event.text)
                    bar.start()
                elif event.stage != logged:
                    logged = event.stage
                    share = "" if event.fraction is None else f" ({event.fraction:.0%})"
                    print(event.text + share, file=sys.stderr, flush=True)
                continue
            if isinstance(event, Ready):
                bar.live.stop()
            if isinstance(event, Notice):
                print(f"{'warning' if event.warning else 'note'}: {event.text}", file=sys.stderr)
            else:
                yield event
    finally:
        stream.cancel()
        bar.live.stop()
