"""The process's malloc and garbage collector. Their settings change only in a server, which owns it."""

import asyncio
import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8
claimed = False


def claim() -> None:
    """Allow `freeze`, and use one arena: otherwise each thread keeps up to 64 MB that `trim` cannot reach."""
    global claimed
    claimed = True
    if "MALLOC_ARENA_MAX" not in os.environ:
        _glibc("mallopt", _M_ARENA_MAX, 1)


def freeze() -> None:
    """Keep the collector away from all that exists now: a pass over it takes longer than a frame."""
    if claimed:
        gc.freeze()


def unfreeze() -> None:
    if claimed:
        gc.unfreeze()


async def trim() -> None:
    """Give back what lies between live blocks, which after a large pass is hundreds of megabytes."""
    await asyncio.to_thread(_glibc, "malloc_trim", 0)


def _glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
