import numpy as np
import pytest
from hypothesis import settings

# Every run tries the same examples, and none has a deadline, since the first compiles its kernel.
settings.register_profile("lanewise", derandomize=True, deadline=None, database=None)
settings.load_profile("lanewise")


@pytest.fixture
def rng():
    return np.random.default_rng(20)
