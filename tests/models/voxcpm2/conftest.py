import pytest

from tests.models.voxcpm2.support import TINY, rig_of


@pytest.fixture(scope="package")
def tiny():
    with rig_of(TINY) as rig:
        yield rig
