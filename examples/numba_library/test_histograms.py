"""The library's own tests. With no GPU, run them as `pytest --lanewise`; ci.yml does so on each push."""

import numpy as np
import pytest
from histograms import histogram
from numba import cuda

pytestmark = pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("size", [0, 1000, 1_000_000])
def test_the_counts_match_numpy(size):
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    np.testing.assert_array_equal(histogram(data), np.bincount(data, minlength=256))
