"""Inputs at the edges give a right result or a clear error."""

import gc
import weakref

import numpy as np
import pytest

from lanewise import cuda, float64
from lanewise._runtime.devices.selection import CPU
from lanewise.errors import TypingError


def test_a_grid_of_more_than_2_to_the_32_threads():
    @cuda.jit
    def kernel(out):
        i = cuda.grid(1)
        if i == cuda.gridsize(1) - 3:
            out[:] = i, cuda.blockIdx.x, cuda.threadIdx.x

    kernel[2**22 + 1, 1024](out := np.zeros(3, np.int64))
    assert out.tolist() == [2**32 + 1021, 2**22, 1021]


def test_a_local_array_larger_than_any_stack():
    @cuda.jit
    def kernel(out):
        own, i = cuda.local.array(2**21, float64), cuda.grid(1)
        own[int(out[i])] = i
        out[i] = own[int(out[i])]

    kernel[1, 40](out := np.full(40, 2.0**21 - 1))
    assert out.tolist() == list(range(40))


def test_local_arrays_past_the_limit():
    @cuda.jit
    def kernel(out):
        own = cuda.local.array(2**27, float64)
        own[int(out[0])] = 1
        out[0] = own[0]

    with pytest.raises(TypingError, match=r"(?s)local arrays take.*cuda.local.array"):
        kernel[1, 1024](np.zeros(1))


def test_empty_arrays():
    @cuda.jit
    def kernel(a, out):
        for row in a:
            out[0] += row.sum() + 1

    out = np.zeros(1)
    kernel[1, 1](np.zeros((0, 3)), out)
    kernel[1, 1](cuda.device_array((2, 0)), out)
    assert out[0] == 2
    with pytest.raises(IndexError):
        kernel[1, 1](np.zeros((2, 3)), out[:0])


def test_a_kernel_keeps_no_argument_and_its_code_goes_with_it():
    kernel, a = cuda.jit(lambda a: a.fill(1)), np.zeros(3)
    for _ in range(4):  # the last takes a shortcut
        kernel[1, 1](a)
    (overload,) = kernel.overloads.values()
    argument, program = weakref.ref(a), weakref.ref(overload._typed.example(CPU)[0])
    del a
    assert argument() is None
    del kernel, overload
    gc.collect()
    assert program() is None
