import math
from functools import cache, partial

import pytest

from speech.engine import Engine, scheduler
from speech.models.voxtral import transcriber
from speech.runtime import call
from tests.faults.callers import served, tiny_settings


@pytest.fixture(scope="package")
def tiny():
    """All four large models, on an engine that neither refuses a caller nor drops audio when it is slow."""
    with pytest.MonkeyPatch.context() as patch, Engine(tiny_settings()) as engine:
        patch.setattr(scheduler, "LIVE_SHARE", math.inf)
        patch.setattr(call, "PATIENCE_SECONDS", math.inf)
        patch.setattr(transcriber, "MAX_LAG_SECONDS", math.inf)
        yield engine


@pytest.fixture(scope="package")
def alone(tiny):
    """`alone(kind, seed)`: what that caller gets with the model to themselves."""
    return cache(partial(served, tiny))
