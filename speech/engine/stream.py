"""The caller's end of one piece of work on the engine."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, Generic, Self

import numpy as np

from speech.commands import Command
from speech.engine.intake import Microphone
from speech.errors import AntiphonError, InputError, ModelError
from speech.events import Event, Pcm
from speech.runtime.context import Out

logger = logging.getLogger(__name__)
QUEUED_EVENTS = 256


class EventQueue:
    """A bounded queue of events, from the engine's event loop to any thread or any other loop."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: deque[Event] = deque()
        self._closed = False
        self._lock = threading.Lock()
        self._watchers: list[Future[None]] = []  # all woken by any change

    async def put(self, item: Event) -> None:
        while change := self._try_put(item):
            await asyncio.wrap_future(change)

    def offer(self, item: Event) -> None:
        """Put an item that may be dropped if the queue is full."""
        if change := self._try_put(item):
            change.cancel()

    def get(self) -> Event | None:
        """The next item, or None once the channel is closed and empty."""
        while isinstance(found := self._try_get(), Future):
            with suppress(TimeoutError):
                found.result(timeout=0.5)  # Windows delivers Ctrl-C only between waits
        return found

    async def get_async(self) -> Event | None:
        while isinstance(found := self._try_get(), Future):
            await asyncio.wrap_future(found)
        return found

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._wake()

    def _try_put(self, item: Event) -> Future[None] | None:
        with self._lock:
            if len(self._items) >= self._capacity:
                return self._watch()
            self._items.append(item)
            self._wake()
            return None

    def _try_get(self) -> Event | Future[None] | None:
        with self._lock:
            if not self._items:
                return None if self._closed else self._watch()
            self._wake()
            return self._items.popleft()

    def _watch(self) -> Future[None]:
        self._watchers = [watcher for watcher in self._watchers if not watcher.done()]
        self._watchers.append(Future())
        return self._watchers[-1]

    def _wake(self) -> None:
        for watcher in self._watchers:
            with suppress(InvalidStateError):  # its waiter was cancelled
                watcher.set_result(None)
        self._watchers.clear()


class Room(Future[None]):
    """Done when a stream can take more audio. Await it, or wait for its `result()`."""

    def __await__(self) -> Generator[Any, None, None]:
        return asyncio.wrap_future(self).__await__()

    def grant(self, *_: object) -> None:
        with suppress(InvalidStateError):  # its waiter was cancelled
            self.set_result(None)


class Stream(Generic[Out]):
    """Safe to use from any thread. Iterate it, plainly or with `async for`, to get its events.

    The iteration ends when the work is done or cancelled, and raises what made it fail.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        microphone: Microphone | None,
        so_far: Callable[[], Out] | None,
        on_input: Callable[[], None],
    ) -> None:
        self.events = EventQueue(QUEUED_EVENTS)
        self._loop = loop
        self._microphone = microphone
        self._task: asyncio.Task[Any] | None = None
        self._error: AntiphonError | None = None
        self._result: Any = None
        self._so_far = so_far
        self._on_input = on_input
        self._sent = 0  # samples
        self._senders: set[asyncio.Task[None]] = set()  # that wait for room

    def send(self, pcm: Pcm) -> Room:
        """More live audio. Two channels come as `[samples, 2]`, or interleaved.

        The sender of a lossless stream waits for the result before it sends more, while another task or
        thread reads the events. In real time, and once the stream has ended, there is always room.
        """
        if self._microphone is None:
            raise InputError("This stream takes no live audio.")
        samples = np.nan_to_num(np.asarray(pcm, np.float32), nan=0.0, posinf=0.0, neginf=0.0)
        if (channels := self._microphone.channels) > 1:
            if samples.shape[1:] not in ((), (channels,)) or samples.size % channels:
                raise InputError(
                    f"Live audio needs {channels} channels, not the shape {list(samples.shape)}."
                )
            samples = samples.reshape(-1, channels)
        elif samples.ndim != 1:
            raise InputError(f"Live audio must be mono, not of shape {list(samples.shape)}.")
        self._on_engine(self._receive, self._microphone.write, samples.clip(-1, 1))
        self._sent += len(samples)
        room = Room()
        if not (self._microphone.lossless and self._on_engine(self._grant_when_free, self._microphone, room)):
            room.grant()
        return room

    def command(self, command: Command) -> None:
        """Tell a live call something, after the audio that has been sent. Never waits."""
        if self._microphone is None or self._microphone.commands is None:
            raise InputError("Only a live call takes commands.")
        self._on_engine(self._receive, self._microphone.commands.put, command, self._sent)

    def set_realtime(self) -> None:
        """The sender of a lossless stream has caught up with the clock. From now on, audio may be skipped."""
        if self._microphone is not None:
            self._on_engine(self._receive, self._microphone.set_realtime)

    def end(self) -> None:
        """No more live audio will come: finish with what there is."""
        if self._microphone is not None:
            self._on_engine(self._receive, self._microphone.end)

    def cancel(self) -> None:
        self._on_engine(self._stop)

    def result(self) -> Out:
        """Wait for the end, passing over the remaining events, and give the job's result."""
        for _ in self:
            pass
        return self.so_far()

    def so_far(self) -> Out:
        """The result as it stands, also after a failure."""
        return self._so_far() if self._result is None and self._so_far else self._result

    def __iter__(self) -> Iterator[Event]:
        while (event := self.events.get()) is not None:
            yield event
        if self._error:
            raise self._error

    async def __aiter__(self) -> AsyncIterator[Event]:
        while (event := await self.events.get_async()) is not None:
            yield event
        if self._error:
            raise self._error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def _on_engine(self, call: Callable[..., object], *args: object) -> bool:
        try:
            self._loop.call_soon_threadsafe(call, *args)
        except RuntimeError:  # the engine has closed, which ended this stream
            return False
        return True

    # The rest runs on the engine thread.

    def start(self, job: Callable[[], Awaitable[Any]]) -> asyncio.Task[None]:
        self._task = self._loop.create_task(self._run(job))
        self._task.add_done_callback(self._finish)
        return self._task

    async def _run(self, job: Callable[[], Awaitable[Any]]) -> None:
        try:
            self._result = await job()
        except Exception as error:
            self._error = _for_the_user(error)

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._task = None  # a cancelled task keeps its traceback, and so all the stream's state
        self.events.close()
        for sender in self._senders:
            sender.cancel()

    def _grant_when_free(self, microphone: Microphone, room: Room) -> None:
        if self._task is None:
            room.grant()
            return
        self._senders.add(sender := self._loop.create_task(microphone.room()))
        sender.add_done_callback(self._senders.discard)
        sender.add_done_callback(room.grant)

    def _receive(self, call: Callable[..., None], *args: object) -> None:
        if self._task is None:
            return
        self._on_input()
        try:
            call(*args)
        except AntiphonError as error:
            self._error = error
            self._stop()

    def _stop(self) -> None:
        if self._task is not None and not self._task.cancelling():
            self._task.cancel()


def _for_the_user(error: BaseException) -> AntiphonError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AntiphonError):
        return error
    if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
        return ModelError("The model ran out of memory. Close other programs, or choose a lighter model.")
    logger.error("A stream failed", exc_info=error)
    cause = str(error).partition("\n")[0]
    return ModelError(f"The model failed with {type(error).__name__}: {cause}")
