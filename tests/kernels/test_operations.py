"""A step of one stream is bound by its number of launches as much as by its bytes, so that number is held."""

import pytest

from tests.kernels.published import SIXTEEN_BITS, published, steady_step
from tests.support.meta import counted_operations

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(("model", "most"), [("personaplex", 800), ("voxcpm2", 1500)])
def test_operations_in_a_step(model, most):
    step = steady_step(published(model, SIXTEEN_BITS)[0], 1)
    with counted_operations() as operations:
        launches = step()
    operations.update(launch.kernel.fn.__name__ for launch in launches)
    assert operations["_linear"] > 300 and operations.total() <= most, operations
