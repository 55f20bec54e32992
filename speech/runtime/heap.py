"""Makes glibc give freed memory back to the system. With any other C library these do nothing."""

import ctypes
import os
import sys

_M_ARENA_MAX = -8


def trim() -> None:
    """It keeps what lies between live blocks, which after a large pass is hundreds of megabytes."""
    _call("malloc_trim", 0)


def use_one_arena() -> None:
    """For the whole process. Otherwise each thread keeps up to 64 MB that `trim` cannot reach."""
    if "MALLOC_ARENA_MAX" not in os.environ:
        _call("mallopt", _M_ARENA_MAX, 1)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
