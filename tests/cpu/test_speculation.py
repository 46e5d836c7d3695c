"""Integers that come from data are taken to be small, and a gang starts again if they are not."""

import numpy as np
from numpy.testing import assert_array_equal

from lanewise import cuda


def test_the_bits_of_a_float_are_not_its_value():
    @cuda.jit
    def kernel(x, table, out):
        i = cuda.grid(1)
        if i < len(x):
            out[i] = table[min(max(x[i].view(np.int64), 0), 9)]

    x, out = np.linspace(-3, 3, 200), np.zeros(200, np.int64)
    kernel[2, 128](x, np.arange(10), out)
    assert_array_equal(out, np.clip(x.view(np.int64), 0, 9))
