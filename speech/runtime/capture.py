"""When CUDA graphs are captured. A capture takes longer than a frame, so none is made during a call."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from speech.runtime.context import Context

if TYPE_CHECKING:  # the engine imports this module before torch
    from speech.runtime.batch import BatchRunner, Shape

POLL_SECONDS = 1.0


async def capture_graphs(
    context: Context,
    runners: Sequence["BatchRunner[Any]"],
    allowed: Callable[[], bool] = lambda: True,
    *,
    essential: bool = False,
) -> bool:
    """Capture missing graphs, one per step, while that is `allowed`. Gives whether none is missing now.

    This wipes the runners' slots, so no stream may hold one. The `essential` graphs serve a lone stream.
    """

    def capture(runner: "BatchRunner[Any]", shape: "Shape") -> None:
        if allowed():  # a call may have begun while this step waited
            runner.reset_slots()
            runner.capture(shape)

    for runner in runners:
        while missing := runner.missing_shapes(essential):
            if not allowed():
                return False
            await context.step(capture, runner, missing[0])
    return True


async def capture_when_idle(
    context: Context, runners: Sequence["BatchRunner[Any]"], idle: Callable[[], bool]
) -> None:
    while not await capture_graphs(context, runners, idle):
        await asyncio.sleep(POLL_SECONDS)
