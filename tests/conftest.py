import gc
import itertools
import os
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import settings

# Every run tries the same examples, and none has a deadline, since the first compiles its kernel.
settings.register_profile("lanewise", derandomize=True, deadline=None, database=None)
settings.load_profile("lanewise")


def pytest_collection_modifyitems(config, items):
    """Of a test that is marked `sampled(n)`, keep every nth case, unless `LANEWISE_EVERY_CASE` is set."""
    turns, kept, dropped = defaultdict(itertools.count), [], []
    for item in items:
        mark = not os.environ.get("LANEWISE_EVERY_CASE") and item.get_closest_marker("sampled")
        (dropped if mark and next(turns[item.function]) % mark.args[0] else kept).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_collection_finish():
    """Keep the garbage collector from searching the test modules and their libraries again and again."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture
def rng():
    return np.random.default_rng(20)
