"""A small cache for values that coroutines make, where `functools.lru_cache` cannot serve."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic

from speech.runtime.context import Out


class LruCache(Generic[Out]):
    """The kept values' sizes add up to at most `capacity`. Old ones leave before a new one is made."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Hashable, tuple[Out, int]] = {}  # the least recently used first

    async def get(self, key: Hashable, make: Callable[[], Awaitable[Out]], size: int = 1) -> Out:
        if key in self._values:
            value, size = self._values.pop(key)
        else:
            self._evict(size)
            value = await make()
        if size <= self._capacity:
            self._evict(size)  # another stream may have added one meanwhile
            self._values[key] = value, size
        return value

    def _evict(self, room: int) -> None:
        while self._values and room + sum(size for _, size in self._values.values()) > self._capacity:
            del self._values[next(iter(self._values))]
