"""Runs a function of no arguments in a kernel and in plain Python."""

import numpy as np

from lanewise import cuda


def in_kernel(function, kind):
    """Return what `function` gives in a kernel, where its type must be the vector or matrix type `kind`."""

    @cuda.jit
    def kernel(out, typed):
        result = function()
        out[0], typed[0] = result, isinstance(result, kind)

    out, typed = np.zeros(1, kind.dtype), np.zeros(1, bool)
    kernel[1, 1](out, typed)
    assert typed[0]
    return kind(out[0])


def check_both(function, expected):
    for answer in (function(), in_kernel(function, type(expected))):
        assert type(answer) is type(expected)
        np.testing.assert_array_equal(np.asarray(answer, np.float64), np.asarray(expected, np.float64))


def compile_only(function):
    @cuda.jit
    def kernel():
        function()

    kernel[1, 1]()
