"""A small cache for values that coroutines make, where `functools.lru_cache` cannot serve."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic

from speech.runtime.context import Out


class LruCache(Generic[Out]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, Out] = {}  # the least recently used first

    async def get(self, key: Hashable, make: Callable[[], Awaitable[Out]]) -> Out:
        value = self._values[key] = self._values.pop(key) if key in self._values else await make()
        if len(self._values) > self._size:
            del self._values[next(iter(self._values))]
        return value
