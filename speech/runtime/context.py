"""What the engine lends to a stream.

A stream is a coroutine on the engine thread's event loop, so its state is its local variables and
cancelling it runs its `finally` blocks. It must never block: torch work goes through `step` or
`join_batch`, other computing through `work`, and calls that only wait through `io`.
"""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Literal, ParamSpec, Protocol, TypeVar

from speech.events import Event

FRAME_SECONDS = 0.08
CALL_RATE = 24_000  # of both sides of every conversation
CALL_FRAME = 1920

P = ParamSpec("P")
In = TypeVar("In")
Out = TypeVar("Out")
Model = TypeVar("Model")


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Context(Protocol):
    """One stream's access to the engine."""

    async def emit(self, event: Event) -> None:
        """Hand an event to the caller. Waits while the caller's queue is full."""

    async def work(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        """Compute on a worker, when it is this stream's turn. It must not touch the GPU.

        A call cannot be cut short, and others queue behind it: keep it to a second or two.
        """

    async def io(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        """Run a call that only waits, for the network, the disk or a lock. It starts at once."""

    async def step(self, call: Callable[P, Out], *args: P.args, **kwargs: P.kwargs) -> Out:
        """Run one short piece of torch work in the time that live streams leave over."""

    def join_batch(
        self,
        batch: Callable[[list[In]], Sequence[Out]],
        *,
        live: bool = False,
        stage_of: Callable[[In], Hashable] | None = None,
    ) -> AbstractContextManager[Callable[[In], Awaitable[Out]]]:
        """Join the streams that advance together through `batch`, which gives one result per item.

        A live member advances once per frame and goes before all other work. Joining raises
        `BusyError` if that would make the others late. Where some of the steps take far longer than others,
        `stage_of` tells their items apart, so that a long one is not started in a short gap.
        """

    def borrow(self, model: str | Named, kind: type[Model]) -> AbstractAsyncContextManager[Model]:
        """A model, by its name or its `ModelSpec`, kept in memory meanwhile. `kind` is its contract or class.

        A loader may borrow only light ones.
        """

    def reserve(self, model: Named) -> AbstractContextManager[None]:
        """Room for a light model that runs live beside the stream's own. Raises `BusyError` without it."""

    async def light_default(self, job: Literal["speak", "transcribe", "chat"]) -> str:
        """The name of the best light model for a job among those that are downloaded, or the basic one."""

    async def fetch(self, repo: str, files: Sequence[str], name: str = "", size: int = 0) -> Path:
        """The folder with these files of a Hugging Face repository, downloaded under `name` if need be."""
