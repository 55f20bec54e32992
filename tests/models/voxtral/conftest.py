import pytest

from tests.models.voxtral.support import TINY, open_rig


@pytest.fixture(scope="package")
def rig():
    with open_rig(TINY.case.folder) as rig:
        yield rig


@pytest.fixture(params=[True, False], ids=["live", "file"])
def live(request):
    return request.param
