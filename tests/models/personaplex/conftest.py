import pytest

from tests.models.personaplex.support import open_engine


@pytest.fixture(scope="module")
def tiny():
    with open_engine("tiny", slots=3) as engine:
        yield engine
