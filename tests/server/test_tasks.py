import asyncio
import threading

import pytest

from speech.server.tasks import in_thread


@pytest.mark.parametrize("cancels", [1, 5])
def test_a_caller_outlasts_its_thread_however_often_it_is_cancelled(cancels):
    async def leave():
        release = threading.Event()
        caller = asyncio.create_task(in_thread(release.wait))
        for turn in range(20):
            await asyncio.sleep(0)
            if turn < cancels:
                caller.cancel()
        left_early = caller.done()
        release.set()
        await asyncio.wait([caller])
        return left_early, caller.cancelled()

    assert asyncio.run(leave()) == (False, True)
