import gc

import numpy as np
import pytest
from hypothesis import settings

# Every run tries the same examples, and none has a deadline, since the first compiles its kernel.
settings.register_profile("lanewise", derandomize=True, deadline=None, database=None)
settings.load_profile("lanewise")


def pytest_collection_finish():
    """Keep the garbage collector from searching the test modules and their libraries again and again."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture
def rng():
    return np.random.default_rng(20)
