"""Stores to a large output bypass the caches, where they fill whole cache lines."""

import numpy as np
import pytest
from compiling import compiled_for
from numpy.testing import assert_array_equal

from lanewise import cuda
from lanewise._backends.cpu import settings

LARGE = 2**23  # elements of four bytes
SMALL = np.zeros(64, np.int32)


def number(out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = i


def number_in_strides(out):
    for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[i] = i


def add_numbers(out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] += i


def number_and_signal(out):
    out[cuda.grid(1)] = 1
    cuda.threadfence()


@pytest.mark.parametrize(
    ("kernel", "threads", "streams"),
    [
        (number, LARGE, True),
        (number, LARGE // 2, False),
        (number_in_strides, 1024, True),
        (add_numbers, LARGE, False),
        (number_and_signal, LARGE, False),
    ],
)
def test_only_large_launches_stream_and_only_to_outputs(kernel, threads, streams):
    assert ("movnt" in compiled_for("haswell", kernel, SMALL, grid=threads // 128).assembly) == streams


@pytest.mark.parametrize(("kernel", "blocks"), [(number, LARGE // 128 + 1), (number_in_strides, 40)])
def test_a_large_output_is_right_wherever_it_starts(kernel, blocks, instruction_set):
    kernel, expected = cuda.jit(kernel), np.arange(LARGE + 37, dtype=np.int32)
    whole = cuda.device_array(LARGE + 60, np.int32)
    for start in (0, 4, 16):
        whole[:] = -1
        kernel[blocks, 128](whole[start : start + len(expected)])
        found = whole.copy_to_host()
        assert np.array_equal(found[start : start + len(expected)], expected)
        assert_array_equal([*found[:start], *found[start + len(expected) :]], -1)


def test_explain_says_so_only_of_an_output_that_is_large_and_aligned():
    whole, launch = cuda.device_array(LARGE + 1, np.int32), cuda.jit(number_in_strides)[40, 128]
    with settings.overridden("haswell"):
        said = ["straight to memory" in launch.explain(each) for each in (whole, whole[1:], whole[:999])]
    assert said == [True, False, False]
